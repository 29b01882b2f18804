"""A kernel as the solver sees it: nodes that choose layouts, and the values that flow between."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from xeplan.models.claims import Constraint
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import AnyLayout, Layout
from xeplan.models.lazy import cached_property
from xeplan.planner.analysis.addresses import Addresses
from xeplan.planner.analysis.control import Control
from xeplan.planner.analysis.descriptors import Family
from xeplan.planner.analysis.hazards import Hazards, Tie
from xeplan.planner.network.edge import Edge
from xeplan.planner.rules.base import Mode, Rule, Site


@dataclass(frozen=True)
class Pin:
    layout: AnyLayout
    origin: Literal["file", "request"]
    # How a request would name the place.
    name: str


@dataclass(eq=False)
class Use:
    """One operand of `op`, which reads `value` in the layout of a node's port."""

    node: Node
    port: int
    op: Op
    operand: int
    value: Value


@dataclass(eq=False)
class Node:
    """An op; or one value that an argument, loop, branch or written conversion carries."""

    op: Op
    site: Site
    rule: Rule
    executions: int
    # The values that it defines, each with its port; and a value to name each port by.
    defines: dict[Value, int]
    names: list[Value]
    descriptor: Value | None = None
    uses: list[Use] = field(default_factory=list)
    pins: list[tuple[int, Pin]] = field(default_factory=list)
    # Constraints that come from pins and surroundings, not from the rule.
    extras: list[Constraint] = field(default_factory=list)

    @property
    def scalar(self) -> bool:
        """The op has no vector, and is here only to be refused."""
        return self.site.name == "scalar"

    @property
    def carries(self) -> bool:
        return self.site.name == "carried"

    def pin(self, port: int) -> AnyLayout | None:
        """All the fields pinned on a port, as one layout."""
        pins = [pin.layout for at, pin in self.pins if at == port]
        if not pins:
            return None
        merged = max(pins, key=lambda pin: not isinstance(pin, Layout))
        for pin in pins:
            if pin.flatten()[1] == merged.flatten()[1] and pin.rank == merged.rank:
                merged = merged.with_fields(**pin.flatten()[0].written())
        return merged

    def describe(self, constraint: Constraint) -> Constraint:
        """A constraint of this node with its place, and the user's names in its sentence."""
        texts = {
            "message": self._named(constraint.message),
            "advice": self._named(constraint.advice),
        }
        place = {"line": self.op.line, "column": self.op.column}
        return constraint.model_copy(update=texts | place)

    def _named(self, text: str) -> str:
        text = text.replace("{op}", f"`{self.op.name}`")
        for port, value in enumerate(self.names):
            text = text.replace(f"{{{port}}}", f"`{value.name}`")
        return text


@dataclass(eq=False)
class Flow:
    """A value with users that may share its conversions."""

    value: Value
    node: Node
    port: int
    uses: list[Use]
    edge: Edge
    # The producer is a load, and may be repeated in another layout.
    repeatable: bool = False
    # The `convert_layout` in the file whose two sides this joins.
    written: Op | None = None
    # The ties of a repeatable load. A second load has other owners, so it breaks them all.
    couplings: list[Coupling] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Coupling:
    """Two anchors that must agree: on subgroups, lest they race; or in all, on one descriptor."""

    first: Node
    second: Node
    tie: Tie | None = None

    @property
    def subgroups_only(self) -> bool:
        return self.tie is not None

    @property
    def barrier(self) -> Op | None:
        """Where a barrier would set them free."""
        return self.tie.barrier if self.tie else None

    @property
    def owners(self) -> int | None:
        """How many subgroups must each have a part of their own, if that matters."""
        return self.tie.subgroups if self.tie and self.tie.sole_owner else None


class Size(NamedTuple):
    """All that the registers of a value depend on, besides its layout."""

    # None for a dimension along which it only repeats itself.
    extents: tuple[int | None, ...]
    # What one element takes, which may be more or less than its type's width.
    bits: int
    register_bytes: int
    # It is a matrix that is used up as it arrives, one block message after another.
    streamed: bool = False
    # Lanes that hold the same element share one copy.
    uniform: bool = False
    # It stands for the addresses in SLM by which subgroups that share its rows put them together.
    exchanged: bool = False
    # It counts only if each lane has these dimensions to itself.
    in_lane: tuple[int, ...] = ()


class Held(NamedTuple):
    """A value in the layout of a node's port, from before one op to before another."""

    value: Value
    node: Node
    port: int
    first: int
    last: int
    size: Size


@dataclass(eq=False)
class Network:
    kernel: Kernel
    mode: Mode
    control: Control
    addresses: Addresses
    hazards: Hazards
    families: list[Family]
    nodes: list[Node] = field(default_factory=list)
    flows: list[Flow] = field(default_factory=list)
    couplings: list[Coupling] = field(default_factory=list)
    # Values computed from constants and scalars alone. They are never converted: each is
    # computed again in every layout that is asked of it, and its node is not searched.
    recomputed: dict[Value, Node] = field(default_factory=dict)
    held: list[Held] = field(default_factory=list)
    # The SLM that the kernel allocates itself.
    own_slm: int = 0
    # Layouts in the file that the request drops.
    dropped: list[tuple[Op, str]] = field(default_factory=list)

    @cached_property
    def number(self) -> dict[Node, int]:
        return {node: at for at, node in enumerate(self.nodes)}

    @property
    def fixed_barriers(self) -> list[Op]:
        """The kernel's own barriers, and the ops that get one before them in every plan."""
        written = (op for op in self.kernel.ops if op.name == "gpu.barrier")
        return [*written, *(barrier.before for barrier in self.hazards.barriers)]

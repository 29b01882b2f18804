"""The ops of a plan as they will be written: originals, copies and conversions."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from math import prod

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import AnyLayout, Layout, Shape
from xeplan.models.tiling import Tiling, same_subgroups
from xeplan.planner.analysis.hazards import Barrier
from xeplan.planner.network.edge import Step
from xeplan.planner.network.network import Coupling, Network, Node, Use
from xeplan.planner.rules.base import Mode


@dataclass(eq=False)
class Placed:
    """A node in one layout. A copy is an op that the plan adds."""

    node: Node
    tilings: list[Tiling]
    # What one execution does; and what all cost, with the values that are recomputed for it.
    work: dict[str, int]
    cost: int
    copy: bool = False
    feeds: dict[Use, Feed] = field(default_factory=dict)
    # Each port's layout with all its fields.
    layouts: dict[int, AnyLayout] = field(default_factory=dict)
    # What the target wants written on the op, and in the type of its descriptor.
    attributes: dict[str, AnyLayout] = field(default_factory=dict)
    descriptor: AnyLayout | None = None
    # A `vector.step` that is written as the list of its elements.
    as_constant: bool = False
    # If not 0, the op is written so that it merges only with ops that have the same number.
    disguise: int = 0

    def written(self, port: int) -> AnyLayout:
        """A port's layout as the op takes it."""
        layout, tile = self.layouts[port], self.node.descriptor
        if tile and layout.rank > len(tile.type.shape):  # the first dimension numbers the blocks
            layout = Layout(
                lane_layout=_tail(layout, "lane_layout"), lane_data=_tail(layout, "lane_data")
            )
        return layout if self.node.site.mode.blocked else layout.with_fields(inst_data=None)


def _tail(layout: AnyLayout, name: str) -> Shape:
    return (layout.effective(name) or ())[1:]


@dataclass(eq=False)
class Converted:
    """One `convert_layout`: new, or the one in the file that `written` names."""

    source: Feed
    step: Step
    executions: int
    written: Op | None = None
    input_layout: AnyLayout = field(default_factory=Layout)
    target_layout: AnyLayout = field(default_factory=Layout)
    attributes: dict[str, AnyLayout] = field(default_factory=dict)

    @property
    def value(self) -> Value:
        return self.source.value


@dataclass(frozen=True)
class Feed:
    """A value of the kernel, as one op computes it or one conversion delivers it."""

    value: Value
    by: Placed | Converted
    port: int = 0

    @property
    def origin(self) -> Feed:
        """Where the data last moved. A regroup, new or in the file, leaves it in its registers."""
        feed = self
        while True:
            by = feed.by
            if isinstance(by, Converted) and by.step.kind == "regroup":
                feed = by.source
            elif isinstance(by, Placed) and by.node.op.name == "xegpu.convert_layout" and by.feeds:
                [feed] = by.feeds.values()
            else:
                return feed


@dataclass(eq=False)
class Plan:
    network: Network
    # In the order of the text; conversions in the order in which they must run.
    placed: list[Placed]
    converted: list[Converted]
    # Each node as the op that the kernel already has.
    originals: dict[Node, Placed]
    # Pinned cheap ops whose users all take a copy.
    unwanted: list[Node]
    # No plan does without giving up a last-resort constraint.
    last_resort: bool
    # The kernel needs a `known_block_size`, even if its launch gives the size.
    states_size: bool = False
    kernel_attributes: dict[str, str] = field(default_factory=dict)

    @property
    def mode(self) -> Mode:
        return self.network.mode

    def as_written(self, layout: AnyLayout) -> AnyLayout:
        return layout if self.mode.blocked else layout.with_fields(inst_data=None)

    def stranded(self) -> set[Op]:
        """Unwanted ops that read a tile. A compiler that propagates from users stops at those."""
        if not self.mode.setting.compiler.propagates_layouts:
            return set()
        return {node.op for node in self.unwanted if node.uses}

    def broken_couplings(self) -> list[Coupling]:
        """Pairs of accesses that different subgroups make, so that a barrier must part them."""
        broken = []
        for coupling in self.network.couplings:
            a, b = (self.originals[n].tilings[0] for n in (coupling.first, coupling.second))
            repeats = coupling.owners not in (None, prod(axis.sg_count for axis in a))
            if repeats or not same_subgroups(a, b):
                broken.append(coupling)
        copies = Counter(placed.node for placed in self.placed if placed.copy)
        repeated = {flow.node: flow.couplings for flow in self.network.flows if flow.repeatable}
        return broken + [c for node, own in repeated.items() for c in own * copies[node]]

    def barriers(self) -> list[Barrier]:
        """Those that the plan adds to keep two accesses in order."""
        found = {barrier.before: barrier for barrier in self.network.hazards.barriers}
        for tie in (coupling.tie for coupling in self.broken_couplings()):
            if tie and tie.barrier:
                found.setdefault(tie.barrier, Barrier(tie.barrier, tie.race))
        return list(found.values())

    def total(self, kind: str) -> int:
        """How much of one kind of work there is, each op counted once."""
        steps = sum(dict(converted.step.work).get(kind, 0) for converted in self.converted)
        return steps + sum(placed.work.get(kind, 0) for placed in self.placed)

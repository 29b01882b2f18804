"""What a rule is given and what it returns. A rule states constraints, and never searches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xeplan.models import limits
from xeplan.models.claims import NEVER, Claim, Constraint
from xeplan.models.layout import Shape
from xeplan.models.logic import Term, Truth, count, pick, some
from xeplan.models.memo import Memo
from xeplan.models.relations import Relation
from xeplan.models.request import Setting
from xeplan.models.tiling import Tiling, instructions, per_lane
from xeplan.models.types import Type
from xeplan.planner.rules.attributes import Attribute

# How much of each thing in `Weights` one subgroup does, and the `slm_bytes` that it takes.
Work = dict[str, Term]
# Every count of subgroups that is a power of two divides this.
_POWER_OF_TWO = 1 << limits.SUBGROUPS.bit_length()


@dataclass(frozen=True, eq=False)
class Mode:
    """A setting, and whether the plan cuts values into instructions with `inst_data`."""

    setting: Setting
    blocked: bool
    # Holds the rules, tables and prices of this mode, for as long as one command runs.
    memo: Memo = field(default_factory=Memo)

    @property
    def workgroup(self) -> bool:
        return self.setting.level == "workgroup"


class Site(NamedTuple):
    """All that a rule may know of an op. Equal sites share one rule and one candidate table."""

    name: str
    operands: tuple[Type, ...]
    results: tuple[Type, ...]
    attrs: tuple[tuple[str, Any], ...]
    mode: Mode
    # The subgroups that the op's layouts may use.
    subgroups: int

    def attr(self, name: Attribute, default: Any = None) -> Any:
        return dict(self.attrs).get(name, default)


def _no_work(ports: Sequence[Tiling]) -> Work:
    return {}


@dataclass(eq=False)
class Rule:
    """An op's distinct layouts, called ports. Relations give the others from the first."""

    shapes: list[Shape]
    # The port of each vector operand and result, by number; and of each layout attribute.
    operands: dict[int, int] = field(default_factory=dict)
    results: dict[int, int] = field(default_factory=dict)
    attributes: dict[str, int] = field(default_factory=dict)
    work: Callable[[Sequence[Tiling]], Work] = _no_work
    # The op is pure and cheap, and its result is the first port: a copy can take any layout.
    recomputable: bool = False
    constraints: list[Constraint] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)

    def require(
        self,
        rule: str,
        message: str,
        claim: Claim,
        last_resort: bool = False,
        *,
        advice: str = "",
        implied: bool = False,
    ) -> None:
        flags = {"last_resort": last_resort, "implied": implied}
        self.constraints.append(
            Constraint(rule=rule, message=message, claim=claim, advice=advice, **flags)
        )

    def refuse(self, rule: str, message: str, *, advice: str = "") -> None:
        self.require(rule, message, NEVER, advice=advice)

    def relate(self, rule: str, message: str, relation: Relation, *, advice: str = "") -> None:
        assert relation.port == len(self.relations) + 1
        self.relations.append(relation)
        self.require(rule, message, relation, advice=advice)

    def derive(self, first: Tiling) -> list[Tiling]:
        return [first, *(relation.derive(first) for relation in self.relations)]


RULES: dict[str, Callable[[Site], Rule]] = {}


def rule_for(*names: str) -> Callable[[Callable[[Site], Rule]], Callable[[Site], Rule]]:
    def register(function: Callable[[Site], Rule]) -> Callable[[Site], Rule]:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def one_layout(site: Site, shape: Shape) -> Rule:
    """A rule in which every vector operand and result has the same layout."""
    return Rule(
        [shape],
        operands={at: 0 for at, kind in enumerate(site.operands) if kind.is_vector},
        results={at: 0 for at, kind in enumerate(site.results) if kind.is_vector},
    )


def arithmetic(shape: Shape, each: int = 1) -> Callable[[Sequence[Tiling]], Work]:
    return lambda ports: {"arithmetic": each * per_lane(ports[0], shape)}


def addressing(tiling: Tiling, in_loop: bool) -> Term:
    """The instructions that find a subgroup's own block. They are hoisted out of any loop."""
    if in_loop:
        return 0
    split = count(axis.sg_count > 1 for axis in tiling)
    # Powers of two take a shift and a mask, and other numbers a multiplication.
    uneven = count(_is_uneven(axis.sg_count * axis.sg_stride) for axis in tiling)
    return 2 * split + 6 * uneven


def _is_uneven(subgroups: Term) -> Truth:
    return _POWER_OF_TWO % subgroups != 0


def slm_addressing(tiling: Tiling, shape: Shape, in_loop: bool) -> Term:
    """A message's address is one base plus a constant, unless its row depends on the subgroup
    and takes several messages. Then LLVM joins row and column for each, in 64 bits.
    """
    if in_loop:
        return 0
    last = tiling[-1]
    joined = some(x.sg_count > 1 for x in tiling[:-1]) & (last.sg_count * last.inst < shape[-1])
    return addressing(tiling, in_loop) + 2 * pick(joined, instructions(tiling, shape), 0)


def cache_lines(elements: Term, bits: int) -> Term:
    return (elements * bits + 511) // 512

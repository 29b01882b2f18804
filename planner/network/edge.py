"""A value on its way from one layout to another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from xeplan.models.layout import Shape
from xeplan.models.logic import Term, Truth
from xeplan.models.report import Kind
from xeplan.models.request import Move
from xeplan.models.tiling import Tiling
from xeplan.planner.rules.base import Mode


class Edge(NamedTuple):
    """All that the price of converting a value depends on, besides the two layouts."""

    mode: Mode
    shape: Shape
    element: str
    bits: int
    executions: int
    # The conversion is in a loop, and no barrier follows it yet.
    needs_barrier: bool
    # Not all subgroups get here together, with parts of one tile.
    divergent: bool
    forbid: frozenset[Move]
    # The target's own word for this place: see `Target.place`.
    place: str
    # A trip through SLM may be written out, where the compiler would not make it.
    exchangeable: bool = False
    # The addresses in SLM are found once, before the loop.
    in_loop: bool = False


@dataclass(frozen=True)
class LaneCase:
    """One pattern by which a compiler moves data between lanes, a tile at a time."""

    name: str
    # The least tile on which it could apply, and whether it does on two tilings with one tile.
    tile: Callable[[Edge, Tiling, Tiling], tuple[Term, ...]]
    applies: Callable[[Edge, Tiling, Tiling], Truth]
    # What the pattern itself emits for one tile.
    shuffles: Callable[[Edge, Tiling, Tiling], int]
    # Whether it takes `lane_data` as it is; otherwise that is folded to 1 around it.
    packed: bool = False
    # Which of input and target must be spelled as slices.
    slices: tuple[bool, bool] = (False, False)
    # The one rank at which it applies, if there is just one.
    rank: int | None = None
    # `applies` is only necessary, and the donor search decides.
    by_donor: bool = False


@dataclass(frozen=True)
class Step:
    """One `convert_layout`."""

    kind: Kind
    start: Tiling
    end: Tiling
    work: tuple[tuple[str, int], ...] = ()
    case: LaneCase | None = None

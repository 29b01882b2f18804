"""The lane conversions of `Compiler.lane_patterns` (XeGPUSgToLaneDistribute.cpp).

Halving the lanes is not among them: its shuffle hands each lane its own data back.
"""

from math import prod

from xeplan.models.layout import LANES
from xeplan.models.logic import Term, Truth, among, divides, every, larger, pick, some
from xeplan.models.tiling import Axis, Tiling, common_tile, period, same_lanes
from xeplan.planner.network.edge import Edge, LaneCase

_WIDTHS = (8, 16, 32, 64)


def _lanes(axis: Axis, number: Term, stride: int = 1) -> Truth:
    return (axis.lane_count == number) & (axis.lane_stride == stride) & (axis.lane_data == 1)


def _row_major(tiling: Tiling) -> Truth:
    """The three slice patterns want the default order, which the subgroups share."""
    rows, columns = tiling
    return (rows.sg_count == 1) | (columns.sg_count == 1) | (rows.sg_stride > columns.sg_stride)


def _replicated(tiling: Tiling) -> Truth:
    return _lanes(tiling[0], 1) & _lanes(tiling[1], 1) & _row_major(tiling)


def _halves(tiling: Tiling) -> Truth:
    return _lanes(tiling[0], 1) & _lanes(tiling[1], 2, 8) & _row_major(tiling)


def _one_row_each(tiling: Tiling, columns: int) -> Truth:
    rows = tiling[0]
    lanes = (rows.lane_count > 1) & _lanes(rows, rows.inst) & _lanes(tiling[1], 1)
    return lanes & (tiling[1].inst == columns)


def _repack(edge: Edge, a: Tiling, b: Tiling) -> Truth:
    def on(d: int) -> Truth:
        run = larger(a[d].lane_data, b[d].lane_data)
        others = [e for e in range(len(a)) if e != d]
        return (
            (a[d].lane_count > 1)
            & (a[d].lane_count == b[d].lane_count)
            & (a[d].lane_stride == b[d].lane_stride)
            & (a[d].lane_data * b[d].lane_data == run)
            & (run > 1)
            & (a[d].fragment == run)
            & among(run * edge.bits, _WIDTHS)
            & same_lanes(tuple(a[e] for e in others), tuple(b[e] for e in others))
            & every(a[e].lane_count == 1 for e in others)
        )

    return edge.bits in _WIDTHS and some(on(d) for d in range(len(a))[-2:])


def _packed_side_tile(edge: Edge, a: Tiling, b: Tiling) -> tuple[Term, ...]:
    """Packed lanes cannot be regrouped, so that side's tile is the one to convert on."""
    first = some(x.lane_data > y.lane_data for x, y in zip(a, b, strict=True))
    return tuple(pick(first, x.inst, y.inst) for x, y in zip(a, b, strict=True))


def _runs(edge: Edge, a: Tiling, b: Tiling) -> int:
    run = max(max(x.lane_data, y.lane_data) for x, y in zip(a, b, strict=True) if x != y)
    return int(prod(x.fragment for x in a) // run)


_REPACK = LaneCase("repack", _packed_side_tile, _repack, _runs, packed=True)

_RANK_TWO = (
    LaneCase(
        "extract",
        lambda edge, a, b: (b[0].lane_count, 1),
        lambda edge, a, b: _replicated(a) & _one_row_each(b, 1),
        lambda edge, a, b: 0,
        slices=(True, False),
        rank=2,
    ),
    LaneCase(
        "extract and shuffle",
        lambda edge, a, b: (b[0].lane_count, 2),
        lambda edge, a, b: (
            _halves(a) & _one_row_each(b, 2) & (b[0].lane_count <= 8) & (edge.bits in _WIDTHS)
        ),
        lambda edge, a, b: 2,
        slices=(True, False),
        rank=2,
    ),
    LaneCase(
        "deinterleave",
        lambda edge, a, b: (1, 2),
        lambda edge, a, b: _replicated(a) & _halves(b) & (a[1].inst == 2),
        lambda edge, a, b: 0,
        slices=(True, True),
        rank=2,
    ),
)


def _donor(edge: Edge, a: Tiling, b: Tiling) -> Truth:
    unit = every(x.lane_data == 1 for x in (*a, *b))
    return unit & divides(period(b, "lane"), LANES) & (edge.bits in _WIDTHS)


_DONOR = LaneCase(
    "donor scheme", lambda edge, a, b: common_tile(a, b), _donor, lambda *_: 0, by_donor=True
)

LANE_CASES = (_REPACK, *_RANK_TWO, _DONOR)

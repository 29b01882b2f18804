"""Which changes of instruction tile and lanes lower, inside one subgroup's block."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from xeplan.models.compilers import Compiler, LanePattern
from xeplan.models.layout import Shape
from xeplan.planner.checker.forms import Grid, LayoutForm, divides, spell, spell_lanes
from xeplan.planner.checker.owners import LANES, distributes, fragment, fragment_shape, owners_of

_WIDTHS = (8, 16, 32, 64)


class Side(NamedTuple):
    """One side of a conversion, with the parts of its spelling that the compiler matches on."""

    form: LayoutForm
    order: Shape
    sliced: bool = False
    # The ids that its lane grid numbers, sliced dimensions included.
    period: int = 16


def same_registers(one: Grid, other: Grid, tile: Shape, ids: range = LANES) -> bool:
    """Each id lists the same elements, block after block."""
    return one.axes == other.axes or all(
        np.array_equal(fragment(one, tile, i, True), fragment(other, tile, i, True)) for i in ids
    )


def _regroup_fault(lane: Grid, source: Shape, target: Shape) -> str | None:
    """Why the compiler cannot cut `source` tiles into `target` tiles with strided slices."""
    if source == target:
        return None
    largest = tuple(map(max, source, target))
    split = [d for d, n in enumerate(fragment_shape(lane, largest)) if n < largest[d]]
    change = f"regrouping {spell(source)} tiles as {spell(target)}"
    if any(lane.data[d] != 1 for d in split):
        return f"{change} needs lane_data 1 where lanes split the tile, not {list(lane.data)}"
    if len(split) > 1 and largest != source:
        return f"{change} needs lanes on one dimension, not {list(lane.counts)}"
    return None


@lru_cache(maxsize=1024)
def lowering_fault(
    source: Side, target: Side, block: Shape, bits: int, patterns: frozenset[LanePattern]
) -> str | None:
    """What goes wrong with a conversion that keeps each element in its subgroup."""
    one, other = source.form.lane, target.form.lane
    if one is None or other is None:
        return None
    first = source.form.inst or target.form.inst or block
    last = target.form.inst or first
    tile = last if prod(last) > prod(first) else first
    if one.axes == other.axes and _steady(one, first, last):
        return _regroup_fault(one, first, last)
    for grid, inst in ((one, first), (other, last)):
        if not (divides(inst, tile) and distributes(grid, tile) and _steady(grid, inst, tile)):
            change = _change(one, other, tile)
            return f"the change {change} does not fit the {spell(inst)} tiles of one side"
    fault = _regroup_fault(one, first, tile) or _regroup_fault(other, tile, last)
    return fault or change_fault(source, target, tile, bits, patterns)


@lru_cache(maxsize=1024)
def change_fault(
    source: Side, target: Side, tile: Shape, bits: int, patterns: frozenset[LanePattern]
) -> str | None:
    """What goes wrong with a change of lanes on one tile."""
    one, other = _lanes(source), _lanes(target)
    if same_registers(one, other, tile):
        return None
    change = _change(one, other, tile)
    alike = (source.order, one.counts, one.data) == (target.order, other.counts, other.data)
    if alike or same_registers(one, other, tile, range(source.period)):
        return f"the compiler drops the change {change}, though the lanes differ"
    if "repack" in patterns and _repacks(source, target, tile, bits):
        return None
    if _spread(source, target, tile, bits) in patterns:
        return None
    if "donor scheme" in patterns and _donor_solves(one, other, target.period, tile, bits):
        return None
    if _halves(source, target, tile, bits):
        return f"the compiler's shuffle {change} hands lanes their own data back"
    return f"the compiler has no pattern that moves data {change}"


def fold_fault(source: Side, target: Side, tile: Shape, compiler: Compiler) -> str | None:
    """A change of lane_data that moves nothing, for a compiler that does not see that."""
    one, other = _lanes(source), _lanes(target)
    if compiler.folds_lane_data or one.data == other.data or not same_registers(one, other, tile):
        return None
    return f"{compiler.title} does not fold the change {_change(one, other, tile)}"


def _change(one: Grid, other: Grid, tile: Shape) -> str:
    return f"from {spell_lanes(one)} to {spell_lanes(other)} on {spell(tile)} tiles"


def _steady(grid: Grid, one: Shape, other: Shape) -> bool:
    """The grid gives an element the same lanes under both tile shapes."""
    both = tuple(int(n) for n in np.lcm(one, other))
    return owners_of(grid, both, LANES, one) == owners_of(grid, both, LANES, other)


def _lanes(side: Side) -> Grid:
    return side.form.lane or Grid(())


def _halves(source: Side, target: Side, tile: Shape, bits: int) -> bool:
    one, other = _lanes(source), _lanes(target)
    return (
        (source.order, one.data) == (target.order, other.data)
        and one.counts == (2 * other.counts[0], 1)
        and other.counts[1:] == (1,)
        and prod(fragment_shape(one, tile)) * bits % 32 == 0
    )


def _repacks(source: Side, target: Side, tile: Shape, bits: int) -> bool:
    """`xegpu.lane_shuffle`: between one element a round and one run a lane."""
    one, other = _lanes(source), _lanes(target)
    changed = [d for d in range(len(tile)) if one.data[d] != other.data[d]]
    if (source.order, one.counts) != (target.order, other.counts) or len(changed) != 1:
        return False
    d, last_two = changed[0], range(len(tile))[-2:]
    run = tile[d] // one.counts[d]
    return (
        [e for e in last_two if one.counts[e] > 1] == [d]
        and one.axes[d].stride == other.axes[d].stride
        and {one.data[d], other.data[d]} == {1, run}
        and bits in _WIDTHS
        and run * bits in _WIDTHS
    )


def _spread(source: Side, target: Side, tile: Shape, bits: int) -> LanePattern | None:
    """Which of the three patterns hands out a replicated value of one or two columns."""
    one, other = _lanes(source), _lanes(target)
    if not source.sliced or {source.order, target.order} != {(1, 0)}:
        return None
    if {one.data, other.data} != {(1, 1)}:
        return None
    halves = [grid.counts == (1, 2) and grid.axes[1].stride == 8 for grid in (one, other)]
    rows, columns = tile
    if target.sliced:
        return "deinterleave" if one.counts == (1, 1) and halves[1] and columns == 2 else None
    if rows == 1 or other.counts != (rows, 1):
        return None
    if columns == 1:
        return "extract" if one.counts == (1, 1) else None
    fits = halves[0] and columns == 2 and 8 % rows == 0 and bits in _WIDTHS
    return "extract and shuffle" if fits else None


def _donor_solves(source: Grid, target: Grid, period: int, tile: Shape, bits: int) -> bool:
    """Whether each register of the target comes from one lane offset at an affine index."""
    if bits < 8 or set(source.data + target.data) != {1} or 16 % period:
        return False
    where = np.full((16, prod(tile)), -1)
    for lane in LANES:
        elements = fragment(source, tile, lane)
        where[lane, elements] = np.arange(len(elements))
    slots = np.arange(period)
    wanted = np.stack([fragment(target, tile, slot) for slot in range(period)], axis=1)
    steps = [step for step in range(1, period + 1) if period % step == 0]
    digits = [slots // step % size for step in steps for size in range(1, period // step + 1)]
    for elements in wanted:
        offers = (where[slots + delta, elements] for delta in range(0, 16, period))
        indices = [index for index in offers if index.min() >= 0]
        if not any(
            (stride := int(index[(digit == 1).argmax()] - index[0])) >= 0
            and np.array_equal(index, stride * digit + index[0])
            for index in indices
            for digit in digits
        ):
            return False
    return True

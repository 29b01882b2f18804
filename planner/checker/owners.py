"""Who holds which element, found by listing every id's coordinates.

A set of ids is a bit mask. A layout deals out each dimension by itself, so one mask per
coordinate says everything: an element's owners are the ids found in all its coordinates' masks.
"""

import sys
from functools import lru_cache, reduce
from math import prod

import numpy as np
from numpy.typing import NDArray

from xeplan.models.layout import Shape
from xeplan.planner.checker.forms import Grid, GridAxis, LayoutForm, divides

LANES = range(16)
Ids = range | tuple[int, ...]
Masks = NDArray[np.uint64]
Indices = NDArray[np.int64]
# The masks of each dimension as bytes, so that equal ownerships compare and hash as equal.
Owners = tuple[bytes, ...]


def distributes(grid: Grid, shape: Shape) -> bool:
    """Each dimension is dealt out in whole rounds, or held whole by all."""
    for extent, (owners, _, data) in zip(shape, grid.axes, strict=True):
        if extent != data and extent % (owners * data):
            return False
    return True


def coordinates(axis: GridAxis, extent: int, owner: int) -> Indices:
    """What an id holds along a dimension: a row for each round."""
    unit = min(extent, axis.owners * axis.data)
    first = owner // axis.stride % axis.owners * axis.data
    starts = (np.arange(extent // unit) * unit + first) % extent
    return (starts[:, None] + np.arange(min(axis.data, extent))) % extent


@lru_cache(maxsize=1024)
def _masks(axis: GridAxis, tile: int, extent: int, ids: Ids, base: int) -> bytes:
    count, stride, data = axis
    positions: dict[int, int] = {}
    for owner in ids:
        at = (owner - base) // stride % count
        positions[at] = positions.get(at, 0) | 1 << owner
    if extent % tile == 0 and tile % (count * data) == 0:
        blocks = (positions.get(at, 0).to_bytes(8, sys.byteorder) * data for at in range(count))
        return b"".join(blocks) * (extent // (count * data))
    if data == tile:
        return sum(positions.values()).to_bytes(8, sys.byteorder) * extent
    masks = np.zeros(tile, np.uint64)
    for at, mask in positions.items():
        masks[coordinates(axis, tile, at * stride)] |= np.uint64(mask)
    return masks[np.arange(extent) % tile].tobytes()


def owners_of(grid: Grid, shape: Shape, ids: Ids, tile: Shape | None = None) -> Owners:
    """The grid deals out `tile`, and tiles repeat over `shape`."""
    sizes = zip(grid.axes, tile or shape, shape, strict=True)
    return tuple(_masks(axis, t, extent, ids, grid.base) for axis, t, extent in sizes)


def lane_owners(form: LayoutForm, shape: Shape) -> Owners | None:
    """None if the lanes are not known, or do not fit the instruction tile."""
    tile = form.tile(shape)
    if form.lane is None or not distributes(form.lane, tile):
        return None
    return owners_of(form.lane, shape, LANES, tile)


def _arrays(owners: Owners) -> list[Masks]:
    return [np.frombuffer(masks, np.uint64) for masks in owners]


def table(owners: Owners, start: Shape | None = None, size: Shape | None = None) -> Masks:
    """The mask of every element, or of those in a box."""
    parts = _arrays(owners)
    if start is not None and size is not None:
        parts = [part[o : o + n] for part, o, n in zip(parts, start, size, strict=True)]
    whole: Masks = reduce(np.bitwise_and.outer, parts)
    return whole


def first_true(flags: NDArray[np.bool_]) -> Shape | None:
    if not flags.any():
        return None
    return tuple(int(x) for x in np.unravel_index(flags.argmax(), flags.shape))


def _mask_at(owners: Owners, element: Shape) -> int:
    return int(table(owners, element, (1,) * len(element)).item())


def _difference(one: Owners, other: Owners) -> Shape | None:
    """An element that the two give to different ids."""
    if one == other:
        return None
    return first_true(table(one) != table(other))


@lru_cache(maxsize=256)
def shared_element(owners: Owners) -> Shape | None:
    """An element with several owners."""
    masks = table(owners)
    return first_true(masks & (masks - np.uint64(1)) != 0)


def name_ids(mask: int, noun: str) -> str:
    """`lane 3`, `subgroups 0 to 3` or `subgroups 0, 4, 8`."""
    ids = [i for i in range(mask.bit_length()) if mask >> i & 1]
    if len(ids) < 2:
        return f"{noun} {ids[0]}" if ids else f"no {noun}"
    if len(ids) > 2 and ids[-1] - ids[0] == len(ids) - 1:
        return f"{noun}s {ids[0]} to {ids[-1]}"
    more = ", ..." if len(ids) > 4 else ""
    return f"{noun}s {', '.join(map(str, ids[:4]))}{more}"


def gap_between(have: Owners, need: Owners, noun: str) -> str | None:
    """Names an element that the two give to different ids."""
    element = _difference(have, need)
    if not element:
        return None
    held, wanted = (name_ids(_mask_at(owners, element), noun) for owners in (have, need))
    return f"element {list(element)} is in {held} and is needed in {wanted}"


def same_starts(one: Grid, other: Grid, shape: Shape, ids: range) -> bool:
    """The compiler's test for equal owners: each id's blocks start alike, whatever their size."""

    def starts(axis: GridAxis, extent: int, owner: int) -> list[int]:
        first, unit = owner // axis.stride % axis.owners * axis.data, axis.owners * axis.data
        return [(start + first) % extent for start in range(0, extent, unit)]

    return all(
        starts(mine, extent, owner) == starts(theirs, extent, owner)
        for owner in ids
        for mine, theirs, extent in zip(one.axes, other.axes, shape, strict=True)
    )


def fragment_shape(grid: Grid, tile: Shape) -> Shape:
    return tuple(r * d for r, d in zip(grid.rounds(tile), grid.data, strict=True))


def fragment(grid: Grid, tile: Shape, owner: int, by_block: bool = False) -> Indices:
    """An id's elements as row-major indices: in register order, or else block after block."""
    flat = np.zeros((), np.int64)
    for axis, extent in zip(grid.axes, tile, strict=True):
        flat = np.add.outer(flat * extent, coordinates(axis, extent, owner))
    if by_block:
        flat = flat.transpose(*range(0, flat.ndim, 2), *range(1, flat.ndim, 2))
    return flat.ravel()


def box_after_cast(box: Shape, shape: Shape, target: Shape) -> Shape | None:
    """The box that the first `box` of `shape` becomes in `target`, if it stays a box."""
    corner = np.ravel_multi_index(np.ix_(*map(range, map(min, box, shape))), shape)
    found = tuple(int(x.max()) + 1 for x in np.unravel_index(corner, target))
    return found if prod(found) == prod(box) and divides(found, target) else None


def _refit(grid: Grid, tile: Shape, shape: Shape, target: Shape, exact: bool) -> Grid | None:
    """Read a grid for `target` off the reshaped owners, and keep it if it gives them all back."""
    ids = range(min(64, max(axis.owners * axis.stride for axis in grid.axes)))
    masks = table(owners_of(grid._replace(base=0), shape, ids, tile)).reshape(target)
    box = box_after_cast(grid.data, shape, target)
    axes = []
    for d in range(len(target)):
        line = masks[tuple(slice(None) if e == d else 0 for e in range(len(target)))]
        run = int((line != line[0]).argmax())
        second = int(line[run])
        stride = max((second & -second).bit_length() - 1, 1)
        whole = GridAxis(1, 1, box[d] if box else 1)
        axes.append(GridAxis(len(np.unique(line)), stride, run) if run else whole)
    fitted = Grid(tuple(axes))
    if (exact and fitted.data != box) or not distributes(fitted, target):
        return None
    same = np.array_equal(table(owners_of(fitted, target, ids)), masks)
    return grid.with_axes(axes) if same else None


@lru_cache(maxsize=1024)
def reshaped(form: LayoutForm, shape: Shape, target: Shape) -> LayoutForm:
    """The form that keeps each element with its owners. A level that has none is left out."""
    tile = form.tile(shape)
    sg = form.sg and _refit(form.sg, shape, shape, target, exact=True)
    lane = None
    if form.lane and distributes(form.lane, tile):
        lane = _refit(form.lane, tile, shape, target, exact=False)
    inst = form.inst and box_after_cast(form.inst, shape, target)
    return LayoutForm(sg, None if inst and lane and not distributes(lane, inst) else inst, lane)

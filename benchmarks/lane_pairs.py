"""Seeded pairs of lane layouts, and lane ownership written out from its definition.

`pairs` draws a tile and then two layouts for it, independently, with no regard to whether
anything can convert between them:

- The tile has rank 2 in three draws of five, else rank 1 or 3, and at most 512 elements. Each
  extent is a power of two up to 32 or, one time in eight, one of 3, 5, 6, 12 and 24.
- The element's width is uniform over 1, 4, 8, 16, 32 and 64 bits, with 8, 16 and 32 counted
  twice. The type is uniform among those of that width.
- A layout is plain in three draws of five. Otherwise it has one or two more dimensions, sliced
  away at once or one at a time.
- Its grid is uniform over those that fit: of exactly 16 lanes in half of the draws (if there is
  one), and else of 1 to 16 lanes. A grid fits if each count divides its extent and each sliced
  count is a power of two. In one draw of five any grid fits, and wraps around where it must.
- Its `lane_data` is the smallest legal one in half of the draws (all ones, unless it wraps
  around), and else uniform over those that distribute evenly.
- Its `order` is left out in half of the draws, and else is a uniform permutation.
- A pair whose two layouts are spelled alike is drawn again.

This samples the space of legal layouts. It is not how often pairs occur in real kernels.
"""

import random
from functools import cache
from itertools import product
from math import prod

from xeplan.models.layout import Layout, Slice
from xeplan.models.types import vector

ELEMENTS = {
    1: ["i1"],
    4: ["f4E2M1FN", "i4"],
    8: ["i8", "f8E5M2", "f8E4M3FN", "f8E8M0FNU"],
    16: ["f16", "bf16", "i16"],
    32: ["f32", "i32"],
    64: ["i64", "f64", "index"],
}


def lanes(*grid, data=None, order=None):
    return Layout(lane_layout=grid, lane_data=data or (1,) * len(grid), order=order)


ALL = Slice(parent=lanes(1, 1, 16), dims=(2,))
HALVES = Slice(parent=lanes(8, 1, 2, order=(0, 2, 1)), dims=(0,))


def pairs(seed, count):
    """Yield `count` triples of tile type, source layout and target layout."""
    rng = random.Random(seed)
    for _ in range(count):
        shape = _shape(rng)
        element = rng.choice(ELEMENTS[rng.choice([1, 4, 8, 8, 16, 16, 32, 32, 64])])
        source = target = None
        while source == target:
            source, target = layout(rng, shape), layout(rng, shape)
        yield vector(shape, element), source, target


def layout(rng, shape):
    """One legal lane layout of `shape`."""
    extra = rng.choice([0, 0, 0, 1, 2])
    sliced = sorted(rng.sample(range(len(shape) + extra), extra))
    extents = list(shape)
    for dim in sliced:
        extents.insert(dim, None)
    grids = _grids(len(extents))
    full = [grid for grid in grids if prod(grid) == 16]
    unit = rng.random() < 0.5
    # Wrap-around makes any grid legal, and would swamp the rest, so it is drawn sparingly.
    wraps = rng.random() < 0.2
    pool = full if rng.random() < 0.5 else grids
    grid = rng.choice(_fitting(pool, extents, wraps) or _fitting(grids, extents, wraps))
    data = tuple(_block(rng, extent, n, unit) for extent, n in zip(extents, grid, strict=True))
    order = tuple(rng.sample(range(len(grid)), len(grid))) if rng.random() < 0.5 else None
    result = lanes(*grid, data=data, order=order)
    if extra == 2 and rng.random() < 0.5:
        return Slice(parent=Slice(parent=result, dims=(sliced[1],)), dims=(sliced[0],))
    return Slice(parent=result, dims=tuple(sliced)) if sliced else result


def _shape(rng):
    rank = rng.choice([1, 2, 2, 2, 3])
    while True:
        shape = tuple(
            rng.choice([3, 5, 6, 12, 24]) if rng.random() < 1 / 8 else 2 ** rng.randrange(6)
            for _ in range(rank)
        )
        if prod(shape) <= 512:
            return shape


@cache
def _grids(rank, most=16):
    if not rank:
        return [()]
    return [(n, *rest) for n in range(1, most + 1) for rest in _grids(rank - 1, most // n)]


def _fitting(grids, extents, wraps):
    def fits(extent, n):
        return n & (n - 1) == 0 if extent is None else extent % n == 0

    return [grid for grid in grids if wraps or all(map(fits, extents, grid))]


def _block(rng, extent, n, unit):
    if extent is None:
        return 1
    legal = [d for d in range(1, extent + 1) if extent % (n * d) == 0] or [extent]
    return legal[0] if unit else rng.choice(legal)


def owned(layout, shape, owner, grid="lane"):
    """An owner's elements in fragment order, found by asking each coordinate who owns it."""
    cuts = []
    while isinstance(layout, Slice):
        cuts.append(layout.dims)
        layout = layout.parent
    counts, blocks = getattr(layout, f"{grid}_layout"), getattr(layout, f"{grid}_data")
    place = {}
    for dim in layout.order or reversed(range(len(counts))):
        owner, place[dim] = divmod(owner, counts[dim])
    dims = list(range(len(counts)))
    for cut in reversed(cuts):
        dims = [dim for at, dim in enumerate(dims) if at not in cut]
    along = [
        [x for x in range(extent) if extent == blocks[d] or x // blocks[d] % counts[d] == place[d]]
        for extent, d in zip(shape, dims, strict=True)
    ]
    return list(product(*along))

"""`tile[...]`, as numpy's basic indexing has it."""

from __future__ import annotations

from typing import Any

from xeplan.models.errors import InputError
from xeplan.planner.builder.draft import call
from xeplan.planner.builder.elements import MASK, axis_of, extremes, is_integer
from xeplan.planner.builder.sums import Sums
from xeplan.planner.builder.values import Computed, Tile


class Slices(Sums):
    @call
    def _sliced(self, tile: Tile, key: object) -> Computed:
        self._require(Tile, tile)
        items = expanded(key, len(tile.shape), tile.name)
        taken = [item for item in items if item is not None]
        ranges = [_range(item, n) for item, n in zip(taken, tile.shape, strict=True)]
        kept = iter(ranges)
        lengths = [1 if item is None else len(next(kept)) for item in items]
        shape = tuple(n for n, item in zip(lengths, items, strict=True) if not is_integer(item))
        if not shape:
            return self._element(tile, [each.start for each in ranges])
        if ranges[-1].step == 2 and tile.shape[-1] % 2 == 0:
            first, count = ranges[-1].start, len(ranges[-1])
            tile = self.deinterleave(tile)[first % 2]
            ranges[-1] = range(first // 2, first // 2 + count)
        if any(each.step != 1 for each in ranges):
            raise InputError("a slice of a tile has step 1, or 2 along an even number of columns")
        sizes = tuple(map(len, ranges))
        if sizes != tile.shape:
            where = f"offsets = {[each.start for each in ranges]}, sizes = {list(sizes)}"
            where += f", strides = {[1] * len(sizes)}"
            tile = self._rearranged(f"extract_strided_slice {tile.name}", tile, sizes, None, where)
        return tile if shape == tile.shape else self.reshape(tile, shape)

    def _element(self, tile: Tile, place: list[int]) -> Computed:
        """No LLVM distributes `vector.extract` of an element, so the others are reduced away."""
        for axis in reversed(range(len(place))):
            if tile.shape[axis] > 1:
                chosen = self.step(tile.shape[axis]) == place[axis]
                tile = self.select(chosen, tile, extremes(tile.element)[0])
            tile = self.reduce("or" if tile.element == MASK else "max", tile, axis)
        return tile


def expanded(key: object, rank: int, name: str) -> list[Any]:
    """The items of an index, with a slice for each dimension that `...` or its end leaves out."""
    items: list[Any] = list(key) if isinstance(key, tuple) else [key]
    gaps = [at for at, item in enumerate(items) if item is Ellipsis]
    missing = rank - sum(item is not None and item is not Ellipsis for item in items)
    if missing < 0 or len(gaps) > 1:
        raise InputError(
            f"`{name}` has rank {rank}: give it at most so many indices, and one `...`"
        )
    at = gaps[0] if gaps else len(items)
    return [*items[:at], *[slice(None)] * missing, *items[at + 1 :]]


def _range(item: object, extent: int) -> range:
    bounds = (item.start, item.stop, item.step) if isinstance(item, slice) else (item,)
    if not all(bound is None or is_integer(bound) for bound in bounds):
        raise InputError(
            "a tile is indexed by Python's integers, slices of them, `None` and `...`; for a place "
            "that is known only at run time, write `load`, `gather` or `select`"
        )
    if isinstance(item, slice):
        found = range(extent)[item] if item.step != 0 else range(0)
    else:
        at = axis_of(item, extent)
        found = range(0) if at is None else range(at, at + 1)
    if not found:
        raise InputError(f"{item!r} takes none of the {extent} elements along its dimension")
    return found

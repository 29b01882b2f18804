"""Ops that move a tile's elements, and tiles that are made from their positions."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from xeplan.models.errors import InputError
from xeplan.planner.builder.core import Core, counting, described, like, names
from xeplan.planner.builder.draft import call
from xeplan.planner.builder.elements import MASK, axis_of, is_integer, listed, tile_shape, type_text
from xeplan.planner.builder.values import Computed, Position, Tile


class Shapes(Core):
    @call
    def step(self, count: int, *, name: str | None = None) -> Computed:
        """The indices 0, 1, ..., `count` - 1."""
        return counting(self._emit("vector.step", ":", tile_shape((count,)), "index", name))

    @call
    def mask(
        self, shape: Sequence[int], bounds: Sequence[Position], *, name: str | None = None
    ) -> Computed:
        """True where each coordinate is below its bound."""
        extents, ends = tile_shape(shape), [self._as_index(end) for end in listed(bounds)]
        if not 0 < len(extents) == len(ends):
            raise InputError(f"a mask of shape {extents} needs one bound for each dimension")
        return self._emit(f"vector.create_mask {names(ends)}", ":", extents, MASK, name)

    @call
    def transpose(
        self, tile: Tile, order: Sequence[int] | None = None, *, name: str | None = None
    ) -> Computed:
        """As in numpy, the dimensions are reversed unless `order` is given."""
        self._require(Tile, tile)
        rank = len(tile.shape)
        dims: list[Any] = list(range(rank))[::-1]
        if order is not None:
            dims = [axis_of(dim, rank) for dim in listed(order)]
        if len(dims) != rank or set(dims) != set(range(rank)):
            raise InputError(f"`order` must list each of 0 to {rank - 1} once, unlike {order!r}")
        shape = tuple(tile.shape[dim] for dim in dims)
        return self._rearranged(f"transpose {tile.name}, {dims}", tile, shape, name)

    @call
    def reshape(self, tile: Tile, shape: Sequence[int], *, name: str | None = None) -> Computed:
        """One extent may be -1, for what the others leave."""
        self._require(Tile, tile)
        extents, size = listed(shape), prod(tile.shape)
        if all(map(is_integer, extents)) and extents.count(-1) == 1 and all(extents):
            extents[extents.index(-1)] = max(size // -prod(extents), 1)
        if not extents or prod(tile_shape(extents)) != size:
            raise InputError(f"{described(tile)} does not have the elements for {shape!r}")
        return self._rearranged(f"shape_cast {tile.name}", tile, tile_shape(extents), name)

    @call
    def interleave(self, a: Tile, b: Tile, *, name: str | None = None) -> Computed:
        """The columns of `a` and `b` in turn."""
        self._require(Tile, a, b)
        if (a.shape, a.element) != (b.shape, b.element):
            raise InputError(
                f"`interleave` needs equal types, not {described(a)} and {described(b)}"
            )
        shape = (*a.shape[:-1], 2 * a.shape[-1])
        head = f"vector.interleave {names([a, b])}"
        return self._emit(head, f": {a.type} ->", shape, a.element, name)

    @call
    def deinterleave(self, tile: Tile) -> tuple[Tile, Tile]:
        """Its even columns, and its odd ones."""
        self._require(Tile, tile)
        if tile.shape[-1] % 2:
            raise InputError(f"`deinterleave` needs an even last extent, unlike {described(tile)}")
        half = (*tile.shape[:-1], tile.shape[-1] // 2), tile.element
        tail = f": {tile.type} -> {type_text(*half)}"
        even, odd = self._results(f"vector.deinterleave {tile.name}", tail, [half, half])
        return like(even, tile), like(odd, tile)

    @call
    def insert(
        self, part: Tile, tile: Tile, offsets: Sequence[int], *, name: str | None = None
    ) -> Computed:
        """`tile` with `part`, which has the same rank, written over it at `offsets`.

        LLVM lowers this only at subgroup level.
        """
        self._require(Tile, part, tile)
        self._common_element("`insert`", (part, tile))
        at, rank = listed(offsets), len(tile.shape)
        if not (all(map(is_integer, at)) and len(at) == len(part.shape) == rank):
            raise InputError(
                f"`insert` needs a part of rank {rank}, and {rank} of Python's integers"
            )
        if not all(0 <= o <= n - p for o, p, n in zip(at, part.shape, tile.shape, strict=True)):
            raise InputError(f"{described(part)} at {tuple(at)} does not fit in {described(tile)}")
        head = f"vector.insert_strided_slice {names([part, tile])}"
        attributes = f"offsets = {list(map(int, at))}, strides = {[1] * rank}"
        return self._emit(head, f": {part.type} into", tile.shape, tile.element, name, attributes)

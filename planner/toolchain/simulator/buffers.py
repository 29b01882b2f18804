"""Allocations, and the strided views through which kernels reach them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from xeplan.planner.toolchain.simulator.elements import (
    Array,
    Dtype,
    bits_of,
    compact,
    padded,
    reinterpreted,
    uniform,
)

# A number, or one for each thread.
Index = int | Array


@dataclass(frozen=True, eq=False)
class LiveBuffer:
    """One allocation. `base` and `size` are in bytes, `offset` and `strides` in elements."""

    name: str
    base: int
    size: int
    dtype: Dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    in_slm: bool = False
    # The kernel made it, and it ends with the workgroup.
    local: bool = False

    @property
    def view(self) -> LiveView:
        return LiveView(self.base, self.offset, self.shape, self.strides, self.dtype)

    def elements(self, octets: Array) -> Array:
        """Its bytes as a flat list of elements, with those between the rows."""
        return octets.view(bool) if self.dtype.kind == "b" else reinterpreted(octets, self.dtype)

    def element(self, cell: int) -> str:
        """How a message names the element that is `cell` elements from the base."""
        rest, index = cell - self.offset, [0] * len(self.shape)
        for axis in sorted(range(len(index)), key=lambda axis: -self.strides[axis]):
            if self.strides[axis] and self.shape[axis] > 1:
                index[axis], rest = divmod(rest, self.strides[axis])
        if rest or not all(0 <= at < size for at, size in zip(index, self.shape, strict=True)):
            return f"the padding of `{self.name}` at element {cell}"
        return f"`{self.name}{index}`"

    def place(self, byte: int) -> str:
        if self.local:
            return f"byte {byte} of {self.name}"
        return self.element(byte * 8 // bits_of(self.dtype))


@dataclass(frozen=True, eq=False)
class LiveView:
    """A memref or a descriptor. `base` is in bytes, `offset` and `strides` in elements."""

    base: Index
    offset: Index
    shape: Sequence[Index]
    strides: Sequence[Index]
    dtype: Dtype
    # Where a descriptor that carries its own offsets stands.
    corner: Sequence[Index] = ()

    @property
    def start(self) -> Index:
        """The address of its first element."""
        return self.base + self.offset * bits_of(self.dtype) // 8


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def per_thread(index: Index, rank: int = 2) -> Array:
    """As an array of `rank` axes."""
    if isinstance(index, int):
        return padded(uniform(index), rank)
    return padded(compact(index).astype("i8", copy=False), rank)


def coordinates(corner: Sequence[Index], shape: Sequence[int]) -> list[Array]:
    """For each dimension, the positions that a tile at `corner` covers along it."""
    shape = (1,) * (len(corner) - len(shape)) + tuple(shape)
    steps = np.indices(shape, sparse=True)
    return [per_thread(at, len(shape) + 2) + step for at, step in zip(corner, steps, strict=True)]


def cells_at(view: LiveView, positions: Sequence[Array]) -> Array:
    """Elements from the view's base."""
    rank = max((position.ndim for position in positions), default=2)
    cells = per_thread(view.offset, rank)
    for position, stride in zip(positions, view.strides, strict=True):
        cells = cells + position * per_thread(stride, rank)
    return cells


def within(positions: Sequence[Array], extents: Sequence[Index]) -> Array | None:
    """Which elements lie inside the extents; None if all do."""
    mask = None
    for position, extent in zip(positions, extents, strict=True):
        inside = (position >= 0) & (position < per_thread(extent, position.ndim))
        if not inside.all():
            mask = both(mask, inside)
    return mask


def both(first: Array | None, second: Array | None) -> Array | None:
    """The conjunction of two masks, where None is true everywhere."""
    if first is None or second is None:
        return second if first is None else first
    return first & second

"""Loads and stores: of blocks, of single elements, and of elements at a tile of indices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xeplan.models.errors import InputError
from xeplan.models.layout import Shape, dimensions
from xeplan.planner.builder.buffers import BufferOps
from xeplan.planner.builder.core import names, types
from xeplan.planner.builder.draft import Line, call
from xeplan.planner.builder.elements import MASK, is_integer, is_number, listed, spelled, tile_shape
from xeplan.planner.builder.slices import Slices, expanded
from xeplan.planner.builder.values import (
    Buffer,
    BuiltValue,
    Computed,
    Index,
    Operand,
    Pinnable,
    Position,
    Tile,
)

Offsets = Sequence[Position] | Position
Indices = Sequence[BuiltValue | int] | Tile


class Accesses(BufferOps, Slices):
    @call
    def load(
        self,
        buffer: Buffer,
        offsets: Offsets,
        shape: Sequence[int] = (),
        *,
        mask: BuiltValue | None = None,
        other: Operand = 0,
        name: str | None = None,
    ) -> Computed:
        """A tile of the buffer's last dimensions, or without `shape` one element.

        The tile has `other` beyond the buffer, and where `mask` is false.
        """
        extents, zeros = tile_shape(shape), is_number(other) and other == 0
        at, masks = self._corner(buffer, offsets, extents), self._masks(mask, extents)
        place, element = f"{buffer.name}[{names(at)}]", buffer.element
        if not extents:
            return self._scalar(f"memref.load {place}", f": {buffer.type}", element, name)
        if zeros and not masks and _is_block(buffer, at, extents):
            place, kind = self._block(buffer, at, extents)
            made = self._emit(f"xegpu.load_nd {place}", f": {kind} ->", extents, element, name)
            return replace(made, _attribute="layout")
        head = f"vector.transfer_read {place}, {names([self._other(other, (), element), *masks])}"
        return replace(self._emit(head, f": {buffer.type},", extents, element, name), _line=None)

    @call
    def store(
        self, tile: Operand, buffer: Buffer, offsets: Offsets, *, mask: BuiltValue | None = None
    ) -> Pinnable:
        """Write one element, or what of a tile is within the buffer and the mask."""
        shape = tile.shape if isinstance(tile, BuiltValue) else ()
        value = self._stored(tile, buffer, shape)
        at, masks = self._corner(buffer, offsets, shape), self._masks(mask, shape)
        place, line = f"{buffer.name}[{names(at)}]", None
        if not shape:
            self._draft.add(f"memref.store {value.name}, {place}", f": {buffer.type}")
        elif not masks and _is_block(buffer, at, shape):
            place, kind = self._block(buffer, at, shape)
            line = self._draft.add(
                f"xegpu.store_nd {value.name}, {place}", f": {value.type}, {kind}"
            )
        else:
            operands = ", ".join([value.name, place, *(mask.name for mask in masks)])
            self._draft.add(f"vector.transfer_write {operands}", f": {value.type}, {buffer.type}")
        return self._anchor(f"store to {buffer.name}", shape, line)

    @call
    def prefetch(self, buffer: Buffer, offsets: Offsets, shape: Sequence[int]) -> Pinnable:
        extents = tile_shape(shape)
        at = self._corner(buffer, offsets, extents)
        if not _is_block(buffer, at, extents):
            raise InputError(
                "only a block can be prefetched: give it the buffer's rank, 1 or 2, and if a pitch "
                "or column is known only at run time, declare the buffer with `aligned=True`"
            )
        place, kind = self._block(buffer, at, extents)
        line = self._draft.add(f"xegpu.prefetch_nd {place}", f": {kind}")
        return self._anchor(f"prefetch of {buffer.name}", extents, line)

    @call
    def gather(
        self,
        buffer: Buffer,
        indices: Indices,
        *,
        mask: BuiltValue | None = None,
        other: Operand = 0,
        name: str | None = None,
    ) -> Computed:
        """`buffer[indices]` as in numpy, with `other` where `mask` is false.

        Where it is true, a tile's indices must lie in the buffer: none counts from its end.
        """
        offsets, element = self._linear(buffer, indices), buffer.element
        shape = offsets.shape
        [on] = self._masks(mask, shape) or [self.constant(True, shape, MASK)]
        if _is_flat(buffer) and mask is None:
            head = f"xegpu.load {buffer.name}[{offsets.name}], {on.name}"
            tail = f": {buffer.type}, {types([offsets, on])} ->"
            return replace(self._emit(head, tail, shape, element, name), _attribute="layout")
        others = self._other(other, shape, element)
        head = f"vector.gather {self._origin(buffer)} [{offsets.name}], {names([on, others])}"
        tail = f": {buffer.type}, {types([offsets, on, others])} into"
        return replace(self._emit(head, tail, shape, element, name), _line=None)

    @call
    def scatter(
        self, tile: Operand, buffer: Buffer, indices: Indices, *, mask: BuiltValue | None = None
    ) -> Pinnable:
        """`buffer[indices] = tile` where `mask` is true. Of equal indices, any one may win."""
        offsets = self._linear(buffer, indices)
        shape, line = offsets.shape, None
        value = self._stored(tile, buffer, shape)
        [on] = self._masks(mask, shape) or [self.constant(True, shape, MASK)]
        if _is_flat(buffer):
            head = f"xegpu.store {value.name}, {buffer.name}[{offsets.name}], {on.name}"
            line = self._draft.add(head, f": {value.type}, {buffer.type}, {types([offsets, on])}")
        else:
            head = f"vector.scatter {self._origin(buffer)} [{offsets.name}], {names([on, value])}"
            self._draft.add(head, f": {buffer.type}, {types([offsets, on, value])}")
        return self._anchor(f"scatter to {buffer.name}", shape, line)

    @call
    def _indexed(self, buffer: Buffer, key: object) -> Any:
        self._require(Buffer, buffer)
        items = expanded(key, len(buffer.shape), buffer.name)
        if any(item is None for item in items):
            raise InputError("a buffer takes no new axis; add it to a tile that you `load`")
        if any(isinstance(item, Tile) for item in items):
            while isinstance(items[-1], slice) and items[-1] == slice(None):
                items.pop()
            return self.gather(buffer, items)
        if any(isinstance(item, slice) for item in items):
            return self._view(buffer, items)
        return self.load(buffer, [self._position(buffer, *item) for item in enumerate(items)])

    def _corner(self, buffer: Buffer, offsets: Offsets, shape: Shape) -> list[Index]:
        self._require(Buffer, buffer)
        given, rank = listed(offsets), len(buffer.shape)
        if len(given) != rank or len(shape) > rank:
            raise InputError(
                f"`{buffer.name}` has rank {rank}: give an offset for each dimension, and a tile "
                "of at most that rank"
            )
        # Only the dimensions of a tile are cut short at the buffer's edges.
        for axis, at in enumerate(given[: rank - len(shape)]):
            if is_number(at) and not 0 <= at < (buffer.shape[axis] or at + 1):
                raise InputError(f"the offset {at} lies outside axis {axis} of `{buffer.name}`")
        return [self._as_index(at) for at in given]

    def _masks(self, mask: BuiltValue | None, shape: Shape) -> list[BuiltValue]:
        if mask is not None and not shape:
            raise InputError("one element takes no `mask`; put the access in a `branch`")
        return [] if mask is None else [self._fitted("`mask`", mask, shape, MASK)]

    def _other(self, other: Operand, shape: Shape, element: str) -> Computed:
        if isinstance(other, Tile) and not shape:
            raise InputError("`other` is a scalar; for a tile, write `select` after the load")
        if element == "f8E8M0FNU" and is_number(other) and other == 0:
            other = 2.0**-127  # it has no zero, and this is what its bits are then
        return self._fitted("`other`", other, shape, element)

    def _stored(self, value: Operand, buffer: Buffer, shape: Shape) -> Computed:
        if isinstance(value, Buffer):
            raise InputError(f"the value comes first, and then its buffer: `{value.name}` is one")
        self._require(Buffer, buffer)
        return self._fitted(f"a store to `{buffer.name}`", value, shape, buffer.element)

    def _anchor(self, name: str, shape: Shape, line: Line | None) -> Pinnable:
        return Pinnable(name, self._draft.scope(), shape=shape, _line=line, _attribute="layout")

    def _block(self, buffer: Buffer, at: list[Index], shape: Shape) -> tuple[str, str]:
        """The descriptor for tiles of this shape at these offsets, and its type."""
        kind = f"!xegpu.tensor_desc<{dimensions(shape)}x{spelled(buffer.element)}>"
        making = f"xegpu.create_nd_tdesc {buffer.name} : {buffer.type} -> {kind}"
        if buffer._is_view:
            name = self._draft.fresh()
            self._draft.add(f"{name} = {making}")
        else:
            name = f"{buffer.name}.{dimensions(shape)}"
            self._draft.prologue[name] = making
        return f"{name}[{names(at)}]", kind

    def _origin(self, buffer: Buffer) -> str:
        return f"{buffer.name}[{names([self._as_index(0)] * len(buffer.shape))}]"

    def _linear(self, buffer: Buffer, indices: Indices) -> Computed:
        """How many elements each lies after the buffer's first. Dimensions left out are whole."""
        self._require(Buffer, buffer)
        given = listed(indices)
        whole = buffer.shape[len(given) :]
        if len(given) > len(buffer.shape) or None in whole or buffer.strides[-1] != 1:
            raise InputError(
                f"a gather or scatter needs adjacent columns, and a tile of indices for each "
                f"dimension but the last ones of known extent; `{buffer.name}` is {buffer.type}"
            )
        self._common_shape("a gather or scatter", [x for x in given if isinstance(x, BuiltValue)])
        places = (
            self._position(buffer, *x) if is_integer(x[1]) else x[1] for x in enumerate(given)
        )
        terms = [self._as_index(place, BuiltValue) for place in places]
        for extent in filter(None, whole):
            terms = [term[..., None] if term.shape else term for term in terms]
            terms.append(self.step(extent))
        if not any(term.shape for term in terms):
            raise InputError("a gather or scatter needs a tile of indices; write `load` or `store`")
        offsets = terms[-1]
        for term, stride in zip(terms[:-1], self._strides(buffer)[:-1], strict=True):
            offsets = term * stride + offsets
        return offsets


def _is_block(buffer: Buffer, at: list[Index], shape: Shape) -> bool:
    """xeplan trusts a block access where only the call decides its alignment.

    So in such a case, one is written only on the user's promise. A transfer promises nothing.
    """
    if not len(shape) == len(buffer.shape) <= 2 or buffer._in_slm or buffer.strides[-1] != 1:
        return False
    known = None not in (buffer._offset, buffer.shape[-1], *buffer.strides) and not at[-1]._given
    return known or buffer._aligned


def _is_flat(buffer: Buffer) -> bool:
    """Whether XeGPU's own gather takes it."""
    return len(buffer.shape) == 1 and buffer._strides is None and not buffer._in_slm

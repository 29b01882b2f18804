"""Write an access as a block access, on a surface that the hardware allows.

%t = xegpu.create_nd_tdesc %A : memref<64x64xf16, strided<[128, 1], offset: 8>> -> ...
%x = xegpu.load_nd %t[0, 0] : ...
    =>
%address = the aligned address 16 bytes before %A, an i64
%tile = xegpu.create_nd_tdesc %address, shape: [64, 72], strides: [128, 1] : i64 -> ...
%x = xegpu.load_nd %tile[0, 8] : ...

Likewise a plane of a memref of higher rank becomes a surface of its own, planes that follow each
other become more rows, and a 1-D tile can be the one row of a surface.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf

from xeplan.models.chips import Surface
from xeplan.models.kernel import Value
from xeplan.models.layout import Shape, dimensions
from xeplan.models.types import DYNAMIC
from xeplan.planner.analysis.addresses import MemoryTile
from xeplan.planner.analysis.symbolic.index import ZERO
from xeplan.planner.analysis.views import View
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.transforms.accesses.access import Access, MemoryAxis
from xeplan.planner.transforms.accesses.builder import Builder
from xeplan.planner.transforms.accesses.masks import as_result, mask_of, padded
from xeplan.planner.transforms.accesses.numbers import (
    Number,
    maximum,
    minimum,
    number,
    unless_negative,
)


@dataclass(frozen=True)
class Window:
    """What a descriptor describes, and the tile in it: one axis, or rows and columns."""

    # In bytes; None for the access's memref as it is.
    address: Number | None
    axes: tuple[MemoryAxis, ...]

    @property
    def shape(self) -> Shape:
        return tuple(axis.extent for axis in self.axes)

    def tile(self, access: Access) -> MemoryTile:
        pointer, offset = access.pointer.index, access.offset.index
        if self.address:
            pointer, offset = self.address.index, ZERO
        sizes = tuple(axis.size.index for axis in self.axes)
        strides = tuple(axis.stride.index for axis in self.axes)
        view = View(pointer, offset, sizes, strides, access.kind.bits)
        return MemoryTile(view, tuple(axis.start.index for axis in self.axes), self.shape)


def _block_order(access: Access) -> list[int]:
    """The axes that it moves, outermost first, but with adjacent elements last."""
    order = sorted(access.moved)
    adjacent = [d for d in order if access.axes[d].stride.value == 1 and access.axes[d].extent > 1]
    return [*(d for d in order if d != adjacent[-1]), adjacent[-1]] if adjacent else []


def lines(access: Access) -> Iterator[Window]:
    """For 1-D messages, which nothing cuts short."""
    order = _block_order(access)
    if len(order) != 1 or any(axis.clipped for axis in access.axes):
        return
    if _is_plain(access, 1):
        yield Window(None, access.axes)
    if access.kind.bits % 8 == 0:
        axis = access.axes[order[0]]
        yield Window(_address(access, []), (_alone(axis),))


def surfaces(access: Access, limits: Surface) -> Iterator[Window]:
    """For 2-D messages, the plainest first. Each moves the same elements, but few are legal."""
    if not _block_order(access):
        return
    *outer, across = _block_order(access)
    down = [d for d in outer if access.axes[d].extent > 1] or [*range(across)][-1:]
    if _is_plain(access, 2) and (*down, across) == (0, 1):
        yield Window(None, access.axes)
    rows = _merged([access.axes[d] for d in down])
    if rows is None or access.kind.bits % 8:
        return
    size, columns = access.kind.bits // 8, access.axes[across]
    whole = Window(_address(access, [*down, across]), (rows, columns))
    tall = [whole, _own_rows(whole, size)] if down else [whole]
    windows = tall if columns.clipped else [*tall, *(_own_columns(one, size) for one in tall)]
    for window in windows:
        for moved in (window, _aligned(window, size, limits)):
            if moved and down:
                yield _within_plane(moved, access, [*down, across])
            if moved and (row := _one_row(moved, size, limits)):
                yield _within_plane(row, access, [*down, across])


def _is_plain(access: Access, rank: int) -> bool:
    """Compilers lose the offset or the sizes of any other memref in some of their patterns."""
    kind = access.memory.type
    static = DYNAMIC not in (*kind.shape, *(kind.strides or ()))
    plain = access.whole and not kind.space and kind.element == access.kind.element
    return plain and len(kind.shape) == rank and kind.offset == 0 and static


def _address(access: Access, kept: list[int]) -> Number:
    others = (axis.start * axis.stride for d, axis in enumerate(access.axes) if d not in kept)
    return access.pointer + sum(others, access.offset) * (access.kind.bits // 8)


def _alone(axis: MemoryAxis) -> MemoryAxis:
    return MemoryAxis(number(0), axis.extent, number(axis.extent), axis.stride)


def _merged(axes: list[MemoryAxis]) -> MemoryAxis | None:
    """Whole planes that follow each other, as the rows of one."""
    found, *inner = axes or [MemoryAxis(number(0), 1, number(1), number(0))]
    for axis in inner:
        n = axis.extent
        if (axis.start.value, axis.size.value, axis.stride.index * n) != (0, n, found.stride.index):
            return None
        start, size = found.start * n, found.size * n
        found = replace(found, start=start, extent=found.extent * n, size=size, stride=axis.stride)
    return found


def _own_rows(window: Window, size: int) -> Window:
    """Only the tile's rows, so that the height is known to be legal. It is never 0."""
    rows, columns = window.axes
    assert window.address
    first = maximum(rows.start, 0) if rows.early else rows.start
    own = _alone(rows)
    if rows.clipped:
        left = rows.size - first
        start = unless_negative(left - 1, rows.start - first, rows.extent)
        own = replace(rows, start=start, size=minimum(maximum(left, 1), rows.extent))
    return Window(window.address + first * rows.stride * size, (own, columns))


def _own_columns(window: Window, size: int) -> Window:
    rows, columns = window.axes
    assert window.address
    return Window(window.address + columns.start * size, (rows, _alone(columns)))


def _aligned(window: Window, size: int, limits: Surface) -> Window | None:
    """Start at an aligned address, and move the column. Widen rows whose end cuts nothing off."""
    rows, columns = window.axes
    assert window.address
    rest = window.address % limits.base_alignment
    if rest.index.known.remainder(size) != 0 or (columns.early and rest.value != 0):
        return None
    width, most = columns.size + rest // size, (columns.size + rest // size).index.known.high
    if not columns.late and most < inf:
        needed = _rounded(max(int(most) * size, limits.least_width), limits.width_multiple)
        width = number(_rounded(needed, size) // size)
    moved = replace(columns, start=columns.start + rest // size, size=width)
    return Window(window.address - rest, (rows, moved))


def _one_row(window: Window, size: int, limits: Surface) -> Window | None:
    """A surface of one row can have any pitch."""
    rows, columns = window.axes
    most = columns.size.index.known.high
    if rows.size.value != 1 or most == inf:
        return None
    pitch = _rounded(max(int(most) * size, limits.least_pitch), limits.pitch_multiple * size)
    return replace(window, axes=(replace(rows, stride=number(pitch // size)), columns))


def _within_plane(window: Window, access: Access, kept: list[int]) -> Window:
    """In a plane that lies outside the memory, the tile starts below the last row."""
    rows, columns = window.axes
    for d, axis in enumerate(access.axes):
        if axis.clipped and d not in kept:
            rows = replace(rows, start=unless_negative(axis.margin, rows.start, rows.size))
    return replace(window, axes=(rows, columns))


def _rounded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def write_block(ops: Builder, window: Window) -> Value | str:
    """The loaded vector, or the text of the store or the prefetch."""
    access, order = ops.access, _block_order(ops.access)
    tile = f"{dimensions(window.shape)}x{access.kind.element}"
    source = f"{access.memory} : {type_text(access.memory.type)}"
    if window.address:
        address = ops.address(window.address)
        sizes = ops.listed([axis.size for axis in window.axes])
        strides = ops.listed([axis.stride for axis in window.axes])
        source = f"{address}, shape: {sizes}, strides: {strides} : {address.type}"
    kind = f"!xegpu.tensor_desc<{tile}>"
    descriptor = ops.here(f"xegpu.create_nd_tdesc {source} -> {kind}", "tile")
    where = f"{descriptor}{ops.listed([axis.start for axis in window.axes])}{ops.hints}"
    if access.is_prefetch:
        return f"xegpu.prefetch_nd {where} : {kind}"
    if access.stored:
        stored = ops.reshape(ops.transpose(access.stored, access.moved, order), window.shape)
        return f"xegpu.store_nd {stored}, {where} : vector<{tile}>, {kind}"
    loaded = ops.here(f"xegpu.load_nd {where} : {kind} -> vector<{tile}>", "loaded")
    loaded = ops.transpose(ops.reshape(loaded, access.shape(order)), order, access.moved)
    # A block load gives zero beyond the edges.
    mask = mask_of(ops, access.moved, clip=access.padding is not None)
    return as_result(ops, padded(ops, loaded, mask))

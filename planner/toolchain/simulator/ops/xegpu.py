"""XeGPU's accesses to memory, on whole tiles. Layouts mean nothing here."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from xeplan.planner.toolchain.ir import IrOp, IrType
from xeplan.planner.toolchain.simulator.buffers import (
    Index,
    LiveView,
    coordinates,
    per_thread,
    row_major,
)
from xeplan.planner.toolchain.simulator.elements import (
    Array,
    Dtype,
    bits_of,
    dtype_of,
    padded,
    reshaped,
)
from xeplan.planner.toolchain.simulator.machine import Handler, Machine
from xeplan.planner.toolchain.simulator.ops.affine import mixed
from xeplan.planner.toolchain.simulator.ops.control import nothing
from xeplan.planner.toolchain.simulator.ops.memrefs import atomically
from xeplan.planner.toolchain.simulator.ops.surfaces import illegal_run, illegal_surface
from xeplan.planner.toolchain.simulator.ops.transfers import reach


def _parameter(type: IrType, key: str) -> list[int]:
    found = re.search(rf"\b{key} = (\[[^\]]*\]|\d+)", type.text)
    return [int(number) for number in re.findall(r"(?<!\w)\d+", found[1])] if found else []


def _flat(source: LiveView | Array, dtype: Dtype) -> LiveView:
    """A memref or a pointer, as elements of `dtype` from its start."""
    if isinstance(source, LiveView) and source.dtype == dtype:
        return LiveView(source.base, source.offset, (), (), dtype)
    return LiveView(
        source.start if isinstance(source, LiveView) else per_thread(source), 0, (), (), dtype
    )


def _descriptor(machine: Machine, op: IrOp, source: LiveView | Array, *dynamic: Array) -> LiveView:
    rest = iter(dynamic)
    corner, shape, strides = (
        mixed(op, f"const_{key}", rest) for key in ("offsets", "shape", "strides")
    )
    if isinstance(source, LiveView) and not shape:
        return replace(source, corner=corner)
    flat = _flat(source, dtype_of(op.type.element))
    return replace(flat, shape=shape, strides=strides, corner=corner)


def _corner(view: LiveView, offsets: Sequence[Index]) -> list[Index]:
    """Fewer offsets than dimensions are those of the last ones."""
    zeros: list[Index] = [0] * len(view.shape)
    own, given = ([*zeros[len(at) :], *at] for at in (view.corner, offsets))
    return [a + b for a, b in zip(own, given, strict=True)]


def _moved(machine: Machine, op: IrOp, view: LiveView, *dynamic: Array) -> LiveView:
    return replace(view, corner=_corner(view, mixed(op, "const_offsets", iter(dynamic))))


def _block(
    machine: Machine, op: IrOp, view: LiveView, type: IrType, dynamic: Sequence[Array]
) -> tuple[Array, Array | None]:
    """The blocks of an `array_length` lie side by side."""
    corner = _corner(view, mixed(op, "const_offsets", iter(dynamic)))
    shape = (*type.shape[:-1], type.shape[-1] * prod(_parameter(type, "array_length")))
    positions = coordinates(corner, shape)
    if _is_misaligned(machine, op, view, corner, len(shape)):
        machine.record.misaligned.add(op)
    checked = "boundary_check = false" not in type.text
    return reach(machine, op, view, positions, [checked] * len(corner))


def _is_misaligned(
    machine: Machine, op: IrOp, view: LiveView, corner: list[Index], rank: int
) -> bool:
    def octets(elements: Index) -> Array:
        return per_thread(elements * bits_of(view.dtype) // 8)

    start, column = per_thread(view.start), octets(corner[-1])
    if machine.anywhere(per_thread(view.strides[-1]) != 1):
        return True
    if rank == 1:
        return any(illegal_run(machine, start + column, is_store=not op.results))
    width, height, pitch = octets(view.shape[-1]), view.shape[-2], octets(view.strides[-2])
    return any(illegal_surface(machine, start, width, per_thread(height), pitch, column))


def _load_block(machine: Machine, op: IrOp, view: LiveView, *dynamic: Array) -> Array:
    type = op.operands[0].type
    loaded = machine.read(op, view, *_block(machine, op, view, type, dynamic))
    blocks = reshaped(loaded, (*type.shape[:-1], -1, type.shape[-1]))
    blocks = np.moveaxis(blocks, -2, 2)
    if op.ints("transpose") == (1, 0):
        blocks = blocks.swapaxes(-1, -2)
    if op.flag("packed") and len(op.type.shape) > 2:
        rows = blocks.reshape(*blocks.shape[:-2], -1, op.type.shape[-1], blocks.shape[-1])
        blocks = rows.swapaxes(-1, -2)
    return reshaped(blocks, op.type.shape)


def _store_block(machine: Machine, op: IrOp, value: Array, view: LiveView, *dynamic: Array) -> None:
    cells, mask = _block(machine, op, view, op.operands[1].type, dynamic)
    machine.write(op, view, cells, reshaped(value, cells.shape[2:]), mask)


def _atomic(machine: Machine, op: IrOp, view: LiveView, mask: Array, value: Array) -> Array:
    cells, inside = _block(machine, op, view, op.operands[0].type, ())
    return atomically(machine, op, view, cells, value, mask if inside is None else mask & inside)


def _matrix(machine: Machine, op: IrOp, source: LiveView) -> LiveView:
    shape = op.type.shape
    strides = _parameter(op.type, "stride") or row_major(shape)
    return replace(_flat(source, dtype_of(op.type.element)), shape=shape, strides=strides)


def _matrix_cells(
    machine: Machine,
    op: IrOp,
    view: LiveView,
    type: IrType,
    shape: Sequence[int],
    dynamic: Sequence[Array],
) -> Array:
    positions = coordinates(mixed(op, "const_offsets", iter(dynamic)), shape)
    cells, _ = reach(machine, op, view, positions, [False] * len(positions))
    if not (block := _parameter(type, "block")):
        return reshaped(cells, shape)
    # Each block is contiguous. Blocks, and elements in them, keep the order of the strides.
    strides = _parameter(type, "stride") or row_major(type.shape)
    cells, inner = per_thread(view.offset, cells.ndim), 1
    for axis in sorted(range(len(block)), key=lambda axis: (strides[axis], -axis)):
        outer, within = np.divmod(positions[axis], block[axis])
        cells = cells + within * inner + outer * (strides[axis] * prod(block) // inner)
        inner *= block[axis]
    return reshaped(cells, shape)


def _load_matrix(machine: Machine, op: IrOp, view: LiveView, *dynamic: Array) -> Array:
    cells = _matrix_cells(machine, op, view, op.operands[0].type, op.type.shape, dynamic)
    return machine.read(op, view, cells)


def _store_matrix(
    machine: Machine, op: IrOp, value: Array, view: LiveView, *dynamic: Array
) -> None:
    cells = _matrix_cells(machine, op, view, op.operands[1].type, value.shape[2:], dynamic)
    machine.write(op, view, cells, value)


def _scattered(
    machine: Machine, op: IrOp, view: LiveView, offsets: Array, mask: Array, shape: Sequence[int]
) -> tuple[Array, Array]:
    """Where the value has more elements than there are offsets, each starts a chunk."""
    if not machine.anywhere(mask):
        machine.record.missed.add(op)
    chunk = prod(shape) // prod(offsets.shape[2:])
    cells = per_thread(view.offset, 4) + reshaped(offsets, (-1, 1)).astype("i8") + np.arange(chunk)
    return reshaped(cells, shape), reshaped(padded(mask, 3).repeat(chunk, -1), shape)


def _gather(
    machine: Machine, op: IrOp, source: LiveView | Array, offsets: Array, mask: Array
) -> Array:
    view = _flat(source, dtype_of(op.type.element))
    return machine.read(op, view, *_scattered(machine, op, view, offsets, mask, op.type.shape))


def _scatter(
    machine: Machine, op: IrOp, value: Array, target: LiveView | Array, offsets: Array, mask: Array
) -> None:
    view = _flat(target, value.dtype)
    cells, mask = _scattered(machine, op, view, offsets, mask, value.shape[2:])
    machine.write(op, view, cells, value, mask)


OPS: dict[str, Handler] = {
    "xegpu.create_nd_tdesc": _descriptor,
    "xegpu.update_nd_offset": _moved,
    "xegpu.load_nd": _load_block,
    "xegpu.store_nd": _store_block,
    "xegpu.atomic_rmw": _atomic,
    "xegpu.create_mem_desc": _matrix,
    "xegpu.load_matrix": _load_matrix,
    "xegpu.store_matrix": _store_matrix,
    "xegpu.load": _gather,
    "xegpu.store": _scatter,
    "xegpu.prefetch_nd": nothing,
    "xegpu.prefetch": nothing,
    "xegpu.convert_layout": lambda machine, op, source: source,
}

"""The vector dialect's accesses to memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xeplan.planner.toolchain.ir import IrOp
from xeplan.planner.toolchain.simulator.buffers import (
    LiveView,
    both,
    cells_at,
    coordinates,
    per_thread,
    within,
)
from xeplan.planner.toolchain.simulator.elements import Array, padded, reshaped
from xeplan.planner.toolchain.simulator.machine import Handler, Machine
from xeplan.planner.toolchain.simulator.ops.affine import dimensions
from xeplan.planner.toolchain.simulator.ops.control import select


def reach(
    machine: Machine,
    op: IrOp,
    view: LiveView,
    positions: Sequence[Array],
    checked: Sequence[bool],
    mask: Array | None = None,
) -> tuple[Array, Array | None]:
    """The cells of an access and its mask. A dimension that is not `checked` must stay inside."""
    promised = None
    for position, extent, check in zip(positions, view.shape, checked, strict=True):
        if check:
            mask = both(mask, within([position], [extent]))
        else:
            promised = both(promised, within([position], [extent]))
    if promised is not None and machine.anywhere(~promised if mask is None else ~promised & mask):
        machine.record.broken.add(op)
    if mask is not None and not machine.anywhere(mask):
        machine.record.missed.add(op)
    return cells_at(view, positions), mask


def _transfer(
    machine: Machine,
    op: IrOp,
    view: LiveView,
    corner: Sequence[Array],
    shape: Sequence[int],
    mask: Array | None,
) -> tuple[Array, Array | None, list[int]]:
    """Cells and mask, with an axis for each dimension of the memref, and the axes that move.

    The op's own mask is in the memref's order too.
    """
    picked = dimensions(op.attributes["permutation_map"])
    promises = op.attributes["in_bounds"].strip("[]").replace(",", " ").split()
    extents, checked = [1] * len(corner), [False] * len(corner)
    for axis, size, promise in zip(picked, shape, promises, strict=True):
        if axis is not None:
            extents[axis], checked[axis] = size, promise == "false"
    mask = None if mask is None else reshaped(mask, extents)
    cells, mask = reach(machine, op, view, coordinates(corner, extents), checked, mask)
    moved = [axis for axis in picked if axis is not None]
    return cells, mask, moved + [axis for axis in range(len(corner)) if axis not in moved]


def _read(
    machine: Machine, op: IrOp, view: LiveView, *rest: Array, mask: Array | None = None
) -> Array:
    rank, shape = len(view.shape), op.type.shape
    corner, padding, mask = rest[:rank], rest[rank], rest[-1] if rest[rank + 1 :] else mask
    cells, mask, axes = _transfer(machine, op, view, corner, shape, mask)
    loaded = machine.read(op, view, cells, mask)
    if mask is not None:
        loaded = np.where(mask, loaded, padded(padding, loaded.ndim))
    picked = dimensions(op.attributes["permutation_map"])
    narrow = [1 if axis is None else size for axis, size in zip(picked, shape, strict=True)]
    turned = reshaped(loaded.transpose(0, 1, *(axis + 2 for axis in axes)), narrow)
    return np.broadcast_to(turned, turned.shape[:2] + shape)


def _write(
    machine: Machine,
    op: IrOp,
    value: Array,
    view: LiveView,
    *rest: Array,
    mask: Array | None = None,
) -> None:
    rank = len(view.shape)
    corner, mask = rest[:rank], rest[-1] if rest[rank:] else mask
    cells, mask, axes = _transfer(machine, op, view, corner, value.shape[2:], mask)
    turned = padded(value, rank + 2).transpose(0, 1, *(np.argsort(axes) + 2))
    machine.write(op, view, cells, turned, mask)


def _contiguous(
    machine: Machine,
    op: IrOp,
    view: LiveView,
    corner: Sequence[Array],
    shape: Sequence[int],
    mask: Array | None,
) -> tuple[Array, Array | None]:
    positions = coordinates(corner, shape)
    if mask is not None:
        mask = reshaped(mask, (1,) * (len(corner) - len(shape)) + tuple(shape))
    cells, mask = reach(machine, op, view, positions, [False] * len(corner), mask)
    return reshaped(cells, shape), None if mask is None else reshaped(mask, shape)


def _load(machine: Machine, op: IrOp, view: LiveView, *corner: Array) -> Array:
    return machine.read(op, view, *_contiguous(machine, op, view, corner, op.type.shape, None))


def _store(machine: Machine, op: IrOp, value: Array, view: LiveView, *corner: Array) -> None:
    cells, _ = _contiguous(machine, op, view, corner, value.shape[2:], None)
    machine.write(op, view, cells, value)


def _masked_load(machine: Machine, op: IrOp, view: LiveView, *rest: Array) -> Any:
    *corner, mask, others = rest
    cells, _ = _contiguous(machine, op, view, corner, op.type.shape, mask)
    return select(mask, machine.read(op, view, cells, mask), others)


def _masked_store(machine: Machine, op: IrOp, view: LiveView, *rest: Array) -> None:
    *corner, mask, value = rest
    cells, _ = _contiguous(machine, op, view, corner, value.shape[2:], mask)
    machine.write(op, view, cells, value, mask)


def _scattered(machine: Machine, op: IrOp, view: LiveView, rest: Sequence[Array]) -> Array:
    """Indices count along the last dimension, and may run on into later rows."""
    *corner, indices, mask, _ = rest
    if not machine.anywhere(mask):
        machine.record.missed.add(op)
    positions = [per_thread(start, indices.ndim) for start in corner]
    return cells_at(view, [*positions[:-1], positions[-1] + indices.astype("i8")])


def _gather(
    machine: Machine, op: IrOp, view: LiveView, *rest: Array, mask: Array | None = None
) -> Any:
    mask = rest[-2] if mask is None else mask & rest[-2]
    return select(mask, machine.read(op, view, _scattered(machine, op, view, rest), mask), rest[-1])


def _scatter(machine: Machine, op: IrOp, view: LiveView, *rest: Array) -> None:
    machine.write(op, view, _scattered(machine, op, view, rest), rest[-1], rest[-2])


def _packed(rest: Sequence[Array]) -> list[Array]:
    """The operands of the gather or scatter that takes one cell for each true entry."""
    *corner, mask, value = rest
    return [*corner, mask.cumsum(-1) - 1, mask, value]


def _under_mask(machine: Machine, op: IrOp, mask: Array, *others: Array) -> Any:
    *inner, end = op.regions[0].ops
    if inner:
        operands = [machine.values[value] for value in inner[0].operands]
        result = machine.code.ops[inner[0].name](machine, inner[0], *operands, mask=mask)
    else:
        result = machine.values[end.operands[0]]
    return select(mask, result, others[0]) if others else result


OPS: dict[str, Handler] = {
    "vector.transfer_read": _read,
    "vector.transfer_write": _write,
    "vector.load": _load,
    "vector.store": _store,
    "vector.maskedload": _masked_load,
    "vector.maskedstore": _masked_store,
    "vector.gather": _gather,
    "vector.scatter": _scatter,
    "vector.expandload": lambda machine, op, view, *rest: _gather(
        machine, op, view, *_packed(rest)
    ),
    "vector.compressstore": lambda machine, op, view, *rest: _scatter(
        machine, op, view, *_packed(rest)
    ),
    "vector.mask": _under_mask,
}

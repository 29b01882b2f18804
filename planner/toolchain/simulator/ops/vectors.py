"""Vector ops that move elements and compute nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xeplan.planner.toolchain.ir import IrOp
from xeplan.planner.toolchain.simulator.buffers import Index, per_thread
from xeplan.planner.toolchain.simulator.elements import (
    Array,
    dtype_of,
    poison,
    reinterpreted,
    reshaped,
    together,
    uniform,
)
from xeplan.planner.toolchain.simulator.machine import Handler, Machine
from xeplan.planner.toolchain.simulator.ops.affine import mixed
from xeplan.planner.toolchain.simulator.ops.control import select

_THREADS: tuple[Any, ...] = (slice(None), slice(None))


def _bitcast(machine: Machine, op: IrOp, source: Array) -> Array:
    return reshaped(reinterpreted(reshaped(source, [-1]), dtype_of(op.type.element)), op.type.shape)


def _broadcast(machine: Machine, op: IrOp, source: Array) -> Array:
    shape, old = op.type.shape, source.shape[2:]
    source = reshaped(source, (1,) * (len(shape) - len(old)) + old)
    if source.shape[2:] == shape:
        return source
    return np.broadcast_to(source, source.shape[:2] + shape)


def _position(op: IrOp, whole: Array, dynamic: Sequence[Array]) -> tuple[tuple[Any, ...], Array]:
    """An index that picks each thread's part, and the threads in which it is in range."""
    at = [per_thread(index) for index in mixed(op, "static_position", iter(dynamic))]
    clipped = [
        np.clip(index, 0, size - 1) for index, size in zip(at, whole.shape[2:], strict=False)
    ]
    valid = np.all(together(*map(np.equal, at, clipped)), 0)
    return (*np.indices(whole.shape[:2], sparse=True), *clipped), valid


def _extract(machine: Machine, op: IrOp, source: Array, *dynamic: Array) -> Any:
    if not dynamic:
        return source[(*_THREADS, *op.ints("static_position"))]
    source, *at = together(source, *dynamic)
    index, valid = _position(op, source, at)
    return select(valid, source[index], poison(source.dtype, op.type.shape))


def _insert(machine: Machine, op: IrOp, *operands: Array) -> Any:
    part, whole, *dynamic = together(*operands)
    out = whole.copy()
    if not dynamic:
        out[(*_THREADS, *op.ints("static_position"))] = part
        return out
    index, valid = _position(op, whole, dynamic)
    out[index] = part
    return select(valid, out, poison(out.dtype, op.type.shape))


def _cut(offsets: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return (*_THREADS, *(slice(at, at + size) for at, size in zip(offsets, sizes, strict=True)))


def _insert_slice(machine: Machine, op: IrOp, *operands: Array) -> Array:
    part, whole = together(*operands)
    sizes = (1,) * (whole.ndim - part.ndim) + part.shape[2:]
    out = whole.copy()
    out[_cut(op.ints("offsets"), sizes)] = reshaped(part, sizes)
    return out


def _shuffle(machine: Machine, op: IrOp, *halves: Array) -> Array:
    """An index of -1 takes the poison at the end."""
    shape = op.type.shape[1:]
    parts = [reshaped(half, (-1, *shape)) for half in halves]
    if -1 in (mask := op.ints("mask")):
        parts.append(poison(parts[0].dtype, (1, *shape)))
    return np.concatenate(together(*parts), 2).take(mask, 2)


def _mask(op: IrOp, bounds: Sequence[Index]) -> Array:
    shape = op.type.shape or (1,)
    mask = uniform(True, "?", shape)
    for index, bound in zip(np.indices(shape, sparse=True), bounds, strict=True):
        mask = mask & (index < per_thread(bound, mask.ndim))
    return reshaped(mask, op.type.shape)


def _stacked(machine: Machine, op: IrOp, *parts: Array) -> Array:
    return reshaped(np.stack(together(*parts), -1), op.type.shape)


OPS: dict[str, Handler] = {
    "llvm.bitcast": _bitcast,
    "vector.bitcast": _bitcast,
    "vector.broadcast": _broadcast,
    "vector.shape_cast": lambda machine, op, source: reshaped(source, op.type.shape),
    "vector.transpose": lambda machine, op, source: source.transpose(
        0, 1, *(axis + 2 for axis in op.ints("permutation"))
    ),
    "vector.step": lambda machine, op: np.arange(op.type.size).astype(dtype_of(op.type.element))[
        None, None
    ],
    "vector.extract": _extract,
    "vector.insert": _insert,
    "vector.extract_strided_slice": lambda machine, op, source: source[
        _cut(op.ints("offsets"), op.ints("sizes"))
    ],
    "vector.insert_strided_slice": _insert_slice,
    "vector.from_elements": _stacked,
    "vector.to_elements": lambda machine, op, source: list(
        np.moveaxis(reshaped(source, [-1]), 2, 0)
    ),
    "vector.shuffle": _shuffle,
    "vector.interleave": _stacked,
    "vector.deinterleave": lambda machine, op, source: [source[..., ::2], source[..., 1::2]],
    "vector.create_mask": lambda machine, op, *bounds: _mask(op, bounds),
    "vector.constant_mask": lambda machine, op: _mask(op, op.ints("mask_dim_sizes")),
}

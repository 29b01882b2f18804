"""Reductions, scans and products: the ops whose terms a compiler may take in any order."""

from __future__ import annotations

import re
from math import prod
from string import ascii_letters
from typing import Any

import numpy as np

from xeplan.models.layout import LANES
from xeplan.planner.toolchain.ir import IrOp, split_list
from xeplan.planner.toolchain.simulator.elements import (
    Array,
    Dtype,
    bits_of,
    dtype_of,
    is_float,
    narrowed,
    reshaped,
    together,
    uniform,
    widened,
)
from xeplan.planner.toolchain.simulator.machine import Handler, Machine
from xeplan.planner.toolchain.simulator.ops.affine import dimensions
from xeplan.planner.toolchain.simulator.ops.arithmetic import FUNCTIONS

# One instruction takes this many bits of each row, and rounds once.
_DEPTH_BITS = 256
_NEUTRAL = {"add": 0, "or": 0, "xor": 0, "mul": 1}


def _combiner(kind: str) -> Any:
    return FUNCTIONS[kind][1]


def _terms(kind: str, value: Array) -> Array:
    value = FUNCTIONS[kind][0](value)
    return value.astype("f8") if is_float(value.dtype) and kind in ("add", "mul") else value


def _reduced(
    machine: Machine,
    kind: str,
    source: Array,
    axes: tuple[int, ...],
    start: Array | None,
    dtype: Dtype,
    mask: Array | None = None,
) -> Array:
    combine, terms = _combiner(kind), _terms(kind, source)
    if mask is not None:
        terms, mask = np.broadcast_arrays(terms, mask)
        terms = np.where(mask, terms, _neutral(kind, terms.dtype))
    total = combine.reduce(terms, axes)
    if start is not None:
        total = combine(total, _terms(kind, start))
    if machine.noise and is_float(dtype) and kind in ("add", "mul"):
        squares = np.square(terms).sum(axes) if kind == "add" else np.square(total)
        count = prod(terms.shape[axis] for axis in axes)
        total = machine.noise.shaken(total, squares, count, dtype)
    return narrowed(total, dtype)


def _neutral(kind: str, dtype: Dtype) -> Any:
    if kind in _NEUTRAL:
        return dtype.type(_NEUTRAL[kind])
    if is_float(dtype):
        return dtype.type(-np.inf if kind.startswith("max") else np.inf)
    return dtype.type(np.iinfo(dtype).min if kind.startswith("max") else np.iinfo(dtype).max)


def _reduction(
    machine: Machine, op: IrOp, source: Array, start: Array | None = None, mask: Array | None = None
) -> Array:
    axes = (
        op.ints("reduction_dims") if "reduction_dims" in op.attributes else range(source.ndim - 2)
    )
    moved = tuple(axis + 2 for axis in axes)
    return _reduced(machine, op.word("kind"), source, moved, start, source.dtype, mask)


def _scan(machine: Machine, op: IrOp, source: Array, start: Array) -> list[Array]:
    """An inclusive scan ignores its initial value."""
    kind, axis = op.word("kind"), op.integer("reduction_dim") + 2
    if not op.flag("inclusive"):
        first, rest = together(np.expand_dims(start, axis), np.delete(source, -1, axis))
        source = np.concatenate([first, rest], axis)
    terms = _terms(kind, source)
    totals = _combiner(kind).accumulate(terms, axis)
    if machine.noise and is_float(source.dtype) and kind in ("add", "mul"):
        squares = np.square(terms).cumsum(axis) if kind == "add" else np.square(totals)
        totals = machine.noise.shaken(totals, squares, terms.shape[axis], source.dtype)
    totals = narrowed(totals, source.dtype)
    return [totals, totals.take(-1, axis)]


def _across_lanes(machine: Machine, op: IrOp, value: Array) -> Array:
    machine.require_whole_subgroups(op)
    size = op.integer("cluster_size") if "cluster_size" in op.attributes else LANES
    stride = op.integer("cluster_stride") if "cluster_stride" in op.attributes else 1
    value = np.broadcast_to(value, (len(value), LANES, *value.shape[2:]))
    clusters = value.reshape(len(value), -1, size, stride, *value.shape[2:])
    totals = _reduced(machine, op.word("op"), clusters, (2,), None, value.dtype)
    return np.broadcast_to(totals[:, :, None], clusters.shape).reshape(value.shape)


def _exact(value: Array) -> Array:
    return widened(value) if is_float(value.dtype) else widened(value).astype("i8")


def multiplied(machine: Machine, a: Array, b: Array, total: Array, depth: int) -> Array:
    """`total + a @ b`. A narrow total is rounded after each `depth` terms, as by the hardware."""
    a, b, dtype, whole = _exact(a), _exact(b), total.dtype, a.shape[-1]
    step = depth if dtype.itemsize < 4 else whole
    for k in range(0, whole, step):
        exact = a[..., k : k + step] @ b[..., k : k + step, :] + _exact(total)
        total = narrowed(exact, dtype)
    if machine.noise and is_float(dtype):
        roundings = whole // depth if dtype.itemsize < 4 else whole
        squares = np.square(a) @ np.square(b)
        total = narrowed(machine.noise.shaken(exact, squares, roundings, dtype), dtype)
    return total


def scaled(a: Array, b: Array, of_a: Array | None, of_b: Array | None) -> tuple[Array, Array]:
    """The factors of a product, where each scale covers a run of elements along the depth."""
    if of_a is not None:
        a = widened(a) * widened(of_a).repeat(a.shape[-1] // of_a.shape[-1], -1)
    if of_b is not None:
        b = widened(b) * widened(of_b).repeat(b.shape[-2] // of_b.shape[-2], -2)
    return a, b


def _dpas(machine: Machine, op: IrOp, a: Array, b: Array, *more: Array) -> Array:
    given = iter(more)
    counts = op.ints("operandSegmentSizes")[2:] or (len(more), 0, 0)
    total, of_a, of_b = (next(given) if count else None for count in counts)
    if total is None:
        total = uniform(0, dtype_of(op.type.element), op.type.shape)
    if b.ndim > a.ndim:  # packed: K/n x N x n
        b = b.swapaxes(-1, -2).reshape(*b.shape[:-3], -1, b.shape[-2])
    if a.ndim < 4:
        raise ValueError("its operands are those of one lane")
    if of_a is not None:
        of_a = reshaped(of_a, (*a.shape[2:-1], -1))
    if of_b is not None:
        of_b = reshaped(of_b, (*b.shape[2:-2], -1, b.shape[-1]))
    return multiplied(machine, *scaled(a, b, of_a, of_b), total, _DEPTH_BITS // bits_of(a.dtype))


def _contract(
    machine: Machine, op: IrOp, a: Array, b: Array, total: Array, mask: Array | None = None
) -> Array:
    maps = [dimensions(text) for text in split_list(op.attributes["indexing_maps"][1:-1])]
    left, right, out = ("".join(ascii_letters[d or 0] for d in each) for each in maps)
    space = ascii_letters[: len(re.findall("parallel|reduction", op.attributes["iterator_types"]))]
    kind, a, b = op.word("kind"), _exact(a), _exact(b)
    if kind != "add" or mask is not None:
        order = out + "".join(letter for letter in space if letter not in out)
        terms = np.einsum(f"...{left},...{right}->...{order}", a, b)
        mask = None if mask is None else np.einsum(f"...{space}->...{order}", mask)
        axes = tuple(range(len(out) + 2, terms.ndim))
        terms = terms if is_float(total.dtype) else narrowed(terms, total.dtype)
        return _reduced(machine, kind, terms, axes, total, total.dtype, mask)
    formula = f"...{left},...{right}->...{out}"
    exact = np.einsum(formula, *together(a, b), optimize=True) + _exact(total)
    if machine.noise and is_float(total.dtype):
        squares = np.einsum(formula, *together(np.square(a), np.square(b)), optimize=True)
        count = prod(n for letter, n in zip(left, a.shape[2:], strict=True) if letter not in out)
        exact = machine.noise.shaken(exact, squares, count, total.dtype)
    return narrowed(exact, total.dtype)


def _outer_product(
    machine: Machine, op: IrOp, a: Array, b: Array, *start: Array, mask: Array | None = None
) -> Array:
    terms = _exact(a)[..., None] * _exact(b)[:, :, None] if b.ndim > 2 else a * b[..., None]
    dtype = dtype_of(op.type.element)
    if not start:
        return narrowed(terms, dtype)
    terms = terms if is_float(dtype) else narrowed(terms, dtype)
    return _reduced(machine, op.word("kind"), terms, (), start[0], dtype, mask)


OPS: dict[str, Handler] = {
    "vector.reduction": _reduction,
    "vector.multi_reduction": _reduction,
    "vector.scan": _scan,
    "vector.contract": _contract,
    "vector.outerproduct": _outer_product,
    "gpu.subgroup_reduce": _across_lanes,
    "xegpu.dpas": _dpas,
    "xegpu.dpas_mx": _dpas,
}

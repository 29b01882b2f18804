"""What each op on integers, or on vectors of them, makes of its operands' indices."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from functools import partial, reduce
from math import inf, prod

import numpy as np

from xeplan.models.kernel import AffineExpr, Op, Operand
from xeplan.models.layout import Shape
from xeplan.models.types import Type
from xeplan.planner.analysis.symbolic import operators as ops
from xeplan.planner.analysis.symbolic.evaluation import element_at
from xeplan.planner.analysis.symbolic.index import ONE, ZERO, Index, bounded, coordinates

# The reader leaves the type of some results opaque, as that of `memref.dim`.
_INTEGER = re.compile(r"index|opaque|[su]?i\d+")
# The op, and whether it reads its operands as unsigned.
_BINARY = re.compile(r"(?:arith|index)\.(\w+?)(s|(u))?i?")
SIGNED_CASTS = ("arith.index_cast", "arith.extsi", "arith.trunci", "index.casts")
UNSIGNED_CASTS = ("arith.index_castui", "arith.extui", "index.castu")


def is_integer(kind: Type) -> bool:
    return kind.kind in ("scalar", "vector") and bool(_INTEGER.fullmatch(kind.element))


def result_of(op: Op, operands: list[Index]) -> Index | None:
    """None for an op that is not modelled. Integers are held as signed, but `i1` as 0 or 1."""
    kind = op.results[0].type
    if op.name.startswith("vector.") or op.name == "xegpu.convert_layout":
        found = _vector(op, operands, kind.shape)
    elif op.name.endswith(".constant"):
        found = _constant(op, kind.shape)
    elif op.name.startswith("affine.") and op.attrs.get("map"):
        results = [_affine(expr, operands) for expr in op.attrs["map"]]
        found = reduce(ops.maximum if op.name == "affine.max" else ops.minimum, results)
    else:
        found = _elementwise(op, operands)
    return None if found is None else bounded(_wrapped(ops.recombined(found), kind.bits or 64))


def _wrapped(index: Index, bits: int) -> Index:
    """Wide arithmetic is taken not to overflow, unless its operands' ranges show that it can."""
    if bits > 32 or (bits == 32 and index.known.high - index.known.low == inf):
        return index
    half = 2 ** (bits - 1) if bits > 1 else 0
    if index.known.low >= -half and index.known.high < 2**bits - half:
        return index
    return ops.mod(index + half, 2**bits) - half


def _unsigned(index: Index, bits: int) -> Index:
    return index if index.known.low >= 0 else ops.mod(index, 2**bits)


def _truncating(function: Callable[[Index, Index], Index], a: Index, b: Index) -> Index | None:
    if b.known.low < 0:
        return None
    return ops.select(ops.nonnegative(a), function(a, b), -function(-a, b))


def _shifted(function: Callable[[Index, int], Index], a: Index, b: Index) -> Index | None:
    if b.known.low < 0 or b.known.high > 63:
        return None
    amounts = range(int(b.known.low), int(b.known.high) + 1)
    return ops.pick(b - amounts[0], [function(a, 2**n) for n in amounts])


_FUNCTIONS: dict[str, Callable[[Index, Index], Index | None]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": partial(_truncating, ops.floordiv),
    "rem": partial(_truncating, ops.mod),
    "floordiv": ops.floordiv,
    "ceildiv": ops.ceildiv,
    "min": ops.minimum,
    "max": ops.maximum,
    "shl": partial(_shifted, operator.mul),
    "shr": partial(_shifted, ops.floordiv),
    **{name: partial(ops.bitwise, name) for name in ops.BITWISE},
}


def _elementwise(op: Op, operands: list[Index]) -> Index | None:
    bits = max((value.type.bits for value in op.operands), default=0) or 64
    if op.name == "arith.select" and len(operands) == 3:
        return ops.select(*operands)
    if op.name in SIGNED_CASTS:
        return -operands[0] if bits == 1 else operands[0]
    if op.name in UNSIGNED_CASTS:
        widens = bits < (op.results[0].type.bits or 64)
        return _unsigned(operands[0], bits) if widens else operands[0]
    if len(operands) != 2:
        return None
    if "predicate" in op.attrs:
        return _compared(op.attrs["predicate"], operands[0], operands[1], bits)
    match = _BINARY.fullmatch(op.name)
    if not match or match[1] not in _FUNCTIONS or (bits == 1 and match[2] == "s"):
        return None
    if match[3]:
        operands = [_unsigned(operand, bits) for operand in operands]
    return _FUNCTIONS[match[1]](*operands)


def _compared(predicate: str, a: Index, b: Index, bits: int) -> Index:
    if predicate in ("eq", "ne"):
        equal = ops.minimum(ops.nonnegative(a - b), ops.nonnegative(b - a))
        return equal if predicate == "eq" else ops.negated(equal)
    if predicate[1] == "g":
        a, b = b, a
    strict = int(predicate[2] == "t")
    if predicate[0] == "s":
        return ops.nonnegative((a - b if bits == 1 else b - a) - strict)
    if b.known.low >= 0:  # the usual test for `0 <= a < b`
        return ops.minimum(ops.nonnegative(a), ops.nonnegative(b - a - strict))
    return ops.nonnegative(_unsigned(b, bits) - _unsigned(a, bits) - strict)


def _affine(expr: AffineExpr, operands: list[Index]) -> Index:
    if isinstance(expr, int):
        return Index(expr)
    if isinstance(expr, Operand):
        return operands[expr.position]
    left, right = _affine(expr.left, operands), _affine(expr.right, operands)
    if expr.operator in ("+", "*"):
        return left + right if expr.operator == "+" else left * right
    functions = {"floordiv": ops.floordiv, "ceildiv": ops.ceildiv, "mod": ops.mod}
    return functions[expr.operator](left, right)


def _constant(op: Op, shape: Shape) -> Index | None:
    number = op.attrs.get("splat_value", op.results[0].constant)
    if number is not None or "elements" not in op.attrs:
        return None if number is None else Index(number)
    elements = np.array(op.attrs["elements"], object).reshape(shape)
    first: int = elements.flat[0]
    found = Index(first)
    for d, place in enumerate(coordinates(shape)):
        steps = set(np.diff(elements, axis=d).flat)
        if len(steps) > 1:
            return ops.table(tuple(x - first for x in elements.flat), _flat(shape)) + first
        found += place * sum(steps)
    return found


def _flat(shape: Shape) -> Index:
    """An element's row-major position."""
    return sum((c * prod(shape[d + 1 :]) for d, c in enumerate(coordinates(shape))), ZERO)


def _vector(op: Op, operands: list[Index], shape: Shape) -> Index | None:
    here, source = coordinates(shape), op.operands[0].type.shape if op.operands else ()
    match op.name.partition(".")[2]:
        case "step":
            return here[0]
        case "constant_mask" | "create_mask":
            ends = operands or [Index(size) for size in op.attrs["mask_dim_sizes"]]
            inside = (ops.nonnegative(end - c - 1) for end, c in zip(ends, here, strict=False))
            return reduce(ops.minimum, inside, ONE)
        case "convert_layout":
            place = here
        case "broadcast":
            place = here[len(shape) - len(source) :]
        case "transpose":
            place = [here[op.attrs["permutation"].index(d)] for d in range(len(shape))]
        case "shape_cast":
            below = [prod(source[d + 1 :]) for d in range(len(source))]
            pairs = zip(below, source, strict=True)
            place = [ops.mod(ops.floordiv(_flat(shape), n), extent) for n, extent in pairs]
        case "extract_strided_slice":
            place = [c + start for c, start in zip(here, op.attrs["offsets"], strict=True)]
        case "extract":
            dynamic = iter(operands[1:])
            position = op.attrs["position"]
            place = [*(Index(p) if isinstance(p, int) else next(dynamic) for p in position), *here]
        case _:
            return None
    return element_at(operands[0], source, place)

"""Constants and elementwise ops."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from xeplan.planner.toolchain.errors import NotSimulated
from xeplan.planner.toolchain.ir import IrOp, IrType
from xeplan.planner.toolchain.simulator.elements import (
    RAW,
    SCALE,
    Array,
    dtype_of,
    is_float,
    narrowed,
    poison,
    signed,
    uniform,
    unsigned,
    widened,
)
from xeplan.planner.toolchain.simulator.machine import Handler, Machine

_Function = Callable[..., Any]


def _precise(value: Array) -> Array:
    """In 64 bits numpy's fast and slow loops round to the same narrower float."""
    return widened(value).astype("f8") if is_float(value.dtype) else value


def _same(value: Array) -> Array:
    return value


def _to_integer(value: Array) -> Array:
    """Out of range the result is poison. Here it is at least the same in every run."""
    return np.asarray(np.clip(np.nan_to_num(value), -(2.0**62), 2.0**62), "i8")


def _leading_zeros(value: Array) -> Any:
    lengths = np.vectorize(lambda number: int(number).bit_length(), "l")(value)
    return np.subtract(8 * value.itemsize, lengths)


# By how they read their operands, and the name after the dialect.
_READINGS: dict[Callable[[Array], Array], dict[str, _Function]] = {
    signed: {
        "add addi addf fadd": np.add,
        "sub subi subf fsub": np.subtract,
        "mul muli mulf fmul": np.multiply,
        "divf fdiv divide": np.divide,
        "divs divsi sdiv": lambda a, b: (a - np.fmod(a, b)) // b,
        "floordivs floordivsi": np.floor_divide,
        "ceildivs ceildivsi": lambda a, b: -(-a // b),
        "rems remsi remf srem": np.fmod,
        "shl shli": np.left_shift,
        "shrs shrsi ashr": np.right_shift,
        "maximumf maxs maxsi": np.maximum,
        "minimumf mins minsi": np.minimum,
        "maxnumf": np.fmax,
        "minnumf": np.fmin,
        "clampf": np.clip,
        "negf": np.negative,
        "absf absi": np.abs,
        "ipowi": lambda a, b: np.where((b >= 0) | (abs(a) == 1), a ** abs(b), 0),
        "roundeven": np.rint,
        "extf convertf trunci extsi sext sitofp index_cast casts": _same,
        **{name: getattr(np, name) for name in ("floor", "ceil", "trunc", "copysign", "sqrt")},
        **{name: getattr(np, name) for name in ("isnan", "isinf", "isfinite")},
    },
    unsigned: {
        "divu divui udiv": np.floor_divide,
        "ceildivu ceildivui": lambda a, b: a // b + (a % b != 0),
        "remu remui urem": np.mod,
        "shru shrui lshr": np.right_shift,
        "maxu maxui": np.maximum,
        "minu minui": np.minimum,
        "and andi": np.bitwise_and,
        "or ori": np.bitwise_or,
        "xor xori": np.bitwise_xor,
        "ctpop": np.bitwise_count,
        "ctlz": _leading_zeros,
        "cttz": lambda x: np.bitwise_count(~x & (x - 1)),
        "extui zext uitofp index_castui castu inttoptr ptrtoint addrspacecast": _same,
    },
    _precise: {
        "powf powr fpowi": np.power,
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "recip": np.reciprocal,
        "erf": np.vectorize(math.erf, "d"),
        "erfc": np.vectorize(math.erfc, "d"),
        "fma": lambda a, b, c: a * b + c,
        "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
        "fptosi fptoui": _to_integer,
        **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "cbrt")},
        **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p")},
        **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
        **{name: getattr(np, name) for name in ("asin", "acos", "atan", "atan2")},
        **{name: getattr(np, name) for name in ("asinh", "acosh", "atanh")},
    },
}
FUNCTIONS = {
    name: (reading, function)
    for reading, table in _READINGS.items()
    for names, function in table.items()
    for name in names.split()
}
_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)
_INTEGER_TESTS: tuple[_Function, ...] = (np.equal, np.not_equal, *_ORDERS, *_ORDERS)
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_FLOAT_TESTS: tuple[_Function, ...] = (np.equal, *_ORDERS[2:], *_ORDERS[:2], np.not_equal)


def _elementwise(name: str) -> Handler:
    reading, function = FUNCTIONS[name]

    def apply(machine: Machine, op: IrOp, *operands: Array) -> Array:
        return narrowed(function(*map(reading, operands)), dtype_of(op.type.element))

    return apply


def _truncate(machine: Machine, op: IrOp, value: Array) -> Array:
    """Modes run: to nearest even, down, up, toward zero, to nearest with ties away."""
    nearest = narrowed(value, dtype_of(op.type.element))
    mode = op.integer("roundingmode") if "roundingmode" in op.attributes else 0
    if mode == 0:
        return nearest
    exact, near = _precise(value), _precise(nearest)
    other = np.nextafter(nearest, np.where(exact > near, 1e30, -1e30).astype(nearest.dtype))
    tied = exact - near == _precise(other) - exact
    swap = (near > exact, near < exact, abs(near) > abs(exact), tied & (abs(near) < abs(exact)))
    return np.where(swap[mode - 1], other, nearest)


def _scaled(combine: _Function) -> Handler:
    def apply(machine: Machine, op: IrOp, value: Array, scale: Array) -> Array:
        factor = widened(narrowed(scale, SCALE))
        return narrowed(combine(widened(value), factor), dtype_of(op.type.element))

    return apply


def _compare_integers(machine: Machine, op: IrOp, a: Array, b: Array) -> Any:
    test = (
        _PREDICATES.index(op.word("pred")) if "pred" in op.attributes else op.integer("predicate")
    )
    reading = unsigned if test > 5 else signed
    return _INTEGER_TESTS[test](reading(a), reading(b))


def _compare_floats(machine: Machine, op: IrOp, a: Array, b: Array) -> Any:
    """Predicates run: false, six ordered tests, ord, six unordered tests, uno, true."""
    a, b = widened(a), widened(b)
    test, unordered = op.integer("predicate"), np.isnan(a) | np.isnan(b)
    if 1 <= test <= 6:
        return _FLOAT_TESTS[test - 1](a, b) & ~unordered
    if 8 <= test <= 13:
        return _FLOAT_TESTS[test - 8](a, b) | unordered
    return {7: ~unordered, 14: unordered}.get(test, np.full(unordered.shape, test == 15))


def _is_normal(machine: Machine, op: IrOp, value: Array) -> Any:
    least = ml_dtypes.finfo(value.dtype).smallest_normal  # type: ignore[no-untyped-call]
    size = abs(_precise(value))
    return np.isfinite(size) & (size >= float(least))


def _sine_and_cosine(machine: Machine, op: IrOp, value: Array) -> list[Array]:
    return [narrowed(function(_precise(value)), value.dtype) for function in (np.sin, np.cos)]


def _with_carry(machine: Machine, op: IrOp, a: Array, b: Array) -> list[Any]:
    x, y = unsigned(a), unsigned(b)
    if op.name == "arith.subui_extended":
        return [narrowed(x - y, a.dtype), x < y]
    return [narrowed(x + y, a.dtype), x > ~y]


def _both_halves(machine: Machine, op: IrOp, a: Array, b: Array) -> list[Array]:
    reading, wide = (signed, "i8") if op.name == "arith.mulsi_extended" else (unsigned, "u8")
    exact = wide if a.itemsize <= 4 else "O"  # Python's integers hold 128 bits
    high = reading(a).astype(exact) * reading(b).astype(exact) >> 8 * a.itemsize
    low = unsigned(a) * unsigned(b)
    return [narrowed(low, a.dtype), narrowed(np.asarray(high).astype(wide), a.dtype)]


def _native_call(machine: Machine, op: IrOp, *operands: Array) -> Any:
    """Fast math becomes calls to functions with mangled names."""
    mangled = re.fullmatch(r"@_Z(\d+)(\w+)", op.attributes["callee"])
    name = mangled[2][: int(mangled[1])].partition("native_")[2] if mangled else ""
    if name not in FUNCTIONS:
        raise NotSimulated(f"the call of `{op.attributes['callee']}` is not modelled")
    return _elementwise(name)(machine, op, *operands)


def _constant(machine: Machine, op: IrOp) -> Array:
    text = op.attributes["value"]
    if text not in machine.code.constants:
        machine.code.constants[text] = literal(text, op.type)[None, None]
    return machine.code.constants[text]


def literal(text: str, type: IrType) -> Array:
    """The value of a number or of a `dense<...>`."""
    dtype, body = dtype_of(type.element), text.partition(" : ")[0].removeprefix("dense<")
    raw = RAW[dtype.itemsize]

    def element(word: str) -> Array:
        if word.startswith("0x"):
            return np.array(int(word, 16), raw).view(dtype)
        if is_float(dtype):
            return np.array(float(word)).astype(dtype)
        number = int({"true": "1", "false": "0"}.get(word, word))
        return narrowed(np.array([number % 2**64], "u8").view("i8"), dtype).reshape(())

    if not body.startswith('"'):
        items = np.array([element(word) for word in re.findall(r"[^][,> ]+", body)], dtype)
    else:
        items = np.frombuffer(bytes.fromhex(body[3:-2]), raw)
        if dtype.kind == "b" and len(items) < type.size:  # older builds pack these
            items = np.unpackbits(items, bitorder="little")[: type.size]
    if len(items) == 1:
        return np.broadcast_to(items.view(dtype)[0], type.shape)
    return items.view(dtype).reshape(type.shape)


def _cast(machine: Machine, op: IrOp, value: Any) -> Any:
    """What passes leave between two spellings of one value."""
    if op.type.kind == "memref":
        return value
    return narrowed(value, dtype_of(op.type.element)).reshape(*value.shape[:2], *op.type.shape)


OPS: dict[str, Handler] = {
    f"{dialect}.{name}": _elementwise(name)
    for dialect in ("arith", "math", "index", "llvm")
    for name in FUNCTIONS
} | {
    "arith.constant": _constant,
    "index.constant": _constant,
    "index.bool.constant": _constant,
    "llvm.mlir.constant": _constant,
    "llvm.mlir.zero": lambda machine, op: uniform(0, dtype_of(op.type.element), op.type.shape),
    "ub.poison": lambda machine, op: poison(dtype_of(op.type.element), op.type.shape),
    "arith.truncf": _truncate,
    "arith.scaling_extf": _scaled(np.multiply),
    "arith.scaling_truncf": _scaled(np.divide),
    "math.isnormal": _is_normal,
    "math.sincos": _sine_and_cosine,
    "arith.addui_extended": _with_carry,
    "arith.subui_extended": _with_carry,
    "arith.mulsi_extended": _both_halves,
    "arith.mului_extended": _both_halves,
    "arith.cmpi": _compare_integers,
    "index.cmp": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.bitcast": lambda machine, op, value: value.view(dtype_of(op.type.element)),
    "builtin.unrealized_conversion_cast": _cast,
    "llvm.call": _native_call,
    "vector.fma": _elementwise("fma"),
}

"""Constants, elementwise ops and reductions."""

import math
import re

import numpy as np

from tests.support.simulator_machine import per_thread


def _as_unsigned(x):
    return x.view(f"u{x.itemsize}")


def _unsigned(function):
    return lambda *operands: function(*map(_as_unsigned, operands))


def _same(x):
    return x


def _signed(x):
    return -x.astype("i1") if x.dtype == bool else x


# By the name after the dialect (arith, math, index or llvm). Results are cast to the op's type.
_FUNCTIONS = {
    "add addi addf": np.add,
    "sub subi subf": np.subtract,
    "mul muli mulf": np.multiply,
    "divf divide": np.divide,
    "divs divsi": lambda a, b: (a - np.fmod(a, b)) // b,
    "divu divui": _unsigned(np.floor_divide),
    "floordivs floordivsi": np.floor_divide,
    "ceildivs ceildivsi ceildivu ceildivui": lambda a, b: -(-a // b),
    "rems remsi remf": np.fmod,
    "remu remui": _unsigned(np.mod),
    "shl shli": np.left_shift,
    "shrs shrsi": np.right_shift,
    "shru shrui": _unsigned(np.right_shift),
    "and andi": np.bitwise_and,
    "or ori": np.bitwise_or,
    "xor xori": np.bitwise_xor,
    "maximumf maxs maxsi": np.maximum,
    "minimumf mins minsi": np.minimum,
    "maxu maxui": _unsigned(np.maximum),
    "minu minui": _unsigned(np.minimum),
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
    "negf": np.negative,
    "absf absi": np.abs,
    "powf powr fpowi": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf),
    "fma": lambda a, b, c: a.astype("f8") * b + c,
    "roundeven": np.rint,
    "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "atan": np.arctan,
    "atan2": np.arctan2,
    "select": lambda condition, a, b: np.where(per_thread(condition, a.ndim), a, b),
    "truncf extf trunci fptosi fptoui inttoptr ptrtoint": _same,
    "extsi sitofp index_cast casts": _signed,
    "extui uitofp index_castui castu": _as_unsigned,
}
_AS_IN_NUMPY = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan tanh floor ceil trunc"
FUNCTIONS = {name: function for names, function in _FUNCTIONS.items() for name in names.split()}
FUNCTIONS |= {name: getattr(np, name) for name in [*_AS_IN_NUMPY.split(), "copysign", "isnan"]}

_ORDERS = [np.less, np.less_equal, np.greater, np.greater_equal]
_CMPI = [np.equal, np.not_equal, *_ORDERS, *map(_unsigned, _ORDERS)]
_CMPF = [np.equal, np.greater, np.greater_equal, np.less, np.less_equal, np.not_equal]


def _elementwise(function):
    return lambda machine, op, *operands: function(*operands).astype(op.dtype)


def _cmpf(machine, op, a, b):
    """Predicates run: false, six ordered tests, ord, six unordered tests, uno, true."""
    predicate, unordered = int(op.word("predicate")), np.isnan(a) | np.isnan(b)
    if 1 <= predicate <= 6:
        return _CMPF[predicate - 1](a, b) & ~unordered
    if 8 <= predicate <= 13:
        return _CMPF[predicate - 8](a, b) | unordered
    return {7: ~unordered, 14: unordered}.get(predicate, np.full(a.shape, predicate == 15))


def _native_call(machine, op, *operands):
    """convert-math-to-xevm turns fast math into calls with mangled names."""
    found = re.search(r"@_Z(\d+)(\w+)", op.text)
    name = found[2][: int(found[1])].partition("native_")[2] if found else ""
    if name not in FUNCTIONS:
        raise NotImplementedError(f"the simulator cannot run {op.text}")
    return FUNCTIONS[name](*operands).astype(op.dtype)


def _from_bits(bits, op):
    if "bf16" in op.result_type:
        return (bits.astype("u4") << 16).view("f4")
    return bits.view(op.dtype)


def _constant(machine, op):
    found = re.search(r"value = (?:dense<([^>]*)>|([^ }]+))", op.text)
    literal, bits = found[1] or found[2], f"u{op.dtype.itemsize}"

    def element(word):
        if word.startswith("0x"):
            return _from_bits(np.array(int(word, 16), bits), op)
        if word in ("true", "false"):
            return word == "true"
        return float(word) if op.dtype.kind == "f" else int(word)

    if literal.startswith('"'):
        raw = np.frombuffer(bytes.fromhex(literal[3:-1]), bits)
        packed = op.dtype == bool and raw.size < math.prod(op.shape)
        items = np.unpackbits(raw, bitorder="little") if packed else _from_bits(raw, op)
    else:
        items = np.array([element(word) for word in re.findall(r"[^][, ]+", literal)])
    return machine.splat(np.resize(items, op.shape).astype(op.dtype), op.shape, op.dtype)


def _poison(machine, op):
    return machine.splat(np.nan if op.dtype.kind == "f" else 77, op.shape, op.dtype)


def _reduce(machine, op, source, accumulator=None):
    dims = op.ints("reduction_dims") if op.name == "vector.multi_reduction" else [0]
    combine = FUNCTIONS[op.word("kind")]
    out = combine.reduce(source, tuple(dim + 1 for dim in dims))
    return (out if accumulator is None else combine(out, accumulator)).astype(op.dtype)


OPS = {
    f"{dialect}.{name}": _elementwise(function)
    for dialect in ("arith", "math", "index", "llvm")
    for name, function in FUNCTIONS.items()
} | {
    "arith.constant": _constant,
    "index.constant": _constant,
    "llvm.mlir.constant": _constant,
    "ub.poison": _poison,
    "arith.cmpi": lambda machine, op, a, b: _CMPI[int(op.word("predicate"))](a, b),
    "arith.cmpf": _cmpf,
    "llvm.call": _native_call,
    "vector.fma": _elementwise(FUNCTIONS["fma"]),
    "vector.reduction": _reduce,
    "vector.multi_reduction": _reduce,
}

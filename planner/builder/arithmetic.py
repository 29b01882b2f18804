"""The arithmetic that the builder can write, and how MLIR spells it."""

import numpy as np

from xeplan.models.errors import InputError
from xeplan.planner.builder.draft import FLOATS, bits_of, is_integer

# From a name to its number of operands, its op on floats, and its op on signed integers.
ELEMENTWISE: dict[str, tuple[int, str | None, str | None]] = {
    "add": (2, "arith.addf", "arith.addi"),
    "sub": (2, "arith.subf", "arith.subi"),
    "mul": (2, "arith.mulf", "arith.muli"),
    "div": (2, "arith.divf", "arith.divsi"),
    "max": (2, "arith.maximumf", "arith.maxsi"),
    "min": (2, "arith.minimumf", "arith.minsi"),
    "and": (2, None, "arith.andi"),
    "or": (2, None, "arith.ori"),
    "xor": (2, None, "arith.xori"),
    "neg": (1, "arith.negf", None),
    "abs": (1, "math.absf", "math.absi"),
    "fma": (3, "math.fma", None),
    **{name: (1, f"math.{name}", None) for name in ("exp", "exp2", "log", "sqrt", "rsqrt", "tanh")},
}
REDUCTIONS = ("add", "mul", "max", "min")
_INFINITY = {"f16": 0x7C00, "bf16": 0x7F80, "f32": 0x7F80_0000, "f64": 0x7FF << 52}


def elementwise_op(name: str, elements: list[str]) -> str:
    if not isinstance(name, str) or name not in ELEMENTWISE:
        raise InputError(f"{name!r} is not one of {', '.join(ELEMENTWISE)}")
    arity, on_floats, on_integers = ELEMENTWISE[name]
    if len(elements) != arity:
        raise InputError(f"`{name}` takes {arity} operand{'s' * (arity > 1)}, not {len(elements)}")
    if op := on_floats if elements[0] in FLOATS else on_integers:
        return op
    raise InputError(f"`{name}` does not apply to {elements[0]}")


def cast_op(source: str, target: str) -> str:
    before, after = bits_of(source), bits_of(target)
    if (source in FLOATS) != (target in FLOATS):
        return "arith.fptosi" if source in FLOATS else "arith.sitofp"
    if before == after:
        raise InputError(f"no single op casts {source} to {target}")
    if source in FLOATS:
        return "arith.extf" if after > before else "arith.truncf"
    return "arith.extsi" if after > before else "arith.trunci"


def reduction(name: str, element: str) -> tuple[str, float]:
    """The combining kind, and the value that leaves any other unchanged."""
    if name not in REDUCTIONS:
        raise InputError(f"{name!r} is not one of {', '.join(REDUCTIONS)}")
    if name in ("add", "mul"):
        return name, int(name == "mul")
    if element in FLOATS:
        return f"{name}imumf", np.inf if name == "min" else -np.inf
    half = 2 ** (bits_of(element) - 1)
    return f"{name}si", half - 1 if name == "min" else -half


def literal(value: float, element: str) -> str:
    bits = bits_of(element)
    if element not in FLOATS:
        if not is_integer(value) or not -(2 ** (bits - 1)) <= value < 2 ** (bits - 1):
            raise InputError(f"{value!r} is not an {element}")
        return str(value)
    if value in (np.inf, -np.inf):
        return f"0x{_INFINITY[element] | (value < 0) << (bits - 1):X}"
    largest = float(np.finfo("float32" if element == "bf16" else f"float{bits}").max)
    if not (is_integer(value) or isinstance(value, float)) or not abs(value) <= largest:
        raise InputError(f"{value!r} is not a number that {element} can hold")
    # MLIR reads a float only if it has a point, which `1e-05` lacks.
    digits, e, exponent = repr(float(value)).partition("e")
    return f"{digits}{'' if '.' in digits else '.0'}{e}{exponent}"

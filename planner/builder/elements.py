"""The builder's element types, shapes and numbers, and how MLIR spells them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, TypeGuard

import numpy as np

from xeplan.models import limits
from xeplan.models.errors import InputError
from xeplan.models.layout import Shape, dimensions
from xeplan.models.types import element_bits
from xeplan.models.wording import either

# From each float to its largest number.
FLOATS = {
    "f4E2M1FN": 6.0,
    "f8E4M3FN": 448.0,
    "f8E5M2": 57344.0,
    "f8E8M0FNU": 2.0**127,
    "f16": 65504.0,
    "bf16": (2 - 2**-7) * 2.0**127,
    "f32": (2 - 2**-23) * 2.0**127,
    "f64": (2 - 2**-52) * 2.0**1023,
}
SIGNED = ("i4", "i8", "i16", "i32", "i64", "index")
# MLIR's integers have no sign. It is the builder that remembers it, to choose the ops.
UNSIGNED = ("u4", "u8", "u16", "u32", "u64")
MASK = "i1"
_INFINITY = {"f8E5M2": 0x7C, "f16": 0x7C00, "bf16": 0x7F80, "f32": 0x7F80_0000, "f64": 0x7FF << 52}


def bits_of(element: str) -> int:
    known = (MASK, *SIGNED, *UNSIGNED, *FLOATS)
    if not isinstance(element, str) or element not in known:
        raise InputError(f"{element!r} is not an element type; write one of {either(known)}")
    return element_bits(spelled(element)) or 0


def spelled(element: str) -> str:
    return f"i{element[1:]}" if element in UNSIGNED else element


def type_text(shape: Shape, element: str) -> str:
    return f"vector<{dimensions(shape)}x{spelled(element)}>" if shape else spelled(element)


def is_narrow_float(element: str) -> bool:
    """These are for storage: no chip computes with them, but for `dpas`."""
    return element in FLOATS and bits_of(element) <= 8


def is_integer(value: object) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real | np.bool_)


def extremes(element: str) -> tuple[float, float]:
    if element in FLOATS:
        return -math.inf, math.inf
    bits = bits_of(element)
    if element in SIGNED:
        return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    return 0, 2**bits - 1


def literal(value: Any, element: str) -> str:
    bits = bits_of(element)
    if not is_number(value):
        raise InputError(f"{value!r} is not a number")
    if element in FLOATS:
        return _float_literal(value, element)
    least, most = extremes(element)
    if not isinstance(value, Integral | np.bool_):
        raise InputError(f"{value!r} is not an {element}; write an integer, or `cast` to a float")
    number = int(value)
    if not least <= number <= most:
        raise InputError(f"{number} is not an {element}, which runs from {least} to {most}")
    if element == MASK:
        return "true" if number else "false"
    return str(number - 2**bits if number >= 2 ** (bits - 1) else number)


def _float_literal(value: float, element: str) -> str:
    bits = bits_of(element)
    value = int(value) if is_integer(value) else float(value)
    if element in _INFINITY and value != value:
        return f"0x{2 ** (bits - 1) - 1:X}"
    if element in _INFINITY and abs(value) == math.inf:
        return f"0x{_INFINITY[element] | (value < 0) << (bits - 1):X}"
    if not abs(value) <= FLOATS[element] or (element == "f8E8M0FNU" and value <= 0):
        raise InputError(
            f"{value!r} is not a number that {element} can hold; its largest is {FLOATS[element]:g}"
        )
    # MLIR reads a float only if it has a point, which `1e-05` lacks.
    digits, e, exponent = repr(float(value)).partition("e")
    return f"{digits}{'' if '.' in digits else '.0'}{e}{exponent}"


def listed(values: Any) -> list[Any]:
    """One value may stand for a tuple of one."""
    return list(values) if isinstance(values, tuple | list) else [values]


def tile_shape(values: int | Sequence[int]) -> Shape:
    """The shape of a scalar is empty."""
    extents = listed(values)
    if not all(map(is_integer, extents)):
        raise InputError(f"a tile's shape must be a tuple of Python's integers, not {values!r}")
    shape = tuple(map(int, extents))
    if len(shape) > limits.RANK or not all(1 <= extent <= limits.EXTENT for extent in shape):
        raise InputError(
            f"a tile has up to {limits.RANK} extents from 1 to {limits.EXTENT}, unlike {shape}"
        )
    if math.prod(shape) > limits.TILE_ELEMENTS:
        raise InputError(f"a tile has at most {limits.TILE_ELEMENTS} elements, unlike {shape}")
    return shape


def axis_of(dim: object, rank: int) -> int | None:
    """As in numpy, a negative one counts from the end."""
    return int(dim) % rank if is_integer(dim) and -rank <= dim < rank else None

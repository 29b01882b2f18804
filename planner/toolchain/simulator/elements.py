"""MLIR's element types as numpy's, and values as arrays.

Every value has two leading axes, for the subgroup and the lane. An axis along which the value is
the same has length 1, so a workgroup's whole tile is held once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from xeplan.planner.toolchain.errors import NotSimulated

Array = NDArray[Any]
Dtype = np.dtype[Any]

_FLOATS: dict[str, Any] = {
    "f16": "f2",
    "f32": "f4",
    "tf32": "f4",
    "f64": "f8",
    "bf16": ml_dtypes.bfloat16,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
}
_INTEGERS: dict[str, Any] = {
    "i1": "?",
    "i4": ml_dtypes.int4,
    "si4": ml_dtypes.int4,
    "ui4": ml_dtypes.uint4,
    "index": "i8",
    **{f"{sign}i{8 * size}": f"i{size}" for sign in ("", "s") for size in (1, 2, 4, 8)},
    **{f"ui{8 * size}": f"u{size}" for size in (1, 2, 4, 8)},
}
_DTYPES: dict[str, Dtype] = {name: np.dtype(kind) for name, kind in (_FLOATS | _INTEGERS).items()}
_FLOATING = {_DTYPES[name] for name in _FLOATS}
_NIBBLES = {_DTYPES[name] for name in ("i4", "ui4", "f4E2M1FN")}
RAW: dict[int, Dtype] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
SCALE = _DTYPES["f8E8M0FNU"]


def dtype_of(element: str) -> Dtype:
    if element in _DTYPES:
        return _DTYPES[element]
    if element.startswith("!llvm.ptr"):
        return _DTYPES["index"]
    raise NotSimulated(f"the type `{element}` is not modelled")


def is_float(dtype: Dtype) -> bool:
    return dtype in _FLOATING


def bits_of(dtype: Dtype) -> int:
    """What an element takes in memory."""
    return 4 if dtype in _NIBBLES else 8 * dtype.itemsize


def epsilon(dtype: Dtype) -> float:
    one, two = np.array([1, 2], dtype)
    return float(np.nextafter(one, two)) - 1


def unsigned(value: Array) -> Array:
    raw = value.view(RAW[value.itemsize])
    return raw & 15 if value.dtype in _NIBBLES else raw


def signed(value: Array) -> Array:
    return -value.astype("i1") if value.dtype.kind == "b" else widened(value)


def widened(value: Array) -> Array:
    """In a type that numpy computes with quickly, and that holds it exactly."""
    if value.dtype in _FLOATING:
        return value if value.itemsize >= 4 else value.astype("f4")
    return value.astype("i1") if value.dtype in _NIBBLES else value


def narrowed(value: Array, dtype: Dtype) -> Array:
    if value.dtype == dtype:
        return value
    if dtype.kind == "b":
        return (value & 1).astype(bool)
    if dtype == SCALE:  # as MLIR expands it: the exponent, without rounding
        return (unsigned(value.astype("f4")) >> 23).astype("u1").view(dtype)
    return widened(value).astype(dtype)


def reinterpreted(value: Array, dtype: Dtype) -> Array:
    """The same bits along the last axis. Elements under a byte are packed, low bits first."""
    if value.dtype in _NIBBLES:
        raw = unsigned(value)
        value = raw[..., 0::2] | raw[..., 1::2] << 4
    elif value.dtype.kind == "b":
        value = np.packbits(value, -1, "little")
    value = np.ascontiguousarray(value)
    if dtype in _NIBBLES:
        octets = value.view("u1")
        return np.stack([octets & 15, octets >> 4], -1).reshape(*value.shape[:-1], -1).view(dtype)
    if dtype.kind == "b":
        return np.unpackbits(value.view("u1"), -1, bitorder="little").view(bool)
    return value.view(dtype)


def uniform(value: Any, dtype: Dtype | str = "i8", shape: Sequence[int] = ()) -> Array:
    """What all threads have alike."""
    return np.full((1, 1, *shape), value, dtype)


def padded(value: Array, rank: int) -> Array:
    """With unit axes at the end, so that it broadcasts against `rank` axes."""
    return value.reshape(value.shape + (1,) * (rank - value.ndim))


def reshaped(value: Array, shape: Sequence[int]) -> Array:
    return value.reshape(*value.shape[:2], *shape)


def together(*values: Array) -> Sequence[Array]:
    """With the same leading axes."""
    leads = {value.shape[:2] for value in values}
    if len(leads) == 1:
        return values
    lead = tuple(map(max, zip(*leads, strict=True)))
    return [np.broadcast_to(value, lead + value.shape[2:]) for value in values]


def compact(value: Array) -> Array:
    """Without the copies, if all lanes of each subgroup agree."""
    if value.shape[1] > 1 and (value == value[:, :1]).all():
        return value[:, :1]
    return value


def poison(dtype: Dtype, shape: Sequence[int]) -> Array:
    """What shows in a result if it is used."""
    return uniform(np.nan if is_float(dtype) else 77, "f4", shape).astype(dtype)

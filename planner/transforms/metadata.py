"""The offset, sizes and strides of a memref: numbers where its type has them, else values."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from xeplan.models.kernel import Mixed, Value
from xeplan.models.layout import Shape
from xeplan.models.types import DYNAMIC, Type
from xeplan.planner.mlir.printing import base_type_text, type_text
from xeplan.planner.transforms.rewriter import Cursor


@dataclass(frozen=True)
class Metadata:
    """All in elements."""

    offset: int | Value
    sizes: Mixed
    strides: Mixed


def static_strides(kind: Type) -> Shape:
    if kind.strides is not None:
        return kind.strides
    inner = (kind.shape[d + 1 :] for d in range(len(kind.shape)))
    return tuple(DYNAMIC if DYNAMIC in sizes else prod(sizes) for sizes in inner)


def static_metadata(kind: Type) -> Shape:
    """In the order of the results of `memref.extract_strided_metadata`, after the buffer."""
    return (DYNAMIC if kind.offset is None else kind.offset, *kind.shape, *static_strides(kind))


def metadata(cursor: Cursor, memref: Value) -> Metadata:
    """Adds an op only if the type leaves something open."""
    kind, rank = memref.type, len(memref.type.shape)
    static = static_metadata(kind)
    found: list[int | Value] = list(static)
    if DYNAMIC in static:
        names = [cursor.rewriter.name(memref, part) for part in ("base", "offset")]
        if rank:
            names += [f"{cursor.rewriter.name(memref, p)}:{rank}" for p in ("sizes", "strides")]
        types = ", ".join([base_type_text(kind), *["index"] * len(static)])
        op = cursor.op(
            f"{', '.join(names)} = memref.extract_strided_metadata {memref} "
            f": {type_text(kind)} -> {types}"
        )
        pairs = zip(static, op.results[1:], strict=True)
        found = [value if number == DYNAMIC else number for number, value in pairs]
    return Metadata(found[0], tuple(found[1 : 1 + rank]), tuple(found[1 + rank :]))


def listed(numbers: Mixed) -> str:
    return f"[{', '.join(map(str, numbers))}]"

"""The MLIR types that matter to layouts."""

import re
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import Literal

from xeplan.models.layout import AnyLayout, Shape, dimensions

DYNAMIC = -1


@cache
def element_bits(element: str) -> int | None:
    """The width of a number type, or None if it is not one."""
    if element == "index":
        return 64
    match = re.fullmatch(r"(?:[su]?i|bf|tf|f)([1-9]\d{0,2})(?:E\dM\d[A-Z0-9]*)?", element)
    return int(match[1]) if match else None


@dataclass(frozen=True, slots=True)
class Type:
    kind: Literal["scalar", "vector", "memref", "tensor_desc", "mem_desc"]
    element: str
    shape: Shape = ()
    layout: AnyLayout | None = None
    array_length: int = 1
    # In elements, for a memref or mem_desc; None where the type leaves them row-major.
    strides: Shape | None = None
    # The `block` of a mem_desc's `#xegpu.mem_layout`.
    block: Shape | None = None
    in_slm: bool = False
    # Where a memref starts in its buffer, in elements; None if that is known only at run time.
    offset: int | None = 0
    # A memref's memory space, as the file spells it, but for an alias.
    space: str = field(default="", compare=False, repr=False)
    # As the file spells it, with what the fields above leave out.
    written: str = field(default="", compare=False, repr=False)
    # These two follow from the others, and are asked too often to be properties.
    is_vector: bool = field(init=False, compare=False, repr=False)
    # The element's width; 0 if it is not a number.
    bits: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_vector", self.kind == "vector")
        object.__setattr__(self, "bits", element_bits(self.element) or 0)

    @property
    def is_point(self) -> bool:
        """A vector of no dimensions. It has no layout, so it is a scalar named `vector<T>`."""
        return self.kind == "scalar" and self.element.startswith("vector<")

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __str__(self) -> str:
        if self.kind == "scalar":
            return self.element
        name = f"!xegpu.{self.kind}" if self.kind.endswith("desc") else self.kind
        extents = dimensions(self.shape).replace(str(DYNAMIC), "?")
        return f"{name}<{extents}{'x' if self.shape else ''}{self.element}>"


def vector(shape: Shape, element: str) -> Type:
    return Type("vector", element, shape)


def adjacent_dimension(shape: Shape) -> int:
    """The dimension whose elements are adjacent in a `mem_desc` that lists no strides.

    LLVM orders the dimensions by the extent that follows each, and not by the product of all
    that follow. So one before a unit dimension, as in 16x1x32, comes ahead of the last.
    """
    last = len(shape) - 1
    if shape[last] == 1:
        return last
    return next((d for d in range(last) if shape[d] > 1 and shape[d + 1] == 1), last)

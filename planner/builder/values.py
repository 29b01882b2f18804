"""The handles that stand for a kernel's values, and Python's operators on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from xeplan.models.errors import InputError
from xeplan.models.layout import Shape
from xeplan.planner.builder.draft import DraftScope, Line
from xeplan.planner.builder.elements import is_number, spelled, type_text
from xeplan.planner.builder.synonyms import UFUNCS, no_such_method

# A Tile, or a Scalar where the shape is empty.
Computed = Any
# Sizes or strides, with None for those that are known only at run time.
Extents = tuple[int | None, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Handle:
    name: str
    _scope: DraftScope

    @property
    def _builder(self) -> Any:
        return self._scope.draft.builder

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Computed:
        """For `np.exp(x)`, and for an operator with one of numpy's numbers on its left."""
        if method != "__call__" or options:
            raise InputError(f"write `np.{ufunc.__name__}(...)` with operands only, or `k.reduce`")
        if ufunc.__name__ == "matmul":
            return self._builder.dpas(*operands)
        # numpy hands on its numbers as arrays of rank 0 in comparisons.
        plain = (x[()] if isinstance(x, np.ndarray) else x for x in operands)
        return self._builder.apply(UFUNCS.get(ufunc.__name__, ufunc.__name__), *plain)

    def __array_function__(self, function: Any, *_: object) -> NoReturn:
        raise no_such_method("numpy on tiles", function.__name__, type(self._builder))

    # Hidden from type checkers, which would otherwise accept any misspelt name.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_"):  # `copy` and `pickle` ask before the fields are set
                raise AttributeError(name)
            raise no_such_method(repr(self), name, type(self._builder))


def _operator(op: str, swapped: bool = False) -> Callable[[Handle, Operand], Computed]:
    def method(self: Handle, other: Operand) -> Computed:
        return self._builder.apply(op, *((other, self) if swapped else (self, other)))

    return method


def _operators(op: str) -> tuple[Callable[[Handle, Operand], Computed], ...]:
    return _operator(op), _operator(op, swapped=True)


def _refusal(advice: str) -> Callable[..., NoReturn]:
    def method(self: Handle, *_: object) -> NoReturn:
        raise InputError(f"`{self.name}` {advice}")

    return method


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Buffer(Handle):
    """A memref: an argument, SLM, or a view of either."""

    shape: Extents
    element: str
    # None where the type leaves them row-major, from offset 0.
    _strides: Extents | None = None
    _offset: int | None = 0
    _aligned: bool = False
    _in_slm: bool = False
    _is_view: bool = False

    @property
    def strides(self) -> Extents:
        if self._strides is not None:
            return self._strides
        strides: list[int | None] = [1]
        for extent in self.shape[:0:-1]:
            strides.insert(0, strides[0] * extent if strides[0] and extent else None)
        return tuple(strides)

    @property
    def type(self) -> str:
        parts = ["x".join([*map(_extent, self.shape), spelled(self.element)])]
        if self._strides is not None:
            strides = ", ".join(map(_extent, self._strides))
            parts.append(f"strided<[{strides}], offset: {_extent(self._offset)}>")
        if self._in_slm:
            parts.append("3")
        return f"memref<{', '.join(parts)}>"

    def __getitem__(self, key: object) -> Any:
        """A view; with a scalar for each dimension, an element; with tiles, a gather."""
        return self._builder._indexed(self, key)

    __setitem__ = _refusal("is written with `store(value, buffer, offsets)`, or with `scatter`")
    __iter__ = _refusal("is a buffer; walk over it with `loop`")
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __matmul__ = (
        _refusal("is a buffer; take a tile from it with `load(buffer, offsets, shape)`")
    )


def _extent(number: int | None) -> str:
    return "?" if number is None else str(number)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pinnable(Handle):
    """Something that can be pinned: a store, a prefetch or a tile."""

    shape: Shape
    # None for an op that takes no layout, as the plan replaces it.
    _line: Line | None
    _attribute: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BuiltValue(Handle):
    """Operators work as in numpy, on values of one element type and on Python's numbers."""

    shape: Shape
    element: str
    # Of an index: whether it is never negative, and whether the call's data decide it.
    _natural: bool = False
    _given: bool = True

    @property
    def type(self) -> str:
        return type_text(self.shape, self.element)

    def astype(self, element: str) -> Computed:
        return self._builder.cast(self, element)

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("truediv")
    __floordiv__, __rfloordiv__ = _operators("floordiv")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("pow")
    __and__, __rand__ = _operators("and")
    __or__, __ror__ = _operators("or")
    __xor__, __rxor__ = _operators("xor")
    __lshift__, __rlshift__ = _operators("shl")
    __rshift__, __rrshift__ = _operators("shr")
    __lt__, __gt__ = _operator("lt"), _operator("gt")
    __le__, __ge__ = _operator("le"), _operator("ge")

    def __eq__(self, other: object) -> Computed:
        return self._compared("eq", other)

    def __ne__(self, other: object) -> Computed:
        return self._compared("ne", other)

    def _compared(self, op: str, other: object) -> Computed:
        if isinstance(other, BuiltValue) or is_number(other):
            return self._builder.apply(op, self, other)
        return NotImplemented

    __hash__ = Handle.__hash__

    def __pos__(self) -> Self:
        return self

    def __neg__(self) -> Computed:
        return self._builder.apply("neg", self)

    def __abs__(self) -> Computed:
        return self._builder.apply("abs", self)

    def __invert__(self) -> Computed:
        return self._builder.apply("not", self)

    __bool__ = _refusal(
        "is known only when the kernel runs: for `if`, write `branch` or `select`; for `and`, `or` "
        "and `not`, write `&`, `|` and `~`; for `max` and `min`, write `maximum` and `minimum`"
    )
    __index__ = _refusal("is known only when the kernel runs: for `range`, write `loop`")
    __float__ = _refusal("is known only when the kernel runs: for `math.exp(x)`, write `k.exp(x)`")
    __iter__ = _refusal("cannot be unpacked or iterated; index it, or combine it with `reduce`")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scalar(BuiltValue):
    """One number."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Index(Scalar):
    """A scalar of the element type `index`."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tile(BuiltValue, Pinnable):
    """A vector."""

    @property
    def T(self) -> Tile:
        tile: Tile = self._builder.transpose(self)
        return tile

    def reshape(self, *shape: int | Sequence[int]) -> Computed:
        return self._builder.reshape(self, shape[0] if len(shape) == 1 else shape)

    def sum(self, axis: Dims = None, keepdims: bool = False) -> Computed:
        return self._builder.reduce("add", self, axis, keepdims=keepdims)

    def max(self, axis: Dims = None, keepdims: bool = False) -> Computed:
        return self._builder.reduce("max", self, axis, keepdims=keepdims)

    def min(self, axis: Dims = None, keepdims: bool = False) -> Computed:
        return self._builder.reduce("min", self, axis, keepdims=keepdims)

    def __matmul__(self, other: Tile) -> Computed:
        return self._builder.dpas(self, other)

    def __getitem__(self, key: object) -> Computed:
        return self._builder._sliced(self, key)

    __setitem__ = _refusal("cannot change; make a new tile with `select` or `insert`")


Operand = BuiltValue | float
Position = Scalar | int
Dims = int | Sequence[int] | None

"""Scalars of an address. Each is analysed at once, and becomes ops only if it is used."""

from __future__ import annotations

from dataclasses import dataclass

from xeplan.models.kernel import Value
from xeplan.planner.analysis.symbolic import operators
from xeplan.planner.analysis.symbolic.index import Index


@dataclass(frozen=True)
class Pointer:
    """The address of a memref's buffer, or an integer that is an address."""

    memory: Value


@dataclass(frozen=True)
class Field:
    """One of a memref's numbers, counted through its offset, sizes and strides."""

    memref: Value
    position: int


@dataclass(frozen=True)
class Computed:
    # An op of `arith` on two indices; or `select`, which asks whether the first is at least 0.
    name: str
    operands: tuple[Number, ...]


@dataclass(frozen=True, eq=False)
class Number:
    index: Index
    # None for a constant. A vector stands for its first element.
    source: Value | Pointer | Field | Computed | None = None

    @property
    def value(self) -> int | None:
        return self.index.value

    def __add__(self, other: Number | int) -> Number:
        other = number(other)
        if 0 in (self.value, other.value):
            return other if self.value == 0 else self
        return _computed("addi", self.index + other.index, self, other)

    def __sub__(self, other: Number | int) -> Number:
        other = number(other)
        if other.value == 0:
            return self
        return _computed("subi", self.index - other.index, self, other)

    def __mul__(self, other: Number | int) -> Number:
        other = number(other)
        if 1 in (self.value, other.value):
            return other if self.value == 1 else self
        return _computed("muli", self.index * other.index, self, other)

    def __floordiv__(self, divisor: int) -> Number:
        """Only of a number that is not negative, and likewise `%`."""
        if divisor == 1:
            return self
        return _computed("divui", operators.floordiv(self.index, divisor), self, number(divisor))

    def __mod__(self, divisor: int) -> Number:
        return _computed("remui", operators.mod(self.index, divisor), self, number(divisor))


def number(given: Number | int) -> Number:
    return Number(Index(given)) if isinstance(given, int) else given


def minimum(a: Number, b: Number | int) -> Number:
    return _computed("minsi", operators.minimum(a.index, number(b).index), a, number(b))


def maximum(a: Number, b: Number | int) -> Number:
    return _computed("maxsi", operators.maximum(a.index, number(b).index), a, number(b))


def unless_negative(test: Number, then: Number, otherwise: Number | int) -> Number:
    index = operators.select(operators.nonnegative(test.index), then.index, number(otherwise).index)
    return _computed("select", index, test, then, number(otherwise))


def _computed(name: str, index: Index, *operands: Number) -> Number:
    index = operators.recombined(index)
    same = next((operand for operand in operands if operand.index == index), None)
    return same or Number(index, Computed(name, operands))

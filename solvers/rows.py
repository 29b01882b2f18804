"""Terms over the choice of one row of a table, which turn a claim into a formula of that choice.

Each row has a Boolean. Arithmetic is done row by row, a comparison is the disjunction of the rows
in which it holds, and the claim's own logic is left for Z3.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from itertools import compress, repeat
from typing import Any


class Rows:
    """The parameters and the subformulas of one function. Equal subformulas get one name."""

    def __init__(self, numbers: tuple[int, ...]) -> None:
        self.numbers, self._parameters = numbers, [f"row{number}" for number in numbers]
        self._defined: dict[str, RowTruth] = {}
        self._comparisons: dict[tuple[bool, ...], RowTruth | bool] = {
            (truth,) * len(numbers): truth for truth in (False, True)
        }

    def term(self, values: Iterable[int]) -> RowTerm | int:
        listed = tuple(values)
        return listed[0] if listed.count(listed[0]) == len(listed) else RowTerm(self, listed)

    def where(self, holds: tuple[bool, ...]) -> RowTruth | bool:
        if holds not in self._comparisons:
            names = " ".join(compress(self._parameters, holds))
            self._comparisons[holds] = self.define(
                f"(or {names})" if " " in names else names, holds
            )
        return self._comparisons[holds]

    def define(self, text: str, holds: Iterable[bool]) -> RowTruth:
        if text not in self._defined:
            self._defined[text] = RowTruth(self, f"f{len(self._defined)}", tuple(holds))
        return self._defined[text]

    def function(self, name: str, body: RowTruth | bool) -> str:
        """A `define-fun` from the rows' Booleans to `body`."""
        declared = " ".join(f"({parameter} Bool)" for parameter in self._parameters)
        text = str(body).lower()
        if isinstance(body, RowTruth):
            lets = "".join(f"(let (({x.name} {text})) " for text, x in self._defined.items())
            text = f"{lets}{body.name}{')' * len(self._defined)}"
        return f"(define-fun {name} ({declared}) Bool {text})"


class RowTruth:
    __slots__ = ("holds", "name", "rows")

    def __init__(self, rows: Rows, name: str, holds: tuple[bool, ...]) -> None:
        self.rows, self.name, self.holds = rows, name, holds

    def __and__(self, other: RowTruth | bool) -> RowTruth | bool:
        if isinstance(other, RowTruth):
            holds = map(operator.and_, self.holds, other.holds)
            return self.rows.define(f"(and {self.name} {other.name})", holds)
        return self if other else False

    def __or__(self, other: RowTruth | bool) -> RowTruth | bool:
        if isinstance(other, RowTruth):
            holds = map(operator.or_, self.holds, other.holds)
            return self.rows.define(f"(or {self.name} {other.name})", holds)
        return True if other else self

    def __xor__(self, other: bool) -> RowTruth:
        holds = map(operator.not_, self.holds)
        return self.rows.define(f"(not {self.name})", holds) if other else self

    __rand__, __ror__ = __and__, __or__

    def __bool__(self) -> bool:
        raise TypeError("a formula has no truth value; use the helpers of models.logic")

    def pick(self, then: RowTerm | int, otherwise: RowTerm | int) -> RowTerm | int:
        cases = zip(self.holds, _values(then), _values(otherwise), strict=False)
        return self.rows.term([a if holds else b for holds, a, b in cases])


def _values(term: RowTerm | int) -> Iterable[int]:
    return term.values if isinstance(term, RowTerm) else repeat(term)


def _arithmetic(function: Callable[[int, int], int], swapped: bool = False) -> Callable[..., Any]:
    def method(self: RowTerm, other: RowTerm | int) -> RowTerm | int:
        left, right = (_values(other), self.values) if swapped else (self.values, _values(other))
        return self.rows.term(map(function, left, right))

    return method


def _comparison(function: Callable[[int, int], bool]) -> Callable[..., Any]:
    def method(self: RowTerm, other: RowTerm | int) -> RowTruth | bool:
        return self.rows.where(tuple(map(function, self.values, _values(other))))

    return method


class RowTerm:
    __slots__ = ("rows", "values")

    def __init__(self, rows: Rows, values: tuple[int, ...]) -> None:
        self.rows, self.values = rows, values

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, swapped=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, swapped=True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

"""Finite-domain terms that build Z3 formulas as SMT-LIB text.

An integer is a table from each of its few values to the condition under which it has it.
Arithmetic combines tables, so products and remainders never reach Z3: formulas stay
propositional. These terms are what `models.logic` runs on to turn a claim into a formula.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import quote


def symbol(name: str) -> str:
    """A quoted symbol. Whatever could end it, or is not plain ASCII, is escaped."""
    return (
        "|"
        + "%".join(quote(part, safe=" !#$()*+,./:;<=>?@[]^`{}") for part in name.split("%"))
        + "|"
    )


def text_of(truth: Condition | bool) -> str:
    return truth.text if isinstance(truth, Condition) else "true" if truth else "false"


class Script:
    """Declarations and definitions. Equal subformulas get one name."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.variables: dict[str, Finite] = {}
        self._defined: dict[str, Condition] = {}
        self._results: dict[tuple[Any, ...], Any] = {}

    def boolean(self, name: str) -> Condition:
        self.lines.append(f"(declare-const {symbol(name)} Bool)")
        return Condition(self, symbol(name))

    def integer(self, name: str, values: Iterable[int]) -> Finite | int:
        listed = sorted(set(values))
        if len(listed) == 1:
            return listed[0]
        cases = {value: self.boolean(f"{name} = {value}") for value in listed}
        names = " ".join(case.text for case in cases.values())
        self.lines.append(f"(assert (or {names})) (assert ((_ at-most 1) {names}))")
        self.variables[name] = Finite(self, dict(cases))
        return self.variables[name]

    def require(self, truth: Condition | bool) -> None:
        """Assert what is so by definition, and belongs in no conflict."""
        if truth is not True:
            self.lines.append(f"(assert {text_of(truth)})")

    def define(self, text: str) -> Condition:
        if text not in self._defined:
            self._defined[text] = Condition(self, f"f{len(self._defined)}")
            self.lines.append(f"(define-fun {self._defined[text].text} () Bool {text})")
        return self._defined[text]

    def any_of(self, truths: list[Condition | bool]) -> Condition | bool:
        if True in truths:
            return True
        left = [truth for truth in truths if isinstance(truth, Condition)]
        if len(left) <= 1:
            return left[0] if left else False
        return self.define(f"(or {' '.join([truth.text for truth in left])})")

    def at_most(self, limit: int, terms: Iterable[Finite | int]) -> Condition | bool:
        """The sum of the terms does not exceed `limit`."""
        weighted = []
        for term in terms:
            cases = term.cases if isinstance(term, Finite) else {term: True}
            weighted += [(value, text_of(case)) for value, case in cases.items() if value]
        if not weighted or limit < 0:
            return limit >= 0
        sizes, names = (" ".join(map(str, column)) for column in zip(*weighted, strict=True))
        return self.define(f"((_ pble {limit} {sizes}) {names})")

    def combine(self, function: Callable[[int, int], Any], a: Finite | int, b: Finite | int) -> Any:
        """Apply a function of two integers, giving an integer term or a condition."""
        key = (function, *(x if isinstance(x, int) else (id(x),) for x in (a, b)))
        if key not in self._results:
            outcomes: dict[Any, list[Condition | bool]] = defaultdict(list)
            left, right = (x.cases if isinstance(x, Finite) else {int(x): True} for x in (a, b))
            test, divides = function in _TESTS, function in _DIVISIONS
            for x, if_x in left.items():
                partners = defaultdict(list)
                for y, if_y in right.items():
                    # A zero divisor arises only where another constraint is broken already.
                    partners[function(x, y if y or not divides else 1)].append(if_y)
                for outcome, cases in partners.items():
                    both = if_x
                    if len(partners) > 1 and outcome is not False:
                        both = if_x & self.any_of(cases)
                    outcomes[outcome].append(both)
            # A term has one of its values, so what all of them give is certain.
            if len(outcomes) == 1:
                result = next(iter(outcomes))
            elif test:
                result = self.any_of(outcomes[True])
            else:
                result = self.finite({x: self.any_of(cases) for x, cases in outcomes.items()})
            self._results[key] = (result, a, b)
        return self._results[key][0]

    def finite(self, cases: dict[int, Condition | bool]) -> Finite | int:
        possible = {value: case for value, case in cases.items() if case is not False}
        return next(iter(possible)) if len(possible) == 1 else Finite(self, possible)


_DIVISIONS = (operator.floordiv, operator.mod)
_TESTS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)


class Condition:
    __slots__ = ("script", "text")

    def __init__(self, script: Script, text: str) -> None:
        self.script, self.text = script, text

    def __and__(self, other: Condition | bool) -> Condition | bool:
        if isinstance(other, Condition):
            return self.script.define(f"(and {self.text} {other.text})")
        return self if other else False

    def __or__(self, other: Condition | bool) -> Condition | bool:
        return self.script.any_of([self, other if isinstance(other, Condition) else bool(other)])

    def __xor__(self, other: bool) -> Condition:
        return self.script.define(f"(not {self.text})") if other else self

    __rand__, __ror__ = __and__, __or__

    def __bool__(self) -> bool:
        raise TypeError("a formula has no truth value; use the helpers of models.logic")

    def pick(self, then: Finite | int, otherwise: Finite | int) -> Finite | int:
        outcomes: dict[int, list[Condition | bool]] = defaultdict(list)
        for condition, term in ((self, then), (self ^ True, otherwise)):
            for value, case in (term.cases if isinstance(term, Finite) else {term: True}).items():
                outcomes[value].append(condition & case)
        return self.script.finite({v: self.script.any_of(cases) for v, cases in outcomes.items()})


def _lifted(function: Callable[[int, int], Any], swapped: bool = False) -> Callable[..., Any]:
    def method(self: Finite, other: Finite | int) -> Any:
        return self.script.combine(function, *((other, self) if swapped else (self, other)))

    return method


class Finite:
    __slots__ = ("cases", "script")

    def __init__(self, script: Script, cases: Mapping[int, Condition | bool]) -> None:
        self.script, self.cases = script, cases

    __add__ = __radd__ = _lifted(operator.add)
    __mul__ = __rmul__ = _lifted(operator.mul)
    __floordiv__, __rfloordiv__ = _lifted(operator.floordiv), _lifted(operator.floordiv, True)
    __mod__, __rmod__ = _lifted(operator.mod), _lifted(operator.mod, True)
    __eq__, __ne__ = _lifted(operator.eq), _lifted(operator.ne)
    __lt__, __le__ = _lifted(operator.lt), _lifted(operator.le)
    __gt__, __ge__ = _lifted(operator.gt), _lifted(operator.ge)

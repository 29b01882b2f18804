"""Arithmetic and logic that read the same on integers, numpy columns and Z3 terms.

A claim is written once with these helpers. On integers it tests one layout, on columns it
filters a table of candidates, and on the terms of `solvers.formula` it builds a formula.
"""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

Term = Any
Truth = Any
_BOOLEANS = (bool, np.bool_)


def every(truths: Iterable[Truth]) -> Truth:
    return _folded(operator.and_, truths, True)


def some(truths: Iterable[Truth]) -> Truth:
    return _folded(operator.or_, truths, False)


def _folded(combine: Callable[[Term, Term], Term], terms: Iterable[Term], empty: Term) -> Term:
    """It starts from the first term: on a column, one more operation is a measurable cost."""
    rest = iter(terms)
    return reduce(combine, rest, next(rest, empty))


def negate(truth: Truth) -> Truth:
    return truth ^ True


def implies(premise: Truth, conclusion: Truth) -> Truth:
    return negate(premise) | conclusion


def among(term: Term, values: Iterable[int]) -> Truth:
    return some(term == value for value in values)


def divides(divisor: Term, multiple: Term) -> Truth:
    return multiple % divisor == 0


def product(terms: Iterable[Term]) -> Term:
    return reduce(operator.mul, terms, 1)


def pick(condition: Truth, then: Term, otherwise: Term) -> Term:
    if isinstance(condition, np.ndarray):
        return np.where(condition, then, otherwise)
    if isinstance(condition, _BOOLEANS):
        return then if condition else otherwise
    return condition.pick(then, otherwise)


def larger(a: Term, b: Term) -> Term:
    return pick(a > b, a, b)


def smaller(a: Term, b: Term) -> Term:
    return pick(a < b, a, b)


def count(truths: Iterable[Truth]) -> Term:
    return sum(pick(truth, 1, 0) for truth in truths)

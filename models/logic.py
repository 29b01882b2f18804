"""Arithmetic and logic that read the same on integers, numpy columns and Z3 terms.

A claim is written once with these helpers. On integers it tests one layout, on columns it
filters a table of candidates, and on the terms of `solvers.formula` it builds a formula.
"""

import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Term = Any
Truth = Any
_BOOLEANS = (bool, np.bool_)
_MOST_LISTED = 4096


def every(truths: Iterable[Truth]) -> Truth:
    """Plain Booleans are folded at once: on a column, one more operation is a measurable cost."""
    holds = True
    for truth in truths:
        if truth is False:
            return False
        if truth is not True:
            holds = truth if holds is True else holds & truth
    return holds


def some(truths: Iterable[Truth]) -> Truth:
    holds = False
    for truth in truths:
        if truth is True:
            return True
        if truth is not False:
            holds = truth if holds is False else holds | truth
    return holds


def certain(truth: Truth) -> bool:
    """Whether it is known to hold in every row, so that nothing more need be computed."""
    return truth is True or (type(truth) is np.ndarray and np.count_nonzero(truth) == truth.size)


def negate(truth: Truth) -> Truth:
    return ~truth if type(truth) is np.ndarray else truth ^ True


def implies(premise: Truth, conclusion: Truth) -> Truth:
    return negate(premise) | conclusion


def among(term: Term, values: Sequence[int]) -> Truth:
    """Neither the term nor the values are negative."""
    if type(term) is int:
        return term in values
    if len(values) == 1:
        return term == values[0]
    if type(term) is np.ndarray and values and max(values) < _MOST_LISTED:
        return _members(tuple(values)).take(term, mode="clip")
    return some([term == value for value in values])


@lru_cache(maxsize=256)
def _members(values: tuple[int, ...]) -> NDArray[np.bool_]:
    members = np.zeros(max(values) + 2, bool)
    members[list(values)] = True
    return members


def divides(divisor: Term, multiple: Term) -> Truth:
    if divisor is multiple or (type(divisor) is int and divisor == 1):
        return True
    return multiple % divisor == 0


def product(terms: Iterable[Term]) -> Term:
    rest = iter(terms)
    return reduce(operator.mul, rest, next(rest, 1))


def pick(condition: Truth, then: Term, otherwise: Term) -> Term:
    if isinstance(condition, _BOOLEANS):
        return then if condition else otherwise
    if then is otherwise:
        return then
    if isinstance(condition, np.ndarray):
        return np.where(condition, then, otherwise)
    return condition.pick(then, otherwise)


def larger(a: Term, b: Term) -> Term:
    if a is b:
        return a
    return np.maximum(a, b) if np.ndarray in (type(a), type(b)) else pick(a > b, a, b)


def smaller(a: Term, b: Term) -> Term:
    return np.minimum(a, b) if np.ndarray in (type(a), type(b)) else pick(a < b, a, b)


def count(truths: Iterable[Truth]) -> Term:
    total = 0
    for truth in truths:
        total = total + (truth if type(truth) in (bool, np.ndarray) else pick(truth, 1, 0))
    return total

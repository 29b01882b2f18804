"""Arithmetic and logic that read the same on integers, numpy columns and Z3 terms.

A claim is written once with these helpers. On integers it tests one layout, on columns it
filters a table of candidates, and on the terms of `solvers.formula` it builds a formula.
"""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

Term = Any
Truth = Any


def every(truths: Iterable[Truth]) -> Truth:
    return reduce(operator.and_, truths, True)


def some(truths: Iterable[Truth]) -> Truth:
    return reduce(operator.or_, truths, False)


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
    if isinstance(condition, bool | np.bool_):
        return then if condition else otherwise
    if isinstance(condition, np.ndarray):
        return np.where(condition, then, otherwise)
    return condition.pick(then, otherwise)


def larger(a: Term, b: Term) -> Term:
    return pick(a > b, a, b)


def smaller(a: Term, b: Term) -> Term:
    return pick(a < b, a, b)


def count(truths: Iterable[Truth]) -> Term:
    return sum(pick(truth, 1, 0) for truth in truths)

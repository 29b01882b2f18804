"""Integers of a kernel as polynomials, whose atoms are variables and all that is not a sum."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xeplan.models.kernel import Op

Numbers = NDArray[np.int64]
# The least and the greatest value. Either may be infinite.
Bounds = tuple[float, float]


class Kind(Enum):
    # A workgroup's id or a loop's trip, which takes each value within its bounds.
    COUNTER = auto()
    # The work-item's number in its workgroup.
    THREAD = auto()
    # Known only at run time: an argument, a size or stride of one, or anything else.
    ARGUMENT = auto()
    EXTENT = auto()
    UNKNOWN = auto()
    # The address of a buffer.
    BASE = auto()
    # A function of other polynomials.
    DERIVED = auto()


@dataclass(eq=False, slots=True)
class Atom:
    serial: int
    kind: Kind
    name: str
    bounds: Bounds = (-inf, inf)
    is_vector: bool = False
    # For a variable, the innermost loop in whose trips it changes.
    loop: Op | None = None
    function: Callable[..., Any] | None = None
    operands: tuple[Poly, ...] = ()
    variables: frozenset[Atom] = field(default_factory=frozenset)
    depth: int = 0

    def __hash__(self) -> int:
        return self.serial

    def __lt__(self, other: Atom) -> bool:
        return self.serial < other.serial

    @property
    def is_known(self) -> bool:
        return all(v.kind in (Kind.COUNTER, Kind.THREAD) for v in self.variables)

    def changes_in(self, loop: Op) -> bool:
        return any(v.loop and loop in (v.loop, *v.loop.ancestors()) for v in self.variables)


Monomial = tuple[Atom, ...]
Term = tuple[Monomial, int]


class Poly(NamedTuple):
    constant: int = 0
    terms: tuple[Term, ...] = ()

    def plus(self, other: Poly, factor: int = 1) -> Poly:
        constant = self.constant + factor * other.constant
        if not other.terms:
            return Poly(_wrapped(constant), self.terms)
        if factor == 1 and not self.terms:
            return Poly(_wrapped(constant), other.terms)
        return total([*self.terms, *((m, n * factor) for m, n in other.terms)], constant)

    def times(self, other: Poly | int) -> Poly:
        if isinstance(other, int):
            return ZERO.plus(self, other)
        if not other.terms:
            return ZERO.plus(self, other.constant)
        mine, theirs = (((), self.constant), *self.terms), (((), other.constant), *other.terms)
        return total((tuple(sorted(a + b)), m * n) for a, m in mine for b, n in theirs)

    def only(self, keep: Callable[[Monomial], bool], constant: int = 0) -> Poly:
        return Poly(constant, tuple(term for term in self.terms if keep(term[0])))

    @property
    def atoms(self) -> list[Atom]:
        return [atom for monomial, _ in self.terms for atom in monomial]

    @property
    def variables(self) -> frozenset[Atom]:
        return frozenset().union(*(atom.variables for atom in self.atoms))

    @property
    def is_known(self) -> bool:
        return all(atom.is_known for atom in self.atoms)

    @property
    def bounds(self) -> Bounds:
        ends = [term_bounds(term) for term in self.terms]
        return self.constant + sum(x for x, _ in ends), self.constant + sum(x for _, x in ends)

    def value(self, values: dict[Atom, Any]) -> Numbers:
        """`values` has a number or an array for each variable, and gains the derived atoms."""
        with np.errstate(all="ignore"):
            result: Any = np.int64(self.constant)
            for monomial, factor in self.terms:
                product: Any = np.int64(factor)
                for atom in monomial:
                    if atom not in values and atom.function:
                        operands = (operand.value(values) for operand in atom.operands)
                        values[atom] = np.asarray(atom.function(*operands), np.int64)
                    product = product * values[atom]
                result = result + product
        return np.asarray(result, np.int64)


ZERO, ONE = Poly(0), Poly(1)


def poly_of(atom: Atom) -> Poly:
    return Poly(0, (((atom,), 1),))


def total(terms: Iterable[Term], constant: int = 0) -> Poly:
    sums: dict[Monomial, int] = {(): constant}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    constant = _wrapped(sums.pop(()))
    return Poly(constant, tuple(sorted((m, w) for m, n in sums.items() if (w := _wrapped(n)))))


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def term_bounds(term: Term) -> Bounds:
    monomial, factor = term
    low: float = factor
    high: float = factor
    for atom in monomial:
        ends = [x * y if x and y else 0 for x in (low, high) for y in atom.bounds]
        low, high = (x if abs(x) < 2**64 else inf * np.sign(x) for x in (min(ends), max(ends)))
    return (-inf if low == inf else low), (inf if high == -inf else high)

"""Whether an index can take a value in a given window. "No" is a proof, and "yes" means "maybe"."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import gcd, inf, lcm, prod
from typing import NamedTuple

from xeplan.planner.analysis.symbolic.evaluation import substitute
from xeplan.planner.analysis.symbolic.index import Index, Symbol, known_of
from xeplan.planner.analysis.symbolic.known import Known
from xeplan.planner.analysis.symbolic.proofs import never_negative

# How far the searches go: values of one sum, nested splits of a sum, and cases of remainders.
_VALUES, _DEPTH, _CASES = 6, 3, 64


class Equation(NamedTuple):
    """`least <= index <= most`."""

    gap: Index
    least: int = 0
    most: int = 0


class _Term(NamedTuple):
    """A positive coefficient times any integer from `low` to `high`."""

    coefficient: int
    low: float
    high: float


def possible(equations: Sequence[Equation], facts: Sequence[Index] = ()) -> bool:
    """Whether all may hold together, while no fact is negative."""
    if not all(map(_solvable, equations)):
        return False
    for gap, least, most in equations if facts else ():
        if never_negative(gap - most - 1, facts, 2) or never_negative(-gap + least - 1, facts, 2):
            return False
    return any(all(map(_solvable, case)) for case in _cases(equations))


def _cases(equations: Sequence[Equation]) -> Iterator[Sequence[Equation]]:
    """One for each remainder of the counters that are taken modulo something, as slots are."""
    periods: dict[Symbol, int] = {}
    for symbol in (s for equation in equations for s in equation.gap.symbols(into_unknowns=False)):
        if symbol.kind == "mod" and 0 < (divisor := symbol.operands[1].value or 0) <= _CASES:
            for counter in symbol.operands[0].symbols(into_unknowns=False):
                if counter.kind in ("trip", "workgroup"):
                    periods[counter] = lcm(periods.get(counter, 1), divisor)
    if not periods or prod(periods.values()) > _CASES:
        yield equations
        return
    options = [
        [_with_remainder(counter, period, r) for r in range(period) if r <= counter.known.high]
        for counter, period in periods.items()
    ]
    for case in product(*options):
        mapping = dict(zip(periods, case, strict=True))
        yield [one._replace(gap=substitute(one.gap, mapping)) for one in equations]


def _with_remainder(counter: Symbol, period: int, remainder: int) -> Index:
    high = counter.known.high
    known = Known(0, high if high == inf else (high - remainder) // period).tightened()
    return Index.of(Symbol(counter.kind, (counter.key, "rounds"), known)) * period + remainder


def _solvable(equation: Equation) -> bool:
    gap, constant = equation.gap, equation.gap.constant
    buffers = [c for monomial, c in gap.terms.items() if monomial[0].kind == "buffer"]
    if buffers and min(buffers) < 0 < max(buffers):
        return False
    ranges: dict[int, tuple[float, float]] = {}
    for monomial, coefficient in gap.terms.items():
        low, high, modulus, residue = known_of(monomial)
        constant += coefficient * residue
        if modulus:
            low, high = (x if abs(x) == inf else (x - residue) // modulus for x in (low, high))
            low, high = (low, high) if coefficient > 0 else (-high, -low)
            before = ranges.get(step := abs(coefficient) * modulus, (0, 0))
            ranges[step] = (before[0] + low, before[1] + high)
    terms = [_Term(step, *ranges[step]) for step in sorted(ranges, reverse=True)]
    return _reaches(terms, equation.least - constant, equation.most - constant, _DEPTH)


def _span(terms: Sequence[_Term]) -> tuple[float, float]:
    return sum(t.coefficient * t.low for t in terms), sum(t.coefficient * t.high for t in terms)


def _sums(terms: Sequence[_Term], least: float, most: float) -> range | None:
    """The sums in a window that bounds and divisibility allow; None if there is no end to them."""
    step, (low, high) = gcd(*(term.coefficient for term in terms)) or 1, _span(terms)
    low, high = max(low, least), min(high, most)
    if low == -inf or high == inf:
        return None
    return range(-(-int(low) // step) * step, int(high) + 1, step)


def _reaches(terms: Sequence[_Term], least: int, most: int, depth: int) -> bool:
    """Cut the terms into coarse and fine, where the coarse ones are left few sums to try."""
    if not _sums(terms, least, most):
        return False
    for cut in range(1, len(terms)) if depth else ():
        coarse, fine = terms[:cut], terms[cut:]
        low, high = _span(fine)
        sums = _sums(coarse, least - high, most - low)
        if sums is not None and not sums[_VALUES:]:
            return any(
                _reaches(coarse, n, n, depth - 1) and _reaches(fine, least - n, most - n, depth - 1)
                for n in sums
            )
    return True

"""Functions of indices. Each folds what it can, and else gives a symbol with what is known of it.

A condition is an index that is 0 or 1, so `minimum` is "and" and `maximum` is "or".
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from math import gcd, inf
from typing import Any

from xeplan.planner.analysis.symbolic.index import (
    ONE,
    ZERO,
    Index,
    Kind,
    Symbol,
    as_index,
    bounded,
)
from xeplan.planner.analysis.symbolic.known import Known

BITWISE: dict[Kind, Callable[[Any, Any], Any]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def _applied(kind: Kind, known: Known, *operands: Index, key: Hashable = None) -> Index:
    return bounded(Index.of(Symbol(kind, key, known.tightened(), operands)))


def _quotients(known: Known, divisor: int) -> tuple[float, float]:
    low, high = (end if abs(end) == inf else end // divisor for end in known[:2])
    return low, high


def _coarser(a: Index, divisor: int) -> tuple[int, Index, Index] | None:
    """A factor `g` of the divisor, with `a = g * q + r` and `0 <= r < g`."""
    for factor in sorted({gcd(divisor, c) for c in a.terms.values()} - {1}, reverse=True):
        quotient, rest = a.split(factor)
        if rest.known.low >= 0 and rest.known.high < factor:
            return factor, quotient, rest
    return None


def floordiv(a: Index, b: int | Index) -> Index:
    b = as_index(b)
    divisor = b.value
    if divisor is None or divisor <= 0:
        known = Known(0, a.known.high) if min(a.known.low, b.known.low) >= 0 else Known()
        return Index(a.constant // divisor) if divisor and not a.terms else _by(a, b, known)
    whole, rest = a.split(divisor)
    low, high = _quotients(rest.known, divisor)
    if low == high:
        return whole + int(low)
    if coarser := _coarser(rest, divisor):
        return whole + floordiv(coarser[1], divisor // coarser[0])
    inner = rest.symbol
    if inner and inner.kind == "floordiv" and (inner.operands[1].value or 0) > 0:
        return whole + floordiv(inner.operands[0], inner.operands[1] * divisor)
    _, _, modulus, residue = rest.known
    congruence = (1, 0) if modulus % divisor else (modulus // divisor, residue // divisor)
    return whole + _by(rest, b, Known(low, high, *congruence))


def _by(a: Index, b: Index, known: Known) -> Index:
    return _applied("floordiv", known, a, b)


def mod(a: Index, b: int | Index) -> Index:
    """`a - b * floordiv(a, b)`."""
    b = as_index(b)
    divisor = b.value
    if divisor and not a.terms:
        return Index(a.constant % divisor)
    if divisor is None or divisor <= 0:
        low, high = (0, max(b.known.high - 1, 1)) if b.known.low >= 0 else (-inf, inf)
        return _applied("mod", Known(low, high), a, b)
    _, rest = a.split(divisor)
    low, high = _quotients(rest.known, divisor)
    if low == high:
        return rest - int(low) * divisor
    if coarser := _coarser(rest, divisor):
        factor, quotient, below = coarser
        return mod(quotient, divisor // factor) * factor + below
    inner = rest.symbol
    if inner and inner.kind == "mod" and (inner.operands[1].value or 1) % divisor == 0:
        return mod(inner.operands[0], divisor)
    known = Known(0, divisor - 1, gcd(rest.known.modulus, divisor), rest.known.residue)
    return _applied("mod", known, rest, b)


def ceildiv(a: Index, b: int | Index) -> Index:
    b = as_index(b)
    return floordiv(a + b - 1, b) if b.known.low >= 0 else -floordiv(-a, b)


def recombined(index: Index) -> Index:
    """With `mod(x, n)` as `x - n * floordiv(x, n)`, wherever terms then cancel."""
    for (symbol, *others), coefficient in index.terms.items():
        if symbol.kind == "mod" and not others:
            x, n = symbol.operands
            joined = index + (x - n * floordiv(x, n) - Index.of(symbol)) * coefficient
            if joined.size < index.size:
                return recombined(joined)
    return index


def minimum(a: Index, b: Index) -> Index:
    gap = (a - b).known
    if gap.high <= 0 or gap.low >= 0:
        return a if gap.high <= 0 else b
    known = a.known.joined(b.known)._replace(high=min(a.known.high, b.known.high))
    return _applied("min", known, a, b)


def maximum(a: Index, b: Index) -> Index:
    gap = (a - b).known
    if gap.high <= 0 or gap.low >= 0:
        return b if gap.high <= 0 else a
    known = a.known.joined(b.known)._replace(low=max(a.known.low, b.known.low))
    return _applied("max", known, a, b)


def nonnegative(a: Index) -> Index:
    if a.known.low >= 0 or a.known.high < 0:
        return ONE if a.known.low >= 0 else ZERO
    return _applied("nonnegative", Known(0, 1), a)


def negated(condition: Index) -> Index:
    symbol = condition.symbol
    if symbol and symbol.kind == "nonnegative":
        return nonnegative(-symbol.operands[0] - 1)
    if symbol and symbol.kind in ("min", "max") and all(map(is_condition, symbol.operands)):
        return (maximum if symbol.kind == "min" else minimum)(*map(negated, symbol.operands))
    return ONE - condition


def is_condition(index: Index) -> bool:
    return index.known.low >= 0 and index.known.high <= 1


def pick(selector: Index, options: Sequence[Index]) -> Index:
    """`options[selector]`."""
    if selector.value is not None:
        return options[selector.value % len(options)]
    if len(set(options)) == 1:
        return options[0]
    # What all options share stands outside, so that it still cancels.
    first = options[0].terms
    shared = Index(
        0, {m: c for m, c in first.items() if all(o.terms.get(m) == c for o in options[1:])}
    )
    rest = [option - shared for option in options]
    known = reduce(Known.joined, (option.known for option in rest))
    return shared + _applied("pick", known, selector, *rest)


def select(condition: Index, then: Index, otherwise: Index) -> Index:
    return pick(condition, (otherwise, then))


def table(elements: tuple[int, ...], position: Index) -> Index:
    if position.value is not None:
        return Index(elements[position.value % len(elements)])
    modulus = gcd(*(element - elements[0] for element in elements))
    known = Known(min(elements), max(elements), modulus, elements[0])
    return _applied("table", known, position, key=elements)


def bitwise(kind: Kind, a: Index, b: Index) -> Index:
    if b.terms:
        a, b = b, a
    if not a.terms:
        return Index(BITWISE[kind](a.constant, b.constant))
    if kind != "xor" and is_condition(a) and is_condition(b):
        return minimum(a, b) if kind == "and" else maximum(a, b)
    if kind == "xor" and b == ONE and is_condition(a):
        return negated(a)
    both = _common_bits(a, b) or _common_bits(b, a)
    if both is not None:
        return both if kind == "and" else a + b - both * (1 if kind == "or" else 2)
    low, high = -inf, inf
    if min(a.known.low, b.known.low) >= 0:
        low, high = 0, a.known.high + b.known.high
    if kind == "and" and (sizes := [x.known.high for x in (a, b) if x.known.low >= 0]):
        low, high = 0, min(sizes)
    zeros = (_lowest_bit(a), _lowest_bit(b))
    return _applied(kind, Known(low, high, max(zeros) if kind == "and" else min(zeros)), a, b)


def _lowest_bit(a: Index) -> int:
    """The greatest power of two that always divides it."""
    divisor = gcd(a.known.modulus, a.known.residue)
    return divisor & -divisor


def _common_bits(a: Index, b: Index) -> Index | None:
    """`a & b`, where `b` is one run of ones or lies below all of `a`'s bits."""
    if b == ZERO or (b.known.low >= 0 and b.known.high < _lowest_bit(a)):
        return ZERO
    if b.value is None:
        return None
    lowest = _lowest_bit(b)
    above = b.value + lowest
    if above & (above - 1):
        return None
    return (mod(floordiv(a, lowest), above // lowest) if above else floordiv(a, lowest)) * lowest

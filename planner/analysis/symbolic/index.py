"""An index: a polynomial with integer coefficients, in symbols whose ranges are known.

    %m = arith.muli %bx, %c64          64 * workgroup x
    scf.for %k = %c1 to %K step %c32   32 * trip + 1
    %p = arith.remui %bx, %c8          mod(workgroup x, 8), itself a symbol

Equal indices have equal values in every workgroup and trip. The index of a vector is that of any
one element, with a `coordinate` symbol for each of the element's coordinates.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from math import gcd
from typing import Literal

from xeplan.planner.analysis.symbolic.known import Known

Kind = Literal[
    # They count from 0. The key is the dimension, the id's op, the loop, the dimension.
    "workgroup",
    "subgroup",
    "trip",
    "coordinate",
    # The address of an argument or an allocation.
    "buffer",
    # Known only at run time. Its operands are all that it may change with.
    "unknown",
    # Functions of their operands; see `operators`.
    "floordiv",
    "mod",
    "min",
    "max",
    "nonnegative",
    "pick",
    "table",
    "and",
    "or",
    "xor",
]
COUNTERS = ("workgroup", "subgroup", "trip", "coordinate")
# An index of more symbols is given up, so that each op takes bounded time.
_LARGEST = 300


class Symbol:
    __slots__ = ("_hash", "key", "kind", "known", "operands", "size")

    def __init__(
        self, kind: Kind, key: Hashable, known: Known, operands: tuple[Index, ...] = ()
    ) -> None:
        self.kind, self.key, self.known, self.operands = kind, key, known, operands
        self.size: int = 1 + sum(operand.size for operand in operands)
        self._hash = hash((kind, key, known, operands))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Symbol)
            and self._hash == other._hash
            and (self.kind, self.key, self.known) == (other.kind, other.key, other.known)
            and self.operands == other.operands
        )

    def __repr__(self) -> str:
        key = "" if self.key is None or self.kind == "table" else f" {self.key}"
        return f"{self.kind}{key}{list(self.operands) or ''}"


Monomial = tuple[Symbol, ...]


class Index:
    """Immutable. `terms` maps each product of symbols to its coefficient, which is never 0."""

    __slots__ = ("_hash", "_known", "constant", "terms")

    def __init__(self, constant: int = 0, terms: dict[Monomial, int] | None = None) -> None:
        self.constant, self.terms = constant, terms or {}
        self._hash: int | None = None
        self._known: Known | None = None

    @staticmethod
    def of(symbol: Symbol) -> Index:
        if symbol.known.modulus == 0:
            return Index(symbol.known.residue)
        return Index(0, {(symbol,): 1})

    @property
    def value(self) -> int | None:
        """The number, if it is a constant."""
        return None if self.terms else self.constant

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if it is just one."""
        if self.constant == 0 and len(self.terms) == 1:
            [(monomial, coefficient)] = self.terms.items()
            if coefficient == 1 and len(monomial) == 1:
                return monomial[0]
        return None

    @property
    def size(self) -> int:
        return sum(symbol.size for monomial in self.terms for symbol in monomial)

    @property
    def known(self) -> Known:
        if self._known is None:
            low: float = self.constant
            high, modulus, residue = low, 0, self.constant
            for monomial, coefficient in self.terms.items():
                term = known_of(monomial)
                ends = (term.low * coefficient, term.high * coefficient)
                low, high = low + min(ends), high + max(ends)
                modulus = gcd(modulus, term.modulus * coefficient)
                residue += term.residue * coefficient
            self._known = Known(low, high, modulus, residue).tightened()
        return self._known

    def symbols(self, into_unknowns: bool = True) -> Iterator[Symbol]:
        """All of them, operands included. One may come more than once."""
        for monomial in self.terms:
            for symbol in monomial:
                yield symbol
                if into_unknowns or symbol.kind != "unknown":
                    for operand in symbol.operands:
                        yield from operand.symbols(into_unknowns)

    def depends_on(self, kind: Kind, key: Hashable = None) -> bool:
        return any(s.kind == kind and key in (None, s.key) for s in self.symbols())

    def split(self, divisor: int | Index) -> tuple[Index, Index]:
        """`(q, r)` with `self = q * divisor + r`, where `q` takes each term that divides evenly.

        The divisor is a number other than 0, or a single term.
        """
        divisor = as_index(divisor)
        [(factors, scale)] = divisor.terms.items() or [((), divisor.constant)]
        whole, rest = (0, self.constant) if factors else divmod(self.constant, scale)
        quotient, remainder = {}, {}
        for monomial, coefficient in self.terms.items():
            left = _without(monomial, factors)
            if left is None or coefficient % scale:
                remainder[monomial] = coefficient
            elif left:
                quotient[left] = coefficient // scale
            else:
                whole += coefficient // scale
        return Index(whole, quotient), Index(rest, remainder)

    def __add__(self, other: int | Index) -> Index:
        return self._plus(other, 1)

    def __sub__(self, other: int | Index) -> Index:
        return self._plus(other, -1)

    def _plus(self, other: int | Index, sign: int) -> Index:
        if isinstance(other, int):
            return Index(self.constant + sign * other, self.terms)
        terms = dict(self.terms) if other.terms else self.terms
        for monomial, coefficient in other.terms.items():
            if total := terms.get(monomial, 0) + sign * coefficient:
                terms[monomial] = total
            else:
                del terms[monomial]
        return Index(self.constant + sign * other.constant, terms)

    def __mul__(self, other: int | Index) -> Index:
        if isinstance(other, int):
            if other == 1:
                return self
            terms = {m: c * other for m, c in self.terms.items()} if other and self.terms else None
            return Index(self.constant * other, terms)
        if not other.terms:
            return self * other.constant
        if not self.terms:
            return other * self.constant
        if self.size * len(other.terms) + other.size * len(self.terms) > _LARGEST:
            return _given_up(self.known.times(other.known).tightened(), self, other)
        total = other * self.constant + Index(0, self.terms) * other.constant
        for a, c in self.terms.items():
            terms = {tuple(sorted(a + b, key=hash)): c * d for b, d in other.terms.items()}
            total += Index(0, terms)
        return total

    def __neg__(self) -> Index:
        return self * -1

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.constant, frozenset(self.terms.items())))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index):
            return NotImplemented
        return self.constant == other.constant and self.terms == other.terms

    def __repr__(self) -> str:
        terms = (" * ".join(map(repr, (c, *m))) for m, c in self.terms.items())
        return " + ".join([*terms, str(self.constant)])


ZERO, ONE = Index(0), Index(1)


def as_index(number: int | Index) -> Index:
    return Index(number) if isinstance(number, int) else number


def known_of(monomial: Monomial) -> Known:
    known = monomial[0].known
    for symbol in monomial[1:]:
        known = known.times(symbol.known).tightened()
    return known


def coordinate(d: int, extent: int) -> Index:
    return Index.of(Symbol("coordinate", d, Known(0, extent - 1))) if extent > 1 else ZERO


def coordinates(shape: tuple[int, ...]) -> list[Index]:
    return [coordinate(d, extent) for d, extent in enumerate(shape)]


def _given_up(known: Known, *parts: Index) -> Index:
    """Some function of `parts`, of which only `known` is kept."""
    counters = (s for part in parts for s in part.symbols() if s.kind in COUNTERS)
    operands = tuple(Index.of(symbol) for symbol in dict.fromkeys(counters))
    return Index.of(Symbol("unknown", object(), known, operands))


def bounded(index: Index) -> Index:
    """The index, unless it has grown too large, or has overflowed any machine integer."""
    if max(map(abs, (index.constant, *index.terms.values()))) > 2**64:
        return _given_up(Known(), index)
    return _given_up(index.known, index) if index.size > _LARGEST else index


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    left = list(monomial)
    for factor in factors:
        if factor not in left:
            return None
        left.remove(factor)
    return tuple(left)

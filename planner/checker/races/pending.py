"""The accesses since the last barrier, filed so that those near a new one are found quickly."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable, Iterator, Set
from dataclasses import replace
from math import gcd, inf
from typing import NamedTuple

from xeplan.models.kernel import Op
from xeplan.planner.checker.polynomials import Kind, Poly, Term, term_bounds
from xeplan.planner.checker.races.accesses import CheckedAccess

# Beyond this many, accesses that differ only in their conditions stand as one without any.
_ALIKE = 4


class Sweep(NamedTuple):
    """A part of an address that goes from `low` to `high` in multiples of `step`."""

    low: float
    high: float
    step: int

    def negated(self) -> Sweep:
        return Sweep(-self.high, -self.low, self.step)


def _sweep(term: Term) -> Sweep:
    return Sweep(*term_bounds(term), abs(term[1]))


def window(sweeps: list[Sweep], period: int = 0) -> tuple[float, float]:
    """The range of their sum, less the parts that are multiples of `period`."""
    parts = [sweep for sweep in sweeps if not period or sweep.step % period]
    return sum(sweep.low for sweep in parts), sum(sweep.high for sweep in parts)


def sweeps_of(access: CheckedAccess) -> list[Sweep]:
    """Where its bits lie, from its origin on."""
    return [Sweep(0, access.bits - 1, 1), *map(_sweep, access.spread.terms)]


def period_of(sweeps: list[Sweep]) -> int:
    """The pitch of a tile, or 0 if there are no gaps between its rows."""
    ordered = sorted(sweeps, key=lambda sweep: sweep.step)
    for count in range(1, len(ordered)):
        low, high = window(ordered[:count])
        period = gcd(*(sweep.step for sweep in ordered[count:]))
        if high - low + 1 < period:
            return period
    return 0


class Outline(NamedTuple):
    """All of an access's addresses but a constant. Terms that two outlines share cancel."""

    terms: tuple[Term, ...]
    sweeps: tuple[Sweep, ...]
    stores: bool


def outline_of(access: CheckedAccess, rare: Set[Term]) -> Outline:
    """Rare terms are swept, so that there are few outlines however many accesses there are."""
    terms, sweeps = [], sweeps_of(access)
    for term in access.origin.terms:
        per_thread = any(v.kind is Kind.THREAD for atom in term[0] for v in atom.variables)
        if per_thread or term in rare:
            sweeps.append(_sweep(term))
        else:
            terms.append(term)
    return Outline(tuple(terms), tuple(sweeps), access.stores)


def _distances(earlier: Outline, later: Outline, loop: Op | None) -> list[Sweep]:
    """How far the constant of `earlier` may lie above that of `later`, if they meet."""
    sweeps = [*later.sweeps, *(sweep.negated() for sweep in earlier.sweeps)]
    mine, theirs = list(later.terms), list(earlier.terms)
    for term in earlier.terms if loop else ():
        (atom, *others), factor = term
        if not others and atom.kind is Kind.COUNTER and atom.loop is loop and term in mine:
            ends = factor, factor * atom.bounds[1] if atom.bounds[1] else factor
            sweeps.append(Sweep(min(ends), max(ends), abs(factor)))
            mine.remove(term)
            theirs.remove(term)
        elif loop and any(x.changes_in(loop) for x in term[0]):
            sweeps.append(_sweep(term).negated())
            theirs.remove(term)
    return [*sweeps, *map(_sweep, Poly(0, tuple(mine)).plus(Poly(0, tuple(theirs)), -1).terms)]


class _Shelf:
    """Accesses of one outline, by the column and then the constant that they start at."""

    def __init__(self, outline: Outline) -> None:
        self.period = period_of([*outline.sweeps])
        low, high = window([*outline.sweeps], self.period)
        self.width = int(high - low + 1) if self.period else 1
        self.columns: dict[int, list[int]] = {}
        self.accesses: dict[int, dict[Hashable, list[CheckedAccess]]] = {}

    def add(self, access: CheckedAccess) -> None:
        start = access.origin.constant
        if start not in self.accesses:
            column = start % self.period // self.width if self.period else 0
            insort(self.columns.setdefault(column, []), start)
        key = access.origin, access.spread, access.owners
        alike = self.accesses.setdefault(start, {}).setdefault(key, [])
        alike.append(access)
        if len(alike) > _ALIKE or not alike[0].guarded:
            alike[:] = [replace(access, guarded=False)]

    def near(self, start: int, distances: list[Sweep]) -> Iterator[CheckedAccess]:
        low, high = window(distances)
        left, right = window(distances, self.period) if self.period else (-inf, inf)
        columns: list[int] = []
        narrow = right - left < self.period
        if narrow and (right - left) // self.width < len(self.columns):
            ends = [*range(int(left), int(right), self.width), int(right)]
            columns = [(start + end) % self.period // self.width for end in ends]
            columns += [0, (self.period - 1) // self.width]
        for column in dict.fromkeys(columns) or self.columns:
            starts = self.columns.get(column, [])
            for other in starts[
                bisect_left(starts, start + low) : bisect_right(starts, start + high)
            ]:
                if not narrow or (other - start - left) % self.period <= right - left:
                    for alike in self.accesses[other].values():
                        yield from alike


class PendingAccesses:
    def __init__(self) -> None:
        self._shelves: dict[Hashable, dict[Outline, _Shelf]] = {}
        self.accesses: list[tuple[CheckedAccess, Outline]] = []

    def add(self, access: CheckedAccess, outline: Outline) -> None:
        self.accesses.append((access, outline))
        for space in access.spaces:
            shelves = self._shelves.setdefault(space, {})
            if outline not in shelves:
                shelves[outline] = _Shelf(outline)
            shelves[outline].add(access)

    def near(
        self, access: CheckedAccess, outline: Outline, loop: Op | None
    ) -> Iterator[CheckedAccess]:
        """Those that it may conflict with; if they are of an earlier trip, one of `loop`."""
        for space in access.spaces:
            # Two arguments that are both written are not taken for one.
            own = space == access.view.buffer
            for other, shelf in self._shelves.get(space, {}).items():
                if other.stores != access.stores or (own and access.stores):
                    yield from shelf.near(access.origin.constant, _distances(other, outline, loop))

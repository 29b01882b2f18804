"""Find a run in which two accesses give one address to different subgroups.

Runs are sampled, and then aimed: each variable in turn is solved for the origins to coincide.
A few of those that come close are then compared element by element.
"""

from __future__ import annotations

from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from xeplan.models.kernel import Op
from xeplan.models.layout import Shape
from xeplan.planner.checker.owners import Masks, shared_element, table
from xeplan.planner.checker.polynomials import Atom, Kind, Monomial, Numbers, Poly
from xeplan.planner.checker.races.accesses import CheckedAccess
from xeplan.planner.checker.races.pending import period_of, sweeps_of, window
from xeplan.planner.checker.runs import holding, is_exhaustive, samples
from xeplan.planner.checker.scalars import Scalars

_SAMPLED, _AIMED, _COMPARED = 512, 2048, 16
# The step over which a slope is measured, long enough to see through divisions.
_STRIDE = 4096
# The most elements compared for one pair of accesses, beyond those of its first two runs.
_ELEMENTS = 2**20


class Trips(NamedTuple):
    """Two accesses lie in different trips of a loop. With a barrier in each, in adjacent ones."""

    loop: Op
    adjacent: bool


class Meeting(NamedTuple):
    # In the later access's tile.
    element: Shape
    # The owners in both, as masks.
    earlier: int
    later: int
    run: dict[Atom, int]


def find_meeting(
    scalars: Scalars, earlier: CheckedAccess, later: CheckedAccess, trips: Trips | None
) -> Meeting | None:
    loop = trips.loop if trips else None
    alike = (earlier.origin, earlier.spread, earlier.owners) == (
        later.origin,
        later.spread,
        later.owners,
    )
    if alike and (earlier.shape, earlier.bits) == (later.shape, later.bits):
        variables = later.origin.variables | later.spread.variables
        moves = any(v.kind is Kind.THREAD or (loop and v.changes_in(loop)) for v in variables)
        if not moves and not (later.stores and shared_element(later.owners)):
            return None
    return _Search(scalars, earlier, later, trips).meeting()


def _is_loaded(monomial: Monomial) -> bool:
    """Whether it comes from a vector that is known only at run time."""
    return any(variable.is_vector for atom in monomial for variable in atom.variables)


class _Search:
    def __init__(
        self, scalars: Scalars, earlier: CheckedAccess, later: CheckedAccess, trips: Trips | None
    ) -> None:
        loop, self.adjacent = trips or (None, False)
        self.scalars, self.sides = scalars, (earlier, later)
        self.guards = [access.guards(scalars) for access in self.sides]
        self.masks = [access.masks(scalars) for access in self.sides]
        self.trip = scalars.trip(loop).atoms[0] if loop else None
        # What is known only at run time gets values only where an address depends on it.
        found = {v for x in self.sides for v in x.origin.variables | x.spread.variables}
        found.update(v for x in self.sides for test in x.choices() for v in test.variables)
        for condition in (x for part in (*self.guards, *self.masks) for x in part):
            found.update(variable for variable in condition.variables if variable.is_known)
        self.per_thread = scalars.thread in found
        shared = sorted(v for v in found - {scalars.thread, *later.extents} if not v.is_vector)
        # The later access has values of its own for what the loop changes.
        self.own = [variable for variable in shared if loop and variable.changes_in(loop)]
        self.shared, self.variables = shared, shared + self.own

    def meeting(self) -> Meeting | None:
        rows = self._close(self._chosen(self._aimed(samples(self.variables, _SAMPLED))))
        size = sum(prod(access.shape) for access in self.sides)
        for row in rows[: 2 + _ELEMENTS // size]:
            if found := self._compare(row):
                return found
        return None

    def _values(self, columns: Any, side: int) -> dict[Atom, Any]:
        values = dict(zip(self.shared, columns, strict=False))
        for variable, column in (
            zip(self.own, columns[len(self.shared) :], strict=True) if side else ()
        ):
            # For the loop's own trip, the column counts those between the two.
            if variable is self.trip:
                values[variable] = values[variable] + (1 if self.adjacent else 1 + column)
            else:
                values[variable] = column
        return values | self.sides[side].extents

    def _distance(self, rows: Numbers) -> Numbers:
        first, second = (
            access.origin.value(self._values(rows.T, side) | {self.scalars.thread: 0})
            for side, access in enumerate(self.sides)
        )
        return np.broadcast_to(second - first, len(rows))

    def _slopes(self, rows: Numbers, column: int) -> Any:
        moved = rows.copy()
        moved[:, column] += _STRIDE
        return (self._distance(moved) - self._distance(rows)) / _STRIDE

    def _aimed(self, rows: Numbers) -> Numbers:
        steepness = [np.abs(self._slopes(rows, d)).max() for d in range(len(self.variables))]
        for column in sorted(np.flatnonzero(steepness).tolist(), key=lambda d: -steepness[d]):
            slopes = self._slopes(rows, column)
            steps = np.divide(self._distance(rows), slopes, np.zeros(len(rows)), where=slopes != 0)
            parts = [rows, *(rows.copy() for _ in range(3))]
            low, high = np.clip(self.variables[column].bounds, -(2**31), 2**31)
            for beside, part in zip((0, 1, -1), parts[1:], strict=True):
                part[:, column] = np.clip(np.rint(rows[:, column] - steps) + beside, low, high)
            rows = np.concatenate(parts)
            if len(rows) > _AIMED:
                rows = rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:_AIMED])]
        return rows

    def _chosen(self, rows: Numbers) -> Numbers:
        """The runs in which each side uses its view. One that no sample uses may be used in any."""
        both = np.ones(len(rows), bool)
        for side, access in enumerate(self.sides):
            used = holding(access.choices(), self._values(rows.T, side))
            if used.any():
                both &= used
        return rows[both]

    def _close(self, rows: Numbers) -> Numbers:
        """A few runs in which both take place near each other, at different distances."""
        possible = np.ones(len(rows), bool)
        for side, guards in enumerate(self.guards):
            values = self._values(rows.T, side)
            if self.trip in values and self.trip:
                possible &= values[self.trip] <= self.trip.bounds[1]
            possible &= holding(guards, values)
        # A condition that no sampled run meets may hold in another.
        if possible.any() or is_exhaustive(self.variables, _SAMPLED):
            rows = rows[possible]
        else:
            self.guards = [[], []]
        distances = self._distance(rows)
        earlier, later = map(sweeps_of, self.sides)
        sweeps, period = earlier + [sweep.negated() for sweep in later], period_of(earlier)
        if all(self.scalars.thread not in access.origin.variables for access in self.sides):
            (low, high), (left, right) = window(sweeps), window(sweeps, period)
            near = (distances >= low) & (distances <= high)
            if period and right - left < period:
                near &= (distances - int(left)) % period <= right - left
            rows, distances = rows[near], distances[near]
        _, firsts = np.unique(distances, return_index=True)
        firsts = firsts[np.lexsort((distances[firsts] < 0, np.abs(distances[firsts])))]
        half = _COMPARED // 2
        picks = [*firsts[:half], *firsts[half :: max(len(firsts) // half, 1)]]
        if any(x.spread.variables for x in self.sides) or any(self.masks):
            picks += [*range(0, len(rows), max(len(rows) // 4, 1))]
        return rows[[*dict.fromkeys(picks)]]

    def _compare(self, row: Numbers) -> Meeting | None:
        unit = gcd(*(access.bits for access in self.sides))
        # A loaded index may be anything, so only the remainder by its factor tells addresses apart.
        modulus = gcd(*(n for x in self.sides for m, n in x.spread.terms if _is_loaded(m)))
        (cells, owners, _), (others, users, places) = (
            self._cells(row, side, unit, modulus) for side in (0, 1)
        )
        _, mine, theirs = np.intersect1d(cells, others, assume_unique=True, return_indices=True)
        first, second = owners[mine], users[theirs]
        earlier, later = self.sides
        if not (later.stores or modulus):
            # A subgroup may read what it has written itself, even if others write the same.
            faulty = second & ~first != 0
        elif earlier.stores and not (later.is_read or modulus):
            faulty = first & ~second != 0
        else:
            faulty = (first != second) | (first & (first - np.uint64(1)) != 0)
        if not faulty.any():
            return None
        at = faulty.argmax()
        element = tuple(map(int, np.unravel_index(places[theirs[at]], later.shape)))
        matters = earlier.origin.plus(later.origin, -1).variables.union(self.own)
        run = {
            v: int(n) for v, n in self._values(row, 1).items() if v in matters and v in self.shared
        }
        return Meeting(element, int(first[at]), int(second[at]), run)

    def _cells(
        self, row: Numbers, side: int, unit: int, modulus: int
    ) -> tuple[Numbers, Masks, Numbers]:
        """The addresses that an access touches, with the owners and an element of each."""
        access, values = self.sides[side], self._values(row, side)
        address = access.origin.plus(access.spread.only(lambda m: not _is_loaded(m)))
        conditions = [*self.guards[side], *self.masks[side]]
        everyone = table(access.owners)
        parts = []
        for subgroup in (
            range(max(int(everyone.max()).bit_length(), 1)) if self.per_thread else [None]
        ):
            own = values | {self.scalars.thread: 16 * (subgroup or 0)}
            owners = everyone if subgroup is None else everyone & np.uint64(1 << subgroup)
            touched = np.flatnonzero(holding(conditions, own) & (owners != 0))
            starts = _spread_over(address, own, access.shape)[touched]
            parts += [
                (starts + bit, owners.ravel()[touched], touched)
                for bit in range(0, access.bits, unit)
            ]
        cells, owners, places = map(np.concatenate, zip(*parts, strict=True))
        found, firsts, groups = np.unique(cells % modulus if modulus else cells, True, True)
        merged = np.zeros(len(found), np.uint64)
        np.bitwise_or.at(merged, groups, owners)
        return found, merged, places[firsts]


def _spread_over(address: Poly, values: dict[Atom, Any], shape: Shape) -> Numbers:
    return np.broadcast_to(address.value(values), shape).ravel()

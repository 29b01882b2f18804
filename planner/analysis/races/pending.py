"""The accesses since the last barrier, filed so that those near an address are found at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from xeplan.planner.analysis.races.accesses import Memory, RacingAccess
from xeplan.planner.analysis.races.footprints import FootprintFamily
from xeplan.planner.analysis.races.overlap import elsewhere
from xeplan.planner.analysis.symbolic.evaluation import substitute


class _Window(NamedTuple):
    """The places, from that of a footprint, at which another family's members may meet it."""

    low: float = -inf
    high: float = inf
    # The same within a row.
    left: float = -inf
    right: float = inf


class Shelf:
    """The members of one family, in cells about as large as one of them."""

    def __init__(self, family: FootprintFamily) -> None:
        self.family, self.members = family, dict[RacingAccess, int]()
        self._cells: dict[tuple[int, int], dict[RacingAccess, None]] = {}
        self._windows: dict[FootprintFamily, _Window] = {}
        self._least, self._most = inf, -inf
        steps = (abs(c) for m, c in family.line.terms.items() if m[0].kind == "coordinate")
        self._row = max(steps, default=1)
        # Cells are sized when a second member comes.
        self._height = self._width = 0

    def _window(self, other: FootprintFamily) -> _Window:
        if other.frame != self.family.frame:
            return _Window()
        if other not in self._windows:
            self._windows[other] = self._between(other)
        return self._windows[other]

    def _between(self, other: FootprintFamily) -> _Window:
        gap = substitute(other.line, elsewhere(other.shape)) - self.family.line
        whole, within = gap.known, gap.split(self._row)[1].known
        before, after = self.family.bits - 1, other.bits - 1
        return _Window(
            whole.low - before, whole.high + after, within.low - before, within.high + after
        )

    def _cell(self, place: int) -> tuple[int, int]:
        return place // self._height, place % self._row // self._width

    def add(self, access: RacingAccess) -> None:
        place = self.members[access] = access.footprint.filed[1]
        self._least, self._most = min(self._least, place), max(self._most, place)
        if self._height:
            self._cells.setdefault(self._cell(place), {})[access] = None
        elif len(self.members) > 1:
            own = self._window(self.family)
            self._height, self._width = (int(min(x, 2**80)) + 1 for x in (own.high, own.right))
            for member in list(self.members):
                self.add(member)

    def remove(self, access: RacingAccess) -> None:
        place = self.members.pop(access)
        if self._height:
            del self._cells[self._cell(place)][access]

    def near(self, access: RacingAccess) -> list[RacingAccess]:
        """All members that may meet it, and perhaps some that do not."""
        if not self._height:
            return list(self.members)
        family, place = access.footprint.filed
        window = self._window(family)
        low, high = max(place + window.low, self._least), min(place + window.high, self._most)
        if low > high:
            return []
        left, reach = 0, self._row
        if window.right - window.left < self._row:
            left, reach = int(place + window.left) % self._row, int(window.right - window.left)
        rows = range(int(low) // self._height, int(high) // self._height + 1)
        ends = [(left, min(left + reach, self._row)), (0, left + reach - self._row)]
        columns = [range(a // self._width, b // self._width + 1) for a, b in ends]
        found: Iterable[RacingAccess] = self.members
        if (rows.stop - rows.start) * sum(c.stop - c.start for c in columns if c) < len(
            self.members
        ):
            cells = dict.fromkeys((r, c) for r in rows for span in columns for c in span)
            found = (member for cell in cells for member in self._cells.get(cell, ()))
        places = ((member, self.members[member]) for member in found)
        return [m for m, n in places if low <= n <= high and (n - left) % self._row <= reach]


class Pending:
    def __init__(self, accesses: Iterable[RacingAccess] = ()) -> None:
        self._shelves: dict[tuple[Memory, bool], dict[FootprintFamily, Shelf]] = {}
        self.members: dict[RacingAccess, Shelf] = {}
        # For an access, a later store to which it is tied.
        self._follower: dict[RacingAccess, RacingAccess] = {}
        for access in accesses:
            self.add(access)

    def add(self, access: RacingAccess) -> None:
        shelves = self._shelves.setdefault((access.memory, access.writes), {})
        family = access.footprint.filed[0]
        if family not in shelves:
            shelves[family] = Shelf(family)
        shelves[family].add(access)
        self.members[access] = shelves[family]

    def tie(
        self, earlier: list[RacingAccess], later: RacingAccess, lasts: bool
    ) -> list[RacingAccess]:
        """Those of the ties to `later` that the others do not imply, as ties are transitive.

        A store that `lasts`, as no barrier of its own op follows it, stands in from now on for the
        earlier accesses to its tile.
        """
        tied = set(earlier)
        needed = [access for access in earlier if self._follower.get(access) not in tied]
        for access in earlier if later.writes else ():
            self._follower[access] = later
            if lasts and access.footprint == later.footprint and access in self.members:
                self._remove(access)
        return needed

    def _remove(self, access: RacingAccess) -> None:
        shelf = self.members.pop(access)
        shelf.remove(access)
        if not shelf.members:
            del self._shelves[access.memory, access.writes][shelf.family]

    def against(self, access: RacingAccess) -> Iterator[Shelf]:
        """Those with stores to its memory; for a store, those with loads too."""
        for writes in (True, False) if access.writes else (True,):
            yield from self._shelves.get((access.memory, writes), {}).values()

"""What it takes to keep two accesses in order: nothing, the same owners, or a barrier."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import NamedTuple

from xeplan.models.kernel import Block, Op
from xeplan.models.layout import LANES
from xeplan.planner.analysis.control import Control
from xeplan.planner.analysis.races.accesses import RacingAccess
from xeplan.planner.analysis.races.overlap import Overlap, Overlaps
from xeplan.planner.analysis.races.pending import Pending
from xeplan.planner.analysis.symbolic.index import Index, Symbol
from xeplan.planner.analysis.symbolic.known import Known
from xeplan.planner.analysis.teams import Teams, members, teams_at
from xeplan.planner.analysis.values import Values

# The steps that a kernel may take, and those for each access. Beyond that, an access that needs
# more than its share is taken to race: its barrier empties what is pending, so time stays linear.
_ALLOWANCE, _SHARE = 20_000, 12
# The steps that a comparison counts for, if it has to be worked out.
_WORKED = 8


class LaterTrip(NamedTuple):
    loop: Op
    # Only the very next trip, and not any later one.
    adjacent: bool


class Pairs:
    def __init__(self, control: Control, values: Values, subgroups: int, accesses: int) -> None:
        self.control, self.values, self.subgroups = control, values, subgroups
        self.overlaps, self.allowance = Overlaps(), _ALLOWANCE + _SHARE * accesses
        self._teams: dict[Block, Teams] = {}

    def races(
        self, pending: Pending, b: RacingAccess, again: LaterTrip | None, reachable: bool
    ) -> Iterator[tuple[RacingAccess, bool]]:
        """Each pending access that `b` may overtake, and whether the same owners would do.

        `reachable` says whether all subgroups would reach a barrier between them.
        """
        for a, overlap in self._overlaps(pending, self._elsewhere(b, again), reachable):
            if not self._in_order(a, b, reachable):
                yield a, overlap is Overlap.ALIGNED and self._can_tie(a, b, reachable)

    def _overlaps(
        self, pending: Pending, b: RacingAccess, reachable: bool
    ) -> Iterator[tuple[RacingAccess, Overlap]]:
        start = self.allowance
        for shelf in pending.against(b):
            near = shelf.near(b)
            self.allowance -= 1
            if reachable and self.allowance < min(start - _SHARE, 0):
                yield next(iter(shelf.members)), Overlap.CROSSED
            for a in near:
                worked = self.overlaps.worked
                if reachable and self.allowance < min(start - _SHARE * _WORKED, 0):
                    overlap = Overlap.CROSSED
                else:
                    overlap = self.overlaps.of(a.footprint, b.footprint)
                self.allowance -= 1 + _WORKED * (self.overlaps.worked - worked)
                if overlap is not Overlap.APART:
                    yield a, overlap

    def _elsewhere(self, access: RacingAccess, again: LaterTrip | None) -> RacingAccess:
        """As another subgroup makes it, perhaps in a later trip."""
        if again is None and not self.values.varying:
            return access
        mapping: dict[Symbol, Index] = {}
        for symbol in access.footprint.symbols():
            inner = again and isinstance(symbol.key, Op) and again.loop in symbol.key.ancestors()
            if symbol.kind == "subgroup" or (symbol.kind == "trip" and inner):
                mapping[symbol] = Index.of(Symbol(symbol.kind, (symbol.key, "other"), symbol.known))
        if again:
            trip = self.values.trips[again.loop]
            skipped = Known(0, 0 if again.adjacent else trip.known.high - 1).tightened()
            mapping[trip] = Index.of(trip) + 1 + Index.of(Symbol("trip", "skipped", skipped))
        return replace(access, footprint=access.footprint.substituted(mapping))

    def teams(self, access: RacingAccess) -> Teams:
        block = self.control.block_of(access.op)
        if block not in self._teams:
            self._teams[block] = teams_at(access.op, self.values)
        return self._teams[block]

    def runners(self, a: RacingAccess, b: RacingAccess) -> int:
        """How many subgroups may make either."""
        if self.control.at(a.op).divergent and self.control.at(b.op).divergent:
            return len(members(self.teams(a), self.teams(b)))
        return self.subgroups

    def _range(self, access: RacingAccess) -> tuple[int, int] | None:
        branch = self.control.at(access.op).ranged
        return branch.attrs["sg_id_range"] if branch else None

    def _in_order(self, a: RacingAccess, b: RacingAccess, reachable: bool) -> bool:
        """Whether they need nothing of us, though they may meet."""
        if self.runners(a, b) <= 1:
            return True
        if a.tiled:
            return False
        varying = self.values.varying
        # Each subgroup sees the scalars that it has stored itself.
        by_all = not self.control.at(a.op).divergent and varying.isdisjoint(a.op.operands)
        if a.writes and not b.writes and by_all and a.op.name in ("memref.store", "memref.copy"):
            return True
        # Scalar code that tells subgroups apart is the author's own to order.
        by_id = not varying.isdisjoint((*a.op.operands, *b.op.operands))
        by_id = by_id or not (reachable or self._updated_together(a, b))
        return not b.tiled and (by_id or all("atomic" in x.op.name for x in (a, b)))

    def _updated_together(self, a: RacingAccess, b: RacingAccess) -> bool:
        """Whether some subgroups are sure to make both a load and the store that follows it."""
        storing = [set(team) for team in self.teams(b).values()]
        shared = (other.intersection(team) for team in self.teams(a).values() for other in storing)
        return not a.writes and any(len(both) > 1 for both in shared)

    def _can_tie(self, a: RacingAccess, b: RacingAccess, reachable: bool) -> bool:
        held = [(x.op.results or x.op.operands)[0].type.shape for x in (a, b)]
        if not (a.tiled and b.tiled and held[0] == held[1] == a.footprint.shape):
            return False
        # Under a range, gathers number the subgroups from 0, and other accesses from its start.
        scattered = [x.footprint.mask is not None for x in (a, b)]
        if self._range(a) != self._range(b) or (self._range(a) and scattered[0] != scattered[1]):
            return False
        # Like layouts give an element to other subgroups, if others run the second store.
        if a.writes and b.writes and self.teams(a) != self.teams(b):
            return False
        if not reachable or (a.writes and b.writes) or self._range(a):
            return True
        # A tile that is too small to share out needs the barrier under any layout.
        least = LANES if any(x.op.name.endswith("_nd") for x in (a, b)) else 1
        return prod(held[0]) % (least * self.subgroups) == 0

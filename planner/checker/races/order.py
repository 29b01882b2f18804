"""Pair each access with those that may come before it with no barrier between."""

from collections import Counter
from dataclasses import dataclass, field, replace

from xeplan.models.kernel import Op
from xeplan.planner.checker.context import Context
from xeplan.planner.checker.loops import LOOPS
from xeplan.planner.checker.owners import name_ids
from xeplan.planner.checker.polynomials import Poly
from xeplan.planner.checker.races.accesses import CheckedAccess
from xeplan.planner.checker.races.meeting import Meeting, Trips, find_meeting
from xeplan.planner.checker.races.pending import Outline, PendingAccesses, outline_of
from xeplan.planner.checker.runs import describe
from xeplan.planner.checker.scalars import Scalars
from xeplan.planner.checker.views import name_of


@dataclass
class _Stretch:
    """What a list of ops does before its first barrier, and after its last."""

    exposed: list[tuple[CheckedAccess, Outline]] = field(default_factory=list)
    pending: PendingAccesses = field(default_factory=PendingAccesses)
    # Every run of it passes a barrier.
    parted: bool = False
    # Exchanges through SLM whose own barrier is the only one that a run must pass.
    lone: list[Op] = field(default_factory=list)


class Order:
    def __init__(
        self,
        cx: Context,
        scalars: Scalars,
        accesses: dict[Op, list[CheckedAccess]],
        barriers: set[Op],
    ) -> None:
        self.cx, self.scalars, self.accesses, self.barriers = cx, scalars, accesses, barriers
        self.reported: set[Op] = set()
        origins = [access.origin for found in accesses.values() for access in found]
        counts = Counter(term for origin in origins for term in origin.terms)
        self.rare = {term for term, count in counts.items() if 64 + count**2 < len(origins)}

    def walk(self, ops: list[Op]) -> _Stretch:
        own = _Stretch()
        for op in ops:
            inner = self._regions(op) if op.regions else _Stretch(parted=op in self.barriers)
            inner.exposed += ((x, outline_of(x, self.rare)) for x in self.accesses.get(op, ()))
            for filed in inner.exposed:
                self._compare(own.pending, *filed)
            if op in self.cx.slm and self.cx.compiler.converts_through_slm:
                inner.lone.append(op)
            if not own.parted:
                own.exposed += inner.exposed
            if inner.parted:
                own.lone = [] if own.parted else inner.lone
                own.pending, own.parted = PendingAccesses(), True
            elif not own.parted:
                own.lone += inner.lone
            for filed in inner.pending.accesses if op.regions else inner.exposed:
                own.pending.add(*filed)
        return own

    def _regions(self, op: Op) -> _Stretch:
        # Subgroups that take different arms run them side by side.
        uniform = op.name == "scf.if" and "sg_id_range" not in op.attrs
        if uniform and self.scalars.thread not in self.scalars.of(op.operands[0]).variables:
            both, arms = _Stretch(), [self.walk(arm.ops) for arm in op.regions]
            for arm in arms:
                both.exposed += arm.exposed
                both.lone += arm.lone
                for filed in arm.pending.accesses:
                    both.pending.add(*filed)
            both.parted = len(arms) == 2 and all(arm.parted for arm in arms)
            return both
        body = self.walk([inner for block in op.regions for inner in block.ops])
        if op.name not in LOOPS:
            body.parted = body.parted and op.name != "scf.if"
            return body
        if self.scalars.trip(op).bounds[1] > 0:
            for filed in body.exposed:
                self._compare(body.pending, *filed, Trips(op, body.parted))
            for exchange in body.lone:
                what = self.cx.slm[exchange].what
                self.cx.error(
                    exchange,
                    f"race: {what} in a loop, and needs a gpu.barrier before it runs again",
                )
            body.lone = []
        if body.parted:
            self._keep_outer_trips(op, body)
        body.parted = body.parted and self._runs(op)
        return body

    def _keep_outer_trips(self, loop: Op, body: _Stretch) -> None:
        """With a barrier in each trip, only the first and the last meet what is outside."""
        trip, count = self.scalars.trip(loop), loop.attrs.get("trip_count")

        def only(
            number: int, access: CheckedAccess, outline: Outline
        ) -> tuple[CheckedAccess, Outline]:
            if trip.variables <= access.origin.variables | access.spread.variables:
                condition = self.scalars.algebra.apply("eq", trip, Poly(number))
                return replace(access, trips=(*access.trips, condition)), outline
            return access, outline

        body.exposed = [only(0, *filed) for filed in body.exposed]
        if count:
            last, body.pending = body.pending.accesses, PendingAccesses()
            for filed in last:
                body.pending.add(*only(count - 1, *filed))

    def _runs(self, loop: Op) -> bool:
        """Whether a loop is sure to get as far as a barrier."""
        if loop.name == "scf.while":
            return not self.barriers.isdisjoint(loop.regions[0].ops)
        first, end = self.scalars.all_of(tuple(loop.operands[:2]))
        return end.plus(first, -1).bounds[0] > 0

    def _compare(
        self,
        pending: PendingAccesses,
        access: CheckedAccess,
        outline: Outline,
        trips: Trips | None = None,
    ) -> None:
        if access.op in self.reported:
            return
        loop = trips.loop if trips else None
        for other in dict.fromkeys(pending.near(access, outline, loop)):
            if meeting := find_meeting(self.scalars, other, access, trips):
                self.reported.add(access.op)
                self.cx.error(access.op, _message(other, access, meeting, loop))
                return


def _message(
    earlier: CheckedAccess, later: CheckedAccess, meeting: Meeting, loop: Op | None
) -> str:
    one, other = (f"`{name_of(access.view.buffer)}`" for access in (earlier, later))
    subject = one if one == other else f"{one} and {other}, which may be one buffer"
    before, now = ("written" if access.stores else "read" for access in (earlier, later))
    first, second = (name_ids(mask, "subgroup") for mask in (meeting.earlier, meeting.later))
    when = " of an earlier iteration" if loop else ""
    return (
        f"race on {subject}: element {list(meeting.element)} is {now} here by {second}"
        f"{describe(meeting.run)}, and {before} at line {earlier.op.line}{when} by {first}, "
        "with no gpu.barrier between"
    )

"""Where splitting a tile over subgroups could make the kernel race with itself.

A workgroup-level kernel reads as if one agent ran it in order. Once subgroups run it side by
side, two accesses to the same memory stay in order only within a subgroup, or across a barrier.

Each block is read once, from the inside out. The accesses since the last barrier are pending, and
each op's first accesses are compared with them. A loop's last accesses are then compared with its
first ones in a later trip.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.planner.analysis.addresses import Addresses
from xeplan.planner.analysis.control import LOOPS, Control, orders
from xeplan.planner.analysis.races.accesses import RacingAccess, accesses_of
from xeplan.planner.analysis.races.pairs import LaterTrip, Pairs
from xeplan.planner.analysis.races.pending import Pending


@dataclass(frozen=True)
class Race:
    """Two accesses, of which the second must not overtake the first."""

    first: Op
    second: Op
    # Whether each is a store.
    writes: tuple[bool, bool]
    # One buffer; or two, if they meet only in a call in place.
    buffers: tuple[Value, ...]
    later_trip: bool

    def __str__(self) -> str:
        first, second = ("store" if writes else "load" for writes in self.writes)
        names = " and ".join(f"`{buffer.name}`" for buffer in self.buffers)
        text = f"the {second} on line {self.second.line} may meet the {first} "
        if self.first is self.second:
            text += "of an earlier trip"
        else:
            text += f"on line {self.first.line}" + (
                " of an earlier trip" if self.later_trip else ""
            )
        if len(self.buffers) == 1:
            return f"{text} in {names}"
        return f"{text}, if {names} are one buffer, as in a call in place"


@dataclass(frozen=True)
class Barrier:
    """One that the plan adds."""

    before: Op
    race: Race


@dataclass(frozen=True)
class Tie:
    """A race that needs no barrier if both accesses give each element to the same subgroups."""

    race: Race
    # The op before which the barrier would go; None where not all subgroups would reach it.
    barrier: Op | None
    # How many subgroups may make either access.
    subgroups: int
    # It must be just one subgroup: of two, one could store just before the other loads.
    sole_owner: bool


@dataclass
class Hazards:
    # Those that any layout needs.
    barriers: list[Barrier] = field(default_factory=list)
    ties: list[Tie] = field(default_factory=list)
    # Races that need a barrier where not all subgroups would reach it. They leave no plan.
    unguardable: list[Race] = field(default_factory=list)


@dataclass
class _Span:
    """A run of ops: the accesses that no barrier parts from its start, and from its end."""

    head: list[RacingAccess] = field(default_factory=list)
    tail: list[RacingAccess] = field(default_factory=list)
    # Every way through it meets a barrier.
    parts: bool = False


def find_hazards(kernel: Kernel, control: Control, addresses: Addresses, subgroups: int) -> Hazards:
    accesses = accesses_of(kernel, addresses) if subgroups > 1 else {}
    if not accesses:
        return Hazards()
    pairs = Pairs(control, addresses.values, subgroups, sum(map(len, accesses.values())))
    finder = _Finder(kernel, pairs)
    # A barrier may order just one kind of memory, and the kinds are then taken in turn.
    fences = any("fences" in op.attrs for op in kernel.ops)
    for spaces in (("workgroup",), ("global",)) if fences else (("workgroup", "global"),):
        chosen = {op: [a for a in found if a.space in spaces] for op, found in accesses.items()}
        finder.run(chosen, spaces)
    return finder.found


class _Finder:
    def __init__(self, kernel: Kernel, pairs: Pairs) -> None:
        self.kernel, self.pairs, self.found = kernel, pairs, Hazards()
        self.control, self.values = pairs.control, pairs.values
        self.position = {op: at for at, op in enumerate(kernel.ops)}
        self.guarded: set[Op] = set()
        self.tied: set[tuple[Op, Op, bool]] = set()

    def run(self, accesses: dict[Op, list[RacingAccess]], spaces: tuple[str, ...]) -> None:
        self.accesses, self.spaces = accesses, spaces
        self.read = {x.buffer for found in accesses.values() for x in found if not x.writes}
        self._sequence(self.kernel.body.ops)

    def _span(self, op: Op) -> _Span:
        own = self.accesses.get(op, [])
        if op.name == "gpu.barrier":
            return _Span(parts=all(orders(op, space) for space in self.spaces))
        if op.name in LOOPS:
            return self._loop(op)
        if op.name != "scf.if" or not op.regions:
            return _Span(own, own)
        if self.control.splits(op):  # subgroups run the two arms side by side
            both = self._sequence([inner for block in op.regions for inner in block.ops])
            return replace(both, parts=False)
        arms = [self._sequence(block.ops) for block in op.regions]
        head, tail = [a for arm in arms for a in arm.head], [a for arm in arms for a in arm.tail]
        return _Span(head, tail, len(arms) == 2 and all(arm.parts for arm in arms))

    def _sequence(self, ops: list[Op]) -> _Span:
        whole, pending = _Span(), Pending()
        # The accesses that no barrier parts from the start, with those that `head` leaves out.
        opening: set[RacingAccess] = set()
        # Where the last tie's barrier would go. Later ties share it if they can.
        shared: Op | None = None
        for op in ops:
            span = self._span(op)
            ties = None if op in self.guarded else self._compare(pending, span.head, op, None)
            if ties is None:
                pending, whole.parts, ties = Pending(), True, {}
            lasting = set(span.tail)
            for b in span.head:
                earlier = ties.get(b, [])
                for a in pending.tie(earlier, b, b in lasting):
                    shared = shared if shared and self.position[shared] > a.at else op
                    self._tie(a, b, shared, later_trip=False)
                if not whole.parts:
                    stores = (a for a in earlier if a.writes and a in opening)
                    if not any(a.footprint == b.footprint for a in stores):
                        whole.head.append(b)
                    opening.add(b)
            if span.parts:
                pending, whole.parts = Pending(), True
            for access in span.tail:
                pending.add(access)
        whole.tail = list(pending.members)
        return whole

    def _loop(self, loop: Op) -> _Span:
        body = self._sequence([op for block in loop.regions for op in block.ops])
        if loop in self.values.trips:
            body = self._next_trip(loop, body)
        if loop.name == "scf.while":  # it leaves from the end of its first region
            tested = [a for op in loop.regions[0].walk() for a in self.accesses.get(op, ())]
            return _Span(body.head, list(dict.fromkeys([*tested, *body.tail])))
        runs = self.values.count(loop).known.low >= 1
        return replace(body, parts=body.parts and runs)

    def _next_trip(self, loop: Op, body: _Span) -> _Span:
        """The earliest access goes first: a barrier before it parts all that follow."""
        pending = Pending(body.tail)
        ties: list[tuple[RacingAccess, RacingAccess, Op]] = []
        for b in body.head:
            op = next(op for op in (b.op, *b.op.ancestors()) if op.parent is loop)
            # With a barrier in each trip, only the very next one is within reach.
            found = self._compare(pending, [b], op, LaterTrip(loop, body.parts))
            if found is None:
                at = self.position[op]
                head = [access for access in body.head if access.at < at]
                body = _Span(head, [access for access in body.tail if access.at >= at], True)
                ties = [(a, b, before) for a, b, before in ties if b.at < at <= a.at]
                break
            ties += [(a, b, op) for a in found.get(b, ())]
        for a, b, before in ties:
            self._tie(a, b, before, later_trip=True)
        return body

    def _compare(
        self, pending: Pending, head: list[RacingAccess], op: Op, again: LaterTrip | None
    ) -> dict[RacingAccess, list[RacingAccess]] | None:
        """The pending accesses to which each is tied; None if `op` needs a barrier before it."""
        ties: dict[RacingAccess, list[RacingAccess]] = {}
        for b in head:
            reachable = not self.control.at(op).divergent
            for a, by_owners in self.pairs.races(pending, b, again, reachable):
                if by_owners:
                    ties.setdefault(b, []).append(a)
                    continue
                race = _race(a, b, again is not None)
                if reachable:
                    self.found.barriers.append(Barrier(op, race))
                    self.guarded.add(op)
                else:
                    self.found.unguardable.append(race)
                return None
        return ties

    def _tie(self, a: RacingAccess, b: RacingAccess, before: Op, later_trip: bool) -> None:
        if a.op is not b.op and (a.op, b.op, later_trip) not in self.tied:
            self.tied.add((a.op, b.op, later_trip))
            barrier = None if self.control.at(before).divergent else before
            is_read = not (a.writes and b.writes) or b.buffer in self.read
            race = _race(a, b, later_trip)
            self.found.ties.append(Tie(race, barrier, self.pairs.runners(a, b), is_read))


def _race(a: RacingAccess, b: RacingAccess, later_trip: bool) -> Race:
    buffers = tuple(dict.fromkeys((a.buffer, b.buffer)))
    return Race(a.op, b.op, (a.writes, b.writes), buffers, later_trip)

"""Find a network's cheapest plan, and prove it so.

The coarse search leaves `inst_data` out wherever the target regroups freely, which makes it a
relaxation and several times smaller. The fine search puts it back for the survivors, and breaks
ties. If that costs more than the coarse one promised, the fine search widens and needs its own
proof.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from xeplan.models.layout import Shape
from xeplan.models.tiling import Tiling
from xeplan.planner.network.network import Network
from xeplan.planner.search.candidates import RowRules, candidates, signatures
from xeplan.planner.search.pricing import repeated_load
from xeplan.planner.search.problem import problem_of, users_of, with_ties
from xeplan.planner.search.space import space_of
from xeplan.planner.search.table import Table
from xeplan.solvers import certificate
from xeplan.solvers.choice import Chooser
from xeplan.solvers.deadline import Deadline, OutOfTime
from xeplan.solvers.optimise import Searched, constrained, minimise, unconstrained
from xeplan.solvers.problem import INF, Indices, Problem, Solution
from xeplan.solvers.proof import Proof, choose, prove, prove_alone
from xeplan.solvers.relaxation import Outcome, Relaxation, widen

# More equally cheap candidates than this on one node are not worth choosing among.
_MOST_TIES = 48
# Past this many rows in all, the fine problem would not fit in memory.
_MOST_ROWS = 400_000
# A plan that exists is finished even when time is up.
_GRACE_SECONDS = 1.0
_DRAFT_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Found:
    search: Search
    # For each node: the tiling of each port, and its row in the coarse search.
    ports: list[list[Tiling]]
    coarse: list[int]
    # By a flow's number and a layout wanted of it: the repeated load that gives that layout.
    repeated: dict[tuple[int, Tiling], list[Tiling]]
    # Likewise, the layouts that are reached through SLM.
    through_slm: frozenset[tuple[int, Tiling]]
    cost: float
    # The SLM that conversions and reductions take.
    slm_bytes: int


def _expanded(table: Table, coarse_rows: tuple[int, ...], cheapest: bool) -> Table:
    """The rows that these stand for; or of those, only the ones that cost no more."""
    starts, ends = table.tilings.starts, table.tilings.ends
    rows = np.concatenate([np.arange(starts[row], ends[row]) for row in coarse_rows])
    kept = table.costs[rows] < INF
    if cheapest:
        kept &= table.costs[rows] == table.coarse.costs[table.coarse_rows(rows)]
    return table.rows(rows[kept])


def _coarse_row(table: Table, narrow: Table, row: int) -> int:
    """`narrow` has some of the rows of `table`."""
    return int(
        table.coarse_rows(table.tilings.numbers.searchsorted(narrow.tilings.numbers[[row]]))[0]
    )


def _only(rows: Iterable[int]) -> list[Indices]:
    return [np.array([row]) for row in rows]


class Search:
    def __init__(
        self, network: Network, last_resort: bool, hints: Iterable[tuple[Shape, Tiling]] = ()
    ) -> None:
        self.network, self.last_resort, self.hints = network, last_resort, tuple(hints)
        self.signatures, self.memo = signatures(network), network.mode.memo
        space = space_of(network, self.hints)
        self.tables = [
            self.memo(candidates, space, self.signatures[node], last_resort)
            for node in network.nodes
        ]
        # The tables from which a repeated load is chosen, which no restriction touches.
        self.loads = self.tables
        self.chooser = Chooser()
        self._free: Searched | None = None
        self._searched: Searched | None = None

    def restricted(self, allowed: dict[int, NDArray[np.bool_]]) -> Search:
        """The same search, in which some nodes may take only some of their rows."""
        other = copy.copy(self)
        other.__dict__.pop("coarse", None)
        other._free = other._searched = None
        other.tables = list(self.tables)
        for at, rows in allowed.items():
            costs = np.where(rows, self.tables[at].costs, INF)
            other.tables[at] = replace(self.tables[at], costs=costs)
        return other

    @cached_property
    def coarse(self) -> Problem | None:
        """None if some node has no candidate at all."""
        overfull = self.network.own_slm > self.network.mode.setting.slm_bytes
        if overfull or not all(map(len, self.tables)):
            return None
        tables, loads = ([table.coarse for table in side] for side in (self.tables, self.loads))
        problem = problem_of(self.network, tables, loads)
        return self._with_rules(problem, [table.cheapest for table in self.tables])

    def _with_rules(self, problem: Problem, tables: list[Table]) -> Problem:
        nodes = self.network.nodes
        rules = [RowRules(self.signatures[n], t) for n, t in zip(nodes, tables, strict=True)]
        names = [f"{node.op.name} on line {node.op.line}, {node.names[0]}" for node in nodes]
        return replace(problem, rules=rules, names=names)

    def free(self, deadline: Deadline, below: float = INF) -> Searched:
        """The coarse search without the SLM budget. It runs once."""
        assert self.coarse
        self._free = self._free or unconstrained(self.coarse, deadline.share(0.8), below=below)
        return self._free

    def searched(self, deadline: Deadline) -> Searched:
        """The coarse search. It runs once."""
        assert self.coarse
        if self._searched is None:
            free = self.free(deadline)
            self._searched = constrained(self.coarse, free, self.chooser, deadline.share(0.8))
        return self._searched

    def bound(self, deadline: Deadline) -> float:
        """What the coarse search promises."""
        return self.searched(deadline)[0].bound if self.coarse else INF

    def may_beat(self, cost: float, deadline: Deadline) -> bool:
        if self.coarse is None or self.free(deadline, cost)[0].bound >= cost:
            return False
        return self.bound(deadline) < cost

    def overdraws(self, deadline: Deadline) -> bool:
        """Whether the plan that is cheapest with SLM to spare takes more than there is."""
        best = self.free(deadline)[0].best if self.coarse else None
        return bool(best and self.coarse and best.used > self.coarse.budget)

    def draft(self, deadline: Deadline) -> tuple[Outcome[Found], Proof]:
        """A good plan soon, with no proof."""
        if self.coarse is None:
            return Outcome(None, INF), Proof(0)
        free = unconstrained(self.coarse, deadline.share(0.6), _DRAFT_ROUNDS)
        first, relaxation = constrained(self.coarse, free, self.chooser, deadline, _DRAFT_ROUNDS)
        found = self._unproven(first.best, deadline) if first.best else None
        # A draft with exchanges sets SLM aside, so a bound that rests on its budget is too high.
        bound = free[0].bound if found and relaxation.tax.budget else first.bound
        return Outcome(found, bound, first.excess), Proof(0)

    def solve(self, deadline: Deadline) -> tuple[Outcome[Found], Proof]:
        if self.coarse is None:
            return Outcome(None, INF), Proof(INF, ())
        first, relaxation = self.searched(deadline)
        if first.best is None:
            return Outcome(None, first.bound, first.excess), Proof(0)
        try:
            deadline.check()
            pruning, _ = relaxation.prune(first.best.cost, deadline)
        except OutOfTime:
            return Outcome(self._unproven(first.best, deadline), first.bound), Proof(0)
        known = first.best
        best, proof = prove(self.coarse, pruning, known, self.chooser, deadline.share(0.8))
        assert best
        keep = _only(best.choice)
        if first.closed and deadline.left and not relaxation.rebate:
            for at, rows in enumerate(pruning.survivors or ()):
                if len(rows) <= _MOST_TIES:
                    keep[at] = rows
        found = self._break_ties(keep, deadline, like=best)
        wider = [keep, _only(best.choice)] if any(len(rows) > 1 for rows in keep) else [keep]
        for some in wider:
            if found is None or (found.cost > best.cost and deadline.left):
                found = _cheaper(found, self._break_ties(some, deadline))
        outcome = Outcome(found, first.bound)
        if not first.closed or (found and found.cost <= best.cost):
            return outcome, proof
        outcome = self._widened(outcome, relaxation, deadline)
        if outcome.best and outcome.closed and outcome.best.cost > proof.bound:
            proof = max(proof, self.refute(outcome.best.cost, deadline), key=lambda p: p.bound)
        return outcome, proof

    def _unproven(self, best: Solution, deadline: Deadline) -> Found | None:
        rows = _only(best.choice)
        found = self._break_ties(rows, deadline, chosen_by_z3=False, like=best)
        return found or self._break_ties(rows, deadline, chosen_by_z3=False)

    def solve_alone(self, deadline: Deadline) -> tuple[Outcome[Found], Proof]:
        """Z3 over all candidates, with no bound."""
        if self.coarse is None:
            return Outcome(None, INF), Proof(INF, ())
        best, proof = prove_alone(self.coarse, self.chooser, deadline.share(0.9))
        found = self._break_ties(_only(best.choice), deadline, alone=True) if best else None
        if best and best.cost == proof.bound and (found is None or found.cost > best.cost):
            fine = self._with_rules(problem_of(self.network, self.tables, self.loads), self.tables)
            best, exact = prove_alone(fine, self.chooser, deadline)
            found = _cheaper(found, self._found(fine, self.tables, best) if best else None)
            proof = max(proof, exact, key=lambda p: p.bound)
        return Outcome(found, proof.bound), proof

    def refute(self, cost: float, deadline: Deadline) -> Proof:
        """Try to prove that no plan of this network costs less than `cost`."""
        if self.coarse is None:
            return Proof(INF, ())
        first, relaxation = self.free(deadline)
        if first.bound < cost:
            first, relaxation = self.searched(deadline)
        if first.bound >= cost:
            return self._refute(self.coarse, first.best, relaxation, cost, deadline)
        try:
            pruning, _ = relaxation.prune(cost, deadline)
            holds, least = certificate.check(self.coarse, pruning, deadline)
        except OutOfTime:
            return Proof(0)
        tables = self._expand(pruning.survivors) if holds and pruning.survivors else None
        if tables is None:
            return Proof(least)
        fine = self._with_rules(problem_of(self.network, tables, self.loads), tables)
        outcome, relaxation = minimise(fine, self.chooser, deadline.share(0.7))
        proof = self._refute(fine, outcome.best, relaxation, cost, deadline)
        return replace(proof, bound=max(min(proof.bound, cost), least))

    def _refute(
        self,
        problem: Problem,
        best: Solution | None,
        relaxation: Relaxation,
        cost: float,
        deadline: Deadline,
    ) -> Proof:
        known = best if best and best.cost == cost and best.used <= problem.budget else None
        try:
            pruning, _ = relaxation.prune(cost if known else cost - 1, deadline)
        except OutOfTime:
            return Proof(0)
        return prove(problem, pruning, known, self.chooser, deadline)[1]

    def _widened(
        self, outcome: Outcome[Found], relaxation: Relaxation, deadline: Deadline
    ) -> Outcome[Found]:
        def exact(keep: list[Indices], ceiling: float) -> tuple[Found | None, bool]:
            if (tables := self._expand(keep)) is None:
                return None, False
            fine = problem_of(self.network, tables, self.loads)
            searched, _ = minimise(fine, self.chooser, deadline.share(0.7))
            found = self._found(fine, tables, searched.best) if searched.best else None
            return found, searched.closed

        final = widen(relaxation, outcome, exact, deadline)
        if final.best and final.best is not outcome.best:
            plain = self._break_ties(_only(final.best.coarse), deadline)
            return replace(final, best=_cheaper(plain, final.best))
        return final

    def _expand(self, keep: list[Indices], cheapest: bool = False) -> list[Table] | None:
        pairs = zip(self.tables, keep, strict=True)
        tables = [
            self.memo(_expanded, table, tuple(rows.tolist()), cheapest) for table, rows in pairs
        ]
        return tables if sum(map(len, set(tables))) <= _MOST_ROWS else None

    def _break_ties(
        self,
        keep: list[Indices],
        deadline: Deadline,
        alone: bool = False,
        chosen_by_z3: bool = True,
        like: Solution | None = None,
    ) -> Found | None:
        """Z3 chooses the tiles, array lengths and conversions, for these coarse rows.

        With `like`, it has only what can cost as little as that coarse solution, and SLM only
        where that has it.
        """
        if (tables := self._expand(keep, cheapest=like is not None)) is None:
            return None
        slm = {link for link, _ in like.hub} if like else None
        fine = problem_of(self.network, tables, self.loads, slm)
        if all(len(table) == 1 for table in tables):
            only = fine.evaluate((0,) * len(tables))
            if only.cost < INF and only.used <= fine.budget:
                return self._found(fine, tables, only)
        ties = with_ties(self.network, tables, fine)
        grace = deadline.share(0.5, _GRACE_SECONDS + len(tables) / 1000)
        if alone:
            best, _ = prove_alone(ties, self.chooser, grace)
        else:
            outcome, relaxation = minimise(ties, self.chooser, deadline.share(0.5), rounds=2)
            if outcome.best is None and outcome.bound < INF:
                outcome, relaxation = minimise(ties, self.chooser, grace, rounds=2)
            best = outcome.best
            if best and chosen_by_z3 and outcome.closed and deadline.left:
                with suppress(OutOfTime):
                    if survivors := relaxation.prune(best.cost, deadline)[0].survivors:
                        best = choose(ties, survivors, best, self.chooser, deadline)
        return self._found(fine, tables, fine.evaluate(best.choice, best.hub)) if best else None

    def _found(self, fine: Problem, tables: list[Table], solution: Solution) -> Found:
        choice, network = solution.choice, self.network
        ports = [
            self.memo(Table.row, table, row) for table, row in zip(tables, choice, strict=True)
        ]
        coarse = [
            self.memo(_coarse_row, table, narrow, row)
            for table, narrow, row in zip(self.tables, tables, choice, strict=True)
        ]
        repeated, through_slm = {}, set()
        with_hub = {at for at, _ in solution.hub}
        for at, (flow, link) in enumerate(zip(network.flows, fine.links, strict=False)):
            if not flow.repeatable and at not in with_hub:
                continue
            source = int(link.source.keys[choice[link.source.node]])
            for (node, port), (_, keys) in zip(users_of(network, flow), link.users, strict=True):
                key, wanted = int(keys[choice[node]]), ports[node][port]
                if (at, key) in solution.hub:
                    through_slm.add((at, wanted))
                elif link.price.remake[key] < link.price.pair(source, key):
                    load = self.loads[link.source.node]
                    repeated[at, wanted] = self.memo(repeated_load, flow.edge, load, wanted)
        return Found(
            self, ports, coarse, repeated, frozenset(through_slm), solution.cost, solution.used
        )


def _cheaper(first: Found | None, second: Found | None) -> Found | None:
    return min(filter(None, (first, second)), key=lambda found: found.cost, default=None)

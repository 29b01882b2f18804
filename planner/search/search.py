"""Find a network's cheapest plan, and prove it so.

The coarse search leaves `inst_data` out wherever the target regroups freely, which makes it a
relaxation and several times smaller. The fine search puts it back for the survivors, and breaks
ties. If that costs more than the coarse one promised, the fine search widens and needs its own
proof.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from xeplan.models.lazy import cached_property
from xeplan.planner.conversions.routes import least_slm_price, slm_allowed
from xeplan.planner.network.network import Network
from xeplan.planner.search.domains import Domains
from xeplan.planner.search.pricing import Slm
from xeplan.planner.search.problem import problem_of
from xeplan.planner.search.ties import Found, break_ties, found_in
from xeplan.solvers import certificate
from xeplan.solvers.choice import Chooser
from xeplan.solvers.deadline import Deadline, OutOfTime
from xeplan.solvers.optimise import Searched, constrained, minimise, unconstrained
from xeplan.solvers.problem import INF, Indices, Problem, Solution
from xeplan.solvers.proof import Proof, prove, prove_alone
from xeplan.solvers.relaxation import Outcome, Relaxation, widen

# More equally cheap candidates than this on one node are not worth choosing among.
_MOST_TIES = 48
_DRAFT_ROUNDS = 3
# A trip through SLM that costs this share of all ops together seldom pays.
_DEAR_SHARE = 1 / 3


def _only(rows: Iterable[int]) -> list[Indices]:
    return [np.array([row]) for row in rows]


class Search:
    def __init__(
        self, domains: Domains, chooser: Chooser | None = None, slm: Slm = Slm.EXACT
    ) -> None:
        self.domains, self.chooser, self._slm = domains, chooser or Chooser(), slm
        self._free: Searched | None = None
        self._searched: Searched | None = None

    @property
    def network(self) -> Network:
        return self.domains.network

    def restricted(self, allowed: dict[int, NDArray[np.bool_]]) -> Search:
        return Search(self.domains.restricted(allowed), self.chooser)

    @cached_property
    def coarse(self) -> Problem | None:
        return self.domains.coarse(self._slm)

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
        if first.closed and deadline.left:
            for at, rows in enumerate(pruning.survivors or ()):
                # Ties are broken without the taxes, which the tile does not change.
                if len(rows) > (1 if relaxation.rebate else _MOST_TIES):
                    rows = self.domains.tables[at].coarse.retiled(best.choice[at])
                if len(rows) <= _MOST_TIES:
                    keep[at] = rows
        found = break_ties(self.domains, keep, self.chooser, deadline, like=best)
        wider = [keep, _only(best.choice)] if any(len(rows) > 1 for rows in keep) else [keep]
        for some in wider:
            if found is None or (found.cost > best.cost and deadline.left):
                found = _cheaper(found, break_ties(self.domains, some, self.chooser, deadline))
        outcome = Outcome(found, first.bound)
        if not first.closed or (found and found.cost <= best.cost):
            return outcome, proof
        outcome = self._widened(outcome, relaxation, deadline)
        if outcome.best and outcome.closed and outcome.best.cost > proof.bound:
            proof = max(proof, self.refute(outcome.best.cost, deadline), key=lambda p: p.bound)
        return outcome, proof

    def _unproven(self, best: Solution, deadline: Deadline) -> Found | None:
        rows = _only(best.choice)
        found = break_ties(
            self.domains, rows, self.chooser, deadline, chosen_by_z3=False, like=best
        )
        return found or break_ties(self.domains, rows, self.chooser, deadline, chosen_by_z3=False)

    def solve_alone(self, deadline: Deadline) -> tuple[Outcome[Found], Proof]:
        """Z3 over all candidates, with no bound."""
        if self.coarse is None:
            return Outcome(None, INF), Proof(INF, ())
        best, proof = prove_alone(self.coarse, self.chooser, deadline.share(0.9))
        found = (
            break_ties(self.domains, _only(best.choice), self.chooser, deadline, alone=True)
            if best
            else None
        )
        if best and best.cost == proof.bound and (found is None or found.cost > best.cost):
            tables = self.domains.tables
            fine = self.domains.fine(tables)
            best, exact = prove_alone(fine, self.chooser, deadline)
            found = _cheaper(found, found_in(self.domains, fine, tables, best) if best else None)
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
        tables = self.domains.expanded(pruning.survivors) if holds and pruning.survivors else None
        if tables is None:
            return Proof(least)
        fine = self.domains.fine(tables)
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
            if (tables := self.domains.expanded(keep)) is None:
                return None, False
            fine = problem_of(self.network, tables, self.domains.loads)
            searched, _ = minimise(fine, self.chooser, deadline.share(0.7))
            found = found_in(self.domains, fine, tables, searched.best) if searched.best else None
            return found, searched.closed

        final = widen(relaxation, outcome, exact, deadline)
        if final.best and final.best is not outcome.best:
            plain = break_ties(self.domains, _only(final.best.coarse), self.chooser, deadline)
            return replace(final, best=_cheaper(plain, final.best))
        return final


def quick_search(domains: Domains, deadline: Deadline, below: float) -> Search:
    """Pricing trips through SLM is much of a small search. If all are dear, a floor may do.

    It does if no plan with a trip can match the best one, or cost less than `below`.
    """
    edges = {flow.edge for flow in domains.network.flows}
    floor = min((least_slm_price(edge) for edge in edges if slm_allowed(edge)), default=0)
    ops = sum(table.costs.min(initial=INF) for table in domains.tables)
    search = Search(domains, slm=Slm.FLOOR)
    if floor > _DEAR_SHARE * ops and search.coarse:
        with_trip = search.coarse.fixed + ops + floor
        outcome, _ = search.free(deadline, min(below, with_trip))
        best = outcome.best
        fits = best and best.cost < with_trip and best.used <= search.coarse.budget
        if fits or below <= outcome.bound < INF:
            return search
    return Search(domains)


def _cheaper(first: Found | None, second: Found | None) -> Found | None:
    return min(filter(None, (first, second)), key=lambda found: found.cost, default=None)

"""Solve one kernel: every mode, then the last resorts, then Z3's verdict."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from xeplan.models.kernel import Kernel
from xeplan.models.layout import Shape
from xeplan.models.memo import Memo
from xeplan.models.report import Status
from xeplan.models.request import Setting
from xeplan.models.tiling import Tiling
from xeplan.planner.formulate.encoding import Fact
from xeplan.planner.formulate.pins import Requested
from xeplan.planner.network.network import Network
from xeplan.planner.search.conflict import verdict_on
from xeplan.planner.search.modes import build_networks
from xeplan.planner.search.search import Found, Search
from xeplan.solvers.conflicts import Undecided
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import INF
from xeplan.solvers.proof import Proof, joined
from xeplan.solvers.relaxation import Outcome


@dataclass(frozen=True)
class Solved:
    networks: list[Network]
    found: Found | None = None
    proof: Proof = field(default_factory=lambda: Proof(0))
    # Without a plan: a minimal conflict, or else why there is neither.
    conflict: list[Fact] = field(default_factory=list)
    reason: str = ""

    @property
    def status(self) -> Status:
        if self.found:
            return "optimal" if self.proof.shows(self.found.cost) else "feasible"
        return "unknown" if self.reason else "unsatisfiable"


def solve(
    kernel: Kernel,
    setting: Setting,
    requested: Requested,
    deadline: Deadline,
    explain: bool = True,
    memo: Memo | None = None,
) -> Solved:
    """Without `explain`, a search that finds nothing ends as unknown, and quickly."""
    networks = build_networks(kernel, setting, requested, memo)
    outcome, proof, searches = _best_plan(networks, deadline)
    if outcome.best is None and outcome.bound == INF and explain:
        try:
            verdict = verdict_on(searches, deadline)
        except Undecided:
            return Solved(networks, reason=_undecided(outcome, setting, timed_out=True))
        if not verdict.layouts:
            return Solved(networks, conflict=verdict.conflict)
        outcome, proof, _ = _best_plan(networks, deadline, verdict.layouts)
    if outcome.best is None:
        return Solved(networks, reason=_undecided(outcome, setting, outcome.bound < INF))
    return Solved(networks, outcome.best, proof)


def _undecided(outcome: Outcome[Found], setting: Setting, timed_out: bool) -> str:
    reason = "the search found no plan, and could not prove that there is none"
    if timed_out:
        reason = "the time limit came before any plan or proof"
    if outcome.excess:
        reason += (
            f"; every plan that was found is over the SLM budget of {setting.slm_bytes:,} bytes, "
            f"the leanest by {outcome.excess:,}"
        )
    return reason


def _best_plan(
    networks: list[Network], deadline: Deadline, hints: Iterable[tuple[Shape, Tiling]] = ()
) -> tuple[Outcome[Found], Proof, list[Search]]:
    """With last resorts only if there is no plan without."""
    for last_resort in (False, True):
        searches = [Search(network, last_resort, hints) for network in networks]
        outcome, proof = _best_of(searches, deadline)
        if outcome.best or outcome.bound < INF:
            break
    return outcome, proof, searches


def _best_of(searches: list[Search], deadline: Deadline) -> tuple[Outcome[Found], Proof]:
    best: Found | None = None
    proofs: dict[Search, Proof] = {}
    bound, excess = INF, []
    for search in searches:
        alone = search.network.mode.setting.prove
        if best and not alone and not search.may_beat(best.cost, deadline):
            continue
        outcome, proof = search.solve_alone(deadline) if alone else search.solve(deadline)
        bound = min(bound, outcome.bound)
        if outcome.excess:
            excess.append(outcome.excess)
        if outcome.best or alone:
            proofs[search] = proof
        if outcome.best and (best is None or outcome.best.cost < best.cost):
            best = outcome.best
    if best is None:
        return Outcome(None, bound, min(excess, default=0)), Proof(0)
    every = [proofs.get(search) or search.refute(best.cost, deadline) for search in searches]
    return Outcome(best, bound), joined(every, best.cost)

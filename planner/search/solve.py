"""Solve one kernel: every mode, then the last resorts, then Z3's verdict."""

from __future__ import annotations

from dataclasses import dataclass, field

from xeplan.models.kernel import Kernel
from xeplan.models.memo import Memo
from xeplan.models.report import Status
from xeplan.models.request import Setting
from xeplan.planner.formulate.encoding import Fact
from xeplan.planner.formulate.pins import Requested
from xeplan.planner.network.network import Network
from xeplan.planner.search.conflict import verdict_on
from xeplan.planner.search.domains import domains_of
from xeplan.planner.search.modes import build_networks
from xeplan.planner.search.search import Search, quick_search
from xeplan.planner.search.ties import Found
from xeplan.solvers.conflicts import TooLarge, Undecided
from xeplan.solvers.deadline import Deadline, Overdue
from xeplan.solvers.problem import INF
from xeplan.solvers.proof import Proof, joined
from xeplan.solvers.relaxation import Outcome

_TIMED_OUT = "the time limit came before any plan or proof"
_TOO_LARGE = (
    "no candidate layouts give a plan, and the kernel is too large to prove that no others do; "
    "try smaller tiles, with sides that 16 divides"
)


@dataclass(frozen=True)
class Goal:
    """How far a solve is to go."""

    # Where there is no plan, find the minimal conflict. Otherwise that ends as unknown, quickly.
    explain: bool = True
    # Only a plan that costs less is wanted.
    below: float = INF
    # A good plan will do, with no proof.
    draft: bool = False
    # SLM exchanges can still be written out, so leave them time, and leave the budget to them.
    before_exchanges: bool = False


@dataclass(frozen=True)
class Solved:
    networks: list[Network]
    found: Found | None = None
    proof: Proof = field(default_factory=lambda: Proof(0))
    # Without a plan: a minimal conflict, or else why there is neither.
    conflict: list[Fact] = field(default_factory=list)
    reason: str = ""
    # What the search believes that no plan is under.
    bound: float = 0
    # The solve stopped early, as the cheapest plan takes more SLM than there is.
    overdrawn: bool = False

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
    goal: Goal,
    memo: Memo | None = None,
) -> Solved:
    early = deadline.share(0.7)
    networks = build_networks(kernel, setting, requested, memo)
    try:
        return _solve(networks, deadline, early, goal)
    except Overdue:
        return Solved(networks, reason=_TIMED_OUT)


def _solve(networks: list[Network], deadline: Deadline, early: Deadline, goal: Goal) -> Solved:
    setting = networks[0].mode.setting
    deadline.check_overdue()
    domains = [domains_of(network, False) for network in networks]
    if setting.prove or goal.draft:
        searches = [Search(one) for one in domains]
    else:
        searches = [quick_search(one, deadline, goal.below) for one in domains]
    # With little time left, a thrifty plan without exchanges is the quicker way to have one.
    first = searches[0]
    if goal.before_exchanges and goal.below == INF and first.overdraws(deadline) and early.left:
        reason = "the cheapest plan is over the SLM budget"
        return Solved(networks, reason=reason, bound=first.free(deadline)[0].bound, overdrawn=True)
    outcome, proof, searches = _best_plan(searches, deadline, goal)
    if outcome.best is None and outcome.bound == INF and goal.explain:
        try:
            verdict = verdict_on(searches, deadline.share(0.5 if goal.before_exchanges else 1))
        except TooLarge:
            return Solved(networks, reason=_TOO_LARGE)
        except Undecided:
            return Solved(networks, reason=_undecided(outcome, setting, timed_out=True))
        if not verdict.layouts:
            return Solved(networks, conflict=verdict.conflict)
        searches = [Search(domains_of(network, False, verdict.layouts)) for network in networks]
        outcome, proof, _ = _best_plan(searches, deadline, goal)
    if outcome.best is None:
        reason = _undecided(outcome, setting, outcome.bound < INF)
        return Solved(networks, reason=reason, bound=outcome.bound)
    return Solved(networks, outcome.best, proof, bound=outcome.bound)


def _undecided(outcome: Outcome[Found], setting: Setting, timed_out: bool) -> str:
    reason = "the search found no plan, and could not prove that there is none"
    if timed_out:
        reason = _TIMED_OUT
    if outcome.excess:
        reason += (
            f"; every plan that was found is over the SLM budget of {setting.slm_bytes:,} bytes, "
            f"the leanest by {outcome.excess:,}"
        )
    return reason


def _best_plan(
    searches: list[Search], deadline: Deadline, goal: Goal
) -> tuple[Outcome[Found], Proof, list[Search]]:
    """With last resorts only if there is no plan without."""
    outcome, proof = _best_of(searches, deadline, goal)
    if outcome.best is None and outcome.bound == INF:
        searches = [
            Search(domains_of(search.network, True, search.domains.hints)) for search in searches
        ]
        outcome, proof = _best_of(searches, deadline, goal)
    return outcome, proof, searches


def _best_of(
    searches: list[Search], deadline: Deadline, goal: Goal
) -> tuple[Outcome[Found], Proof]:
    best: Found | None = None
    proofs: dict[Search, Proof] = {}
    bound, excess = INF, []
    for search in searches:
        alone = search.network.mode.setting.prove and not goal.draft
        below = best.cost if best else goal.below
        if below < INF and not alone and not search.may_beat(below, deadline):
            bound = min(bound, below)
            continue
        method = search.draft if goal.draft else search.solve_alone if alone else search.solve
        outcome, proof = method(deadline)
        bound = min(bound, outcome.bound)
        if outcome.excess:
            excess.append(outcome.excess)
        if outcome.best or alone:
            proofs[search] = proof
        if outcome.best and outcome.best.cost < below:
            best = outcome.best
    if best is None or goal.draft:
        return Outcome(best, bound, 0 if best else min(excess, default=0)), Proof(0)
    every = [proofs.get(search) or search.refute(best.cost, deadline) for search in searches]
    return Outcome(best, bound), joined(every, best.cost)

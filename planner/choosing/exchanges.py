"""Plan again with SLM exchanges, where the compiler's own conversions do not lower or do not fit.

A draft plan, in which any value may go through SLM, says where. The kernel is rewritten there, and
solved like any other.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

from xeplan.models.request import Setting
from xeplan.planner.attempt import Attempt, refused
from xeplan.planner.choosing.exchange_sites import exchanges_in
from xeplan.planner.choosing.rounds import leave_untried
from xeplan.planner.job import Job
from xeplan.planner.search.solve import Goal, Solved
from xeplan.planner.search.solve import solve as search
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import INF

Solve = Callable[[Job, Deadline, Goal], Attempt]

_MENDED = ("conversion.lowers", "budget.slm")


def may_exchange(setting: Setting) -> bool:
    permitted = setting.rewrite and "slm" not in setting.forbid and setting.slm_bytes > 0
    return permitted and setting.compiler.converts_through_slm


def with_any_exchanges(
    best: Attempt, tried: list[Attempt], solve: Solve, deadline: Deadline, explain: bool
) -> Attempt:
    """`tried` has the solves in order. Exchanges may be cheaper than the forms that gave a plan."""
    unplanned = takewhile(lambda one: one.plan is None, tried)
    first = next((one for one in unplanned if _could_help(one.solved)), None)
    if first and first is not best and first.job.picks != best.job.picks:
        share = deadline.share(0.5)
        other = _exchanged(first, solve, share, explain=False) if share.left else None
        if other and other.plan and (other.report.cost or 0) < (best.report.cost or INF):
            if best.plan:
                other.doubt(best.report.lower_bound or 0)
            return other
        if other and other.plan:
            best.doubt(other.report.lower_bound or 0)
        elif not share.left:
            leave_untried(best, least=0)
    return _exchanged(best, solve, deadline, explain) if _could_help(best.solved) else best


def _could_help(solved: Solved) -> bool:
    """A minimal conflict that names no conversion and no budget would stand."""
    rules = {fact.rule for fact in solved.conflict}
    return solved.found is None and (not rules or not rules.isdisjoint(_MENDED))


def _exchanged(plain: Attempt, solve: Solve, deadline: Deadline, explain: bool) -> Attempt:
    """`plain` has no plan. It stands if exchanges do not help."""
    if deadline.overdue:
        return plain
    job, requested = plain.job, plain.job.requested()
    requested.exchanging = True
    requested.uncopied = {node.op for node in plain.solved.networks[0].nodes}
    goal = Goal(explain and bool(plain.solved.conflict), draft=True)
    draft = search(job.kernel, job.setting, requested, deadline.share(0.35), goal, job.memo)
    if draft.conflict:
        return refused(job, draft)
    best, overdrawn = None, plain.solved.overdrawn
    if draft.found and not deadline.overdue and (exchanges := exchanges_in(draft.found)):
        share = deadline.share(0.6 if overdrawn else 1)
        best = solve(replace(job, exchanges=exchanges), share, Goal(explain=False))
    cost = best.report.cost if best else None
    if overdrawn and (deadline.left or not cost):
        plain = solve(job, deadline, Goal(explain and not cost, cost + 1 if cost else INF))
    if plain.plan or not (best and cost):
        return plain
    # A search that was cut short leaves room for other exchanges, or for none.
    assert draft.found
    if draft.bound < draft.found.cost:
        best.doubt(draft.bound)
    if overdrawn:
        best.doubt(max(plain.solved.bound, draft.bound))
    return best

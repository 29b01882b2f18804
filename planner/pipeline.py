"""The stages in order, from a job to planned text that the checker has passed."""

from __future__ import annotations

from xeplan.planner.attempt import Attempt, obstructed, planned, refused
from xeplan.planner.choosing.exchanges import may_exchange, with_any_exchanges
from xeplan.planner.choosing.rounds import choose
from xeplan.planner.emit.placing import plan_of
from xeplan.planner.emit.recheck import recheck
from xeplan.planner.emit.writer import write
from xeplan.planner.formulate.pins import Requested
from xeplan.planner.job import Job
from xeplan.planner.search.solve import Goal, solve
from xeplan.planner.transforms.accesses.rewriting import Picks
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import INF


def attempt(
    job: Job, deadline: Deadline, explain: bool = True, requested: Requested | None = None
) -> Attempt:
    """Without `explain`, no time goes into a minimal conflict.

    The attempt's job has its accesses in the chosen forms, and keeps them from then on.
    """
    if causes := job.obstacles:  # analysis
        return obstructed(job, causes)
    if requested:  # it names the values of the kernel as that is rewritten now
        return solved_once(job, deadline, Goal(explain), requested)
    exchanges = may_exchange(job.setting) and job.exchanges is None
    tried: list[Attempt] = []

    def solve_with(picks: Picks | None, explain: bool, below: float = INF) -> Attempt:
        goal = Goal(explain, below, before_exchanges=exchanges)
        one = solved_once(job.formed(picks), deadline, goal)
        if one.plan or not any(pick.cheaper for pick in (picks or {}).values()):
            tried.append(one)
        return one

    if job.picks is None and job.choices:
        best = choose(job.given, job.choices, solve_with, deadline, explain)  # choosing
    else:
        best = solve_with(job.picks, explain)
    return with_any_exchanges(best, tried, solved_once, deadline, explain) if exchanges else best


def solved_once(
    job: Job, deadline: Deadline, goal: Goal, requested: Requested | None = None
) -> Attempt:
    kernel = job.kernel  # transforms
    requested = requested or job.requested(kernel)
    solved = solve(kernel, job.setting, requested, deadline, goal, job.memo)  # formulate, search
    if solved.found is None:
        return refused(job, solved)
    plan = plan_of(solved.found)  # emit
    if stranded := plan.stranded():
        requested.uncopied |= stranded
        return solved_once(job, deadline, goal, requested)
    return planned(job, solved, plan)


def write_checked(attempts: list[Attempt]) -> str | None:
    """The text with these plans in it, if the independent checker passes it."""
    plans = {one: one.plan for one in attempts if one.plan}
    if not plans:
        return None
    source = attempts[0].job.source
    text, marks = write(source, list(plans.values()))
    for one, findings in zip(
        plans, recheck(source, list(plans.values()), text, marks), strict=True
    ):
        one.judge(findings)
    return None if any(one.rejected for one in plans) else text

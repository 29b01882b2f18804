"""How a kernel's time limit is shared out, so that the whole command ends soon after it.

The aim is 1.5 times the limit and two seconds, of which one goes into starting and reading.
"""

from __future__ import annotations

from math import ceil

from xeplan.planner.attempt import Attempt, refused
from xeplan.planner.job import Job
from xeplan.planner.search.solve import Solved
from xeplan.solvers.deadline import Deadline

# Seconds for each op, as `benchmarks.scale` measures them: for the quickest plan in all, and for
# what follows the search. Neither can be cut short.
_QUICKEST, _AFTER_SEARCH = 0.00075, 0.0006


def search_deadline(job: Job) -> Deadline:
    limit = job.request.time_limit
    return Deadline(min(limit, 1.5 * limit + 1 - _AFTER_SEARCH * len(job.original.ops)))


def too_large(job: Job) -> Attempt | None:
    """The verdict on a kernel for which the limit does not allow even one plan."""
    ops = len(job.original.ops)
    least = (_QUICKEST * ops - 1) / 1.5
    if job.request.time_limit >= least:
        return None
    reason = f"a kernel of {ops:,} ops needs a time limit of at least {ceil(least * 10) / 10:g} s"
    return refused(job, Solved([], reason=reason))


def second_deadline(one: Attempt) -> Deadline:
    """For what follows the plan: the rest of the limit, and a quarter of it in any case."""
    return Deadline(max(one.seconds_left, one.job.request.time_limit / 4))

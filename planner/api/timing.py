"""How a kernel's time limit is shared out, so that the whole command ends soon after it.

The aim is 1.5 times the limit and two seconds, of which one goes into starting.
"""

from __future__ import annotations

from math import ceil

from xeplan.models.kernel import Kernel
from xeplan.planner.attempt import Attempt, refused
from xeplan.planner.job import Job
from xeplan.planner.search.solve import Solved
from xeplan.solvers.deadline import Deadline

# Seconds for each op, from `benchmarks.scale` on a busy host: for the quickest plan in all, and for
# reading the file and what follows the search. Neither can be cut short.
_QUICKEST, _AFTER_SEARCH = 0.0016, 0.0012
# The latter, less the choice of tiles.
_AFTER_TILES = 0.001


def _size(kernel: Kernel) -> int:
    """Each further user of a computed tile takes about a third as long as an op."""
    tiles = (v for op in kernel.ops if op.operands for v in op.results if v.type.is_vector)
    return len(kernel.ops) + sum(max(len(kernel.uses(value)) - 2, 0) for value in tiles) // 3


def search_deadline(job: Job) -> Deadline:
    limit, kernel = job.request.time_limit, job.original
    whole = 1.5 * limit + 1
    seconds = min(limit, whole - _AFTER_SEARCH * _size(kernel))
    return Deadline(seconds, at_most=whole - _AFTER_TILES * len(kernel.ops))


def too_large(job: Job) -> Attempt | None:
    """The verdict on a kernel for which the limit does not allow even one plan."""
    least = (_QUICKEST * _size(job.original) - 1) / 1.5
    if job.request.time_limit >= least:
        return None
    ops, seconds = len(job.original.ops), ceil(least * 10) / 10
    reason = f"this kernel of {ops:,} ops needs a time limit of at least {seconds:g} s"
    return refused(job, Solved([], reason=reason))

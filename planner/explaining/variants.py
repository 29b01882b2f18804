"""Files that differ from the planned one in the plan of one kernel.

Only that kernel is written and checked again, so the work does not grow with the others.
"""

from __future__ import annotations

from dataclasses import replace

from xeplan.planner.attempt import Attempt
from xeplan.planner.emit.recheck import recheck
from xeplan.planner.emit.writer import Written, assemble, written
from xeplan.planner.mlir.edits import Edit
from xeplan.planner.mlir.syntax import syntax_of


class Variants:
    def __init__(self, best: list[Attempt]) -> None:
        """`best` has an attempt for each kernel, and the checker has judged their plans."""
        plans = [one.plan for one in best if one.plan and not one.rejected]
        self._best = written(best[0].job.source, plans) if plans else []

    def checked(self, other: Attempt) -> str | None:
        """The whole file with `other` in it, if the checker passes that kernel."""
        assert other.plan
        source, kernel = other.job.source, other.job.original
        rest = [part for part in self._best if part.plan.network.kernel.as_read is not kernel]
        (part,) = written(source, [other.plan], rest)
        _check(other, part)
        if other.rejected:
            return None
        parts = sorted([*rest, part], key=_start)
        return assemble(source, parts)[0]


def _check(other: Attempt, part: Written) -> None:
    """In the file less its other kernels. The host code stays, for the launches."""
    source, cuts, functions = other.job.source, [], []
    for is_kernel, (start, end) in zip(source.functions, source.spans, strict=True):
        if is_kernel and start != _start(part):
            cuts.append(Edit(start, end, ""))
        else:
            functions.append(is_kernel)
    alone = replace(source, kernels=[other.job.original], functions=functions)
    (findings,) = recheck(alone, [part.plan], *assemble(source, [part], cuts))
    other.judge(findings)


def _start(part: Written) -> int:
    return syntax_of(part.plan.network.kernel.as_read.function).statement.start

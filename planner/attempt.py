"""What comes of one job: a plan or the reason that there is none, and the report of either."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xeplan.models.errors import Diagnostic
from xeplan.models.kernel import Kernel
from xeplan.models.report import Cause, KernelReport
from xeplan.planner.analysis.launch_cost import with_launch_cost
from xeplan.planner.emit import refusal
from xeplan.planner.emit.tally import tally
from xeplan.planner.job import Job
from xeplan.planner.network.plan import Plan
from xeplan.planner.search.solve import Solved
from xeplan.solvers.deadline import Deadline


@dataclass(eq=False)
class Attempt:
    job: Job
    solved: Solved
    report: KernelReport
    plan: Plan | None = None
    # The checker found a fault in the plan. Its status is `unknown`, but no time limit was met.
    rejected: bool = False
    # What was left of the time limit, once the plan was found.
    seconds_left: float = 0.0

    @property
    def kernel(self) -> Kernel:
        return self.job.kernel

    def update(self, **keys: Any) -> None:
        self.report = self.report.model_copy(update=keys)

    def tell(self, *diagnostics: Diagnostic) -> None:
        self.update(diagnostics=[*self.report.diagnostics, *diagnostics])

    def doubt(self, bound: float) -> None:
        """A search that was cut short leaves room for a plan that costs as little as `bound`."""
        if self.plan and bound < (self.report.cost or 0):
            self.update(
                status="feasible", lower_bound=int(min(bound, self.report.lower_bound or 0))
            )

    def judge(self, findings: list[Diagnostic]) -> None:
        """Take in what the checker found."""
        if faults := [finding for finding in findings if finding.severity == "error"]:
            self.report, self.rejected = self.job.report(status="unknown", diagnostics=faults), True
        else:
            every = dict.fromkeys([*self.report.diagnostics, *findings])
            self.update(diagnostics=sorted(every, key=lambda diagnostic: diagnostic.line))


def planned(job: Job, solved: Solved, plan: Plan) -> Attempt:
    """The plan is priced afresh, op by op. It is optimal only if the proof is of that price."""
    keys, proof = tally(plan), solved.proof
    keys["diagnostics"] = [*job.resize.notes(), *keys["diagnostics"]]
    status = "optimal" if proof.shows(keys["cost"]) else "feasible"
    # Where no time was left to check the search's bound, it is still the best that is known.
    bound = proof.bound or solved.bound
    bound = int(bound) if 0 <= bound <= keys["cost"] else 0
    report = job.report(status=status, lower_bound=bound, **keys)
    return Attempt(job, solved, with_launch_cost(report, plan.network.kernel, job.setting), plan)


def refused(job: Job, solved: Solved) -> Attempt:
    function, conflict = job.original.function, solved.conflict
    if solved.status == "unknown":
        fault = function.diagnostic("error", solved.reason)
        return Attempt(job, solved, job.report(status="unknown", diagnostics=[fault]))
    fault = refusal.headline(conflict, solved.networks[0].kernel, job.setting)
    causes = refusal.causes(conflict)
    return Attempt(
        job, solved, job.report(status="unsatisfiable", conflict=causes, diagnostics=[fault])
    )


def obstructed(job: Job, causes: list[Cause]) -> Attempt:
    first = causes[0]
    verdict = "cannot be launched" if first.rule.startswith("launch.") else "has no plan"
    message = f"`{job.original.symbol}` {verdict}: {first.message}"
    fault = Diagnostic(severity="error", line=first.line, column=first.column, message=message)
    report = job.report(status="unsatisfiable", conflict=causes, diagnostics=[fault])
    return Attempt(job, Solved([]), report)


def second_deadline(one: Attempt) -> Deadline:
    """For what follows the plan: the rest of the limit, and a quarter of it in any case."""
    return Deadline(max(one.seconds_left, one.job.request.time_limit / 4))

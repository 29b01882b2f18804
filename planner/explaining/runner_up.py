"""Where the checker rejects the cheapest plan: the next that it passes."""

from itertools import islice

from xeplan.planner.attempt import Attempt
from xeplan.planner.explaining.exploring import cheapest_first
from xeplan.planner.pipeline import write_checked
from xeplan.solvers.deadline import Deadline

_MOST_TRIALS = 12


def runner_up(rejected: Attempt, deadline: Deadline) -> Attempt:
    """It is only `feasible`, and warns of the fault. If none passes, the rejection stands."""
    fault = next(one for one in rejected.report.diagnostics if one.severity == "error")
    for other in islice(cheapest_first(rejected, None, None, deadline), _MOST_TRIALS):
        if write_checked([other]):
            bound = min(int(rejected.solved.proof.bound), other.report.cost or 0)
            other.update(status="feasible", lower_bound=bound)
            message = f"{fault.message}; this is the next cheapest plan that it passes"
            other.tell(fault.model_copy(update={"severity": "warning", "message": message}))
            return other
    return rejected

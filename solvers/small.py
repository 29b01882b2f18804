"""Z3 on small formulas, where a new context and a watchdog would take longer than the check.

All share one context in each thread. Z3's models depend on all that a context was asked before,
so these questions are put so that they have only one answer.
"""

from __future__ import annotations

import z3

from xeplan.solvers import engine
from xeplan.solvers.choice import Refutation
from xeplan.solvers.clauses import Clauses, RuleFormulas
from xeplan.solvers.conflicts import Undecided, true_names
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import Indices, Problem, Solution
from xeplan.solvers.watchdog import in_time

_MOST_CANDIDATES = 400
# So many take Z3 a few milliseconds.
_UNWATCHED_CONFLICTS, _ANY_CONFLICTS = 200, 2**32 - 1


def is_small(keep: list[Indices]) -> bool:
    return sum(map(len, keep)) <= _MOST_CANDIDATES


class _Formula:
    def __init__(self, clauses: Clauses, deadline: Deadline) -> None:
        self.clauses, self.deadline = clauses, deadline
        self.solver = engine.finite_solver(engine.shared_context(), _UNWATCHED_CONFLICTS)

    def allows(self, claim: str) -> bool:
        """Add the claim for good, and say whether the formula can still be met."""
        solver = self.solver
        solver.from_string(f"{self.clauses.unread()}(assert {claim})")
        verdict = solver.check() if self.deadline.left else z3.unknown
        if verdict == z3.unknown and self.deadline.left:
            solver.set(max_conflicts=_ANY_CONFLICTS)
            try:
                verdict = in_time(solver.check, solver.ctx, self.deadline)
            finally:
                engine.drop_shared_context()  # an interrupt spoils it
                solver.set(max_conflicts=_UNWATCHED_CONFLICTS)
        if verdict is None or verdict == z3.unknown:
            raise Undecided
        return bool(verdict == z3.sat)


def refute_cheaper(
    problem: Problem, keep: list[Indices], known: Solution, rules: RuleFormulas, deadline: Deadline
) -> Refutation | None:
    """None unless some choice among `keep` costs what `known` does, and none costs less."""
    formula, cost = _Formula(Clauses(problem, keep, rules), deadline), int(known.cost)
    points = (problem.peak.worst(known.choice)[0],) if problem.peak and known.overflow else ()
    try:
        reached = formula.allows(formula.clauses.costs_at_most(cost, points))
        if reached and not formula.allows(formula.clauses.costs_at_most(cost - 1, points)):
            return Refutation(problem, keep, known.cost - 1, points)
    except Undecided:
        pass
    return None


def first_choice(
    problem: Problem, keep: list[Indices], ceiling: float, deadline: Deadline
) -> tuple[int, ...] | None:
    """Of the choices that cost at most `ceiling` without the peak, the first in order of rows."""
    clauses = Clauses(problem, keep, RuleFormulas())
    formula, claim, choice = (
        _Formula(clauses, deadline),
        clauses.costs_at_most(int(ceiling), ()),
        None,
    )
    try:
        while claim != "false" and formula.allows(claim):
            choice = clauses.choice(true_names(formula.solver.model()))
            claim = _before(clauses, choice)
    except Undecided:
        return None
    return choice


def _before(clauses: Clauses, choice: tuple[int, ...]) -> str:
    claim = "false"
    for node in reversed(range(len(choice))):
        names = clauses.chosen(node)
        at = clauses.keep[node].tolist().index(choice[node])
        if claim != "false" and len(names) > 1:
            claim = f"(and {names[at]} {claim})"
        if at:
            claim = f"(or {' '.join(names[:at])} {claim})"
    return claim

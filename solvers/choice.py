"""Z3 chooses among some candidates, and refutes every cheaper choice."""

from __future__ import annotations

from dataclasses import dataclass, field

import z3

from xeplan.models.lazy import cached_property
from xeplan.solvers import engine
from xeplan.solvers.clauses import Clauses, RuleFormulas
from xeplan.solvers.conflicts import true_names
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import INF, Indices, Problem, Solution
from xeplan.solvers.watchdog import in_time

# Past this many candidates, making the formula would itself outlast a time limit.
_MOST_CANDIDATES = 150_000


@dataclass(frozen=True)
class Refutation:
    """Z3 found that no choice among `keep` costs at most `limit`."""

    problem: Problem
    keep: list[Indices]
    limit: float
    # The points at which it took the peak into account.
    points: tuple[int, ...]

    def smtlib(self) -> str:
        """A script for any SMT solver, which answers `unsat`."""
        clauses = Clauses(self.problem, self.keep, RuleFormulas(), portable=True)
        lines = ["(set-logic QF_LIA)", *clauses.lines]
        if self.limit < INF:
            claim = clauses.costs_at_most(int(self.limit), self.points)
            lines += [
                f"; the cost, of which {clauses.fixed} is fixed, is at most {int(self.limit)}"
            ]
            lines += [f"(assert {claim})"]
        return "\n".join([*lines, "(check-sat)", ""])


@dataclass(frozen=True)
class Answer:
    best: Solution | None
    # The highest limit that Z3 refuted, if any.
    refutation: Refutation | None
    # Time ran out first.
    interrupted: bool = False


@dataclass
class Chooser:
    """One Z3 context. Z3's answers depend on all that it was asked before, so do not share one."""

    rules: RuleFormulas = field(default_factory=RuleFormulas)

    @cached_property
    def _context(self) -> z3.Context:
        return engine.context()

    def cheapest(
        self,
        problem: Problem,
        keep: list[Indices],
        deadline: Deadline,
        ceiling: float = INF,
        *,
        enough: float = -INF,
        slack: int = 0,
        conflicts: int | None = None,
    ) -> Answer:
        """The cheapest choice that costs at most `ceiling`; or the first that costs `enough`.

        It is proven cheapest to within `slack`. A limit on Z3's `conflicts`, unlike one on time,
        gives the same answer on every machine.
        """
        if sum(map(len, keep)) > _MOST_CANDIDATES or not deadline.left:
            return Answer(None, None, interrupted=True)
        clauses = Clauses(problem, keep, self.rules)
        solver = engine.finite_solver(self._context, conflicts)
        solver.from_string(clauses.unread())
        best, refutation, points, limit = None, None, list[int](), ceiling
        improvements = 0
        while True:
            solver.push()
            if limit < INF:
                claim = clauses.costs_at_most(int(limit), points)
                solver.from_string(f"{clauses.unread()}(assert {claim})")
            verdict = in_time(solver.check, self._context, deadline)
            if verdict is None or verdict == z3.unknown:
                del self._context
                return Answer(best, refutation, interrupted=True)
            if verdict == z3.unsat:
                refutation = Refutation(problem, keep, limit, tuple(points))
            else:
                found = _solution(clauses, true_names(solver.model()))
                if found.cost <= ceiling and (best is None or found.cost < best.cost):
                    best, improvements = found, improvements + 1
                if found.cost > limit:  # by the peak at a point that the formula does not have yet
                    assert problem.peak and problem.peak.worst(found.choice)[0] not in points
                    points.append(problem.peak.worst(found.choice)[0])
            solver.pop()
            refuted = refutation.limit if refutation else clauses.fixed - 1 - slack - 1
            if best is None and refutation:
                return Answer(None, refutation)
            if best and (best.cost <= enough or refuted >= best.cost - 1 - slack):
                return Answer(best, refutation)
            if best:
                # The first choice is mostly the best. If not, halve what is left by turns.
                halve = improvements > 1 and verdict == z3.sat
                limit = (refuted + best.cost) // 2 if halve else best.cost - 1 - slack


def _solution(clauses: Clauses, true: set[str]) -> Solution:
    problem, choice = clauses.problem, clauses.choice(true)
    free = problem.evaluate(choice)
    if free.used <= problem.budget:
        return free
    return problem.evaluate(
        choice, frozenset(clauses.hub[name] for name in true & clauses.hub.keys())
    )

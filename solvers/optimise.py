"""Bound, prune, and choose among the survivors until the optimum is proven.

The best plan among the survivors of a ceiling is the optimum if it costs no more than that
ceiling. Otherwise the ceiling itself is a better bound, and the next one lies higher.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from math import ceil
from typing import Generic, Protocol, TypeVar

import numpy as np

from xeplan.solvers.bound import Dual
from xeplan.solvers.budget import spliced, usable_budget
from xeplan.solvers.eliminate import eliminate
from xeplan.solvers.maxsat import choose
from xeplan.solvers.problem import INF, Deadline, Indices, Problem, Solution

_FIRST_SLACK = 16
_TAX_ROUNDS = 12


class _Priced(Protocol):
    @property
    def cost(self) -> float: ...


Found = TypeVar("Found", bound=_Priced)


@dataclass(frozen=True)
class Outcome(Generic[Found]):
    best: Found | None
    # No solution costs less. Infinite if there is proven to be none.
    bound: float

    @property
    def proven(self) -> bool:
        return self.bound >= (self.best.cost if self.best else INF)


@dataclass(frozen=True)
class Relaxation:
    """A converged bound. `rebate` is the tax on the whole budget, which a plan gets back."""

    dual: Dual
    rebate: float = 0.0
    _last: dict[float, tuple[list[Indices] | None, bool]] = field(default_factory=dict)

    @property
    def bound(self) -> float:
        value = self.dual.value
        return value if value == INF else ceil(value - self.rebate - self.dual.tolerance)

    def survivors(self, ceiling: float) -> tuple[list[Indices] | None, bool]:
        if ceiling not in self._last:
            self._last.clear()
            self._last[ceiling] = self.dual.survivors(ceiling + self.rebate)
        return self._last[ceiling]


def relax(problem: Problem, deadline: Deadline) -> Relaxation:
    dual = Dual(problem)
    dual.converge(deadline.share(0.5))
    return Relaxation(dual)


def widen(
    relaxation: Relaxation,
    start: Outcome[Found],
    exact: Callable[[list[Indices]], tuple[Found | None, bool]],
    deadline: Deadline,
    rounds: int | None = None,
) -> Outcome[Found]:
    """Raise the ceiling until `exact`, the optimum among survivors, proves itself.

    With `rounds`, any solution will do after that many ceilings.
    """
    outcome, slack = Outcome(start.best, max(start.bound, relaxation.bound)), 0.0
    for round_ in count():
        best = outcome.best
        if (
            outcome.proven
            or not deadline.left
            or (best and rounds is not None and round_ >= rounds)
        ):
            break
        ceiling = min(outcome.bound + slack, best.cost - 1 if best else INF)
        keep, everything = relaxation.survivors(ceiling)
        found, settled = exact(keep) if keep is not None else (None, True)
        if found and (best is None or found.cost < best.cost):
            best = found
        if not settled:
            return Outcome(best, outcome.bound)
        outcome = Outcome(best, min(best.cost if best else INF, INF if everything else ceiling + 1))
        slack = max(4 * slack, _FIRST_SLACK, relaxation.bound // 4096)
    return outcome


def minimise(
    problem: Problem, deadline: Deadline, greedy: bool = True, rounds: int | None = None
) -> tuple[Outcome[Solution], Relaxation]:
    """The cheapest solution, or the best found and a bound.

    With `greedy`, a guess that meets the bound is taken. Otherwise Z3 chooses first.
    """
    free = replace(problem, budget=INF)
    relaxation = relax(free, deadline)
    outcome = _without_budget(free, relaxation, deadline, greedy, rounds, problem.budget)
    if outcome.best is None or outcome.best.drawn <= problem.budget:
        return outcome, relaxation
    return _within_budget(problem, outcome, relaxation, deadline, rounds)


def _without_budget(
    problem: Problem,
    relaxation: Relaxation,
    deadline: Deadline,
    greedy: bool,
    rounds: int | None,
    hopeless_above: float = INF,
) -> Outcome[Solution]:
    outcome: Outcome[Solution] = Outcome(None, relaxation.bound)
    exact = _exact(problem, greedy, deadline)
    if not greedy and not outcome.proven:
        keep, _ = relaxation.survivors(outcome.bound)
        outcome = Outcome(exact(keep)[0] if keep is not None else None, outcome.bound)
    if not outcome.proven:
        known = (outcome.best, _guess(problem, relaxation.dual))
        best = min(filter(None, known), key=lambda solution: solution.cost, default=None)
        outcome = Outcome(best, outcome.bound)
    if outcome.best and outcome.best.drawn > 4 * hopeless_above:
        return outcome
    outcome = widen(relaxation, outcome, exact, deadline, rounds)
    return outcome if outcome.proven else _improved(problem, relaxation.dual, outcome, deadline)


def _improved(
    problem: Problem, dual: Dual, outcome: Outcome[Solution], deadline: Deadline
) -> Outcome[Solution]:
    """No proof is in reach, so look for a better plan among each node's most promising few."""
    ranked = [np.argsort(costs, kind="stable") for costs in dual.all_reduced_costs()]
    best, deadline = outcome.best, deadline.share(1, at_least=0.5)
    for width in (3, 8, 20, 48):
        keep = [order[:width] for order in ranked]
        if best:
            keep = [np.union1d(rows, [row]) for rows, row in zip(keep, best.choice, strict=True)]
        choice = eliminate(problem, keep, deadline)
        if choice is None:
            break
        found = problem.evaluate(choice)
        best = found if found.cost < (best.cost if best else INF) else best
    return Outcome(best, outcome.bound)


def _guess(problem: Problem, dual: Dual) -> Solution | None:
    choice = dual.decode()
    solution = problem.evaluate(choice) if choice is not None else None
    return solution if solution and solution.cost < INF else None


def _exact(
    problem: Problem, eliminate_first: bool, deadline: Deadline
) -> Callable[[list[Indices]], tuple[Solution | None, bool]]:
    calls = 0

    def exact(keep: list[Indices]) -> tuple[Solution | None, bool]:
        nonlocal calls
        calls += 1
        # Under a high ceiling MaxSAT stalls on the many cost levels, and elimination does not.
        if problem.budget == INF and (eliminate_first or calls > 1):
            choice = eliminate(problem, keep, deadline)
            if choice is not None:
                solution = problem.evaluate(choice)
                return solution if solution.cost < INF else None, True
        return choose(problem, keep, deadline)

    return exact


def _within_budget(
    problem: Problem,
    free: Outcome[Solution],
    relaxation: Relaxation,
    deadline: Deadline,
    rounds: int | None,
) -> tuple[Outcome[Solution], Relaxation]:
    """Tax the budget at the rate where an overdrawn plan and a thrifty one cost the same."""
    over, under, dual = free.best, None, relaxation.dual
    assert over
    rate, usable = float(ceil(over.cost)), usable_budget(problem)
    for round_ in range(_TAX_ROUNDS):
        taxed = problem.taxed(rate)
        # The first rate is prohibitive, and messages of that size are no start for the next.
        dual = dual.restarted(taxed) if round_ > 1 else Dual(taxed)
        dual.converge(deadline.share(0.2))
        attempt = Relaxation(dual, rate * usable)
        if attempt.bound > relaxation.bound:
            relaxation = attempt
        found = _without_budget(taxed, Relaxation(dual), deadline.share(0.3), True, 3).best
        if found is None:
            break
        found = problem.evaluate(found.choice, found.far)
        if found.drawn <= problem.budget and (under is None or found.cost < under.cost):
            under = found
        elif under and problem.budget < found.drawn < over.drawn:
            over = found
        else:
            break
        rate = max(under.cost - over.cost, 0) / (over.drawn - under.drawn)
        if not deadline.left:
            break
    start = Outcome(under and spliced(problem, under, over), free.bound)
    exact = _exact(problem, False, deadline.share(0.5))
    return widen(relaxation, start, exact, deadline, rounds), relaxation

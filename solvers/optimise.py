"""Bound, prune, and choose among the survivors until the optimum is proven.

The best plan among the survivors of a ceiling is the optimum if it costs no more than that
ceiling. Otherwise the ceiling itself is a better bound, and the next one lies higher.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from math import ceil
from typing import Generic, Protocol, TypeVar

import numpy as np

from xeplan.solvers.bound import Dual
from xeplan.solvers.budget import dearest, spliced, usable_budget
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
    # If solutions were found, but none within the budget: the least by which one exceeds it.
    excess: int = 0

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
    budget: float = INF,
) -> Outcome[Solution]:
    """No time goes into proving a solution that is well over the `budget` that was left out."""
    outcome: Outcome[Solution] = Outcome(None, relaxation.bound)
    by_maxsat = partial(choose, problem, deadline=deadline)
    by_elimination = partial(_eliminated, problem, deadline)
    if not greedy and not outcome.proven:
        keep, _ = relaxation.survivors(outcome.bound)
        outcome = Outcome(by_maxsat(keep)[0] if keep is not None else None, outcome.bound)
    if not outcome.proven:
        known = (outcome.best, _finite(problem, relaxation.dual.decode()))
        best = min(filter(None, known), key=lambda solution: solution.cost, default=None)
        outcome = Outcome(best, outcome.bound)
    if outcome.best and outcome.best.drawn > 4 * budget:
        # That may be only a poor guess.
        outcome = widen(relaxation, outcome, by_elimination, deadline, rounds=1)
        if outcome.best and outcome.best.drawn > 4 * budget:
            return outcome
    # Under a high ceiling MaxSAT stalls on the many cost levels, so it comes last.
    outcome = widen(relaxation, outcome, by_elimination, deadline, rounds)
    if not outcome.proven:
        outcome = _improved(problem, relaxation.dual, outcome, deadline)
    if outcome.best and (rounds is not None or outcome.best.drawn > budget):
        return outcome

    def exact(keep: list[Indices]) -> tuple[Solution | None, bool]:
        found, settled = by_elimination(keep)
        return (found, True) if settled else by_maxsat(keep)

    return widen(relaxation, outcome, exact, deadline, rounds)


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


def _eliminated(
    problem: Problem, deadline: Deadline, keep: list[Indices]
) -> tuple[Solution | None, bool]:
    choice = eliminate(problem, keep, deadline)
    return _finite(problem, choice), choice is not None


def _finite(problem: Problem, choice: tuple[int, ...] | None) -> Solution | None:
    solution = problem.evaluate(choice) if choice is not None else None
    return solution if solution and solution.cost < INF else None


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
    rate, usable, least = float(ceil(over.cost)), usable_budget(problem), over.drawn
    for round_ in range(_TAX_ROUNDS):
        taxed = problem.taxed(rate)
        # The first rate is prohibitive, and messages of that size are no start for the next.
        dual = dual.restarted(taxed) if round_ > 1 else Dual(taxed)
        dual.converge(deadline.share(0.2))
        attempt = Relaxation(dual, rate * usable)
        if attempt.bound > relaxation.bound:
            relaxation = attempt
        thrifty = _without_budget(taxed, Relaxation(dual), deadline.share(0.3), True, 3)
        found = thrifty.best and problem.evaluate(thrifty.best.choice, thrifty.best.far)
        least = min(least, found.drawn) if found else least
        if round_ == 0 and thrifty.bound - rate * usable > dearest(problem):
            return Outcome(None, INF, least - int(problem.budget)), relaxation
        if found and found.drawn <= problem.budget and (under is None or found.cost < under.cost):
            under = found
        elif found and problem.budget < found.drawn < over.drawn:
            over = found
        elif under or (thrifty.proven and round_ == 0):
            break
        if under:
            rate = max(under.cost - over.cost, 0) / (over.drawn - under.drawn)
        else:
            # On dense graphs a prohibitive rate leaves the bound loose, and the plans poor.
            rate = 3 * rate if round_ else over.cost / over.drawn / 4
        if not deadline.left:
            break
    start = Outcome(under and spliced(problem, under, over), free.bound)
    exact = partial(choose, problem, deadline=deadline.share(0.5))
    outcome = widen(relaxation, start, exact, deadline, rounds)
    return outcome if outcome.best else replace(
        outcome, excess=least - int(problem.budget)
    ), relaxation

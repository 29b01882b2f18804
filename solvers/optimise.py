"""Find the cheapest solution of a problem, and a bound that prunes to few candidates around it.

The budget and the peak join all nodes, so they are first left out. Where the solution then breaks
the one or pays for the other, they are taxed, and Z3 searches the survivors with them.
"""

from __future__ import annotations

from dataclasses import replace
from math import ceil, floor

import numpy as np

from xeplan.solvers.bound import Dual
from xeplan.solvers.budget import dearest, spliced
from xeplan.solvers.choice import Chooser
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.eliminate import eliminate
from xeplan.solvers.peak import next_tax
from xeplan.solvers.problem import INF, TAX_UNIT, Indices, Problem, Solution, Tax
from xeplan.solvers.relaxation import Outcome, Relaxation, relax, widen

# The budget has one rate to find, and the peak one for each of several points.
_TAX_ROUNDS, _PEAK_ROUNDS = 12, 36

Searched = tuple[Outcome[Solution], Relaxation]


def minimise(
    problem: Problem, chooser: Chooser, deadline: Deadline, rounds: int | None = None
) -> Searched:
    """The cheapest solution, or the best found and a bound. See `widen` for `rounds`."""
    return constrained(problem, unconstrained(problem, deadline, rounds), chooser, deadline, rounds)


def unconstrained(
    problem: Problem, deadline: Deadline, rounds: int | None = None, below: float = INF
) -> Searched:
    """The solution that is cheapest without budget and peak. It may be over the budget.

    There is none if the bound shows that none costs less than `below`.
    """
    relaxation = relax(problem, deadline, goal=below)
    if relaxation.bound >= below:
        return Outcome(None, relaxation.bound), relaxation
    free = _search(relaxation, deadline, rounds, problem.budget)
    return replace(free, best=free.best and problem.evaluate(free.best.choice)), relaxation


def constrained(
    problem: Problem,
    free: Searched,
    chooser: Chooser,
    deadline: Deadline,
    rounds: int | None = None,
) -> Searched:
    outcome, relaxation = free
    if outcome.best and outcome.best.used > problem.budget:
        outcome, relaxation = _within_budget(problem, outcome, relaxation, deadline)
    if outcome.best and outcome.best.overflow and not outcome.closed:
        outcome, relaxation = _under_peak(problem, outcome, relaxation, deadline)

    def by_z3(keep: list[Indices], ceiling: float) -> tuple[Solution | None, bool]:
        answer = chooser.cheapest(problem, keep, deadline, ceiling)
        return answer.best, not answer.interrupted

    if outcome.best and rounds is not None:
        return outcome, relaxation
    final = widen(relaxation, outcome, by_z3, deadline, rounds)
    return final if final.best else replace(final, excess=outcome.excess), relaxation


def _search(
    relaxation: Relaxation, deadline: Deadline, rounds: int | None, budget: float = INF
) -> Outcome[Solution]:
    """No time goes into a solution that is over the `budget` that was left out."""
    dual, problem = relaxation.dual, relaxation.dual.problem

    def by_elimination(keep: list[Indices], ceiling: float) -> tuple[Solution | None, bool]:
        choice = eliminate(problem, keep, deadline)
        return _finite(problem, choice), choice is not None

    if relaxation.bound == INF:
        return Outcome(None, INF)
    deadline.check_overdue()
    outcome = Outcome(_finite(problem, dual.decode()), relaxation.bound)
    if outcome.best and outcome.best.used > budget:
        # That may be only a poor guess.
        outcome = widen(relaxation, outcome, by_elimination, deadline.share(0.3), rounds=2)
        if outcome.best and outcome.best.used > budget:
            return outcome
    outcome = widen(relaxation, outcome, by_elimination, deadline.share(0.8), rounds)
    if outcome.closed or (outcome.best and not deadline.left):
        return outcome
    return _improved(dual, outcome, deadline)


def _improved(dual: Dual, outcome: Outcome[Solution], deadline: Deadline) -> Outcome[Solution]:
    """Elimination cannot take all survivors, so let it try each node's most promising few."""
    deadline.check_overdue()
    ranked = [np.argsort(costs, kind="stable") for costs in dual.all_reduced_costs()]
    best, deadline = outcome.best, deadline.share(1, at_least=0.5)
    for width in (3, 8, 20, 48):
        keep = [order[:width] for order in ranked]
        if best:
            keep = [np.union1d(rows, [row]) for rows, row in zip(keep, best.choice, strict=True)]
        choice = eliminate(dual.problem, keep, deadline)
        if choice is None:
            break
        found = dual.problem.evaluate(choice)
        best = found if found.cost < (best.cost if best else INF) else best
    return Outcome(best, outcome.bound)


def _finite(problem: Problem, choice: tuple[int, ...] | None) -> Solution | None:
    solution = problem.evaluate(choice) if choice is not None else None
    return solution if solution and solution.cost < INF else None


def _under_tax(
    problem: Problem, relaxation: Relaxation, deadline: Deadline
) -> tuple[Solution | None, Outcome[Solution]]:
    """A good solution of the taxed problem at its true cost, and the outcome with the tax."""
    taxed = _search(Relaxation(relaxation.dual), deadline.share(0.3), 3)
    return taxed.best and problem.evaluate(taxed.best.choice, taxed.best.hub), taxed


def _within_budget(
    problem: Problem, free: Outcome[Solution], relaxation: Relaxation, deadline: Deadline
) -> Searched:
    """Tax the budget at the rate where an overdrawn plan and a thrifty one cost the same."""
    over, under, attempt = free.best, None, relaxation
    assert over
    rate, least = float(ceil(over.cost)), over.used
    for round_ in range(_TAX_ROUNDS):
        # The first rate is prohibitive, and messages of that size are no start for the next.
        start = attempt.dual if round_ > 1 else None
        tax = Tax(floor(rate / TAX_UNIT) * TAX_UNIT)
        attempt = relax(problem, deadline.share(0.4), tax, start)
        if attempt.bound > relaxation.bound:
            relaxation = attempt
        found, thrifty = _under_tax(problem, attempt, deadline)
        least = min(least, found.used) if found else least
        if round_ == 0 and thrifty.bound - attempt.rebate > dearest(problem):
            return Outcome(None, INF, least - int(problem.budget)), relaxation
        if found and found.used <= problem.budget and (under is None or found.cost < under.cost):
            under = found
        elif found and problem.budget < found.used < over.used:
            over = found
        elif under or (thrifty.closed and round_ == 0):
            break
        if under:
            rate = max(under.cost - over.cost, 0) / (over.used - under.used)
        else:
            # On dense graphs a prohibitive rate leaves the bound loose, and the plans poor.
            rate = 3 * rate if round_ else over.cost / over.used / 4
        if not deadline.left:
            break
    if under is None:
        return Outcome(None, free.bound, least - int(problem.budget)), relaxation
    best = min(spliced(problem, under, over), under, key=lambda solution: solution.cost)
    return Outcome(best, free.bound), relaxation


def _under_peak(
    problem: Problem, start: Outcome[Solution], relaxation: Relaxation, deadline: Deadline
) -> Searched:
    """Tax the fullest points, each time as far as the solutions so far say that it pays."""
    assert start.best and problem.peak
    best, seen, attempt = start.best, [start.best], relaxation
    for _ in range(_PEAK_ROUNDS):
        tax = next_tax(problem.peak, attempt.tax, seen)
        if tax == attempt.tax or relaxation.bound >= best.cost or not deadline.left:
            break
        attempt = relax(problem, deadline.share(0.4), tax, attempt.dual)
        if attempt.bound > relaxation.bound:
            relaxation = attempt
        found, _ = _under_tax(problem, attempt, deadline)
        if found is None:
            break
        seen.append(found)
        if found.used <= problem.budget and found.cost < best.cost:
            best = found
    return Outcome(best, max(start.bound, relaxation.bound)), relaxation

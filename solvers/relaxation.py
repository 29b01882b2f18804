"""Raise a ceiling over a bound, until the best plan among its survivors is under it.

That plan is the optimum. While there is none, the ceiling itself is a better bound.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from math import ceil
from typing import Generic, Protocol, TypeVar

from xeplan.solvers.bound import Dual
from xeplan.solvers.certificate import Pruning
from xeplan.solvers.deadline import Deadline, OutOfTime
from xeplan.solvers.problem import INF, Indices, Problem, Tax

_FIRST_SLACK = 16


class _Priced(Protocol):
    @property
    def cost(self) -> float: ...


Found = TypeVar("Found", bound=_Priced)


@dataclass(frozen=True)
class Outcome(Generic[Found]):
    """What a search believes. Only `proof` can confirm it."""

    best: Found | None
    # No solution costs less. Infinite if there is none.
    bound: float
    # If solutions were found, but none within the budget: the least by which one exceeds it.
    excess: int = 0

    @property
    def closed(self) -> bool:
        return self.bound >= (self.best.cost if self.best else INF)


@dataclass(frozen=True)
class Relaxation:
    """A converged bound on a problem under `tax`, of which a plan gets `rebate` back."""

    dual: Dual
    tax: Tax = field(default_factory=Tax)
    rebate: float = 0.0
    _last: dict[float, tuple[Pruning, bool]] = field(default_factory=dict)

    @property
    def bound(self) -> float:
        value = self.dual.value
        return value if value == INF else ceil(value - self.rebate - self.dual.tolerance)

    def prune(self, ceiling: float, deadline: Deadline) -> tuple[Pruning, bool]:
        """Also says whether every candidate survives that can be in any plan at all."""
        if ceiling not in self._last:
            rounds, everything = self.dual.prune(ceiling + self.rebate, deadline)
            self._last.clear()
            self._last[ceiling] = Pruning(ceiling, self.tax, rounds), everything
        return self._last[ceiling]


def relax(
    problem: Problem,
    deadline: Deadline,
    tax: Tax | None = None,
    start: Dual | None = None,
    goal: float = INF,
) -> Relaxation:
    """`start` holds the messages of the same problem under another tax. It stops at `goal`."""
    tax = tax or Tax()
    dual = start.restarted(problem.taxed(tax)) if start else Dual(problem.taxed(tax))
    dual.converge(deadline.share(0.5), goal + problem.rebate(tax))
    return Relaxation(dual, tax, problem.rebate(tax))


# From survivors and a ceiling to their best plan, and whether that is all there is to say.
Exact = Callable[[list[Indices], float], tuple[Found | None, bool]]


def widen(
    relaxation: Relaxation,
    start: Outcome[Found],
    exact: Exact[Found],
    deadline: Deadline,
    rounds: int | None = None,
) -> Outcome[Found]:
    """With `rounds`, any solution will do after that many ceilings."""
    outcome, slack = Outcome(start.best, max(start.bound, relaxation.bound)), 0.0
    for round_ in count():
        best = outcome.best
        if (
            outcome.closed
            or not deadline.left
            or (best and rounds is not None and round_ >= rounds)
        ):
            break
        cheaper = best.cost - 1 if best else INF
        ceiling = min(outcome.bound + slack, cheaper)
        try:
            pruning, everything = relaxation.prune(ceiling, deadline)
        except OutOfTime:
            break
        ceiling = cheaper if everything else ceiling
        found, settled = None, True
        if pruning.survivors is not None:
            found, settled = exact(pruning.survivors, ceiling)
        if found and found.cost <= cheaper:
            best = found
        if not settled:
            return Outcome(best, outcome.bound)
        outcome = Outcome(best, min(best.cost if best else INF, ceiling + 1))
        slack = max(4 * slack, _FIRST_SLACK, relaxation.bound // 4096)
    return outcome

"""Choose the tax on a peak: one step of Frank and Wolfe's method on the Lagrangian dual."""

from __future__ import annotations

from math import floor

import numpy as np

from xeplan.solvers.problem import TAX_UNIT, Peak, Solution, Tax

_STEPS = np.linspace(1, 0, 257)


def next_tax(peak: Peak, tax: Tax, seen: list[Solution]) -> Tax:
    """Move towards the full rate on the last solution's dearest point, or towards no tax.

    It goes to where the cheapest of the solutions seen, with that tax, is dearest.
    """
    point, overflow = peak.worst(seen[-1].choice)
    now, goal = np.zeros(len(peak.rates)), np.zeros(len(peak.rates))
    for at, rate in tax.points:
        now[at] = rate
    if overflow:
        goal[point] = peak.rates[point]
    excess = np.array([peak.loads(solution.choice) - peak.room for solution in seen])
    base = np.array([s.cost - s.overflow + tax.budget * s.used for s in seen])
    along = (base + excess @ now)[:, None] + np.outer(excess @ (goal - now), _STEPS)
    rates = now + _STEPS[along.min(axis=0).argmax()] * (goal - now)
    points = ((int(at), floor(rates[at] / TAX_UNIT) * TAX_UNIT) for at in np.flatnonzero(rates))
    return Tax(tax.budget, tuple(points))

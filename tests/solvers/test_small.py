"""Small formulas share a context, and their answers are those of enumeration all the same."""

import random
from dataclasses import replace

import numpy as np
import pytest

from tests.support.problems import ample, crowded, optimum, plans, problem
from xeplan.solvers import certificate, small
from xeplan.solvers.choice import Chooser
from xeplan.solvers.clauses import RuleFormulas
from xeplan.solvers.deadline import Deadline, OutOfTime
from xeplan.solvers.optimise import minimise
from xeplan.solvers.problem import INF

SEEDS = range(24)


def all_rows(one):
    return [np.arange(len(costs)) for costs in one.costs]


@pytest.mark.parametrize("conflicts", [200, 0])
def test_the_first_choice_under_a_ceiling_is_the_first_of_all(conflicts, monkeypatch):
    monkeypatch.setattr(small, "_UNWATCHED_CONFLICTS", conflicts)
    for seed in SEEDS:
        one = problem(seed, budgeted=seed % 2)
        costs = {choice: cost for choice, cost in plans(one).items() if cost < INF}
        if costs:
            ceiling = random.Random(seed).choice(sorted(costs.values()))
            first = min(choice for choice, cost in costs.items() if cost <= ceiling)
            assert small.first_choice(one, all_rows(one), ceiling, ample()) == first, seed


@pytest.mark.parametrize("make", [problem, crowded])
def test_only_the_optimum_is_confirmed(make):
    confirmed = 0
    for seed in SEEDS:
        one = make(seed)
        best = minimise(one, Chooser(), ample())[0].best
        for more in (-1, 0, 1) if best else ():
            claimed = replace(best, cost=optimum(one) + more)
            found = small.refute_cheaper(one, all_rows(one), claimed, RuleFormulas(), ample())
            # With one point of the peak it can confirm too little, which is still a bound.
            assert found is None or found.limit < optimum(one), seed
            confirmed += bool(found) and more == 0
            assert one.peak or bool(found) == (more == 0), seed
    assert confirmed > len(SEEDS) // 4


def test_without_time_nothing_is_pruned_checked_or_confirmed():
    one = next(one for one in map(problem, SEEDS) if optimum(one) < INF)
    outcome, relaxation = minimise(one, Chooser(), ample())
    with pytest.raises(OutOfTime):
        relaxation.prune(outcome.best.cost + 7, Deadline(0))
    pruning, _ = relaxation.prune(outcome.best.cost, ample())
    with pytest.raises(OutOfTime):
        certificate.check(one, pruning, Deadline(0))
    keep = pruning.survivors
    assert small.refute_cheaper(one, keep, outcome.best, RuleFormulas(), Deadline(0)) is None

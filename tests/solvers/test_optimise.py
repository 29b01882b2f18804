"""The whole minimisation against enumeration, with and without the time and room to finish."""

from dataclasses import replace

import pytest

from tests.support.problems import (
    Countdown,
    ample,
    assert_genuine,
    crowded,
    optimum,
    plans,
    problem,
)
from xeplan.solvers import choice, eliminate
from xeplan.solvers.choice import Chooser
from xeplan.solvers.optimise import minimise
from xeplan.solvers.problem import INF

SEEDS = range(30)


def assert_honest(one, outcome, seed):
    assert outcome.bound <= optimum(one), seed
    if outcome.best:
        assert_genuine(one, outcome.best)
    if outcome.closed:
        assert (outcome.best.cost if outcome.best else INF) == optimum(one), seed


@pytest.mark.parametrize("make", [problem, lambda seed: problem(seed, True), crowded])
def test_the_optimum_is_found(make):
    for seed in SEEDS:
        one = make(seed)
        outcome, relaxation = minimise(one, Chooser(), ample())
        assert outcome.closed, seed
        assert_honest(one, outcome, seed)
        if outcome.best:
            # The planner goes on pruning with this relaxation.
            ceiling = outcome.best.cost * 1.2
            keep = relaxation.prune(ceiling, ample())[0].survivors
            for plan in (plan for plan, cost in plans(one).items() if cost <= ceiling):
                assert all(row in rows for row, rows in zip(plan, keep, strict=True)), seed


@pytest.mark.parametrize("budgeted", [False, True])
def test_a_deadline_at_any_moment_proves_nothing_false(budgeted):
    unproven = 0
    for seed in SEEDS:
        one = problem(seed, budgeted)
        for looks in (0, 1 + seed % 5, 6 + seed % 30):
            outcome, _ = minimise(one, Chooser(), Countdown(looks))
            assert_honest(one, outcome, seed)
            unproven += not outcome.closed
    assert unproven > len(SEEDS) / 3


def test_giving_up_on_size_proves_nothing_false(monkeypatch):
    monkeypatch.setattr(eliminate, "_MOST_CELLS", 4)
    monkeypatch.setattr(choice, "_MOST_CANDIDATES", 3)
    unproven = 0
    for seed in SEEDS:
        one = problem(seed, seed % 2 == 0)
        outcome, _ = minimise(one, Chooser(), ample())
        assert_honest(one, outcome, seed)
        unproven += not outcome.closed
    assert unproven > len(SEEDS) / 6


def test_a_budget_that_nothing_fits_is_said_to_be_exceeded():
    exceeded = 0
    for seed in range(60):
        one = problem(seed, True)
        outcome, _ = minimise(one, Chooser(), ample())
        if outcome.best or optimum(problem(seed)) == INF:
            assert not outcome.excess, seed
        else:
            assert optimum(replace(one, budget=one.budget + outcome.excess)) < INF, seed
            exceeded += 1
    assert exceeded >= 3

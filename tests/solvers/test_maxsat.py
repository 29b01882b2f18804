"""Z3's choice against enumeration."""

import pytest

from tests.support.problems import Countdown, ample, assert_genuine, optimum, problem, some_rows
from xeplan.solvers import maxsat
from xeplan.solvers.problem import INF

SEEDS = range(30)


@pytest.mark.parametrize("budgeted", [False, True])
def test_it_proves_the_cheapest_choice_among_those_kept(budgeted, monkeypatch):
    monkeypatch.setattr(maxsat, "_BATCH_NODES", 1)
    for seed in SEEDS:
        one = problem(seed, budgeted)
        keep = some_rows(one, seed)
        solution, proven = maxsat.choose(one, keep, ample())
        assert proven, seed
        assert (solution.cost if solution else INF) == optimum(one, keep), seed
        if solution:
            assert_genuine(one, solution)


def test_without_time_it_claims_nothing_false():
    for seed in SEEDS:
        one = problem(seed, True)
        keep = some_rows(one, seed)
        solution, proven = maxsat.choose(one, keep, Countdown(0))
        assert not proven or (solution.cost if solution else INF) == optimum(one, keep), seed


def test_too_large_an_instance_is_left_unproven(monkeypatch):
    monkeypatch.setattr(maxsat, "_MOST_PAIRS", 0)
    one = problem(0, True)
    assert maxsat.choose(one, some_rows(one, 0), ample()) == (None, False)

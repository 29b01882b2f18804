"""Bucket elimination against enumeration."""

import numpy as np

from tests.support.problems import Countdown, ample, optimum, plans, problem, some_rows
from xeplan.solvers import eliminate as module
from xeplan.solvers.eliminate import eliminate

SEEDS = range(120)


def test_it_finds_the_cheapest_choice_among_those_kept():
    for seed in SEEDS:
        one = problem(seed)
        for keep in (some_rows(one, seed), [np.arange(len(costs)) for costs in one.costs]):
            choice = eliminate(one, keep, ample())
            assert all(row in rows for row, rows in zip(choice, keep, strict=True)), seed
            assert plans(one)[choice] == optimum(one, keep), seed


def test_it_gives_no_answer_when_time_or_memory_runs_out(monkeypatch):
    one = problem(0)
    keep = [np.arange(len(costs)) for costs in one.costs]
    assert eliminate(one, keep, Countdown(1)) is None
    monkeypatch.setattr(module, "_MOST_CELLS", 1)
    assert eliminate(one, keep, ample()) is None

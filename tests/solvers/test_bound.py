"""The dual against enumeration: it is a bound, and pruning with it loses no plan."""

from functools import cache

import numpy as np
import pytest

from tests.support.problems import Countdown, ample, chain, optimum, plans, problem, ways
from xeplan.solvers.bound import Dual
from xeplan.solvers.problem import INF, Tax

SEEDS = range(60)


@cache
def converged(one, sweeps=12):
    dual = Dual(one)
    dual.converge(Countdown(sweeps - 1))
    return dual


def test_the_sample_is_hard():
    sample = [problem(seed) for seed in SEEDS]
    links = [link for one in sample for link in one.links]
    assert {len(link.users) for link in links} == {1, 2, 3, 4, 5, 6}
    assert sum(len({n for n, _ in link.terminals}) < len(link.terminals) for link in links) > 50
    assert sum(link.price.repeats for link in links) > 50
    assert sum(optimum(one) == INF for one in sample) >= 3
    assert sum(converged(one).value < optimum(one) - 1 < INF for one in sample) >= 10


def test_messages_and_tables_follow_the_definition_of_a_price():
    rng = np.random.default_rng(0)
    for price in (link.price for seed in SEEDS for link in problem(seed).links):
        keys = np.arange(len(price.leave))
        both = np.array([[ways(price, s, t) for t in keys] for s in keys])
        assert np.array_equal(np.stack(price.table(keys, keys), axis=2), both)
        assert np.array_equal([[price.of(s, t) for t in keys] for s in keys], both)
        held, least = rng.choice([-7, 0, 3, 20, INF], len(keys)), both.min(axis=2)
        assert np.array_equal(price.forward(held), (least + held[:, None]).min(axis=0))
        assert np.array_equal(price.backward(held), (least + held).min(axis=1))


@pytest.mark.parametrize("sweeps", [1, 2, 12])
def test_no_plan_costs_less_than_the_bound_plus_a_reduced_cost(sweeps):
    for seed in SEEDS:
        one = problem(seed)
        dual = converged(one, sweeps)
        if dual.value == INF:
            assert optimum(one) == INF, seed
            continue
        reduced = dual.all_reduced_costs()
        for choice, cost in plans(one).items():
            extra = max(0, *(reduced[node][row] for node, row in enumerate(choice)))
            assert dual.value + extra - dual.tolerance <= cost, seed


@pytest.mark.parametrize("sweeps", [1, 2, 3])
def test_the_guess_on_a_chain_is_the_optimum_whichever_way_the_last_sweep_ran(sweeps):
    for seed in SEEDS:
        one = chain(seed)
        if optimum(one) < INF:
            assert one.evaluate(converged(one, sweeps).decode()).cost == optimum(one), seed


def test_survivors_keep_every_plan_under_the_ceiling():
    pruned = 0
    for seed in SEEDS:
        one = problem(seed)
        dual, costs = converged(one), sorted({c for c in plans(one).values() if c < INF})
        for ceiling in (0, *costs[:3], *costs[-1:]):
            rounds, everything = dual.prune(ceiling, ample())
            keep = rounds[-1].survivors
            for choice, cost in plans(one).items():
                kept = keep and all(row in rows for row, rows in zip(choice, keep, strict=True))
                assert kept or cost == INF or (cost > ceiling and not everything), seed
            pruned += bool(keep) and not everything
    assert pruned > len(SEEDS) / 2


def test_a_restarted_dual_bounds_the_new_problem():
    for seed in SEEDS:
        high, low = problem(seed).taxed(Tax(9)), problem(seed).taxed(Tax(0.75))
        dual = converged(high, 3).restarted(low)
        dual.converge(Countdown(0))
        assert dual.value == optimum(low) or dual.value - dual.tolerance <= optimum(low), seed

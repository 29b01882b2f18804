"""Budgets that bind."""

from dataclasses import replace

from tests.support.problems import assert_genuine, choices, optimum, outcomes, plans, problem
from xeplan.solvers.budget import dearest, spliced
from xeplan.solvers.problem import INF

SEEDS = range(60)


def test_the_sample_has_budgets_that_raise_the_cost_and_that_leave_no_plan():
    pairs = [(optimum(problem(seed)), optimum(problem(seed, True))) for seed in range(60)]
    assert sum(free < tight < INF for free, tight in pairs) >= 15
    assert sum(free < tight == INF for free, tight in pairs) >= 3


def test_no_plan_draws_between_the_usable_budget_and_the_real_one():
    lowered = 0
    for seed in SEEDS:
        one = problem(seed, True)
        usable = one.usable_budget
        lowered += usable < one.budget
        for choice in choices(one):
            assert not any(usable < used <= one.budget for used in outcomes(one, choice)), seed
    assert lowered


def test_a_splice_fits_and_is_no_worse_than_the_thrifty_plan():
    improved = 0
    for seed in SEEDS:
        one, costs = problem(seed, True), plans(problem(seed))
        over = one.evaluate(min(costs, key=costs.get))
        thrifty = (one.evaluate(choice, frozenset()) for choice in costs)
        under = next((s for s in thrifty if s.cost < INF and s.used <= one.budget), None)
        if under:
            mixed = spliced(one, under, over)
            assert_genuine(one, mixed)
            assert optimum(one) <= mixed.cost <= under.cost, seed
            improved += mixed.cost < under.cost
            assert spliced(replace(one, budget=1000), under, over).cost == over.cost, seed
    assert improved


def test_no_plan_costs_more_than_the_dearest():
    for seed in SEEDS:
        one = problem(seed, True)
        costs = (cost for choice in choices(one) for cost in outcomes(one, choice).values())
        assert all(cost <= dearest(one) for cost in costs if cost < INF), seed

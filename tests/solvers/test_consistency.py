"""Arc consistency names only nodes that really have no plan among themselves."""

from dataclasses import replace

import numpy as np

from tests.support.problems import ample, optimum, problem
from xeplan.solvers.consistency import wiped_out
from xeplan.solvers.problem import INF, Problem

SEEDS = range(200)


def among(one, nodes):
    links = [
        replace(link, users=tuple(user for user in link.users if user.node in nodes))
        for link in one.links
        if link.source.node in nodes
    ]
    return Problem([c if n in nodes else np.zeros(len(c)) for n, c in enumerate(one.costs)], links)


def test_the_named_nodes_have_no_plan_by_themselves():
    named = [(seed, nodes) for seed in SEEDS if (nodes := wiped_out(problem(seed), ample()))]
    assert len(named) >= 10
    assert any(len(nodes) < len(problem(seed).costs) for seed, nodes in named)
    for seed, nodes in named:
        assert optimum(among(problem(seed), nodes)) == INF, seed

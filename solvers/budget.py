"""Spending a budget that binds: what a Lagrangian bound may assume, and a plan that fills it."""

from math import gcd

import networkx as nx
import numpy as np

from xeplan.solvers.problem import INF, Costs, Problem, Solution


def usable_budget(problem: Problem) -> float:
    """Whatever is drawn is a multiple of every size's common divisor."""
    sizes = {int(size) for draws in problem.draws.values() for size in np.unique(draws)}
    unit = gcd(*sizes, *(link.size for link in problem.links)) or 1
    return problem.budget // unit * unit


def dearest(problem: Problem) -> float:
    """No solution costs more, so a bound above this proves that there is none."""

    def most(*tables: Costs) -> float:
        return sum(float(costs.max(initial=0.0, where=costs < INF)) for costs in tables)

    prices = {link.price for link in problem.links}
    each = {p: most(p.listed, p.leave, p.enter, p.again) for p in prices}
    return most(*problem.costs) + sum(each[link.price] * len(link.users) for link in problem.links)


def spliced(problem: Problem, under: Solution, over: Solution) -> Solution:
    """The thrifty solution, with as many of the overdrawn one's savings as the budget pays for.

    The places where the two differ are independent of each other, which makes this a knapsack.
    """
    differ = {node for node, row in enumerate(under.choice) if row != over.choice[node]}
    parts = nx.utils.UnionFind(("node", node) for node in differ)
    rerouted = {link for link, _ in under.far ^ over.far}
    for number, link in enumerate(problem.links):
        touched = [("node", node) for node, _ in link.terminals if node in differ]
        if touched or number in rerouted:
            parts.union(("link", number), *touched)
    room = int(problem.budget) - under.drawn
    best: dict[int, tuple[float, frozenset[tuple[str, int]]]] = {0: (0.0, frozenset())}
    for part in sorted(sorted(part) for part in parts.to_sets()):
        (cost, drawn), (old_cost, old_drawn) = (_share(problem, s, part) for s in (over, under))
        for used, (saved, taken) in list(best.items()):
            total, gain = used + drawn - old_drawn, saved + old_cost - cost
            if total <= room and gain > best.get(total, (0.0,))[0]:
                best[total] = (gain, taken.union(part))
    taken = max(best.values(), key=lambda entry: entry[0])[1]
    choice = tuple(
        over.choice[node] if ("node", node) in taken else row
        for node, row in enumerate(under.choice)
    )
    far = {way for way in under.far if ("link", way[0]) not in taken}
    far |= {way for way in over.far if ("link", way[0]) in taken}
    return problem.evaluate(choice, frozenset(far))


def _share(problem: Problem, solution: Solution, part: list[tuple[str, int]]) -> tuple[float, int]:
    nodes, links = ([at for kind, at in part if kind == wanted] for wanted in ("node", "link"))
    share = problem.evaluate(solution.choice, solution.far, nodes, links)
    return share.cost, share.drawn

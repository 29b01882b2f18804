"""Spending a budget that binds: when there is no plan, and a plan that fills it."""

import networkx as nx

from xeplan.solvers.problem import INF, Costs, Problem, Solution


def dearest(problem: Problem) -> float:
    """No solution costs more, so a bound above this proves that there is none."""

    def most(*tables: Costs) -> float:
        return sum(float(costs.max(initial=0.0, where=costs < INF)) for costs in tables)

    prices = {link.price for link in problem.links}
    each = {p: most(p.listed, p.leave, p.enter, p.remake) for p in prices}
    total = problem.fixed + most(*problem.costs)
    total += sum(each[x.price] * len(x.users) for x in problem.links)
    if problem.peak:
        total += most(problem.peak.rates) * most(*(span.sizes for span in problem.peak.spans))
    return total


def spliced(problem: Problem, under: Solution, over: Solution) -> Solution:
    """The thrifty solution, with as many of the overdrawn one's savings as the budget pays for.

    The places where the two differ are independent of each other, which makes this a knapsack.
    """
    differ = {node for node, row in enumerate(under.choice) if row != over.choice[node]}
    parts = nx.utils.UnionFind(("node", node) for node in differ)
    rerouted = {link for link, _ in under.hub ^ over.hub}
    for number, link in enumerate(problem.links):
        touched = [("node", node) for node, _ in link.terminals if node in differ]
        if touched or number in rerouted:
            parts.union(("link", number), *touched)
    room = int(problem.budget) - under.used
    best: dict[int, tuple[float, frozenset[tuple[str, int]]]] = {0: (0.0, frozenset())}
    for part in sorted(sorted(part) for part in parts.to_sets()):
        (cost, used), (old_cost, old_used) = (_share(problem, s, part) for s in (over, under))
        for spent, (saved, taken) in list(best.items()):
            total, gain = spent + used - old_used, saved + old_cost - cost
            if total <= room and gain > best.get(total, (0.0,))[0]:
                best[total] = (gain, taken.union(part))
    taken = max(best.values(), key=lambda entry: entry[0])[1]
    choice = tuple(
        over.choice[node] if ("node", node) in taken else row
        for node, row in enumerate(under.choice)
    )
    hub = {way for way in under.hub if ("link", way[0]) not in taken}
    hub |= {way for way in over.hub if ("link", way[0]) in taken}
    return problem.evaluate(choice, frozenset(hub))


def _share(problem: Problem, solution: Solution, part: list[tuple[str, int]]) -> tuple[float, int]:
    nodes, links = ([at for kind, at in part if kind == wanted] for wanted in ("node", "link"))
    share = problem.evaluate(solution.choice, solution.hub, nodes, links)
    return share.cost, share.used

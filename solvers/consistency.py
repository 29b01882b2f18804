"""Where a problem without a solution goes wrong, by arc consistency.

It only narrows down where to look for a conflict, so that Z3 gets a small formula.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import INF, Problem


def wiped_out(problem: Problem, deadline: Deadline) -> set[int] | None:
    """A few nodes whose links alone leave one without a candidate; None if none is seen."""
    nodes = _propagate(problem, set(range(len(problem.costs)))) if deadline.left else None
    for node in sorted(nodes or ()):
        if nodes and node in nodes and deadline.left:
            nodes = _propagate(problem, nodes - {node}) or nodes
    return nodes


def _propagate(problem: Problem, nodes: set[int]) -> set[int] | None:
    """Prune in waves, so that the first node to run out has the shortest chain of causes."""
    arcs = defaultdict(list)
    for link in problem.links:
        for user in link.users:
            if link.source.node in nodes and user.node in nodes:
                arcs[link.source.node].append((link.price, link.source, user, True))
                arcs[user.node].append((link.price, user, link.source, False))
    alive = {node: problem.costs[node] < INF for node in nodes}
    causes: dict[int, frozenset[int]] = {node: frozenset([node]) for node in nodes}
    wave = sorted(nodes)
    while wave:
        before = {node: (alive[node], causes[node]) for node in wave}
        changed = set()
        for node, (left, why) in before.items():
            for price, start, end, forward in arcs[node]:
                shown = np.full(len(price.leave if forward else price.enter), INF)
                shown[start.keys[left]] = 0
                reached = (price.forward(shown) if forward else price.backward(shown)) < INF
                kept = alive[end.node] & reached[end.keys]
                if kept.sum() < alive[end.node].sum():
                    alive[end.node], causes[end.node] = kept, causes[end.node] | why
                    changed.add(end.node)
                    if not kept.any():
                        return set(causes[end.node])
        wave = sorted(changed)
    return None

"""The exact optimum over few candidates, by bucket elimination.

It finishes the proofs that the bound leaves open, as long as the graph is narrow.
"""

import heapq
from math import prod

import numpy as np

from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import Costs, Indices, Link, Problem

_MOST_CELLS = 8_000_000
_Table = tuple[tuple[int, ...], Costs]


def eliminate(problem: Problem, keep: list[Indices], deadline: Deadline) -> tuple[int, ...] | None:
    """The cheapest choice among `keep`, ignoring the budget; None if the tables are too large."""
    sizes = [len(candidates) for candidates in keep]
    scopes = [
        tuple(sorted({node for node, _ in link.terminals if sizes[node] > 1}))
        for link in problem.links
    ]
    order = _order(scopes, sizes)
    if order is None:
        return None
    turn = {node: at for at, node in enumerate(order)}
    links: dict[int, list[tuple[Link, tuple[int, ...]]]] = {node: [] for node in order}
    for link, scope in zip(problem.links, scopes, strict=True):
        if scope:
            links[min(scope, key=turn.__getitem__)].append((link, scope))
    passed: dict[int, list[_Table]] = {node: [] for node in order}
    best: list[tuple[int, tuple[int, ...], Indices]] = []
    for node in order:
        if not deadline.left:
            return None
        tables = [((node,), problem.costs[node][keep[node]]), *passed.pop(node)]
        tables += [(scope, _link_table(link, scope, keep)) for link, scope in links[node]]
        scope = tuple(sorted({n for nodes, _ in tables for n in nodes}))
        total = np.zeros([sizes[n] for n in scope])
        for nodes, table in tables:
            total += table.reshape([sizes[n] if n in nodes else 1 for n in scope])
        axis, rest = scope.index(node), tuple(n for n in scope if n != node)
        best.append((node, rest, total.argmin(axis).astype(np.min_scalar_type(sizes[node]))))
        if rest:
            passed[min(rest, key=turn.__getitem__)].append((rest, total.min(axis)))
    chosen = [0] * len(keep)
    for node, rest, answers in reversed(best):
        chosen[node] = int(answers[tuple(chosen[n] for n in rest)])
    return tuple(int(candidates[at]) for candidates, at in zip(keep, chosen, strict=True))


def _order(scopes: list[tuple[int, ...]], sizes: list[int]) -> list[int] | None:
    """Smallest table first."""
    around = {node: {node} for node, size in enumerate(sizes) if size > 1}
    for scope in scopes:
        for node in scope:
            around[node].update(scope)

    def cells(node: int) -> int:
        return prod(sizes[n] for n in around[node])

    heap, order = sorted((cells(node), node) for node in around), []
    while heap:
        size, node = heapq.heappop(heap)
        if node not in around or size != cells(node):
            continue
        if size > _MOST_CELLS:
            return None
        order.append(node)
        others = around.pop(node) - {node}
        for other in others:
            around[other] = (around[other] | others) - {node}
            heapq.heappush(heap, (cells(other), other))
    return order


def _link_table(link: Link, scope: tuple[int, ...], keep: list[Indices]) -> Costs:
    shown = [
        keys[keep[node]].reshape([-1 if n == node else 1 for n in scope])
        for node, keys in link.terminals
    ]
    sources, targets = np.unique(shown[0]), np.unique(np.concatenate(shown[1:], axis=None))
    price = np.minimum(*link.price.table(sources, targets))
    source = np.searchsorted(sources, shown[0])
    total = np.zeros([len(keep[n]) for n in scope])
    for at, keys in enumerate(shown[1:], 1):
        cost = price[source, np.searchsorted(targets, keys)]
        for earlier in shown[1:at]:
            cost = np.where(keys == earlier, 0.0, cost)
        total += cost
    return total

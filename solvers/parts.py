"""Cut a problem that is too large for one formula at its narrow points.

A link goes with its source. A user in another part is stood in for by a copy, which pays the
link's multiplier where the user itself gets it back. So whatever the multipliers, the parts of a
plan add up to its cost, and the parts' least costs add up to a bound.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from xeplan.solvers.certificate import Moved
from xeplan.solvers.problem import TAX_UNIT, Costs, Indices, Link, Price, Problem, Terminal

# A part counts its costs in units this many times smaller, so that multipliers are integers.
SCALE = round(1 / TAX_UNIT)


@dataclass(frozen=True)
class Part:
    problem: Problem
    # The node of the whole that each node is, or is a copy of.
    nodes: list[int]


def cuts(problem: Problem, keep: list[Indices], size: int) -> list[range]:
    """Runs of about `size` nodes that have a choice, which end where the fewest links cross."""
    change = np.zeros(len(keep) + 1, np.int64)
    for link in problem.links:
        for node, _ in link.users:
            if len(keep[node]) > 1:
                first, last = sorted((node, link.source.node))
                change[first + 1] += 1
                change[last + 1] -= 1
    crossing = np.cumsum(change)
    open_nodes = np.flatnonzero([len(rows) > 1 for rows in keep])
    starts, at = [0], 0
    while len(open_nodes) - at > size * 3 // 2:
        window = open_nodes[at + size // 2 + 1 : at + size + 1][::-1]
        starts.append(int(window[crossing[window].argmin()]))
        at = int(np.searchsorted(open_nodes, starts[-1]))
    return [range(start, end) for start, end in zip(starts, [*starts[1:], len(keep)], strict=True)]


def parts(problem: Problem, runs: list[range], multipliers: list[Moved]) -> Iterator[Part]:
    """`problem` has no budget and no peak."""
    moved = {
        (number, user): np.rint(np.where(np.isfinite(amount), amount, 0) * SCALE)
        for number, users, amounts in multipliers
        for user, amount in zip(users, amounts[1:], strict=True)
    }
    starts = [run.start for run in runs]
    links: list[list[int]] = [[] for _ in runs]
    refunds: dict[int, Costs] = {}
    for number, link in enumerate(problem.links):
        home = bisect_right(starts, link.source.node) - 1
        links[home].append(number)
        for user, (node, keys) in enumerate(link.users):
            if node not in runs[home]:
                refunds[node] = refunds.get(node, 0.0) + moved[number, user][keys]
    prices = {price: _scaled(price) for price in {link.price for link in problem.links}}
    for run, numbers in zip(runs, links, strict=True):
        nodes, own = list(run), []
        costs = [problem.costs[node] * SCALE - refunds.get(node, 0.0) for node in run]
        for number in numbers:
            link, users = problem.links[number], []
            for user, (node, keys) in enumerate(link.users):
                users.append(Terminal(node - run.start if node in run else len(nodes), keys))
                if node not in run:
                    nodes.append(node)
                    costs.append(moved[number, user][keys])
            source = Terminal(link.source.node - run.start, link.source.keys)
            own.append(Link(prices[link.price], source, tuple(users)))
        yield Part(_problem(problem, nodes, costs, own), nodes)


def around(problem: Problem, run: range, links: list[int]) -> Part:
    """The run with these links, and the other nodes that they reach."""
    number = {node: at for at, node in enumerate(run)}
    own = []
    for link in (problem.links[at] for at in links):
        source, *users = (
            Terminal(number.setdefault(node, len(number)), keys) for node, keys in link.terminals
        )
        own.append(Link(link.price, source, tuple(users), link.size))
    costs = [problem.costs[node] for node in number]
    return Part(_problem(problem, list(number), costs, own), list(number))


def _problem(whole: Problem, nodes: list[int], costs: list[Costs], links: list[Link]) -> Problem:
    rules = [whole.rules[node] for node in nodes] if whole.rules else ()
    names = [whole.names[node] for node in nodes] if whole.names else ()
    return Problem(costs, links, rules=rules, names=names)


def _scaled(price: Price) -> Price:
    fields = ("listed", "leave", "enter", "remake")
    return replace(price, **{name: getattr(price, name) * SCALE for name in fields})

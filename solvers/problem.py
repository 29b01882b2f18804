"""The optimisation problem, in the abstract: choose one candidate for each node.

A node's candidate has a cost, and shows a key at each of the node's terminals. A link joins
one source terminal to its users. It costs the sum, over the *distinct* keys that its users
show, of getting that key from the source's: a conversion that users share is paid once.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Costs = NDArray[np.float64]
Indices = NDArray[np.intp]
INF = float("inf")


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(self.end - time.monotonic(), 0.0)

    def share(self, part: float, at_least: float = 0.0) -> Deadline:
        return Deadline(max(self.left * part, at_least))


@dataclass(frozen=True, eq=False)
class Price:
    """The cost of getting each target key from each source key: the least of three ways.

    Listed pairs have their own cost. Any pair from different groups can go the far way, at
    `leave + enter`, which draws on the budget. And the target can be made `again`.
    """

    sources: Indices
    targets: Indices
    listed: Costs
    source_groups: Indices
    target_groups: Indices
    leave: Costs
    enter: Costs
    again: Costs

    @cached_property
    def goes_far(self) -> bool:
        return bool(self.leave.min() + self.enter.min() < INF)

    @cached_property
    def repeats(self) -> bool:
        return bool(self.again.min() < INF)

    @cached_property
    def _into(self) -> tuple[Indices, Costs]:
        return _padded(self.targets, self.sources, self.listed, len(self.enter))

    @cached_property
    def _out_of(self) -> tuple[Indices, Costs]:
        return _padded(self.sources, self.targets, self.listed, len(self.leave))

    def forward(self, source: Costs) -> Costs:
        """For each target key, the least of `source` plus the price."""
        index, cost = self._into
        best: Costs = np.minimum.reduce(source[index] + cost)
        if self.goes_far:
            far = _least_elsewhere(source + self.leave, self.source_groups, self.target_groups)
            np.minimum(best, far + self.enter, out=best)
        if self.repeats:
            np.minimum(best, self.again + source.min(), out=best)
        return best

    def backward(self, target: Costs) -> Costs:
        """For each source key, the least of `target` plus the price."""
        index, cost = self._out_of
        best: Costs = np.minimum.reduce(target[index] + cost)
        if self.goes_far:
            far = _least_elsewhere(target + self.enter, self.target_groups, self.source_groups)
            np.minimum(best, far + self.leave, out=best)
        if self.repeats:
            np.minimum(best, (target + self.again).min(), out=best)
        return best

    def table(self, sources: Indices, targets: Indices) -> tuple[Costs, Costs]:
        """The cost of each pair without the far way, and by the far way."""
        index, cost = self._into
        listed = index[:, targets] == sources[:, None, None]
        near = np.minimum(np.where(listed, cost[:, targets], INF).min(axis=1), self.again[targets])
        apart = self.source_groups[sources, None] != self.target_groups[targets]
        return near, np.where(apart, self.leave[sources, None] + self.enter[targets], INF)

    def of(self, source: int, target: int) -> tuple[float, float]:
        """One entry of `table`."""
        near = min(self._pairs.get((source, target), INF), float(self.again[target]))
        if self.source_groups[source] == self.target_groups[target]:
            return near, INF
        return near, float(self.leave[source] + self.enter[target])

    @cached_property
    def _pairs(self) -> dict[tuple[int, int], float]:
        pairs = zip(self.sources.tolist(), self.targets.tolist(), strict=True)
        return dict(zip(pairs, self.listed.tolist(), strict=True))


def _padded(keys: Indices, others: Indices, costs: Costs, size: int) -> tuple[Indices, Costs]:
    """The pairs of each key as one column of a rectangle, so that a message is two gathers."""
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    row = np.arange(len(keys)) - np.searchsorted(keys, keys)
    index = np.zeros((row.max(initial=0) + 1, size), np.intp)
    cost = np.full(index.shape, INF)
    index[row, keys], cost[row, keys] = others[order], costs[order]
    return index, cost


def _least_elsewhere(costs: Costs, groups: Indices, asking: Indices) -> Costs:
    best = costs.argmin()
    group = groups[best]
    second = np.where(groups == group, INF, costs).min()
    least: Costs = np.where(asking == group, second, costs[best])
    return least


class Terminal(NamedTuple):
    node: int
    # The key that each of the node's candidates shows.
    keys: Indices


@dataclass(frozen=True, eq=False)
class Link:
    price: Price
    source: Terminal
    users: tuple[Terminal, ...]
    # What each trip the far way draws from the budget.
    size: int = 0

    @property
    def terminals(self) -> tuple[Terminal, ...]:
        return (self.source, *self.users)


@dataclass(frozen=True)
class Solution:
    choice: tuple[int, ...]
    # The links and target keys that go the far way.
    far: frozenset[tuple[int, int]]
    cost: float
    drawn: int


@dataclass(frozen=True, eq=False)
class Problem:
    """Costs are integers held in floats, so that infinity can mark what is not allowed."""

    costs: list[Costs]
    links: list[Link]
    # What the candidates of some nodes draw from the budget.
    draws: dict[int, Costs] = field(default_factory=dict)
    budget: float = INF

    def evaluate(
        self,
        choice: tuple[int, ...],
        far: frozenset[tuple[int, int]] | None = None,
        nodes: Sequence[int] | None = None,
        links: Sequence[int] | None = None,
    ) -> Solution:
        """Price a choice, or some nodes and links of it.

        Unless `far` says which, links go the far way where it is cheaper.
        """
        nodes = range(len(choice)) if nodes is None else nodes
        cost = sum(float(self.costs[node][choice[node]]) for node in nodes)
        drawn = sum(int(self.draws[node][choice[node]]) for node in nodes if node in self.draws)
        taken = set()
        for number in range(len(self.links)) if links is None else links:
            link = self.links[number]
            source = int(link.source.keys[choice[link.source.node]])
            for target in {int(keys[choice[node]]) for node, keys in link.users}:
                near, away = link.price.of(source, target)
                if away < near and (far is None or not link.size or (number, target) in far):
                    taken.add((number, target))
                    drawn += link.size
                    near = away
                cost += near
        return Solution(choice, frozenset(taken), cost, drawn)

    def taxed(self, rate: float) -> Problem:
        """The Lagrangian relaxation: no budget, but `rate` to pay on every unit drawn."""
        costs = [
            c + rate * self.draws[n] if n in self.draws else c for n, c in enumerate(self.costs)
        ]
        prices = {(link.price, link.size) for link in self.links}
        taxed = {(p, size): replace(p, enter=p.enter + rate * size) for p, size in prices}
        links = [replace(link, price=taxed[link.price, link.size]) for link in self.links]
        return Problem(costs, links, self.draws)

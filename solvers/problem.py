"""The optimisation problem, in the abstract: choose one candidate for each node.

A node's candidate has a cost, and shows a key at each of the node's terminals. A link joins
one source terminal to its users. It costs the sum, over the *distinct* keys that its users
show, of getting that key from the source's: a conversion that users share is paid once.
All choices share a budget, and pay for the peak of what they hold at one time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import gcd
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xeplan.models.lazy import cached_property
from xeplan.solvers.rows import Rows

Costs = NDArray[np.float64]
Indices = NDArray[np.intp]
INF = float("inf")
# Floats hold multiples of this exactly, and a proof can count in them.
TAX_UNIT = 2.0**-10


@dataclass(frozen=True, eq=False)
class Price:
    """The cost of getting each target key from each source key: the least of three options.

    Pairs that are listed, once each, have their own cost. Any pair from different groups can go
    through a hub, at `leave + enter`, which uses the budget. And the target can be made anew, at
    `remake`.
    """

    sources: Indices
    targets: Indices
    listed: Costs
    source_groups: Indices
    target_groups: Indices
    leave: Costs
    enter: Costs
    remake: Costs

    @cached_property
    def has_hub(self) -> bool:
        return _any_finite(self.leave) and _any_finite(self.enter)

    @cached_property
    def repeats(self) -> bool:
        return _any_finite(self.remake)

    def forward(self, source: Costs) -> Costs:
        """For each target key, the least of `source` plus the price."""
        best = least_by_key(source[self.sources] + self.listed, self.targets, len(self.enter))
        if self.has_hub:
            hub = _least_elsewhere(source + self.leave, self.source_groups, self.target_groups)
            np.minimum(best, hub + self.enter, out=best)
        if self.repeats:
            np.minimum(best, self.remake + source[source.argmin()], out=best)
        return best

    def backward(self, target: Costs) -> Costs:
        """For each source key, the least of `target` plus the price."""
        best = least_by_key(target[self.targets] + self.listed, self.sources, len(self.leave))
        if self.has_hub:
            hub = _least_elsewhere(target + self.enter, self.target_groups, self.source_groups)
            np.minimum(best, hub + self.leave, out=best)
        if self.repeats:
            np.minimum(best, np.minimum.reduce(target + self.remake), out=best)
        return best

    def line(self, key: int, forward: bool) -> Costs:
        """The price from one source key to each target key, or else to one from each."""
        if (key, forward) not in self._lines:
            only = np.full(len(self.leave if forward else self.enter), INF)
            only[key] = 0
            self._lines[key, forward] = self.forward(only) if forward else self.backward(only)
        return self._lines[key, forward]

    @cached_property
    def _lines(self) -> dict[tuple[int, bool], Costs]:
        return {}

    def table(self, sources: Indices, targets: Indices) -> tuple[Costs, Costs]:
        """The cost of each pair without the hub, and through it. No key is given twice."""
        rows = _positions(sources, len(self.leave))[self.sources]
        columns = _positions(targets, len(self.enter))[self.targets]
        asked = (rows >= 0) & (columns >= 0)
        near = np.full((len(sources), len(targets)), INF)
        near[rows[asked], columns[asked]] = self.listed[asked]
        near = np.minimum(near, self.remake[targets])
        apart = self.source_groups[sources, None] != self.target_groups[targets]
        return near, np.where(apart, self.leave[sources, None] + self.enter[targets], INF)

    def of(self, source: int, target: int) -> tuple[float, float]:
        """One entry of `table`."""
        if (source, target) not in self._entries:
            near, away = min(self.pair(source, target), self.remake.item(target)), INF
            if self.source_groups[source] != self.target_groups[target]:
                away = self.leave.item(source) + self.enter.item(target)
            self._entries[source, target] = near, away
        return self._entries[source, target]

    @cached_property
    def _entries(self) -> dict[tuple[int, int], tuple[float, float]]:
        return {}

    def pair(self, source: int, target: int) -> float:
        found = ((self.sources == source) & (self.targets == target)).nonzero()[0]
        return float(self.listed[found[0]]) if len(found) else INF


def _any_finite(costs: Costs) -> bool:
    return len(costs) > 0 and costs.item(costs.argmin()) < INF


def least_by_key(costs: Costs, keys: Indices, size: int) -> Costs:
    least = np.empty(size)
    least.fill(INF)
    np.minimum.at(least, keys, costs)
    return least


def _positions(keys: Indices, size: int) -> Indices:
    """Where each of `size` keys stands in `keys`, or -1."""
    positions = np.full(size, -1)
    positions[keys] = np.arange(len(keys))
    return positions


def _least_elsewhere(costs: Costs, groups: Indices, asking: Indices) -> Costs:
    best = costs.argmin()
    group = groups[best]
    others = np.where(groups == group, INF, costs)
    least: Costs = np.where(asking == group, others[others.argmin()], costs[best])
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
    # How much of the budget each trip through the hub uses.
    size: int = 0

    @property
    def terminals(self) -> tuple[Terminal, ...]:
        return (self.source, *self.users)


class Span(NamedTuple):
    """Something that a node holds from one point to another, both included."""

    node: int
    first: int
    last: int
    # Its size, for each of the node's candidates.
    sizes: Costs


@dataclass(frozen=True, eq=False)
class Peak:
    """A cost for holding more than `room` at a point. Only the dearest point is paid for."""

    spans: list[Span]
    # The price at each point of one unit too many.
    rates: Costs
    room: int

    def loads(self, choice: Sequence[int]) -> Costs:
        change = np.zeros(len(self.rates) + 1)
        for node, first, last, sizes in self.spans:
            change[first] += sizes[choice[node]]
            change[last + 1] -= sizes[choice[node]]
        return change[:-1].cumsum()

    def worst(self, choice: Sequence[int]) -> tuple[int, float]:
        """The dearest point, and its cost."""
        costs = self.rates * (self.loads(choice) - self.room)
        point = int(costs.argmax())
        return point, max(costs.item(point), 0.0)

    def held_at(self, point: int) -> dict[int, Costs]:
        """What each node's candidates hold there."""
        held: dict[int, Costs] = {}
        for node, first, last, sizes in self.spans:
            if first <= point <= last:
                held[node] = held[node] + sizes if node in held else sizes
        return held


@dataclass(frozen=True)
class Tax:
    """Lagrangian prices in place of the budget and the peak, as multiples of `TAX_UNIT`."""

    budget: float = 0.0
    # Points with their prices. As shares of the points' own rates, these add up to at most 1.
    points: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True)
class Solution:
    choice: tuple[int, ...]
    # The links and target keys that go through the hub.
    hub: frozenset[tuple[int, int]]
    cost: float
    used: int
    # The part of `cost` that the peak takes.
    overflow: float = 0.0


# Whether a node's candidate meets the rules. It takes the rows to choose from, and gives a formula.
Rules = Callable[[Rows], Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """Costs are integers held in floats, so that infinity can mark what is not allowed."""

    costs: list[Costs]
    links: list[Link]
    # How much of the budget the candidates of some nodes use.
    usage: dict[int, Costs] = field(default_factory=dict)
    budget: float = INF
    peak: Peak | None = None
    # What every solution pays.
    fixed: float = 0.0
    # For the formula: each node's rules, and what to call it.
    rules: Sequence[Rules] = ()
    names: Sequence[str] = ()

    def evaluate(
        self,
        choice: tuple[int, ...],
        hub: frozenset[tuple[int, int]] | None = None,
        nodes: Sequence[int] | None = None,
        links: Sequence[int] | None = None,
    ) -> Solution:
        """Price a choice; or only some nodes and links of it, without the peak.

        Unless `hub` says which, links go through the hub where that is cheaper.
        """
        overflow = self.peak.worst(choice)[1] if self.peak and nodes is None else 0.0
        cost = self.fixed if nodes is None else 0.0
        nodes = range(len(choice)) if nodes is None else nodes
        cost += sum(float(self.costs[node][choice[node]]) for node in nodes)
        used = sum(int(self.usage[node][choice[node]]) for node in nodes if node in self.usage)
        taken = set()
        for number in range(len(self.links)) if links is None else links:
            link = self.links[number]
            source = int(link.source.keys[choice[link.source.node]])
            for target in {int(keys[choice[node]]) for node, keys in link.users}:
                near, away = link.price.of(source, target)
                if away < near and (hub is None or not link.size or (number, target) in hub):
                    taken.add((number, target))
                    used += link.size
                    near = away
                cost += near
        return Solution(choice, frozenset(taken), cost + overflow, used, overflow)

    def taxed(self, tax: Tax) -> Problem:
        """The Lagrangian relaxation: no budget and no peak, but `tax` to pay on what they limit."""
        costs, links = list(self.costs), self.links
        for point, rate in tax.points:
            assert self.peak
            for node, sizes in self.peak.held_at(point).items():
                costs[node] = costs[node] + rate * sizes
        if rate := tax.budget:
            for node, usage in self.usage.items():
                costs[node] = costs[node] + rate * usage
            prices = {(link.price, link.size) for link in links}
            taxed = {(p, size): replace(p, enter=p.enter + rate * size) for p, size in prices}
            links = [replace(link, price=taxed[link.price, link.size]) for link in links]
        return replace(self, costs=costs, links=links, budget=INF, peak=None)

    def rebate(self, tax: Tax) -> float:
        """The tax on the whole budget and room, which no solution's own tax exceeds unpaid."""
        room = self.peak.room * sum(rate for _, rate in tax.points) if self.peak else 0.0
        return room + tax.budget * self.usable_budget if tax.budget else room

    @cached_property
    def usable_budget(self) -> float:
        """Whatever is used is a multiple of every size's common divisor."""
        sizes = {int(size) for usage in self.usage.values() for size in np.unique(usage)}
        unit = gcd(*sizes, *(link.size for link in self.links)) or 1
        return self.budget // unit * unit

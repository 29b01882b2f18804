"""Check a bound and its pruning, in exact integers and with none of the search's code.

A multiplier moves cost from a node's key to a link, so under any multipliers every plan costs
what it did. It then costs at least the sum of each node's and each link's least, and a candidate
may go if forcing it lifts that sum above the ceiling. What is forbidden counts as merely very
dear, which can only lower a bound.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from math import gcd
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import Costs, Indices, Link, Problem, Tax, Terminal

Integers = NDArray[np.int64]
Alive = list[NDArray[np.bool_]]
# Sums of a few of these still fit in 64 bits.
_DEAR = 2**58
_MOST_USERS = 4


class Moved(NamedTuple):
    """The multipliers of one link. A link with many users is given in several such shares."""

    link: int
    users: tuple[int, ...]
    # For the source and then each of these users, a number for each key.
    amounts: list[Costs]


class PruningRound(NamedTuple):
    multipliers: list[Moved]
    # The candidates that are left; None if no plan is.
    survivors: list[Indices] | None


@dataclass(frozen=True)
class Pruning:
    """The claim that every plan which costs at most `ceiling` is among the last survivors."""

    ceiling: float
    tax: Tax
    rounds: list[PruningRound]

    @property
    def survivors(self) -> list[Indices] | None:
        return self.rounds[-1].survivors


def check(problem: Problem, pruning: Pruning, deadline: Deadline) -> tuple[bool, int]:
    """Whether the claim holds; and whether it does or not, a cost that no plan is under.

    Raises OutOfTime.
    """
    if pruning.ceiling > _DEAR // 32:
        return False, 0
    checker = _Checker(problem, pruning, deadline)
    alive, least = [costs < np.inf for costs in problem.costs], 0
    for multipliers, survivors in pruning.rounds:
        if not checker.propagate(alive):
            return True, int(pruning.ceiling) + 1
        bound, extras = checker.bound(multipliers, alive)
        least = max(least, int(min(-(-bound // checker.scale), pruning.ceiling + 1)))
        room = checker.scale * int(pruning.ceiling) - bound
        needed = [
            rows & (extra <= min(room, _DEAR)) for rows, extra in zip(alive, extras, strict=True)
        ]
        if room < 0 or not all(map(np.count_nonzero, needed)):
            return True, int(pruning.ceiling) + 1
        if survivors is None:
            return False, least
        for node, rows in enumerate(survivors):
            if np.count_nonzero(needed[node][rows]) < np.count_nonzero(needed[node]):
                return False, least
        alive = needed
    return True, least


class _Prices:
    """A link's prices, scaled, and rounded down where the link is shared out."""

    def __init__(self, link: Link, scale: int, shares: int, hub_tax: int) -> None:
        self.of = price = link.price
        parts = (price.listed, price.leave, price.enter, price.remake)
        scaled = _scaled(np.concatenate(parts), scale)
        self.listed, self.leave, self.enter, self.remake = (
            scaled[start:end] for start, end in pairwise(accumulate(map(len, parts), initial=0))
        )
        if hub_tax:
            self.enter = np.minimum(self.enter + min(hub_tax * link.size, _DEAR), _DEAR)
        if shares > 1:
            self.listed, self.leave, self.enter, self.remake = (
                np.where(costs < _DEAR, costs // shares, _DEAR)
                for costs in (self.listed, self.leave, self.enter, self.remake)
            )
        self.has_hub = _least(self.leave) + _least(self.enter) < _DEAR
        self.repeats = _least(self.remake) < _DEAR
        self.serves_all = self.repeats and self.remake.max() < _DEAR

    def forward(self, source: Integers) -> Integers:
        """For each target key, the least of `source` plus the price."""
        return self._across(source, self.of.sources, self.of.targets, True)

    def backward(self, target: Integers) -> Integers:
        return self._across(target, self.of.targets, self.of.sources, False)

    def _across(self, costs: Integers, starts: Indices, ends: Indices, forward: bool) -> Integers:
        best = np.empty(len(self.enter if forward else self.leave), np.int64)
        best.fill(_DEAR)
        np.minimum.at(best, ends, costs[starts] + self.listed)
        if self.has_hub:
            sides = [(self.leave, self.of.source_groups), (self.enter, self.of.target_groups)]
            (leave, groups), (enter, asking) = sides if forward else sides[::-1]
            np.minimum(best, _least_outside(costs + leave, groups, asking) + enter, out=best)
        if self.repeats:
            anew = self.remake + _least(costs) if forward else _least(self.remake + costs)
            np.minimum(best, anew, out=best)
        return best

    def served(self, users: list[Integers]) -> Integers:
        """For each source key, the least that the users add. Those with one key pay once."""
        if not users:
            return np.zeros(len(self.leave), np.int64)
        if len(users) == 1:
            return self.backward(users[0])
        options = (
            self.backward(sum(joined, users[0])) + self.served(rest)
            for joined, rest in _splits(users[1:])
        )
        least: Integers = np.minimum(np.min(list(options), axis=0), _DEAR)
        return least

    def marginals(self, source: Integers, users: list[Integers]) -> Iterator[Integers]:
        """For each terminal, the link's least cost with each key there."""
        yield source + self.served(users)
        for at, user in enumerate(users):
            options = [
                self.forward(source + self.served(rest)) + sum(joined, user)
                for joined, rest in _splits(users[:at] + users[at + 1 :])
            ]
            yield np.min(options, axis=0) if len(options) > 1 else options[0]


class _Checker:
    def __init__(self, problem: Problem, pruning: Pruning, deadline: Deadline) -> None:
        self.problem, self.tax, self.deadline = problem, pruning.tax, deadline
        # Multipliers are fractions, so costs are counted in units of 1 / scale.
        self.scale = 2 ** min(max(48 - int(pruning.ceiling).bit_length(), 0), 20)
        self.hub_tax = int(max(self.tax.budget, 0) * self.scale)
        self._prices: dict[object, _Prices] = {}
        self._around: list[list[int]] = [[] for _ in problem.costs]
        for number, link in enumerate(problem.links):
            for node, _ in link.terminals:
                self._around[node].append(number)

    def prices(self, link: Link, shares: int = 1) -> _Prices:
        key = (link.price, link.size, shares)
        if key not in self._prices:
            self._prices[key] = _Prices(link, self.scale, shares, self.hub_tax)
        return self._prices[key]

    def propagate(self, alive: Alive) -> bool:
        """Drop the candidates that some link cannot serve at all. False if a node has none."""
        pending = dict.fromkeys(range(len(self.problem.links)))
        while pending:
            self.deadline.check()
            number = pending.popitem()[0]
            link = self.problem.links[number]
            prices, keys = self.prices(link), len(link.price.enter)
            if prices.serves_all:
                continue
            source = _shown(link.source, alive, len(link.price.leave))
            for user in link.users:
                source[prices.backward(_shown(user, alive, keys)) == _DEAR] = _DEAR
            possible = [source == 0] + [prices.forward(source) < _DEAR] * len(link.users)
            # One visit settles a link, unless a node stands at several of its terminals.
            settled = len({node for node, _ in link.terminals}) == len(possible)
            for (node, shown), served in zip(link.terminals, possible, strict=True):
                left = alive[node] & served[shown]
                if np.count_nonzero(left) < np.count_nonzero(alive[node]):
                    alive[node] = left
                    pending.update(dict.fromkeys(self._around[node]))
            if settled:
                pending.pop(number, None)
        return all(map(np.count_nonzero, alive))

    def bound(self, multipliers: list[Moved], alive: Alive) -> tuple[int, list[Integers]]:
        """The scaled bound, and the least that each candidate adds to it."""
        total, own = self._taxed_nodes()
        extras = [np.zeros(len(costs), np.int64) for costs in own]
        shares = np.bincount([moved.link for moved in multipliers], minlength=1).tolist()
        largest = _DEAR // 16 // max([1, *map(len, self._around)]) // max(*shares, 1)
        for number, users, amounts in multipliers:
            self.deadline.check()
            link = self.problem.links[number]
            terminals = [link.source, *(link.users[at] for at in users[:_MOST_USERS])]
            held = []
            for terminal, amount in zip(terminals, amounts, strict=True):
                finite = np.where(np.isfinite(amount), amount * self.scale, 0)
                exact = np.maximum(np.minimum(np.rint(finite), largest), -largest).astype(np.int64)
                own[terminal.node] -= exact[terminal.keys]
                held.append(exact + _shown(terminal, alive, len(exact)))
            marginals = list(self.prices(link, shares[number]).marginals(held[0], held[1:]))
            least = _least(marginals[0])
            total += least
            # A node may stand at several terminals of a link, which is to count only once.
            added: dict[int, Integers] = {}
            for (node, keys), costs in zip(terminals, marginals, strict=True):
                extra = costs[keys] - least
                added[node] = np.maximum(added[node], extra) if node in added else extra
            for node, extra in added.items():
                extras[node] = np.minimum(extras[node] + extra, _DEAR)
        for node, costs in enumerate(own):
            least = _least(costs[alive[node]])
            total += least
            extras[node] += costs - least
        return total, extras

    def _taxed_nodes(self) -> tuple[int, list[Integers]]:
        """The fixed cost less the rebate, and the nodes' costs with their tax."""
        problem, peak = self.problem, self.problem.peak
        own, rebate = [_scaled(costs, self.scale) for costs in problem.costs], 0

        def charge(node: int, rate: int, sizes: Costs) -> None:
            own[node] = np.minimum(own[node] + _scaled(sizes, rate), _DEAR)

        if self.hub_tax:
            sizes = [int(size) for usage in problem.usage.values() for size in np.unique(usage)]
            unit = gcd(*sizes, *(link.size for link in problem.links)) or 1
            rebate += self.hub_tax * (int(problem.budget) // unit * unit)
            for node, usage in problem.usage.items():
                charge(node, self.hub_tax, usage)
        unspent: Fraction | int = self.scale
        for point, asked in self.tax.points:
            assert peak
            full = int(peak.rates[point])
            rate = max(min(int(asked * self.scale), int(unspent * full)), 0)
            unspent -= Fraction(rate, full or 1)
            rebate += rate * peak.room
            for node, first, last, held in peak.spans:
                if first <= point <= last:
                    charge(node, rate, held)
        return int(problem.fixed) * self.scale - rebate, own


def _least(costs: Integers) -> int:
    """On short columns, this takes a third of the time of `min`."""
    return costs.item(costs.argmin())


def _scaled(costs: Costs, factor: int) -> Integers:
    most = _DEAR // max(factor, 1)
    scaled: Integers = np.minimum(costs, most).astype(np.int64) * factor
    scaled[costs >= most] = _DEAR
    return scaled


def _shown(terminal: Terminal, alive: Alive, size: int) -> Integers:
    """Nothing for the keys that a live candidate shows, and very dear for the others."""
    costs = np.empty(size, np.int64)
    costs.fill(_DEAR)
    costs[terminal.keys[alive[terminal.node]]] = 0
    return costs


def _least_outside(costs: Integers, groups: Indices, asking: Indices) -> Integers:
    best = costs.argmin()
    group = groups[best]
    second = np.minimum.reduce(costs[groups != group], initial=2 * _DEAR)
    least: Integers = np.where(asking == group, second, costs[best])
    return least


def _splits(items: list[Integers]) -> Iterator[tuple[list[Integers], list[Integers]]]:
    for chosen in range(1 << len(items)):
        yield (
            [item for at, item in enumerate(items) if chosen >> at & 1],
            [item for at, item in enumerate(items) if not chosen >> at & 1],
        )

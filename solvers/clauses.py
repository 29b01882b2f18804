"""A problem as a propositional formula: candidates, their rules, conversions, prices and budget.

Each candidate is a Boolean. Each price is a ladder of Booleans, "this costs at least c", so that
the total is a weighted sum. Nothing of the bound is in here.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import gcd

import numpy as np

from xeplan.solvers.problem import INF, Costs, Indices, Link, Problem, Rules, Terminal
from xeplan.solvers.rows import Rows

# Booleans with their weights.
Sum = list[tuple[int, str]]
# Z3 adds weights in 32 bits, and wraps around without a word.
_SUM_BITS = 31


class RuleFormulas:
    """The rules of a node as a function of its candidates' Booleans. Equal nodes share one."""

    def __init__(self) -> None:
        self._made: dict[tuple[Rules, tuple[int, ...]], tuple[str, str]] = {}

    def of(self, rules: Rules, rows: tuple[int, ...]) -> tuple[str, str]:
        """The function's name, and its definition."""
        if (rules, rows) not in self._made:
            choice, name = Rows(rows), f"rules{len(self._made)}"
            self._made[rules, rows] = name, choice.function(name, rules(choice))
        return self._made[rules, rows]


class Clauses:
    """With `portable`, sums are in plain integer arithmetic, which every SMT solver reads."""

    def __init__(
        self, problem: Problem, keep: list[Indices], rules: RuleFormulas, portable: bool = False
    ) -> None:
        self.problem, self.portable = problem, portable
        self.keep = [
            rows[costs[rows] < INF] for rows, costs in zip(keep, problem.costs, strict=True)
        ]
        self.lines: list[str] = []
        # The cost is `fixed` and the weights of the true Booleans in `cost`.
        self.fixed, self.cost = int(problem.fixed), Sum()
        # The Booleans that say that a link takes a target key through the hub.
        self.hub: dict[str, tuple[int, int]] = {}
        self._usage, self._count, self._rules, self._defined = Sum(), 0, rules, set[str]()
        if not all(map(len, self.keep)):
            self.lines.append("(assert false)")
            return
        for node in range(len(keep)):
            self._node(node)
        for number, link in enumerate(problem.links):
            self._link(number, link)
        if problem.budget < INF:
            within = self.at_most(self._usage, int(problem.budget))
            self.lines += ["; the budget", f"(assert {within})"]

    def unread(self) -> str:
        """The lines that were added since this was last called."""
        lines, self.lines = self.lines, []
        return "\n".join(lines)

    def chosen(self, node: int) -> list[str]:
        return [f"x{node}_{row}" for row in self.keep[node].tolist()]

    def choice(self, true: set[str]) -> tuple[int, ...]:
        """The row of each node, in a model that makes these Booleans true."""
        return tuple(
            next(row for row in rows.tolist() if f"x{node}_{row}" in true)
            for node, rows in enumerate(self.keep)
        )

    def costs_at_most(self, limit: int, points: Iterable[int]) -> str:
        """The cost is at most `limit`, with nothing for the peak, and with each of `points`."""
        sums, peak = [self.at_most(self.cost, limit - self.fixed)], self.problem.peak
        for point in points:
            assert peak
            rate, terms = int(peak.rates[point]), list(self.cost)
            left = limit - self.fixed + rate * peak.room
            for node, sizes in peak.held_at(point).items():
                held = sizes[self.keep[node]].astype(np.int64)
                left -= rate * int(held.min())
                terms += zip(
                    (rate * x for x in (held - held.min()).tolist()), self.chosen(node), strict=True
                )
            sums.append(self.at_most(terms, left))
        return _all(sums)

    def at_most(self, terms: Sum, limit: int) -> str:
        if limit < 0:
            return "false"
        # A Boolean that is too heavy by itself is simply false, which keeps the numbers small.
        truths = [f"(not {name})" for weight, name in terms if weight > limit]
        light = [(weight, name) for weight, name in terms if 0 < weight <= limit]
        if sum(weight for weight, _ in light) <= limit:
            return _all(truths)
        if self.portable:
            total = " ".join(f"(ite {name} {weight} 0)" for weight, name in light)
            return _all([*truths, f"(<= (+ {total}) {limit})"])
        unit = gcd(*(weight for weight, _ in light))
        light, limit = [(weight // unit, name) for weight, name in light], limit // unit
        if sum(weight for weight, _ in light) >= 2**_SUM_BITS:
            return _all([*truths, self._by_digits(light, limit)])
        weights = " ".join(str(weight) for weight, _ in light)
        names = " ".join(name for _, name in light)
        return _all([*truths, f"((_ pble {limit} {weights}) {names})"])

    def _by_digits(self, terms: Sum, limit: int) -> str:
        """Add the weights' low digits and their high digits apart, with a carry between them."""
        carry_bits = len(terms).bit_length()
        base = 2 ** (_SUM_BITS - 1 - carry_bits)
        carry = [(2**bit, self._boolean("carry")) for bit in range(carry_bits)]
        low = [(weight % base, name) for weight, name in terms]
        low += [(weight * base, f"(not {name})") for weight, name in carry]
        high = [(weight // base, name) for weight, name in terms]
        low_limit = limit % base + base * (2**carry_bits - 1)
        return _all([self.at_most(low, low_limit), self.at_most(high + carry, limit // base)])

    def _boolean(self, stem: str) -> str:
        self._count += 1
        self.lines.append(f"(declare-const {stem}{self._count} Bool)")
        return f"{stem}{self._count}"

    def _clause(self, premises: Iterable[str], options: Iterable[str]) -> None:
        literals = [*(f"(not {premise})" for premise in premises), *options]
        self.lines.append(f"(assert {_any(literals)})")

    def _node(self, node: int) -> None:
        problem, rows, names = self.problem, self.keep[node], self.chosen(node)
        if problem.names:
            self.lines.append(f"; {ascii(problem.names[node])[1:-1]}")
        self.lines += (f"(declare-const {name} Bool)" for name in names)
        self._clause((), names)
        self.lines.append(f"(assert {self.at_most([(1, name) for name in names], 1)})")
        if problem.rules:
            function, definition = self._rules.of(problem.rules[node], tuple(rows.tolist()))
            if function not in self._defined:
                self._defined.add(function)
                self.lines.append(definition)
            self.lines.append(f"(assert ({function} {' '.join(names)}))")
        costs = problem.costs[node][rows].tolist()
        least = min(costs)
        self.fixed += int(least)
        self._pay([([name], cost - least) for name, cost in zip(names, costs, strict=True)])
        if node in problem.usage:
            self._usage += zip(map(int, problem.usage[node][rows]), names, strict=True)

    def _pay(self, cases: list[tuple[list[str], float]]) -> None:
        """One price: the most of the costs whose premises hold."""
        levels = sorted({0, *[int(cost) for _, cost in cases]})
        if len(levels) == 1:
            return
        ladder = {level: self._boolean("pays") for level in levels[1:]}
        for lower, level in pairwise(levels):
            self.cost.append((level - lower, ladder[level]))
            if lower:
                self._clause([ladder[level]], [ladder[lower]])
        for premises, cost in cases:
            if cost:
                self._clause(premises, [ladder[int(cost)]])

    def _shown(self, terminals: Iterable[Terminal]) -> dict[int, str]:
        """The keys that the terminals can show, each with the condition that one does."""
        return self._grouped(
            pair
            for node, keys in terminals
            for pair in zip(keys[self.keep[node]].tolist(), self.chosen(node), strict=True)
        )

    def _grouped(self, pairs: Iterable[tuple[int, str]]) -> dict[int, str]:
        groups = defaultdict(list)
        for key, name in pairs:
            groups[key].append(name)
        found = {}
        for key, names in groups.items():
            found[key] = names[0] if len(names) == 1 else self._boolean("shows")
            if len(names) > 1:
                self.lines.append(f"(assert (= {found[key]} {_any(names)}))")
        return found

    def _link(self, number: int, link: Link) -> None:
        """Each key that a user shows comes from a listed source, through the hub, or anew."""
        price, shown, wanted = link.price, self._shown([link.source]), self._shown(link.users)
        listed = _listed(link, shown, wanted)
        exits = self._grouped(
            (int(price.leave[key]), name) for key, name in shown.items() if price.leave[key] < INF
        )
        groups = self._grouped(
            (int(price.source_groups[key]), x) for key, x in shown.items() if exits
        )
        arriving: list[tuple[list[str], float]] = []
        leaving: list[tuple[list[str], float]] = []
        for key, is_wanted in wanted.items():
            options = listed[key].pop(0.0, [])
            if len(options) == len(shown):
                continue
            for cost, sources in listed[key].items():
                options.append(self._boolean("converts"))
                self._clause(options[-1:], sources)
                arriving.append((options[-1:], cost))
            if price.remake[key] < INF:
                options.append(self._boolean("remakes"))
                arriving.append((options[-1:], price.remake[key]))
            if exits and price.enter[key] < INF:
                options.append(hub := self._boolean("hub"))
                self.hub[hub] = (number, key)
                self._usage.append((link.size, hub))
                self._clause([hub], exits.values())
                if same_group := groups.get(int(price.target_groups[key])):
                    self._clause([hub, same_group], ())
                arriving.append(([hub], price.enter[key]))
                leaving += (([hub, source], cost) for cost, source in exits.items())
            self._clause([is_wanted], options)
            # One user shows one key, so all its keys can share a ladder. Several pay for each key.
            if len(link.users) > 1:
                self._pay(arriving)
                self._pay(leaving)
                arriving, leaving = [], []
        self._pay(arriving)
        self._pay(leaving)


def _listed(
    link: Link, shown: dict[int, str], wanted: dict[int, str]
) -> dict[int, dict[float, list[str]]]:
    """For each target key and cost, the sources from which it can be had at that cost."""
    found: dict[int, dict[float, list[str]]] = {key: defaultdict(list) for key in wanted}
    for source, target, cost in _pairs(link, list(shown), list(wanted)):
        found[target][cost].append(shown[source])
    return found


def _pairs(link: Link, sources: list[int], targets: list[int]) -> Iterator[tuple[int, int, float]]:
    price = link.price
    is_source, is_target = np.zeros(len(price.leave), bool), np.zeros(len(price.enter), bool)
    is_source[sources] = is_target[targets] = True
    shown = is_source[price.sources] & is_target[price.targets]
    rows = (shown & (price.listed < INF)).nonzero()[0]
    columns: tuple[Indices, Indices, Costs] = (price.sources, price.targets, price.listed)
    return zip(*(column[rows].tolist() for column in columns), strict=True)


def _any(truths: list[str]) -> str:
    return f"(or {' '.join(truths)})" if len(truths) > 1 else "".join(truths) or "false"


def _all(truths: list[str]) -> str:
    return f"(and {' '.join(truths)})" if len(truths) > 1 else "".join(truths) or "true"

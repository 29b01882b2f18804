"""A lower bound by min-sum message passing (Kolmogorov's SRMP), and pruning with it.

Sweeps only move cost between nodes and links. Every plan still costs the bound plus its
reduced costs, none of which is negative; so a candidate whose reduced cost is too high can be
in no plan under a given ceiling.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import ceil

import numpy as np

from xeplan.solvers.certificate import Moved, PruningRound
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import INF, Costs, Indices, Price, Problem, Terminal, least_by_key

# A link's messages take time exponential in its users. A link with more is bounded by the mean
# of its parts, since it costs at least as much as any one of them.
_MOST_USERS = 4
# Rounding in float64, relative to the cost moved.
_ROUNDING = 1e-11
_SWEEPS, _PRUNING_ROUNDS = 200, 3
# With no more than this many for each node, another round of pruning is not worth its time.
_FEW_SURVIVORS = 8
_KEPT = 0.125


@cache
def _splits(members: int) -> tuple[tuple[int, int], ...]:
    """Each way to take a group that has the lowest member out of a bit set, and the rest."""
    low = members & -members
    return tuple((g, members ^ g) for g in range(1, members + 1) if g & members == g and g & low)


@dataclass(slots=True, eq=False)
class _Factor:
    """A link, with the cost that has been moved onto each key of each terminal."""

    link: int
    users: tuple[int, ...]
    price: Price
    terminals: tuple[Terminal, ...]
    held: list[Costs]

    def copy(self) -> _Factor:
        return _Factor(self.link, self.users, self.price, self.terminals, list(self.held))

    def marginal(self, slot: int, held: list[Costs]) -> Costs:
        """The least cost for each key of one terminal, leaving out what that terminal holds."""
        price = self.price
        if len(held) == 2:
            return price.forward(held[0]) if slot else price.backward(held[1])
        # Users that show the same key share a conversion: minimise over their partitions.
        others = [cost for at, cost in enumerate(held) if at and at != slot]
        everyone = (1 << len(others)) - 1
        together: dict[int, Costs] = {}
        served: dict[int, Costs] = {}
        for group in range(1, everyone + 1):
            low = group & -group
            first = others[low.bit_length() - 1]
            together[group] = first + together[group ^ low] if group != low else first
            best = price.backward(together[group])
            for part, rest in _splits(group)[:-1]:
                np.minimum(best, served[part] + served[rest], out=best)
            served[group] = best
        if slot == 0:
            return served[everyone]
        best = price.forward(held[0] + served[everyone])
        for group, cost in together.items():
            source = held[0] + served[everyone ^ group] if group != everyone else held[0]
            np.minimum(best, price.forward(source) + cost, out=best)
        return best


def _factors(problem: Problem) -> Iterator[_Factor]:
    for number, link in enumerate(problem.links):
        shares, price = ceil(len(link.users) / _MOST_USERS), link.price
        if shares > 1:
            fields = ("listed", "leave", "enter", "remake")
            price = replace(price, **{name: getattr(price, name) / shares for name in fields})
        for share in range(shares):
            users = tuple(range(share, len(link.users), shares))
            held = [np.zeros(len(price.leave))] + [np.zeros(len(price.enter))] * len(users)
            yield _Factor(
                number, users, price, (link.source, *(link.users[at] for at in users)), held
            )


class Dual:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.beliefs = [costs.copy() for costs in problem.costs]
        self.value = problem.fixed
        self._swept, self._kept = range(len(self.beliefs))[::-1], 0.0
        self.factors = list(_factors(problem))
        # For each node: its factors, its slot in each, and whether any slot is earlier or later.
        self._around: list[list[tuple[int, int, Indices, bool, bool]]] = [[] for _ in self.beliefs]
        for number, factor in enumerate(self.factors):
            places = sorted((node, slot) for slot, (node, _) in enumerate(factor.terminals))
            for node, slot in places:
                ends = ((node, slot) != places[0], (node, slot) != places[-1])
                self._around[node].append((number, slot, factor.terminals[slot].keys, *ends))

    @property
    def tolerance(self) -> float:
        """What rounding may cost, here and in the exact check of the multipliers."""
        return 1e-4 + 4e-6 * len(self.factors) + abs(self.value) * _ROUNDING

    def converge(self, deadline: Deadline, goal: float = INF) -> None:
        """Sweep until the bound reaches `goal`, or stops rising by enough to matter."""
        gains, enough = [INF, INF], 0.02 + len(self.beliefs) / 2000
        tree = sum(len(factor.users) for factor in self.factors) < len(self.beliefs)
        for sweep in range(_SWEEPS):
            deadline.check_overdue()
            before, left = self.value, deadline.left
            # This may well be the last sweep. If so, `prune` need not add one.
            self._pass(sweep % 2 == 1, _KEPT if (tree and sweep) or gains[-1] < 1 else 0.0)
            gains.append(self.value - before)
            stuck = sweep > 0 and gains[-1] <= abs(self.value) * _ROUNDING
            slow = max(gains[-2:]) < enough + self.tolerance
            # A sweep cannot be left half done, so the next one must fit.
            if self.value >= goal or stuck or slow or deadline.left <= left / 2:
                return

    def _pass(self, forward: bool, kept: float = 0.0) -> None:
        nodes = range(len(self.beliefs))
        self._swept, self._kept = nodes if forward else nodes[::-1], kept
        with np.errstate(invalid="ignore"):
            for node in self._swept:
                if not self._visit(node, forward, kept):
                    self.value = INF
                    return

    def _visit(self, node: int, forward: bool, kept: float) -> bool:
        """Take in cost from the links behind, and share all but `kept` of it out to those ahead."""
        belief, behind, ahead = self.beliefs[node], 0, []
        around = self._around[node]
        for number, slot, keys, earlier, later in around if forward else reversed(around):
            factor = self.factors[number]
            if earlier if forward else later:
                marginal = factor.marginal(slot, factor.held)
                gain = marginal + factor.held[slot]
                belief += gain[keys]
                factor.held[slot] = np.where(gain < INF, -marginal, INF)
                behind += 1
            if later if forward else earlier:
                ahead.append((factor, slot, keys))
        least = belief.item(belief.argmin())
        if least == INF:
            return False
        belief -= least
        self.value += least
        if ahead:
            share = belief * ((1 - kept) / max(behind, len(ahead)))
            for factor, slot, keys in ahead:
                given = least_by_key(share, keys, len(factor.held[slot]))
                factor.held[slot] = factor.held[slot] + given
                belief -= given[keys]
            np.fmin(belief, INF, out=belief)  # infinity less infinity stays ruled out
        return True

    def _reduced(self, node: int, held: list[list[Costs]]) -> Costs:
        """The least that each of a node's candidates adds to the bound."""
        reduced, last = self.beliefs[node], None
        for number, slot, keys, _, _ in self._around[node]:
            if number != last:
                marginal = self.factors[number].marginal(slot, held[number])
                reduced = reduced + (marginal + held[number][slot])[keys]
            last = number
        return reduced

    def reduced_costs(self, node: int) -> Costs:
        return self._reduced(node, [factor.held for factor in self.factors])

    def all_reduced_costs(self) -> list[Costs]:
        held = [factor.held for factor in self.factors]
        return [self._reduced(node, held) for node in range(len(self.beliefs))]

    def decode(self) -> tuple[int, ...] | None:
        """A good plan, greedily: each node's best candidate given those already chosen.

        It starts where the last sweep ended, since only that node has heard from all the others.
        """
        held, choice = [list(factor.held) for factor in self.factors], [0] * len(self.beliefs)
        # For each factor of which a terminal is chosen, that terminal's key.
        chosen: dict[int, int] = {}
        for node in reversed(self._swept):
            reduced, last = self.beliefs[node], None
            for number, slot, keys, _, _ in self._around[node]:
                factor = self.factors[number]
                # The sweep left nothing in a factor for the last of its terminals.
                if number in chosen and number != last:
                    if len(factor.held) == 2:
                        marginal = factor.price.line(chosen[number], forward=slot == 1)
                    else:
                        marginal = factor.marginal(slot, held[number])
                    reduced = reduced + (marginal + held[number][slot])[keys]
                last = number
            row = choice[node] = int(reduced.argmin())
            if reduced[row] == INF:
                return None
            for number, slot, keys, _, _ in self._around[node]:
                key = chosen[number] = keys.item(row)
                if len(held[number]) > 2:
                    only = np.full(len(held[number][slot]), INF)
                    only[key] = held[number][slot][key]
                    held[number][slot] = only
        return tuple(choice)

    def prune(self, ceiling: float, deadline: Deadline) -> tuple[list[PruningRound], bool]:
        """Drop the candidates that are in no plan costing at most `ceiling`.

        Also says whether that leaves every candidate that can be in any plan at all. Raises
        OutOfTime.
        """
        dual, everything, rounds = self._copy(), True, list[PruningRound]()
        if ceiling - dual.value < 1 and not self._kept:
            # Then any reduced cost rules a candidate out, so let every node keep a little.
            deadline.check()
            dual._pass(self._swept.step < 0, _KEPT)
        for round_ in range(_PRUNING_ROUNDS):
            for forward in (False, True) if round_ else ():
                deadline.check()
                dual._pass(forward)
            multipliers = [Moved(f.link, f.users, list(f.held)) for f in dual.factors]
            if dual.value == INF:
                return [*rounds, PruningRound(multipliers, None)], everything
            room = ceiling - dual.value + dual.tolerance
            held, before = [factor.held for factor in dual.factors], 0
            keep = []
            for node in range(len(dual.beliefs)):
                deadline.check()
                reduced = dual._reduced(node, held)
                possible = reduced < INF
                keep.append(((reduced <= room) & possible).nonzero()[0])
                everything = everything and len(keep[-1]) == np.count_nonzero(possible)
                before += int(np.count_nonzero(dual.beliefs[node] < INF))
            if not all(map(len, keep)):
                return [*rounds, PruningRound(multipliers, None)], everything
            rounds.append(PruningRound(multipliers, keep))
            after = sum(map(len, keep))
            if after > 0.8 * before or after < _FEW_SURVIVORS * len(keep):
                break
            for node, rows in enumerate(keep):
                belief = dual.beliefs[node]
                dual.beliefs[node] = np.full(len(belief), INF)
                dual.beliefs[node][rows] = belief[rows]
        return rounds, everything

    def restarted(self, problem: Problem) -> Dual:
        """The same messages on a problem that differs only in finite costs. Sweep it before use."""
        dual = self._copy()
        dual.problem = problem
        for node, (new, old) in enumerate(zip(problem.costs, self.problem.costs, strict=True)):
            if new is not old:
                with np.errstate(invalid="ignore"):
                    dual.beliefs[node] += np.nan_to_num(new - old)
        for factor, other in zip(dual.factors, _factors(problem), strict=True):
            factor.price = other.price
        return dual

    def _copy(self) -> Dual:
        dual = copy.copy(self)
        dual.beliefs = [belief.copy() for belief in self.beliefs]
        dual.factors = [factor.copy() for factor in self.factors]
        return dual

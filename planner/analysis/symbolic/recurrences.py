"""What a loop carries, as a function of the trip."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import networkx as nx

from xeplan.planner.analysis.symbolic.evaluation import substitute
from xeplan.planner.analysis.symbolic.index import Index, Symbol
from xeplan.planner.analysis.symbolic.known import Known
from xeplan.planner.analysis.symbolic.operators import minimum, mod, nonnegative, pick, select

# How many trips are followed one by one where there is no formula.
_FOLLOWED = 8
Formula = Callable[[Index], Index]


@dataclass(frozen=True)
class Carried:
    first: Index
    # In terms of the trip, and of the symbols that stand for what this trip was handed.
    next: Index


def solved(carried: dict[Symbol, Carried], trip: Symbol) -> dict[Symbol, Formula]:
    """For each carried symbol, its value after a given number of trips."""
    formulas: dict[Symbol, Formula] = {}
    # One may follow from another, as `k + 32` does from `k`.
    for _ in range(3):
        found = {s: _formula(s, carried, trip) for s in carried}
        formulas |= {symbol: formula for symbol, formula in found.items() if formula}
        now = {symbol: formula(Index.of(trip)) for symbol, formula in found.items() if formula}
        carried = {
            symbol: Carried(one.first, substitute(one.next, now))
            for symbol, one in carried.items()
            if symbol not in now
        }
    return formulas | _followed(carried, trip)


def _formula(symbol: Symbol, carried: dict[Symbol, Carried], trip: Symbol) -> Formula | None:
    first, following = carried[symbol].first, carried[symbol].next
    step = following - Index.of(symbol)
    if trip not in step.symbols():
        return lambda count: first + step * count
    if any(other in carried for other in following.symbols()):
        return None

    def last_trip(count: Index) -> Index:
        return substitute(following, {trip: count - 1})

    if last_trip(Index(0)) == first:
        return last_trip
    return lambda count: select(nonnegative(count - 1), last_trip(count), first)


def _followed(carried: dict[Symbol, Carried], trip: Symbol) -> dict[Symbol, Formula]:
    if not carried:
        return {}
    states = [{symbol: one.first for symbol, one in carried.items()}]
    for count in range(_FOLLOWED):
        last = {**states[-1], trip: Index(count)}
        states.append({symbol: substitute(one.next, last) for symbol, one in carried.items()})
    needs: nx.DiGraph[Symbol] = nx.DiGraph()
    for symbol, one in carried.items():
        needs.add_edges_from((symbol, s) for s in (symbol, *one.next.symbols()) if s in carried)
    always = _invariants(carried)
    free = _stand_ins(dict.fromkeys(carried, Known()))
    timeless = {s for s, one in carried.items() if trip not in substitute(one.next, free).symbols()}

    def formula(symbol: Symbol) -> Formula:
        values, group = (
            [state[symbol] for state in states],
            {symbol} | nx.descendants(needs, symbol),
        )
        again = (
            n for n in range(1, len(states)) if all(states[n][s] == states[0][s] for s in group)
        )
        period = next(again, 0) if group <= timeless else 0
        if period:  # two buffers that swap, or a slot that goes round
            return lambda count: pick(mod(count, period), values[:period])
        later = Index.of(Symbol("unknown", (symbol.key, "later"), always[symbol], symbol.operands))
        return lambda count: pick(
            minimum(count, Index(len(values))), [*values, substitute(later, {trip: count})]
        )

    return {symbol: formula(symbol) for symbol in carried}


def _stand_ins(known: dict[Symbol, Known]) -> dict[Symbol, Index]:
    return {s: Index.of(Symbol("unknown", s.key, k)) for s, k in known.items()}


def _invariants(carried: dict[Symbol, Carried]) -> dict[Symbol, Known]:
    """Widen what is known of the first values until a trip keeps it."""
    known = {symbol: one.first.known for symbol, one in carried.items()}
    for rounds in range(10 * _FOLLOWED):
        stand_ins, wider = _stand_ins(known), {}
        for symbol, old in known.items():
            new = old.joined(substitute(carried[symbol].next, stand_ins).known)
            if rounds >= _FOLLOWED:
                low, high = (-inf if new.low < old.low else new.low), new.high
                new = new._replace(low=low, high=inf if high > old.high else high)
            wider[symbol] = new
        if wider == known:
            return known
        known = wider
    return dict.fromkeys(carried, Known())

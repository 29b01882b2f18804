"""Turn a network and its candidate tables into the solver's problem."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from xeplan.models.logic import Term, negate
from xeplan.models.tiling import (
    SG_FIELDS,
    Axis,
    Tiling,
    instructions,
    same,
    same_lanes,
    same_subgroups,
)
from xeplan.planner.conversions.costs import cost_of, repacks
from xeplan.planner.conversions.routes import allowed, lane_step, slm_allowed, slm_lines, slm_size
from xeplan.planner.conversions.ways import (
    Way,
    look,
    may_meet,
    moves_nothing,
    ways_from_slm,
    ways_to_slm,
    ways_within,
)
from xeplan.planner.network.network import Bond, Flow, Network
from xeplan.planner.search.caches import remembered
from xeplan.planner.search.candidates import Table, take
from xeplan.planner.targets import target_of
from xeplan.planner.targets.base import Edge
from xeplan.solvers.problem import INF, Costs, Indices, Link, Price, Problem, Terminal

# To break ties: a unit of cost outweighs conversions, and a conversion outweighs oddness.
_COST_UNIT, _CONVERSION = 2.0**18, 256.0
_FIELDS = len(Axis._fields)


@dataclass(frozen=True, eq=False)
class Keys:
    """Distinct tilings, each as a row of its fields. Equal sets are one object."""

    rows: tuple[tuple[int, ...], ...]

    @cached_property
    def columns(self) -> Tiling:
        matrix = np.ascontiguousarray(np.array(self.rows, np.int32).T)
        return tuple(Axis(*matrix[at : at + _FIELDS]) for at in range(0, len(matrix), _FIELDS))

    @cached_property
    def index(self) -> dict[tuple[int, ...], int]:
        return {row: at for at, row in enumerate(self.rows)}

    def __len__(self) -> int:
        return len(self.rows)


_keys = remembered(Keys)


def _rows(terms: Sequence[Term], size: int) -> list[tuple[int, ...]]:
    columns = (term.tolist() if isinstance(term, np.ndarray) else [term] * size for term in terms)
    return list(zip(*columns, strict=True))


@remembered
def _shown(table: Table, port: int) -> tuple[Keys, Indices]:
    rows = _rows([field for axis in table.ports[port] for field in axis], len(table))
    keys = _keys(tuple(sorted(set(rows))))
    return keys, np.array([keys.index[row] for row in rows], np.intp)


@remembered
def _union(parts: frozenset[Keys]) -> Keys:
    return _keys(tuple(sorted({row for part in parts for row in part.rows})))


@remembered
def _within(table: Table, port: int, union: Keys) -> Indices:
    keys, shown = _shown(table, port)
    return shown if keys is union else np.array([union.index[row] for row in keys.rows])[shown]


def _numbered(*sides: list[tuple[int, ...]]) -> list[Indices]:
    numbers: dict[tuple[int, ...], int] = {}
    return [
        np.array([numbers.setdefault(r, len(numbers)) for r in rows], np.intp) for rows in sides
    ]


def _join(left: Indices, right: Indices) -> tuple[Indices, Indices]:
    """Every pair of positions that hold the same number."""
    order = np.argsort(right, kind="stable")
    first, end = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    lefts = np.repeat(np.arange(len(left)), end - first)
    offsets = np.arange(len(lefts)) - np.repeat(np.cumsum(end - first) - (end - first), end - first)
    return lefts, order[first[lefts] + offsets]


def _concrete(tiling: Tiling, row: int) -> Tiling:
    return tuple(Axis(*map(int, axis)) for axis in take(tiling, row))


def repack_costs(edge: Edge, start: Tiling, end: Tiling) -> Term:
    moves = repacks(start, end, edge.shape)
    return cost_of({"arithmetic": moves}, edge.mode.setting.weights) * edge.executions


def _way_costs(edge: Edge, way: Way, size: int) -> Costs:
    """The cost of a way for each row, over all executions."""
    costs = np.full(size, INF)
    if not allowed(edge, way.case):
        return costs
    rows = np.flatnonzero(np.broadcast_to(way.holds, size))
    if way.case is None:
        costs[rows] = repack_costs(edge, take(way.start, rows), take(way.end, rows))
        return costs
    # A pattern's work depends on the lanes and on how many tiles there are, not on their owners.
    before, after = take(way.before, rows), take(way.after, rows)
    tiles = _rows([instructions(before, edge.shape)], len(rows))
    lanes = _rows([field for axis in before + after for field in axis[3:]], len(rows))
    known: dict[tuple[int, ...], float] = {}
    for row, count, pattern in zip(rows.tolist(), tiles, lanes, strict=True):
        if (key := count + pattern) not in known:
            step = lane_step(edge, way.case, _concrete(way.before, row), _concrete(way.after, row))
            work = cost_of(dict(step.work), edge.mode.setting.weights) if step else INF
            known[key] = work * edge.executions
        costs[row] = known[key]
    costs[rows] += repack_costs(edge, take(way.start, rows), before)
    costs[rows] += repack_costs(edge, after, take(way.end, rows))
    return costs


def _cheapest(edge: Edge, ways: list[Way], size: int) -> Costs:
    costs: Costs = np.min([_way_costs(edge, way, size) for way in ways], axis=0)
    return costs


@remembered
def _leave(edge: Edge, keys: Keys) -> Costs:
    if not slm_allowed(edge):
        return np.full(len(keys), INF)
    ways = ways_to_slm(edge, target_of(edge.mode.setting.compiler).first_step(edge, keys.columns))
    stores = instructions(ways[0].end, edge.shape)
    work = {
        "slm_store": stores,
        "slm_line": slm_lines(edge, keys.columns),
        "barrier": 1 + edge.needs_barrier,
    }
    costs: Costs = cost_of(work, edge.mode.setting.weights) * edge.executions
    return costs + _cheapest(edge, ways, len(keys))


@remembered
def _enter(edge: Edge, keys: Keys) -> Costs:
    costs = np.full(len(keys), INF)
    for way in ways_from_slm(edge, keys.columns) if slm_allowed(edge) else ():
        loads = cost_of(
            {
                "slm_load": instructions(way.start, edge.shape),
                "slm_line": slm_lines(edge, way.start),
            },
            edge.mode.setting.weights,
        )
        costs = np.minimum(costs, loads * edge.executions + _way_costs(edge, way, len(keys)))
    return costs


def repeated_loads(edge: Edge, load: Table, wanted: Tiling, size: int) -> tuple[Indices, Indices]:
    """Each row of a load's table that gives one of the wanted layouts without moving data."""
    sides = ((load.ports[0], len(load)), (wanted, size))
    owners = (_rows([f for axis in tiling for f in axis[SG_FIELDS]], n) for tiling, n in sides)
    rows, targets = _join(*_numbered(*owners))
    first = target_of(edge.mode.setting.compiler).first_step(edge, take(load.ports[0], rows))
    free = np.broadcast_to(moves_nothing(edge, first, take(wanted, targets)), len(rows))
    return rows[free], targets[free]


@remembered
def _price(
    edge: Edge, source: Keys, target: Keys, load: Table | None, barriers: float, ties: bool
) -> Price:
    looks = (_rows(look(keys.columns, edge), len(keys)) for keys in (source, target))
    source_groups, target_groups = _numbered(*looks)
    sources, targets = _join(source_groups, target_groups)
    worth = may_meet(take(source.columns, sources), take(target.columns, targets))
    sources, targets = sources[worth], targets[worth]
    start, end = take(source.columns, sources), take(target.columns, targets)
    first = target_of(edge.mode.setting.compiler).first_step(edge, start)
    leave, enter = _leave(edge, source), _enter(edge, target)
    near = _cheapest(edge, ways_within(edge, first, end), len(sources))
    # The compiler drops a conversion between two layouts that only look the same.
    listed = np.where(same_subgroups(start, end), near, INF)
    again = np.full(len(target), INF)
    if load is not None:
        rows, wanted = repeated_loads(edge, load, target.columns, len(target))
        repacking = repack_costs(edge, take(load.ports[0], rows), take(target.columns, wanted))
        np.minimum.at(again, wanted, load.costs[rows] + repacking + barriers)
    if ties:
        written = target_of(edge.mode.setting.compiler).writes_regroups(edge)
        steps = 1.0 * negate(same(start, end)) + (negate(same(start, first)) & same(start, end))
        steps += negate(same_lanes(start, end))
        listed = listed * _COST_UNIT + steps * _CONVERSION * written
        leave, enter = leave * _COST_UNIT, enter * _COST_UNIT + _CONVERSION
        again = again * _COST_UNIT + _CONVERSION
    finite = listed < INF
    pairs = (sources[finite], targets[finite], listed[finite])
    return Price(*pairs, source_groups, target_groups, leave, enter, again)


@remembered
def _agreement(
    first: Keys, second: Keys, subgroups_only: bool, owners: int | None, barrier: float
) -> Price:
    fields = [at for at in range(len(first.rows[0])) if not subgroups_only or at % _FIELDS < 3]

    def group(row: tuple[int, ...], side: int) -> tuple[int, ...]:
        # A layout that repeats elements where it must not agrees with none of the other side.
        return (
            (side,) if owners and prod(row[::_FIELDS]) != owners else tuple(row[n] for n in fields)
        )

    groups = _numbered(*([group(r, n) for r in k.rows] for n, k in enumerate((first, second))))
    sources, targets = _join(*groups)
    leave, enter = np.zeros(len(first)), np.full(len(second), barrier)
    never = np.full(len(second), INF)
    return Price(
        sources, targets, np.zeros(len(sources)), groups[0], groups[1], leave, enter, never
    )


def barrier_cost(network: Network, bond: Bond) -> float:
    if bond.barrier is None:
        return INF
    executions = max(network.control.at(bond.barrier).executions, 1)
    return float(network.mode.setting.weights.barrier * executions)


def repeat_cost(network: Network, flow: Flow) -> float:
    """The barriers that a second load calls for."""
    return sum(barrier_cost(network, bond) for bond in flow.bonds) if flow.repeatable else 0.0


@dataclass(frozen=True, eq=False)
class Priced:
    """A problem with the tables behind it. Its first links are the network's flows, in order."""

    problem: Problem
    tables: list[Table]


def priced(network: Network, tables: list[Table], loads: list[Table], ties: bool = False) -> Priced:
    """`loads` are the tables from which repeated loads are chosen."""
    number = network.number

    def flow_link(flow: Flow) -> Link:
        at = number[flow.node]
        source, shown = _shown(tables[at], flow.port)
        users = dict.fromkeys((number[use.node], use.port) for use in flow.uses)
        target = _union(frozenset(_shown(tables[n], port)[0] for n, port in users))
        load = loads[at] if flow.repeatable else None
        price = _price(flow.edge, source, target, load, repeat_cost(network, flow), ties)
        terminals = tuple(Terminal(n, _within(tables[n], port, target)) for n, port in users)
        return Link(price, Terminal(at, shown), terminals, slm_size(flow.edge) * price.goes_far)

    links = [flow_link(flow) for flow in network.flows]
    for bond in network.bonds:
        ends = [
            (number[node], *_shown(tables[number[node]], 0)) for node in (bond.first, bond.second)
        ]
        barrier = barrier_cost(network, bond) * (_COST_UNIT if ties else 1)
        price = _agreement(ends[0][1], ends[1][1], bond.subgroups_only, bond.owners, barrier)
        first, second = (Terminal(node, shown) for node, _, shown in ends)
        links.append(Link(price, first, (second,)))
    costs = [_tie_costs(table) if ties else table.costs for table in tables]
    draws = {at: table.draws for at, table in enumerate(tables) if table.draws.any()}
    budget = network.mode.setting.slm_bytes - network.own_slm
    return Priced(Problem(costs, links, draws, budget), tables)


@remembered
def _tie_costs(table: Table) -> Costs:
    costs: Costs = (table.costs - table.costs.min()) * _COST_UNIT + table.oddness
    return costs

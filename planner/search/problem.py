"""Turn a network and its candidate tables into the solver's problem."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from itertools import zip_longest

from xeplan.planner.conversions.costs import barrier_cost, repeat_cost
from xeplan.planner.conversions.routes import slm_size, slm_taken
from xeplan.planner.formulate.registers import peak_of, registers
from xeplan.planner.network.network import Coupling, Flow, Network, Size
from xeplan.planner.search.columns import filled
from xeplan.planner.search.keys import Keys, shown, union
from xeplan.planner.search.pricing import (
    COST_UNIT,
    Slm,
    agreement_price,
    breaking_ties,
    conversion_price,
)
from xeplan.planner.search.table import Table, Tilings
from xeplan.solvers.problem import Costs, Link, Price, Problem, Terminal


def users_of(network: Network, flow: Flow) -> list[tuple[int, int]]:
    """The nodes and ports that read a flow, in the order of its link's users."""
    return list(dict.fromkeys((network.number[use.node], use.port) for use in flow.uses))


def problem_of(
    network: Network,
    tables: list[Table],
    loads: list[Table],
    slm: Slm = Slm.EXACT,
    through_slm: Container[int] | None = None,
) -> Problem:
    """Its first links are the flows, in order. Repeated loads are chosen from `loads`.

    With `through_slm`, only those flows may take that path.
    """
    memo, number = network.mode.memo, network.number
    links = []
    for at, flow in enumerate(network.flows):
        may_take = through_slm is None or at in through_slm
        links.append(_flow(network, flow, tables, loads, slm if may_take else Slm.NEVER))
    links += (_coupling(network, coupling, tables) for coupling in network.couplings)
    taking = {table for table in set(tables) if table.usage.any()}
    usage = {at: table.usage for at, table in enumerate(tables) if table in taking}
    budget = network.mode.setting.slm_bytes - network.own_slm
    # Reductions must leave room for the exchanges' buffer.
    exchanged = (slm_size(flow.edge) for flow in network.flows if flow.edge.exchangeable)
    budget -= min(max(exchanged, default=0), budget // 2)
    fixed = sum(barrier_cost(network, op) for op in network.fixed_barriers)
    peak = peak_of(
        network, lambda x: memo(_registers, tables[number[x.node]].tilings, x.port, x.size)
    )
    return Problem([table.costs for table in tables], links, usage, budget, peak, fixed)


def with_ties(network: Network, tables: list[Table], plain: Problem) -> Problem:
    """Without the peak, and with costs that are scaled up to make room for what breaks ties."""
    memo, scaled, links = network.mode.memo, dict[Price, Price](), []
    for link, flow in zip_longest(plain.links, network.flows):
        if link.price not in scaled and flow:
            source, target, _ = _terminals(network, flow, tables)
            scaled[link.price] = memo(breaking_ties, link.price, flow.edge, source, target)
        elif link.price not in scaled:
            scaled[link.price] = replace(link.price, enter=link.price.enter * COST_UNIT)
        links.append(Link(scaled[link.price], link.source, link.users, link.size))
    costs = [memo(_tie_costs, table) for table in tables]
    return Problem(costs, links, plain.usage, plain.budget)


def _registers(tilings: Tilings, port: int, size: Size) -> Costs:
    return filled(registers(size, tilings.ports[port]), len(tilings))


def _terminals(
    network: Network, flow: Flow, tables: list[Table]
) -> tuple[Keys, Keys, list[Terminal]]:
    """The keys of the source and of the users, and the terminals with the source's first."""
    memo, at = network.mode.memo, network.number[flow.node]
    source, rows = memo(shown, memo, tables[at].tilings, flow.port)
    users = [
        (node, *memo(shown, memo, tables[node].tilings, port))
        for node, port in users_of(network, flow)
    ]
    target, within = memo(union, memo, tuple(dict.fromkeys([keys for _, keys, _ in users])))
    terminals = [Terminal(at, rows)]
    for node, keys, own in users:
        terminals.append(Terminal(node, own if keys is target else within[keys][own]))
    return source, target, terminals


def _flow(network: Network, flow: Flow, tables: list[Table], loads: list[Table], slm: Slm) -> Link:
    source, target, (first, *users) = _terminals(network, flow, tables)
    load = loads[first.node] if flow.repeatable else None
    barriers = repeat_cost(network, flow)
    price = network.mode.memo(conversion_price, flow.edge, source, target, load, barriers, slm)
    return Link(price, first, tuple(users), slm_taken(flow.edge) if price.has_hub else 0)


def _coupling(network: Network, coupling: Coupling, tables: list[Table]) -> Link:
    memo, nodes = network.mode.memo, (coupling.first, coupling.second)
    first, second = (network.number[node] for node in nodes)
    (source, rows), (target, others) = (
        memo(shown, memo, tables[at].tilings, 0) for at in (first, second)
    )
    barrier = barrier_cost(network, coupling.barrier)
    price = memo(agreement_price, source, target, coupling.subgroups_only, coupling.owners, barrier)
    return Link(price, Terminal(first, rows), (Terminal(second, others),))


def _tie_costs(table: Table) -> Costs:
    if len(table) == 1:
        return filled(0, 1)
    costs: Costs = (table.costs - table.costs.min()) * COST_UNIT + table.tie_break
    return costs

"""Turn a network and its candidate tables into the solver's problem."""

from __future__ import annotations

from collections.abc import Container

from xeplan.planner.conversions.costs import barrier_cost, repeat_cost
from xeplan.planner.conversions.routes import slm_size, slm_taken
from xeplan.planner.formulate.registers import peak_of, registers
from xeplan.planner.network.network import Coupling, Flow, Network, Size
from xeplan.planner.search.columns import filled
from xeplan.planner.search.keys import shown, union
from xeplan.planner.search.pricing import (
    COST_UNIT,
    agreement_price,
    breaking_ties,
    conversion_price,
)
from xeplan.planner.search.table import Table, Tilings
from xeplan.solvers.problem import Costs, Link, Problem, Terminal


def users_of(network: Network, flow: Flow) -> list[tuple[int, int]]:
    """The nodes and ports that read a flow, in the order of its link's users."""
    return list(dict.fromkeys((network.number[use.node], use.port) for use in flow.uses))


def problem_of(
    network: Network,
    tables: list[Table],
    loads: list[Table],
    ties: bool = False,
    through_slm: Container[int] | None = None,
) -> Problem:
    """Its first links are the flows, in order. Repeated loads are chosen from `loads`.

    With `ties`, costs are scaled up to make room for what breaks ties. With `through_slm`, only
    those flows may take that path.
    """
    links = [
        _flow(network, flow, tables, loads, ties, through_slm is None or at in through_slm)
        for at, flow in enumerate(network.flows)
    ]
    links += (_coupling(network, coupling, tables, ties) for coupling in network.couplings)
    usage = {at: table.usage for at, table in enumerate(tables) if table.usage.any()}
    budget = network.mode.setting.slm_bytes - network.own_slm
    # Reductions must leave room for the exchanges' buffer.
    exchanged = (slm_size(flow.edge) for flow in network.flows if flow.edge.exchangeable)
    budget -= min(max(exchanged, default=0), budget // 2)
    if ties:
        return Problem([network.mode.memo(_tie_costs, t) for t in tables], links, usage, budget)
    fixed = sum(barrier_cost(network, op) for op in network.fixed_barriers)
    memo, number = network.mode.memo, network.number
    peak = peak_of(
        network, lambda x: memo(_registers, tables[number[x.node]].tilings, x.port, x.size)
    )
    return Problem([table.costs for table in tables], links, usage, budget, peak, fixed)


def _registers(tilings: Tilings, port: int, size: Size) -> Costs:
    return filled(registers(size, tilings.ports[port]), len(tilings))


def _flow(
    network: Network, flow: Flow, tables: list[Table], loads: list[Table], ties: bool, slm: bool
) -> Link:
    memo, at = network.mode.memo, network.number[flow.node]
    source, rows = memo(shown, memo, tables[at].tilings, flow.port)
    users = [
        (node, *memo(shown, memo, tables[node].tilings, port))
        for node, port in users_of(network, flow)
    ]
    target, within = memo(union, memo, tuple(dict.fromkeys(keys for _, keys, _ in users)))
    load = loads[at] if flow.repeatable else None
    barriers = repeat_cost(network, flow)
    price = memo(conversion_price, flow.edge, source, target, load, barriers, slm)
    if ties:
        price = memo(breaking_ties, price, flow.edge, source, target)
    terminals = tuple(
        Terminal(node, own if keys is target else within[keys][own]) for node, keys, own in users
    )
    return Link(price, Terminal(at, rows), terminals, slm_taken(flow.edge) if price.has_hub else 0)


def _coupling(network: Network, coupling: Coupling, tables: list[Table], ties: bool) -> Link:
    memo, nodes = network.mode.memo, (coupling.first, coupling.second)
    first, second = (network.number[node] for node in nodes)
    (source, rows), (target, others) = (
        memo(shown, memo, tables[at].tilings, 0) for at in (first, second)
    )
    barrier = barrier_cost(network, coupling.barrier) * (COST_UNIT if ties else 1)
    price = memo(agreement_price, source, target, coupling.subgroups_only, coupling.owners, barrier)
    return Link(price, Terminal(first, rows), (Terminal(second, others),))


def _tie_costs(table: Table) -> Costs:
    costs: Costs = (table.costs - table.costs.min()) * COST_UNIT + table.tie_break
    return costs

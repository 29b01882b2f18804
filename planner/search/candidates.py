"""Each node's candidates, as columns: the layouts of the space that meet its constraints."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xeplan.models.claims import AllOf, Constraint
from xeplan.models.kernel import Value
from xeplan.models.logic import Term, Truth, every, negate, pick
from xeplan.models.relations import Picked, Relation
from xeplan.models.tiling import Axis, Tiling
from xeplan.planner.conversions.costs import cost_of, tie_break
from xeplan.planner.network.network import Network, Node
from xeplan.planner.rules.base import Rule, Site
from xeplan.planner.search.space import Space, layouts, space_of
from xeplan.planner.targets import target_of
from xeplan.solvers.formula import Finite
from xeplan.solvers.problem import Costs, Indices


@dataclass(frozen=True, eq=False)
class Signature:
    """All that decides a node's candidates and costs. Equal signatures are one object."""

    site: Site
    rule: Rule
    extras: tuple[Constraint, ...]
    executions: int
    # The recomputed values that it reads, each at a port.
    inputs: tuple[tuple[int, Signature], ...]


def signatures(network: Network) -> dict[Node, Signature]:
    found: dict[Node, Signature] = {}
    for node in (*network.recomputed.values(), *network.nodes):
        inputs = tuple(
            (port, found[network.recomputed[v]]) for v, port in recomputed_inputs(network, node)
        )
        fields = (node.site, node.rule, tuple(node.extras), node.executions, inputs)
        found[node] = network.mode.memo(Signature, *fields)
    return found


def recomputed_inputs(network: Network, node: Node) -> list[tuple[Value, int]]:
    return list(
        dict.fromkeys((u.value, u.port) for u in node.uses if u.value in network.recomputed)
    )


class RowVerdict(NamedTuple):
    legal: Truth
    # Last-resort constraints given up.
    resorts: Term
    cost: Term


def _judge(constraints: Iterable[Constraint], ports: Sequence[Tiling]) -> tuple[Truth, Term]:
    legal, resorts = True, 0
    for constraint in constraints:
        holds = constraint.claim.holds(ports)
        if constraint.last_resort:
            resorts = resorts + negate(holds)
        else:
            legal = legal & holds
    return legal, resorts


def _open_constraints(rule: Rule, first_is_valid: bool) -> list[Constraint]:
    """Those that do not already hold by the way in which ports are derived."""
    valid = {r.port for r in rule.relations if isinstance(r, Picked)} | {-(not first_is_valid)}
    return [
        constraint
        for constraint in rule.constraints
        if not isinstance(constraint.claim, Relation)
        and not (constraint.rule.startswith("layout.") and _port_of(constraint) in valid)
    ]


def _port_of(constraint: Constraint) -> int:
    claim = constraint.claim
    return claim.claims[0].port if isinstance(claim, AllOf) else claim.port


def recompute(signature: Signature, tiling: Tiling) -> RowVerdict:
    """The price of computing a cheap value, and all that it is made of, in a layout."""
    ports = signature.rule.derive(tiling)
    legal, resorts = _judge(_open_constraints(signature.rule, True), ports)
    weights = signature.site.mode.setting.weights
    cost = cost_of(signature.rule.work(ports), weights) * signature.executions
    # A pinned value stays as it is, so one in another layout is an op more.
    pinned, _ = _judge(signature.extras, ports)
    cost = cost + pick(pinned, 0, weights.arithmetic * signature.executions)
    return _with_inputs(signature, ports, RowVerdict(legal, resorts, cost))


def _with_inputs(signature: Signature, ports: Sequence[Tiling], verdict: RowVerdict) -> RowVerdict:
    for port, source in signature.inputs:
        legal, resorts, cost = recompute(source, ports[port])
        verdict = RowVerdict(verdict.legal & legal, verdict.resorts + resorts, verdict.cost + cost)
    return verdict


def take(tiling: Tiling, rows: Any) -> Tiling:
    return tuple(Axis(*(x[rows] if isinstance(x, np.ndarray) else x for x in a)) for a in tiling)


def concrete(tiling: Tiling, row: int) -> Tiling:
    return tuple(Axis(*map(int, axis)) for axis in take(tiling, row))


def projected(tiling: Tiling, site: Site) -> Tiling:
    """With the least tile, wherever the target regroups freely. Nothing converts more easily."""
    free = site.mode.blocked and target_of(site.mode.setting.compiler).regroups_freely(tiling)
    return tuple(axis._replace(inst=pick(free, axis.lane_unit, axis.inst)) for axis in tiling)


@dataclass(frozen=True, eq=False)
class Table:
    site: Site
    rule: Rule
    ports: list[Tiling]
    costs: Costs
    usage: Costs
    # Rows of one group differ only in tiles that can be regrouped.
    groups: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.costs)

    def rows(self, rows: Indices) -> Table:
        ports = [take(port, rows) for port in self.ports]
        return Table(
            self.site, self.rule, ports, self.costs[rows], self.usage[rows], self.groups[rows]
        )

    def row(self, row: int) -> list[Tiling]:
        return [concrete(port, row) for port in self.ports]

    @cached_property
    def cheapest(self) -> Table:
        """The cheapest row of each group."""
        order = np.lexsort((self.costs, self.groups))
        return self.rows(order[np.unique(self.groups[order], return_index=True)[1]])

    @cached_property
    def coarse(self) -> Table:
        """`cheapest`, with `inst_data` projected out."""
        return replace(self.cheapest, ports=[projected(x, self.site) for x in self.cheapest.ports])

    @cached_property
    def tie_break(self) -> Costs:
        odd = tie_break(self.ports[0], self.rule.shapes[0], self.site.subgroups)
        return np.broadcast_to(odd, len(self)).astype(float)


def _legal(space: Space, site: Site, rule: Rule) -> tuple[Table, Term]:
    """The rows that the rule allows, at the cost of one execution."""
    mode = site.mode
    first, groups, tiles = mode.memo(
        layouts, space, rule.shapes[0], site.subgroups, mode.workgroup, mode.blocked
    )
    legal, resorts = _judge(_open_constraints(rule, False), rule.derive(first))
    rows = np.flatnonzero(np.broadcast_to(legal, len(groups)))
    ports = rule.derive(take(first, rows))
    work = rule.work(ports)
    free: Truth = True
    for port in ports:
        free = free & target_of(mode.setting.compiler).regroups_freely(port)
    groups = groups[rows] << 24 | np.where(free, 0, tiles[rows] + 1)
    costs, usage = cost_of(work, mode.setting.weights), work.get("slm_bytes", 0)
    costs, usage = (np.broadcast_to(x, len(rows)).astype(float) for x in (costs, usage))
    return Table(site, rule, ports, costs, usage, groups), np.broadcast_to(resorts, len(tiles))[
        rows
    ]


def candidates(space: Space, signature: Signature, last_resort: bool) -> Table:
    table, resorts = signature.site.mode.memo(_legal, space, signature.site, signature.rule)
    legal, more = _judge(signature.extras, table.ports)
    if signature.extras:
        rows = np.flatnonzero(np.broadcast_to(legal, len(table)))
        table, resorts = table.rows(rows), (resorts + more)[rows]
    own = RowVerdict(True, resorts, table.costs * signature.executions)
    legal, resorts, costs = _with_inputs(signature, table.ports, own)
    legal = (
        legal
        & (table.usage <= signature.site.mode.setting.slm_bytes)
        & (last_resort | (resorts == 0))
    )
    costs = costs + resorts * float(signature.site.mode.setting.weights.last_resort)
    table = Table(table.site, table.rule, table.ports, costs, table.usage, table.groups)
    return table if legal.all() else table.rows(np.flatnonzero(legal))


@dataclass(frozen=True)
class RowRules:
    """A node's constraints, as a formula over the number of its row in a table."""

    signature: Signature
    table: Table

    def __call__(self, row: Finite) -> Truth:
        ports = [
            tuple(Axis(*(row.look_up(x) if np.ndim(x) else int(x) for x in axis)) for axis in port)
            for port in self.table.ports
        ]
        constraints = (*self.signature.rule.constraints, *self.signature.extras)
        return every(c.claim.holds(ports) for c in constraints if not c.last_resort)


def pinned_tables(network: Network) -> dict[Node, Table]:
    """The layouts in which each pinned, recomputed op can stand as it is written."""
    pinned = [node for node in network.recomputed.values() if node.pins]
    if not pinned:
        return {}
    space, made = space_of(network), signatures(network)
    return {node: network.mode.memo(candidates, space, made[node], True) for node in pinned}

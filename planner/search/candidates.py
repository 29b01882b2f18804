"""Each node's candidates, as columns: the layouts of the space that meet its constraints."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xeplan.models.claims import AllOf, Constraint
from xeplan.models.kernel import Value
from xeplan.models.layout import Shape
from xeplan.models.logic import Term, Truth, certain, every, negate, pick
from xeplan.models.relations import Mergeable, Picked, Relation
from xeplan.models.tiling import Axis, Tiling
from xeplan.planner.conversions.costs import cost_of
from xeplan.planner.network.network import Network, Node
from xeplan.planner.rules.base import Mode, Rule, Site
from xeplan.planner.rules.grammar import grammar
from xeplan.planner.search.columns import filled, rows_where
from xeplan.planner.search.space import Layouts, Space, layouts, space_of
from xeplan.planner.search.table import Table, tilings_of
from xeplan.solvers.rows import Rows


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
            (port, found[network.recomputed[v]]) for v, port in _recomputed_inputs(network, node)
        )
        fields = (node.site, node.rule, tuple(node.extras), node.executions, inputs)
        found[node] = network.mode.memo(Signature, *fields)
    return found


def _recomputed_inputs(network: Network, node: Node) -> list[tuple[Value, int]]:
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
        elif not certain(holds):
            legal = every((legal, holds))
    return legal, resorts


def _open_constraints(rule: Rule) -> list[Constraint]:
    """Those that do not already hold, given a layout of the first port and the way in which the
    others are derived.
    """
    valid = {0, *(r.port for r in rule.relations if isinstance(r, Picked))}
    return [
        constraint
        for constraint in rule.constraints
        if not (constraint.implied or isinstance(constraint.claim, Relation))
        and not (constraint.rule.startswith("layout.") and _port_of(constraint) in valid)
    ]


def _port_of(constraint: Constraint) -> int:
    claim = constraint.claim
    return claim.claims[0].port if type(claim) is AllOf else claim.port


def recompute(signature: Signature, tiling: Tiling) -> RowVerdict:
    """The price of computing a cheap value, and all that it is made of, in a layout."""
    ports = signature.rule.derive(tiling)
    mode = signature.site.mode
    legal, resorts = _judge(mode.memo(_open_constraints, signature.rule), ports)
    weights = mode.setting.weights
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


def _is_dear(constraint: Constraint) -> bool:
    """It divides a field of the grid by one of the tile, or multiplies them."""
    return constraint.rule == "layout.tile_divides" or type(constraint.claim) is Mergeable


def _layouts(space: Space, mode: Mode, subgroups: int, shape: Shape) -> tuple[Layouts, Truth]:
    """A value's candidates, and which grids and tiles together are a layout of it."""
    found = layouts(space, shape, subgroups, mode.workgroup, mode.blocked)
    constraints = mode.memo(grammar, mode, subgroups, 0, shape)
    if mode.blocked:  # `fits` has seen to it that the tile divides the block
        constraints = [constraint for constraint in constraints if not _is_dear(constraint)]
    return found, found.fits & _judge(constraints, [found.crossed])[0]


def _legal(space: Space, site: Site, rule: Rule) -> tuple[Table, Term]:
    """The rows that the rule allows, at the cost of one execution.

    Most claims are about the grid or about the tile, so they are tested before those are paired.
    """
    mode, relations = site.mode, tuple(rule.relations)
    found, valid = mode.memo(_layouts, space, mode, site.subgroups, rule.shapes[0])
    cheap, dear = list[Constraint](), list[Constraint]()
    for constraint in mode.memo(_open_constraints, rule):
        (dear if _is_dear(constraint) else cheap).append(constraint)
    legal, resorts = _judge(cheap, rule.derive(found.crossed))
    tilings = tilings_of(mode, found, relations, (valid & legal).ravel().nonzero()[0], False)
    if isinstance(resorts, np.ndarray):
        resorts = np.broadcast_to(resorts, found.fits.shape).ravel()[tilings.numbers]
    legal, more = _judge(dear, tilings.ports)
    work = rule.work(tilings.ports)
    costs, usage = cost_of(work, mode.setting.weights), work.get("slm_bytes", 0)
    table = Table(site, rule, tilings, filled(costs, len(tilings)), filled(usage, len(tilings)))
    return _where(legal, table, resorts + more)


def _where(legal: Truth, table: Table, resorts: Term) -> tuple[Table, Term]:
    rows = rows_where(legal, len(table))
    if len(rows) == len(table):
        return table, resorts
    return table.rows(rows), resorts[rows] if isinstance(resorts, np.ndarray) else resorts


def candidates(space: Space, signature: Signature, last_resort: bool) -> Table:
    setting = signature.site.mode.setting
    table, resorts = signature.site.mode.memo(_legal, space, signature.site, signature.rule)
    if signature.extras:
        legal, more = _judge(signature.extras, table.ports)
        table, resorts = _where(legal, table, resorts + more)
    own = RowVerdict(True, resorts, table.costs * signature.executions)
    legal, resorts, costs = _with_inputs(signature, table.ports, own)
    legal = every((legal, table.usage <= setting.slm_bytes, last_resort or resorts == 0))
    costs = costs + resorts * float(setting.weights.last_resort)
    return _where(legal, Table(table.site, table.rule, table.tilings, costs, table.usage), 0)[0]


@dataclass(frozen=True)
class RowRules:
    """A node's constraints, as a formula over the number of its row in a table."""

    signature: Signature
    table: Table

    def __call__(self, rows: Rows) -> Truth:
        ports = [
            tuple(Axis(*(x if type(x) is int else rows.term(x.tolist()) for x in a)) for a in port)
            for port in self.table.tilings.rows(np.array(rows.numbers)).ports
        ]
        site, rule = self.signature.site, self.signature.rule
        constraints = (
            *site.mode.memo(grammar, site.mode, site.subgroups, 0, rule.shapes[0]),
            *site.mode.memo(_open_constraints, rule),
            *self.signature.extras,
        )
        return every(c.claim.holds(ports) for c in constraints if not c.last_resort)


def pinned_tables(network: Network) -> dict[Node, Table]:
    """The layouts in which each pinned, recomputed op can stand as it is written."""
    pinned = [node for node in network.recomputed.values() if node.pins]
    if not pinned:
        return {}
    space, made = space_of(network), signatures(network)
    return {node: network.mode.memo(candidates, space, made[node], True) for node in pinned}

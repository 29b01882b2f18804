"""The cheapest plans that differ in a way that matters, by Lawler's partitioning.

Each plan splits what is left of its part of the space: a new part agrees with it on the first
few anchors, and differs on the next. A part is solved only when its bound comes to the top.

A load that all its users repeat has a new layout in name only. Such plans are cheap and many, so
where one is a part's best, the part is solved again with that value loaded once.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from xeplan.models.kernel import Value
from xeplan.models.logic import Term
from xeplan.models.tiling import Tiling
from xeplan.planner.formulate.pins import Place
from xeplan.planner.network.network import Network, Node
from xeplan.planner.search.problem import users_of
from xeplan.planner.search.search import Search
from xeplan.planner.search.solve import Solved
from xeplan.planner.search.table import Table
from xeplan.planner.search.ties import Found
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import INF
from xeplan.solvers.proof import Proof
from xeplan.solvers.relaxation import Relaxation

Differ = Literal["grid", "any"]
_Masks = dict[int, NDArray[np.bool_]]


def _watched(network: Network, places: list[Place]) -> list[tuple[int, int]]:
    """The nodes and ports whose layouts tell plans apart: those named, or else the anchors."""
    if places:
        return [
            (at, port)
            for at, node in enumerate(network.nodes)
            for place in places
            for port in _ports(node, place)
        ]
    anchors = [at for at, node in enumerate(network.nodes) if node.rule.attributes]
    # Nothing depends on a prefetch, so its grids would only multiply the list by their ties.
    working = [at for at in anchors if network.nodes[at].op.name != "xegpu.prefetch_nd"]
    repeatable = {flow.node for flow in network.flows if flow.repeatable}

    def order(at: int) -> tuple[bool, bool]:
        # Products decide most, so splitting on them first leaves the fewest parts to solve. With
        # repeatable loads last, a part that loads a value once has all other anchors fixed.
        return "dpas" not in network.nodes[at].op.name, network.nodes[at] in repeatable

    return [(at, 0) for at in sorted(working or anchors, key=order)]


def _ports(node: Node, place: Place) -> list[int]:
    if isinstance(place, Value):
        return [node.defines[place]] if place in node.defines else []
    op, attribute = place
    return [node.rule.attributes.get(attribute, 0)] if op is node.op else []


def _traits(tiling: Tiling, differ: Differ) -> list[Term]:
    """Strides are left out: they only renumber the subgroups or lanes."""
    if differ == "grid":
        return [axis.sg_count for axis in tiling]
    return [t for x in tiling for t in (x.sg_count, x.sg_data, x.inst, x.lane_count, x.lane_data)]


@dataclass(order=True)
class _Part:
    bound: float
    # Among equal bounds, solved parts come first, and then the oldest.
    unsolved: bool
    serial: int
    search: Search = field(compare=False)
    masks: _Masks = field(compare=False)
    restricted: Search | None = field(default=None, compare=False)
    found: Found | None = field(default=None, compare=False)
    proof: Proof = field(default=Proof(0), compare=False)
    relaxation: Relaxation | None = field(default=None, compare=False)


def ranked(
    searches: list[Search], places: list[Place], differ: Differ, deadline: Deadline
) -> Iterator[Solved]:
    """Plans, cheapest first, each with the proof that none of the rest is cheaper."""
    serial, seen, certain = count(), set(), True
    networks = [search.network for search in searches]
    heap = [_Part(0, True, next(serial), search, {}) for search in searches]
    while heap:
        part = heapq.heappop(heap)
        if part.unsolved:
            if not deadline.left:
                certain = False
                continue
            search = part.restricted
            if search is None:
                # Most parts never come to the top again, once the first search has bounded them.
                part.restricted = part.search.restricted(part.masks)
                part.bound = max(part.bound, part.restricted.bound(deadline))
                if part.bound < INF:
                    heapq.heappush(heap, part)
                continue
            outcome, part.proof = search.solve(deadline)
            first, relaxation = search.searched(deadline)
            part.relaxation = relaxation if first.closed else None
            certain &= part.proof.shows(outcome.best.cost) if outcome.best else outcome.closed
            if outcome.best and (unused := _unused_loads(outcome.best)):
                once = _loading_once(part.search, unused)
                heapq.heappush(heap, _Part(part.bound, True, part.serial, once, part.masks))
            elif outcome.best:
                part.found, part.bound, part.unsolved = outcome.best, outcome.best.cost, False
                heapq.heappush(heap, part)
            continue
        assert part.found
        ports = _watched(part.search.network, places)
        traits = [tuple(_traits(part.found.ports[node][port], differ)) for node, port in ports]
        if tuple(traits) not in seen:
            seen.add(tuple(traits))
            yield Solved(networks, part.found, part.proof if certain else Proof(0))
        agreed = dict(part.masks)
        for (node, port), values in zip(ports, traits, strict=True):
            table = part.search.domains.tables[node]
            columns = zip(_traits(table.ports[port], differ), values, strict=True)
            alike = np.all([np.broadcast_to(c == v, len(table)) for c, v in columns], axis=0)
            allowed = agreed.get(node, np.True_)
            bound = _bound(part, node, allowed & ~alike)
            if bound < INF:
                masks = {**agreed, node: allowed & ~alike}
                heapq.heappush(heap, _Part(bound, True, next(serial), part.search, masks))
            agreed[node] = allowed & alike


def _unused_loads(found: Found) -> set[int]:
    """The nodes that every user loads again."""
    network, loads, used = found.domains.network, set(), set()
    for number, flow in enumerate(network.flows):
        if flow.repeatable:
            at = network.number[flow.node]
            loads.add(at)
            wanted = (found.ports[node][port] for node, port in users_of(network, flow))
            if any((number, tiling) not in found.repeated for tiling in wanted):
                used.add(at)
    return loads - used


def _loading_once(search: Search, nodes: set[int]) -> Search:
    domains, loads = search.domains, list(search.domains.loads)
    for at in nodes:
        loads[at] = domains.network.mode.memo(_unaffordable, domains.tables[at])
    return Search(replace(domains, loads=loads), search.chooser)


def _unaffordable(table: Table) -> Table:
    return replace(table, costs=table.costs + INF)


def _bound(part: _Part, node: int, rows: NDArray[np.bool_]) -> float:
    if not rows.any():
        return INF
    if part.relaxation is None or part.found is None:
        return part.bound
    table, dual = part.found.domains.tables[node], part.relaxation.dual
    group = table.coarse_rows(np.flatnonzero(rows))
    extra = dual.reduced_costs(node)[group] + table.costs[rows] - table.cheapest.costs[group]
    return max(
        part.bound, dual.value - part.relaxation.rebate - dual.tolerance + float(extra.min())
    )

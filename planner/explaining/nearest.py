"""The layouts nearest to a pin that does not work."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from math import prod

import numpy as np

from xeplan.models.layout import AnyLayout, Layout, Shape
from xeplan.models.spelling import complete, spell
from xeplan.models.tiling import Tiling
from xeplan.planner.formulate.encoding import Fact
from xeplan.planner.job import Job
from xeplan.planner.network.network import Node
from xeplan.planner.search.domains import domains_of
from xeplan.planner.search.modes import build_networks
from xeplan.planner.search.search import Search
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import INF
from xeplan.solvers.relaxation import relax

_QUANTITIES = {
    "sg_layout": "sg_count",
    "sg_data": "sg_data",
    "inst_data": "inst",
    "lane_layout": "lane_count",
    "lane_data": "lane_data",
}
# Changing an entry at all counts for more than how far it moves.
_CHANGED = 16.0
_MOST_ROWS = 200


def nearest_layouts(freed: Job, fact: Fact, deadline: Deadline) -> Iterator[AnyLayout]:
    """Layouts with the fields of a pin, nearest first. `freed` is the job without that pin."""
    assert fact.pin and fact.node
    port, pin = fact.pin
    network = build_networks(freed.kernel, freed.setting, freed.requested(), freed.memo)[-1]
    twins = (n for n in network.nodes if _identity(n) == _identity(fact.node))
    node, shape = next(twins, None), fact.node.rule.shapes[port]
    if node is None or pin.layout.rank != len(shape):
        return
    for flow in network.flows:
        flow.repeatable &= flow.node is not node  # it will be pinned again
    search, at = Search(domains_of(network, last_resort=False)), network.number[node]
    table = search.domains.tables[at]
    if search.coarse is None or (dual := relax(search.coarse, deadline).dual).value == INF:
        return
    # What the rest of the kernel would pay for each candidate; infinite if it could not follow.
    group = table.coarse_rows(np.arange(len(table)))
    price = dual.reduced_costs(at)[group] + table.costs - table.cheapest.costs[group]
    distance = _distance(pin.layout, table.ports[port], shape, len(table))
    # A grid with fewer subgroups than the pin's makes the rest repeat work.
    busy = np.prod([np.broadcast_to(x.sg_count, len(table)) for x in table.ports[port]], axis=0)
    repeats = busy < min(_busy(pin.layout, shape), busy[price < INF].max(initial=1))
    rows = (row for row in np.lexsort((price, distance, repeats)) if price[row] < INF)
    seen = {pin.layout}
    for row in islice(rows, _MOST_ROWS):
        layout = _with_fields_of(pin.layout, table.row(row)[port], shape, network.mode.workgroup)
        if layout not in seen and layout.flatten()[0].written():
            seen.add(layout)
            yield layout


def _identity(node: Node) -> tuple[object, ...]:
    """What stays the same when a kernel is transformed a second time, which makes new ops."""
    op = node.op
    return op.name, op.line, op.column, [value.name for value in node.defines]


def _busy(pin: AnyLayout, shape: Shape) -> int:
    """The subgroups that a pin surely gives different blocks."""
    counts, blocks = pin.effective("sg_layout"), pin.effective("sg_data")
    if not counts or not blocks:
        return 1
    return prod(n for n, block, extent in zip(counts, blocks, shape, strict=True) if block < extent)


def _distance(pin: AnyLayout, tiling: Tiling, shape: Shape, size: int) -> np.ndarray:
    total = np.zeros(size)
    for field, quantity in _QUANTITIES.items():
        for d, wanted in enumerate(pin.effective(field) or ()):
            apart = np.abs(np.log2(getattr(tiling[d], quantity) / wanted))
            if field == "sg_layout":  # any count wraps around on a dimension that is held whole
                apart = apart * ~_wraps(pin, tiling, shape, d)
            total += apart + _CHANGED * (apart > 0)
    for d, stride in enumerate(pin.strides("sg") if pin.effective("sg_layout") else ()):
        total += (tiling[d].sg_count > 1) & (tiling[d].sg_stride != stride)
    return total


def _wraps(pin: AnyLayout, tiling: Tiling, shape: Shape, d: int) -> np.ndarray:
    blocks = pin.effective("sg_data")
    return np.asarray((tiling[d].sg_data == shape[d]) & bool(blocks and blocks[d] == shape[d]))


def _with_fields_of(pin: AnyLayout, tiling: Tiling, shape: Shape, workgroup: bool) -> AnyLayout:
    plainest, fields = spell(tiling, shape, workgroup), set(pin.flatten()[0].written())
    full = complete(pin, tiling, shape, workgroup, True) or plainest
    same_grid = full.effective("sg_layout") == plainest.effective("sg_layout")
    if isinstance(full, Layout) and "order" not in fields:
        full = plainest if same_grid else full
        grids = [getattr(full, name) or () for name in fields & {"sg_layout", "lane_layout"}]
        if all(sum(count > 1 for count in grid) <= 1 for grid in grids):
            full = full.with_fields(order=None)
    return full.with_fields(**dict.fromkeys(set(_QUANTITIES) - fields))

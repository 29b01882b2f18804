"""Whether a number is the same in all lanes of a subgroup, as those of a tile's access must be."""

from __future__ import annotations

from collections.abc import Iterable

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import LANES
from xeplan.planner.analysis.addresses import Addresses
from xeplan.planner.analysis.control import carried, steering
from xeplan.planner.analysis.launch import stated_block
from xeplan.planner.analysis.symbolic.evaluation import substitute
from xeplan.planner.analysis.symbolic.index import Index, Symbol
from xeplan.planner.analysis.symbolic.known import Known

_LANE = Symbol("coordinate", "lane", Known(0, LANES - 1))
_WORK_ITEM_IDS = ("gpu.thread_id", "gpu.global_id", "gpu.lane_id", "xevm.local_id", "xevm.lane_id")


def differ_between_lanes(values: Iterable[Value], addresses: Addresses) -> bool:
    """Whether any of these integers, or the view of any of these memrefs, may."""
    varying = addresses.values.varying
    pending = [value for value in values if value in varying]
    seen = set(pending)
    while pending:
        for index in addresses.view(pending.pop()).parts:
            if _follows_the_lane(index, addresses):
                return True
            for op in (value.op for value in _opaque(index).values() if value.op):
                inputs = varying.intersection(_inputs(op)) - seen
                pending += inputs
                seen |= inputs
    return False


def _opaque(index: Index) -> dict[Symbol, Value]:
    """The values in it that have no formula, such as one that is loaded."""
    keys = {symbol: symbol.key for symbol in index.symbols() if symbol.kind == "unknown"}
    found = {symbol: key[0] for symbol, key in keys.items() if isinstance(key, tuple)}
    return {symbol: value for symbol, value in found.items() if isinstance(value, Value)}


def _inputs(op: Op) -> list[Value]:
    if not op.regions:
        return op.operands
    return [*steering(op), *(user.operands[at] for feeds, _ in carried(op) for user, at in feeds)]


def _follows_the_lane(index: Index, addresses: Addresses) -> bool:
    # Each id of a work-item, with its dimension.
    ids: dict[Symbol, object] = {}
    for symbol in index.symbols():
        if symbol.kind == "subgroup" and isinstance(symbol.key, tuple):
            name, dimension = symbol.key
            if name != "subgroup_id":
                ids[symbol] = dimension
    for symbol, value in _opaque(index).items():
        if value.op and value.op.name.startswith(_WORK_ITEM_IDS):
            ids[symbol] = value.op.attrs.get("dimension", 0)
    block = stated_block(addresses.values.kernel)
    if ids and block and block[0] % LANES:  # a subgroup spans several rows of the workgroup
        return True
    apart = {
        symbol: Index.of(_LANE) + Index.of(Symbol("unknown", symbol, Known(0))) * LANES
        for symbol, dimension in ids.items()
        if dimension == 0
    }
    return _LANE in substitute(index, apart).symbols()

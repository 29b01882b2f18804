"""What a number is for one subgroup, and whether it is the same in all of that one's lanes."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod

from xeplan.models import limits
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import LANES
from xeplan.planner.analysis.addresses import Addresses
from xeplan.planner.analysis.control import carried, privately_stored, steering
from xeplan.planner.analysis.symbolic.evaluation import substitute
from xeplan.planner.analysis.symbolic.index import Index, Symbol
from xeplan.planner.analysis.symbolic.known import Known
from xeplan.planner.analysis.symbolic.operators import floordiv, mod
from xeplan.planner.analysis.values import Values
from xeplan.planner.mlir.syntax import syntax_of

_LANE = Symbol("coordinate", "lane", Known(0, LANES - 1))
_ANY_LANE = Index.of(_LANE)
_ANY_SUBGROUP = Index.of(Symbol("unknown", "subgroup", Known(0)))
_WORK_ITEM_IDS = ("gpu.thread_id", "gpu.global_id", "gpu.lane_id", "xevm.local_id", "xevm.lane_id")
# Each gives all lanes one result.
_COLLECTIVES = ("gpu.subgroup_broadcast", "gpu.subgroup_reduce", "gpu.all_reduce")


def differ_between_lanes(values: Iterable[Value], addresses: Addresses) -> bool:
    """Whether any of these integers, or the view of any of these memrefs, may."""
    varying = addresses.values.varying
    pending = [value for value in values if value in varying]
    seen = set(pending)
    while pending:
        value = pending.pop()
        stored = addresses.values.kernel.analysis(privately_stored)
        inputs = [x for buffer in addresses.buffers(value) for x in stored.get(buffer, ())]
        for index in addresses.view(value).parts:
            if _follows_the_lane(index, addresses.values):
                return True
            inputs += (x for one in _opaque(index).values() if one.op for x in _inputs(one.op))
        new = varying.intersection(inputs) - seen
        pending += new
        seen |= new
    return False


def as_seen(index: Index, values: Values, subgroup: Index, lane: Index = _ANY_LANE) -> Index:
    """With the ids of a work-item in the place of their symbols."""
    given = {}
    for symbol, (name, d) in _ids(index).items():
        if name == "subgroup_id":
            given[symbol] = subgroup
        elif name == "lane_id":
            given[symbol] = lane
        else:
            given[symbol] = _thread_id(values, d, subgroup, lane)
            if name == "global_id":
                given[symbol] += Index.of(Symbol("unknown", (name, d), Known(0))) * _run(values, d)
    return substitute(index, given)


def _run(values: Values, d: int) -> int:
    """A number that divides the workgroup's size along a dimension."""
    return values.kernel.block[d] or (1 if d else LANES)


def _thread_id(values: Values, d: int, subgroup: Index, lane: Index) -> Index:
    sizes = [size or 0 for size in values.kernel.block]
    if all(sizes):
        return mod(floordiv(subgroup * LANES + lane, prod(sizes[:d])), sizes[d])
    # A workgroup of unknown shape is taken to have whole subgroups in each row.
    row = Index.of(Symbol("unknown", ("thread_id", d), Known(0), (subgroup,)))
    if d:
        return row
    return (row if values.kernel.analysis(_has_rows) else subgroup) * LANES + lane


def _has_rows(kernel: Kernel) -> bool:
    return any(op.name.startswith(_WORK_ITEM_IDS) and _id_of(op)[1] for op in kernel.ops)


def _ids(index: Index) -> dict[Symbol, tuple[str, int]]:
    """Each id in it, with its name and its dimension."""
    found = {s: s.key for s in index.symbols() if s.kind == "subgroup" and isinstance(s.key, tuple)}
    for symbol, value in _opaque(index).items():
        if value.op and value.op.name.startswith(_WORK_ITEM_IDS):
            found[symbol] = _id_of(value.op)
    return found


def _id_of(op: Op) -> tuple[str, int]:
    _, name, *axis = op.name.split(".")
    return name, "xyz".find(axis[0]) if axis else int(op.attrs.get("dimension", 0))


def _opaque(index: Index) -> dict[Symbol, Value]:
    """The values in it that have no formula, such as one that is loaded."""
    keys = {symbol: symbol.key for symbol in index.symbols() if symbol.kind == "unknown"}
    found = {symbol: key[0] for symbol, key in keys.items() if isinstance(key, tuple)}
    return {symbol: value for symbol, value in found.items() if isinstance(value, Value)}


def _inputs(op: Op) -> list[Value]:
    """Those through which lanes may get different results."""
    if op.name in _COLLECTIVES:
        return []
    if op.name == "gpu.shuffle" and any(x.text == "idx" for x in syntax_of(op).statement.body):
        return op.operands[1:]
    if not op.regions:
        return op.operands
    return [*steering(op), *(user.operands[at] for feeds, _ in carried(op) for user, at in feeds)]


def _follows_the_lane(index: Index, values: Values) -> bool:
    if all(name == "subgroup_id" for name, _ in _ids(index).values()):
        return False
    if _LANE not in as_seen(index, values, _ANY_SUBGROUP).symbols():
        return False
    # Such as `thread_id < 16`, which only numbers settle.
    for subgroup in map(Index, range(values.subgroups or limits.SUBGROUPS)):
        first = as_seen(index, values, subgroup, Index(0))
        if any(as_seen(index, values, subgroup, Index(n)) != first for n in range(1, LANES)):
            return True
    return False

"""What one workgroup moves to and from global memory, and with which workgroups it shares that."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import networkx as nx

from xeplan.models.kernel import Block, Kernel, Op, Value
from xeplan.models.request import Setting
from xeplan.models.types import DYNAMIC
from xeplan.planner.analysis.control import LOOPS, Control, carried, steering, varying_values
from xeplan.planner.analysis.setting import CACHE_HINTS

_READS, _WRITES = ("xegpu.load_nd", "xegpu.load"), ("xegpu.store_nd", "xegpu.store")
_IDS = ("gpu.block_id", "gpu.global_id")


@dataclass(frozen=True)
class Stream:
    """One load or store, over all its executions."""

    buffer: Value
    reads: bool
    # For one workgroup, whose subgroups share what they load through the core's cache.
    size: int
    # How often it moves a new tile, and the block of code in which it does.
    fetches: int
    block: Block
    # The dimensions of the grid along which its address changes.
    dimensions: frozenset[int]
    prefetched: bool

    @property
    def buffer_size(self) -> int | None:
        kind = self.buffer.type
        if kind.kind != "memref" or DYNAMIC in kind.shape:
            return None
        return kind.size * kind.bits // 8


def streams(kernel: Kernel, setting: Setting) -> list[Stream]:
    control, varying = Control(kernel, setting), varying_values(kernel)
    inputs = _address_flow(kernel)
    along = {op: _dimensions(op) for op in kernel.ops if op.name in _IDS}
    reached = {
        op: nx.descendants(inputs, op) for op in kernel.ops if op in along or op.name in LOOPS
    }
    prefetched = {
        (_buffer(op.operands[0]), loop)
        for op in kernel.ops
        if _prefetches(op, setting)
        for loop in op.ancestors()
        if loop.name in LOOPS
    }
    found = []
    for op in kernel.ops:
        if op.name not in (*_READS, *_WRITES):
            continue
        reads = op.name in _READS
        tile, address = (op.results[0], op.operands) if reads else (op.operands[0], op.operands[1:])
        if address[0].type.in_slm:
            continue
        loops = [loop for loop in op.ancestors() if loop.name in LOOPS]
        fetches = prod(control.trips(loop) for loop in loops if op in reached[loop])
        copies = setting.subgroups if not varying.isdisjoint(address) else 1
        size = fetches * copies * tile.type.size * tile.type.bits // 8
        dimensions = frozenset(d for id_ in along if op in reached[id_] for d in along[id_])
        buffer = _buffer(address[0])
        early = reads and any((buffer, loop) in prefetched for loop in loops)
        found.append(Stream(buffer, reads, size, fetches, control.block_of(op), dimensions, early))
    return found


def _dimensions(op: Op) -> tuple[int, ...]:
    dimension = op.attrs.get("dimension")
    return (dimension,) if isinstance(dimension, int) else (0, 1, 2)


def _prefetches(op: Op, setting: Setting) -> bool:
    heeded = not setting.chip.prefetch_needs_hints or not op.attrs.keys().isdisjoint(CACHE_HINTS)
    return op.name.startswith("xegpu.prefetch") and heeded


def _address_flow(kernel: Kernel) -> nx.DiGraph[Op | Value]:
    """An edge to whatever may change with its source. What a store writes is left out."""
    flow: nx.DiGraph[Op | Value] = nx.DiGraph()
    for op in kernel.ops:
        flow.add_node(op)
        if not op.regions:
            flow.add_edges_from((value, op) for value in op.operands[op.name in _WRITES :])
            flow.add_edges_from((op, value) for value in op.results)
            continue
        inside = [argument for block in op.regions for argument in block.arguments]
        flow.add_edges_from((op, argument) for argument in inside)
        flow.add_edges_from((value, inner) for value in steering(op) for inner in inside[:1])
        for feeds, names in carried(op):
            flow.add_edges_from((user.operands[at], name) for user, at in feeds for name in names)
    return flow


def _buffer(value: Value) -> Value:
    """The argument or allocation that a descriptor, a view or a pointer is made from."""
    while value.op and value.op.operands:
        op = value.op
        if op.name == "scf.for" and (value.block is None or value.index):
            value = op.operands[value.index + (2 if value.block else 3)]
        elif op.regions or op.name.endswith(("alloc", "alloca")):
            break
        else:
            value = op.operands[0]
    return value

"""What one workgroup moves to and from global memory, and with which workgroups it shares that."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from math import prod

from xeplan.models.graphs import reached
from xeplan.models.kernel import Block, Kernel, Op, Value
from xeplan.models.request import Setting
from xeplan.models.types import DYNAMIC
from xeplan.planner.analysis.buffers import Buffers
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
    changes = {op: reached(inputs, [op]) for op in kernel.ops if op in along or op.name in LOOPS}
    prefetched = {
        (_buffer(kernel, op.operands[0]), loop)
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
        fetches = prod(control.trips(loop) for loop in loops if op in changes[loop])
        copies = setting.subgroups if not varying.isdisjoint(address) else 1
        size = fetches * copies * tile.type.size * tile.type.bits // 8
        dimensions = frozenset(d for id_ in along if op in changes[id_] for d in along[id_])
        buffer = _buffer(kernel, address[0])
        early = reads and any((buffer, loop) in prefetched for loop in loops)
        found.append(Stream(buffer, reads, size, fetches, control.block_of(op), dimensions, early))
    return found


def _dimensions(op: Op) -> tuple[int, ...]:
    dimension = op.attrs.get("dimension")
    return (dimension,) if isinstance(dimension, int) else (0, 1, 2)


def _prefetches(op: Op, setting: Setting) -> bool:
    heeded = not setting.chip.prefetch_needs_hints or not op.attrs.keys().isdisjoint(CACHE_HINTS)
    return op.name.startswith("xegpu.prefetch") and heeded


def _address_flow(kernel: Kernel) -> dict[Op | Value, list[Op | Value]]:
    """Whatever may change with each op and value. What a store writes is left out."""
    flow: dict[Op | Value, list[Op | Value]] = defaultdict(list)
    for op in kernel.ops:
        if not op.regions:
            for value in op.operands[op.name in _WRITES :]:
                flow[value].append(op)
            flow[op] += op.results
            continue
        inside = [argument for block in op.regions for argument in block.arguments]
        flow[op] += inside
        for value in steering(op):
            flow[value] += inside[:1]
        for feeds, names in carried(op):
            for user, at in feeds:
                flow[user.operands[at]] += names
    return flow


def _buffer(kernel: Kernel, memory: Value) -> Value:
    """The first argument or allocation that it may point into."""
    roots = kernel.analysis(Buffers).roots(memory)
    return roots[0] if roots else memory

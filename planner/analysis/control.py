"""Control flow: how often each op runs, and which subgroups run it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import networkx as nx

from xeplan.models import limits
from xeplan.models.kernel import Block, Kernel, Op, Value
from xeplan.models.request import Setting
from xeplan.planner.analysis.spans import trips_of_span
from xeplan.planner.mlir.calls import IDS

LOOPS = ("scf.for", "scf.while")


def carried(op: Op) -> list[tuple[list[tuple[Op, int]], list[Value]]]:
    """For each value that a loop or branch carries: the operands that feed it, and its names."""
    if not op.regions:
        return []
    ends = [block.ops[-1] if block.yielded else None for block in op.regions]
    if op.name == "scf.if":
        return [([(end, r.index) for end in ends if end], [r]) for r in op.results]
    if op.name == "scf.for":
        arguments = op.regions[0].arguments[1:]
        return [
            ([(op, 3 + r.index), *((end, r.index) for end in ends if end)], [argument, r])
            for r, argument in zip(op.results, arguments, strict=True)
        ]
    if op.name != "scf.while":
        return []
    (before, after), (condition, back) = op.regions, ends
    entering = [
        ([(op, at), *([(back, at)] if back else [])], [argument])
        for at, argument in enumerate(before.arguments)
    ]
    leaving = [
        ([(condition, 1 + r.index)] if condition else [], [argument, r])
        for r, argument in zip(op.results, after.arguments, strict=True)
    ]
    return entering + leaving


def steering(op: Op) -> list[Value]:
    """The values that decide whether, and how often, an op's regions run."""
    if op.name == "scf.while":
        ops = op.regions[0].ops
        return ops[-1].operands[:1] if ops else []
    return op.operands[: 3 if op.name == "scf.for" else 1]


def steering_around(op: Op) -> list[Value]:
    """The values that decide whether, and how often, an op runs."""
    return [value for outer in op.ancestors() for value in steering(outer)]


def orders(op: Op, space: str) -> bool:
    """Whether it is a barrier of the whole workgroup for "global" or "workgroup" (SLM) memory."""
    return op.name == "gpu.barrier" and space in op.attrs.get("fences", (space,))


def varying_values(kernel: Kernel) -> set[Value]:
    """Values that can differ between subgroups because they depend on an id."""
    return kernel.analysis(_varying)


def is_id(op: Op) -> bool:
    """Whether it tells a work-item which one it is, or which subgroup it is in."""
    return op.name.startswith(IDS) or "reads_ids" in op.attrs


def is_private(buffer: Value) -> bool:
    """Whether each work-item has its own."""
    allocated = buffer.op is not None and buffer.op.name in ("memref.alloca", "memref.alloc")
    return (allocated and not buffer.type.in_slm) or "private" in buffer.type.space


def privately_stored(kernel: Kernel) -> dict[Value, list[Value]]:
    """For each private buffer, all that decides what it holds."""
    found: dict[Value, list[Value]] = {}
    for op in kernel.ops:
        if op.name in ("memref.store", "affine.store") and len(op.operands) > 1:
            buffer = op.operands[1]
            while buffer.op and buffer.op.operands and not is_private(buffer):
                buffer = buffer.op.operands[0]
            if is_private(buffer):
                found.setdefault(buffer, []).extend((*op.operands, *steering_around(op)))
    return found


def _varying(kernel: Kernel) -> set[Value]:
    ids = list(filter(is_id, kernel.ops))
    if not any(kernel.uses(value) for op in ids for value in op.results):
        return set()
    flow: nx.DiGraph[Value | Op] = nx.DiGraph()
    flow.add_edges_from((kernel.function, value) for op in ids for value in op.results)
    for op in kernel.ops:
        inner = [*op.results, *(a for block in op.regions for a in block.arguments)]
        flow.add_edges_from(
            (v, r) for v in (steering(op) if op.regions else op.operands) for r in inner
        )
        for feeds, names in carried(op):
            flow.add_edges_from((user.operands[at], name) for user, at in feeds for name in names)
    for buffer, stored in kernel.analysis(privately_stored).items():
        flow.add_edges_from((value, buffer) for value in stored)
    return {value for value in nx.descendants(flow, kernel.function) if isinstance(value, Value)}


@dataclass(frozen=True)
class BlockContext:
    """What holds for every op of a block."""

    executions: int = 1
    exact: bool = True
    in_loop: bool = False
    divergent: bool = False
    # The innermost branch with an `sg_id_range`, by which compilers number ids in both arms.
    ranged: Op | None = None


class Control:
    def __init__(self, kernel: Kernel, setting: Setting) -> None:
        self._assumed, self._given = setting.trip_count, dict(setting.trips)
        self._varying, self._shared = varying_values(kernel), setting.level == "workgroup"
        self._contexts: dict[Block, BlockContext] = {}
        self._places: dict[Op, tuple[Block, int]] = {}
        self._enter(kernel.body, BlockContext())

    def _enter(self, block: Block, context: BlockContext) -> None:
        self._contexts[block] = context
        for at, op in enumerate(block.ops):
            self._places[op] = (block, at)
            for region in op.regions:
                self._enter(region, self._inside(op, region, context))

    def _inside(self, op: Op, region: Block, outer: BlockContext) -> BlockContext:
        inner = replace(outer, divergent=True) if self.splits(op) else outer
        if "sg_id_range" in op.attrs:
            return replace(inner, ranged=op)
        if op.name not in LOOPS:
            return inner
        trips = self.trips(op)
        executions = outer.executions * trips
        constant = op.attrs.get("trip_count") is not None or trips == trips_of_span(op)
        exact = outer.exact and constant and executions <= limits.EXECUTIONS
        return replace(
            inner, executions=min(executions, limits.EXECUTIONS), exact=exact, in_loop=True
        )

    def splits(self, op: Op) -> bool:
        """Whether subgroups may take different ways through a loop or a branch."""
        return "sg_id_range" in op.attrs or not self._varying.isdisjoint(steering(op))

    def trips(self, loop: Op) -> int:
        """From the loop's bounds, or else from the request."""
        known: int | None = loop.attrs.get("trip_count")
        if known is not None:
            return known
        return self._given.get((loop.line, loop.column), trips_of_span(loop) or self._assumed)

    def block_of(self, op: Op) -> Block:
        return self._places[op][0]

    def at(self, place: Op | Value) -> BlockContext:
        """The context of an op, or of a value's definition."""
        if isinstance(place, Op):
            return self._contexts[self.block_of(place)] if place in self._places else BlockContext()
        if place.block is None and place.op is not None:
            return self.at(place.op)
        return self._contexts[place.block] if place.block else BlockContext()

    def apart(self, place: Op | Value) -> bool:
        """Whether subgroups cannot work together here: some stay away, or have other tiles."""
        values = place.operands if isinstance(place, Op) else [place]
        return self.at(place).divergent or (self._shared and not self._varying.isdisjoint(values))

    def needs_barrier(self, op: Op) -> bool:
        """Whether SLM that `op` uses could be overwritten by the next trip of a loop."""
        block, at = self._places[op]
        later = (block.ops[after] for after in range(at + 1, len(block.ops)))
        following = next((one for one in later if one.name != "xegpu.convert_layout"), op)
        return self._contexts[block].in_loop and not orders(following, "workgroup")

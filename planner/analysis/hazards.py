"""Where splitting a tile over subgroups could make the kernel race with itself.

A workgroup-level kernel reads as if one agent ran it in order. Once subgroups run it side by
side, two accesses to the same memory stay in order only within a subgroup, or across a barrier.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import Shape
from xeplan.planner.analysis.control import LOOPS, Control, carried

# A sum of values with integer factors. The constant term has the key None.
Linear = dict[Value | None, int]
Overlap = Literal["none", "same", "some", "unknown"]
_WRITES = ("xegpu.store_nd", "xegpu.store", "xegpu.store_matrix", "xegpu.atomic_rmw")
_READS = ("xegpu.load_nd", "xegpu.load", "xegpu.load_matrix", "memref.load")
# For each op that touches memory: which operands are the memory, and whether it writes there.
_TOUCHES: dict[str, tuple[tuple[int, bool], ...]] = {
    **dict.fromkeys(_READS, ((0, False),)),
    **dict.fromkeys((*_WRITES, "memref.store"), ((1, True),)),
    "xegpu.atomic_rmw": ((0, True),),
    "memref.copy": ((0, False), (1, True)),
}


@dataclass(frozen=True, eq=False)
class _Access:
    op: Op
    at: int
    writes: bool
    # What is addressed, and the tile within it. A gather has one symbolic offset and no extent.
    # A scalar access or a copy, which every subgroup makes, has neither offsets nor a shape.
    base: object
    offsets: list[Linear]
    shape: Shape
    loops: list[Op]


@dataclass(frozen=True)
class Tie:
    """Two accesses to one tile. Either the same subgroups make both, or a barrier parts them."""

    first: Op
    second: Op
    # The op before which that barrier would go; None if the data must stay with its subgroup.
    barrier: Op | None


@dataclass
class Hazards:
    # Stores that no two subgroups may repeat, as the kernel also reads their buffer.
    exclusive: set[Op] = field(default_factory=set)
    ties: list[Tie] = field(default_factory=list)
    # Ops before which a barrier is needed under any layout; and accesses that need one where
    # not all subgroups would reach it.
    barriers: list[Op] = field(default_factory=list)
    unguarded: list[Op] = field(default_factory=list)


def buffers(kernel: Kernel) -> dict[Value, frozenset[object]]:
    """The arguments, globals and allocations that each value may point into."""
    roots: dict[Value, frozenset[object]] = defaultdict(frozenset)
    for argument in kernel.body.arguments:
        if argument.type.kind != "scalar" or argument.type.element in ("i64", "ui64", "si64"):
            roots[argument] = frozenset([argument] * (not argument.type.is_vector))

    def joined(values: list[Value]) -> frozenset[object]:
        found = frozenset().union(*(roots[value] for value in values))
        memory = {r for r in found if not isinstance(r, Value) or r.type.kind != "scalar"}
        return frozenset(memory) or found

    def carry(op: Op) -> None:
        for feeds, names in carried(op):
            roots.update(dict.fromkeys(names, joined([user.operands[at] for user, at in feeds])))

    def visit(ops: list[Op]) -> None:
        for op in ops:
            if op.regions:
                carry(op)
                visit([inner for block in op.regions for inner in block.ops])
                carry(op)
            if op.regions or op.name in (*_READS, "memref.dim"):
                continue
            sources = op.operands[:1] if op.name.startswith(("xegpu.", "memref.")) else op.operands
            fresh = op.name.endswith(("alloc", "alloca", "get_global", "dynamic_shared_memory"))
            found = frozenset([op.attrs.get("name", op)]) if fresh else joined(sources)
            roots.update({value: found for value in op.results if not value.type.is_vector})

    visit(kernel.body.ops)
    return roots


def _linear(offset: int | Value, known: dict[Value, Linear]) -> Linear:
    if isinstance(offset, int) or offset.constant is not None:
        return {None: offset if isinstance(offset, int) else offset.constant or 0}
    return known.get(offset, {offset: 1})


def _add(a: Linear, b: Linear, factor: int = 1) -> Linear:
    total = {key: a.get(key, 0) + factor * b.get(key, 0) for key in (*a, *b)}
    return {key: value for key, value in total.items() if value}


def _linear_forms(kernel: Kernel) -> dict[Value, Linear]:
    known: dict[Value, Linear] = {}
    for op in kernel.ops:
        if op.name in ("arith.addi", "arith.subi", "arith.muli") and len(op.operands) == 2:
            a, b = (_linear(value, known) for value in op.operands)
            if op.name != "arith.muli":
                known[op.results[0]] = _add(a, b, 1 if op.name == "arith.addi" else -1)
            elif set(a) == {None} or set(b) == {None}:
                factor, other = (a, b) if set(a) == {None} else (b, a)
                known[op.results[0]] = _add({}, other, factor[None])
    return known


def _access(op: Op, at: int, memory: Value, writes: bool, known: dict[Value, Linear]) -> _Access:
    held = next((v for v in (*op.results, *op.operands) if v.type.is_vector), None)
    loops = [outer for outer in op.ancestors() if outer.name in LOOPS]
    if held is None:
        return _Access(op, at, writes, memory, [], (), loops)
    if "offsets" not in op.attrs:
        return _Access(op, at, writes, memory, [{op.operands[-2]: 1}], held.type.shape, loops)
    made = memory.op if memory.op and memory.op.name.startswith("xegpu.create") else None
    view = memory.type if memory.type.kind == "mem_desc" else None
    base = (*made.operands, view) if made else memory
    offsets = [_linear(offset, known) for offset in op.attrs["offsets"]]
    return _Access(op, at, writes, base, offsets, held.type.shape, loops)


def _varies_in(value: Value | None, loop: Op) -> bool:
    maker = value.op if value else None
    return maker is not None and (maker is loop or loop in maker.ancestors())


def _overlap(a: _Access, b: _Access, loop: Op | None) -> Overlap:
    """How `b` overlaps `a` in the same trip, or in any later trip of `loop`."""
    if a.base != b.base or len(a.offsets) != len(b.offsets) or not a.offsets:
        return "unknown"
    counter = loop.regions[0].arguments[0] if loop and loop.name == "scf.for" else None
    step = loop.operands[2].constant if loop and counter else None
    tiled = "offsets" in a.op.attrs and len(a.shape) == len(b.shape) == len(a.offsets)
    verdict: Overlap = "same" if a.shape == b.shape else "some"
    for d, (first, second) in enumerate(zip(a.offsets, b.offsets, strict=True)):
        gap = _add(second, first, -1)
        moving = {value for value in second if loop and _varies_in(value, loop)}
        if set(gap) - {None} or moving - {counter} or (moving and step is None):
            verdict = "unknown"
            continue
        distance, drift = gap.get(None, 0), second[counter] * (step or 0) if moving else 0
        nearest = distance + drift
        if tiled and (
            (nearest >= a.shape[d] and drift >= 0) or (-nearest >= b.shape[d] and drift <= 0)
        ):
            return "none"
        if (distance or drift) and verdict != "unknown":
            verdict = "some"
    return verdict


class _Finder:
    def __init__(self, kernel: Kernel, control: Control) -> None:
        self.control, self.found = control, Hazards()
        self.position = {op: at for at, op in enumerate(kernel.ops)}
        # Each barrier's block and position. One that is added counts as just before its op.
        self.barriers = [
            (control.block_of(op), float(at))
            for op, at in self.position.items()
            if op.name == "gpu.barrier"
        ]

    def parted(self, a: _Access, b: _Access, loop: Op | None) -> bool:
        """Whether every path from `a` to `b`, around `loop` if given, meets a barrier."""
        for block, at in self.barriers:
            for access, on_the_way in ((a, at > a.at), (b, at < b.at)):
                inside = [access.op, *access.op.ancestors()]
                inside = inside[: inside.index(loop)] if loop else inside
                between = on_the_way if loop else a.at < at < b.at
                if between and any(self.control.block_of(op) is block for op in inside):
                    return True
        return False

    def pair(self, a: _Access, b: _Access, loop: Op | None) -> None:
        # Layouts do not touch scalar accesses, and a subgroup sees the scalar that it stored.
        if not a.shape and (not b.shape or (a.writes and not b.writes)):
            return
        overlap = _overlap(a, b, loop)
        # Two stores that may not even meet are the author's to order.
        if overlap == "none" or (overlap == "unknown" and a.writes and b.writes):
            return
        if (a is b and overlap == "same") or self.parted(a, b, loop):
            return
        common = {loop} if loop else {None, *a.op.ancestors()}
        before = next(op for op in (b.op, *b.op.ancestors()) if op.parent in common)
        reachable = not self.control.at(before).divergent
        if overlap == "same":
            stays = (a.writes and not b.writes) or not reachable
            self.found.ties.append(Tie(a.op, b.op, None if stays else before))
        elif reachable:
            self.found.barriers.append(before)
            self.barriers.append((self.control.block_of(before), self.position[before] - 0.5))
        else:
            self.found.unguarded.append(b.op)

    def buffer(self, accesses: list[_Access]) -> None:
        pending: list[_Access] = []
        for b in accesses:
            for a in pending:
                if a.writes or b.writes:
                    self.pair(a, b, None)
            # A store that always runs stands in for the earlier accesses to its tile.
            if b.writes and b.op.parent is None:
                pending = [a for a in pending if _overlap(a, b, None) != "same"]
            pending.append(b)
        looped = [access for access in accesses if access.loops]
        # The earliest `b` first: a barrier at the top of a trip parts it from all before.
        for b in looped:
            for a in looped:
                for loop in a.loops if a.writes or b.writes else ():
                    if loop in b.loops:
                        self.pair(a, b, loop)


def find_hazards(kernel: Kernel, control: Control) -> Hazards:
    roots, known, finder = buffers(kernel), _linear_forms(kernel), _Finder(kernel, control)
    touching: dict[object, list[_Access]] = defaultdict(list)
    for at, op in enumerate(kernel.ops):
        for operand, writes in _TOUCHES.get(op.name, ()):
            for memory in op.operands[operand : operand + 1]:
                for root in sorted(roots[memory], key=repr):
                    touching[root].append(_access(op, at, memory, writes, known))
    for accesses in touching.values():
        if not all(access.writes for access in accesses):
            finder.found.exclusive.update(a.op for a in accesses if a.writes and a.shape)
        if any(access.writes for access in accesses) and any(a.shape for a in accesses):
            finder.buffer(accesses)
    finder.found.ties = list(dict.fromkeys(finder.found.ties))
    return finder.found

"""Each op's accesses to memory that is also written, sorted by the buffers that may be one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import product

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.planner.analysis.addresses import Addresses
from xeplan.planner.analysis.buffers import is_memory
from xeplan.planner.analysis.control import is_private
from xeplan.planner.analysis.races.footprints import Footprint, footprint
from xeplan.planner.analysis.symbolic.evaluation import element_at, substitute
from xeplan.planner.analysis.symbolic.index import ZERO, Index, Symbol

_READS = ("xegpu.load_nd", "xegpu.load", "xegpu.load_matrix", "memref.load", "affine.load")
_WRITES = ("xegpu.store_nd", "xegpu.store", "xegpu.store_matrix", "memref.store", "affine.store")
# For each op: which operands are memory, and whether it writes there.
_TOUCHES: dict[str, tuple[tuple[int, bool], ...]] = {
    **dict.fromkeys((*_READS, "llvm.load"), ((0, False),)),
    **dict.fromkeys((*_WRITES, "llvm.store"), ((1, True),)),
    "memref.copy": ((0, False), (1, True)),
}
_HARMLESS = (
    *("xegpu.", "scf.yield", "scf.condition", "scf.for", "scf.while", "arith.", "gpu.return"),
    *("func.return", "memref.dim", "memref.rank", "memref.extract_", "memref.dealloc"),
    *("memref.assume_alignment", "memref.prefetch", "builtin.unrealized_conversion_cast"),
)
_THROUGH_POINTERS = ("llvm.atomicrmw", "llvm.cmpxchg", "llvm.intr.mem", "llvm.call", "func.call")
# With more pairs than this at one offset, all of those arguments are taken as one buffer.
_MOST_PAIRS = 64
# Buffers that may be the same memory: one, or the arguments of a call in place.
Memory = tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class RacingAccess:
    op: Op
    # Its position in the text.
    at: int
    writes: bool
    buffer: Value
    memory: Memory
    footprint: Footprint

    @property
    def space(self) -> str:
        """As `gpu.barrier` names it."""
        kind = self.buffer.type
        return "workgroup" if kind.in_slm or kind.kind == "mem_desc" else "global"

    @property
    def tiled(self) -> bool:
        """Whether a layout shares it out. Any other access is made whole by every subgroup."""
        held = (self.op.results or self.op.operands)[0]
        return self.op.name.startswith("xegpu.") and held.type.is_vector


def _touched(op: Op) -> list[tuple[Value, bool]]:
    if op.name in _TOUCHES:
        return [(op.operands[n], w) for n, w in _TOUCHES[op.name] if n < len(op.operands)]
    if op.name.startswith(_HARMLESS) or (op.name.startswith("memref.") and _is_view(op)):
        return []
    # An op that is not known may do anything to a memref.
    pointers = op.name.startswith(_THROUGH_POINTERS)
    found = (x for x in op.operands if is_memory(x) or (pointers and x.type.element == "!llvm.ptr"))
    return [(value, True) for value in found]


def _is_view(op: Op) -> bool:
    return any(map(is_memory, op.results))


def accesses_of(kernel: Kernel, addresses: Addresses) -> dict[Op, list[RacingAccess]]:
    uses = [
        (op, at, value, writes, buffer)
        for at, op in enumerate(kernel.ops)
        for value, writes in _touched(op)
        for buffer in addresses.buffers(value)
        if not is_private(buffer)
    ]
    written = {buffer for *_, writes, buffer in uses if writes}
    types = {buffer.type for buffer in written if _is_argument(buffer)}
    found = [
        RacingAccess(op, at, writes, buffer, (buffer,), footprint(op, value, addresses))
        for op, at, value, writes, buffer in uses
        if buffer in written or (_is_argument(buffer) and buffer.type in types)
    ]
    twins, by_op = _in_place(found, addresses), defaultdict(list)
    for positions in kernel.function.attrs.get("passed_twice", ()):
        memory = tuple(kernel.body.arguments[at] for at in positions)
        for buffer in memory:
            twins.setdefault(buffer, {})[memory] = None
    memories = {memory for some in twins.values() for memory in some}
    as_one = {memory: _as_one(memory, addresses) for memory in memories}
    for access in (access for access in found if access.footprint.mask != ZERO):
        for memory in twins.get(access.buffer, ()):
            moved = access.footprint.substituted(as_one[memory])
            by_op[access.op].append(replace(access, memory=memory, footprint=moved))
        if access.buffer in written and access.buffer not in twins:
            by_op[access.op].append(access)
    return dict(by_op)


def _is_argument(buffer: Value) -> bool:
    return buffer.op is None and not buffer.type.in_slm and buffer.type.kind != "mem_desc"


def _as_one(buffers: Memory, addresses: Addresses) -> dict[Symbol, Index]:
    """The address, sizes and strides of the first argument, in the place of the others'."""
    first = addresses.view(buffers[0]).parts
    return {
        old.symbol: new
        for other in buffers[1:]
        for old, new in zip(addresses.view(other).parts, first, strict=True)
        if old.symbol and old != new
    }


def _in_place(
    accesses: list[RacingAccess], addresses: Addresses
) -> dict[Value, dict[Memory, None]]:
    """Arguments of one type, of which one is read and one written at the same offsets."""
    by_type: dict[Hashable, dict[Value, None]] = defaultdict(dict)
    for access in accesses:
        if _is_argument(access.buffer):
            by_type[access.buffer.type][access.buffer] = None
    merged: dict[Symbol, Index] = {}
    for buffers in by_type.values():
        merged |= _as_one(tuple(buffers), addresses)
    sides: dict[Hashable, tuple[dict[Value, None], ...]] = defaultdict(lambda: ({}, {}))
    for access in accesses:
        if len(by_type.get(access.buffer.type, ())) > 1 and access.footprint.address:
            key = (access.buffer.type, access.footprint.bits, _offset(access.footprint, merged))
            sides[key][access.writes][access.buffer] = None
    twins: dict[Value, dict[Memory, None]] = defaultdict(dict)
    prints: dict[Value, list[Footprint]] = defaultdict(list)
    for access in accesses:
        prints[access.buffer].append(access.footprint)
    for read, written in sides.values():
        groups = [{*read, *written}]
        if len(read) * len(written) <= _MOST_PAIRS:
            pairs = ((a, b) for a, b in product(read, written) if a is not b)
            groups = [{a, b} for a, b in pairs if not _end_apart(prints[a], prints[b])]
        for group in groups:
            memory = tuple(sorted(group, key=lambda buffer: buffer.index))
            for buffer in memory:
                twins[buffer][memory] = None
    return dict(twins)


def _end_apart(read: list[Footprint], written: list[Footprint]) -> bool:
    """Whether each buffer has one access, a gather or a scatter, and they reach unequally far."""
    both = [*read, *written]
    if len(both) > 2 or any(one.mask is None or one.facts for one in both):
        return False
    spreads = [one.spreads[0] for one in both]
    if any(symbol.kind != "coordinate" for spread in spreads for symbol in spread.symbols()):
        return False
    return spreads[0].known.high != spreads[1].known.high


def _offset(one: Footprint, merged: dict[Symbol, Index]) -> Index:
    """Where it starts. Like loops at one depth count as one, as in a read pass and a write pass."""
    assert one.address
    start = one.address - one.spreads[0]
    if any(symbol.operands for monomial in one.spreads[0].terms for symbol in monomial):
        start = element_at(one.address, one.shape, [ZERO] * len(one.shape))
    trips = {
        s: Index.of(Symbol("trip", len([*s.key.ancestors()]), s.known))
        for s in start.symbols()
        if s.kind == "trip" and isinstance(s.key, Op)
    }
    return substitute(start, merged | trips if trips else merged)

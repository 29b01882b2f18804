"""What can be told about scalars: the buffer behind an address, offsets, and divergence."""

from collections import Counter

import networkx as nx

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.planner.checker.flow import receivers

# A kernel argument, an allocation, or the name of a global.
Buffer = Value | str
# A sum of values times integers, and a constant.
Linear = tuple[frozenset[tuple[Value, int]], int]

_IDS = ("gpu.subgroup_id", "gpu.thread_id", "gpu.lane_id", "gpu.global_id")
_ALLOCATIONS = ("memref.alloc", "memref.alloca", "gpu.alloc")
_SAME_VIEW = (
    *("xegpu.create_nd_tdesc", "xegpu.create_mem_desc"),
    *("memref.cast", "memref.memory_space_cast", "memref.assume_alignment"),
)
_NOT_ADDRESSES = ("memref.load", "memref.dim", "xegpu.load", "xegpu.load_matrix")


class Scalars:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        # An edge runs from each value to those computed from it.
        self.graph: nx.DiGraph[Value] = nx.DiGraph()
        self.linear: dict[Value, Linear] = {}
        self._buffers: dict[Value, frozenset[Buffer]] = {}
        for op in kernel.ops:
            if op.name.startswith("scf."):
                self.graph.add_edges_from((op.operands[i], v) for i, v in receivers(op).items())
            if op.name in ("scf.for", "scf.while"):
                inner = op.regions[-1].arguments[op.name == "scf.for" :]
                self.graph.add_edges_from(zip(op.results, inner, strict=False))
            if op.name == "scf.for":
                self.graph.add_edges_from((v, op.regions[0].arguments[0]) for v in op.operands[:3])
            if op.name not in ("scf.for", "scf.while"):
                self.graph.add_edges_from((v, r) for v in op.operands for r in op.results)
            if len(op.results) == 1 and (found := self._fold(op)):
                self.linear[op.results[0]] = found

    def divergent(self) -> set[Value]:
        """Values that may differ between the subgroups or lanes of a workgroup."""
        seeds = [v for op in self.kernel.ops if op.name in _IDS for v in op.results]
        self.graph.add_nodes_from(seeds)
        return {value for layer in nx.bfs_layers(self.graph, seeds) for value in layer}

    def offset(self, value: int | Value) -> Linear:
        if isinstance(value, int):
            return frozenset(), value
        if value.constant is not None:
            return frozenset(), value.constant
        return self.linear.get(value) or (frozenset({(value, 1)}), 0)

    def _fold(self, op: Op) -> Linear | None:
        if op.name not in ("arith.addi", "arith.subi", "arith.muli") or len(op.operands) != 2:
            return None
        (left, a), (right, b) = map(self.offset, op.operands)
        if op.name == "arith.muli":
            terms = [(v, n * b) for v, n in left] + [(v, n * a) for v, n in right]
            return None if left and right else (frozenset(t for t in terms if t[1]), a * b)
        sign = 1 if op.name == "arith.addi" else -1
        total = Counter(dict(left))
        total.update({v: sign * n for v, n in right})
        # Long sums are not worth following, and would make this quadratic.
        return (
            (frozenset(t for t in total.items() if t[1]), a + sign * b) if len(total) < 9 else None
        )

    def buffers(self, address: Value) -> frozenset[Buffer]:
        """The buffers that a memref, descriptor or pointer may lead to."""
        if address not in self._buffers:
            self._buffers[address] = self._trace(address)
        return self._buffers[address]

    def _trace(self, address: Value) -> frozenset[Buffer]:
        found: set[Buffer] = set()
        pending, seen = [address], {address}
        while pending:
            value = pending.pop()
            op = value.op
            if op is not None and op.name == "memref.get_global":
                found.add(str(op.attrs.get("name")))
            elif op is None or op.name in _ALLOCATIONS or op is self.kernel.function:
                found.add(value)
            elif op.name not in _NOT_ADDRESSES and value in self.graph:
                # A view's other operands are sizes and offsets.
                view = op.name.startswith(("memref.", "xegpu.create_"))
                sources = op.operands[:1] if view else self.graph.predecessors(value)
                fresh = [source for source in sources if source not in seen]
                seen.update(fresh)
                pending += fresh
        # An integer argument is a pointer only where no memref explains the address.
        typed = {b for b in found if isinstance(b, str) or b.type.kind != "scalar"}
        return frozenset(typed or {b for b in found if _is_pointer(b)} or {address})


def _is_pointer(buffer: Buffer) -> bool:
    return isinstance(buffer, Value) and buffer.type.element != "index" and buffer.type.bits >= 32


def view_of(address: Value) -> tuple[object, ...]:
    """Equal for two addresses at which equal coordinates name the same element."""
    kind = address.type
    shape = (kind.shape, kind.strides, kind.block) if kind.kind == "mem_desc" else ()
    while address.op is not None and address.op.name in _SAME_VIEW and address.op.operands:
        maker = address.op
        if maker.name == "xegpu.create_nd_tdesc" and maker.operands[0].type.kind == "scalar":
            return (address,)
        address = maker.operands[0]
    named = address.op is not None and address.op.name == "memref.get_global"
    return (address.op.attrs.get("name") if named and address.op else address, kind.element, shape)

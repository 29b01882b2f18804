"""The buffers that a memref, a descriptor or a pointer may point into."""

from __future__ import annotations

from xeplan.models.kernel import Block, Kernel, Op, Value
from xeplan.planner.analysis.arithmetic import SIGNED_CASTS, UNSIGNED_CASTS
from xeplan.planner.analysis.control import LOOPS, carried

_POINTERS = ("i64", "ui64", "si64", "index", "!llvm.ptr")
# Those that an integer may go through and still be a pointer; not `muli`, which makes offsets.
_POINTER_ARITHMETIC = (
    *SIGNED_CASTS,
    *UNSIGNED_CASTS,
    *("arith.addi", "arith.subi", "arith.andi", "arith.ori"),
    *("index.add", "index.sub", "affine.apply"),
)
_NAMED = ("memref.get_global", "gpu.dynamic_shared_memory", "llvm.mlir.addressof")
# The operand that is the memory, for the ops that take a pointer for it.
_ADDRESSED = {"xegpu.create_nd_tdesc": 0, "xegpu.load": 0, "xegpu.store": 1, "xegpu.prefetch": 0}
Roots = dict[Value, None]


def is_memory(value: Value) -> bool:
    return value.type.kind in ("memref", "tensor_desc", "mem_desc")


class Buffers:
    """A buffer is named by the argument, or the first result, that stands for all of it.

    All pointers that are loaded from one table count as one buffer, and so do all whose
    origin is not known. Those may also point into any buffer that they are computed from.
    """

    def __init__(self, kernel: Kernel) -> None:
        self._roots: dict[Value, Roots] = {
            argument: {argument: None}
            for argument in kernel.body.arguments
            if is_memory(argument) or _may_point(argument)
        }
        self._first: dict[object, Value] = {}
        # The values that point at the start of their buffer.
        self.starts = set(filter(is_memory, kernel.body.arguments))
        # Until no loop hands a further buffer to its next trip.
        while self._walk(kernel.body) and any(op.name in LOOPS for op in kernel.ops):
            pass
        sources = (op.operands[_ADDRESSED[op.name]] for op in kernel.ops if op.name in _ADDRESSED)
        # An integer argument is one of them if it is certainly a pointer.
        self.starts.update(
            root
            for source in sources
            for root in self.roots(source)
            if len(self.roots(source)) == 1 and root.op is None
        )

    def roots(self, value: Value) -> list[Value]:
        return list(self._roots.get(value, ()))

    def _walk(self, block: Block) -> int:
        """How many roots it adds."""
        added = 0
        for op in block.ops:
            if op.regions:
                added += self._carry(op) + sum(map(self._walk, op.regions)) + self._carry(op)
                continue
            if op.name in _ADDRESSED:
                source = op.operands[_ADDRESSED[op.name]]
                if source.op and not self.roots(source):
                    unknown = self._first.setdefault("unknown", source)
                    added += self._add(source, [unknown, *self._behind(source)])
            for value in op.results[: 1 if op.name == "memref.extract_strided_metadata" else None]:
                if not value.type.is_vector:
                    added += self._add(value, self._made(op, value))
        return added

    def _behind(self, pointer: Value) -> list[Value]:
        """The buffers whose addresses go into it by any arithmetic."""
        pending, seen = [pointer], {pointer: None}
        while pending:
            op = pending.pop().op
            if op and op.name.startswith(("arith.", "index.")):
                new = [value for value in op.operands if value not in seen]
                pending += new
                seen |= dict.fromkeys(new)
        return [root for value in seen for root in self.roots(value) if _doubt(root) < 2]

    def _carry(self, op: Op) -> int:
        added = 0
        for feeds, names in carried(op):
            roots = [root for user, at in feeds for root in self.roots(user.operands[at])]
            added += sum(self._add(name, roots) for name in names)
        return added

    def _add(self, value: Value, roots: list[Value]) -> int:
        known = self._roots.setdefault(value, {})
        count = len(known)
        known.update(dict.fromkeys(roots))
        return len(known) - count

    def _made(self, op: Op, value: Value) -> list[Value]:
        if op.name in _NAMED or op.name.endswith((".alloc", ".alloca")):
            self.starts.add(value)
            name = op.attrs.get("name", op.name) if op.name in _NAMED else op
            return [self._first.setdefault(name, value)]
        if op.name.endswith((".load", ".load_matrix", ".dim", ".rank", "atomic_rmw")):
            tables = self.roots(op.operands[0]) if op.name.endswith(".load") and op.operands else []
            points = is_memory(value) or _may_point(value)
            return [self._first.setdefault(table, value) for table in tables if points]
        if op.name == "arith.select":
            return [root for operand in op.operands[1:] for root in self.roots(operand)]
        views = op.name.startswith(("memref.", "xegpu.")) or op.name in ("arith.subi", "index.sub")
        found = [self.roots(operand) for operand in (op.operands[:1] if views else op.operands)]
        # In a sum, the operand that is most surely a pointer gives the buffer.
        surest = min((_doubt(root) for roots in found for root in roots), default=0)
        if surest and op.name.startswith(("arith.", "index.")):
            surest = surest if op.name in _POINTER_ARITHMETIC else -1
        kept = [r for roots in found if surest in map(_doubt, roots) for r in roots]
        if not any(found) and (is_memory(value) or value.type.element == "!llvm.ptr"):
            return [] if op.operands and views else [value]
        return kept


def _may_point(value: Value) -> bool:
    return value.type.kind == "scalar" and value.type.element in _POINTERS


def _doubt(root: Value) -> int:
    if root.type.kind != "scalar" or root.type.element == "!llvm.ptr":
        return 0
    return 2 if root.type.element == "index" else 1

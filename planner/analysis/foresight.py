"""Which values of a loop's body can be computed again for another trip, from its counter."""

from __future__ import annotations

from xeplan.models.kernel import Block, Kernel, Op, Value
from xeplan.planner.analysis.buffers import Buffers, is_memory

_PURE = (
    *("arith.", "index.", "affine.apply", "affine.min", "affine.max", "affine.delinearize_index"),
    *("affine.linearize_index", "xegpu.create_nd_tdesc", "memref.get_global", "memref.dim"),
    *("memref.subview", "memref.view", "memref.cast", "memref.reinterpret_cast"),
    *("memref.expand_shape", "memref.collapse_shape", "memref.transpose", "memref.extract_"),
    *("memref.assume_alignment", "memref.memory_space_cast"),
    *("gpu.block_id", "gpu.grid_dim", "gpu.block_dim", "gpu.subgroup_id", "gpu.num_subgroups"),
    *("gpu.thread_id", "gpu.global_id"),
)
_READING = (
    *("memref.load", "xegpu.load", "xegpu.prefetch", "xegpu.create_", "scf."),
    *("vector.load", "vector.maskedload", "vector.gather", "vector.transfer_read"),
)


def _written_buffers(kernel: Kernel) -> set[Value]:
    """With the arguments that may be one of them, passed twice."""
    buffers = kernel.analysis(Buffers)
    written = {
        root
        for op in kernel.ops
        if not op.name.startswith((*_PURE, *_READING))
        for value in op.operands
        if is_memory(value) or op.name == "xegpu.store"
        for root in buffers.roots(value)
    }
    types = {root.type for root in written}
    return written | {argument for argument in kernel.body.arguments if argument.type in types}


class Foresight:
    """Of one `scf.for`. It looks into the branches that can be foreseen, and into no other loop."""

    def __init__(self, kernel: Kernel, loop: Op) -> None:
        self.kernel, self.loop, [self.body] = kernel, loop, loop.regions
        self.counter = self.body.arguments[0]
        # Each value of the body that can be foreseen, and whether it changes from trip to trip.
        self._changes: dict[Value, bool] = {self.counter: True}
        # For a carried value: its first value, and what each trip adds, if anything.
        self.carried: dict[Value, tuple[Value, Value | None]] = {}
        # The ops for which it can be foreseen whether they run.
        self.reached: list[Op] = []
        starts = zip(self.body.arguments[1:], loop.operands[3:], self.body.yielded, strict=True)
        for argument, first, following in starts:
            self._carry(argument, first, following)
        self._enter(self.body)

    def _carry(self, argument: Value, first: Value, following: Value) -> None:
        op = following.op
        if following is argument:
            self.carried[argument], self._changes[argument] = (first, None), False
        elif op and op.name == "arith.addi" and argument in op.operands:
            step = op.operands[op.operands[0] is argument]
            if argument.type == self.counter.type and not self.is_inside(step):
                self.carried[argument], self._changes[argument] = (first, step), True

    def _enter(self, block: Block) -> None:
        for op in block.ops:
            self.reached.append(op)
            if not all(map(self.knows, op.operands)):
                continue
            if op.name == "scf.if" and "sg_id_range" not in op.attrs:
                for arm in op.regions:
                    self._enter(arm)
            elif self._can_repeat(op):
                self._changes |= dict.fromkeys(op.results, any(map(self.changes, op.operands)))

    def _can_repeat(self, op: Op) -> bool:
        if op.regions or any(value.type.is_vector for value in (*op.operands, *op.results)):
            return False
        if op.name == "memref.load":
            roots = self.kernel.analysis(Buffers).roots(op.operands[0])
            return bool(roots) and self.kernel.analysis(_written_buffers).isdisjoint(roots)
        return op.name.startswith(_PURE)

    def is_inside(self, value: Value) -> bool:
        if value.op is self.loop:
            return value.block is not None
        return value.op is not None and self.loop in value.op.ancestors()

    def knows(self, value: Value) -> bool:
        return value in self._changes or not self.is_inside(value)

    def changes(self, value: Value) -> bool:
        return self._changes.get(value, False)

    def origin(self, value: Value) -> Value:
        """The first value of one that the loop hands on unchanged; else the value itself."""
        first, step = self.carried.get(value, (value, None))
        return value if step else first

    def needed_for(self, values: list[Value], users: list[Op]) -> set[Op]:
        """The ops that compute `values`, and the branches around `users` with their conditions."""
        needed = {op for user in users for op in user.ancestors() if self.loop in op.ancestors()}
        pending = [*values, *(branch.operands[0] for branch in needed)]
        while pending:
            value = pending.pop()
            if value.op and value.op not in needed and self.is_inside(value) and not value.block:
                needed.add(value.op)
                pending += value.op.operands
        return needed

"""When IGC runs each op, once it is short of registers.

It keeps stores, products and branches in their order, and makes each tile of any other value just
before its first use. `benchmarks.machine.spills` holds this to IGC's own allocation.
"""

from __future__ import annotations

from collections.abc import Container

from xeplan.models.kernel import Block, Kernel, Op
from xeplan.planner.analysis.effects import READS, is_removable
from xeplan.planner.analysis.instructions import final_uses, is_routine

# The reads that cannot move past each kind of write.
_ORDERED_BEFORE = {
    "xegpu.store_nd": ("xegpu.load_nd", "xegpu.load"),
    "xegpu.store": ("xegpu.load_nd", "xegpu.load"),
    "xegpu.store_matrix": ("xegpu.load_matrix",),
}
_HANDING_ON = ("scf.yield", "scf.condition")


class Schedule:
    """Step `2n` is over before op number `n` starts, and step `2n + 1` runs with it, by tiles.

    The plan will put a barrier before each op of `barred`.
    """

    def __init__(self, kernel: Kernel, subgroups: int, barred: Container[Op]) -> None:
        self._kernel, self._subgroups, self._barred = kernel, subgroups, barred
        self.position = {op: at for at, op in enumerate(kernel.ops)}
        self.steps: dict[Op, int] = {}
        for block in (kernel.body, *(block for op in kernel.ops for block in op.regions)):
            self._sink(block)
        for op in kernel.ops:
            if op.name == "vector.multi_reduction":
                self._join_store(op)

    def _sink(self, block: Block) -> None:
        if not block.ops:
            return
        end = 2 * self.position[block.ops[-1]] + 1
        reads = dict.fromkeys(READS, end)
        for op in reversed(block.ops):
            before = 2 * self.position[op]
            if self._stops_all(op):
                self.steps[op], end, reads = before + 1, before, dict.fromkeys(READS, before)
            elif _keeps_its_place(op):
                self.steps[op] = before + 1
                ordered = READS if is_routine(op) else _ORDERED_BEFORE.get(op.name, ())
                reads |= dict.fromkeys(ordered, before)
            else:
                self.steps[op] = min([reads.get(op.name, end), *self._needed_by(op)])
            if op in self._barred:
                end, reads = before, dict.fromkeys(READS, before)

    def _stops_all(self, op: Op) -> bool:
        if op.name == "gpu.barrier":
            return self._subgroups > 1  # IGC drops that of a lone subgroup
        return bool(op.regions) or op.name in _HANDING_ON

    def _needed_by(self, op: Op) -> list[int]:
        """A product needs all of B before it starts."""
        return [
            self.steps[user] - is_factor_b(user, operand)
            for value in op.results
            if value.type.is_vector
            for user, operand in final_uses(value, self._kernel)
            if user in self.steps and user.parent is op.parent
        ]

    def _join_store(self, reduction: Op) -> None:
        """What is made for a store is reduced on the way, and not kept."""
        source, start = (value.unconverted.op for value in reduction.operands[:2])
        if source is None or source.parent is not reduction.parent or source.name in READS:
            return
        step = self.steps[source]
        ready = start is not None and start.name == "arith.constant"
        if ready and step % 2 and self._kernel.ops[step // 2].name in _ORDERED_BEFORE:
            self.steps[reduction] = step


def is_factor_b(user: Op, operand: int) -> bool:
    return user.name.startswith("xegpu.dpas") and operand == 1


def _keeps_its_place(op: Op) -> bool:
    if not is_removable(op) or is_routine(op) or op.name.startswith("xegpu.dpas"):
        return True
    return op.name.endswith("reduction") and not op.results[0].type.is_vector

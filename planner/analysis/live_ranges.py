"""From where to where each vector is held in registers, and how much of it is distinct."""

from __future__ import annotations

from collections.abc import Container

from xeplan.models.kernel import Kernel, Op, Value, is_elementwise
from xeplan.planner.analysis.control import LOOPS
from xeplan.planner.analysis.schedule import Schedule, is_factor_b


class LiveRanges:
    """Point `n` is the moment before the kernel's op number `n`, in IGC's order."""

    def __init__(self, kernel: Kernel, subgroups: int, barred: Container[Op]) -> None:
        schedule = Schedule(kernel, subgroups, barred)
        self._first, self._steps = schedule.position, schedule.steps
        self._last = dict(self._first)
        for op in reversed(kernel.ops):
            if op.parent:
                self._last[op.parent] = max(self._last[op.parent], self._last[op])

    def start(self, value: Value) -> int:
        """The first point at which all of the value exists."""
        if value.op is None:
            return 0
        if value.op.regions:
            return (self._first if value.block else self._last)[value.op] + 1
        return (self._steps[value.op] + 1) // 2

    def end(self, value: Value, user: Op, operand: int) -> int:
        """The last point at which `user` needs it. In a loop, the next trip needs it too."""
        start = self.start(value)
        end = (self._steps[user] - 1 + is_factor_b(user, operand)) // 2
        for op in user.ancestors():
            if op.name in LOOPS and self._first[op] >= start:
                end = self._last[op]
        return end

    def running(self, op: Op) -> int:
        """The point that stands for the time in which the op runs."""
        return self._steps[op] // 2

    def inside(self, loop: Op) -> tuple[int, int]:
        """The first and the last point of its body."""
        return self._first[loop] + 1, self._last[loop]


def repeated_dims(kernel: Kernel) -> dict[Value, frozenset[int]]:
    """The dimensions along which a value only repeats itself, as after a broadcast.

    The compiler keeps one copy of those registers.
    """
    found: dict[Value, frozenset[int]] = {}
    for op in kernel.ops:
        if len(op.results) == 1 and op.results[0].type.is_vector:
            sources = [found.get(v, frozenset()) for v in op.operands if v.type.is_vector]
            if dims := _repeated(op, sources):
                found[op.results[0]] = dims
    return found


def _repeated(op: Op, sources: list[frozenset[int]]) -> frozenset[int]:
    every = frozenset(range(len(op.results[0].type.shape)))
    if op.name == "arith.constant" and op.attrs.get("splat"):
        return every
    if op.name == "vector.broadcast":
        shape = op.operands[0].type.shape
        added = len(every) - len(shape)
        return every - {added + d for d, n in enumerate(shape) if n > 1 and d not in sources[0]}
    if op.name == "vector.transpose":
        return frozenset(d for d in every if op.attrs["permutation"][d] in sources[0])
    if is_elementwise(op.name) or op.name == "xegpu.convert_layout":
        return every.intersection(*sources)
    return frozenset()

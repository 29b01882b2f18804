"""From where to where each vector is held in registers, and how much of it is distinct."""

from __future__ import annotations

from xeplan.models.kernel import Kernel, Op, Value, is_elementwise
from xeplan.planner.analysis.control import LOOPS


class LiveRanges:
    """Point `n` is the moment before the kernel's op number `n`."""

    def __init__(self, kernel: Kernel) -> None:
        self._first = {op: at for at, op in enumerate(kernel.ops)}
        self._last = dict(self._first)
        for op in reversed(kernel.ops):
            if op.parent:
                self._last[op.parent] = max(self._last[op.parent], self._last[op])

    def start(self, value: Value) -> int:
        """The first point at which the value exists."""
        if value.op is None:
            return 0
        return (self._first if value.block else self._last)[value.op] + 1

    def end(self, value: Value, user: Op) -> int:
        """The last point at which `user` needs it. In a loop, the next trip needs it too."""
        start, end = self.start(value), self._first[user]
        for op in user.ancestors():
            if op.name in LOOPS and self._first[op] >= start:
                end = self._last[op]
        return end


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

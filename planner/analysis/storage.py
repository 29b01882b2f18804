"""Where IGC keeps a vector in more or fewer registers than its type suggests.

`benchmarks.machine.spills` holds these rules to IGC's own allocation.
"""

from __future__ import annotations

from itertools import accumulate

from xeplan.models.kernel import Kernel, Op, Value, is_elementwise
from xeplan.planner.analysis.effects import READS
from xeplan.planner.analysis.instructions import is_routine

# These only rename registers.
_VIEWS = ("vector.transpose", "vector.shape_cast", "vector.broadcast")
_STORES = ("xegpu.store_nd", "xegpu.store", "xegpu.store_matrix")


class Storage:
    def __init__(self, kernel: Kernel) -> None:
        self._at = {op: at for at, op in enumerate(kernel.ops)}
        self._stops = list(accumulate(map(_stops_scheduler, kernel.ops)))
        self._source: dict[Value, Value] = {}
        self._users: dict[Value, set[Op]] = {}
        for op in kernel.ops:
            if op.name in _VIEWS and op.operands[0].type.is_vector:
                self._source[op.results[0]] = self._viewed(op.operands[0])
            else:
                for value in op.operands:
                    self._users.setdefault(self._viewed(value), set()).add(op)

    def bits(self, value: Value) -> int:
        """What one element takes, on average."""
        source, bits = self._viewed(value), value.type.bits
        computed = source.op is not None and is_elementwise(source.op.name)
        if bits == 16 and computed and any(op.name in _STORES for op in self._users_of(source)):
            return 32  # each fills a register's lane until all are packed for the store
        user = self._next_user(source)
        if user is None or user.name.startswith(("xegpu.", "scf.")):
            return bits
        loaded = {v for v in map(self._viewed, user.operands) if v.op and v.op.name in READS}
        if source in loaded and len(loaded) > 1:
            return bits  # the scheduler does not alternate between two loads
        return -(-bits // 4)  # it starts on the user long before all are made

    def is_streamed(self, value: Value) -> bool:
        """A product takes the rows of A in order, so their loads can wait. It needs all of B."""
        user = self._next_user(value)
        if user and value.op and (value.op.name, user.name) == ("xegpu.load_nd", "xegpu.dpas"):
            return len(value.type.shape) > 1 and value not in user.operands[1:]
        return False

    def _viewed(self, value: Value) -> Value:
        return self._source.get(value, value)

    def _users_of(self, value: Value) -> set[Op]:
        return self._users.get(value, set())

    def _next_user(self, value: Value) -> Op | None:
        """Its one user, if the scheduler is free to mix that with the op that makes it."""
        maker, users = value.op, self._users_of(value)
        if maker is None or len(users) != 1 or _stops_scheduler(maker):
            return None
        [user] = users
        free = self._stops[self._at[maker]] == self._stops[self._at[user]]
        return user if free and user.parent is maker.parent else None


def _stops_scheduler(op: Op) -> bool:
    """Nothing moves past a branch, and no load past a store or a barrier."""
    return bool(op.regions) or is_routine(op) or op.name in (*_STORES, "gpu.barrier")

"""Where IGC keeps a vector in more or fewer registers than its type suggests.

`benchmarks.machine.spills` holds these rules to IGC's own allocation.
"""

from __future__ import annotations

from xeplan.models.kernel import Kernel, Op, Value, is_elementwise
from xeplan.planner.analysis.control import carried
from xeplan.planner.analysis.instructions import final_uses

# These only rename registers.
_VIEWS = ("vector.transpose", "vector.shape_cast", "vector.broadcast", "xegpu.convert_layout")
WORD = 32
# Fitted: where loads meet on the way to one store, IGC combines some before the last arrive.
_MEETING_BITS = 28


class Storage:
    def __init__(self, kernel: Kernel) -> None:
        self._packed: set[Value] = set()
        self._uniform: set[Value] = set()
        self._meeting = _meeting_loads(kernel)
        for op in kernel.ops:
            if _packs(op, kernel) or (op.name in _VIEWS and op.operands[0] in self._packed):
                self._packed.update(op.results)
            elif op.regions:
                self._packed.update(_carried_factors(op, kernel))
            if self._gives_uniform(op):
                self._uniform.update(op.results, *(block.arguments for block in op.regions))

    def bits(self, value: Value) -> int:
        """What one element takes. Narrow ones lie side by side only in a load or a factor."""
        bits = value.type.bits
        if bits == 1:
            return bits
        if value in self._meeting:
            return _MEETING_BITS
        return min(bits, WORD) if value in self._packed else WORD

    def is_uniform(self, value: Value) -> bool:
        """Whether IGC knows that lanes with the same element agree, and so keeps one copy."""
        return value in self._uniform

    def _gives_uniform(self, op: Op) -> bool:
        """Nothing that is loaded is, as IGC takes a subgroup's id to differ between its lanes."""
        if op.regions or op.name.endswith("reduction"):
            return True
        if op.name.startswith("xegpu.") and op.name not in _VIEWS:
            return False
        return all(v in self._uniform for v in op.operands if v.type.is_vector)


def _packs(op: Op, kernel: Kernel) -> bool:
    """A product takes its factors packed. A load for the next trip is copied, so held twice."""
    if op.name == "xegpu.load_nd":
        return all(user.name != "scf.yield" for user, _ in final_uses(op.results[0], kernel))
    if not is_elementwise(op.name) or op.results[0].type.bits >= WORD:
        return False
    return all(user.name == "xegpu.dpas" for user, _ in final_uses(op.results[0], kernel))


def _carried_factors(op: Op, kernel: Kernel) -> list[Value]:
    """What a loop hands from block loads straight to products."""
    found = []
    for feeds, names in carried(op):
        makers = (user.operands[at].unconverted.op for user, at in feeds)
        loaded = all(maker and maker.name == "xegpu.load_nd" for maker in makers)
        if loaded and all(user.name == "xegpu.dpas" for user, _ in final_uses(names[0], kernel)):
            found += names
    return found


def _meeting_loads(kernel: Kernel) -> set[Value]:
    """Loads of words that go into one store with another, and of which nothing else is made."""
    store_of: dict[Op, Op] = {}
    loads: dict[Op, list[Value]] = {}
    for op in reversed(kernel.ops):
        if op.name in ("xegpu.store_nd", "xegpu.store", "xegpu.store_matrix"):
            store_of[op] = op
        if len(op.results) != 1 or op.regions or op.name in ("xegpu.dpas", "vector.broadcast"):
            continue
        [value] = op.results
        users = kernel.uses(value)
        if len(users) == 1 and users[0][0] in store_of and value.type.is_vector:
            store_of[op] = store_of[users[0][0]]
            if op.name in ("xegpu.load_nd", "xegpu.load") and value.type.bits == WORD:
                loads.setdefault(store_of[op], []).append(value)
    return {value for values in loads.values() if len(values) > 1 for value in values}

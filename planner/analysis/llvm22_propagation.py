"""Which carried values LLVM 22's layout propagation gives up on, whatever the plan.

The pass runs backwards from the anchors, and the first request to reach a value wins. A reduction
asks for lanes where anchors ask for tiles. A yield fails if its operand hears nothing, or
something else than the value that it becomes. So this replays the order of the pass's worklist.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from xeplan.models.kernel import ANCHORS, Kernel, Op, Value
from xeplan.planner.analysis.control import carried
from xeplan.planner.analysis.llvm22_roles import REDUCTION, vectors


class Requests:
    """For each value, the anchor or reduction whose request reaches it first."""

    def __init__(self, kernel: Kernel) -> None:
        self.asker: dict[Value, Op] = {}
        # What each op hands to a loop or branch, and the values that this becomes.
        self.handed: dict[Op, list[tuple[Value, Value]]] = {}
        # Tiles whose anchor's request came through a transpose, which drops its `order`.
        # A 1-D value has none to lose.
        self._turned: set[Value] = set()
        self._readers: dict[Value, list[Op]] = {}
        for feeds, names in (group for op in kernel.ops for group in carried(op)):
            for user, at in feeds:
                pairs = [(user.operands[at], name) for name in vectors(names)]
                self.handed.setdefault(user, []).extend(pairs)
        # The function's body is swept backwards. A region's ops are queued once it is found live.
        self._queue = deque((op, True) for op in kernel.body.ops if op.regions)
        for op in reversed(kernel.body.ops):
            self._visit(op)
        while self._queue:
            op, opens = self._queue.popleft()
            for block in op.regions if opens else ():
                self._queue += ((inner, True) for inner in block.ops if inner.regions)
                self._queue += ((inner, False) for inner in block.ops)
            if not opens:
                self._visit(op)

    def _visit(self, op: Op) -> None:
        passed = self.handed.get(op, [])
        if op.name in ANCHORS and not op.name.endswith("_matrix"):
            for value in vectors(op.operands):
                self._ask(value, op)
        elif not op.regions and op.name not in ANCHORS and op not in self.handed:
            passed = [(a, b) for a in vectors(op.operands) for b in vectors(op.results)]
        for operand, result in passed:
            readers = self._readers.setdefault(result, [])
            if op not in readers:
                readers.append(op)
            if result in self.asker:
                reduced = op.name == REDUCTION and operand is op.operands[0]
                turned = op.name == "vector.transpose" or result in self._turned
                asker = op if reduced else self.asker[result]
                new_tile = len(operand.type.shape) > 1 and operand not in self.asker
                if turned and new_tile and asker.name != REDUCTION:
                    self._turned.add(operand)
                self._ask(operand, asker)

    def _ask(self, value: Value, asker: Op) -> None:
        if value not in self.asker:
            self.asker[value] = asker
            self._queue += ((reader, False) for reader in self._readers.get(value, ()))

    def _yields(self) -> list[tuple[Op, Value, Value]]:
        ends = (op for op in self.handed if not op.regions)
        return [(op.parent, *pair) for op in ends if op.parent for pair in self.handed[op]]

    def unheard(self) -> set[Op]:
        """Loops and branches that yield a value on which no anchor depends."""
        return {op for op, given, _ in self._yields() if given not in self.asker}

    def half_turned(self) -> set[Op]:
        """Loops and branches with a yield of which only one side hears through a transpose."""
        return {op for op, *sides in self._yields() if len(self._turned.intersection(sides)) == 1}

    def reduced_products(self) -> set[Op]:
        """Products whose result hears from a reduction first."""
        makers = (value.op for value, asker in self.asker.items() if asker.name == REDUCTION)
        return {op for op in makers if op and op.name == "xegpu.dpas"}

    def products_without_lanes(self) -> set[Op]:
        """A reduced product derives no lanes for its factors, unless it has an accumulator."""
        return {op for op in self.reduced_products() if len(op.operands) == 2}

    def disputed(self, odd: Callable[[Op], bool]) -> set[Op]:
        """The `odd` ops that reach one side of a yield first, while another reaches the other."""
        found: set[Op] = set()
        for _, given, name in self._yields():
            askers = [self.asker[value] for value in (given, name) if value in self.asker]
            if len(askers) == 2 and sum(map(odd, askers)) == 1:
                found.update(filter(odd, askers))
        return found

"""The order in which MLIR's dataflow solver visits ops. Of two demands, it can decide which stays.

Three analyses share one queue. Constant propagation runs forwards. Dead code analysis wakes a
region once that has reached all operands of its op. Layouts run backwards, in regions that are
awake. So a loop that starts from another's result is heard long after it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Set
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse

from xeplan.models.kernel import Block, Kernel, Op, Value
from xeplan.planner.checker.replay.graph import FLOW, SPLAT, ReplayNode
from xeplan.planner.checker.replay.regions import blocks_of, is_control, owner_of, successors

_Visit = Callable[[], None]
Queue = deque[_Visit]


def solve(
    kernel: Kernel,
    nodes: list[ReplayNode],
    queue: Queue,
    visit: Callable[[int], None],
    lost: Set[Value],
) -> None:
    """Call `visit` with the place of each node in its turn. It may add to the queue.

    Constant propagation never reaches the `lost` values.
    """
    blocks = kernel.analysis(blocks_of)
    places: dict[Block, list[int]] = {}
    for place, node in enumerate(nodes):
        places.setdefault(blocks[node.neighbour], []).append(place)
    own = places.pop(kernel.body, [])
    visits: dict[Block, list[_Visit]] = {
        block: [partial(visit, x) for x in found] for block, found in places.items()
    }
    for place in reversed(own):
        visit(place)
    # What wakes the first regions was queued before those visits.
    earlier = [*queue]
    queue.clear()
    if visits:
        _Waking(kernel, queue, visits, lost).start(nodes)
    queue += earlier
    while queue:
        queue.popleft()()


@dataclass(eq=False, slots=True)
class _Step:
    """A node or a scalar op, as the forward analyses see it: on tiles and scalar values."""

    # The loop, branch or end of a region that it is, if it is one.
    control: Op | None
    operands: list[Hashable]
    results: list[Hashable]


class _Waking:
    """The two forward analyses, as far as they decide when each region wakes."""

    def __init__(
        self, kernel: Kernel, queue: Queue, visits: dict[Block, list[_Visit]], lost: Set[Value]
    ) -> None:
        self.kernel, self.queue, self.visits, self.lost = kernel, queue, visits, lost
        self.blocks = kernel.analysis(blocks_of)
        self.awake = {kernel.body}
        self.steps: dict[Block, list[_Step]] = {}
        # What becomes known as a block is entered, and as a loop or a branch is left.
        self.given: dict[Block | Op, list[Hashable]] = {}
        self.known: set[Hashable] = set()
        # For each value, the ops of control flow that use it, and the others that wait for it.
        self.controls: dict[Hashable, list[_Step]] = {}
        self.waiting: dict[Hashable, list[_Step]] = {}
        # The values at which dead code analysis has stopped.
        self.watched: set[Hashable] = set()

    def start(self, nodes: list[ReplayNode]) -> None:
        body, (first, *others) = self.kernel.body, self.visits
        owner = first.ops[0].parent
        alone = not others and not self.lost
        if alone and owner and self.blocks[owner] is body and first in successors(owner):
            self.queue.append(partial(self.queue.extend, self.visits[first]))  # it has no rival
            return
        beside: dict[Op, list[ReplayNode]] = {}
        for node in nodes:
            if node.name == SPLAT:  # it may have been hoisted
                self.known.update(node.results)
            else:
                beside.setdefault(node.neighbour, []).append(node)
        for op in self.kernel.ops:
            self._add_steps(op, beside.get(op, []))
        self.given[body] = [*body.arguments]
        for step in self._forward_steps(body):
            step()

    def _add_steps(self, op: Op, nodes: list[ReplayNode]) -> None:
        steps = self.steps.setdefault(self.blocks[op], [])
        operands, results = _scalars(op.operands), _scalars(op.results)
        results = [value for value in results if value not in self.lost]
        if not is_control(op):
            steps += (_Step(None, [*x.operands, *operands], [*x.results, *results]) for x in nodes)
            if results and not nodes:
                steps.append(_Step(None, operands, results))
            self.known.update(x for block in op.regions for x in block.arguments)
            return
        if op.regions:
            self.given[op] = results
            self.given.update((block, _scalars(block.arguments)) for block in op.regions)
        owner = owner_of(op)
        for node in nodes:
            if node.name != FLOW:
                steps.append(_Step(None, [*node.operands], [*node.results]))
                continue
            operands += node.operands
            for tile in node.receivers:
                entered = owner.regions[op.name == "scf.condition"]
                self.given[entered if tile.argument else owner].append(tile)
        steps.append(_Step(op, operands, []))
        for value in operands:
            self.controls.setdefault(value, []).append(steps[-1])

    def _forward_steps(self, block: Block) -> list[_Visit]:
        """Both analyses go through a block that has just woken."""
        steps = self.steps.get(block, [])
        first = [partial(self._know, self.given[block])]
        branches = [partial(self._branch, step) for step in steps if step.control]
        folds = [partial(self._fold, step) for step in steps if not step.control]
        if block is self.kernel.body:
            return [*branches, *first, *folds]
        return [*first, *branches, *folds]

    def _branch(self, step: _Step) -> None:
        op = step.control
        if op is None or self.blocks[op] not in self.awake:
            return
        if (unknown := self._first_unknown(step)) is not None:
            self.watched.add(unknown)
            return
        for block in successors(op):
            if block is None:
                self.queue.append(partial(self._know, self.given[owner_of(op)]))
            elif block not in self.awake:
                self.awake.add(block)
                self.queue += (*self._forward_steps(block), *self.visits.get(block, ()))

    def _fold(self, step: _Step) -> None:
        if (unknown := self._first_unknown(step)) is None:
            self._know(step.results)
        else:
            self.waiting.setdefault(unknown, []).append(step)

    def _first_unknown(self, step: _Step) -> Hashable:
        return next(filterfalse(self.known.__contains__, step.operands), None)

    def _know(self, values: list[Hashable]) -> None:
        """The users of a value are queued from the last to the first."""
        for value in filterfalse(self.known.__contains__, values):
            self.known.add(value)
            if value in self.watched:
                self.queue += (partial(self._branch, x) for x in reversed(self.controls[value]))
            if value in self.waiting:
                self.queue += (partial(self._fold, x) for x in reversed(self.waiting[value]))


def _scalars(values: list[Value]) -> list[Hashable]:
    return [value for value in values if not value.type.is_vector]

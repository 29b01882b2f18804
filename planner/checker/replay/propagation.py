"""One run of `xegpu-propagate-layout`: demands flow backwards, then conflicts are resolved."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

from xeplan.models.kernel import Op
from xeplan.planner.checker.replay.attributes import Attribute, Garbled
from xeplan.planner.checker.replay.graph import (
    CONVERT,
    ELEMENTWISE,
    FLOW,
    ReplayFault,
    ReplayNode,
    ReplayTile,
)
from xeplan.planner.checker.replay.sources import (
    CHOOSING,
    TRANSPARENT,
    Level,
    operand_layouts,
    required,
    slm_default,
)

# A layout, and the place in the kernel of the op that asks for it.
Demand = tuple[Attribute, int]


def needs(node: ReplayNode) -> list[tuple[int, Attribute]]:
    """The layout in which a node takes each operand, where it has one."""
    layouts: Sequence[Attribute | None] = node.wants or ()
    if node.wants is None and node.results and (result := node.results[0].layout):
        if len(result.kept) != len(node.results[0].shape):
            raise _garbled(node, "the layout of its result has another rank")
        try:
            layouts = operand_layouts(node, result)
        except Garbled as reason:
            raise _garbled(node, str(reason)) from None
    found = []
    for index, layout in enumerate(layouts):
        if layout:
            if len(layout.kept) != len(node.operands[index].shape):
                raise _garbled(node, "the one that it gets has another rank")
            found.append((index, layout))
    return found


def _garbled(node: ReplayNode, reason: str) -> ReplayFault:
    name = (node.operands or node.results)[0].name
    return ReplayFault(
        node.op, f"the compiler derives no layout of `{name}` for {node.op.name}: {reason}"
    )


def propagate(
    nodes: list[ReplayNode], level: Level, subgroups: int
) -> tuple[list[ReplayNode], bool]:
    """The nodes with layouts and conversions, and whether there was a conflict."""
    analysis = _Analysis(nodes, level, subgroups)
    # The function's own ops are visited last to first. Each region then comes to life in its turn,
    # and its ops join a queue with those whose results have a new demand.
    places, inner = _regions(nodes)
    queue = analysis.queue
    for place in reversed(places.get(None, ())):
        analysis.visit(place)
    queue += _wakings([op for ops in inner.values() for op in ops])
    alive: set[Op | None] = {None}
    while queue:
        item = queue.popleft()
        if isinstance(item, int):
            analysis.visit(item)
        elif item not in alive and _around(item) in alive:
            alive.add(item)
            queue += [*inner.get(item, ()), *places.get(item, ())]
    for node in nodes:
        _settle(node, analysis.demands)
    return _resolve(nodes)


def _around(op: Op) -> Op | None:
    outer = op.parent
    return outer if outer is None or outer.name.startswith("scf.") else _around(outer)


def _regions(
    nodes: list[ReplayNode],
) -> tuple[dict[Op | None, list[int]], dict[Op | None, list[Op]]]:
    """For the function (None) and each loop or branch: its own nodes, and those nested in it."""
    places: dict[Op | None, list[int]] = {}
    for place, node in enumerate(nodes):
        places.setdefault(_around(node.op), []).append(place)
    inner: dict[Op | None, list[Op]] = {}
    seen: set[Op] = set()
    for op in places:
        while op and op not in seen:
            seen.add(op)
            inner.setdefault(_around(op), []).append(op)
            op = _around(op)
    return places, inner


def _wakings(ops: list[Op]) -> list[Op]:
    """Each value in turn wakes the loops and branches that use it, the last one first."""
    calls = []
    for op in ops:
        places = [(v.op.line, v.op.column) if v.op else (0, v.index) for v in op.operands]
        calls += [((*place, -op.line, -op.column), op) for place in places or [(0, 0)]]
    return [op for _, op in sorted(calls, key=itemgetter(0))]


class _Analysis:
    def __init__(self, nodes: list[ReplayNode], level: Level, subgroups: int) -> None:
        self.nodes, self.level, self.subgroups = nodes, level, subgroups
        self.demands: dict[ReplayTile, Demand] = {}
        self.queue: deque[int | Op] = deque()
        # The nodes that have been visited, and are to be visited again if a demand changes.
        self.readers: dict[ReplayTile, set[int]] = {}
        for tile in (tile for node in nodes for tile in node.results + node.receivers):
            tile.layout = None

    def visit(self, place: int) -> None:
        node, demands = self.nodes[place], self.demands
        asked = []
        for tile in node.receivers or node.results:
            self.readers.setdefault(tile, set()).add(place)
            if tile in demands:
                asked.append(demands[tile])
        if node.name == FLOW:
            for demand in asked:
                self._ask(node.operands[0], *demand)
            return
        layout, origin = asked[0] if asked else (None, place)
        if node.wants is not None:
            layout = _completed(node, layout, self.level)
        else:
            try:
                layout = required(node, layout, self.level, self.subgroups)
            except Garbled as reason:
                raise _garbled(node, str(reason)) from None
        first = node.results[0].layout if node.results and node.name in CHOOSING else None
        for tile in node.results:
            tile.layout = layout
        # A gather asks for its offsets and mask only once its result is asked for.
        for index, need in needs(node) if asked or node.name != "xegpu.load" else ():
            self._ask(node.operands[index], need, origin if node.name in TRANSPARENT else place)
        # What it first chose stays, though its operands hear of the later choice.
        if first:
            node.results[0].layout = first

    def _ask(self, tile: ReplayTile, layout: Attribute, origin: int) -> None:
        """The demand from the earliest place wins, but an equal one leaves the old place."""
        old = self.demands.get(tile)
        if old is None or (origin < old[1] and not layout.equals(old[0])):
            self.demands[tile] = layout, origin
            if tile in self.readers:
                self.queue += sorted(self.readers[tile])


def _completed(node: ReplayNode, asked: Attribute | None, level: Level) -> Attribute | None:
    """The instruction run fills in what SLM accesses and conversions lack."""
    if level != "inst" or node.wants is None:
        return node.gives
    if node.name == "xegpu.store_matrix" and not node.wants[0]:
        node.wants = [slm_default(node.operands[0].shape, None)]
    elif node.name == "xegpu.load_matrix" and not (node.gives and node.gives.inst_data) and asked:
        node.gives = slm_default(node.results[0].shape, asked)
    elif node.name == CONVERT:
        node.gives = _with_lanes(node.gives, asked)
        node.wants = [_with_lanes(node.wants[0], node.gives)]
    return node.gives


def _with_lanes(layout: Attribute | None, other: Attribute | None) -> Attribute | None:
    if not layout or not other or layout.lane_layout or layout.cuts or other.cuts:
        return layout
    return layout._replace(
        lane_layout=other.lane_layout, lane_data=other.lane_data, order=other.order
    )


def _settle(node: ReplayNode, demands: dict[ReplayTile, Demand]) -> None:
    """Give layouts to what loops and branches carry, and to what no user asks for."""
    if node.name == FLOW:
        for tile in node.receivers:
            if tile.argument and tile in demands:
                tile.layout = demands[tile][0]
            elif tile.argument or not node.op.regions:
                tile.layout = tile.layout or node.operands[0].layout
    elif node.name == ELEMENTWISE and node.results[0].layout is None:
        node.results[0].layout = next((x.layout for x in node.operands if x.layout), None)


def _resolve(nodes: list[ReplayNode]) -> tuple[list[ReplayNode], bool]:
    uses = Counter(tile for node in nodes for tile in node.operands)
    copyable: set[ReplayTile] = set()
    # What the compiler adds stands right after the definition, and so is the earliest user.
    after: dict[ReplayNode, list[ReplayNode]] = {}
    definitions: dict[ReplayTile, ReplayNode] = {}
    copies, conflicts = [], False
    for node in nodes:
        definitions.update(dict.fromkeys(node.results + node.receivers, node))
        if node.cheap and copyable.issuperset(node.operands):
            copyable.update(node.results)
        # Nothing mends what enters a loop or leaves a region.
        for index, need in needs(node) if node.name != FLOW else ():
            tile = node.operands[index]
            maker = tile.maker
            if tile.layout is None or need is tile.layout or need.equals(tile.layout):
                continue
            conflicts = True
            if node.name == CONVERT:
                node.wants = [tile.layout]
            elif maker and maker.name == CONVERT and uses[tile] == 1:
                maker.gives = tile.layout = need
                maker.user = node.op
            else:
                added = _mended(node, tile, need, tile in copyable)
                after.setdefault(definitions[tile], []).append(added)
                node.operands[index] = added.results[0]
                if added.name != CONVERT:
                    copies.append(added)
    for copy in copies:
        _recover(copy)
    # A result of a region that nothing uses is held in its layout by a conversion.
    for tile, node in definitions.items():
        if node.name == FLOW and tile.layout and not (tile.argument or uses[tile]):
            held = ReplayNode(CONVERT, node.op, [tile], [replace(tile)], [tile.layout], tile.layout)
            after.setdefault(node, []).append(held)
    return [x for node in nodes for x in (node, *reversed(after.get(node, ())))], conflicts


def _mended(user: ReplayNode, tile: ReplayTile, need: Attribute, copyable: bool) -> ReplayNode:
    result = replace(tile, layout=need)
    if copyable and tile.maker and len(tile.maker.results) == 1:
        return tile.maker.on([*tile.maker.operands], [result])
    op = tile.maker.op if tile.maker else user.op
    return ReplayNode(CONVERT, op, [tile], [result], [tile.layout], need, user=user.op)


def _recover(copy: ReplayNode) -> None:
    """A copy shares the operands of its original, and the next pass gives them its layouts."""
    pending = [copy]
    while pending:
        node = pending.pop()
        for index, need in needs(node):
            tile = node.operands[index]
            if tile.maker and tile.maker.wants is None and tile.layout != need:
                tile.layout = need
                pending.append(tile.maker)

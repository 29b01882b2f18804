"""One run of `xegpu-propagate-layout`: demands flow backwards, then conflicts are resolved."""

from collections import deque
from collections.abc import Set
from functools import partial

from xeplan.models.kernel import Value
from xeplan.planner.checker.context import Context
from xeplan.planner.checker.replay.attributes import Attribute, Garbled
from xeplan.planner.checker.replay.conflicts import recover, resolve
from xeplan.planner.checker.replay.graph import (
    CONVERT,
    FLOW,
    ReplayNode,
    ReplayTile,
    heard,
)
from xeplan.planner.checker.replay.settling import settle
from xeplan.planner.checker.replay.solver import Queue, solve
from xeplan.planner.checker.replay.sources import (
    CHOOSING,
    TRANSPARENT,
    Level,
    garbled,
    needs,
    required,
    slm_default,
)

# A layout, and the place in the kernel of the op that asks for it.
_Demand = tuple[Attribute, int]


def propagate(
    cx: Context, nodes: list[ReplayNode], level: Level, lost: Set[Value] = frozenset()
) -> tuple[list[ReplayNode], bool]:
    """The nodes with layouts and conversions, and whether there was a conflict."""
    analysis = _Analysis(nodes, level, cx.setting.subgroups)
    solve(cx.kernel, nodes, analysis.queue, analysis.visit, lost)
    settle(nodes, {tile: layout for tile, (layout, _) in analysis.demands.items()}, cx.kernel)
    resolved, conflicts = resolve(nodes)
    handed = ((tile.layout, node.operands[0].layout) for node in nodes for tile in node.receivers)
    if conflicts or any(taken is None or taken != given for taken, given in handed):
        recover(cx.kernel, resolved, added=set(resolved).difference(nodes))
    return resolved, conflicts


class _Analysis:
    def __init__(self, nodes: list[ReplayNode], level: Level, subgroups: int) -> None:
        self.nodes, self.level, self.subgroups = nodes, level, subgroups
        self.demands: dict[ReplayTile, _Demand] = {}
        self.queue: Queue = deque()
        # The nodes that have been visited, and are to be visited again if a demand changes.
        self.readers: dict[ReplayTile, dict[int, None]] = {}
        for node in nodes:
            # An anchor has its layout even in a region that never wakes.
            for tile in node.receivers or node.results:
                tile.layout = node.gives

    def visit(self, place: int) -> None:
        node, demands = self.nodes[place], self.demands
        asked = []
        for tile in heard(node) if node.receivers else node.results:
            self.readers.setdefault(tile, {})[place] = None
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
                raise garbled(node, str(reason)) from None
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
                self.queue += (partial(self.visit, place) for place in self.readers[tile])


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

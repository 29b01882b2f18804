"""A kernel's vector ops, placed in rows for drawing (after Sugiyama, Tagawa and Toda).

Data flows down. The rows of a loop or branch hold nothing else, so it is drawn as a band. An edge
that skips rows gets a waypoint in each, and all edges from one value share theirs.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from xeplan.models.kernel import ANCHORS, Block, Kernel, Op, Value
from xeplan.planner.analysis.control import carried

# In pixels. Below a box stand its layout and its conversions, one line each.
WIDTH, HEIGHT, LINE = 148, 36, 18
_GAP, _WAYPOINT, _CURVE, _TITLE, _INSET = 10, 4, 22, 22, 8
# A longer edge is drawn straight, or a long kernel would have waypoints without number.
_MOST_WAYPOINTS = 48
_SWEEPS = 8
# Ops without edges, such as prefetches, stand so many to a row.
_LOOSE_IN_A_ROW = 3


@dataclass(eq=False)
class DrawnNode:
    """A vector, an op that ends one's way, or with no op a waypoint."""

    op: Op | None
    value: Value | None
    row: int
    inputs: list[DrawnNode] = field(default_factory=list)
    # What a loop hands back to this argument.
    returned: list[Value] = field(default_factory=list)
    # The last row to which it may sink.
    lowest: int = 0
    # The middle of its top edge, and where its row ends.
    x: float = 0
    y: float = 0
    end: float = 0

    @property
    def width(self) -> int:
        return WIDTH if self.op else _WAYPOINT


@dataclass
class Band:
    op: Op
    region: int
    depth: int
    first: int
    last: int
    x: float = 0
    y: float = 0
    width: float = 0
    height: float = 0


class Drawing:
    """`captions` has, for each planned vector, the number of lines to leave room for below it."""

    def __init__(self, kernel: Kernel, captions: Mapping[Value, int]) -> None:
        self.nodes: list[DrawnNode] = []
        self.bands: list[Band] = []
        self.routes: list[list[DrawnNode]] = []
        self._captions = captions
        self._of: dict[Value, DrawnNode] = {}
        # The first row that is open, the nodes added since it was opened, and the rows in use.
        self._floor, self._open, self._rows = 0, list[DrawnNode](), 0
        self._loose = 0
        for argument in kernel.body.arguments:
            if argument.type.is_vector:
                self._add(kernel.function, argument, [])
        self._block(kernel.body, 0)
        self._close()
        self._sink()
        rows = self._route()
        self.width = self._spread(rows)
        self.height = self._stack(rows)

    def _add(self, op: Op, value: Value | None, operands: list[Value]) -> DrawnNode:
        inputs = list(dict.fromkeys(self._of[v] for v in operands if v in self._of))
        node = DrawnNode(op, value, max([self._floor, *(n.row + 1 for n in inputs)]), inputs)
        if not (value or inputs):
            node.row += self._loose // _LOOSE_IN_A_ROW
            self._loose += 1
        self._rows = max(self._rows, node.row + 1)
        self.nodes.append(node)
        self._open.append(node)
        if value:
            self._of[value] = node
        return node

    def _close(self) -> None:
        """Later nodes go below all earlier ones."""
        for node in self._open:
            node.lowest = self._rows - 1
        self._floor, self._open, self._loose = self._rows, [], 0

    def _block(self, block: Block, depth: int) -> None:
        for op in block.ops:
            vectors = [value for value in op.results if value.type.is_vector]
            if op.regions:
                self._control(op, depth)
            elif vectors:
                for value in vectors:
                    self._add(op, value, op.operands)
            elif op.name in ANCHORS or (op.results and any(v in self._of for v in op.operands)):
                self._add(op, None, op.operands)

    def _control(self, op: Op, depth: int) -> None:
        feeds = {name: group for group, names in carried(op) for name in names}
        for region, block in enumerate(op.regions):
            if not any(v.type.is_vector for v in block.arguments) and not any(
                inner.name in ANCHORS or any(v.type.is_vector for v in inner.results)
                for inner in block.walk()
            ):
                continue
            self._close()
            first = self._floor
            for argument in (v for v in block.arguments if v.type.is_vector):
                given = [user.operands[at] for user, at in feeds[argument]]
                self._add(op, argument, given[:1]).returned = given[1:]
            self._block(block, depth + 1)
            self._close()
            self.bands.append(Band(op, region, depth, first, self._rows - 1))
        for result in (v for v in op.results if v.type.is_vector):
            self._add(
                op, result, [user.operands[at] for user, at in feeds[result] if user is not op]
            )

    def _sink(self) -> None:
        """Loads, constants and chains from them move down to their first user."""
        first_use: dict[DrawnNode, int] = {}
        for node in reversed(self.nodes):
            if node in first_use and len(node.inputs) <= 1 and not (node.op and node.op.regions):
                node.row = min(first_use[node] - 1, node.lowest)
            for source in node.inputs:
                first_use[source] = min(first_use.get(source, node.row), node.row)

    def _route(self) -> list[list[DrawnNode]]:
        rows: list[list[DrawnNode]] = [[] for _ in range(self._rows)]
        waypoints: dict[tuple[DrawnNode, int], DrawnNode] = {}
        for node in self.nodes:
            rows[node.row].append(node)
            for source in node.inputs:
                between = range(source.row + 1, node.row)
                route = [source]
                for row in between if len(between) <= _MOST_WAYPOINTS else ():
                    if (source, row) not in waypoints:
                        waypoints[source, row] = DrawnNode(None, None, row)
                        rows[row].append(waypoints[source, row])
                    route.append(waypoints[source, row])
                self.routes.append([*route, node])
        return rows

    def _spread(self, rows: list[list[DrawnNode]]) -> float:
        """Move each node to the mean of its neighbours, down and up in turn. Returns the width."""
        above: dict[DrawnNode, list[DrawnNode]] = {}
        below: dict[DrawnNode, list[DrawnNode]] = {}
        for upper, lower in dict.fromkeys(pair for r in self.routes for pair in pairwise(r)):
            above.setdefault(lower, []).append(upper)
            below.setdefault(upper, []).append(lower)
        half = max((sum(node.width + _GAP for node in row) for row in rows), default=0) / 2
        half = max(half, WIDTH)
        for sweep in range(2 * _SWEEPS + 1):
            for row in rows[:: -1 if sweep % 2 else 1]:
                for node in row:
                    near = (below if sweep % 2 else above).get(node, [])
                    if sweep > _SWEEPS:
                        near = above.get(node, []) + below.get(node, [])
                    node.x = fmean(other.x for other in near) if near else node.x
                _separate(row, half)
        margin = _INSET * (2 + max((band.depth for band in self.bands), default=0))
        for node in (node for row in rows for node in row):
            node.x += half + margin
        return 2 * (half + margin)

    def _stack(self, rows: list[list[DrawnNode]]) -> float:
        """Give rows and bands their heights. Returns the whole height."""
        opening: dict[int, list[Band]] = {}
        closing: dict[int, list[Band]] = {}
        # Inner bands come first in the list: they close first, and open last.
        for band in self.bands:
            opening.setdefault(band.first, []).insert(0, band)
            closing.setdefault(band.last, []).append(band)
        y = float(_INSET)
        for number, row in enumerate(rows):
            for band in opening.get(number, ()):
                band.x, band.y = _INSET * (band.depth + 1), y
                y += _TITLE + _INSET
            lines = max((self._captions.get(n.value, 0) for n in row if n.value), default=0)
            for node in row:
                node.y, node.end = y, y + HEIGHT + LINE * lines
            y += HEIGHT + LINE * lines
            for band in closing.get(number, ()):
                y += _INSET
                band.width, band.height = self.width - 2 * band.x, y - band.y
            y += _CURVE
        return y


def _separate(row: list[DrawnNode], half: float) -> None:
    """The nearest positions within `half` of the middle at which no two nodes overlap.

    This is isotonic regression by pooling adjacent violators, on positions less the room taken.
    """
    row.sort(key=lambda node: node.x)
    pools: list[list[float]] = []
    offsets, taken = [], 0.0
    for node in row:
        offsets.append(taken + (node.width + _GAP) / 2)
        taken += node.width + _GAP
        pools.append([node.x - offsets[-1]])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    starts = [min(max(fmean(pool), -half), half - taken) for pool in pools]
    shifts = (start for start, pool in zip(starts, pools, strict=True) for _ in pool)
    for node, offset, shift in zip(row, offsets, shifts, strict=True):
        node.x = shift + offset


def svg_path(route: list[DrawnNode]) -> str:
    """Straight down within a row, and a curve between two."""
    steps = [f"M{route[0].x:.0f} {route[0].y + HEIGHT:.0f}"]
    for upper, lower in pairwise(route):
        middle = (upper.end + lower.y) / 2
        steps.append(
            f"V{upper.end:.0f}C{upper.x:.0f} {middle:.0f} {lower.x:.0f} {middle:.0f} "
            f"{lower.x:.0f} {lower.y:.0f}"
        )
    return "".join(steps)

"""After the analysis: layouts for what regions carry, and for what no user asks for."""

from collections.abc import Mapping

from xeplan.models.kernel import Kernel, Op
from xeplan.planner.checker.replay.attributes import Attribute
from xeplan.planner.checker.replay.graph import ELEMENTWISE, FLOW, ReplayNode, ReplayTile
from xeplan.planner.checker.replay.regions import blocks_of
from xeplan.planner.checker.replay.sources import CHOOSING
from xeplan.planner.checker.replay.unread import FOLLOWING, unread_fault


def settle(nodes: list[ReplayNode], asked: Mapping[ReplayTile, Attribute], kernel: Kernel) -> None:
    pass_ = _Settling(asked, kernel)
    for node in nodes:
        if node.name == FLOW:
            pass_.flow(node)
        elif node.wants is None and node.results and node.results[0].layout is None:
            pass_.fill(node)


class _Settling:
    def __init__(self, asked: Mapping[ReplayTile, Attribute], kernel: Kernel) -> None:
        self.asked, self.blocks = asked, kernel.analysis(blocks_of)
        # A loop records one layout for each value that it starts from.
        self.starts: dict[tuple[Op, ReplayTile], Attribute] = {}
        # These follow an operand. Through a cast, we do not work out to which layout.
        self.filled: set[ReplayTile] = set()

    def flow(self, node: ReplayNode) -> None:
        source, first, last = node.operands[0], node.receivers[0], node.receivers[-1]
        if node.op.regions:
            if first in self.asked:
                first.layout = self.starts.setdefault((node.op, source), self.asked[first])
            return
        is_settled = self._is_settled(source, node)
        if not is_settled and source not in self.asked:
            raise unread_fault(node, source)
        if not last.argument and last.layout is None:
            last.layout = source.layout if is_settled else self.asked[source]

    def fill(self, node: ReplayNode) -> None:
        result = node.results[0]
        source = next((tile for tile in node.operands if self._is_settled(tile, node)), None)
        if source and node.name in FOLLOWING:
            self.filled.add(result)
            if node.name == ELEMENTWISE:
                result.layout = source.layout
            elif node.name == "vector.transpose" and source.layout:
                result.layout = source.layout.transposed(node.dims)
        elif result.shape and any(tile.layout or tile in self.filled for tile in node.operands):
            raise unread_fault(node, result)

    def _is_settled(self, tile: ReplayTile, user: ReplayNode) -> bool:
        """Inner regions are settled first, before their arguments and what lies around them."""
        if tile.layout is None and tile not in self.filled:
            return False
        maker = tile.maker
        if maker is None:
            return not tile.argument
        has_its_own = maker.wants is not None or maker.name in CHOOSING
        return has_its_own or self.blocks[maker.neighbour] is self.blocks[user.neighbour]

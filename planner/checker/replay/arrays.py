"""The peephole pass, which makes an array of 16-wide blocks of every wider block load."""

from xeplan.planner.checker.blocks import in_one_block
from xeplan.planner.checker.context import Context, descriptor_of
from xeplan.planner.checker.forms import spell
from xeplan.planner.checker.replay.graph import ReplayNode, ReplayTile
from xeplan.planner.checker.replay.sources import EXTRACT


def check_arrays(cx: Context, nodes: list[ReplayNode]) -> None:
    """The blocks come stacked, so only a slice within one of them finds its elements."""
    stacked: dict[ReplayTile, ReplayNode] = {}
    for node in nodes:
        for tile in node.operands:
            if tile in stacked and not _within_a_block(node):
                cx.error(
                    stacked[tile].op,
                    f"no instruction can load `{tile.name}` in {spell(tile.shape)} tiles: blocks "
                    f"are 16 wide, and the user at line {node.op.line} does not take the array "
                    "apart into them",
                )
                del stacked[tile]
        if node.name == "xegpu.load_nd" and _is_stacked(node):
            stacked[node.results[0]] = node


def _is_stacked(load: ReplayNode) -> bool:
    shape, descriptor = load.results[0].shape, descriptor_of(load.op)
    lane = load.gives.form.lane if load.gives else None
    if len(shape) != 2 or descriptor is None or lane is None or lane.counts[0] > 1:
        return False
    return shape[1] > 16 and shape[1] % 16 == 0 and descriptor.type.bits >= 8 and lane.data[1] == 1


def _within_a_block(node: ReplayNode) -> bool:
    return node.name == EXTRACT and in_one_block(node.dims[-1], node.results[0].shape[-1])

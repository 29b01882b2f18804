"""Vector ops that nothing reads. Layouts come from users, so such an op gets none."""

import networkx as nx

from xeplan.planner.checker.context import Context
from xeplan.planner.checker.replay.folds import ignores_a_tile
from xeplan.planner.checker.replay.graph import (
    ELEMENTWISE,
    ReplayFault,
    ReplayNode,
    ReplayTile,
    distinct,
    nodes_of,
    stays,
)

# Inside a subgroup, these take the layout of an operand instead.
FOLLOWING = (ELEMENTWISE, "vector.transpose", "vector.shape_cast")


class UnreadFault(ReplayFault):
    """An op has no user to take a layout from."""


def check_unread(cx: Context, nodes: list[ReplayNode], cleaned: bool) -> None:
    """If they are `cleaned` by CSE first, that drops only the last op of each such chain."""
    read: set[ReplayTile] = set()
    unread = []
    for node in reversed(nodes):
        if stays(node) or not read.isdisjoint(node.results):
            read.update(node.operands)
        else:
            unread.append(node)
    if unread and cleaned and len(fewer := distinct(nodes)) < len(nodes):
        check_unread(cx, fewer, cleaned)
        return
    inner = {tile for node in unread for tile in node.operands}
    for node in reversed(unread):
        laid_out = not read.isdisjoint(node.operands)
        follows = laid_out and node.name in FOLLOWING and not cx.workgroup
        if node.wants is not None or follows:
            read.update(node.results)
        elif laid_out and not (cleaned and inner.isdisjoint(node.results)):
            raise unread_fault(node, node.results[0])


def unread_fault(node: ReplayNode, tile: ReplayTile) -> ReplayFault:
    return UnreadFault(
        node.op,
        f"no store that runs depends on `{tile.name}`, so the compiler finds no layout for "
        f"{node.op.name} and stops; remove it",
    )


def with_cause(cx: Context, fault: ReplayFault) -> str:
    """The message, with the fold that took the readers away, if one did."""
    if not isinstance(fault, UnreadFault):
        return fault.message
    later = nx.descendants(cx.kernel.graph, fault.op) | {fault.op}
    cause = next(
        (x.op for x in distinct(nodes_of(cx)) if x.op in later and ignores_a_tile(x)), None
    )
    lead = f"once the {cause.name} at line {cause.line} is folded, " if cause else ""
    return lead + fault.message


def check_originals(nodes: list[ReplayNode]) -> None:
    """An op whose users have all got copies of it stays behind, and is not distributed."""
    read = {tile for node in nodes for tile in node.operands}
    for node in nodes:
        if stays(node) or node.wants is not None or not read.isdisjoint(node.results):
            continue
        for tile in node.operands:
            grid = tile.layout.form.sg if tile.layout else None
            if grid and grid.data != tile.shape:
                raise ReplayFault(
                    node.op,
                    f"the compiler copies `{node.results[0].name}` for users that spell its layout "
                    f"differently, and then cannot distribute the {node.op.name} that is left",
                )

"""What is left between two layout runs. A fold leaves ops unread, and not all of them go."""

from xeplan.models.kernel import Kernel, Op
from xeplan.planner.checker.replay.folds import folded
from xeplan.planner.checker.replay.graph import (
    CONVERT,
    FLOW,
    ReplayNode,
    ReplayTile,
    distinct,
    splat,
    stays,
    without_dead,
)
from xeplan.planner.checker.replay.regions import has_effect, held_by, owner_of


def swept(kernel: Kernel, nodes: list[ReplayNode]) -> list[ReplayNode]:
    """After one run of CSE, which drops only what has no user as it starts."""
    read = _read(nodes)
    left = _without_idle(kernel, nodes)
    return distinct([node for node in left if stays(node) or not read.isdisjoint(node.results)])


def simplified(kernel: Kernel, nodes: list[ReplayNode]) -> list[ReplayNode]:
    """As blocking sees them: its driver folds what it can, and drops whole chains."""
    _forget_unasked(nodes)
    same: dict[ReplayTile, ReplayTile] = {}
    left = []
    for node in nodes:
        node.operands = [same.get(tile, tile) for tile in node.operands]
        fold = folded(node)
        if isinstance(fold, ReplayTile):
            same[node.results[0]] = fold
        else:
            left.append(splat(node.op, node.results[0], node.op) if fold else node)
    return pruned(kernel, left)


def pruned(kernel: Kernel, nodes: list[ReplayNode]) -> list[ReplayNode]:
    """Without all that is dead, loops and branches too."""
    nodes = without_dead(nodes)
    while len(fewer := _without_idle(kernel, nodes)) < len(nodes):
        nodes = without_dead(fewer)
    return nodes


def _read(nodes: list[ReplayNode]) -> set[ReplayTile]:
    return {tile for node in nodes for tile in node.operands}


def _without_idle(kernel: Kernel, nodes: list[ReplayNode]) -> list[ReplayNode]:
    """Without the loops and branches that have no effect and no reader."""
    read = _read(nodes)
    results: dict[Op, list[ReplayTile]] = {}
    for node in nodes:
        if node.name == FLOW:
            handed = results.setdefault(owner_of(node.op), [])
            handed += (tile for tile in node.receivers if not tile.argument)
    for op, tiles in results.items():
        scalars = (value for value in op.results if not value.type.is_vector)
        if not read.isdisjoint(tiles) or any(map(kernel.uses, scalars)):
            continue
        # The nodes say which conversions are left, and which ops now go through SLM.
        ops = set(held_by(op))
        inner = {x for x in nodes if x.neighbour in ops or (x.name == FLOW and x.op is op)}
        acts = any(x.name in (CONVERT, "xegpu.store_matrix") for x in inner)
        if not acts and not any(has_effect(x) for x in ops if x.name != CONVERT):
            nodes = [node for node in nodes if node not in inner]
    return nodes


def _forget_unasked(nodes: list[ReplayNode]) -> None:
    """Blocking takes layouts from users, so what only a region hands on is not cut into tiles."""
    sources: dict[ReplayTile, list[ReplayTile]] = {}
    pending = []
    for node in nodes:
        for tile in node.results + node.receivers:
            sources.setdefault(tile, []).extend(node.operands)
        if node.name != FLOW and (node.wants is not None or stays(node)):
            pending += node.operands + node.results
    while pending:
        pending += sources.pop(pending.pop(), ())
    for tile in sources:
        if tile.maker:
            tile.layout = None

"""What MLIR's folders make of casts, broadcasts, and transposes of unit dimensions."""

from xeplan.models.layout import Shape
from xeplan.planner.checker.replay.graph import CASTS, ReplayNode, ReplayTile

_CAST = "vector.shape_cast"


def moves_only_units(node: ReplayNode, shape: Shape) -> bool:
    """Whether it is a transpose that leaves the elements of such an operand in their order."""
    if node.name != "vector.transpose":
        return False
    long = [d for d in node.dims if shape[d] > 1]
    return long == sorted(long)


def restored(node: ReplayNode) -> ReplayTile | None:
    """The earlier vector that it gives back, in the same shape."""
    if not node.operands or not node.results:
        return None
    tile, shape = node.operands[0], node.results[0].shape
    if node.name == _CAST:
        while tile.shape != shape and tile.maker and _keeps_order(tile.maker):
            tile = tile.maker.operands[0]
        maker = tile.maker
        if tile.shape != shape and maker and maker.name == "vector.broadcast" and maker.operands:
            tile = maker.operands[0]
            while tile.maker and tile.maker.name == _CAST and _skips(maker, tile.maker):
                tile = tile.maker.operands[0]
    elif node.name not in CASTS and not moves_only_units(node, tile.shape):
        return None
    return tile if tile.shape == shape else None


def _keeps_order(node: ReplayNode) -> bool:
    return bool(node.operands) and (
        node.name == _CAST or moves_only_units(node, node.operands[0].shape)
    )


def _skips(cast: ReplayNode, maker: ReplayNode) -> bool:
    """Whether a cast or a broadcast can take the operand of its own operand's maker."""
    if maker.name not in CASTS or not maker.operands:
        return False
    first, second = maker.operands[0].shape, maker.results[0].shape
    padded = len(first) <= len(second) and second[len(second) - len(first) :] == first
    return maker.name == cast.name or (maker.name == _CAST and padded)


def fold_casts(node: ReplayNode, whole: bool = False) -> None:
    """A cast of a cast, or a broadcast of either, takes the first one's operand.

    A cast skips a transpose too, by its shape in the kernel if the ops are folded `whole`.
    """
    maker = node.operands[0].maker if node.name in CASTS and node.operands else None
    if maker is None:
        return
    if _skips(node, maker):
        node.operands = maker.operands[:1]
    elif (node.name, maker.name) == (_CAST, "vector.transpose"):
        shape = (maker.op.operands[0].type if whole else maker.operands[0]).shape
        if moves_only_units(maker, shape):
            node.operands = maker.operands[:1]
            fold_casts(node, whole)

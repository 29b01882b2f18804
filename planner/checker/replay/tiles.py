"""`xegpu-blocking`: each op works on instruction tiles, and slices regroup them in between."""

from dataclasses import replace
from math import prod

from xeplan.models.layout import Shape
from xeplan.planner.checker.context import Context
from xeplan.planner.checker.demands import REDUCTIONS, REPACKS
from xeplan.planner.checker.forms import divides, spell
from xeplan.planner.checker.owners import box_after_cast
from xeplan.planner.checker.replay.casts import fold_casts, moves_only_units
from xeplan.planner.checker.replay.graph import (
    CASTS,
    CONVERT,
    ELEMENTWISE,
    FLOW,
    SPLAT,
    ReplayFault,
    ReplayNode,
    ReplayTile,
    splat,
)
from xeplan.planner.checker.replay.shapes import tile_of
from xeplan.planner.checker.replay.sources import EXTRACT, INSERT

_UNROLLED = (
    *(ELEMENTWISE, SPLAT, *CASTS, *REPACKS, "vector.transpose", "vector.multi_reduction"),
    *("vector.step", "vector.create_mask", "vector.constant_mask"),
)


def to_tiles(cx: Context, nodes: list[ReplayNode]) -> list[ReplayNode]:
    pass_ = _Blocking()
    for node in nodes:
        # Distribution over subgroups has made a `create_mask` of it.
        if node.name == "vector.constant_mask" and not cx.workgroup:
            _check_mask(node)
        pass_.add(node)
    return pass_.nodes


def _check_mask(node: ReplayNode) -> None:
    """A tile that is wholly off gets one bound of 0, where the verifier wants all or none."""
    mask, bounds = node.results[0], node.op.attrs["mask_dim_sizes"]
    tile = tile_of(node, mask, mask.layout)
    beyond = (n - size >= bound for n, size, bound in zip(mask.shape, tile, bounds, strict=True))
    if len(bounds) > 1 and 0 not in bounds and any(beyond):
        raise ReplayFault(
            node.op,
            f"the compiler cannot cut `{mask.name}` into {spell(tile)} tiles, as one is wholly "
            "off; use vector.create_mask",
        )


class _Blocking:
    def __init__(self) -> None:
        self.nodes: list[ReplayNode] = []
        # The tile that each vector is computed in.
        self.pieces: dict[ReplayTile, ReplayTile] = {}
        # The tiles in which loops and branches hand each vector on. The compiler keeps one shape.
        self.carried: dict[ReplayTile, Shape] = {}

    def give(self, value: ReplayTile, tile: ReplayTile) -> ReplayTile:
        self.pieces[value] = tile
        return tile

    def take(self, user: ReplayNode, value: ReplayTile, shape: Shape) -> ReplayTile:
        """A tile of a vector. It is cut from one that holds it, or else from the whole."""
        tile = self.pieces[value]
        if tile.shape == shape:
            return tile
        if constant := self._folded(user, tile, shape):
            return constant
        if not divides(shape, tile.shape):
            tile = self._join(user, tile, value.shape)
        if tile.shape == shape:
            return tile
        # The offsets are those of the second tile along each dimension.
        offsets = tuple(map(int.__mod__, shape, tile.shape))
        return self._add(ReplayNode(EXTRACT, user.op, [tile], [value.like(shape)], dims=offsets))

    def _folded(self, user: ReplayNode, tile: ReplayTile, shape: Shape) -> ReplayTile | None:
        """Slices of a constant fold into another."""
        if tile.maker and tile.maker.name == SPLAT:
            return self._add(splat(user.op, tile.like(shape), tile.maker.identity))
        if tile.maker and tile.maker.name == "arith.constant":  # a part of a table folds too
            return self._add(tile.maker.on([], [tile.like(shape)]))
        return None

    def _join(self, user: ReplayNode, tile: ReplayTile, shape: Shape) -> ReplayTile:
        """Tiles are inserted into zeros, which CSE may merge with other zeros of that shape."""
        zeros, joined = self._add(splat(user.op, tile.like(shape), 0.0)), [tile.like(shape)]
        return self._add(
            ReplayNode(INSERT, user.op, [tile, zeros], joined, dims=tile.shape, cheap=True)
        )

    def _add(self, node: ReplayNode) -> ReplayTile:
        self.nodes.append(node)
        return node.results[0]

    def add(self, node: ReplayNode) -> None:
        if node.name == FLOW:
            self._flow(node)
        elif node.name == CONVERT:
            self._convert(node)
        elif node.name == EXTRACT:
            self._slice(node)
        else:
            self._unroll(node)

    def _slice(self, node: ReplayNode) -> None:
        source, result = node.operands[0], node.results[0]
        tile = self.pieces[source]
        offsets = tuple(map(int.__mod__, node.dims, tile.shape))
        if any(o + n > size for o, n, size in zip(offsets, result.shape, tile.shape, strict=True)):
            tile, offsets = self.take(node, source, source.shape), node.dims
        if tile.shape != result.shape:
            cut = node.on([tile], [result.like(result.shape)])
            cut.dims = offsets
            tile = self._add(cut)
        self.give(result, tile)

    def _flow(self, node: ReplayNode) -> None:
        """A loop carries the tiles that enter it, and a branch gives those of its result."""
        source, first = node.operands[0], node.receivers[0]
        if first not in self.pieces:
            shape = tile_of(node, source, source.layout if node.op.regions else first.layout)
            for value in node.receivers:
                self.give(value, value.like(shape))
        receivers = [self.pieces[value] for value in node.receivers]
        shape = receivers[0].shape
        for value in (source, *node.receivers):
            if (other := self.carried.setdefault(value, shape)) != shape:
                raise ReplayFault(
                    node.op,
                    f"loops and branches hand `{value.name}` on in {spell(other)} tiles and, at "
                    f"{node.op.name}, in {spell(shape)}; that needs a convert_layout between",
                )
        operand = self.take(node, source, shape)
        self.nodes.append(replace(node, operands=[operand], receivers=receivers))

    def _convert(self, node: ReplayNode) -> None:
        source, result, (one,), other = (
            node.operands[0],
            node.results[0],
            node.wants or [None],
            node.gives,
        )
        first, last = tile_of(node, source, one), tile_of(node, source, other)
        blocked = one and other and one.inst_data and other.inst_data
        if one and other and not blocked and (one.inst_data or other.inst_data):
            raise ReplayFault(
                node.op, f"the conversion of `{source.name}` has inst_data on one side only"
            )
        one, other = one and one.in_tile, other and other.in_tile
        if blocked and (not one or not other or one.equals(other)):
            self.pieces[result] = self.pieces[source]
            return
        shape = last if prod(last) > prod(first) else first
        if shape != first and divides(first, shape):  # it joins them itself, not through the whole
            operand = self.take(node, source, first)
            operand = self._folded(node, operand, shape) or self._join(node, operand, shape)
        else:
            operand = self.take(node, source, shape)
        converted = self.give(result, result.like(shape))
        self.nodes.append(node.converting(operand, converted, one, other))

    def _unroll(self, node: ReplayNode) -> None:
        shapes, result = _shapes(node)
        operands = [self.take(node, *pair) for pair in zip(node.operands, shapes, strict=True)]
        value = node.results[0] if node.results else None
        if value and shapes == [result] and (node.name in CASTS or moves_only_units(node, result)):
            self.give(value, operands[0])
            return
        if node.name in REDUCTIONS and operands[0].argument and len(shapes[0]) > 1:
            whole = node.operands[0]
            if any(shapes[0][d] < whole.shape[d] for d in node.dims):  # tiles are combined first
                combined = [whole.like(shapes[0])]
                operands[0] = self._add(ReplayNode(ELEMENTWISE, node.op, operands[:1], combined))
        new = node.on(operands, [self.give(x, x.like(result)) for x in node.results])
        new.wants = node.wants and [x and x.in_tile for x in node.wants]
        new.gives = node.gives and node.gives.in_tile
        fold_casts(new)
        self.nodes.append(new)
        if value is None:
            return
        rebuilt = result != value.shape and node.name in ("vector.step", "vector.shape_cast")
        new.mark = value.layout.in_tile if value.layout and not rebuilt else None
        if rebuilt and node.name == "vector.step":
            offset = self._add(splat(node.op, value.like(result), float(result[0])))
            total = self.give(value, value.like(result))
            self._add(
                ReplayNode(
                    ELEMENTWISE, node.op, [*new.results, offset], [total], identity=(), cheap=True
                )
            )


def _shapes(node: ReplayNode) -> tuple[list[Shape], Shape]:
    """The tiles of an op's operands and of its result."""
    whole = [value.shape for value in node.operands]
    value = node.results[0] if node.results else None
    if node.wants is not None:
        shapes = [tile_of(node, *pair) for pair in zip(node.operands, node.wants, strict=True)]
        return shapes, tile_of(node, value, node.gives) if value else ()
    if value is None or node.name not in _UNROLLED or value.layout is None:
        return whole, value.shape if value else ()
    if node.name in REDUCTIONS:
        source = tile_of(node, node.operands[0], value.layout.parent)
        result = tuple(n for d, n in enumerate(source) if d not in node.dims)
        return [source, result][: len(whole)], result
    result = tile_of(node, value, value.layout)
    if not whole or node.name == ELEMENTWISE:
        return [result] * len(whole), result
    found: Shape | None
    if node.name == "vector.transpose":
        found = tuple(result[node.dims.index(d)] for d in range(len(result)))
    elif node.name == "vector.broadcast":
        found = tuple(map(min, whole[0], result[len(result) - len(whole[0]) :]))
    elif node.name == "vector.shape_cast":
        found = box_after_cast(result, value.shape, whole[0])
    else:
        width, rest = divmod(result[-1] * whole[0][-1], value.shape[-1])
        found = None if rest else (*result[:-1], width)
    return ([found] * len(whole), result) if found else (whole, value.shape)

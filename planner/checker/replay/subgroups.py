"""`xegpu-wg-to-sg-distribute`: each vector becomes a subgroup's blocks, and is judged so."""

from math import inf, prod

from xeplan.models.kernel import Value
from xeplan.models.layout import Shape
from xeplan.models.types import element_bits
from xeplan.planner.checker import rounds
from xeplan.planner.checker.context import Context, id_range
from xeplan.planner.checker.conversions import subgroup_gap
from xeplan.planner.checker.demands import PARTS
from xeplan.planner.checker.forms import Grid, spell
from xeplan.planner.checker.owners import distributes, fragment_shape, same_starts
from xeplan.planner.checker.replay.attributes import Attribute
from xeplan.planner.checker.replay.casts import fold_casts
from xeplan.planner.checker.replay.folds import accumulated, folded
from xeplan.planner.checker.replay.graph import (
    CONVERT,
    ELEMENTWISE,
    FLOW,
    SPLAT,
    ReplayFault,
    ReplayNode,
    ReplayTile,
    is_uniform,
    splat,
)
from xeplan.planner.checker.replay.shapes import shape_fault, tile_of
from xeplan.planner.checker.replay.sources import needs

_POSITIONAL = ("vector.step", "arith.constant", "vector.create_mask", "vector.constant_mask")
_NEUTRAL = {
    **dict.fromkeys(("add", "or", "xor", "maxui"), 0.0),
    **{"mul": 1.0, "maximumf": -inf, "maxnumf": -inf, "minimumf": inf, "minnumf": inf},
}


def to_subgroups(cx: Context, nodes: list[ReplayNode]) -> list[ReplayNode]:
    pass_ = _Distribution(cx)
    for node in nodes:
        pass_.add(node)
    return pass_.nodes


def _grid(node: ReplayNode, tile: ReplayTile, layout: Attribute | None) -> Grid | None:
    grid = layout.form.sg if layout and tile.shape else None
    if grid and not (min(grid.data) > 0 and distributes(grid, tile.shape)):
        raise ReplayFault(
            node.op,
            f"the compiler gives `{tile.name}` sg_layout {list(grid.counts)} and sg_data "
            f"{list(grid.data)} at {node.op.name}, which do not fit {spell(tile.shape)}",
        )
    return grid


def _is_literal(value: Value) -> bool:
    return not value.type.is_vector and value.op is not None and value.op.name.endswith(".constant")


class _Distribution:
    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self.nodes: list[ReplayNode] = []
        self.blocks: dict[ReplayTile, ReplayTile] = {}
        # The id that counts as 0 for each vector, unless its elements are all alike.
        self.bases: dict[ReplayTile, int] = {}
        # The vectors that are constants or fold into them, and whether each is a splat.
        self.constants: dict[ReplayTile, bool] = {}

    def block(self, node: ReplayNode, tile: ReplayTile) -> ReplayTile:
        if tile not in self.blocks:
            grid = _grid(node, tile, tile.layout)
            self.blocks[tile] = tile.like(grid.data if grid else tile.shape)
        return self.blocks[tile]

    def add(self, node: ReplayNode) -> None:
        op = node.op
        if op.name in (*PARTS, "vector.reduction") and node.operands[0].layout:
            raise ReplayFault(op, f"the compiler cannot distribute {op.name} over subgroups")
        operands = [self.block(node, tile) for tile in node.operands]
        results = [self.block(node, tile) for tile in node.results]
        self._check_operands(node)
        fold = folded(node)
        if node.name == CONVERT:
            self._convert(node, operands[0], results[0])
        elif node.name == "vector.multi_reduction":
            self._reduce(node, operands, results[0])
        elif isinstance(fold, ReplayTile) and self.blocks[fold].shape == results[0].shape:
            self.blocks[node.results[0]] = self.blocks[fold]
        else:
            self._check_folding(node, uniform=fold == "splat")
            self._check_result(node)
            new = node.on(operands, results)
            new.receivers = [self.block(node, tile) for tile in node.receivers]
            new.wants = node.wants and [x and x.in_subgroup for x in node.wants]
            new.gives = node.gives and node.gives.in_subgroup
            new.mark = None
            fold_casts(new, whole=True)
            self.nodes.append(new)
            if node.name in _POSITIONAL:
                self._offset(new, node.results[0])

    def _check_operands(self, node: ReplayNode) -> None:
        """Conflicts are left only at loops and branches, at copied ops, and under sg_id_range."""
        span, ids = id_range(node.op), self.cx.ids(node.op)
        base = next(
            (self.bases[x] for x in node.operands + node.receivers if x in self.bases), None
        )
        if node.name.endswith(("_nd", "_matrix")):
            base = span.start if span else 0
        elif not node.operands and not is_uniform(node.results[0]):
            base = 0
        if base is not None:
            self.bases.update((x, base) for x in node.results + node.receivers)
        wanted = [(0, x.layout) for x in node.receivers] if node.name == FLOW else needs(node)
        for index, layout in wanted:
            tile = node.operands[index]
            same_base = self.bases.get(tile, base) == base
            if same_base and layout == tile.layout:
                continue
            have, need = _grid(node, tile, tile.layout), _grid(node, tile, layout)
            if have is None or need is None or (same_base and have == need):
                continue
            shapes = [(g.data, fragment_shape(g, tile.shape)) for g in (have, need)]
            if is_uniform(tile) and shapes[0] == shapes[1]:
                continue
            have, need = have.based(self.bases.get(tile, 0)), need.based(base or 0)
            if gap := subgroup_gap(have, need, tile.shape, ids):
                raise ReplayFault(
                    node.op, f"{node.op.name} needs a convert_layout on `{tile.name}`: {gap}"
                )

    def _check_folding(self, node: ReplayNode, uniform: bool) -> None:
        """An op is folded before it is distributed, into a constant without a layout."""
        op, known = node.op, [self.constants.get(tile) for tile in node.operands]
        if op.name == "arith.constant":
            self.constants[node.results[0]] = node.name == SPLAT
            return
        uniform |= op.name == "vector.constant_mask" and "literal" in op.attrs
        uniform |= op.name == "vector.broadcast" and _is_literal(op.operands[0])
        folds = node.name in (ELEMENTWISE, "vector.shape_cast")
        folds |= node.name in ("vector.broadcast", "vector.transpose") and all(known)
        if not uniform and not (folds and known and None not in known):
            return
        result = node.results[0]
        self.constants[result] = uniform or all(known)
        if self.blocks[result].shape != result.shape:
            raise ReplayFault(
                op,
                f"the compiler folds `{result.name}` into a constant that it cannot share among "
                "subgroups; write it as one",
            )

    def _check_result(self, node: ReplayNode) -> None:
        grid = _grid(node, node.results[0], node.results[0].layout) if node.results else None
        if grid is None or node.wants is not None:
            return
        op, fault, compiler = node.op, None, self.cx.compiler
        if node.name == "arith.constant" and not compiler.splits_tables:
            fault = rounds.constant_fault(op, grid)
        elif node.name == "vector.transpose" and not compiler.orders_rounds:
            fault = rounds.transpose_fault(op, grid)
        elif node.name == "vector.broadcast" and node.operands and not compiler.orders_rounds:
            fault = rounds.broadcast_fault(op, grid)
        source = node.operands[0] if node.operands and node.name != ELEMENTWISE else None
        if source and not fault and (have := _grid(node, source, dict(needs(node))[0])):
            fault = shape_fault(node, have, grid, self.cx.ids(op), "subgroup")
        if fault:
            raise ReplayFault(op, fault)

    def _offset(self, node: ReplayNode, whole: ReplayTile) -> None:
        """A step or a table of indices becomes that of the first block, plus the block's offset."""
        grid, block = _grid(node, whole, whole.layout), node.results[0]
        split = grid is not None and grid.data != whole.shape
        where = (grid.axes, whole.shape) if grid and split else ()
        if node.name.endswith("_mask"):
            node.identity = node.identity, where
        elif split or node.name == "vector.step":
            offset, total = block.like(block.shape), block.like(block.shape)
            shift = ReplayNode(
                "vector.broadcast", node.op, [], [offset], identity=where, cheap=True
            )
            add = ReplayNode(
                ELEMENTWISE, node.op, [block, offset], [total], identity=(), cheap=True
            )
            self.nodes += [shift, add] if split else [splat(node.op, offset, 0.0), add]
            self.blocks[whole] = total

    def _convert(self, node: ReplayNode, source: ReplayTile, result: ReplayTile) -> None:
        tile, (one,), other = node.operands[0], node.wants or [None], node.gives
        have, need = _grid(node, tile, one), _grid(node, tile, other)
        lead = f"the conversion of `{tile.name}` does not lower"
        if not (one and other and have and need):
            raise ReplayFault(node.op, f"{lead}: it needs an sg_layout on both sides")
        ids = self.cx.ids(node.op)
        gap = subgroup_gap(have, need, tile.shape, ids)
        alike = (one.effective_order, have.counts, have.data) == (
            other.effective_order,
            need.counts,
            need.data,
        )
        # The compiler compares only the ids that the input's grid numbers.
        if gap and (alike or same_starts(have, need, tile.shape, range(prod(one.sg_layout)))):
            raise ReplayFault(
                node.op, f"the compiler drops the conversion of `{tile.name}` as free, though {gap}"
            )
        tile_of(node, source, one)
        tile_of(node, result, other)
        one, other = one.in_subgroup, other.in_subgroup
        if gap:
            self._exchange(node, "conversion", tile.shape, source, result, other)
            if not self._is_written(node, have, need):
                self.cx.unasked.append((node.user or node.op, tile.name))
        elif one and other:
            self.nodes.append(node.converting(source, result, one, other))
        else:
            self.blocks[node.results[0]] = source

    def _is_written(self, node: ReplayNode, have: Grid, need: Grid) -> bool:
        op, shape = node.op, node.operands[0].shape
        target = self.cx.form(op, "target_layout").sg
        source = self.cx.form(op, "input_layout").sg or target
        ids = self.cx.ids(op)
        gaps = subgroup_gap(source, have, shape, ids), subgroup_gap(target, need, shape, ids)
        return op.name == CONVERT and not any(gaps)

    def _exchange(
        self,
        node: ReplayNode,
        what: str,
        shape: Shape,
        source: ReplayTile,
        result: ReplayTile,
        layout: Attribute | None,
    ) -> None:
        lead, bits = (
            f"the {what} of `{source.name}` goes through SLM",
            element_bits(source.element) or 0,
        )
        if bits % 8 or source.element == "index":
            raise ReplayFault(node.op, f"{lead}, which cannot hold {source.element}")
        compiler, converts = self.cx.compiler, node.name == CONVERT
        if not (compiler.converts_through_slm if converts else compiler.reduces_across_subgroups):
            raise ReplayFault(node.op, f"{lead}, which {compiler.title} cannot do")
        self.cx.exchange(node.op, lead, prod(shape) * bits // 8)
        self.nodes += [
            ReplayNode("xegpu.store_matrix", node.op, [source], [], [None], beside=node.beside),
            ReplayNode("xegpu.load_matrix", node.op, [], [result], [], layout, beside=node.beside),
        ]

    def _reduce(self, node: ReplayNode, operands: list[ReplayTile], result: ReplayTile) -> None:
        op, tile, layout = node.op, node.operands[0], node.results[0].layout
        grid = _grid(node, tile, layout and layout.parent)
        if grid is None:
            raise ReplayFault(
                op, f"nothing tells the compiler how to spread the reduction of `{tile.name}`"
            )
        uniform = len(node.operands) == 1 or is_uniform(node.operands[1])
        uniform |= self.cx.compiler.accumulates_rounds
        if fault := rounds.reduction_fault(op, grid, self.cx.ids(op), uniform):
            raise ReplayFault(op, fault)
        partial = self._local(node, operands[0], result)
        if rounds.split_dims(op, grid):
            extents = list(enumerate(grid.data))
            stored = tile.like(tuple(1 if d in node.dims else n for d, n in extents))
            loaded = tile.like(tuple(grid.counts[d] if d in node.dims else n for d, n in extents))
            if result.shape:
                self.nodes.append(ReplayNode("vector.shape_cast", op, [partial], [stored]))
            else:
                self.nodes.append(ReplayNode("vector.broadcast", op, [], [stored]))
            shape = tuple(grid.counts[d] if d in node.dims else n for d, n in enumerate(tile.shape))
            self._exchange(node, "reduction", shape, stored, loaded, None)
            partial = self._local(node, loaded, result)
        if result.shape:
            self._accumulate(node, partial, operands[1], result)

    def _accumulate(
        self, node: ReplayNode, partial: ReplayTile, start: ReplayTile, result: ReplayTile
    ) -> None:
        """The op that brings in the accumulator is folded as it is made."""
        fold = accumulated(node, partial, start)
        if isinstance(fold, ReplayTile):
            self.blocks[node.results[0]] = fold
        elif fold and start.maker:  # all ones
            self.nodes.append(start.maker.on([], [result]))
        else:
            self.nodes.append(ReplayNode(ELEMENTWISE, node.op, [partial, start], [result]))

    def _local(self, node: ReplayNode, source: ReplayTile, result: ReplayTile) -> ReplayTile:
        """A subgroup reduces its block from the neutral element."""
        operands, partial = [source], result.like(result.shape)
        if result.shape:
            operands.append(result.like(result.shape))
            kind = node.op.attrs["kind"]
            self.nodes.append(splat(node.op, operands[1], _NEUTRAL.get(kind, kind)))
        self.nodes.append(ReplayNode(node.name, node.op, operands, [partial], dims=node.dims))
        return partial

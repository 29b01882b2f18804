"""`xegpu-sg-to-lane-distribute`: each op runs on a lane's registers, and is judged so."""

from functools import lru_cache
from math import prod

import numpy as np

from xeplan.models.layout import Shape
from xeplan.models.types import element_bits, vector
from xeplan.planner.checker import arithmetic
from xeplan.planner.checker.context import Context
from xeplan.planner.checker.conversions import lane_gap
from xeplan.planner.checker.demands import REDUCTIONS
from xeplan.planner.checker.forms import Grid, LayoutForm, spell, spell_lanes
from xeplan.planner.checker.lanes import Side, change_fault, fold_fault
from xeplan.planner.checker.owners import LANES, distributes, fragment, fragment_shape
from xeplan.planner.checker.replay.attributes import Attribute
from xeplan.planner.checker.replay.graph import (
    CONVERT,
    ELEMENTWISE,
    FLOW,
    ReplayFault,
    ReplayNode,
    ReplayTile,
    is_uniform,
)
from xeplan.planner.checker.replay.shapes import shape_fault
from xeplan.planner.checker.replay.sources import EXTRACT, INSERT, needs
from xeplan.planner.checker.rounds import IDEMPOTENT
from xeplan.planner.checker.scattered import slm_access_fault


def check_lanes(cx: Context, nodes: list[ReplayNode]) -> None:
    for node in nodes:
        try:
            _check_operands(node)
            if fault := _op_fault(cx, node):
                raise ReplayFault(node.op, fault)
        except ReplayFault as fault:
            cx.error(fault.op, fault.message)


def _grid(node: ReplayNode, tile: ReplayTile, layout: Attribute | None) -> Grid | None:
    if layout is None or not tile.shape:
        return None
    grid = layout.form.lane
    if grid is None:
        raise ReplayFault(node.op, f"nothing gives `{tile.name}` lanes at {node.op.name}")
    if not (min(grid.data) > 0 and distributes(grid, tile.shape)) or prod(layout.lane_layout) > 16:
        raise ReplayFault(
            node.op,
            f"the compiler gives `{tile.name}` {spell_lanes(grid)} at {node.op.name}, which do "
            f"not fit its {spell(tile.shape)} tiles",
        )
    return grid


def _check_operands(node: ReplayNode) -> None:
    """Conflicts are left only at loops and branches, and at copied ops."""
    wanted = [(0, x.layout) for x in node.receivers] if node.name == FLOW else needs(node)
    for index, layout in wanted:
        tile = node.operands[index]
        if layout == tile.layout:
            continue
        have, need = _grid(node, tile, tile.layout), _grid(node, tile, layout)
        if have is None or need is None:
            continue
        if is_uniform(tile) and len({fragment_shape(g, tile.shape) for g in (have, need)}) == 1:
            continue
        if gap := lane_gap(LayoutForm(lane=have), LayoutForm(lane=need), tile.shape):
            merges = f"the compiler merges `{tile.name}` with its equals, and then "
            lead = merges if tile.maker and tile.maker.cheap else ""
            raise ReplayFault(
                node.op, f"{lead}{node.op.name} needs `{tile.name}` in other lanes: {gap}"
            )


def _op_fault(cx: Context, node: ReplayNode) -> str | None:
    result = node.results[0] if node.results else None
    grid = _grid(node, result, result.layout) if result else None
    wanted = dict(needs(node))
    source = _grid(node, node.operands[0], wanted[0]) if 0 in wanted else None
    if node.name == CONVERT:
        return _conversion_fault(cx, node)
    if node.name.endswith("_matrix") and node.name != node.op.name:
        tile, lanes = (result, grid) if result else (node.operands[0], source)
        kind = vector(tile.shape, tile.element)
        fault = slm_access_fault(cx, LayoutForm(None, tile.shape, lanes), kind, len(tile.shape) - 1)
        return fault and f"`{tile.name}` goes through SLM, and its {node.name[6:-7]} {fault}"
    if node.name in REDUCTIONS and source:
        return _reduction_fault(node, source)
    if node.wants is not None or node.name == FLOW:
        return None
    if result is None or grid is None:
        spread = next((x for x in node.operands if x.layout), None)
        if spread and node.name != ELEMENTWISE and not (result and result.shape):
            return f"`{spread.name}` is spread over lanes, which {node.op.name} cannot take"
        return None
    if node.name == ELEMENTWISE:
        if cx.compiler.narrow_casts_of_any_length:
            return None
        return arithmetic.cast_fault(node.op, prod(fragment_shape(grid, result.shape)))
    if node.name.endswith("_mask") and prod(grid.data) > 1:
        return f"{node.name} lowers only with lane_data 1, and gets {list(grid.data)}"
    if node.name in (EXTRACT, INSERT):
        return _slice_fault(node, grid)
    if node.name in ("vector.extract", "vector.insert"):
        down = prod(grid.counts[:-1]) > 1
        return f"{node.name} lowers only with lanes on the last dimension" if down else None
    return shape_fault(node, source, grid, LANES, "lane") if source else None


def _conversion_fault(cx: Context, node: ReplayNode) -> str | None:
    tile, sides = node.operands[0], []
    for layout in (*(node.wants or ()), node.gives):
        if layout is None or _grid(node, tile, layout) is None:
            return None
        period = prod(layout.lane_layout)
        sides.append(Side(layout.form, layout.effective_order, bool(layout.cuts), period))
    source, target = sides
    bits = element_bits(tile.element) or 0
    fault = change_fault(source, target, tile.shape, bits, cx.compiler.lane_patterns)
    fault = fault or fold_fault(source, target, tile.shape, cx.compiler)
    if fault and node.user:
        gap = lane_gap(source.form, target.form, tile.shape)
        lead = f"{node.user.name} needs `{tile.name}` in other lanes"
        raise ReplayFault(node.user, f"{lead}: {gap}, and {fault}" if gap else f"{lead}: {fault}")
    return fault and f"the conversion of `{tile.name}` does not lower: {fault}"


def _slice_fault(node: ReplayNode, grid: Grid) -> str | None:
    inserts, source, result = node.name == INSERT, node.operands[0], node.results[0]
    held = fragment_shape(grid, result.shape)
    split = [d for d, n in enumerate(held) if n < result.shape[d]]
    lead = f"{node.name} of `{source.name}` does not lower"
    if node.name != node.op.name:
        verb = "joins them into" if inserts else "cuts them into"
        lead = f"`{source.name}` comes in {spell(source.shape)} tiles, and the compiler {verb} "
        lead += f"{spell(result.shape)} for {node.op.name}, which does not lower"
    for d, count in enumerate(() if inserts else grid.counts):
        if result.shape[d] < count <= source.shape[d]:
            return f"{lead}: {count} lanes share dimension {d}, and it takes {result.shape[d]}"
    if len(split) > 1:
        return f"{lead}: lanes must lie on one dimension, not {list(grid.counts)}"
    for d in split:
        lanes = 16 if inserts or 16 % grid.counts[d] else grid.counts[d]
        extent = (*[1] * len(held), *source.shape)[d - len(held)]
        if grid.data[d] != 1:
            return f"{lead}: lane_data must be 1 where lanes split the tile, not {list(grid.data)}"
        if (
            extent % lanes
            or node.dims[d] % lanes
            or (node.dims[d] and lanes != grid.counts[d] and extent < result.shape[d])
        ):
            return f"{lead}: on dimension {d} it needs {lanes} lanes, and multiples of {lanes}"
    return None


def _reduction_fault(node: ReplayNode, grid: Grid) -> str | None:
    source, kind = node.operands[0], node.op.attrs["kind"]
    lead = f"the reduction of `{source.name}`"
    if node.name == "vector.reduction":
        whole = grid.counts == (16,) and source.shape[0] % 16 == 0
        return None if whole else f"{lead} lowers only on 16 lanes, and a multiple of 16"
    if len(node.dims) > 2 or prod(source.shape[:-2]) > 1:
        return f"{lead} lowers only over one or two dimensions, on tiles of one plane"
    if len(source.shape) == 1 and _is_from_a_loop(node):
        return f"{lead} does not lower straight from a loop; cast it to 1xN, and reduce both"
    start, held = _unconverted(node.operands[-1]), fragment_shape(grid, source.shape)
    in_lane = any(n < source.shape[d] for d, n in enumerate(held) if d not in node.dims)
    if start.argument and in_lane:
        return (
            f"{lead} crashes the compiler: it stays within each lane, and starts from the block "
            f"argument `{start.name}`; start from a constant, and combine the two afterwards"
        )
    direct = _unconverted(source)
    if direct.argument and direct.maker is None and in_lane:
        return f"{lead} crashes the compiler: it stays within each lane, and reads a block argument"
    if _reduces(grid, source.shape, node.dims, kind in IDEMPOTENT):
        return None
    return (
        f"{lead} gets {spell_lanes(grid)} on {spell(source.shape)} tiles, and the compiler's "
        "shuffles then miss or repeat elements"
    )


def _is_from_a_loop(node: ReplayNode) -> bool:
    maker = node.op.operands[0].unconverted.op
    in_loop = maker is not None and maker.name in ("scf.for", "scf.while")
    return in_loop and _unconverted(node.operands[0]).maker is None


def _unconverted(tile: ReplayTile) -> ReplayTile:
    while tile.maker and tile.maker.name == CONVERT:
        tile = tile.maker.operands[0]
    return tile


@lru_cache(maxsize=1024)
def _reduces(grid: Grid, shape: Shape, dims: Shape, idempotent: bool) -> bool:
    """Whether every lane ends with each element once, or with each at all if repeats do no harm."""
    held = fragment_shape(grid, shape)
    # Of two dimensions, the one with a single lane goes first.
    left = set(range(len(shape)))
    for d in sorted(dims, key=lambda d: grid.counts[d]):
        left.remove(d)
        line = Grid((grid.axes[d],))
        counts = np.zeros((16, shape[d]), np.int64)
        for lane in LANES:
            counts[lane, fragment(line, (shape[d],), lane)] = 1
        # It shuffles unless lanes split the result, and as if each lane held one element.
        step = 1 if all(held[e] == shape[e] for e in left) else shape[d]
        while step < shape[d]:
            if step >= 16:
                return False
            counts, step = counts + counts[np.arange(16) ^ step], step * 2
        if counts.min() < 1 or (counts.max() > 1 and not idempotent):
            return False
    return True

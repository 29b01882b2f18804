"""The layouts that the compiler derives for an op that carries none."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Literal

from xeplan.models.layout import Shape
from xeplan.planner.checker.demands import REDUCTIONS, REPACKS, added_units
from xeplan.planner.checker.replay.attributes import Attribute, Garbled
from xeplan.planner.checker.replay.graph import ELEMENTWISE, ReplayFault, ReplayNode, is_uniform

# The compiler propagates layouts once for each level.
Level = Literal["sg", "inst", "lane"]
INSERT, EXTRACT = "vector.insert_strided_slice", "vector.extract_strided_slice"
# These hand a demand on as it is, so that it keeps the place of the op that made it.
TRANSPARENT = (ELEMENTWISE, EXTRACT, "vector.extract", "vector.insert")
# These give their result a layout of their own.
CHOOSING = (*REDUCTIONS, INSERT, "vector.bitcast", "vector.interleave")


def needs(node: ReplayNode) -> list[tuple[int, Attribute]]:
    """The layout in which a node takes each operand, where it has one."""
    layouts: Sequence[Attribute | None] = node.wants or ()
    if node.wants is None and node.results and (result := node.results[0].layout):
        if len(result.kept) != len(node.results[0].shape):
            raise garbled(node, "the layout of its result has another rank")
        try:
            layouts = _operand_layouts(node, result)
        except Garbled as reason:
            raise garbled(node, str(reason)) from None
    found = []
    for index, layout in enumerate(layouts):
        if layout:
            if len(layout.kept) != len(node.operands[index].shape):
                raise garbled(node, "the one that it gets has another rank")
            found.append((index, layout))
    return found


def garbled(node: ReplayNode, reason: str) -> ReplayFault:
    name = (node.operands or node.results)[0].name
    return ReplayFault(
        node.op, f"the compiler derives no layout of `{name}` for {node.op.name}: {reason}"
    )


def _operand_layouts(node: ReplayNode, result: Attribute) -> list[Attribute]:
    """How a node wants its operands, given the layout of its result."""
    if not node.operands:
        return []
    name, shape, source = node.name, node.results[0].shape, node.operands[0].shape
    if name in (ELEMENTWISE, EXTRACT):
        return [result] * len(node.operands)
    if name in REDUCTIONS:
        if not result.cuts:
            raise Garbled("its result is wanted in a layout that is no slice")
        return [result.parent, result][: len(node.operands)]
    drops_from_one = name == "vector.shape_cast" and prod(shape) == 1 and len(shape) < len(source)
    if drops_from_one and not is_uniform(node.operands[0]):
        raise Garbled("it drops a dimension of a single element")
    if name in (INSERT, "vector.insert"):
        part = result
        for _ in range(len(shape) - len(source)):
            part = part.without(0)
        return [part, result][-len(node.operands) :]
    return [_source(name, result, shape, source, node.dims)] * len(node.operands)


@lru_cache(maxsize=4096)
def _source(name: str, result: Attribute, shape: Shape, source: Shape, dims: Shape) -> Attribute:
    if name == "vector.transpose":
        return result.transposed(tuple(map(dims.index, range(len(dims)))))
    if name == "vector.broadcast":
        return _unstretched(result, shape, source)
    if name == "vector.shape_cast":
        return _recast(result, shape, source)
    if name in REPACKS:
        sizes = {f: getattr(result, f) for f in ("sg_data", "inst_data", "lane_data")}
        last = {f: data[result.kept[-1]] for f, data in sizes.items() if data}
        return result.with_data(-1, **{f: n * source[-1] // shape[-1] for f, n in last.items()})
    if name == "vector.extract":
        for _ in range(len(source) - len(shape)):
            result = result.expanded(0, (1, shape[0]))
        return result
    raise Garbled("it has no rule for this op")


def _unstretched(result: Attribute, shape: Shape, source: Shape) -> Attribute:
    added = len(shape) - len(source)
    stretched = tuple(d for d in range(added, len(shape)) if shape[d] != source[d - added])
    for d in stretched:
        result = result.with_data(d, sg_data=1, inst_data=1, lane_data=1)
    if not added:
        return result
    # 1x4 to 1x16x4 is taken for a new middle dimension, which is wrong for 16x1 to 1x16x32.
    inner = len(stretched) == added and prod(shape[:added]) == 1
    return result.sliced(stretched if inner else tuple(range(added)))


def _recast(result: Attribute, shape: Shape, source: Shape) -> Attribute:
    if (units := added_units(source, shape)) is not None:
        return result.sliced(units) if units else result
    if groups := _groups(source, shape):
        # The groups keep their numbers as the layout shrinks, so only the last may be a split.
        for group in groups:
            result = result.collapsed(group)
        return result
    if groups := _groups(tuple(n for n in shape if n > 1), source):
        for d in reversed(range(len(shape))):
            if shape[d] == 1:
                result = result.without(d)
            elif len(group := groups.pop()) > 1:
                result = result.expanded(d, tuple(source[e] for e in group))
        return result
    if prod(shape) == 1:
        return result.expanded(0, source[len(shape) - 1 :])
    raise Garbled("it neither splits nor merges dimensions")


def _groups(short: Shape, long: Shape) -> list[Shape]:
    """The adjacent dimensions of `long` that make up each of `short`; empty if there are none."""
    groups: list[Shape] = []
    start = 0
    for end in range(1, len(long) + 1):
        if len(groups) < len(short) and prod(long[start:end]) == short[len(groups)]:
            last = len(groups) == len(short) - 1
            groups.append(tuple(range(start, len(long) if last else end)))
            start = end
    return groups if len(groups) == len(short) else []


def required(
    node: ReplayNode, asked: Attribute | None, level: Level, count: int
) -> Attribute | None:
    """The layout that an op gives its result, if `count` subgroups run it."""
    if node.name in REDUCTIONS and (asked or not node.results[0].shape):
        return _reduced(asked, node.operands[0].shape, node.dims, level, count)
    if asked is None or not node.operands:
        return asked
    shape, source = node.results[0].shape, node.operands[0].shape
    if node.name in REPACKS and shape[-1] > source[-1]:
        return _widened(asked, level, shape[-1] // source[-1], shape[-1])
    if node.name == INSERT and level == "lane" and (lane := asked.form.lane):
        for d, extent in enumerate(source):
            data = min(extent // lane.counts[d], lane.data[d]) if extent > 1 else 1
            asked = asked.with_data(d, lane_data=max(data, 1))
    return asked


def _widened(asked: Attribute, level: Level, ratio: int, extent: int) -> Attribute:
    """The last entry of the level's data is doubled until it holds whole source elements."""
    name, d = f"{level}_data", asked.kept[-1]
    if not getattr(asked, name):
        return asked
    size: int = getattr(asked, name)[d]
    if level == "inst":
        ratio *= asked.lane_layout[d] if asked.lane_layout else 16
    while size <= extent and size % ratio:
        size *= 2
    return asked.with_data(-1, **{name: size})


@lru_cache(maxsize=1024)
def _reduced(
    asked: Attribute | None, shape: Shape, dims: Shape, level: Level, count: int
) -> Attribute:
    fits = asked is not None and asked.cuts[-1:] == (dims,)
    if level == "sg":
        parent = _spanning(asked, shape, dims) if asked and fits else None
        return (parent or _dealt(asked, shape, dims, count)).sliced(dims)
    if level == "lane" and asked and fits:
        return asked
    # Rows go to the lanes only if the user of their sums asks for no slice.
    sliced = asked is not None and bool(asked.cuts)
    down = not sliced and len(shape) > 1 and dims == (len(shape) - 1,)
    along = len(shape) - 1 - down
    lanes = tuple(min(n, 16) if d == along else 1 for d, n in enumerate(shape))
    tile = lanes if level == "inst" else ()
    return Attribute((), (), tile, lanes, (1,) * len(shape), (), (dims,))


def _spanning(asked: Attribute, shape: Shape, dims: Shape) -> Attribute:
    parent = asked.parent
    grid = parent.form.sg
    if grid and all(n % count == 0 for n, count in zip(shape, grid.counts, strict=True)):
        for d in dims:
            parent = parent.with_data(d, sg_data=shape[d] // grid.counts[d])
    return parent


def _dealt(asked: Attribute | None, shape: Shape, dims: Shape, count: int) -> Attribute:
    """Kept dimensions follow the user, and the spare subgroups go to the reduced ones."""
    grid = asked.form.sg if asked else None
    kept = (
        [*zip(grid.counts, grid.data, asked.effective_order, strict=True)] if asked and grid else []
    )
    spare = prod(asked.sg_layout) // prod(grid.counts) if asked and grid else count
    axes, place = [], len(kept)
    for d, extent in enumerate(shape):
        if d in dims:
            owners = max(min(extent, spare), 1)
            if extent % owners:
                raise Garbled(f"it cannot deal {extent} elements out to {owners} subgroups")
            axes.append((owners, extent // owners, place))
            spare, place = spare // owners, place + 1
        elif kept:
            axes.append(kept.pop(0))
        else:
            raise Garbled("its result is wanted without an sg_layout")
    counts, data, order = zip(*axes, strict=True)
    return Attribute(counts, data, order=order if asked and asked.order else ())


def slm_default(shape: Shape, asked: Attribute | None) -> Attribute:
    """For an SLM access that the compiler made. A load takes the lanes that its user asks for."""
    lanes, data = (*[1] * (len(shape) - 1), min(shape[-1], 16)), (1,) * len(shape)
    if asked and (lane := asked.form.lane):
        lanes, data = lane.counts, lane.data
    return Attribute((), (), tuple(map(int.__mul__, lanes, data)), lanes, data)

"""How an op that carries no layout wants its operands, given how its result is held."""

from collections.abc import Iterable
from functools import lru_cache
from math import lcm, prod

from xeplan.models.kernel import Op, is_elementwise
from xeplan.models.layout import Shape
from xeplan.planner.checker.context import Context
from xeplan.planner.checker.forms import (
    UNKNOWN,
    Grid,
    GridAxis,
    LayoutForm,
    divides,
    grid_of,
    lanes_of,
)
from xeplan.planner.checker.owners import distributes, reshaped

REDUCTIONS = ("vector.multi_reduction", "vector.reduction")
REPACKS = ("vector.bitcast", "vector.interleave", "vector.deinterleave")
PARTS = (
    *("vector.extract", "vector.extract_strided_slice"),
    *("vector.insert", "vector.insert_strided_slice"),
)


def reduced_dims(op: Op) -> Shape:
    return tuple(sorted(set(op.attrs["reduction_dims"])))


def operand_forms(cx: Context, op: Op, result: LayoutForm) -> dict[int, LayoutForm]:
    vectors = [i for i, value in enumerate(op.operands) if value.type.is_vector]
    if not vectors or not op.results:
        return {}
    if op.name in REDUCTIONS:
        return {0: _reduction_source(cx, op, result)} | dict.fromkeys(vectors[1:], result)
    if result == UNKNOWN:
        return {}
    if is_elementwise(op.name):
        return dict.fromkeys(vectors, result)
    shape = op.results[0].type.shape
    shapes = {i: op.operands[i].type.shape for i in vectors}
    if op.name == "vector.transpose":
        return {0: result.picked(map(op.attrs["permutation"].index, range(len(shape))))}
    if op.name == "vector.broadcast":
        added = tuple(range(len(shape) - len(shapes[0])))
        return {0: result.without(added).clamped(shapes[0])}
    if op.name == "vector.shape_cast":
        return {0: cast(result, shape, shapes[0])}
    if op.name in REPACKS:
        return dict.fromkeys(vectors, _rescaled(result, shape[-1], shapes[0][-1]))
    if op.name in PARTS:
        return {i: _part(result, shape, source) for i, source in shapes.items()}
    return {}


def result_form(op: Op, source: LayoutForm, shape: Shape) -> LayoutForm:
    """The other way round, for a result that no user constrains."""
    result = op.results[0].type.shape
    if is_elementwise(op.name):
        return source
    if op.name == "vector.transpose":
        return source.picked(op.attrs["permutation"])
    if op.name == "vector.shape_cast":
        return cast(source, shape, result)
    if op.name in REPACKS:
        return _rescaled(source, shape[-1], result[-1])
    return UNKNOWN


def added_units(short: Shape, long: Shape) -> Shape | None:
    """The dimensions of `long` that `short` lacks, if they all have extent 1."""
    left, added = list(short), []
    for d, extent in enumerate(long):
        if left and left[0] == extent:
            left.pop(0)
        else:
            added.append(d)
    return tuple(added) if not left and all(long[d] == 1 for d in added) else None


def cast(form: LayoutForm, shape: Shape, target: Shape) -> LayoutForm:
    units = added_units(target, shape)
    return reshaped(form, shape, target) if units is None else form.without(units)


@lru_cache(maxsize=1024)
def _rescaled(form: LayoutForm, width: int, target: int) -> LayoutForm:
    """The same bits, with `target` elements a row. A level that would split one is left out."""

    def scale(grid: Grid | None, may_grow: bool) -> Grid | None:
        if grid is None:
            return None
        last = grid.axes[-1]
        if last.data * target % width and not (may_grow and last.owners == 1):
            return None
        data = lcm(last.data * target, width) // width
        return grid.with_axes((*grid.axes[:-1], last._replace(data=data)))

    inst = form.inst and (*form.inst[:-1], lcm(form.inst[-1] * target, width) // width)
    return LayoutForm(scale(form.sg, may_grow=False), inst, scale(form.lane, may_grow=True))


def _part(result: LayoutForm, shape: Shape, source: Shape) -> LayoutForm:
    extra = len(source) - len(shape)
    dims: Iterable[int | None] = [*[None] * extra, *range(max(-extra, 0), len(shape))]
    return result._replace(sg=None).picked(dims).clamped(source)


def parent_of(grid: Grid | None, dims: Shape) -> Grid | None:
    """The grid of a reduction's source, where its result's is a slice over just those dims."""
    if grid is None or grid.parent is None or grid.dims != dims:
        return None
    kept = iter(grid.axes)
    return grid.with_axes(a if d in dims else next(kept) for d, a in enumerate(grid.parent.axes))


def _reduction_source(cx: Context, op: Op, result: LayoutForm) -> LayoutForm:
    shape, dims = op.operands[0].type.shape, reduced_dims(op)
    plain = lanes_of(len(shape), (min(16, shape[-1]),), (1,))
    if not op.results[0].type.is_vector:
        sg = (
            _scalar_grid(shape, len(cx.ids(op)))
            if cx.workgroup and cx.compiler.derives_reductions
            else None
        )
        plain = lanes_of(len(shape), (min(16, (sg.data if sg else shape)[-1]),), (1,))
        return LayoutForm(
            sg, plain.unit if cx.blocked and cx.compiler.derives_reductions else None, plain
        )
    sg, lane = parent_of(result.sg, dims), parent_of(result.lane, dims)
    if not cx.compiler.derives_reductions:
        return LayoutForm(lane=lane or plain)
    if sg:
        # The compiler spreads a reduced dimension over all its subgroups, whatever was written.
        even = divides(sg.counts, shape)
        sg = sg.with_data(
            s // a.owners if even and d in dims else a.data
            for d, (a, s) in enumerate(zip(sg.axes, shape, strict=True))
        )
    if lane is None:
        return LayoutForm(sg)
    block = sg.data if sg else shape
    lane = lane.with_axes(
        GridAxis(min(a.owners, s), a.stride, a.data) if d in dims and a.data < s else a
        for d, (a, s) in enumerate(zip(lane.axes, block, strict=True))
    )
    inst = tuple(map(min, lane.unit, block))
    return LayoutForm(sg, inst if cx.blocked and distributes(lane, inst) else None, lane)


def _scalar_grid(shape: Shape, subgroups: int) -> Grid | None:
    """Subgroups dealt to the dimensions from the left, as for a reduction to a scalar."""
    counts: list[int] = []
    for extent in shape:
        counts.append(max(min(extent, subgroups // prod(counts)), 1))
    if subgroups // prod(counts) != 1 or not divides(tuple(counts), shape):
        return None
    return grid_of(tuple(counts), tuple(s // n for s, n in zip(shape, counts, strict=True)))

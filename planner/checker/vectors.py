"""Ops of the vector dialect: the compiler distributes each, and no element changes owner."""

from math import prod

from xeplan.models.kernel import Op
from xeplan.models.layout import Shape
from xeplan.planner.checker import rounds
from xeplan.planner.checker.context import Context, is_splat
from xeplan.planner.checker.conversions import subgroup_gap
from xeplan.planner.checker.demands import reduced_dims
from xeplan.planner.checker.forms import UNKNOWN, Grid, LayoutForm, spell
from xeplan.planner.checker.owners import (
    distributes,
    first_true,
    fragment_shape,
    lane_owners,
    name_ids,
    table,
)


def check_rounds(cx: Context, op: Op) -> None:
    """A transpose or a broadcast."""
    rule = rounds.transpose_fault if op.name == "vector.transpose" else rounds.broadcast_fault
    grid = cx.of(op.results[0]).sg
    if grid and not cx.compiler.orders_rounds and (fault := rule(op, grid)):
        cx.error(op, fault)


def check_recast(cx: Context, op: Op) -> None:
    """A shape_cast, bitcast or (de)interleave, whose operand must have a layout to match."""
    source, result = op.operands[0], op.results[0]
    held, need = cx.of(result), cx.needs[op].get(0, UNKNOWN)
    if held.sg and not need.sg:
        level = f"subgroup blocks of {spell(held.sg.data)}"
    elif held.lane and lane_owners(held, result.type.shape) and not need.lane:
        level = f"lanes {list(held.lane.counts)} with lane_data {list(held.lane.data)}"
    else:
        level = ""
    if level:
        cx.error(
            op,
            f"no layout of `{source.name}` becomes the {level} of `{result.name}` "
            f"through {op.name}; it needs a convert_layout after it",
        )
    for other in op.results[1:]:
        second = cx.of(other)
        lanes = lane_owners(held, result.type.shape), lane_owners(second, result.type.shape)
        split = None not in lanes and lanes[0] != lanes[1]
        if split or subgroup_gap(held.sg, second.sg, result.type.shape, cx.ids(op)):
            cx.error(op, f"`{result.name}` and `{other.name}` must have the same owners")


def check_part(cx: Context, op: Op) -> None:
    """An extract or an insert, strided or not."""
    extract = "extract" in op.name
    part, whole = (op.results[0], op.operands[0]) if extract else op.operands[:2]
    if cx.workgroup:
        cx.error(op, f"the compiler cannot distribute {op.name} over subgroups")
        return
    if not part.type.is_vector:
        lane = cx.of(whole).lane
        if lane and prod(lane.counts) > 1:
            cx.error(op, f"`{whole.name}` is spread over lanes, so it has no scalar to {op.name}")
        return
    inner = cx.of(part) if extract else cx.needs[op].get(0, UNKNOWN)
    outer = cx.needs[op].get(0, UNKNOWN) if extract else cx.of(op.results[0])
    shape = whole.type.shape
    size = (1,) * (len(shape) - len(part.type.shape)) + part.type.shape
    if size == shape or outer.lane is None or inner.lane is None:
        return
    known = [x if isinstance(x, int) else 0 for x in op.attrs.get("position", ())]
    start = op.attrs["offsets"] if "strided" in op.name else (*known, *[0] * len(shape))
    start = tuple(min(max(o, 0), w - n) for o, w, n in zip(start, shape, size, strict=False))
    small, large = lane_owners(inner, part.type.shape), lane_owners(outer, shape)
    if small is None or large is None:
        odd = part if small is None else whole
        cx.error(op, f"lanes {list(outer.lane.counts)} do not divide `{odd.name}`")
        return
    before, after = table(large, start, size), table(small).reshape(size)
    if element := first_true(before != after):
        there, here = (name_ids(int(masks[element]), "lane") for masks in (before, after))
        cx.error(
            op,
            f"element {list(element[-len(part.type.shape) :])} of `{part.name}` is in {here}, "
            f"but its place in `{whole.name}` is in {there}",
        )
    elif not cx.compiler.warp_distribution and (
        fault := _slicing_fault(op, outer.lane, size if extract else shape)
    ):
        cx.error(op, f"{op.name} of `{part.name}` does not lower: {fault}")


def _slicing_fault(op: Op, lane: Grid, shape: Shape) -> str | None:
    split = [d for d, n in enumerate(fragment_shape(lane, shape)) if n < shape[d]]
    if "strided" not in op.name:
        return "lanes must lie on the last dimension" if prod(lane.counts[:-1]) > 1 else None
    if any(lane.data[d] > 1 for d in split):
        return f"lane_data must be 1 where lanes split the tile, not {list(lane.data)}"
    if "insert" in op.name and len(split) > 1:
        return f"lanes must lie on one dimension, not {list(lane.counts)}"
    return None


def check_positional(cx: Context, op: Op) -> None:
    """Steps, masks and constants go by the subgroup's own id, even under `sg_id_range`."""
    value = op.results[0]
    grid = cx.of(value).sg
    if grid is None or not grid.base or is_splat(value):
        return
    if gap := subgroup_gap(grid._replace(base=0), grid, value.type.shape, cx.ids(op)):
        cx.error(op, f"the compiler ignores sg_id_range when it computes `{value.name}`: {gap}")


def check_constant(cx: Context, op: Op) -> None:
    check_positional(cx, op)
    grid = cx.of(op.results[0]).sg
    if grid and not cx.compiler.splits_tables and (fault := rounds.constant_fault(op, grid)):
        cx.error(op, fault)


def check_halves(cx: Context, op: Op) -> None:
    if op.name == "vector.deinterleave" and cx.compiler.propagates_layouts:
        even, odd = map(cx.kernel.uses, op.results)
        if odd and not even:
            cx.error(op, f"{cx.compiler.title} stops if the first half is unread")


def check_condition(cx: Context, op: Op) -> None:
    if op.name == "scf.condition" and op.parent and not cx.compiler.computes_before_condition:
        arguments = op.parent.regions[0].arguments
        if any(value.type.is_vector and value not in arguments for value in op.operands):
            cx.error(op, f"on {cx.compiler.title}, {op.name} may hand on no computed vector")


def check_block_size(cx: Context, op: Op) -> None:
    to_scalar = op.name == "vector.multi_reduction" and not op.results[0].type.is_vector
    uneven = cx.workgroup and cx.setting.subgroups.bit_count() > 1
    if to_scalar and uneven and cx.compiler.needs_even_block:
        cx.error(op, f"{cx.compiler.title} reduces to a scalar only on a power of two of subgroups")


def check_dimensions(cx: Context, op: Op) -> None:
    if op.name == "vector.multi_reduction" and not reduced_dims(op):
        cx.error(op, "this reduction is over no dimension, and the compiler then drops its start")


def check_reduction(cx: Context, op: Op) -> None:
    source, result, dims = op.operands[0], op.results[0], reduced_dims(op)
    shape = source.type.shape
    form = cx.needs[op].get(0, UNKNOWN).filled(cx.of(source))
    lead = f"the reduction of `{source.name}`"
    if op.name == "vector.reduction" and (cx.blocked or shape[0] % 16):
        cx.error(op, f"{lead} lowers only unblocked at subgroup level, on a multiple of 16")
        return
    if (
        cx.compiler.derives_reductions
        and cx.workgroup
        and not result.type.is_vector
        and not cx.needs[op][0].sg
    ):
        count = len(cx.ids(op))
        cx.error(op, f"{lead} to a scalar cannot deal {spell(shape)} out to {count} subgroups")
        return
    if form.sg:
        _across_subgroups(cx, op, form.sg, lead)
    if form.lane:
        _across_lanes(cx, op, form, form.lane, lead)
    if (
        form.sg
        and not cx.compiler.derives_reductions
        and result.type.is_vector
        and op not in cx.slm
    ):
        left = form.sg.without(dims)
        if gap := subgroup_gap(left, cx.of(result).sg, result.type.shape, cx.ids(op)):
            cx.error(op, f"{lead} does not give `{result.name}` its layout: {gap}")


def _across_subgroups(cx: Context, op: Op, grid: Grid, lead: str) -> None:
    kind, dims = op.operands[0].type, reduced_dims(op)
    if cx.compiler.derives_reductions and not distributes(grid, kind.shape):
        blocks, shape = spell(grid.data), spell(kind.shape)
        cx.error(op, f"{lead} gets blocks of {blocks}, which do not fit {shape}")
        return
    split = rounds.split_dims(op, grid)
    if split:
        partials = prod(grid.counts[d] if d in dims else n for d, n in enumerate(kind.shape))
        cx.exchange(op, f"{lead} goes through SLM", partials * max(kind.bits // 8, 1))
    uniform = _uniform(op) or cx.compiler.accumulates_rounds
    if split and not cx.compiler.reduces_across_subgroups:
        count = grid.counts[split[0]]
        cx.error(op, f"{lead} spans {count} subgroups, which {cx.compiler.title} cannot do")
    elif split and (kind.bits % 8 or kind.element == "index"):
        cx.error(op, f"{lead} goes through SLM, which cannot hold {kind.element}")
    elif fault := rounds.reduction_fault(op, grid, cx.ids(op), uniform):
        cx.error(op, fault)


def _uniform(op: Op) -> bool:
    """Whether every block of the accumulator is the same."""
    maker = op.operands[-1].op
    if not op.operands[-1].type.is_vector or maker is None:
        return not op.operands[-1].type.is_vector
    scalar = maker.name == "vector.broadcast" and not maker.operands[0].type.is_vector
    return scalar or bool(maker.attrs.get("splat"))


def _across_lanes(cx: Context, op: Op, form: LayoutForm, lane: Grid, lead: str) -> None:
    shape = op.operands[0].type.shape
    block, tile = form.block(shape), form.tile(shape)
    if not distributes(lane, block):
        cx.error(op, f"{lead} gets lanes {list(lane.counts)}, which do not fit {spell(block)}")
        return
    used = max(axis.owners * axis.stride for axis in lane.axes)
    spare = used < 16 and len(shape) - 1 in reduced_dims(op) and block[-1] > lane.unit[-1]
    if cx.compiler.derives_reductions and spare:
        cx.error(op, f"{lead} uses {used} lanes, and the compiler hands its rows to all 16")
    for d in reduced_dims(op):
        axis = lane.axes[d]
        if axis.owners == 1 or tile[d] == axis.data:
            continue
        if cx.compiler.warp_distribution and tile[d] < block[d]:
            # Narrower tiles did lower where a conversion had regrouped them for this op alone.
            maker = op.operands[0].op
            regrouped = maker and cx.form(maker, "input_layout").inst not in (None, tile)
            alone = len(cx.kernel.uses(op.operands[0])) == 1 and distributes(lane, tile)
            message = f"{lead} needs inst_data over all {block[d]} columns on LLVM 22"
            cx.report(op, "warning" if regrouped and alone else "error", message)
        elif (
            cx.compiler.warp_distribution
            and "intel_reqd_sub_group_size" not in cx.kernel.function.attrs
        ):
            cx.error(op, f"{lead} shuffles, so the kernel needs intel_reqd_sub_group_size = 16")
        elif not cx.compiler.warp_distribution and (axis.stride > 1 or axis.data > 1):
            cx.error(op, f"{lead} shuffles as if each of its adjacent lanes held one element")

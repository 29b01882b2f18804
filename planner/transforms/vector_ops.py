"""Write reductions, outer products and changes of shape in the forms that a compiler distributes.

%s = vector.reduction <add>, %x    =>    %zero = arith.constant 0.0
                                         %s = vector.multi_reduction <add>, %x, %zero [0]

Each function shows its own rewrite.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, pairwise
from math import prod
from operator import mul

from xeplan.models import limits
from xeplan.models.kernel import UNDISTRIBUTED, Kernel, Op, Value, is_elementwise
from xeplan.models.layout import LANES, Shape
from xeplan.models.request import Setting
from xeplan.planner.analysis.constants import constant_strides
from xeplan.planner.analysis.setting import layouts_in
from xeplan.planner.transforms.expansion import (
    Expansion,
    combining_op,
    has_arithmetic,
    identity,
    is_float,
    literal_of,
)
from xeplan.planner.transforms.reduction_steps import in_steps, reduced
from xeplan.planner.transforms.rewriter import Rewriter

_RENUMBERING = ("vector.transpose", "vector.shape_cast", "xegpu.convert_layout")


def with_distributable_ops(kernel: Kernel, setting: Setting) -> Kernel:
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        # A request's pin on an op that no compiler has goes to the op that stands for it.
        kept = op.layouts() if op.name in UNDISTRIBUTED else kernel.is_pinned(op)
        if op.name in _REWRITES and not kept:
            _REWRITES[op.name](rewriter, op, setting)
    return rewriter.finish()


def _poison(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """ub.poison : vector<16xf32>  =>  arith.constant dense<0.0> : vector<16xf32>"""
    kind, ops = op.results[0].type, Expansion(rewriter, op)
    if kind.is_vector:
        zero = ops.constant(identity("add", kind.element), kind)
        ops.finish(zero, "no LLVM distributes `ub.poison`, so it becomes zeros", "constant")


def _splat(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """vector.splat %x  =>  vector.broadcast %x"""
    ops = Expansion(rewriter, op)
    result = ops.broadcast(op.operands[0], op.results[0].type.shape)
    ops.finish(result, "`vector.splat` becomes `vector.broadcast`", "broadcast")


def _from_elements(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """vector.from_elements %a, %b  =>  select(step == 1, broadcast %b, broadcast %a)"""
    ops, kind = Expansion(rewriter, op), op.results[0].type
    result = ops.broadcast(op.operands[0], (kind.size,))
    for at, element in enumerate(op.operands):
        if element is not op.operands[0]:
            each = ops.broadcast(element, (kind.size,))
            result = ops.select(ops.is_at(kind.size, at), each, result)
    message = "no LLVM distributes `vector.from_elements`, so it becomes a select for each element"
    ops.finish(ops.reshape(result, kind.shape), message, "broadcast")


def _outer_product(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """vector.outerproduct %a, %b, %c  =>  math.fma (%a in each column), (%b in each row), %c"""
    ops, kind = Expansion(rewriter, op), op.results[0].type
    space, start = dict(enumerate(kind.shape)), op.operands[2:]
    a = ops.spread(op.operands[0], (0,), space)
    b = ops.broadcast(op.operands[1], kind.shape)
    if start and op.attrs["kind"] == "add" and is_float(kind.element):
        result = ops.apply("math.fma", a, b, *start)
    else:
        result = ops.apply(combining_op("mul", kind.element), a, b)
        if start:
            result = ops.apply(combining_op(op.attrs["kind"], kind.element), result, *start)
    ops.finish(result, "`vector.outerproduct` becomes a product of two broadcasts", "contract")


def _reduction(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """vector.reduction <add>, %x  =>  vector.multi_reduction <add>, %x, %zero [0]"""
    source, kind, result = op.operands[0], op.attrs["kind"], op.results[0].type
    if not setting.compiler.derives_reductions:
        return
    if not has_arithmetic(result.element):
        return
    if setting.level == "subgroup" and source.type.size % LANES == 0:
        layouts = layouts_in(rewriter.kernel)
        if layouts and not any(layout.effective("inst_data") for layout in layouts):
            return  # it lowers as it is, in a kernel that is laid out without tiles
    ops = Expansion(rewriter, op)
    if len(op.operands) > 1:
        start = op.operands[1]
    else:
        start = ops.constant(identity(kind, result.element), result)
    message = "`vector.reduction` becomes `vector.multi_reduction`, which can be distributed"
    ops.finish(reduced(ops, setting, source, start, [0]), message, "reduction")


def _broadcast(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    if not op.operands[0].type.is_vector:
        _constant_broadcast(rewriter, op, setting)
    else:
        _two_way_broadcast(rewriter, op, setting)


def _constant_broadcast(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """vector.broadcast %half : f32 to vector<16xf32>  =>  arith.constant dense<0.5>"""
    scalar, kind = op.operands[0], op.results[0].type
    if setting.level != "workgroup" or not setting.compiler.propagates_layouts:
        return
    literal = literal_of(scalar)
    if scalar.op and scalar.op.name == "ub.poison":
        literal = identity("add", kind.element)
    if literal:
        ops = Expansion(rewriter, op)
        message = (
            f"{setting.compiler.title} would fold this broadcast into a constant without a layout, "
            "so it is written as one"
        )
        ops.finish(ops.constant(literal, kind), message, "constant")


def _two_way_broadcast(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """vector.broadcast 16x1 to 4x16x32  =>  shape_cast 16x1 to 1x16x1; broadcast to 4x16x32"""
    source, shape = op.operands[0].type.shape, op.results[0].type.shape
    added = len(shape) - len(source)
    stretched = sum(have < wanted for have, wanted in zip(source, shape[added:], strict=True))
    if setting.level != "workgroup" or not setting.compiler.propagates_layouts:
        return
    if 0 < added <= stretched and not setting.compiler.two_way_broadcasts:
        cast_and_broadcast(Expansion(rewriter, op), setting.compiler.title)


def cast_and_broadcast(ops: Expansion, title: str) -> None:
    source, shape = ops.op.operands[0], ops.op.results[0].type.shape
    units = (1,) * (len(shape) - len(source.type.shape))
    message = (
        f"{title} confuses the dimensions that a broadcast adds with those that it stretches, so a "
        "`vector.shape_cast` adds them first"
    )
    ops.finish(
        ops.broadcast(ops.reshape(source, units + source.type.shape), shape), message, "broadcast"
    )


def _table(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """dense<[[0, 1], [64, 65]]>  =>  broadcast(64 * step, as a column) + broadcast(step)"""
    shape, compiler = op.results[0].type.shape, setting.compiler
    if len(shape) < 2 or compiler.warp_distribution or compiler.tables_of_any_rank:
        return
    strides = constant_strides(op)
    if not strides or not any(strides):
        return
    ops, terms = Expansion(rewriter, op), []
    for d, stride in enumerate(strides):
        if stride:
            term = ops.step(shape[d])
            if stride != 1:
                term = ops.apply("arith.muli", term, ops.constant(stride, term.type))
            column = tuple(extent if e == d else 1 for e, extent in enumerate(shape))
            terms.append(ops.broadcast(ops.reshape(term, column), shape))
    if first := op.attrs["elements"][0]:
        terms.append(ops.constant(first, op.results[0].type))
    message = (
        f"{compiler.title} cannot share out a constant of rank {len(shape)} over lanes, so these "
        "indices are computed from `vector.step`"
    )
    ops.finish(reduce(partial(ops.apply, "arith.addi"), terms), message, "constant")


def _mask(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """vector.create_mask %m, %n  =>  (vector.step < %m) in each column & (step < %n) in each row"""
    kernel, [mask] = rewriter.kernel, op.results
    narrow = (user for user, _ in kernel.uses(mask) if user.name == "arith.select")
    packed = any(_is_packed(kernel, user.results[0]) for user in narrow)
    if "literal" in op.attrs or not setting.compiler.propagates_layouts:
        return
    if not packed:
        _constant_mask(rewriter, op, setting)
        return
    ops, extents = Expansion(rewriter, op), dict(enumerate(mask.type.shape))
    bounds = op.operands or [ops.cursor.index(n) for n in op.attrs["mask_dim_sizes"]]
    result = None
    for d, extent in extents.items():
        inside = ops.compare("slt", ops.step(extent), ops.broadcast(bounds[d], (extent,)))
        inside = ops.spread(inside, (d,), extents)
        result = ops.apply("arith.andi", result, inside) if result else inside
    assert result
    message = (
        f"{setting.compiler.title} cannot lower `{op.name}` for the packed lanes of a product's "
        "factor, so it becomes comparisons of `vector.step`"
    )
    ops.finish(result, message, "mask")


def _constant_mask(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """vector.constant_mask [8, 16]  =>  vector.create_mask %c8, %c16"""
    kind, sizes = op.results[0].type, op.attrs.get("mask_dim_sizes", ())
    if setting.level == "workgroup" or len(sizes) < 2:
        return
    ops = Expansion(rewriter, op)
    bounds = ", ".join(ops.cursor.index(size).name for size in sizes)
    message = (
        f"{setting.compiler.title} cannot cut `{op.name}` into tiles, so it becomes "
        "`vector.create_mask`"
    )
    ops.finish(ops.value(f"vector.create_mask {bounds} : {kind}", "mask"), message, "mask")


def _is_packed(kernel: Kernel, value: Value) -> bool:
    """Whether it reaches a `dpas` as a factor, in a type of which a lane may need several."""
    pending, seen = [value], set[Op]()
    while pending:
        value = pending.pop()
        for user, at in kernel.uses(value) if value.type.bits < 32 else ():
            if user.name.startswith("xegpu.dpas") and at < 2:
                return True
            passes = is_elementwise(user.name) or user.name in _RENUMBERING
            if passes and user not in seen:
                seen.add(user)
                pending += user.results
    return False


def _cuts(shape: Shape) -> set[int]:
    """The sizes of all its leading parts. Splitting a dimension adds to them."""
    return {1, *accumulate(shape, mul)}


def _shape_cast(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """vector.shape_cast 8x6x32 to 8x4x48  =>  8x6x32 to 8x192; 8x192 to 8x4x48"""
    source, shape = op.operands[0].type.shape, op.results[0].type.shape
    before, after = _cuts(source), _cuts(shape)
    if after <= before or not setting.compiler.propagates_layouts:
        return
    splits_last = min(after - before) > prod(source[:-1])
    if before <= after and setting.compiler.splits_any_dimension:
        return
    if before <= after and splits_last and shape[: len(source) - 1] == source[:-1]:
        return
    shared = sorted(cut for cut in before & after if cut < min(before ^ after))
    leading = tuple(b // a for a, b in pairwise(shared))
    if shape[: len(leading)] != leading:  # a unit dimension among them would count as a split
        leading = ()
    merged = (*leading, prod(shape) // prod(leading))
    if merged[-1] > limits.EXTENT:
        return
    ops = Expansion(rewriter, op)
    result = ops.reshape(ops.reshape(op.operands[0], merged), shape)
    message = (
        f"{setting.compiler.title} lowers this `vector.shape_cast` only as a merge and a split"
    )
    ops.finish(result, message, "shape_cast")


_REWRITES: dict[str, Callable[[Rewriter, Op, Setting], None]] = {
    "arith.constant": _table,
    "vector.splat": _splat,
    "vector.from_elements": _from_elements,
    "vector.outerproduct": _outer_product,
    "ub.poison": _poison,
    "vector.reduction": _reduction,
    "vector.multi_reduction": in_steps,
    "vector.broadcast": _broadcast,
    "vector.shape_cast": _shape_cast,
    "vector.create_mask": _mask,
    "vector.constant_mask": _mask,
}

"""Write `vector.extract` and `vector.insert`, which a compiler distributes in few cases.

Within a subgroup, a part at a fixed position is a strided slice. Otherwise a mask picks it:

%y = vector.extract %x[%i]        =>    %kept = select(row == %i, bits of %x, 0)
                                        %y = multi_reduction <or>, %kept [0]
%y = vector.insert %p, %x[%i]     =>    %y = select(row == %i, broadcast %p, %x)
"""

from dataclasses import replace

from xeplan.models.kernel import Kernel, Value
from xeplan.models.layout import Shape
from xeplan.models.request import Setting
from xeplan.models.types import Type
from xeplan.planner.analysis.addresses import addresses_of
from xeplan.planner.analysis.constants import is_splat
from xeplan.planner.analysis.control import varying_values
from xeplan.planner.analysis.lanes import differ_between_lanes
from xeplan.planner.analysis.reductions import MOST_DIMENSIONS
from xeplan.planner.transforms.expansion import Expansion, is_float
from xeplan.planner.transforms.rewriter import Rewriter


def without_positions(kernel: Kernel, setting: Setting) -> Kernel:
    if not setting.compiler.propagates_layouts:
        return kernel
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if op.name in ("vector.extract", "vector.insert") and not kernel.is_pinned(op):
            _rewrite(Expansion(rewriter, op), setting)
    return rewriter.finish()


def without_casts_to_one(kernel: Kernel, setting: Setting) -> Kernel:
    """vector.shape_cast 1x1 to 1  =>  multi_reduction <or>, bits of %x [0]"""
    rewriter = Rewriter(kernel)
    for op in kernel.ops if setting.compiler.propagates_layouts else ():
        if op.name != "vector.shape_cast" or op.results[0].type.size > 1 or kernel.is_pinned(op):
            continue
        source, shape = op.operands[0], op.results[0].type.shape
        if len(shape) < len(source.type.shape):
            ops = Expansion(rewriter, op)
            message = (
                f"{setting.compiler.title} cannot drop a dimension of a single element, so this "
                "`vector.shape_cast` becomes a reduction"
            )
            ops.finish(_picked(ops, source, {}, shape), message, "shape_cast")
    return rewriter.finish()


def _rewrite(ops: Expansion, setting: Setting) -> None:
    op, kernel, inserts = ops.op, ops.rewriter.kernel, ops.op.name == "vector.insert"
    part, whole = op.operands[:2] if inserts else (op.results[0], op.operands[0])
    # At -1 the result is poison, for which any value may stand.
    position = [max(at, 0) if isinstance(at, int) else at for at in op.attrs["position"]]
    fixed = [at for at in position if isinstance(at, int)]
    shared = setting.level == "workgroup"
    # A compiler folds a slice of constants into a table, which it cannot distribute.
    folds = inserts and is_splat(part) and is_splat(whole)
    if part.type.size > 1 and fixed == position and not shared and not folds:
        message = f"{setting.compiler.title} cannot lay out `{op.name}`, so it becomes a slice"
        ops.finish(_as_slice(ops, part, whole, fixed), message, "slice")
        return
    # All who hold the tile must pick the same part.
    varying = varying_values(kernel).intersection(op.operands[1 + inserts :])
    if varying and (shared or differ_between_lanes(varying, addresses_of(kernel, setting))):
        return
    shape = whole.type.shape
    sides = {d: ops.is_at(shape[d], at) for d, at in enumerate(position) if shape[d] > 1}
    if inserts:
        result = ops.broadcast(part, shape)
        result = ops.select(ops.box(sides, shape), result, whole) if sides else result
    elif sides or part.type.size == 1:
        result = _picked(ops, whole, sides, part.type.shape)
    else:
        result = ops.reshape(whole, part.type.shape)
    ops.finish(result, f"no LLVM distributes this `{op.name}`, so a mask picks its part", "slice")


def _as_slice(ops: Expansion, part: Value, whole: Value, position: list[int]) -> Value:
    """vector.extract %x[1] from 4x32  =>  extract_strided_slice to 1x32; shape_cast to 32"""
    sizes = [*[1] * len(position), *part.type.shape]
    offsets = f"offsets = {[*position, *[0] * len(part.type.shape)]}"
    strides = f"strides = {[1] * len(sizes)}"
    if ops.op.name == "vector.insert":
        flat = ops.reshape(part, tuple(sizes))
        text = f"{flat}, {whole} {{{offsets}, {strides}}} : {flat.type} into {whole.type}"
        return ops.value(f"vector.insert_strided_slice {text}", "slice")
    kind = replace(part.type, shape=tuple(sizes))
    text = f"{whole} {{{offsets}, sizes = {sizes}, {strides}}} : {whole.type} to {kind}"
    return ops.reshape(ops.value(f"vector.extract_strided_slice {text}", "slice"), part.type.shape)


def _picked(ops: Expansion, whole: Value, sides: dict[int, Value], kept: Shape) -> Value:
    """Floats go as integers, so that no bit of a NaN or a zero changes."""
    kind = whole.type
    integer = f"i{kind.bits}" if is_float(kind.element) else kind.element
    bits = ops.in_whole_bytes(ops.cast("arith.bitcast", whole, integer))
    if sides:
        bits = ops.select(ops.box(sides, kind.shape), bits, ops.constant(0, bits.type))
    while extra := len(bits.type.shape) - len(kept):
        dims = range(1 if extra > MOST_DIMENSIONS else extra)
        rest = replace(bits.type, shape=bits.type.shape[len(dims) :])
        start = ops.constant(0, rest if rest.shape else Type("scalar", rest.element))
        bits = ops.reduce("or", bits, start, dims)
    return ops.cast("arith.bitcast", ops.narrowed(bits, integer), kind.element)

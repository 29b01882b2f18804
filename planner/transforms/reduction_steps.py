"""Split a reduction that LLVM 24 cannot lay out into steps that it can.

It reduces two dimensions at most. A scalar has no layout, so it picks the subgroups of such a
reduction itself, and fails if they do not fit. A vector of one element leaves the choice to us:

%s = multi_reduction <add>, 24 to f32    =>    %one = multi_reduction <add>, 1x24 to vector<1>
                                               %each = broadcast %one to 6x1    (6 subgroups)
                                               %s = multi_reduction <maximumf>, %each to f32
"""

from collections.abc import Sequence

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import Shape
from xeplan.models.request import Setting
from xeplan.models.types import vector
from xeplan.planner.analysis.reductions import MOST_DIMENSIONS, is_carried_line, reduces_to_scalar
from xeplan.planner.transforms.expansion import Expansion, has_arithmetic, identity, is_float
from xeplan.planner.transforms.rewriter import Rewriter


def in_steps(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    (source, start), dims = op.operands, op.attrs["reduction_dims"]
    element, title = source.type.element, setting.compiler.title
    if not setting.compiler.derives_reductions:
        return
    if not has_arithmetic(element):
        return
    if len(dims) > MOST_DIMENSIONS:
        why = f"{title} reduces at most {MOST_DIMENSIONS} dimensions at once"
    elif _misfits(source.type.shape, start, setting):
        why = f"{title} cannot share this reduction to a scalar among the subgroups"
    elif is_carried_line(source.unconverted):
        why = f"{title} cannot reduce a 1-D vector straight from a loop"
    else:
        return
    ops = Expansion(rewriter, op)
    result = reduced(ops, setting, source, start, sorted(dims))
    ops.finish(result, f"{why}, so it is done in steps", "reduction")


def reduced(
    ops: Expansion, setting: Setting, source: Value, start: Value, dims: Sequence[int]
) -> Value:
    """The reduction of the kind of `ops.op`, over ascending `dims`."""
    kind, element = ops.op.attrs["kind"], source.type.element
    while len(dims) > MOST_DIMENSIONS:
        kept = tuple(extent for d, extent in enumerate(source.type.shape) if d != dims[0])
        neutral = ops.constant(identity(kind, element), vector(kept, element))
        source, dims = ops.reduce(kind, source, neutral, dims[:1]), [d - 1 for d in dims[1:]]
    if not _misfits(source.type.shape, start, setting):
        if is_carried_line(source.unconverted):
            source, dims = ops.reshape(source, (1, *source.type.shape)), (0, 1)
        return ops.reduce(kind, source, start, dims)
    planes = ops.reshape(source, (1, *source.type.shape))
    one = ops.reduce(kind, planes, ops.broadcast(start, (1,)), [d + 1 for d in dims])
    each = ops.broadcast(ops.reshape(one, (1, 1)), (setting.subgroups, 1))
    # Either gives back the value of which it is given copies.
    same = "maximumf" if is_float(element) else "or"
    return ops.reduce(same, each, ops.constant(identity(same, element), start.type), [0, 1])


def _misfits(shape: Shape, start: Value, setting: Setting) -> bool:
    subgroups = setting.subgroups if setting.level == "workgroup" else 1
    if start.type.is_vector or subgroups == 1:
        return False
    return not reduces_to_scalar(shape, subgroups)

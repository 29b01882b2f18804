"""Write the reductions that a compiler cannot distribute, or crashes on, as several ops.

Each function shows its own rewrite.
"""

from collections.abc import Collection
from math import gcd

from xeplan.models import limits
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import LANES
from xeplan.models.request import Setting
from xeplan.models.types import vector
from xeplan.planner.transforms.expansion import (
    FRACTION_BITS,
    Expansion,
    combining_op,
    identity,
    is_float,
)
from xeplan.planner.transforms.rewriter import Rewriter


def has_ragged_rows(op: Op) -> bool:
    """Whether it may reduce rows over which no power of two of lanes can lie."""
    if op.name not in ("vector.multi_reduction", "vector.reduction", "vector.contract"):
        return False
    sources = op.operands[:2] if op.name == "vector.contract" else op.operands[:1]
    return any(n % LANES and LANES % n for value in sources for n in value.type.shape[-1:])


def with_lowerable_reductions(
    kernel: Kernel, setting: Setting, split: Collection[tuple[int, int]]
) -> Kernel:
    """`split` has the line and column of those whose ragged rows left the kernel without a plan."""
    rewriter = Rewriter(kernel)
    # Distribution over subgroups takes the start out of a reduction by itself.
    by_lanes = setting.level == "subgroup" and setting.compiler.propagates_layouts
    for op in kernel.ops:
        if op.name != "vector.multi_reduction" or kernel.is_pinned(op):
            continue
        source, start = op.operands
        if is_float(source.type.element) and source.type.element not in FRACTION_BITS:
            continue
        along_rows = len(source.type.shape) - 1 in op.attrs["reduction_dims"]
        if (op.line, op.column) in split and has_ragged_rows(op):
            _in_pieces(Expansion(rewriter, op), along_rows)
        elif by_lanes and not along_rows and _is_carried_float(source):
            _from_a_copy(Expansion(rewriter, op), setting)
        elif by_lanes and _is_block_argument(start):
            _start_last(Expansion(rewriter, op), setting)
    return rewriter.finish()


def _is_block_argument(value: Value) -> bool:
    while value.op and value.op.name == "xegpu.convert_layout":
        value = value.op.operands[0]
    return value.op is None or value.block is not None


def _is_carried_float(value: Value) -> bool:
    return is_float(value.type.element) and value.op is not None and _is_block_argument(value)


def _from_a_copy(ops: Expansion, setting: Setting) -> None:
    """multi_reduction %carried  =>  multi_reduction fma(%carried, 1.0, -0.0)

    That changes no value, and no pass folds it away.
    """
    source, start = ops.op.operands
    one, zero = (ops.constant(literal, source.type) for literal in ("1.0", "-0.0"))
    copy = ops.apply("math.fma", source, one, zero)
    if _is_block_argument(start):
        result = _reduced_before_start(ops, copy)
    else:
        result = ops.reduce(ops.op.attrs["kind"], copy, start, ops.op.attrs["reduction_dims"])
    message = (
        f"{setting.compiler.title} can crash on a reduction of a loop's own `{source}`, "
        "so a copy is reduced"
    )
    ops.finish(result, message, "reduction")


def _in_pieces(ops: Expansion, along_rows: bool) -> None:
    """reduce 4x40 along [1]  =>  reduce (reduce 4x5x8 along [1]) along [1]"""
    (source, start), attrs = ops.op.operands, ops.op.attrs
    *outer, length = source.type.shape
    width, element = gcd(length, LANES), source.type.element
    if len(outer) + 2 > limits.RANK:
        return
    pieces = ops.reshape(source, (*outer, length // width, width))
    if along_rows:
        neutral = ops.constant(identity(attrs["kind"], element), vector((*outer, width), element))
        folded = ops.reduce(attrs["kind"], pieces, neutral, [len(outer)])
        result = ops.reduce(attrs["kind"], folded, start, attrs["reduction_dims"])
    else:
        first = ops.reshape(start, (*start.type.shape[:-1], length // width, width))
        folded = ops.reduce(attrs["kind"], pieces, first, attrs["reduction_dims"])
        result = ops.reshape(folded, start.type.shape)
    message = f"no lanes can lie along a row of {length}, so it is reduced in pieces of {width}"
    ops.finish(result, message, "reduction")


def _start_last(ops: Expansion, setting: Setting) -> None:
    """multi_reduction <add>, %x, %sum [0]  =>  %sum + multi_reduction <add>, %x, %zeros [0]"""
    source, start = ops.op.operands
    message = (
        f"{setting.compiler.title} can crash on a reduction that starts from `{start}`, "
        "so that is combined afterwards"
    )
    ops.finish(_reduced_before_start(ops, source), message, "reduction")


def _reduced_before_start(ops: Expansion, source: Value) -> Value:
    start, kind = ops.op.operands[1], ops.op.attrs["kind"]
    neutral = ops.constant(identity(kind, source.type.element), start.type)
    reduced = ops.reduce(kind, source, neutral, ops.op.attrs["reduction_dims"])
    return ops.apply(combining_op(kind, source.type.element), start, reduced)

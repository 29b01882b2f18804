"""Reduce in pieces the rows over which no power of two of lanes can lie.

reduce 4x40 along [1]    =>    reduce (reduce 4x5x8 along [1]) along [1]
"""

from collections.abc import Collection
from math import gcd

from xeplan.models import limits
from xeplan.models.kernel import Kernel, Op
from xeplan.models.layout import LANES
from xeplan.models.types import vector
from xeplan.planner.transforms.expansion import (
    Expansion,
    combining_op,
    has_arithmetic,
    identity,
)
from xeplan.planner.transforms.rewriter import Rewriter

# The ops that are or become reductions, and how many of their operands are reduced.
_REDUCED = {
    **dict.fromkeys(("vector.multi_reduction", "vector.reduction"), 1),
    **dict.fromkeys(("vector.extract", "vector.to_elements"), 1),
    **dict.fromkeys(("vector.contract", "vector.shuffle"), 2),
}


def without_empty_reductions(kernel: Kernel) -> Kernel:
    """vector.multi_reduction <add>, %x, %start []  =>  arith.addf %x, %start"""
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        masked = op.parent and op.parent.name == "vector.mask"
        if op.name == "vector.multi_reduction" and not op.attrs["reduction_dims"] and not masked:
            ops, name = (
                Expansion(rewriter, op),
                combining_op(op.attrs["kind"], op.results[0].type.element),
            )
            message = f"a reduction over no dimension becomes `{name}`"
            ops.finish(ops.apply(name, *op.operands), message, "reduction")
    return rewriter.finish()


def has_ragged_rows(op: Op) -> bool:
    """Whether it may reduce rows over which no power of two of lanes can lie."""
    if op.name not in _REDUCED:
        return False
    sources = op.operands[: _REDUCED[op.name]]
    return any(n % LANES and LANES % n for value in sources for n in value.type.shape[-1:])


def with_split_rows(kernel: Kernel, split: Collection[tuple[int, int]]) -> Kernel:
    """`split` has the line and column of those whose ragged rows left the kernel without a plan."""
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if op.name != "vector.multi_reduction" or kernel.is_pinned(op):
            continue
        element = op.operands[0].type.element
        if not has_arithmetic(element):
            continue
        if (op.line, op.column) in split and has_ragged_rows(op):
            _in_pieces(Expansion(rewriter, op))
    return rewriter.finish()


def _in_pieces(ops: Expansion) -> None:
    (source, start), attrs = ops.op.operands, ops.op.attrs
    *outer, length = source.type.shape
    width, element = gcd(length, LANES), source.type.element
    if len(outer) + 2 > limits.RANK:
        return
    pieces = ops.reshape(source, (*outer, length // width, width))
    if len(outer) in attrs["reduction_dims"]:
        neutral = ops.constant(identity(attrs["kind"], element), vector((*outer, width), element))
        folded = ops.reduce(attrs["kind"], pieces, neutral, [len(outer)])
        result = ops.reduce(attrs["kind"], folded, start, attrs["reduction_dims"])
    else:
        first = ops.reshape(start, (*start.type.shape[:-1], length // width, width))
        folded = ops.reduce(attrs["kind"], pieces, first, attrs["reduction_dims"])
        result = ops.reshape(folded, start.type.shape)
    message = f"no lanes can lie along a row of {length}, so it is reduced in pieces of {width}"
    ops.finish(result, message, "reduction")

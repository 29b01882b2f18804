"""The second forms of ops that have a plan as they are in some kernels, and none in others.

An op takes its second form only once it was part of a conflict. Each function shows its own.
"""

from collections.abc import Collection
from itertools import product

from xeplan.models.kernel import Kernel, Op
from xeplan.models.request import Setting
from xeplan.models.types import vector
from xeplan.planner.transforms.expansion import Expansion, combining_op, has_arithmetic, whole_bytes
from xeplan.planner.transforms.reductions import has_ragged_rows, with_split_rows
from xeplan.planner.transforms.rewriter import Rewriter
from xeplan.planner.transforms.slices import SLICES
from xeplan.planner.transforms.vector_ops import cast_and_broadcast

# Each row of a table takes a select of the whole tile.
_MOST_ROWS = 128


def has_fallback(op: Op, setting: Setting) -> bool:
    if has_ragged_rows(op):
        return True
    if not setting.compiler.propagates_layouts:
        return False
    return _is_rewritable(op) or (op.name in SLICES and setting.level == "subgroup")


def _is_rewritable(op: Op) -> bool:
    if op.name in ("vector.reduction", "vector.multi_reduction"):
        element = op.results[0].type.element
        return _reduces_single_elements(op) or whole_bytes(element) != element
    if op.name == "vector.broadcast":
        source, shape = op.operands[0].type.shape, op.results[0].type.shape
        return 0 < len(source) < len(shape) and source != shape[-len(source) :]
    if "literals" in op.attrs:
        kind = op.results[0].type
        return len(kind.shape) > 1 and kind.size // kind.shape[-1] <= _MOST_ROWS
    return False


def _reduces_single_elements(op: Op) -> bool:
    result = op.results[0].type
    return op.operands[0].type.size == result.size > 1 and has_arithmetic(result.element)


def with_fallbacks(kernel: Kernel, setting: Setting, places: Collection[tuple[int, int]]) -> Kernel:
    """`places` has the line and column of the ops that left the kernel without a plan."""
    if not places:
        return kernel
    rewriter = Rewriter(kernel)
    for op in kernel.ops if setting.compiler.propagates_layouts else ():
        blamed = (op.line, op.column) in places and not kernel.is_pinned(op)
        if blamed and op.name in _REWRITES and _is_rewritable(op):
            _REWRITES[op.name](Expansion(rewriter, op), setting.compiler.title)
    return with_split_rows(rewriter.finish(), places)


def _reduction(ops: Expansion, title: str) -> None:
    """reduce 4x1x4 along [1]  =>  (shape_cast to 4x4) + start"""
    if not _reduces_single_elements(ops.op):
        _wider(ops, title)
        return
    source, start = ops.op.operands
    name = combining_op(ops.op.attrs["kind"], start.type.element)
    message = f"{title} cannot lay out this reduction of single elements, so it becomes `{name}`"
    ops.finish(ops.apply(name, ops.reshape(source, start.type.shape), start), message, "reduction")


def _wider(ops: Expansion, title: str) -> None:
    """reduce %x : index  =>  index_cast(reduce (index_cast %x) : i64), and i1 as i32"""
    op, element = ops.op, ops.op.results[0].type.element
    source, start = map(ops.in_whole_bytes, op.operands)
    wide = ops.reduce(op.attrs["kind"], source, start, op.attrs["reduction_dims"])
    message = f"{title} cannot reduce {element} here, so it is reduced as {wide.type.element}"
    ops.finish(ops.narrowed(wide, element), message, "reduction")


def _row_by_row(ops: Expansion, title: str) -> None:
    """dense<[[1, 2], [3, 4]]>  =>  select(row == 1, dense<[3, 4]>, dense<[1, 2]>)"""
    kind, literals = ops.op.results[0].type, ops.op.attrs["literals"]
    line = vector(kind.shape[-1:], kind.element)
    rows = [literals[at : at + line.size] for at in range(0, kind.size, line.size)]
    places = product(*map(range, kind.shape[:-1]))
    result = ops.broadcast(ops.constant(f"[{', '.join(rows[0])}]", line), kind.shape)
    for place, row in zip(places, rows, strict=True):
        if row != rows[0]:
            sides = {d: ops.is_at(kind.shape[d], at) for d, at in enumerate(place)}
            repeated = ops.broadcast(ops.constant(f"[{', '.join(row)}]", line), kind.shape)
            result = ops.select(ops.box(sides, kind.shape), repeated, result)
    message = (
        f"{title} cannot share out a constant of rank {len(kind.shape)} over lanes, so it is put "
        "together from its rows"
    )
    ops.finish(result, message, "constant")


_REWRITES = {
    "vector.multi_reduction": _reduction,
    "vector.broadcast": cast_and_broadcast,
    "arith.constant": _row_by_row,
}

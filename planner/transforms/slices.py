"""Take a slice of a computed tile through SLM, as no compiler distributes one over subgroups.

%y = vector.extract_strided_slice %x          xegpu.store_matrix %x, %matrix[0, 0]
       {offsets = [0, 64], ...}          =>   %y = xegpu.load_matrix %matrix[0, 64]

To insert one, the part is stored over the whole, which is then loaded. The plan puts barriers
between these, as it does between any accesses that may meet.
"""

from collections.abc import Collection
from dataclasses import dataclass
from math import prod

from xeplan.models.kernel import Block, Kernel, Op, Value
from xeplan.models.layout import Shape
from xeplan.models.request import Setting
from xeplan.planner.transforms.expansion import Expansion, whole_bytes
from xeplan.planner.transforms.rewriter import Rewriter
from xeplan.planner.transforms.scratch import Scratch

_INSERT = "vector.insert_strided_slice"
SLICES = ("vector.extract_strided_slice", _INSERT)


@dataclass(frozen=True)
class _Rectangle:
    """A slice, where the tile is read as a matrix."""

    whole: Shape
    part: Shape
    corner: Shape


def without_slices(kernel: Kernel, setting: Setting, places: Collection[tuple[int, int]]) -> Kernel:
    """Within a subgroup only those at `places`, which left the kernel without a plan."""
    shared = setting.level == "workgroup"
    if not (shared or places):
        return kernel
    rewriter = Rewriter(kernel)
    scratch = Scratch(rewriter, setting)
    # What each matrix holds, and in which block it was stored.
    held: dict[Value, tuple[Value, Block]] = {}
    for op in kernel.ops:
        if op.name not in SLICES or kernel.is_pinned(op):
            continue
        if not shared and (op.line, op.column) not in places:
            continue
        found, whole, result = _rectangle(op), op.operands[-1], op.results[0]
        if found is None:
            continue
        ops, element = Expansion(rewriter, op), result.type.element
        for matrix in scratch.matrices(ops, (found.whole, whole_bytes(element))) or ():
            if held.get(matrix.memory) != (whole, ops.cursor.block):
                held[matrix.memory] = whole, ops.cursor.block
                matrix.store(ops.reshape(ops.in_whole_bytes(whole), found.whole))
            if op.name == _INSERT:
                held[matrix.memory] = result, ops.cursor.block
                part = ops.in_whole_bytes(op.operands[0])
                ops.barrier()  # a subgroup with a copy of the whole may store it late
                matrix.store(ops.reshape(part, found.part), found.corner)
                loaded = matrix.load(found.whole, suffix="joined")
            else:
                loaded = matrix.load(found.part, found.corner)
            loaded = ops.narrowed(ops.reshape(loaded, result.type.shape), element)
            message = "no LLVM distributes a slice over subgroups, so this one goes through SLM"
            if not shared:
                message = "this slice has no plan in registers, so it goes through SLM"
            ops.finish(loaded, message, "slice")
    return rewriter.finish()


def _rectangle(op: Op) -> _Rectangle | None:
    """The leading dimensions number the rows, and as few as can be the columns."""
    whole, offsets = op.operands[-1].type.shape, op.attrs["offsets"]
    part = (op.operands if op.name == _INSERT else op.results)[0].type.shape
    part = (1,) * (len(whole) - len(part)) + part
    for cut in reversed(range(len(whole))):
        row = _start(whole[:cut], part[:cut], offsets[:cut])
        column = _start(whole[cut:], part[cut:], offsets[cut:])
        if row is not None and column is not None:
            flat = [(prod(shape[:cut]), prod(shape[cut:])) for shape in (whole, part)]
            return _Rectangle(flat[0], flat[1], (row, column))
    return None


def _start(whole: Shape, part: Shape, offsets: Shape) -> int | None:
    """Where the part starts in row-major order. None if it has gaps."""
    pitches = [prod(whole[d + 1 :]) for d in range(len(whole))]
    span = sum((extent - 1) * pitch for extent, pitch in zip(part, pitches, strict=True))
    if span + 1 != prod(part):
        return None
    return sum(offset * pitch for offset, pitch in zip(offsets, pitches, strict=True))

"""Remove the tiles that rewriting has left without a use, such as the offsets of a gather.

%at = arith.addi %rows, %columns : ...
%x = xegpu.load_nd %t[0, 0] : ...          =>    %x = xegpu.load_nd %t[0, 0] : ...

A compiler gives them no layout, and then fails on those that read a tile which has one.
"""

from xeplan.models.kernel import Kernel, Op, is_elementwise
from xeplan.planner.analysis.effects import READS
from xeplan.planner.transforms.rewriter import Rewriter

_PURE = (
    *("arith.constant", "vector.step", "vector.broadcast", "vector.shape_cast", "vector.transpose"),
    *("vector.create_mask", "vector.constant_mask", "vector.splat", "ub.poison"),
)


def without_orphans(kernel: Kernel) -> Kernel:
    """A kernel that needs no rewrite keeps what its author left unused."""
    if not any(change.kind for change in kernel.changes):
        return kernel
    rewriter, unused = Rewriter(kernel), set[Op]()
    given = kernel.as_read
    read = {(op.line, op.column) for op in given.ops if any(map(given.uses, op.results))}
    for op in reversed(kernel.ops):
        pure = is_elementwise(op.name) or op.name in _PURE
        pinned, was_read = kernel.is_pinned(op), (op.line, op.column) in read
        pure |= op.name in READS and was_read and not pinned
        if not pure or not any(v.type.is_vector for v in op.results) or (pinned and not was_read):
            continue
        if all(user in unused for value in op.results for user, _ in kernel.uses(value)):
            unused.add(op)
            rewriter.erase(op)
            if not op.inserted:
                what = "is removed with its pin" if pinned else "is removed"
                rewriter.note(op, f"`{op.results[0]}` {what}, as nothing reads it", "unused")
    return rewriter.finish()

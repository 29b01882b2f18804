"""Remove the tiles that rewriting has left without a use, such as the offsets of a gather.

%at = arith.addi %rows, %columns : ...
%x = xegpu.load_nd %t[0, 0] : ...          =>    %x = xegpu.load_nd %t[0, 0] : ...

A compiler gives them no layout, and then fails on those that read a tile which has one.
"""

from xeplan.models.kernel import Kernel, Op, is_elementwise
from xeplan.planner.transforms.rewriter import Rewriter

_PURE = (
    *("arith.constant", "vector.step", "vector.broadcast", "vector.shape_cast", "vector.transpose"),
    *("vector.create_mask", "vector.constant_mask", "vector.splat", "ub.poison"),
)


def without_orphans(kernel: Kernel) -> Kernel:
    """What had no use in the user's text either is the user's own, and stays."""
    if not kernel.changes:
        return kernel
    idle = {(op.line, op.column) for op in kernel.as_read.analysis(_unused)}
    rewriter, orphans = Rewriter(kernel), set[Op]()
    for op in _unused(kernel):
        users = (user for value in op.results for user, _ in kernel.uses(value))
        if (op.line, op.column) in idle or not orphans.issuperset(users):
            continue
        orphans.add(op)
        rewriter.erase(op)
        if not op.inserted:
            rewriter.note(op, f"`{op.results[0]}` is removed, as nothing reads it now", "unused")
    return rewriter.finish()


def _unused(kernel: Kernel) -> dict[Op, None]:
    """The ops on tiles that compute what nothing needs, the last first."""
    found: dict[Op, None] = {}
    for op in reversed(kernel.ops):
        pure = is_elementwise(op.name) or op.name in _PURE
        if not pure or not any(v.type.is_vector for v in op.results) or kernel.is_pinned(op):
            continue
        if all(user in found for value in op.results for user, _ in kernel.uses(value)):
            found[op] = None
    return found

"""Ops without vectors on which LLVM 22's distribution over lanes stops.

It wraps the kernel in a `gpu.warp_execute_on_lane_0`, and must get every op out again. A pure op
moves out if its operands already have. The kernel's arguments and the values that loops and
branches carry stay inside, and only arithmetic and a few other ops have a pattern to follow them.
"""

from __future__ import annotations

from typing import NamedTuple

from xeplan.models.kernel import Kernel, Op, is_elementwise
from xeplan.planner.analysis.llvm22_roles import roles_of, vectors

_WITH_PATTERN = (
    *("xegpu.", "gpu.barrier", "gpu.return", "func.return", "return"),
    *("scf.yield", "scf.for", "scf.if", "memref.extract_aligned_pointer_as_index"),
)
_READS = ("memref.load", "affine.load", "llvm.load", "memref.alloc", "memref.alloca")
_WRITES = ("func.call", "call", "llvm.call", "memref.atomic_rmw", "llvm.atomicrmw")
_VIEW = (
    "pass the view as an argument of the kernel; or make its descriptor from a pointer, which is "
    "memref.extract_aligned_pointer_as_index of the argument plus the view's offset in bytes, with "
    "the view's `shape` and `strides`"
)


class Stranded(NamedTuple):
    op: Op
    # The rule's name after `llvm22.`, and the sentence after "LLVM 22".
    rule: str
    reason: str
    advice: str


def first_stranded(kernel: Kernel, workgroup: bool) -> Stranded | None:
    dead, inside = roles_of(kernel).dead, set(kernel.body.arguments)
    for op in kernel.ops:
        where = f"`{op.name}` on line {op.line}"
        if op.name in ("scf.for", "scf.if"):
            inside.update(op.results, op.regions[0].arguments[1:])
            if any(value.type.kind == "memref" for value in op.results):
                advice = "choose the buffer with arith.select, or carry an offset into it"
                return Stranded(op, "scalar_op", f"cannot carry a memref through {where}", advice)
            continue
        if (op in dead and op.name not in _WRITES) or _folds(op):
            continue
        follows = not inside.isdisjoint(op.operands)
        if follows:
            inside.update(op.results)
        if vectors((*op.operands, *op.results)) or _has_pattern(kernel, op, workgroup):
            continue
        if op.regions:
            return Stranded(op, "scalar_op", f"cannot distribute {where}", "write it with scf.for")
        if op.name in (*_READS, *_WRITES) or not op.results:
            advice = "do that on the host or in another kernel, and pass in what it gives"
            return Stranded(op, "scalar_op", f"cannot distribute a kernel with the {where}", advice)
        if follows and op.results[0].type.kind == "memref" and len(op.results) == 1:
            reason = f"cannot distribute the {where}, a view of the kernel's argument"
            return Stranded(op, "view", reason, _VIEW)
        if follows:
            reason = f"cannot distribute the {where}, as it depends on an argument or a loop"
            advice = "compute it with arith ops, or pass its result as an argument of the kernel"
            return Stranded(op, "scalar_op", reason, advice)
    return None


def _has_pattern(kernel: Kernel, op: Op, workgroup: bool) -> bool:
    if op.name.startswith("memref.alloc"):  # `llvm22.matrix` speaks for SLM
        users = (user for value in op.results for user, _ in kernel.uses(value))
        return all(user.name == "xegpu.create_mem_desc" for user in users)
    # Only the workgroup pipeline lowers affine ops to arithmetic first.
    lowered = workgroup and op.name in ("affine.apply", "affine.min", "affine.max")
    return lowered or is_elementwise(op.name) or op.name.startswith(_WITH_PATTERN)


def _folds(op: Op) -> bool:
    """Whether canonicalisation makes it a constant first."""
    if op.name != "memref.dim" or len(op.operands) != 2:
        return False
    shape, d = op.operands[0].type.shape, op.operands[1].constant
    return d is not None and 0 <= d < len(shape) and shape[d] >= 0

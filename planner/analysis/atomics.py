"""Scalar atomics that every work-item would repeat, though the kernel means each once."""

from xeplan.models.kernel import Kernel, Op
from xeplan.models.request import Setting
from xeplan.planner.analysis.addresses import addresses_of
from xeplan.planner.analysis.control import steering_around
from xeplan.planner.analysis.lanes import differ_between_lanes
from xeplan.planner.mlir.syntax import syntax_of

ATOMICS = ("memref.atomic_rmw", "memref.generic_atomic_rmw", "llvm.atomicrmw")
# Kinds that change nothing the second time.
_IDEMPOTENT = {
    *("assign", "andi", "ori", "maxs", "maxu", "mins", "minu"),
    *("maximumf", "maxnumf", "minimumf", "minnumf"),
    *("xchg", "_and", "_or", "max", "min", "umax", "umin", "fmax", "fmin"),
}


def repeated_atomics(kernel: Kernel, setting: Setting) -> list[Op]:
    """One whose operands or conditions tell lanes apart is each lane's own."""
    return [
        op
        for op in kernel.ops
        if op.name in ATOMICS
        and not _is_idempotent(op)
        and not differ_between_lanes(
            [*op.operands, *steering_around(op)], addresses_of(kernel, setting)
        )
    ]


def _is_idempotent(op: Op) -> bool:
    words = {token.text for token in syntax_of(op).statement.body}
    adds_zero = "addi" in words and any(value.constant == 0 for value in op.operands[:1])
    return adds_zero or not words.isdisjoint(_IDEMPOTENT)

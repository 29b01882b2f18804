"""The independent checker: does a kernel with layouts lower, and compute the right answer?

It lists the owners of elements from the definitions, and shares with the planner only the reader
and the chip tables.
"""

from collections.abc import Callable

from xeplan.models.errors import Diagnostic
from xeplan.models.kernel import ANCHORS, UNDISTRIBUTED, Kernel, Op
from xeplan.models.request import Setting
from xeplan.planner.checker import vectors
from xeplan.planner.checker.blocks import check_block
from xeplan.planner.checker.complete import missing
from xeplan.planner.checker.context import Context
from xeplan.planner.checker.conversions import check_conversion, check_operands
from xeplan.planner.checker.demands import PARTS, REDUCTIONS, REPACKS
from xeplan.planner.checker.dpas import check_dpas
from xeplan.planner.checker.flow import propagate
from xeplan.planner.checker.layouts import read_layouts
from xeplan.planner.checker.llvm22 import check_on_22
from xeplan.planner.checker.races import check_races
from xeplan.planner.checker.scattered import check_gather, check_matrix, check_undistributable
from xeplan.planner.checker.slm import check_slm

__all__ = ["check_kernel", "is_complete"]

_CHECKS: dict[str, Callable[[Context, Op], None]] = {
    **dict.fromkeys(("xegpu.load_nd", "xegpu.store_nd", "xegpu.prefetch_nd"), check_block),
    **dict.fromkeys(("xegpu.load", "xegpu.store"), check_gather),
    **dict.fromkeys(("xegpu.load_matrix", "xegpu.store_matrix"), check_matrix),
    **dict.fromkeys(("xegpu.prefetch", "xegpu.atomic_rmw"), check_undistributable),
    **dict.fromkeys(UNDISTRIBUTED, check_undistributable),
    **dict.fromkeys(("xegpu.dpas", "xegpu.dpas_mx"), check_dpas),
    **dict.fromkeys(("vector.shape_cast", *REPACKS), vectors.check_recast),
    **dict.fromkeys(REDUCTIONS, vectors.check_reduction),
    **dict.fromkeys(PARTS, vectors.check_part),
    **dict.fromkeys(
        ("vector.step", "vector.create_mask", "vector.constant_mask"), vectors.check_positional
    ),
    "arith.constant": vectors.check_constant,
    "vector.broadcast": vectors.check_broadcast,
    "vector.transpose": vectors.check_transpose,
    "xegpu.convert_layout": check_conversion,
}


def check_kernel(kernel: Kernel, setting: Setting) -> list[Diagnostic]:
    """Every fault found, in the order of the text. Any error means the kernel is not to be used."""
    cx = Context(kernel, setting)
    read_layouts(cx)
    propagate(cx)
    for op in kernel.ops:
        if lack := missing(cx, op):
            # An anchor gets a default. On LLVM 22 nothing fills in the other ops.
            cx.report(op, "warning" if op.name in ANCHORS else "error", f"{op.name} has no {lack}")
        check_operands(cx, op)
        if check := _CHECKS.get(op.name):
            check(cx, op)
        check_on_22(cx, op)
        if op.name == "scf.if" and op.attrs.get("sg_id_range", (0, 0))[1] > setting.subgroups:
            cx.error(op, f"sg_id_range goes past the {setting.subgroups} subgroups that there are")
    check_slm(cx)
    check_races(cx)
    return sorted(cx.diagnostics, key=lambda found: (found.line, found.column))


def is_complete(kernel: Kernel, setting: Setting) -> bool:
    """Whether the kernel carries all that its target needs, so that nothing is left to choose."""
    cx = Context(kernel, setting)
    return not any(missing(cx, op) for op in kernel.ops)

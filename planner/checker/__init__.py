"""The independent checker: does a kernel with layouts lower, and compute the right answer?

It lists the owners of elements from the definitions, and shares with the planner only the reader
and the chip and compiler records.
"""

from collections.abc import Callable
from dataclasses import replace

from xeplan.models.errors import Diagnostic
from xeplan.models.kernel import ANCHORS, UNDISTRIBUTED, Kernel, Op
from xeplan.models.request import Setting
from xeplan.planner.checker import vectors
from xeplan.planner.checker.addresses import check_addresses
from xeplan.planner.checker.arithmetic import check_arithmetic
from xeplan.planner.checker.blocks import check_block
from xeplan.planner.checker.complete import missing
from xeplan.planner.checker.context import Context
from xeplan.planner.checker.conversions import check_conversion, check_operands, check_subgroups
from xeplan.planner.checker.demands import PARTS, REDUCTIONS, REPACKS
from xeplan.planner.checker.dpas import check_dpas
from xeplan.planner.checker.flow import propagate
from xeplan.planner.checker.layouts import read_layouts
from xeplan.planner.checker.llvm22 import check_on_22
from xeplan.planner.checker.races import check_races
from xeplan.planner.checker.replay import can_replay, replay
from xeplan.planner.checker.scalars import Scalars
from xeplan.planner.checker.scattered import check_gather, check_matrix, check_undistributable
from xeplan.planner.checker.slm import check_slm
from xeplan.planner.checker.views import Views

__all__ = ["check_kernel", "is_complete", "written_races"]

Check = Callable[[Context, Op], None]

_ANCHORS: dict[str, Check] = {
    **dict.fromkeys(("xegpu.load_nd", "xegpu.store_nd", "xegpu.prefetch_nd"), check_block),
    **dict.fromkeys(("xegpu.load", "xegpu.store"), check_gather),
    **dict.fromkeys(("xegpu.load_matrix", "xegpu.store_matrix"), check_matrix),
    **dict.fromkeys(("xegpu.prefetch", "xegpu.atomic_rmw"), check_undistributable),
    **dict.fromkeys(UNDISTRIBUTED, check_undistributable),
    **dict.fromkeys(("xegpu.dpas", "xegpu.dpas_mx"), check_dpas),
}
_VECTORS: dict[str, Check] = {
    **dict.fromkeys(("vector.shape_cast", *REPACKS), vectors.check_recast),
    **dict.fromkeys(REDUCTIONS, vectors.check_reduction),
    **dict.fromkeys(PARTS, vectors.check_part),
    **dict.fromkeys(
        ("vector.step", "vector.create_mask", "vector.constant_mask"), vectors.check_positional
    ),
    **dict.fromkeys(("vector.broadcast", "vector.transpose"), vectors.check_rounds),
    "arith.constant": vectors.check_constant,
    "xegpu.convert_layout": check_conversion,
}


def check_kernel(kernel: Kernel, setting: Setting, as_written: bool = False) -> list[Diagnostic]:
    """Every fault found, in the order of the text. Any error means the kernel is not to be used."""
    cx = Context(kernel, setting)
    read_layouts(cx)
    lacks = {op: lack for op in kernel.ops if (lack := missing(cx, op))}
    for op, lack in lacks.items():
        # An anchor gets a default. On LLVM 22 nothing fills in the other ops.
        cx.report(op, "warning" if op.name in ANCHORS else "error", f"{op.name} has no {lack}")
    replayed = can_replay(cx) and not lacks and not as_written
    if not replayed:
        propagate(cx)
    for op in kernel.ops:
        if check := _ANCHORS.get(op.name):
            check(cx, op)
        check_arithmetic(cx, op)
        vectors.check_block_size(cx, op)
        vectors.check_dimensions(cx, op)
        vectors.check_halves(cx, op)
        vectors.check_condition(cx, op)
        if op.name == "scf.if" and op.attrs.get("sg_id_range", (0, 0))[1] > setting.subgroups:
            cx.error(op, f"sg_id_range goes past the {setting.subgroups} subgroups that there are")
    if not replayed:
        _check_as_written(cx)
    elif not cx.failed:
        _check_as_compiled(cx)
    check_slm(cx)
    views = Views(Scalars(kernel, setting.subgroups))
    check_addresses(cx, views)
    check_races(cx, views)
    return sorted(cx.diagnostics, key=lambda found: (found.line, found.column))


def _check_as_written(cx: Context) -> None:
    for op in cx.kernel.ops:
        check_operands(cx, op)
        if check := _VECTORS.get(op.name):
            check(cx, op)
        check_on_22(cx, op)


def _check_as_compiled(cx: Context) -> None:
    """An exchange that the compiler adds is a fault if the layouts, as written, lack it."""
    trial = replace(cx, diagnostics={})
    replay(trial)
    if cx.unasked:
        propagate(cx)
        for op in cx.kernel.ops:
            check_subgroups(cx, op)
    if cx.failed:
        cx.slm.clear()
        return
    cx.diagnostics |= trial.diagnostics
    for op, name in cx.unasked:
        cx.warn(op, f"the compiler moves `{name}` through SLM for {op.name}, though it need not")


def written_races(kernel: Kernel, setting: Setting) -> list[Diagnostic]:
    """The races of an incomplete kernel that no choice of its other layouts removes."""
    cx = Context(kernel, setting)
    # Any of these may turn out to go through SLM, and so bring a barrier.
    exchanges = (op for op in kernel.ops if op.name in ("xegpu.convert_layout", *REDUCTIONS))
    if cx.compiler.converts_through_slm and any(exchanges):
        return []
    read_layouts(cx)
    cx.diagnostics.clear()
    check_races(cx, Views(Scalars(kernel, setting.subgroups)))
    return list(cx.diagnostics)


def is_complete(kernel: Kernel, setting: Setting) -> bool:
    """Whether the kernel carries all that its target needs, so that nothing is left to choose."""
    cx = Context(kernel, setting)
    return not any(missing(cx, op) for op in kernel.ops)

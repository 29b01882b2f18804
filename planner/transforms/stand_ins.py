"""Put an equal value where LLVM 24 would lose a layout. Each function shows its rewrite."""

from xeplan.models.kernel import Kernel, Op
from xeplan.models.request import Setting
from xeplan.planner.analysis.constants import is_splat
from xeplan.planner.transforms.expansion import (
    Expansion,
    is_float,
)
from xeplan.planner.transforms.loop_arguments import exact_copy
from xeplan.planner.transforms.rewriter import Rewriter


def with_stand_ins(kernel: Kernel, setting: Setting) -> Kernel:
    """A pass of its own, as it changes the operands of ops that the others replace."""
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if op.name == "vector.deinterleave":
            _odd_half(rewriter, op, setting)
        elif op.name == "vector.bitcast":
            _joined_splat(rewriter, op, setting)
    return rewriter.finish()


def _odd_half(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """%even, %odd = vector.deinterleave; use %odd  =>  use select(step >= 0, %odd, %even)"""
    kernel, (even, odd) = rewriter.kernel, op.results
    if kernel.uses(even) or not kernel.uses(odd) or not setting.compiler.propagates_layouts:
        return
    ops = Expansion(rewriter, op)
    ops.cursor = rewriter.after(op)
    step = ops.step(odd.type.shape[-1])
    always = ops.broadcast(ops.compare("sge", step, ops.constant(0, step.type)), odd.type.shape)
    same = ops.select(always, odd, even)
    for user, at in kernel.uses(odd):
        rewriter.set_operand(user, at, same)
    message = (
        f"{setting.compiler.title} lays out `vector.deinterleave` by its first result, so a select "
        "that always takes the second now reads both"
    )
    rewriter.note(op, message, "deinterleave")


def _joined_splat(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    """vector.bitcast %splat : 32xf16 to 16xf32  =>  vector.bitcast (copysign %splat, %splat)"""
    source, ops = op.operands[0], Expansion(rewriter, op)
    if setting.level != "workgroup" or not setting.compiler.propagates_layouts:
        return
    if not is_splat(source) or source.type.bits >= op.results[0].type.bits:
        return
    if source.type.element == "f16":
        same = ops.apply("math.copysign", source, source)
    elif not is_float(source.type.element):
        same = exact_copy(ops, source)
    else:
        return
    rewriter.set_operand(op, 0, same)
    message = (
        f"{setting.compiler.title} would fold this `vector.bitcast` into a constant without a "
        "layout, so it reads a copy"
    )
    rewriter.note(op, message, "constant")

"""Let one work-item do what all would repeat: an atomic, or an update in a call or unread op.

                                                  scf.if %is_first {
%old = memref.atomic_rmw addf %sum, ...     =>      %old = memref.atomic_rmw addf %sum, ...
                                                  }

It is the first of the workgroup; or of each subgroup, where those have work of their own.
"""

from xeplan.models.kernel import Kernel, Op
from xeplan.models.request import Setting
from xeplan.planner.analysis.atomics import repeated_updates
from xeplan.planner.analysis.control import Control
from xeplan.planner.mlir.copies import copy_text
from xeplan.planner.transforms.rewriter import Rewriter


def with_single_atomics(kernel: Kernel, setting: Setting) -> Kernel:
    rewriter = Rewriter(kernel)
    for op in repeated_updates(kernel, setting):
        alike = setting.level == "workgroup" and not Control(kernel, setting).apart(op)
        _guard(rewriter, op, in_workgroup=alike)
    return rewriter.finish()


def _guard(rewriter: Rewriter, op: Op, in_workgroup: bool) -> None:
    cursor = rewriter.before(op)
    who = cursor.value("gpu.lane_id", "atomic", "lane")
    if in_workgroup:
        subgroup = cursor.value("gpu.subgroup_id : index", "atomic", "subgroup")
        who = cursor.value(f"arith.addi {subgroup}, {who} : index", "atomic", "ids")
    first = cursor.value(f"arith.cmpi eq, {who}, {cursor.index(0)} : index", "atomic", "first")
    text = copy_text(op, [value.name for value in op.operands]).replace("\n", "\n  ")
    if op.results:
        count = f":{len(op.results)}" if len(op.results) > 1 else ""
        text = f"{rewriter.name('atomic', 'old')}{count} = {text}"
    cursor.op(f"scf.if {first} {{\n  {text}\n}}")
    rewriter.erase(op)
    whose = "the workgroup" if in_workgroup else "each subgroup"
    message = f"only the first work-item of {whose} now runs `{op.name}`, which all would repeat"
    rewriter.note(op, message, "atomic")

"""Mend the loops and branches that a compiler finds to be decided.

It gives no layouts to a region that never runs, and then stops at the vectors in it. So a loop
without trips is removed, and a constant condition is hidden until the lanes are settled:

scf.if %true { ... }    =>    %never = (%id + 1) + -1 != %id
                              scf.if (%true ^ %never) { ... }
"""

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.request import Setting
from xeplan.planner.analysis.effects import is_pure
from xeplan.planner.transforms.rewriter import Rewriter

_OF_EQUAL_OPERANDS = ("arith.cmpi", "arith.subi", "arith.xori", "index.cmp")


def without_decided_regions(kernel: Kernel, setting: Setting) -> Kernel:
    if setting.compiler.propagates_layouts:
        kernel = _without_idle_loops(kernel, setting)
    branches = [op for op in kernel.ops if op.name == "scf.if"]
    constants = _constants(kernel) if branches else set()
    rewriter = Rewriter(kernel)
    for op in branches:
        if op.operands[0] in constants and _has_vectors(op):
            _hide_condition(rewriter, op, setting)
    return rewriter.finish()


def _without_idle_loops(kernel: Kernel, setting: Setting) -> Kernel:
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if not _never_runs(op) or any(map(_never_runs, op.ancestors())) or not _has_vectors(op):
            continue
        rewriter.erase(op, *op.operands[3:])
        message = (
            f"this loop has no trips, and {setting.compiler.title} stops at the vectors of such a "
            "loop, so it is removed"
        )
        rewriter.note(op, message, "unused")
    return rewriter.finish()


def _never_runs(op: Op) -> bool:
    if op.name != "scf.for":
        return False
    first, end = op.operands[:2]
    if first.constant is None or end.constant is None:
        return first is end
    # Such bounds mean the same with and without a sign.
    return 0 <= end.constant <= first.constant < 2 ** (min(first.type.bits, 32) - 1)


def _has_vectors(op: Op) -> bool:
    inner = (x for block in op.regions for x in block.ops)
    return any(v.type.is_vector for v in (*op.operands, *op.results)) or any(
        map(_has_vectors, inner)
    )


def _constants(kernel: Kernel) -> set[Value]:
    """The scalars that may fold into constants. Hiding one too many does no harm."""
    found: set[Value] = set()
    for op in kernel.ops:
        if not is_pure(op) or len(op.results) != 1 or op.results[0].type.is_vector:
            continue
        logic = op.results[0].type.element == "i1" and op.name in ("arith.andi", "arith.ori")
        zero = op.name in ("arith.andi", "arith.muli") and 0 in (v.constant for v in op.operands)
        cancels = op.name in _OF_EQUAL_OPERANDS and op.operands[0] is op.operands[1]
        known = [value in found for value in op.operands]
        if all(known) or (logic and any(known)) or zero or cancels:
            found.add(op.results[0])
    return found


def _hide_condition(rewriter: Rewriter, op: Op, setting: Setting) -> None:
    cursor, condition = rewriter.before(op), op.operands[0]
    same = group = cursor.value("gpu.block_id x", condition, "group")
    for number in (1, -1):
        step = cursor.value(f"arith.constant {number} : index", condition, "step")
        same = cursor.value(f"arith.addi {same}, {step} : index", condition, "apart")
    never = cursor.value(f"arith.cmpi ne, {same}, {group} : index", condition, "never")
    hidden = cursor.value(f"arith.xori {condition}, {never} : i1", condition, "hidden")
    rewriter.set_operand(op, 0, hidden)
    message = (
        f"{setting.compiler.title} gives no layouts to an arm that never runs, so this branch "
        f"reads `{hidden}`, an exact copy of its constant condition"
    )
    rewriter.note(op, message)

"""Leave a compiler no region with tiles that its constant propagation finds dead.

It gives no layouts to a region that never runs, and then stops at the vectors in it. So a loop
without trips is removed, and a constant condition is hidden until the lanes are settled:

scf.if %true { ... }    =>    %never = (%id + 1) + -1 != %id
                              scf.if (%true ^ %never) { ... }
"""

from xeplan.models.kernel import Block, Kernel, Op, Value
from xeplan.models.request import Setting
from xeplan.planner.analysis.effects import is_pure
from xeplan.planner.transforms.rewriter import Rewriter

_OF_EQUAL_OPERANDS = ("arith.cmpi", "arith.subi", "arith.xori", "index.cmp")


def without_dead_regions(kernel: Kernel, setting: Setting) -> Kernel:
    if setting.compiler.propagates_layouts:
        kernel = _without_idle_loops(kernel, setting)
    branches = [op for op in kernel.ops if op.name == "scf.if"]
    constants = _constants(kernel) if branches else set()
    rewriter = Rewriter(kernel)
    for op in branches:
        if op.operands[0] in constants and _has_tiles(_ruled_out(op)):
            _hide_condition(rewriter, op, setting)
    return rewriter.finish()


def _without_idle_loops(kernel: Kernel, setting: Setting) -> Kernel:
    rewriter = Rewriter(kernel)
    for op in filter(_never_runs, kernel.ops):
        if any(map(_never_runs, op.ancestors())) or not _has_tiles(op.regions):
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
    return op.attrs.get("trip_count") == 0 or op.operands[0] is op.operands[1]


def _ruled_out(branch: Op) -> list[Block]:
    """Either arm may be, if we do not know what the condition folds into."""
    holds = branch.operands[0].constant
    if holds is None:
        return branch.regions
    return branch.regions[1:] if holds else branch.regions[:1]


def _has_tiles(blocks: list[Block]) -> bool:
    ops = (op for block in blocks for op in block.walk())
    return any(value.type.is_vector for op in ops for value in (*op.operands, *op.results))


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
    rewriter.note(op, message, "constant")


def unhidden(condition: Value) -> Value:
    """The condition that a hidden one stands for, which the compiler sees again in the end."""
    op = condition.op
    never = op.operands[1].op if op and op.name == "arith.xori" else None
    if not op or not never or never.name != "arith.cmpi" or never.attrs.get("predicate") != "ne":
        return condition
    same, group = never.operands
    for number in (-1, 1):
        if not same.op or same.op.name != "arith.addi" or same.op.operands[1].constant != number:
            return condition
        same = same.op.operands[0]
    return op.operands[0] if same is group else condition

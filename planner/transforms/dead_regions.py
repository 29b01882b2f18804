"""Leave LLVM 24 no region with tiles that its constant propagation finds dead.

%r = scf.for %i = %c4 to %c4 ... iter_args(%x = %a)    =>    (the users of %r read %a)
scf.if %false { ... }                                  =>    scf.if ((%id + 1) + -1 != %id) { ... }

It gives the ops of such a region no layouts, and then stops at them. Canonicalisation sees through
the new condition and drops the arm, but only after the lanes are settled.
"""

from xeplan.models.kernel import Block, Kernel, Op, Value
from xeplan.models.request import Setting
from xeplan.planner.transforms.rewriter import Rewriter


def without_dead_regions(kernel: Kernel, setting: Setting) -> Kernel:
    rewriter, erased = Rewriter(kernel), set[Op]()
    lead = f"{setting.compiler.title} stops at tiles in"
    for op in kernel.ops:
        if not op.regions or not erased.isdisjoint(op.ancestors()):
            continue
        if op.attrs.get("trip_count") == 0 and _has_tiles(op.regions):
            erased.add(op)
            rewriter.erase(op, *op.operands[3:])
            rewriter.note(op, f"{lead} a loop that never runs, so this one is removed", "unused")
        elif op.name == "scf.if" and _has_tiles(_ruled_out(op)):
            rewriter.set_operand(op, 0, _disguised(rewriter, op))
            message = f"{lead} an arm that a constant rules out, so the constant is disguised"
            rewriter.note(op, message, "constant")
    return rewriter.finish()


def _ruled_out(branch: Op) -> list[Block]:
    holds = branch.operands[0].constant
    if holds is None:
        return []
    return branch.regions[1:] if holds else branch.regions[:1]


def _has_tiles(blocks: list[Block]) -> bool:
    ops = (op for block in blocks for op in block.walk())
    return any(value.type.is_vector for op in ops for value in (*op.operands, *op.results))


def _disguised(rewriter: Rewriter, branch: Op) -> Value:
    cursor, stem = rewriter.before(branch), branch.operands[0]
    same = first = cursor.value("gpu.block_id x", stem, "id")
    for step in (1, -1):
        number = cursor.value(f"arith.constant {step} : index", stem, "step")
        same = cursor.value(f"arith.addi {same}, {number} : index", stem, "apart")
    predicate = "eq" if stem.constant else "ne"
    return cursor.value(f"arith.cmpi {predicate}, {same}, {first} : index", stem, "apart")

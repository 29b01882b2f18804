"""Give a product without an accumulator one of zeros, for compilers that lower no other.

%d = xegpu.dpas %a, %b : ...    =>    %d_zero = arith.constant dense<0.0> : ...
                                      %d = xegpu.dpas %a, %b, %d_zero : ...
"""

from xeplan.models.kernel import Kernel, Op
from xeplan.planner.mlir.edits import Edit
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.transforms.expansion import identity
from xeplan.planner.transforms.rewriter import Rewriter


def with_accumulators(kernel: Kernel) -> Kernel:
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if "roles" in op.attrs and "acc" not in op.attrs["roles"]:
            _add_zero(rewriter, op)
    return rewriter.finish()


def _add_zero(rewriter: Rewriter, op: Op) -> None:
    [result], syntax = op.results, syntax_of(op)
    number = identity("add", result.type.element)
    text = f"arith.constant dense<{number}> : {result.type}"
    zero = rewriter.before(op).value(text, result, "zero")
    operand, kind = syntax.operands[1].end, syntax.types[1][-1].end
    edits = [Edit(operand, operand, f", {zero}"), Edit(kind, kind, f", {result.type}")]
    if segments := op.attrs.get("operandSegmentSizes"):
        written = syntax.scope.entries(syntax.statement)["operandSegmentSizes"]
        sizes = ", ".join(map(str, (*segments[:2], 1, *segments[3:])))
        edits.append(Edit(written[0].start, written[-1].end, f"array<i32: {sizes}>"))
    rewriter.extend(op, edits)

"""Give a reduction copies of the block arguments that it reads, as LLVM 24 crashes on those.

vector.multi_reduction <add>, %carried    =>    %copy = math.fma %carried, 1.0, -0.0
                                                vector.multi_reduction <add>, %copy

Integers are copied as `(x + 1) + -1`. Neither changes a value, and neither is folded away before
the lanes are settled. The reduction stays as it is, so it may be pinned.
"""

from xeplan.models.kernel import Kernel, Value
from xeplan.models.request import Setting
from xeplan.planner.transforms.expansion import Expansion, has_arithmetic, is_float
from xeplan.planner.transforms.rewriter import Rewriter


def with_copied_arguments(kernel: Kernel, setting: Setting) -> Kernel:
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if op.name != "vector.multi_reduction":
            continue
        element = op.operands[0].type.element
        if not has_arithmetic(element):
            continue
        # Distribution over subgroups takes the start out of a reduction by itself.
        for at, value in enumerate(op.operands[: 1 if setting.level == "workgroup" else 2]):
            if value.type.is_vector and value.unconverted.block:
                rewriter.set_operand(op, at, exact_copy(Expansion(rewriter, op), value))
                message = (
                    f"{setting.compiler.title} can crash on a reduction that reads the argument "
                    f"`{value}`, so this one reads a copy"
                )
                rewriter.note(op, message, "reduction")
    return rewriter.finish()


def exact_copy(ops: Expansion, value: Value) -> Value:
    if is_float(value.type.element):
        one, zero = (ops.constant(literal, value.type) for literal in ("1.0", "-0.0"))
        return ops.apply("math.fma", value, one, zero)
    for literal in ("true", "true") if value.type.element == "i1" else (1, -1):
        value = ops.apply("arith.addi", value, ops.constant(literal, value.type))
    return value

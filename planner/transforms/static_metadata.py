"""Write as constants the offsets, sizes and strides of a memref that its type gives.

%base, %offset, ... = memref.extract_strided_metadata %view : memref<..., offset: 224>
%at = arith.muli %offset, %c2    =>    %at = arith.muli %c224, %c2

LLVM 24 folds them in the middle of its analysis, and then never learns what follows from them. A
loop or a branch that depends on one gets no layouts.
"""

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.types import DYNAMIC
from xeplan.planner.transforms.metadata import static_metadata
from xeplan.planner.transforms.rewriter import Rewriter


def with_constant_metadata(kernel: Kernel) -> Kernel:
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if op.name != "memref.extract_strided_metadata":
            continue
        pairs = zip(op.results[1:], static_metadata(op.operands[0].type), strict=False)
        known = {value: n for value, n in pairs if n != DYNAMIC and kernel.uses(value)}
        if _reaches_control_flow(kernel, [*known]):
            _write_out(rewriter, op, known)
    return rewriter.finish()


def _reaches_control_flow(kernel: Kernel, pending: list[Value]) -> bool:
    seen = set(pending)
    while pending:
        for user, _ in kernel.uses(pending.pop()):
            if user.name.startswith("scf."):
                return True
            pending += set(user.results) - seen
            seen.update(user.results)
    return False


def _write_out(rewriter: Rewriter, op: Op, known: dict[Value, int]) -> None:
    for value, number in known.items():
        constant = rewriter.before(op).index(number)
        for user, at in rewriter.kernel.uses(value):
            rewriter.set_operand(user, at, constant)
    message = (
        f"what the type of `{op.operands[0]}` says is now written as constants, or the compiler "
        "would give no layouts to the loop or branch that depends on it"
    )
    rewriter.note(op, message, "constant")

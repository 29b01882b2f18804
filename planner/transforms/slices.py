"""Take a slice of a computed tile through SLM, as no compiler distributes one over subgroups.

%y = vector.extract_strided_slice %x          xegpu.store_matrix %x, %matrix[0, 0]
       {offsets = [0, 64], ...}          =>   %y = xegpu.load_matrix %matrix[0, 64]

The plan puts barriers between the two, as it does between any accesses that may meet.
"""

from math import prod

from xeplan.models.kernel import Block, Kernel, Value
from xeplan.models.request import Setting
from xeplan.planner.transforms.expansion import Expansion
from xeplan.planner.transforms.rewriter import Rewriter
from xeplan.planner.transforms.scratch import Scratch


def without_slices(kernel: Kernel, setting: Setting) -> Kernel:
    if setting.level != "workgroup":
        return kernel
    rewriter = Rewriter(kernel)
    scratch = Scratch(rewriter, setting)
    # What was last stored in each matrix, and in which block.
    held: dict[Value, tuple[Value, Block]] = {}
    for op in kernel.ops:
        if op.name != "vector.extract_strided_slice" or kernel.is_pinned(op):
            continue
        source, part, ops = op.operands[0], op.results[0].type.shape, Expansion(rewriter, op)
        whole = source.type.shape
        if prod(whole[:-2]) > 1:
            continue
        flat = (1, *whole)[-2:]
        for matrix in scratch.matrices(ops, (flat, source.type.element)) or ():
            if held.get(matrix.memory) != (source, ops.cursor.block):
                held[matrix.memory] = source, ops.cursor.block
                matrix.store(ops.reshape(source, flat))
            loaded = matrix.load((1, *part)[-2:], (0, *op.attrs["offsets"])[-2:])
            message = "no LLVM distributes a slice over subgroups, so this one goes through SLM"
            ops.finish(ops.reshape(loaded, part), message, "slice")
    return rewriter.finish()

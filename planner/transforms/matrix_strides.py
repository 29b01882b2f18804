"""Write out the strides of a matrix of rank 3 or more whose buffer is also reached otherwise.

Without them LLVM 24 takes the dimensions in another order (see `adjacent_dimension`).

!xegpu.mem_desc<4x8x16xf32>  =>  !xegpu.mem_desc<4x8x16xf32, #xegpu.mem_layout<stride = [128, ...]>>
"""

from dataclasses import replace
from math import prod

from xeplan.models.kernel import Kernel, Op
from xeplan.models.types import Type
from xeplan.planner.transforms.retyping import retype
from xeplan.planner.transforms.rewriter import Rewriter


def with_matrix_strides(kernel: Kernel) -> Kernel:
    makers = [op for op in kernel.ops if _is_shared(kernel, op)]
    if not makers:
        return kernel
    rewriter, shared = Rewriter(kernel), {op.results[0].type for op in makers}
    retype(rewriter, "!xegpu.mem_desc", lambda kind: _strided(kind) if kind in shared else None)
    for op in makers:
        message = f"`{op.results[0]}` now states its strides, or it would not be row-major"
        rewriter.note(op, message, "strides")
    return rewriter.finish()


def _is_shared(kernel: Kernel, op: Op) -> bool:
    if op.name != "xegpu.create_mem_desc":
        return False
    [buffer], [matrix] = op.operands, op.results
    if matrix.type.strides or matrix.type.block or sum(n > 1 for n in matrix.type.shape) < 2:
        return False
    if len(matrix.type.shape) < 3 or _is_exchange(kernel, op):
        return False
    is_own = buffer.op is not None and buffer.op.name == "memref.alloca"
    return not is_own or len(kernel.uses(buffer)) > 1


def _is_exchange(kernel: Kernel, maker: Op) -> bool:
    """A store that is loaded again at once. Any order serves for that."""
    users = [user for user, _ in kernel.uses(maker.results[0])]
    if [user.name for user in users[:2]] != ["xegpu.store_matrix", "xegpu.load_matrix"]:
        return False
    between = kernel.ops[kernel.ops.index(users[0]) + 1 : kernel.ops.index(users[-1])]
    passive = ("gpu.barrier", "xegpu.load_matrix", "xegpu.convert_layout")
    return all(op.name in passive or op.name.startswith("arith.") for op in between)


def _strided(kind: Type) -> Type:
    strides = [prod(kind.shape[d + 1 :]) for d in range(len(kind.shape))]
    written = f"{str(kind)[:-1]}, #xegpu.mem_layout<stride = {strides}>>"
    return replace(kind, strides=tuple(strides), written=written)

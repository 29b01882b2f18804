"""Write 0-D vectors, which linalg's vectoriser gives a full reduction, as scalars.

%v = vector.transfer_read %M[], %pad : memref<f32>, vector<f32>   =>   %v = memref.load %M[]
%s = vector.extract %v[] : f32 from vector<f32>                        (users of %s read %v)
"""

from xeplan.models.kernel import Kernel, Op
from xeplan.planner.mlir.points import LOADS, STORES, is_on_points, scalar_of
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.transforms.retyping import retype
from xeplan.planner.transforms.rewriter import Rewriter


def without_points(kernel: Kernel) -> Kernel:
    points = [value for value in kernel.values if value.type.is_point]
    if not points:
        return kernel
    rewriter = Rewriter(kernel)
    retype(rewriter, "vector", lambda kind: scalar_of(kind) if kind.is_point else None)
    for op in filter(is_on_points, kernel.ops):
        if text := _on_scalars(op):
            rewriter.replace(op, text)
        else:
            rewriter.erase(op, op.operands[0])
    message = "0-D vectors have no layout, so they become scalars"
    rewriter.note(points[0].op or kernel.function, message, "scalar")
    return rewriter.finish()


def _on_scalars(op: Op) -> str | None:
    """None if the result is the first operand."""
    if op.name in (*LOADS, *STORES):
        memory, *rest = op.operands[op.name in STORES :]
        indices = ", ".join(index.name for index in rest[: len(memory.type.shape)])
        place = f"{memory}[{indices}] : {type_text(memory.type)}"
        return f"memref.load {place}" if op.results else f"memref.store {op.operands[0]}, {place}"
    result = scalar_of(op.results[0].type)
    if op.name == "arith.constant":
        literal = op.attrs["literal"]
        return f"{op.name} {literal}" + ("" if literal in ("true", "false") else f" : {result}")
    source, kind = op.operands[0], scalar_of(op.operands[0].type)
    if op.name == "vector.fma":
        return f"math.fma {', '.join(value.name for value in op.operands)} : {result}"
    if result.is_vector:
        return f"vector.broadcast {source} : {kind} to {result}"
    if kind.is_vector:
        return f"vector.extract {source}{[0] * len(kind.shape)} : {result} from {kind}"
    return None if kind == result else f"arith.bitcast {source} : {kind} to {result}"

"""Arithmetic that the compiler's pipeline does not lower, whatever its layout."""

from xeplan.models.kernel import Op, is_elementwise
from xeplan.models.types import Type
from xeplan.planner.checker.context import Context

_CASTS = ("arith.extf", "arith.truncf", "arith.scaling_extf", "arith.scaling_truncf")
# These move bits, and need not know what they mean.
_MOVES = ("arith.bitcast", "arith.select")
# What one call of `xevm.extf` or `xevm.truncf` converts in each lane.
_CAST_ELEMENTS = 16


def _is_narrow(kind: Type) -> bool:
    """A float that LLVM has no type for. The pipeline expands scales into integer ops."""
    return kind.element.startswith("f") and kind.bits < 16 and kind.element != "f8E8M0FNU"


def check_arithmetic(cx: Context, op: Op) -> None:
    if not is_elementwise(op.name) or not any(map(cx.kernel.uses, op.results)):
        return
    if op.name in cx.compiler.unlowered_ops:
        cx.error(op, f"{cx.compiler.title} does not lower {op.name}")
    elif cx.compiler.stock_pipeline and (fault := _fault(op)):
        cx.error(op, f"{cx.compiler.title} does not lower {op.name} {fault}")


def _fault(op: Op) -> str | None:
    kinds = [value.type for value in (*op.operands, *op.results)]
    vectors = kinds[-1].is_vector
    if vectors and (len(op.results) > 1 or op.name == "math.fpowi"):
        return "on vectors"
    if vectors and op.name == "arith.select" and not kinds[0].is_vector:
        return "of vectors on a scalar condition; broadcast the condition"
    narrow = next(filter(_is_narrow, kinds), None)
    if narrow is None or op.name in _MOVES:
        return None
    if op.name not in _CASTS:
        return f"on {narrow.element}; extend it to f16 or bf16 first"
    if not vectors or max(kind.bits for kind in kinds) != 16:
        return f"from {kinds[0]} to {kinds[-1]}: {narrow.element} takes vectors of f16 or bf16"
    return None


def cast_fault(op: Op, count: int) -> str | None:
    """Why an op does not lower on tiles that give each lane `count` elements."""
    kinds = [value.type for value in (*op.operands, *op.results)]
    if op.name not in _CASTS or count == _CAST_ELEMENTS or not any(map(_is_narrow, kinds)):
        return None
    return (
        f"{op.name} from {kinds[0].element} to {kinds[-1].element} lowers only with "
        f"{_CAST_ELEMENTS} elements a lane, and gets {count}"
    )

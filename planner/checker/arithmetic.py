"""Arithmetic that the compiler's pipeline does not lower, whatever its layout."""

from xeplan.models.kernel import Op, is_elementwise
from xeplan.models.types import Type
from xeplan.planner.checker.context import Context

_CASTS = ("arith.extf", "arith.truncf", "arith.scaling_extf", "arith.scaling_truncf")
# These move bits, and need not know what they mean.
_MOVES = ("arith.bitcast", "arith.select")
# What one call of `xevm.extf` or `xevm.truncf` converts in each lane.
_CAST_ELEMENTS = 16
_CONVERTED = ("f8E5M2", "f8E4M3FN", "f4E2M1FN")
_SCALE = "f8E8M0FNU"


def _is_narrow(kind: Type) -> bool:
    """A float that LLVM has no type for. The pipeline expands scales into integer ops."""
    return kind.element.startswith("f") and kind.bits < 16 and kind.element != _SCALE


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
    if op.name == "arith.truncf" and (first := _merged_source(op)):
        return f"from {first} to {kinds[-1].element}, into which two casts merge"
    if op.name not in (*_CASTS, *_MOVES) and any(kind.element == _SCALE for kind in kinds):
        return f"on {_SCALE}; extend it to f32 first"
    narrow = next(filter(_is_narrow, kinds), None)
    if narrow is None or op.name in _MOVES:
        return None
    if narrow.element not in _CONVERTED:
        return f"on {narrow.element}"
    if op.name not in _CASTS:
        return f"on {narrow.element}; extend it to f16 or bf16 first"
    if not vectors or max(kind.bits for kind in kinds) != 16:
        return f"from {kinds[0]} to {kinds[-1]}: {narrow.element} takes vectors of f16 or bf16"
    return None


def _merged_source(op: Op) -> str | None:
    """The type that canonicalisation casts straight to a float of at most 8 bits."""
    target, maker = op.results[0].type, op.operands[0].op
    while maker and maker.name in ("xegpu.convert_layout", "vector.shape_cast", "arith.truncf"):
        maker = maker.operands[0].op
    if maker is None or target.bits > 8 or not maker.operands:
        return None
    source = maker.operands[0].type
    resized = maker.name == "arith.extf" and target.bits != source.bits <= 8
    return source.element if resized or maker.name in ("arith.sitofp", "arith.uitofp") else None


def cast_fault(op: Op, count: int) -> str | None:
    """Why an op does not lower on tiles that give each lane `count` elements."""
    kinds = [value.type for value in (*op.operands, *op.results)]
    if op.name not in _CASTS or count == _CAST_ELEMENTS or not any(map(_is_narrow, kinds)):
        return None
    return (
        f"{op.name} from {kinds[0].element} to {kinds[-1].element} lowers only with "
        f"{_CAST_ELEMENTS} elements a lane, and gets {count}"
    )

"""The casts that a compiler merges into one that it cannot lower."""

from xeplan.models.kernel import Op, Value
from xeplan.models.types import Type

# The floats that a compiler only converts, to and from f16 and bf16. Both hold them exactly.
NARROW_FLOATS = ("f8E5M2", "f8E4M3FN", "f4E2M1FN")
SCALE = "f8E8M0FNU"
_FROM_INTEGERS = ("arith.sitofp", "arith.uitofp")
# Lowering leaves nothing of these between two casts, or merges them too.
_PASSING = (
    *("arith.extf", "arith.truncf", "xegpu.convert_layout", "vector.shape_cast"),
    *("vector.transpose", "vector.broadcast", "vector.extract", "vector.extract_strided_slice"),
)


def is_narrow_float(kind: Type) -> bool:
    """Whether it is a float that LLVM has no type for."""
    return kind.element.startswith("f") and kind.bits < 16


def merges_with_a_cast(op: Op) -> bool:
    """Whether it truncates to a narrow float what was cast from an integer or from another one.

    `truncf(sitofp(n))` is canonicalised to one `sitofp`, and `truncf(extf(x))` to one cast.
    """
    if op.name != "arith.truncf" or not is_narrow_float(op.results[0].type):
        return False
    value: Value = op.operands[0]
    if is_narrow_float(value.type):
        return False
    while value.op and value.op.name in _PASSING and not is_narrow_float(value.type):
        value = value.op.operands[0]
    if is_narrow_float(value.type):
        return value.type.bits != op.results[0].type.bits
    return value.op is not None and value.op.name in _FROM_INTEGERS

"""Fold the ops that ignore a computed tile, so that the ops which made it are seen to be dead.

%x = math.absi %w
%y = arith.muli %x, %zeros    =>    xegpu.store_nd %zeros, ...
xegpu.store_nd %y, ...

LLVM 24 folds them as it splits a workgroup's tiles, and then stops at what is left without a user.
"""

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.request import Setting
from xeplan.planner.transforms.expansion import Expansion, identity, is_float
from xeplan.planner.transforms.rewriter import Rewriter

# The integer beside which the other operand of an op or a reduction counts for nothing.
_ABSORBING = {
    **dict.fromkeys(("arith.muli", "arith.andi", "arith.minui", "mul", "and", "minui"), 0),
    **dict.fromkeys(("arith.ori", "arith.maxui", "or", "maxui"), -1),
}
# These give 0 if their first operand is.
_KEEPING_ZERO = (
    "arith.shli",
    "arith.shr",
    "arith.divsi",
    "arith.divui",
    "arith.remsi",
    "arith.remui",
)
_CANCELLING = ("arith.subi", "arith.xori")

# The integer in every element of a value, where that is known.
_Splats = dict[Value, int]


def without_ignored_tiles(kernel: Kernel, setting: Setting) -> Kernel:
    if setting.level != "workgroup" or not setting.compiler.propagates_layouts:
        return kernel
    rewriter, splats = Rewriter(kernel), _Splats()
    for op in kernel.ops:
        if len(op.results) != 1 or (op.parent and op.parent.name == "vector.mask"):
            continue
        [result] = op.results
        kept = _kept(op, splats)
        cancels = op.name in _CANCELLING and op.operands[0] is op.operands[1]
        number = 0 if cancels else splats.get(kept) if kept else _splat(op, splats)
        if number is not None:
            splats[result] = number
        if not (kept or cancels) or not result.type.is_vector or kernel.is_pinned(op):
            continue
        if ignored := [x for x in op.operands if x is not kept and _is_computed(x)]:
            ops = Expansion(rewriter, op)
            zero = identity("add", result.type.element)
            message = f"`{result}` does not depend on `{ignored[0]}`, so `{op.name}` is folded"
            ops.finish(kept or ops.constant(zero, result.type), message, "unused")
    return rewriter.finish()


def _splat(op: Op, splats: _Splats) -> int | None:
    if op.name == "vector.broadcast":
        return splats.get(op.operands[0])
    if op.name != "arith.constant" or is_float(op.results[0].type.element):
        return None
    number: int | None = op.attrs.get("splat_value", op.results[0].constant)
    return number


def _kept(op: Op, splats: _Splats) -> Value | None:
    """The operand that the result equals, whatever the others hold."""
    if op.name == "arith.select":
        condition, chosen, other = op.operands
        if condition in splats:
            return chosen if splats[condition] else other
        return chosen if chosen is other else None
    if op.name.startswith(_KEEPING_ZERO) and splats.get(op.operands[0]) == 0:
        return op.operands[0]
    reduces = op.name == "vector.multi_reduction"
    absorbing = _ABSORBING.get(op.attrs["kind"] if reduces else op.name)
    if absorbing is not None:
        for value in op.operands[1:] if reduces else op.operands:
            if value in splats and (splats[value] - absorbing) % 2**value.type.bits == 0:
                return value
    return None


def _is_computed(value: Value) -> bool:
    """From other tiles. What is loaded keeps its layout, and a constant needs none."""
    op = value.op
    if op is None or not value.type.is_vector:
        return False
    return bool(op.regions) or any(operand.type.is_vector for operand in op.operands)

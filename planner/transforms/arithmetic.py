"""Write the elementwise ops that a compiler cannot lower with others that give the same bits.

%y = math.clampf %x to [%low, %high]    =>    %m = arith.minimumf %x, %high
                                              %y = arith.maximumf %m, %low

Each function shows its own rewrite. Only the error function is approximated.
"""

from collections.abc import Callable
from functools import partial

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.request import Setting
from xeplan.planner.analysis.casts import NARROW_FLOATS, SCALE, merges_with_a_cast
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.transforms.error_function import error_function
from xeplan.planner.transforms.expansion import FRACTION_BITS, Expansion, infinity
from xeplan.planner.transforms.rewriter import Rewriter

# Gives the value that stands for the op's result, and what it is made of; or None if it cannot.
Recipe = Callable[[Expansion, Op], tuple[Value, str] | None]


def with_lowerable_arithmetic(kernel: Kernel, setting: Setting) -> Kernel:
    rewriter, compiler = Rewriter(kernel), setting.compiler
    for op in kernel.ops:
        if kernel.is_pinned(op) or not op.results:
            continue
        lowered_by_lanes = op.results[0].type.is_vector and not compiler.warp_distribution
        recipe = _ON_VECTORS.get(op.name) if lowered_by_lanes else None
        if op.name in compiler.unlowered_ops:
            recipe = _MISSING.get(op.name)
        lead = f"{compiler.title} does not lower this `{op.name}`, so it becomes"
        if recipe and (found := recipe(ops := Expansion(rewriter, op), op)):
            ops.finish(found[0], f"{lead} {found[1]}", "arithmetic")
        elif lowered_by_lanes and op.name in _TWO_RESULTS:
            ops = Expansion(rewriter, op)
            if texts := _each_result(ops, op):
                ops.finish_each(texts, f"{lead} one op for each result", "arithmetic")
    return rewriter.finish()


def _fma(ops: Expansion, op: Op) -> tuple[Value, str]:
    """vector.fma %a, %b, %c  =>  math.fma %a, %b, %c"""
    return ops.apply("math.fma", *op.operands), "`math.fma`"


def _clamp(ops: Expansion, op: Op) -> tuple[Value, str]:
    """math.clampf %x to [%low, %high]  =>  maximumf(minimumf(%x, %high), %low)"""
    value, low, high = op.operands
    below = ops.apply("arith.minimumf", value, high)
    return ops.apply("arith.maximumf", below, low), "a minimum and a maximum"


def _classify(ops: Expansion, op: Op) -> tuple[Value, str] | None:
    """math.isinf %x  =>  |%x| == inf;  math.isnormal %x  =>  least normal <= |%x| < inf"""
    kind = op.operands[0].type
    if kind.element not in FRACTION_BITS:
        return None
    size, most = ops.apply("math.absf", op.operands[0]), ops.constant(infinity(kind.element), kind)
    if op.name == "math.isinf":
        return ops.compare("oeq", size, most), "a comparison with infinity"
    least = ops.constant(hex(2 ** FRACTION_BITS[kind.element]), kind)
    bounds = ops.compare("oge", size, least), ops.compare("olt", size, most)
    return ops.apply("arith.andi", *bounds), "two comparisons"


def _convert(ops: Expansion, op: Op) -> tuple[Value, str] | None:
    """arith.convertf %x : f16 to bf16  =>  truncf(extf(%x : f16 to f32) : f32 to bf16)"""
    source, target = op.operands[0], op.results[0].type.element
    if {source.type.element, target} != {"f16", "bf16"} or _has_rounding_mode(op):
        return None
    return ops.cast("arith.truncf", ops.widen(source, "f32"), target), "two casts, by way of f32"


def _select(ops: Expansion, op: Op) -> tuple[Value, str] | None:
    """arith.select %flag, %a, %b  =>  arith.select (vector.broadcast %flag), %a, %b"""
    condition, a, b = op.operands
    if condition.type.is_vector:
        return None
    return ops.select(ops.broadcast(condition, a.type.shape), a, b), "a select by a vector"


def _extend(ops: Expansion, op: Op) -> tuple[Value, str] | None:
    """arith.extf %x : f8 to f32  =>  extf(extf(%x : f8 to f16) : f16 to f32)"""
    source, target = op.operands[0], op.results[0].type.element
    if source.type.element not in NARROW_FLOATS or target not in ("f32", "f64"):
        return None
    return ops.widen(source, target), "two casts, by way of f16"


def _truncate(ops: Expansion, op: Op) -> tuple[Value, str] | None:
    """arith.truncf %x : f32 to f8  =>  truncf(%x rounded to odd in bf16 : bf16 to f8)

    arith.truncf (sitofp %n) : f16 to f8  =>  truncf(copysign(%x, %x) : f16 to f8)
    """
    source, target = op.operands[0], op.results[0].type.element
    if source.type.element == "f32" and target in NARROW_FLOATS and not _has_rounding_mode(op):
        return _rounded_once(ops, source, target), "a cast by way of bf16 that rounds only once"
    if merges_with_a_cast(op):
        # LLVM proper removes it again, once the cast is lowered.
        same = ops.apply("math.copysign", source, source)
        return ops.cast("arith.truncf", same, target), "a cast that is not merged with the last"
    return None


def _rounded_once(ops: Expansion, source: Value, target: str) -> Value:
    """Rounding to nearest twice would move values that lie just beside a tie.

    So the first step drops the low bits, and sets the last one that it keeps if any was set.
    """
    bits = ops.cast("arith.bitcast", source, "i32")
    low_half = ops.constant(0xFFFF, bits.type)
    carry = ops.apply("arith.addi", ops.apply("arith.andi", bits, low_half), low_half)
    odd = ops.apply("arith.shrui", ops.apply("arith.ori", bits, carry), ops.constant(16, bits.type))
    half = ops.cast("arith.bitcast", ops.cast("arith.trunci", odd, "i16"), "bf16")
    return ops.cast("arith.truncf", half, target)


def _scaled(ops: Expansion, op: Op) -> tuple[Value, str] | None:
    """arith.scaling_extf %x, %s  =>  extf(%x) * extf(%s), and a quotient for `scaling_truncf`

    In f32, where a power of two changes no digits. So only the last cast rounds.
    """
    (source, scale), target = op.operands, op.results[0].type.element
    extends = op.name == "arith.scaling_extf"
    narrow, wide = (source.type.element, target) if extends else (target, source.type.element)
    if narrow not in NARROW_FLOATS or wide not in ("f16", "bf16", "f32"):
        return None
    if scale.type.element != SCALE and scale.type.element not in FRACTION_BITS:
        return None
    if (wide != "f32" and scale.type.bits <= 16) or _has_rounding_mode(op):
        return None
    factor = ops.widen(ops.broadcast(_as_scale(ops, scale), source.type.shape), "f32")
    if extends:
        product = ops.apply("arith.mulf", ops.widen(source, "f32"), factor)
        return ops.cast("arith.truncf", product, target), "casts and a product"
    quotient = ops.apply("arith.divf", ops.widen(source, "f32"), factor)
    return _rounded_once(ops, quotient, target), "a quotient and casts"


def _as_scale(ops: Expansion, scale: Value) -> Value:
    if scale.type.element == SCALE:
        return scale
    return ops.cast("arith.truncf", ops.apply("math.copysign", scale, scale), SCALE)


def _has_rounding_mode(op: Op) -> bool:
    words = {token.text for token in syntax_of(op).head if token.kind == "w"}
    return "roundingmode" in op.attrs or not words <= {"fastmath", "to_nearest_even"}


def _power(ops: Expansion, op: Op) -> tuple[Value, str] | None:
    """math.fpowi %x, %n  =>  math.powf %x, sitofp(%n), if the float type holds %n exactly"""
    base, exponent = op.operands
    most = 2 ** (exponent.type.bits - 1)
    if exponent.op and "splat_value" in exponent.op.attrs:
        most = abs(exponent.op.attrs["splat_value"])
    if most > 2 ** (FRACTION_BITS.get(base.type.element, -1) + 1):
        return None
    as_float = ops.cast("arith.sitofp", exponent, base.type.element)
    return ops.apply("math.powf", base, as_float), "`math.powf`"


def _each_result(ops: Expansion, op: Op) -> list[str]:
    """%s, %c = math.sincos %x  =>  %s = math.sin %x;  %c = math.cos %x"""
    a, kind = op.operands[0], op.operands[0].type
    if op.name == "math.sincos":
        return [f"math.sin {a} : {kind}", f"math.cos {a} : {kind}"]
    b = op.operands[1]
    if op.name == "arith.subui_extended":
        return [f"arith.subi {a}, {b} : {kind}", f"arith.cmpi ult, {a}, {b} : {kind}"]
    if op.name == "arith.addui_extended":
        total = ops.apply("arith.addi", a, b)
        return [f"arith.addi {a}, {b} : {kind}", f"arith.cmpi ult, {total}, {a} : {kind}"]
    if kind.element == "i64":
        return [f"arith.muli {a}, {b} : {kind}", _high_word(ops, a, b)]
    if kind.bits not in (8, 16, 32):
        return []
    extend = "arith.extsi" if op.name == "arith.mulsi_extended" else "arith.extui"
    wide = ops.apply("arith.muli", *(ops.cast(extend, x, f"i{2 * kind.bits}") for x in (a, b)))
    high = ops.apply("arith.shrui", wide, ops.constant(kind.bits, wide.type))
    return [f"arith.trunci {half} : {wide.type} to {kind}" for half in (wide, high)]


def _high_word(ops: Expansion, a: Value, b: Value) -> str:
    """Of a product of 128 bits, by long multiplication in digits of 32."""
    shift = "arith.shrsi" if ops.op.name == "arith.mulsi_extended" else "arith.shrui"
    width, mask = ops.constant(32, a.type), ops.constant(2**32 - 1, a.type)
    add, times = partial(ops.apply, "arith.addi"), partial(ops.apply, "arith.muli")
    a_low, b_low = (ops.apply("arith.andi", x, mask) for x in (a, b))
    a_high, b_high = (ops.apply(shift, x, width) for x in (a, b))
    first = add(times(a_high, b_low), ops.apply("arith.shrui", times(a_low, b_low), width))
    second = add(times(a_low, b_high), ops.apply("arith.andi", first, mask))
    carries = add(ops.apply(shift, first, width), ops.apply(shift, second, width))
    return f"arith.addi {times(a_high, b_high)}, {carries} : {a.type}"


# For the ops that a compiler's record lists as unlowered.
_MISSING: dict[str, Recipe] = {
    "vector.fma": _fma,
    "math.clampf": _clamp,
    "math.isinf": _classify,
    "math.isnormal": _classify,
    "arith.convertf": _convert,
    "math.erf": error_function,
    "math.erfc": error_function,
}
_ON_VECTORS: dict[str, Recipe] = {
    "arith.select": _select,
    "arith.extf": _extend,
    "arith.truncf": _truncate,
    "arith.scaling_extf": _scaled,
    "arith.scaling_truncf": _scaled,
    "math.fpowi": _power,
}
_TWO_RESULTS = (
    *("math.sincos", "arith.addui_extended", "arith.subui_extended"),
    *("arith.mulsi_extended", "arith.mului_extended"),
)

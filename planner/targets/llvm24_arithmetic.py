"""The products and elementwise ops that LLVM 24 does not lower, or lowers only at one size."""

from __future__ import annotations

from xeplan.models.claims import Total
from xeplan.models.compilers import Compiler
from xeplan.models.kernel import Kernel, Op, is_elementwise
from xeplan.planner.analysis.casts import NARROW_FLOATS, SCALE, is_narrow_float, merges_with_a_cast
from xeplan.planner.rules.base import Rule, Site
from xeplan.planner.targets.base import Limits

# `xevm.extf` and `xevm.truncf` are the only conversions of 8-bit and 4-bit floats.
_NARROW_CASTS = ("arith.extf", "arith.truncf", "arith.scaling_extf", "arith.scaling_truncf")
_NARROW_CAST_ELEMENTS = 16
_IN_OTHER_OPS = {
    "math.erf": "compute it in f32, and let xeplan rewrite it",
    "math.erfc": "compute it in f32, and let xeplan rewrite it",
    "math.cbrt": "write it as copysign(powf(absf(x), 1/3), x)",
    "math.acosh": "write it as log(x + sqrt(x * x - 1))",
    "math.asinh": "write it as copysign(log(absf(x) + sqrt(x * x + 1)), x)",
    "math.atanh": "write it as (log1p(x) - log1p(-x)) / 2",
    "math.ipowi": "write it with arith.muli",
    "math.clampf": "write it as arith.maximumf and arith.minimumf",
    "math.isinf": "compare math.absf of the value with infinity",
    "vector.fma": "write it as math.fma",
}


def facts(op: Op, kernel: Kernel, compiler: Compiler) -> dict[str, object]:
    if not is_elementwise(op.name) or not op.results:
        return {}
    if not op.results[0].type.is_vector and not any(map(kernel.uses, op.results)):
        return {}
    if refusal := unlowered(op, compiler):
        return {"unlowered": refusal}
    if op.name in _NARROW_CASTS and _narrow(op) and not compiler.narrow_casts_of_any_length:
        return {"narrow_cast": True}
    return {}


def _narrow(op: Op) -> str | None:
    elements = (value.type.element for value in (*op.operands, *op.results))
    return next((element for element in elements if element in NARROW_FLOATS), None)


def unlowered(op: Op, compiler: Compiler) -> tuple[str, str] | None:
    """What the compiler cannot lower of an elementwise op, and what to write instead."""
    on_vectors = op.results[0].type.is_vector
    if op.name in compiler.unlowered_ops:
        return "{op}", _IN_OTHER_OPS.get(op.name, "write it with other arith and math ops")
    if on_vectors and len(op.results) > 1:
        return "{op} on vectors, as it has two results", "compute each result with its own op"
    if on_vectors and op.name == "math.fpowi":
        return "{op} on vectors", "convert the exponent with arith.sitofp, and use math.powf"
    if on_vectors and op.name == "arith.select" and not op.operands[0].type.is_vector:
        return "{op} of vectors by a scalar", "turn the condition into a vector with a broadcast"
    kinds = [value.type for value in (*op.operands, *op.results) if is_narrow_float(value.type)]
    if not kinds or op.name in ("arith.bitcast", "arith.select"):
        return None
    return _unlowered_on_narrow_floats(op, [kind.element for kind in kinds])


def _unlowered_on_narrow_floats(op: Op, elements: list[str]) -> tuple[str, str] | None:
    if op.name in ("arith.sitofp", "arith.uitofp"):
        return f"{{op}} to {elements[0]}", "convert to f32 first, and truncate that"
    if op.name not in _NARROW_CASTS:
        wider = "f32" if elements[0] == SCALE else "f16"
        return f"arithmetic on {elements[0]}", f"extend the operands to {wider} first"
    if unknown := set(elements) - {*NARROW_FLOATS, SCALE}:
        return f"casts of {min(unknown)}", f"use one of {', '.join(NARROW_FLOATS)}"
    if merges_with_a_cast(op):
        return (
            f"the cast to {elements[0]} into which it merges {{op}} and the cast before that",
            "pass the operand through `math.copysign %x, %x`, which changes no bit",
        )
    narrow = _narrow(op)
    if narrow is None:
        return None
    if not op.results[0].type.is_vector:
        return f"{{op}} of a scalar {narrow}", "convert it as part of a vector"
    wide = {value.type.element for value in (*op.operands, *op.results)} - {narrow}
    if len(op.operands) > 1:
        wide.discard(SCALE)
    if not wide <= {"f16", "bf16"}:
        return f"{{op}} between {narrow} and {min(wide)}", "go by way of f16 or bf16"
    return None


def _elementwise(site: Site, rule: Rule) -> None:
    title = site.mode.setting.compiler.title
    if refusal := site.attr("unlowered"):
        what, advice = refusal
        rule.refuse("target.no_pattern", f"{title} does not lower {what}", advice=advice)
    elif site.attr("narrow_cast"):
        rule.require(
            "target.narrow_cast",
            f"{title} converts 8-bit and 4-bit floats only {_NARROW_CAST_ELEMENTS} at a time, "
            "so each lane needs that many of a tile of {0}",
            Total(quantity="fragment", values=(_NARROW_CAST_ELEMENTS,)),
            advice="give each subgroup a multiple of 16 rows",
        )


def _product(site: Site, rule: Rule) -> None:
    compiler = site.mode.setting.compiler
    if "f" not in site.results[0].element and not compiler.integer_dpas:
        rule.refuse(
            "target.integer_dpas",
            f"the chip has an integer {{op}}, but {compiler.title} cannot lower it to XeVM",
            advice="convert both operands to f16 with arith.sitofp and accumulate in f32, "
            "which is exact up to 2^24",
        )


def _scaled_product(site: Site, rule: Rule) -> None:
    compiler = site.mode.setting.compiler
    if not compiler.dpas_mx:
        rule.refuse(
            "target.dpas_mx",
            f"{compiler.title} does not lower {{op}}",
            advice="widen both factors to bf16, multiply them by their scales, and use xegpu.dpas",
        )


LIMITS: Limits = [
    (("elementwise", "scalar"), _elementwise),
    (("xegpu.dpas",), _product),
    (("xegpu.dpas_mx",), _scaled_product),
]

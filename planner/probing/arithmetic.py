"""The kernel that shows which `arith` and `math` ops a pipeline lowers."""

from __future__ import annotations

from collections.abc import Iterable

from xeplan.models.types import vector
from xeplan.planner.probing.sample import Sample, SampleTile, layout


def _named(dialect: str, names: str, form: str, element: str) -> dict[str, tuple[str, str]]:
    return {f"{dialect}.{name}": (form, element) for name in names.split()}


_UNARY = (
    "absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log "
    "log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc"
)
_BINARY = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"
_ON_INTEGERS = (
    "addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori shli "
    "shrsi shrui maxsi maxui minsi minui"
)

# What follows each op's name, and the element type of its result. `x`, `y` and `z` are floats of
# the type `F`, `i` and `j` integers of the type `I`, and `R` is the type of the result.
OPS = {
    **_named("math", _UNARY, "{x} : {F}", "f32"),
    **_named("math", "atan2 copysign powf", "{x}, {y} : {F}", "f32"),
    **_named("math", "isfinite isinf isnan isnormal", "{x} : {F}", "i1"),
    **_named("math", "absi ctlz cttz ctpop", "{i} : {I}", "i32"),
    **_named("math", "ipowi", "{i}, {j} : {I}", "i32"),
    **_named("math", "clampf", "{x} to [{y}, {z}] : {F}", "f32"),
    **_named("math", "fma", "{x}, {y}, {z} : {F}", "f32"),
    **_named("vector", "fma", "{x}, {y}, {z} : {F}", "f32"),
    **_named("arith", "negf flush_denormals", "{x} : {F}", "f32"),
    **_named("arith", _BINARY, "{x}, {y} : {F}", "f32"),
    **_named("arith", _ON_INTEGERS, "{i}, {j} : {I}", "i32"),
    **_named("arith", "cmpf", "olt, {x}, {y} : {F}", "i1"),
    **_named("arith", "cmpi", "slt, {i}, {j} : {I}", "i1"),
    **_named("arith", "select", "{flags}, {x}, {y} : {FLAGS}, {F}", "f32"),
    **_named("arith", "fptosi fptoui bitcast", "{x} : {F} to {R}", "i32"),
    **_named("arith", "sitofp uitofp", "{i} : {I} to {R}", "f32"),
    **_named("arith", "extsi extui", "{i} : {I} to {R}", "i64"),
    **_named("arith", "trunci", "{i} : {I} to {R}", "i16"),
    **_named("arith", "index_cast index_castui", "{at} : {AT} to {R}", "i32"),
    **_named("arith", "truncf", "{x} : {F} to {R}", "f16"),
    **_named("arith", "extf", "{half} : {HALF} to {R}", "f32"),
    **_named("arith", "convertf", "{half} : {HALF} to {R}", "bf16"),
}


def with_ops(names: Iterable[str]) -> Sample:
    """Each result is stored, so that no op is dropped as dead."""
    k, held = Sample(), layout(lanes=[16])
    elements = {"x": "f32", "y": "f32", "z": "f32", "i": "i32", "j": "i32", "half": "f16"}
    given = {name: k.gather(vector((16,), element), held) for name, element in elements.items()}
    x, y = given["x"], given["y"]
    flags, at = vector((16,), "i1"), vector((16,), "index")
    words = {name: tile.name for name, tile in given.items()}
    words |= {"flags": k.value(f"arith.cmpf ogt, {x.name}, {y.name} : {x.type}")}
    words |= {"at": k.positions((16,)), "AT": str(at), "FLAGS": str(flags)}
    words |= {"F": str(x.type), "I": str(given["i"].type), "HALF": str(given["half"].type)}
    k.scatter(x)
    for name in names:
        form, element = OPS[name]
        kind = vector((16,), element)
        result = k.op(f"{name} {form.format(R=kind, **words)}", kind, held)
        k.scatter(_chosen_by(k, result, x, y) if element == "i1" else result)
    return k


def _chosen_by(k: Sample, flags: SampleTile, x: SampleTile, y: SampleTile) -> SampleTile:
    text = f"arith.select {flags.name}, {x.name}, {y.name} : {flags.type}, {x.type}"
    return k.op(text, x.type, x.layout)

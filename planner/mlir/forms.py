"""The custom syntax of each op that xeplan understands, for both compilers.

A form is a pattern over token kinds (see `tokens`) for what stands between the op's name and
its types, and a statement of which listed type belongs to which operand and result.
"""

from dataclasses import dataclass, replace
from typing import Literal

from xeplan.models.types import Type

INDEX, _BOOLEAN = Type("scalar", "index"), Type("scalar", "i1")
Results = Literal[
    "none", "first", "last", "all", "mask", "index", "boolean", "pair", "extended", "outer"
]

_ATTRS = r"<?\{?"
_LIST = r"(%(,%)*)?"
_FLAGS = r"(w<?)*\{?"
_KEYWORDS = r"(w=\[,?)*\{?"
_ROUNDING = "to_nearest_even downward upward toward_zero to_nearest_away"


@dataclass(frozen=True)
class OpForm:
    head: str
    # For each leading operand, which listed type it has (`-` for none, `l` for the last).
    # `*` stands for all the operands that remain, which take the types in order.
    operands: str = ""
    # How many types are listed, besides those that `*` takes.
    types: tuple[int, ...] = (1,)
    results: Results = "last"
    # The keywords that the head may hold; None for any.
    words: str | None = ""

    def type_counts(self, operands: int) -> tuple[int, ...]:
        if "*" not in self.operands:
            return self.types
        taken = operands - self.operands.index("*")
        return tuple(taken + count for count in self.types)

    def operand_types(self, types: list[Type], operands: int) -> dict[int, Type]:
        fixed, star, _ = self.operands.partition("*")
        found = {at: types[-1 if c == "l" else int(c)] for at, c in enumerate(fixed) if c != "-"}
        if star:
            found |= zip(range(len(fixed), operands), types, strict=False)
        return found

    def result_types(self, types: list[Type]) -> list[Type]:
        match self.results:
            case "none":
                return []
            case "index":
                return [INDEX]
            case "boolean":
                return [_BOOLEAN]
            case "first":
                return types[:1]
            case "all":
                return types
            case "outer":
                return [Type("vector", types[0].element, types[0].shape + types[1].shape)]
            case "mask":
                return [replace(types[0], element="i1")]
            case "pair":
                return types[-1:] * 2
            case "extended":
                return [types[0], replace(types[0], element=types[-1].element)]
        return types[-1:] or [_BOOLEAN]  # `true` and `false` need no type


def _family(dialect: str, names: str, form: OpForm) -> dict[str, OpForm]:
    return {f"{dialect}.{name}": form for name in names.split()}


_ARITH = f"fastmath overflow exact nneg {_ROUNDING}"
_UNARY = OpForm("%" + _FLAGS, "0", words=_ARITH)
_BINARY = OpForm("%,%" + _FLAGS, "00", words=_ARITH)
_TERNARY = OpForm("%,%,%" + _FLAGS, "000", words=_ARITH)
_CAST = OpForm("%" + _FLAGS, "0", (2,), words=_ARITH)
_RESHAPE = OpForm(r"%\{?", "0", (2,))
_TERMINATOR = OpForm(r"\{?" + _LIST, "*", (0,), "none")
_ID = OpForm(r"(wn)?\{?", results="index", words="upper_bound")

FORMS = {
    **_family("arith", "negf flush_denormals", _UNARY),
    **_family(
        "arith",
        "addf addi andi ceildivsi ceildivui divf divsi divui floordivsi maximumf maxnumf maxsi "
        "maxui minimumf minnumf minsi minui mulf muli ori remf remsi remui shli shrsi shrui subf "
        "subi xori",
        _BINARY,
    ),
    **_family(
        "arith",
        "bitcast convertf extf extsi extui fptosi fptoui index_cast index_castui sitofp truncf "
        "trunci uitofp",
        _CAST,
    ),
    **_family("arith", "scaling_extf scaling_truncf", replace(_BINARY, operands="*")),
    **_family("arith", "addui_extended subui_extended", OpForm(r"%,%\{?", "00", (2,), "extended")),
    **_family("arith", "mulsi_extended mului_extended", replace(_BINARY, results="pair")),
    **_family("arith", "cmpi cmpf", OpForm("[ws],%,%" + _FLAGS, "00", results="mask", words=None)),
    "arith.constant": OpForm(
        r"\{?(-?n|w<?)\{?", types=(0, 1), words="true false dense dense_resource"
    ),
    "arith.select": OpForm(r"%,%,%\{?", "-ll", (1, 2)),
    **_family(
        "math",
        "absf absi acos acosh asin asinh atan atanh cbrt ceil cos cosh ctlz ctpop cttz erf erfc "
        "exp exp2 expm1 floor log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh "
        "trunc",
        _UNARY,
    ),
    **_family("math", "atan2 copysign ipowi powf", _BINARY),
    **_family("math", "isnan isinf isfinite isnormal", replace(_UNARY, results="mask")),
    "math.clampf": OpForm(r"%w\[" + _FLAGS, "000", words="to fastmath"),
    "math.fma": _TERNARY,
    "math.fpowi": replace(_BINARY, operands="01", types=(2,), results="first"),
    "math.sincos": replace(_UNARY, results="pair"),
    **_family(
        "index",
        "add and ceildivs ceildivu divs divu floordivs maxs maxu mins minu mul or rems remu shl "
        "shrs shru sub xor",
        OpForm(r"%,%\{?", types=(0,), results="index"),
    ),
    **_family("index", "casts castu", _RESHAPE),
    "index.cmp": OpForm(r"w\(\{?", types=(0,), results="boolean", words=None),
    "index.constant": OpForm(r"\{?n\{?", types=(0,), results="index"),
    **_family(
        "affine", "apply min max", OpForm(r"(#|w<)\(?\[?\{?", "", (0,), "index", "affine_map")
    ),
    **_family(
        "gpu",
        "block_id thread_id global_id block_dim grid_dim",
        OpForm(r"w(wn)?\{?", types=(0,), results="index", words="x y z upper_bound"),
    ),
    **_family("gpu", "subgroup_id num_subgroups subgroup_size", _ID),
    "gpu.lane_id": replace(_ID, types=(0,)),
    "gpu.barrier": OpForm(r"(w[\[(<])*\{?", "", (0,), "none", "memfence scope named"),
    "gpu.return": _TERMINATOR,
    "func.return": _TERMINATOR,
    "scf.yield": _TERMINATOR,
    "scf.condition": OpForm(r"\(\{?" + _LIST, "-*", (0,), "none"),
    **_family("vector", "bitcast broadcast shape_cast", _RESHAPE),
    "ub.poison": OpForm(r"<?\{?"),
    "vector.constant_mask": OpForm(r"\[\{?"),
    "vector.contract": OpForm(r"[#{]%,%,%\{?", "012", (3,)),
    "vector.create_mask": OpForm(_LIST + r"\{?"),
    "vector.deinterleave": replace(_RESHAPE, results="pair"),
    "vector.extract": OpForm(r"%\[\{?", "1", (2,), "first"),
    "vector.extract_strided_slice": OpForm(
        "%" + _KEYWORDS, "0", (2,), words="offsets sizes strides"
    ),
    "vector.from_elements": OpForm(_LIST + r"\{?"),
    "vector.fma": _TERNARY,
    "vector.insert": OpForm(r"%,%\[\{?", "01", (2,)),
    "vector.insert_strided_slice": OpForm("%,%" + _KEYWORDS, "01", (2,), words="offsets strides"),
    "vector.interleave": OpForm(r"%,%\{?", "00", (2,)),
    "vector.multi_reduction": OpForm(r"#?<,%,%\{?\[\{?", "01", (2,)),
    "vector.outerproduct": OpForm(r"%,%(,%)?\{?", "01", (2,), "outer"),
    "vector.reduction": OpForm(r"#?<,%(,%)?(w<)?\{?", "0", (2,), words="fastmath"),
    "vector.scan": OpForm(r"#?<,%,%(,?w=[nw])*\{?", "01", (2,), "all", None),
    "vector.shuffle": OpForm(r"%,%\[\{?", "01", (2,)),
    "vector.to_elements": OpForm(r"%\{?", "0"),
    "vector.splat": OpForm(r"%\{?"),
    "vector.transfer_read": OpForm(r"%\[,%(,%)?" + _ATTRS, "0", (2,)),
    "vector.transfer_write": OpForm(r"%,%\[(,%)?" + _ATTRS, "01", (2,), "none"),
    "vector.load": OpForm(r"%\[" + _ATTRS, "0", (2,)),
    "vector.store": OpForm(r"%,%\[" + _ATTRS, "10", (2,), "none"),
    "vector.maskedload": OpForm(r"%\[,%,%" + _ATTRS, "0", (4,)),
    "vector.maskedstore": OpForm(r"%\[,%,%" + _ATTRS, "0", (3,), "none"),
    "vector.gather": OpForm(r"%\[\[,%,%" + _ATTRS, "0", (5,)),
    "vector.scatter": OpForm(r"%\[\[,%,%" + _ATTRS, "0", (4,), "none"),
    "vector.step": OpForm(r"\{?"),
    "vector.transpose": OpForm(r"%,\[\{?", "0", (2,)),
    "vector.yield": _TERMINATOR,
    "xegpu.atomic_rmw": OpForm(r"[ws]%,%,%" + _ATTRS, "*", words=None),
    "xegpu.convert_layout": OpForm("%" + _ATTRS, "0"),
    "xegpu.create_mem_desc": OpForm("%" + _ATTRS, "*"),
    "xegpu.create_nd_tdesc": OpForm(r"%\[?(,(w:)?\[)*" + _ATTRS, "0", (2,), words="shape strides"),
    "xegpu.dpas": OpForm(r"%,%(,%)?" + _ATTRS, "*"),
    "xegpu.dpas_mx": OpForm(r"%,%(,%)?(w=%){0,2}" + _ATTRS, "*", words="scale_a scale_b"),
    "xegpu.fence": OpForm(r"w=w,w=w\{?", "", (0,), "none", None),
    "xegpu.load": OpForm(r"%\[,%" + _ATTRS, "*"),
    "xegpu.load_matrix": OpForm(r"%\[" + _ATTRS, "*"),
    "xegpu.load_nd": OpForm(r"%\[?" + _ATTRS, "0", (2,)),
    "xegpu.prefetch": OpForm(r"%\[" + _ATTRS, "*", (0,), "none"),
    "xegpu.prefetch_nd": OpForm(r"%\[?" + _ATTRS, "0", (1,), "none"),
    "xegpu.store": OpForm(r"%,%\[,%" + _ATTRS, "*", (0,), "none"),
    "xegpu.store_matrix": OpForm(r"%,%\[" + _ATTRS, "*", (0,), "none"),
    "xegpu.store_nd": OpForm(r"%,%\[?" + _ATTRS, "01", (2,), "none"),
}

_TYPES = r"(\(|[w!]<?)"
# Ops with regions: the pattern of all that follows the name, and the keywords that it may hold.
STRUCTURED = {
    "scf.for": (
        rf"w?%=%w%w%(w\(>{_TYPES})?(:[w!])?\{{\{{?",
        "unsigned to step iter_args",
    ),
    "scf.if": (rf"%(>{_TYPES})?\{{(w\{{)?\{{?", "else"),
    "vector.mask": (rf"%(,%)?\{{\{{?:{_TYPES}(>{_TYPES})?", ""),
    "scf.while": (rf"\(?:\(>{_TYPES}\{{w\{{(w\{{)?", "do attributes"),
}
FUNCTION = (
    rf"w?@\((>{_TYPES})?(w[({{]?)*\{{",
    "public private nested workgroup kernel attributes",
)
GENERIC = rf"\(<?\(?\{{?:\(>{_TYPES}"

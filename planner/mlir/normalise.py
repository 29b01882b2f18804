"""Give an op the same attributes whichever form it was written in (see `models.kernel`)."""

import operator
import re
from collections.abc import Callable
from itertools import pairwise

from xeplan.models.kernel import VECTOR_ACCESSES, Op, Value
from xeplan.models.types import Type
from xeplan.planner.mlir.addressing import DYNAMIC_INDEX, mixed, read_addressing, static_part
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.products import KINDS, PRODUCTS, read_product
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import Token, integer, kinds
from xeplan.planner.mlir.vector_memory import read_vector_access

_BOOLEANS = {"true": 1, "false": 0}
_ROLES = ("a", "b", "acc", "a_scale", "b_scale")
# The attribute that a generic form uses for mixed indices, and the operands that precede them.
_INDEXED = {
    "xegpu.load_nd": ("offsets", "const_offsets", 1),
    "xegpu.prefetch_nd": ("offsets", "const_offsets", 1),
    "xegpu.load_matrix": ("offsets", "const_offsets", 1),
    "xegpu.store_nd": ("offsets", "const_offsets", 2),
    "xegpu.store_matrix": ("offsets", "const_offsets", 2),
    "vector.extract": ("position", "static_position", 1),
    "vector.insert": ("position", "static_position", 2),
}
_LISTED = {
    "vector.transpose": "permutation",
    "vector.shuffle": "mask",
    "vector.multi_reduction": "reduction_dims",
}
# By the op's name, less its dialect and signedness: operands are folded only if not negative.
_FOLDS: dict[str, Callable[[int, int], int | None]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: a // b if b else None,
    "floordiv": lambda a, b: a // b if b else None,
    "ceildiv": lambda a, b: -(-a // b) if b else None,
    "rem": lambda a, b: a % b if b else None,
    "shl": lambda a, b: a << b if b < 63 else None,
    "shr": operator.rshift,
    "min": min,
    "max": max,
}
_FOLDED = re.compile(rf"(?:arith|index)\.({'|'.join(_FOLDS)})[su]?i?")
_CASTS = ("arith.index_cast", "arith.index_castui", "index.casts", "index.castu")


def normalise(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    """Fill in `op.attrs` and constant results. Returns what is wrong, if anything."""
    lists = [item for item in syntax.head if item.kind == "["]
    for word, flags in pairwise(syntax.head):
        if word.text == "fastmath" and flags.kind == "<":
            op.attrs["fastmath"] = f"#arith.fastmath<{''.join(t.text for t in flags.items)}>"
    if op.name in _INDEXED:
        return _indices(op, lists)
    if op.name in VECTOR_ACCESSES:
        return read_vector_access(op, syntax, scope)
    if op.name in PRODUCTS:
        return read_product(op, syntax, scope)
    if op.name in _LISTED and lists:
        op.attrs[_LISTED[op.name]] = scope.integers(lists[-1:], lists[-1])
    if op.name.endswith("reduction") and op.name.startswith("vector."):
        kind = next((item for item in syntax.head if item.kind == "<"), None)
        spelled = "".join(t.text for t in kind.items) if kind else str(op.attrs.get("kind"))
        op.attrs["kind"] = spelled.rpartition("<")[2].rstrip(">").strip()
        if op.attrs["kind"] not in KINDS:
            return "expected a kind of reduction, such as `<add>`"
        op.attrs.setdefault("reduction_dims", (0,))
    elif op.name in ("vector.extract_strided_slice", "vector.insert_strided_slice"):
        _slice(op, syntax, scope)
    elif op.name in ("xegpu.dpas", "xegpu.dpas_mx"):
        _roles(op, syntax)
    elif op.name in ("arith.constant", "index.constant") and op.results:
        return _constant(op, syntax, scope)
    elif op.name == "vector.constant_mask" and op.results:
        _mask(op, syntax, scope)
    elif op.name == "scf.for":
        bounds = [value.constant for value in op.operands[:3]]
        if _may_pass_the_sign_bit(op, syntax):
            return "xeplan reads its bounds as signed, so give them a wider type"
        op.attrs["trip_count"] = None
        match bounds:
            # A literal such as `200 : i8` is not the number that the loop reads.
            case [int(first), int(end), int(step)] if step > 0 and all(map(_fits, op.operands[:3])):
                op.attrs["trip_count"] = max(-((first - end) // step), 0)
    elif len(op.results) == 1 and not op.results[0].type.is_vector:
        op.results[0].constant = fold(op.name, [value.constant for value in op.operands])
    fault = read_addressing(op, syntax, scope)
    if op.name in ("arith.cmpi", "index.cmp") and op.results and not fault:
        op.results[0].constant = _compared(op)
    return fault


def _compared(op: Op) -> int | None:
    match [value.constant for value in op.operands]:
        case [int(a), int(b)] if min(a, b) >= 0 and op.operands[0].type.element != "i1":
            return int(getattr(operator, op.attrs["predicate"][-2:])(a, b))
    return None


def _may_pass_the_sign_bit(loop: Op, syntax: Syntax) -> bool:
    """Wide numbers that are known only at run time are taken to stay below it."""
    if "unsignedCmp" not in loop.attrs and syntax.statement.items[0].text != "unsigned":
        return False
    bounds = ((value.constant, value.type.bits or 64) for value in loop.operands[:3])
    return any(bits < 32 if n is None else n not in range(2 ** (bits - 1)) for n, bits in bounds)


def _fits(value: Value) -> bool:
    half = 2 ** ((value.type.bits or 64) - 1)
    return value.constant is not None and -half <= value.constant < half


def fold(name: str, operands: list[int | None]) -> int | None:
    """The value of scalar integer arithmetic on constants."""
    match operands:
        case [int(value)] if name in _CASTS:
            return value
        case [int(a), int(b)] if min(a, b) >= 0 and (found := _FOLDED.fullmatch(name)):
            folded = _FOLDS[found[1]](a, b)
            return folded if folded is not None and abs(folded) < 2**63 else None
    return None


def _indices(op: Op, lists: list[Token]) -> str | None:
    name, generic_name, leading = _INDEXED[op.name]
    static = static_part(lists[0]) if lists else op.attrs.pop(generic_name, ())
    dynamic = op.operands[leading:]
    if not isinstance(static, tuple) or None in static:
        return f"its {name} must be integers or values"
    if static.count(DYNAMIC_INDEX) != len(dynamic):
        return f"its {name} do not match its operands"
    op.attrs[name] = mixed(static, iter(dynamic))
    return None


def _slice(op: Op, syntax: Syntax, scope: Scope) -> None:
    for at, item in enumerate(syntax.head):
        if item.kind == "w":
            op.attrs[item.text] = scope.integers(syntax.head[at + 2 : at + 3], item)
    shape = op.results[0].type.shape if op.results else ()
    for name, rest in (("offsets", [0] * len(shape)), ("sizes", shape)):
        if op.name.startswith("vector.extract") and isinstance(op.attrs.get(name), tuple):
            op.attrs[name] += tuple(rest[len(op.attrs[name]) :])


def _mask(op: Op, syntax: Syntax, scope: Scope) -> None:
    head = syntax.head[:1]
    sizes = scope.integers(head, head[0]) if head else op.attrs.get("mask_dim_sizes")
    op.attrs["mask_dim_sizes"] = sizes
    if isinstance(sizes, tuple) and (0 in sizes or sizes == op.results[0].type.shape):
        op.attrs["literal"] = "false" if 0 in sizes else "true"


def _roles(op: Op, syntax: Syntax) -> None:
    segments = op.attrs.get("operandSegmentSizes")
    scales = [f"{item.text[-1]}_scale" for item in syntax.head if item.kind == "w"]
    if isinstance(segments, tuple):
        op.attrs["roles"] = tuple(role for role, n in zip(_ROLES, segments, strict=False) if n)
    else:
        op.attrs["roles"] = (*_ROLES[: len(op.operands) - len(scales)], *scales)


def _constant(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    written = [item for item in syntax.head if item.kind != "{"]
    written = written or scope.resolve(scope.entries(syntax.statement).get("value", []))
    result = op.results[0]
    if not written:
        return "it has no value"
    dense = kinds(written[:2]) == "w<" and written[0].text.startswith("dense")
    if not result.type.is_vector:
        if result.type.kind == "scalar" and dense and result.type.bits:
            return "`dense<...>` needs a vector type"
        op.attrs["literal"] = written[0].text
        result.constant = _BOOLEANS.get(written[0].text, integer(written[0]))
        return None
    if not dense:
        return "a vector constant needs `dense<...>`"
    op.attrs["splat"] = False
    if written[0].text != "dense":  # the data is elsewhere
        return None
    texts = [leaf for leaf in written[1].leaves() if leaf.kind in "nws"]
    numbers = _blob(texts[0].text, result.type) if kinds(texts) == "s" else [*map(_number, texts)]
    if None in numbers or len(numbers) not in (1, result.type.size):
        return f"expected one number, or {result.type.size}"
    op.attrs["splat"] = len(set(numbers)) == 1
    # As scalar constants would write them. A blob holds the bits, which hexadecimal keeps.
    literals = [leaf.text for leaf in texts]
    if kinds(texts) == "s":
        literals = [hex(int(number or 0) % 2**result.type.bits) for number in numbers]
    if op.attrs["splat"]:
        op.attrs["literal"] = literals[0]
    else:
        op.attrs["literals"] = tuple(literals)
    if "i" not in result.type.element[:2]:
        return None
    if not all(isinstance(number, int) for number in numbers):
        return "expected integers"
    if op.attrs["splat"]:
        op.attrs["splat_value"] = numbers[0]
    else:
        op.attrs["elements"] = tuple(numbers)
    return None


def _number(token: Token) -> float | None:
    if token.kind == "n" and "." in token.text:
        return float(token.text)
    return _BOOLEANS.get(token.text, integer(token))


def _blob(string: str, kind: Type) -> list[float | None]:
    """The elements of `dense<"0x...">`, as which MLIR prints large constants."""
    try:
        data = bytes.fromhex(string.strip('"').removeprefix("0x"))
    except ValueError:
        return []
    if kind.bits == 1 and len(data) == -(-kind.size // 8):
        return [data[at // 8] >> at % 8 & 1 for at in range(kind.size)]
    width = -(-kind.bits // 8)
    if len(data) not in (width, width * kind.size):
        return []
    parts = (data[at : at + width] for at in range(0, len(data), width))
    return [int.from_bytes(part, "little", signed=True) for part in parts]

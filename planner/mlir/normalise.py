"""Give an op the same attributes whichever form it was written in (see `models.kernel`)."""

import operator
import re
from collections.abc import Callable

from xeplan.models.kernel import Op, Value
from xeplan.planner.mlir.attributes import Scope, integer
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import Token, kinds, split

_DYNAMIC_INDEX = -(2**63)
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
_LISTED = {"vector.transpose": "permutation", "vector.multi_reduction": "reduction_dims"}
FOLDS: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divui": operator.floordiv,
    "divsi": operator.floordiv,
    "remui": operator.mod,
}


def normalise(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    """Fill in `op.attrs` and constant results. Returns what is wrong, if anything."""
    lists = [item for item in syntax.head if item.kind == "["]
    if op.name in _INDEXED:
        return _indices(op, lists)
    if op.name in _LISTED and lists:
        op.attrs[_LISTED[op.name]] = scope.integers(lists[-1:], lists[-1])
    if op.name.endswith("reduction") and op.name.startswith("vector."):
        kind = next((item for item in syntax.head if item.kind == "<"), None)
        spelled = scope.source.of([kind]) if kind else str(op.attrs.get("kind"))
        op.attrs["kind"] = spelled.rpartition("<")[2].strip("> ")
        op.attrs.setdefault("reduction_dims", (0,))
    elif op.name in ("vector.extract_strided_slice", "vector.insert_strided_slice"):
        _slice(op, syntax, scope)
    elif op.name in ("xegpu.dpas", "xegpu.dpas_mx"):
        _roles(op, syntax)
    elif op.name == "arith.constant" and op.results:
        return _constant(op, syntax, scope)
    elif op.name == "scf.for":
        bounds = [value.constant for value in op.operands[:3]]
        op.attrs["trip_count"] = None
        match bounds:
            case [int(first), int(end), int(step)] if step > 0:
                op.attrs["trip_count"] = max(-((first - end) // step), 0)
    elif op.name.startswith("arith.") and op.results and not op.results[0].type.is_vector:
        op.results[0].constant = fold(op.name, [value.constant for value in op.operands])
    return None


def fold(name: str, operands: list[int | None]) -> int | None:
    """The value of scalar integer arithmetic on constants."""
    short = name.removeprefix("arith.")
    match operands:
        case [int(value)] if short.startswith("index_cast"):
            return value
        case [int(a), int(b)] if short in FOLDS and a >= 0 and b >= short.startswith(("d", "r")):
            value = FOLDS[short](a, b)
            return value if abs(value) < 2**63 else None
    return None


def _indices(op: Op, lists: list[Token]) -> str | None:
    name, generic_name, leading = _INDEXED[op.name]
    if lists:
        parts = split(lists[0].items)
        static = tuple(
            _DYNAMIC_INDEX if kinds(part) == "%" else integer(part[0]) if len(part) == 1 else None
            for part in parts
        )
    else:
        static = op.attrs.pop(generic_name, ())
    dynamic = op.operands[leading:]
    if not isinstance(static, tuple) or None in static:
        return f"its {name} must be integers or values"
    if static.count(_DYNAMIC_INDEX) != len(dynamic):
        return f"its {name} do not match its operands"
    values = iter(dynamic)
    mixed: list[int | Value | None] = [next(values) if x == _DYNAMIC_INDEX else x for x in static]
    op.attrs[name] = tuple(mixed)
    return None


def _slice(op: Op, syntax: Syntax, scope: Scope) -> None:
    for at, item in enumerate(syntax.head):
        if item.kind == "w":
            op.attrs[item.text] = scope.integers(syntax.head[at + 2 : at + 3], item)
    shape = op.results[0].type.shape if op.results else ()
    for name, rest in (("offsets", [0] * len(shape)), ("sizes", shape)):
        if op.name.startswith("vector.extract") and isinstance(op.attrs.get(name), tuple):
            op.attrs[name] += tuple(rest[len(op.attrs[name]) :])


def _roles(op: Op, syntax: Syntax) -> None:
    segments = op.attrs.get("operandSegmentSizes")
    scales = [f"{item.text[-1]}_scale" for item in syntax.head if item.kind == "w"]
    if isinstance(segments, tuple):
        op.attrs["roles"] = tuple(role for role, n in zip(_ROLES, segments, strict=False) if n)
    else:
        op.attrs["roles"] = (*_ROLES[: len(op.operands) - len(scales)], *scales)


def _constant(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    written = [item for item in syntax.head if item.kind != "{"]
    for group in (syntax.properties and syntax.properties.items[0], syntax.dictionary):
        if group and not written:
            written = scope.parameters(group).get("value", [])
    if not written:
        return "it has no value"
    if not op.results[0].type.is_vector:
        op.results[0].constant = {"true": 1, "false": 0}.get(written[0].text, integer(written[0]))
        return None
    if kinds(written[:2]) != "w<" or not written[0].text.startswith("dense"):
        return "a vector constant needs `dense<...>`"
    numbers = [leaf for leaf in written[1].leaves() if leaf.kind in "nws"]
    op.attrs["splat"] = written[0].text == "dense" and len({leaf.text for leaf in numbers}) == 1
    if kinds(numbers) == "s":
        blob = re.sub(r'^"0x|"$', "", numbers[0].text)
        op.attrs["splat"] = len(blob) * 4 <= max(op.results[0].type.bits, 8)
    elements = tuple(integer(leaf) for leaf in numbers)
    if not op.attrs["splat"] and None not in elements:
        op.attrs["elements"] = elements
    return None

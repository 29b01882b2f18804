"""The attributes of the ops that compute addresses: views, descriptors, maps, ids and tests."""

import re
from collections.abc import Iterator

from xeplan.models.kernel import Mixed, Op, Operand, Value
from xeplan.planner.mlir.affine import affine_map
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import Token, integer, kinds, split

DYNAMIC_INDEX = -(2**63)
# In the order of the numbers that stand for them in generic form.
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_IDS = ("block_id", "thread_id", "global_id", "block_dim", "grid_dim")
_WINDOW = {"offsets": "static_offsets", "sizes": "static_sizes", "strides": "static_strides"}
# Each op's lists of integers and values, with the attributes that hold them in generic form.
_LISTS = {
    "memref.subview": _WINDOW,
    "memref.reinterpret_cast": _WINDOW,
    "memref.expand_shape": {"sizes": "static_output_shape"},
    "xegpu.create_nd_tdesc": {
        "offsets": "const_offsets",
        "sizes": "const_shape",
        "strides": "const_strides",
    },
}


def read_addressing(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    """Fill in `op.attrs` as `models.kernel` lists them. Returns what is wrong, if anything."""
    dialect, _, name = op.name.partition(".")
    if op.name in ("arith.cmpi", "index.cmp"):
        return _predicate(op, syntax)
    if op.name in ("affine.apply", "affine.min", "affine.max"):
        return _map(op, syntax, scope)
    if op.name == "gpu.barrier":
        _fences(op, syntax)
    if dialect == "gpu" and name in _IDS:
        return _dimension(op, syntax)
    if op.name in _LISTS and (fault := _lists(op, syntax, scope)):
        return fault
    if dialect != "memref":
        return None
    if name in ("alloc", "alloca", "assume_alignment"):
        _alignment(op, syntax, scope)
    elif name in ("collapse_shape", "expand_shape"):
        return _reassociation(op, syntax, scope)
    elif name == "transpose":
        return _permutation(op, syntax, scope)
    return None


def mixed(static: object, values: Iterator[Value]) -> Mixed | None:
    """Integers, with the next of `values` in each dynamic place. None if they do not fit."""
    if not isinstance(static, tuple):
        return None
    found = [next(values, None) if x == DYNAMIC_INDEX else x for x in static]
    known = tuple(x for x in found if x is not None)
    return known if len(known) == len(found) else None


def static_part(group: Token) -> tuple[int | None, ...]:
    """A list of integers and values, as the generic form would hold it."""
    return tuple(
        DYNAMIC_INDEX if kinds(part) == "%" else integer(part[0]) if len(part) == 1 else None
        for part in split(group.items)
    )


def _written(syntax: Syntax) -> list[Token]:
    """What stands before the types of a custom form."""
    items = syntax.statement.body
    return syntax.head or items[: kinds(items).rfind(":")]


def _lists(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    names = _LISTS[op.name]
    static: dict[str, object] = {}
    if syntax.statement.generic:
        entries = scope.entries(syntax.statement)
        static = {name: scope.value(entries[key]) for name, key in names.items() if key in entries}
    else:
        items = _written(syntax)
        groups = [item for item in items if item.kind == "["]
        if op.name == "memref.expand_shape":
            static = dict(zip(names, map(static_part, groups[1:]), strict=False))
        else:
            skipped = op.name == "xegpu.create_nd_tdesc" and kinds(items[:2]) != "%["
            static = dict(zip([*names][skipped:], map(static_part, groups), strict=False))
    values = iter(op.operands[1:])
    for name in names:
        op.attrs[name] = mixed(static.get(name, ()), values)
        if op.attrs[name] is None:
            return f"its {name} must be integers or values, and match its operands"
    return "its operands do not match its lists" if next(values, None) else None


def _reassociation(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    written = scope.entries(syntax.statement).get("reassociation") or _written(syntax)[1:2]
    written = scope.resolve(written)
    if kinds(written) != "[":
        return "expected its groups of dimensions, such as `[[0, 1], [2]]`"
    groups = split(written[0].items)
    op.attrs["reassociation"] = tuple(scope.integers(group, written[0]) for group in groups)
    return None


def _map_tokens(written: list[Token], scope: Scope) -> list[Token]:
    resolved = scope.resolve(written)
    return resolved[1].items if kinds(resolved) == "w<" else []


def _permutation(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    entry = scope.entries(syntax.statement).get("permutation")
    read = affine_map(_map_tokens(entry, scope) if entry else _written(syntax)[1:4])
    order = tuple(x.position if isinstance(x, Operand) else -1 for x in read[1]) if read else ()
    if read is None or sorted(order) != list(range(read[0])):
        return "expected a permutation, such as `(i, j) -> (j, i)`"
    op.attrs["permutation"] = order
    return None


def _map(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    written = syntax.head[: 1 if kinds(syntax.head[:1]) == "#" else 2]
    read = affine_map(_map_tokens(written or scope.entries(syntax.statement).get("map", []), scope))
    if read and read[0] != len(op.operands):
        return f"its map takes {read[0]} operand(s), and it has {len(op.operands)}"
    op.attrs["map"] = read[1] if read and read[1] else None
    return None


def _dimension(op: Op, syntax: Syntax) -> str | None:
    written = syntax.head[0].text if syntax.head else str(op.attrs.get("dimension"))
    found = re.search(r"\b[xyz]\b", written)
    if found is None:
        return "expected a dimension: `x`, `y` or `z`"
    op.attrs["dimension"] = "xyz".index(found[0])
    if kinds(syntax.head[1:3]) == "wn":
        op.attrs["upper_bound"] = integer(syntax.head[2])
    if not isinstance(op.attrs.get("upper_bound", 0), int):
        return "its `upper_bound` must be an integer"
    return None


def _fences(op: Op, syntax: Syntax) -> None:
    written = " ".join(leaf.text for item in syntax.statement.body for leaf in item.leaves())
    spaces = re.search(r"(?:memfence|address_spaces)(.*?)(?:scope|$)", written)
    if re.search(r"\b(subgroup|named)\b", written) or op.operands:
        op.attrs["fences"] = ()
    elif spaces:
        op.attrs["fences"] = tuple(re.findall(r"\b(?:global|workgroup)\b", spaces[1]))


def _predicate(op: Op, syntax: Syntax) -> str | None:
    written = (
        syntax.head[0].text if syntax.head else op.attrs.get("predicate", op.attrs.get("pred"))
    )
    if isinstance(written, int) and 0 <= written < len(_PREDICATES):
        written = _PREDICATES[written]
    words = [word for word in re.findall(r"\w+", str(written)) if word in _PREDICATES]
    if not words:
        return "expected a predicate, such as `slt`"
    op.attrs["predicate"] = words[0]
    return None


def _alignment(op: Op, syntax: Syntax, scope: Scope) -> None:
    written = scope.entries(syntax.statement).get("alignment")
    if written is None and op.name == "memref.assume_alignment":
        written = _written(syntax)[2:3]
    if written and isinstance(alignment := scope.value(written), int):
        op.attrs["alignment"] = alignment

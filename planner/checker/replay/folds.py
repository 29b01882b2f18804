"""What MLIR's folders make of an op. They see its operands' makers, unfolded."""

from typing import Literal

from xeplan.models.types import element_bits
from xeplan.planner.checker.replay.casts import restored
from xeplan.planner.checker.replay.graph import ELEMENTWISE, SPLAT, ReplayNode, ReplayTile

# The vector that takes the result's place, a new splat, or None if the op stays.
Folded = ReplayTile | Literal["splat"] | None

_DIVISIONS = ("divsi", "divui", "ceildivsi", "ceildivui", "floordivsi")
_REMAINDERS = ("remsi", "remui")
_SHIFTS = ("shli", "shrsi", "shrui")
_EXTREMA = ("minsi", "maxsi", "minui", "maxui")
_FLOAT_EXTREMA = ("minimumf", "maximumf", "minnumf", "maxnumf")
_COMMUTATIVE = ("addi", "muli", "andi", "ori", "xori", "addf", "mulf", *_EXTREMA, *_FLOAT_EXTREMA)
_CANCELLING = ("subi", "xori", "cmpi", "shrsi", "shrui", *_DIVISIONS, *_REMAINDERS)
_IDEMPOTENT = ("andi", "ori", *_EXTREMA, *_FLOAT_EXTREMA)
# The right operands with which an op gives its left one, and those that it gives themselves.
_NEUTRAL = {
    **dict.fromkeys(("addi", "subi", "ori", "xori", "maxui", "subf", *_SHIFTS), "0"),
    **dict.fromkeys(("muli", "mulf", "divf", *_DIVISIONS), "1"),
    **{"andi": "-1", "minui": "-1", "minsi": "most", "maxsi": "least", "addf": "-0"},
    **{"minimumf": "inf", "maximumf": "-inf"},
}
_ABSORBING = {
    **dict.fromkeys(("muli", "andi", "minui"), "0"),
    **{"maxui": "-1", "minsi": "least", "maxsi": "most"},
}


def folded(node: ReplayNode) -> Folded:
    name, operands = _name(node), node.operands
    if node.name != ELEMENTWISE:
        return restored(node)
    if name == "select" and len(operands) == 3:
        return _selected(*operands)
    if name == "negf" and (inner := _made_by(operands[0], name)):
        return inner[0]
    if len(operands) != 2:
        return None
    flags = node.op.attrs.get("fastmath", "")
    if name == "mulf" and ("<fast>" in flags or ("nnan" in flags and "nsz" in flags)):
        zero = next((x for x in reversed(operands) if _numbers(x) & {"0", "-0"}), None)
        return zero or _combined(name, *operands)
    return _combined(name, *operands)


def accumulated(reduction: ReplayNode, partial: ReplayTile, start: ReplayTile) -> Folded:
    """For the op that combines a subgroup's result with the accumulator."""
    kind = reduction.op.attrs["kind"]
    if kind in ("add", "mul", "and", "or", "xor"):
        kind += "f" if "f" in start.element else "i"
    return _combined(kind, partial, start)


def ignores_a_tile(node: ReplayNode) -> bool:
    """Whether it folds into something that does without a computed operand."""
    reduces = node.name == "vector.multi_reduction" and len(node.operands) == 2
    fold = accumulated(node, *node.operands) if reduces else folded(node)
    return bool(fold) and any(x is not fold and not _is_constant(x) for x in node.operands)


def _combined(name: str, left: ReplayTile, right: ReplayTile) -> Folded:
    if name in _COMMUTATIVE and _is_constant(left) and not _is_constant(right):
        left, right = right, left
    first, second = _numbers(left), _numbers(right)
    if _NEUTRAL.get(name) in second:
        return left
    if _ABSORBING.get(name) in second:
        return right
    if name in (*_DIVISIONS, *_SHIFTS) and ("0" in first or (name == "shrsi" and "-1" in first)):
        return left
    if name in _REMAINDERS and ("0" in first or "1" in second):
        return "splat"
    if (name == "ori" and "-1" in second) or (name in _CANCELLING and left is right):
        return "splat"
    if name in _IDEMPOTENT and left is right:
        return left
    found = _undone(name, left, right)
    return found or (_undone(name, right, left) if name in _COMMUTATIVE else None)


def _undone(name: str, left: ReplayTile, right: ReplayTile) -> Folded:
    """An op that takes back what the maker of an operand did."""
    if name == "addi":  # (a - b) + b
        inner = _made_by(left, "subi")
        return inner[0] if inner and inner[1] is right else None
    if name == "subi":  # (a + b) - b, and a - (a - b)
        inner = _made_by(right, "subi")
        return _beside(left, "addi", right) or (inner[1] if inner and inner[0] is left else None)
    other = _beside(left, "xori", right)
    if name in ("andi", "ori") and other and "-1" in _numbers(other):
        return "splat" if name == "andi" else other
    return other if name == "xori" else None


def _selected(condition: ReplayTile, one: ReplayTile, other: ReplayTile) -> Folded:
    if one is other or "1" in _numbers(condition):
        return one
    if "0" in _numbers(condition):
        return other
    if one.element == "i1" and "1" in _numbers(one) and "0" in _numbers(other):
        return condition
    if condition.maker and {*_made_by(condition, "cmpi")} == {one, other}:
        return {"eq": other, "ne": one}.get(condition.maker.op.attrs["predicate"])
    return None


def _name(node: ReplayNode) -> str:
    return node.op.name.removeprefix("arith.") if node.name == ELEMENTWISE else ""


def _made_by(tile: ReplayTile, name: str) -> list[ReplayTile]:
    """The operands of its maker, if that is such an op."""
    return tile.maker.operands if tile.maker and _name(tile.maker) == name else []


def _beside(tile: ReplayTile, name: str, operand: ReplayTile) -> ReplayTile | None:
    """The other operand of its maker, if that is such an op and takes `operand`."""
    pair = _made_by(tile, name)
    return pair[pair[0] is operand] if operand in pair else None


def _is_constant(tile: ReplayTile) -> bool:
    return tile.maker is not None and tile.maker.op.name == "arith.constant"


def _numbers(tile: ReplayTile) -> set[str]:
    """The names of the number that a splat holds. One of `i1` has several."""
    maker = tile.maker
    if maker is None or maker.name != SPLAT:
        return set()
    if (integer := maker.op.attrs.get("splat_value")) is not None:
        size = 2 ** (element_bits(tile.element) or 64)
        names = {"0": 0, "1": 1, "-1": -1}
        if tile.element != "index":
            names |= {"least": size // 2, "most": size // 2 - 1}
        return {name for name, number in names.items() if (integer - number) % size == 0}
    number = maker.identity
    return {repr(number).removesuffix(".0")} if isinstance(number, float) else set()

"""Affine maps, as expression trees over the positions of their dimensions and symbols."""

from __future__ import annotations

from collections import deque

from xeplan.models.kernel import Affine, AffineExpr, Operand
from xeplan.models.layout import Shape
from xeplan.models.types import DYNAMIC
from xeplan.planner.mlir.tokens import Token, integer, kinds, split

# A longer map is left unread, so that whoever walks a tree may recurse.
_MOST_TOKENS = 256


class _UnreadableError(Exception):
    pass


def affine_map(items: list[Token]) -> tuple[int, tuple[AffineExpr, ...]] | None:
    """From `(dims)[symbols] -> (results)`: the number of operands, and the results."""
    if kinds(items) not in ("(>(", "([>(") or len([*items[-1].leaves()]) > _MOST_TOKENS:
        return None
    names = [token.text for group in items[:-2] for token in group.items if token.kind == "w"]
    try:
        return len(names), tuple(_sum(part, names) for part in split(items[-1].items))
    except _UnreadableError:
        return None


def _sum(items: list[Token], names: list[str]) -> AffineExpr:
    rest = deque(items)
    total = _product(rest, names)
    while rest:
        # In `d0 -1` the sign is part of the number.
        sign = "+" if rest[0].kind == "n" and rest[0].text[0] == "-" else rest.popleft().text
        if sign not in ("+", "-"):
            raise _UnreadableError
        term = _product(rest, names)
        total = Affine("+", total, term if sign == "+" else Affine("*", term, -1))
    return total


def _product(rest: deque[Token], names: list[str]) -> AffineExpr:
    found = _factor(rest, names)
    while rest:
        match rest[0].text:
            case "*" | "floordiv" | "ceildiv" | "mod" as operator:
                rest.popleft()
                found = Affine(operator, found, _factor(rest, names))
            case _:
                break
    return found


def _factor(rest: deque[Token], names: list[str]) -> AffineExpr:
    if not rest:
        raise _UnreadableError
    token = rest.popleft()
    if token.kind == "(":
        return _sum(token.items, names)
    if token.kind == "-":
        return Affine("*", _factor(rest, names), -1)
    if token.text in names:
        return Operand(names.index(token.text))
    if (number := integer(token)) is None:
        raise _UnreadableError
    return number


def strided(items: list[Token]) -> tuple[Shape, int | None] | None:
    """The strides and the offset of a memref whose layout is this map, if it is such a sum."""
    read = affine_map(items)
    if read is None or len(read[1]) != 1:
        return None
    rank = len(split(items[0].items))
    terms = _terms(read[1][0], rank)
    if terms is None:
        return None
    strides = (terms.get(d, 0) for d in range(rank))
    return tuple(DYNAMIC if step is None else step for step in strides), terms.get(None, 0)


def _terms(expr: AffineExpr, rank: int) -> dict[int | None, int | None] | None:
    """Each dimension's factor, and under None the rest. A symbol makes a number None."""
    if isinstance(expr, int):
        return {None: expr}
    if isinstance(expr, Operand):
        return {expr.position: 1} if expr.position < rank else {None: None}
    left, right = _terms(expr.left, rank), _terms(expr.right, rank)
    if left is None or right is None:
        return None
    if expr.operator == "+":
        pairs = {key: (left.get(key, 0), right.get(key, 0)) for key in (*left, *right)}
        return {key: None if a is None or b is None else a + b for key, (a, b) in pairs.items()}
    if set(left) == {None}:
        left, right = right, left
    if expr.operator != "*" or set(right) != {None}:
        return None
    times = right[None]
    return {key: None if x is None or times is None else x * times for key, x in left.items()}

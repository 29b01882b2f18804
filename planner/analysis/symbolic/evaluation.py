"""Putting indices or numbers in the place of symbols."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xeplan.planner.analysis.symbolic import operators
from xeplan.planner.analysis.symbolic.index import Index, Symbol, bounded, coordinates

# Python's integers in an array, so that nothing overflows.
Numbers = NDArray[np.object_]
_FUNCTIONS = {
    "floordiv": operators.floordiv,
    "mod": operators.mod,
    "min": operators.minimum,
    "max": operators.maximum,
}


def substitute(index: Index, mapping: Mapping[Symbol, Index]) -> Index:
    """Each new index must lie within what is known of the symbol that it replaces."""
    total = index
    for monomial, coefficient in index.terms.items():
        factors = [_replaced(symbol, mapping) for symbol in monomial]
        if any(factors):
            term = Index(coefficient)
            for symbol, factor in zip(monomial, factors, strict=True):
                term *= factor or Index.of(symbol)
            total += term - Index(0, {monomial: coefficient})
    return index if total is index else bounded(total)


def _replaced(symbol: Symbol, mapping: Mapping[Symbol, Index]) -> Index | None:
    found = mapping.get(symbol)
    if found or not symbol.operands:
        return found
    operands = tuple(substitute(operand, mapping) for operand in symbol.operands)
    if all(new is old for new, old in zip(operands, symbol.operands, strict=True)):
        return None
    if symbol.kind in _FUNCTIONS:
        return _FUNCTIONS[symbol.kind](*operands)
    if symbol.kind in operators.BITWISE:
        return operators.bitwise(symbol.kind, *operands)
    if symbol.kind == "nonnegative":
        return operators.nonnegative(*operands)
    if symbol.kind == "pick":
        return operators.pick(operands[0], operands[1:])
    if symbol.kind == "table" and isinstance(symbol.key, tuple):
        return operators.table(symbol.key, *operands)
    return Index.of(Symbol(symbol.kind, symbol.key, symbol.known, operands))


def element_at(index: Index, shape: tuple[int, ...], place: Sequence[Index]) -> Index:
    """The element at `place` of a vector of this shape."""
    pairs = zip(coordinates(shape), place, strict=True)
    return substitute(index, {old.symbol: new for old, new in pairs if old.symbol})


def evaluate(index: Index, numbers: Mapping[Symbol, Numbers]) -> Numbers | None:
    """The index at many points at once; None if it has a symbol that `numbers` do not settle."""
    total: Any = np.array([index.constant], object)
    for monomial, coefficient in index.terms.items():
        term: Any = coefficient
        for symbol in monomial:
            factor = numbers[symbol] if symbol in numbers else _function(symbol, numbers)
            if factor is None:
                return None
            term = term * factor
        total = total + term
    return np.asarray(total, object)


def _function(symbol: Symbol, numbers: Mapping[Symbol, Numbers]) -> Any:
    if symbol.kind == "unknown" or not symbol.operands:
        return None
    operands: list[Any] = [evaluate(operand, numbers) for operand in symbol.operands]
    if any(operand is None for operand in operands):
        return None
    a, b = operands[0], operands[-1]
    match symbol.kind:
        case "floordiv" | "mod":
            b = np.where(b == 0, 1, b)  # such a point is undefined, so any number will do
            return a // b if symbol.kind == "floordiv" else a % b
        case "min" | "max":
            return np.minimum(a, b) if symbol.kind == "min" else np.maximum(a, b)
        case "nonnegative":
            return (a >= 0).astype(int).astype(object)
        case "pick":
            return sum(np.where(a == n, option, 0) for n, option in enumerate(operands[1:]))
        case "table":
            return np.take(np.array(symbol.key, object), a.astype(int), mode="wrap")
    return operators.BITWISE[symbol.kind](a, b)


def elements(index: Index, shape: tuple[int, ...]) -> Numbers | None:
    """A vector's elements, if they depend on nothing but their coordinates."""
    grids = zip(coordinates(shape), np.indices(shape, sparse=True), strict=True)
    found = evaluate(index, {c.symbol: grid.astype(object) for c, grid in grids if c.symbol})
    return None if found is None else np.broadcast_to(found, shape or 1)

"""Affine maps, and the ops of the affine dialect."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from xeplan.planner.toolchain.ir import DYNAMIC, IrOp, split_list
from xeplan.planner.toolchain.simulator.buffers import Index, LiveView, per_thread
from xeplan.planner.toolchain.simulator.elements import Array, uniform
from xeplan.planner.toolchain.simulator.machine import Handler, Machine
from xeplan.planner.toolchain.simulator.ops.control import loop

_MAP = re.compile(r"affine_map<\((.*?)\)(?:\[(.*?)\])? -> \((.*)\)>")
# From the loosest to the tightest.
_OPERATORS: tuple[dict[str, Callable[[Any, Any], Any]], ...] = (
    {"+": operator.add, "-": operator.sub},
    {
        "*": operator.mul,
        "floordiv": operator.floordiv,
        "ceildiv": lambda a, b: -(-a // b),
        "mod": operator.mod,
    },
)


def _parts(text: str) -> tuple[list[str], list[str]]:
    found = _MAP.search(text)
    if not found:
        raise ValueError(f"{text} is no affine map")
    return split_list(found[1]) + split_list(found[2] or ""), split_list(found[3])


def evaluate(text: str, operands: Sequence[Index]) -> list[Index]:
    names, results = _parts(text)
    values = dict(zip(names, operands, strict=True))
    return [_expression(re.findall(r"\w+|\S", result)[::-1], values) for result in results]


def dimensions(text: str) -> list[int | None]:
    """For a map that only picks dimensions, each one that it picks; None for a constant."""
    names, results = _parts(text)
    return [None if result == "0" else names.index(result) for result in results]


def _expression(tokens: list[str], values: dict[str, Index], level: int = 0) -> Any:
    """Takes its tokens off the end of the list."""
    if level < len(_OPERATORS):
        total = _expression(tokens, values, level + 1)
        while tokens and tokens[-1] in _OPERATORS[level]:
            total = _OPERATORS[level][tokens.pop()](total, _expression(tokens, values, level + 1))
        return total
    token = tokens.pop()
    if token == "-":
        return -_expression(tokens, values, level)
    if token == "(":
        inner = _expression(tokens, values)
        tokens.pop()
        return inner
    return values[token] if token in values else int(token)


def _folded(text: str, operands: Sequence[Index], combine: Callable[..., Any]) -> Array:
    return reduce(combine, map(per_thread, evaluate(text, operands)))


def _applied(combine: Callable[..., Any]) -> Handler:
    return lambda machine, op, *operands: _folded(op.attributes["map"], operands, combine)


def mixed(op: IrOp, key: str, dynamic: Any) -> list[Index]:
    """An array attribute whose dynamic entries come from the iterator `dynamic`."""
    return [next(dynamic) if number == DYNAMIC else number for number in op.ints(key)]


def _delinearize(machine: Machine, op: IrOp, index: Array, *dynamic: Array) -> list[Array]:
    basis, digits = mixed(op, "static_basis", iter(dynamic)), []
    for size in basis[::-1][: len(op.results) - 1]:
        index, digit = np.divmod(index, size)
        digits.append(digit)
    return [index, *digits[::-1]]


def _linearize(machine: Machine, op: IrOp, *operands: Array) -> Array:
    count = op.ints("operandSegmentSizes")[0]
    basis, total = mixed(op, "static_basis", iter(operands[count:])), operands[0]
    for digit, size in zip(operands[1:count], basis[len(basis) - count + 1 :], strict=True):
        total = total * size + digit
    return total


def _for(machine: Machine, op: IrOp, *operands: Any) -> list[Any]:
    lower, upper, _ = op.ints("operandSegmentSizes")
    start = _folded(op.attributes["lowerBoundMap"], operands[:lower], np.maximum)
    stop = _folded(op.attributes["upperBoundMap"], operands[lower : lower + upper], np.minimum)
    return loop(machine, op, start, stop, uniform(op.integer("step")), *operands[lower + upper :])


def _load(machine: Machine, op: IrOp, view: LiveView, *operands: Array) -> Any:
    at = evaluate(op.attributes["map"], operands)
    return machine.code.ops["memref.load"](machine, op, view, *at)


def _store(machine: Machine, op: IrOp, value: Array, view: LiveView, *operands: Array) -> None:
    at = evaluate(op.attributes["map"], operands)
    machine.code.ops["memref.store"](machine, op, value, view, *at)


OPS: dict[str, Handler] = {
    "affine.apply": _applied(np.add),
    "affine.min": _applied(np.minimum),
    "affine.max": _applied(np.maximum),
    "affine.delinearize_index": _delinearize,
    "affine.linearize_index": _linearize,
    "affine.for": _for,
    "affine.load": _load,
    "affine.store": _store,
}

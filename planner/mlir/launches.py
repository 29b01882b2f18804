"""Each `gpu.launch_func` of the host code, with the sizes that constants give it."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import prod

from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.normalise import fold
from xeplan.planner.mlir.statements import Statement, statements
from xeplan.planner.mlir.tokens import Token, integer, kinds, split, symbol_name

_LAUNCH = "gpu.launch_func"
_Constants = ChainMap[str, int | None]


@dataclass(frozen=True, eq=False)
class Launch:
    start: int
    line: int
    # The gpu.module and the kernel.
    target: tuple[str, ...]
    # Workgroups, and work-items in each, along x, y and z. None where that is no constant.
    grid: tuple[int | None, ...]
    block: tuple[int | None, ...]
    # The values that give `block`, and their type.
    operands: list[Token]
    type: str
    # The name of each argument.
    arguments: tuple[str, ...] = ()

    @property
    def threads(self) -> int | None:
        return prod(size or 0 for size in self.block) or None


def launches_in(scope: Scope, functions: list[Statement]) -> Iterator[Launch]:
    for function in functions:
        if scope.source.text.find(_LAUNCH, function.start, function.end) >= 0:
            yield from _walk(scope, function, ChainMap())


def _walk(scope: Scope, statement: Statement, constants: _Constants) -> Iterator[Launch]:
    if statement.op == _LAUNCH:
        yield _launch(scope, statement, constants)
    elif kinds(statement.results) == "%":
        constants[statement.results[0].text] = _value(scope, statement, constants)
    for region in statement.regions():
        inner = constants.new_child()
        for nested in statements(scope.source, region.items):
            yield from _walk(scope, nested, inner)


def _value(scope: Scope, statement: Statement, constants: _Constants) -> int | None:
    items = statement.items
    written = scope.entries(statement).get("value", []) if statement.generic else items
    if statement.op in ("arith.constant", "index.constant") and written:
        return integer(written[0])
    operands = items[0].items if statement.generic else items
    return fold(statement.op, [constants.get(t.text) for t in operands if t.kind == "%"])


def _launch(scope: Scope, statement: Statement, constants: _Constants) -> Launch:
    items = statement.body
    if statement.generic:
        entries = scope.entries(statement)
        symbols, segments = entries.get("kernel", []), entries.get("operandSegmentSizes")
        counts = scope.value(segments) if segments else None
        first = counts[0] if isinstance(counts, tuple) and counts else 0
        operands = [t for t in items[0].items if t.kind == "%"][first:]
        blocks, threads = operands[:3], operands[3:6]
        colon = kinds(items).rfind(":(")
        types = split(items[colon + 1].items)[first + 3 :] if colon >= 0 else []
        written = types[0] if types else []
        sizes = counts if isinstance(counts, tuple) else ()
        passed = operands[sum(sizes[1:11]) : sum(sizes[1:12])]
    else:
        symbols = items
        blocks, _ = _clause(items, "blocks")
        threads, written = _clause(items, "threads")
        lists = (group for word, group in pairwise(items) if word.text == "args")
        passed = [token for group in lists for token in group.items if token.kind == "%"]
    return Launch(
        start=statement.start,
        line=scope.source.place(statement.start)[0],
        target=tuple(symbol_name(t) for t in symbols if t.kind == "@")[-2:],
        grid=_sizes(blocks, constants),
        block=_sizes(threads, constants),
        operands=threads,
        type=scope.source.of(written) or "index",
        arguments=tuple(token.text for token in passed),
    )


def _clause(items: list[Token], word: str) -> tuple[list[Token], list[Token]]:
    """The values of `blocks in (...)` or `threads in (...)`, and the type after it, if any."""
    words = [item.text for item in items[:-2]]
    if word not in words:
        return [], []
    group, *rest = items[words.index(word) + 2 :]
    values = [token for token in group.items if token.kind == "%"]
    return values, rest[1:2] if kinds(rest[:1]) == ":" else []


def _sizes(values: list[Token], constants: _Constants) -> tuple[int | None, ...]:
    if len(values) != 3:
        return (None, None, None)
    return tuple(max(constants.get(value.text) or 0, 0) or None for value in values)

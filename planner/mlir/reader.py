"""Find the kernels in MLIR text, and what their surroundings say about them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from xeplan.models.errors import InputError
from xeplan.models.kernel import VECTOR_ACCESSES, Kernel, Op, symbol_of
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.calls import Calls
from xeplan.planner.mlir.decode import Decoder
from xeplan.planner.mlir.launches import Launch, launches_in
from xeplan.planner.mlir.statements import Statement, statements
from xeplan.planner.mlir.tokens import (
    Text,
    Token,
    check_size,
    kinds,
    symbol_name,
    tokenize,
)

_FUNCTIONS = ("gpu.func", "func.func")
_XEGPU = ("xegpu.",)
_ENTRY_POINT = ("kernel", "gpu.kernel", "known_block_size")
_LANE_LEVEL = (
    *("gpu.thread_id", "gpu.global_id", "gpu.lane_id", "gpu.shuffle", "gpu.subgroup_reduce"),
    *("xevm.", "nvvm.", "rocdl."),
)
# The default of `#xevm.target`, which MLIR leaves out when it prints.
_ELIDED_CHIP = "bmg"
_MODULES = ("module", "builtin.module", "gpu.module")


class Failure(NamedTuple):
    name: str
    error: InputError
    symbol: str


@dataclass(eq=False)
class Source:
    text: Text
    kernels: list[Kernel] = field(default_factory=list)
    # Kernels that could not be read. They do not stop the others.
    failures: list[Failure] = field(default_factory=list)
    # For each function with a body, whether it is a kernel, its `@module::@func`, and its place.
    functions: list[bool] = field(default_factory=list)
    symbols: list[str] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)
    sections: list[Scope] = field(default_factory=list)
    launches: dict[Kernel, list[Launch]] = field(default_factory=dict)


def read_source(text: str, file: str = "<text>", functions: list[bool] | None = None) -> Source:
    """Read every function that uses XeGPU. Raises InputError if the text is not MLIR.

    To read an edited file again, pass the original's `functions`.
    """
    if functions is None:
        check_size(text, file)
    source = Source(Text(text, file))
    for items in tokenize(source.text, limited=functions is None):
        _read_section(source, items, functions)
    if not source.kernels and not source.failures:
        message = (
            "no kernel here: no function uses an XeGPU op, and no `gpu.func ... kernel` moves "
            "whole tiles with the vector dialect"
        )
        raise InputError(message, file)
    return source


def _read_section(source: Source, items: list[Token], known: list[bool] | None) -> None:
    scope, ops = Scope(source.text), []
    for statement in statements(source.text, items, top_level=True):
        if statement.name.kind not in "#!":
            ops.append(statement)
        elif len(statement.items) < 2 or statement.op in scope.aliases:
            raise source.text.error(statement.start, f"`{statement.op}` needs one definition")
        else:
            scope.aliases[statement.op] = statement.items[1:]
    if not ops:
        return
    scope.start, decoder = ops[0].start, Decoder(scope)
    source.sections.append(scope)
    functions = list(_functions(scope, ops, None, []))
    calls = Calls(scope.source, ((m, _symbol(scope, f), f) for f, m, _ in functions if m))
    for function, module, launches in functions:
        # Host code may carry stray layout attributes, so those count only inside a gpu.module.
        marks = (*_XEGPU, "layout_result_") if module else _XEGPU
        if known:
            is_kernel = known[len(source.functions)]
        else:
            is_kernel = _mentions(function, marks) or bool(module and _moves_tiles(function))
        name = _symbol(scope, function)
        module_name = _symbol(scope, module) if module else None
        source.functions.append(is_kernel)
        source.symbols.append(symbol_of(module_name, name))
        source.spans.append((function.start, function.end))
        if not is_kernel:
            continue
        launched = [launch for launch in launches if launch.target == (module_name, name)]
        try:
            op = decoder.function(function)
            if module:
                calls.note(module, name, op)
            threads = _threads(op, {launch.threads for launch in launched}, source.text.file)
            grid = _sizes(op, "known_grid_size", [x.grid for x in launched], source.text.file)
            block = _sizes(op, "known_block_size", [x.block for x in launched], source.text.file)
            if twice := _passed_twice(op, launched):
                op.attrs["passed_twice"] = twice
            chip = _chip(scope, module)
            kernel = Kernel(name, source.text.file, op, chip, threads, grid, module_name, block)
        except InputError as error:
            source.failures.append(Failure(name, error, source.symbols[-1]))
            continue
        source.kernels.append(kernel)
        source.launches[kernel] = launched


def _known_size(function: Op, name: str, file: str) -> tuple[int, ...] | None:
    size = function.attrs.get(name, function.attrs.get(f"gpu.{name}"))
    if size is not None and (not isinstance(size, tuple) or len(size) != 3 or min(size) < 1):
        message = f"`{name}` must be `array<i32: X, Y, Z>`, all positive"
        raise InputError(message, file, function.line, function.column)
    return size


def _passed_twice(function: Op, launched: list[Launch]) -> tuple[tuple[int, int], ...]:
    """The positions of memrefs that some launch passes one value for."""
    types = [value.type for value in function.regions[0].arguments]
    found = set()
    for launch in launched:
        named = [*enumerate(zip(launch.arguments, types, strict=False))]
        memrefs = [(at, passed) for at, passed in named if passed[1].kind == "memref"]
        found |= {(a, b) for (a, x), (b, y) in itertools.combinations(memrefs, 2) if x == y}
    return tuple(sorted(found))


def _agreed(numbers: set[int | None]) -> int | None:
    return next(iter(numbers)) if len(numbers) == 1 else None


def _threads(function: Op, launched: set[int | None], file: str) -> int | None:
    size = _known_size(function, "known_block_size", file)
    return prod(size) if size else _agreed(launched)


def _sizes(
    function: Op, name: str, launched: list[tuple[int | None, ...]], file: str
) -> tuple[int | None, ...]:
    size = _known_size(function, name, file)
    return size or tuple(_agreed({sizes[d] for sizes in launched}) for d in range(3))


def _functions(
    scope: Scope, ops: list[Statement], module: Statement | None, launches: list[Launch]
) -> Iterator[tuple[Statement, Statement | None, list[Launch]]]:
    """Each function with a body, the `gpu.module` that holds it, and the launches beside that."""
    hosts = list(launches_in(scope, [op for op in ops if op.op not in _MODULES]))
    for op in ops:
        if op.op in _FUNCTIONS and op.regions():
            yield op, module, launches
        elif op.op in _MODULES:
            for region in op.regions():
                inner = statements(scope.source, region.items)
                yield from _functions(scope, inner, op if op.op == "gpu.module" else module, hosts)
        elif _mentions(op, _XEGPU):
            raise scope.source.error(op.start, "XeGPU ops must stand in a gpu.func or a func.func")


def _moves_tiles(function: Statement) -> bool:
    """Whether it is an entry point in the vector dialect, and its vectors are not each a lane's."""
    uses_vectors = _mentions(function, VECTOR_ACCESSES) and _mentions(function, _ENTRY_POINT)
    return uses_vectors and not _mentions(function, _LANE_LEVEL)


def _mentions(statement: Statement, prefixes: tuple[str, ...]) -> bool:
    """Whether a word, or the name of an op in generic form, starts with one of `prefixes`."""
    pending = [[statement.name, *statement.items]]
    while pending:
        items = pending.pop()
        for at, token in enumerate(items):
            if token.items:
                pending.append(token.items)
            elif token.text.lstrip('"').startswith(prefixes) and (
                token.kind == "w" or kinds(items[at + 1 : at + 2]) == "("
            ):
                return True
    return False


def _symbol(scope: Scope, statement: Statement) -> str:
    tokens = scope.entries(statement).get("sym_name", []) if statement.generic else statement.items
    kind = "s" if statement.generic else "@"
    return next((symbol_name(token) for token in tokens if token.kind == kind), "")


def _chip(scope: Scope, module: Statement | None) -> tuple[str, int, int] | None:
    if module is None:
        return None
    lists = scope.entries(module).get("targets", []) if module.generic else module.items
    tokens = [token for group in lists if group.kind == "[" for token in group.items]
    tokens = [part for token in tokens for part in scope.resolve([token])]
    for name, group in itertools.zip_longest(tokens, tokens[1:]):
        if name.text == "#xevm.target":
            chip = scope.parameters(group).get("chip") if group and group.kind == "<" else None
            if chip:
                return symbol_name(chip[0]), *scope.source.place(chip[0].start)
            return _ELIDED_CHIP, *scope.source.place(name.start)
    return None

"""Find the kernels in MLIR text, and what their surroundings say about them."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod

from xeplan.models.errors import InputError
from xeplan.models.kernel import Kernel, Op
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.decode import Decoder
from xeplan.planner.mlir.normalise import fold
from xeplan.planner.mlir.statements import Statement, statements
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import Text, Token, check_size, integer, kinds, printable, tokenize

_FUNCTIONS = ("gpu.func", "func.func")
_XEGPU = ("xegpu.",)
_MODULES = ("module", "builtin.module", "gpu.module")
# What a `gpu.launch_func` gives, where it is a constant: workgroups along x, y, z; and work-items.
Launch = tuple[tuple[int | None, ...], int | None]


@dataclass(eq=False)
class Section:
    """One `// -----` part of a file. Aliases do not reach beyond it."""

    scope: Scope
    # Where the first op starts. Only aliases defined before it are sure to be in scope.
    start: int


@dataclass(eq=False)
class Source:
    text: Text
    kernels: list[Kernel] = field(default_factory=list)
    # Kernels that could not be read, by name. They do not stop the others.
    failures: list[tuple[str, InputError]] = field(default_factory=list)
    # For each function with a body, whether it is a kernel.
    functions: list[bool] = field(default_factory=list)
    syntax: dict[Op, Syntax] = field(default_factory=dict)
    sections: dict[Kernel, Section] = field(default_factory=dict)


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
        raise InputError("no kernel here: no function uses an XeGPU op", file)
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
    section, decoder = Section(scope, ops[0].start), Decoder(scope, source.syntax)
    functions = list(_functions(scope, ops, None))
    launches: dict[tuple[str, ...], set[Launch]] = {}
    for function, _ in functions:
        if source.text.text.find("gpu.launch_func", function.start, function.end) >= 0:
            _find_launches(scope, function, ChainMap(), launches)
    for function, module in functions:
        # Host code may carry stray layout attributes, so those count only inside a gpu.module.
        marks = (*_XEGPU, "layout_result_") if module else _XEGPU
        is_kernel = known[len(source.functions)] if known else _mentions(function, marks)
        source.functions.append(is_kernel)
        if not is_kernel:
            continue
        name = _symbol(scope, function)
        module_name = _symbol(scope, module) if module else None
        launched = launches.get((module_name or "", name), set())
        try:
            op = decoder.function(function)
            threads = _threads(op, {threads for _, threads in launched}, source.text.file)
            grid = _grid(op, [grid for grid, _ in launched], source.text.file)
            chip = _chip(scope, module)
            kernel = Kernel(name, source.text.file, op, chip, threads, grid, module_name)
        except InputError as error:
            source.failures.append((name, error))
            continue
        source.kernels.append(kernel)
        source.sections[kernel] = section


def _known_size(function: Op, name: str, file: str) -> tuple[int, ...] | None:
    size = function.attrs.get(name, function.attrs.get(f"gpu.{name}"))
    if size is not None and (not isinstance(size, tuple) or len(size) != 3 or min(size) < 1):
        message = f"`{name}` must be `array<i32: X, Y, Z>`, all positive"
        raise InputError(message, file, function.line, function.column)
    return size


def _agreed(numbers: set[int | None]) -> int | None:
    return next(iter(numbers)) if len(numbers) == 1 else None


def _threads(function: Op, launched: set[int | None], file: str) -> int | None:
    size = _known_size(function, "known_block_size", file)
    return prod(size) if size else _agreed(launched)


def _grid(
    function: Op, launched: list[tuple[int | None, ...]], file: str
) -> tuple[int | None, ...]:
    size = _known_size(function, "known_grid_size", file)
    return size or tuple(_agreed({grid[d] for grid in launched}) for d in range(3))


def _functions(
    scope: Scope, ops: list[Statement], module: Statement | None
) -> Iterator[tuple[Statement, Statement | None]]:
    """Each function with a body, and the `gpu.module` that holds it."""
    for op in ops:
        if op.op in _FUNCTIONS and op.regions():
            yield op, module
        elif op.op in _MODULES:
            for region in op.regions():
                inner = statements(scope.source, region.items)
                yield from _functions(scope, inner, op if op.op == "gpu.module" else module)
        elif _mentions(op, _XEGPU):
            raise scope.source.error(op.start, "XeGPU ops must stand in a gpu.func or a func.func")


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


def _name(token: Token) -> str:
    return printable(token.text.lstrip("@").strip('"'))


def _symbol(scope: Scope, statement: Statement) -> str:
    tokens = scope.entries(statement).get("sym_name", []) if statement.generic else statement.items
    kind = "s" if statement.generic else "@"
    return next((_name(token) for token in tokens if token.kind == kind), "")


def _chip(scope: Scope, module: Statement | None) -> tuple[str, int, int] | None:
    if module is None:
        return None
    lists = scope.entries(module).get("targets", []) if module.generic else module.items
    tokens = [token for group in lists if group.kind == "[" for token in group.items]
    tokens = [part for token in tokens for part in scope.resolve([token])]
    for name, group in itertools.pairwise(tokens):
        if name.text == "#xevm.target" and (chip := scope.parameters(group).get("chip")):
            return _name(chip[0]), *scope.source.place(chip[0].start)
    return None


def _launch_sizes(items: list[Token], word: str) -> list[Token]:
    """The values of `blocks in (...)` or `threads in (...)`."""
    words = [item.text for item in items[:-2]]
    group = items[words.index(word) + 2].items if word in words else []
    return [token for token in group if token.kind == "%"][:3]


def _find_launches(
    scope: Scope,
    statement: Statement,
    constants: ChainMap[str, int | None],
    launches: dict[tuple[str, ...], set[Launch]],
) -> None:
    """Record the sizes of each `gpu.launch_func`, following constants in host code."""
    items = statement.items
    if statement.op == "gpu.launch_func":
        if statement.generic:
            entries = scope.entries(statement)
            symbols, segments = entries.get("kernel", []), entries.get("operandSegmentSizes")
            sizes = scope.value(segments) if segments else None
            first = sizes[0] if isinstance(sizes, tuple) and sizes else 0
            operands = [t for t in items[0].items if t.kind == "%"][first:]
            blocks, threads = operands[:3], operands[3:6]
        else:
            symbols = items
            blocks, threads = _launch_sizes(items, "blocks"), _launch_sizes(items, "threads")
        known = [constants.get(token.text) or 0 for token in threads]
        counts = [max(constants.get(token.text) or 0, 0) or None for token in blocks]
        grid = tuple(counts) if len(counts) == 3 else (None, None, None)
        target = tuple(_name(t) for t in symbols if t.kind == "@")[-2:]
        launches.setdefault(target, set()).add((grid, prod(known) or None if threads else None))
    elif kinds(statement.results) == "%":
        written = scope.entries(statement).get("value", []) if statement.generic else items
        operands = items[0].items if statement.generic else items
        if statement.op in ("arith.constant", "index.constant") and written:
            value = integer(written[0])
        else:
            value = fold(statement.op, [constants.get(t.text) for t in operands if t.kind == "%"])
        constants[statement.results[0].text] = value
    for region in statement.regions():
        inner = constants.new_child()
        for nested in statements(scope.source, region.items):
            _find_launches(scope, nested, inner, launches)

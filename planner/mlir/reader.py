"""Find the kernels in MLIR text, and what their surroundings say about them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod

from xeplan.models import limits
from xeplan.models.errors import InputError
from xeplan.models.kernel import Kernel, Op
from xeplan.planner.mlir.attributes import Scope, integer
from xeplan.planner.mlir.decode import Decoder
from xeplan.planner.mlir.normalise import fold
from xeplan.planner.mlir.statements import Statement, statements
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import Text, Token, kinds, tokenize

_FUNCTIONS = ("gpu.func", "func.func")
_XEGPU = ("xegpu.", '"xegpu.')
_MODULES = ("module", "builtin.module", "gpu.module")


@dataclass(eq=False)
class Section:
    """One `// -----` part of a file. Aliases do not reach beyond it."""

    scope: Scope
    # Where new aliases go: at the first op.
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
    if functions is None and len(text) > limits.FILE_BYTES:
        raise InputError(f"the file is larger than {limits.FILE_BYTES >> 20} MiB, the limit", file)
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
    launches: dict[tuple[str, ...], set[int | None]] = {}
    for function, _ in functions:
        if function.op != "gpu.func":
            _find_launches(scope, function, {}, launches)
    for function, module in functions:
        # Host code may carry stray layout attributes, so those count only inside a gpu.module.
        marks = (*_XEGPU, "layout_result_") if module else _XEGPU
        is_kernel = known[len(source.functions)] if known else _mentions(function, marks)
        source.functions.append(is_kernel)
        if not is_kernel:
            continue
        name = _symbol(scope, function)
        try:
            kernel = Kernel(
                name, source.text.file, decoder.function(function), _chip(scope, module)
            )
        except InputError as error:
            source.failures.append((name, error))
            continue
        size = kernel.function.attrs.get("known_block_size")
        size = size or kernel.function.attrs.get("gpu.known_block_size")
        launched = launches.get((_symbol(scope, module) if module else "", name), set())
        if isinstance(size, tuple):
            kernel.threads = prod(size)
        elif len(launched) == 1:
            (kernel.threads,) = launched
        source.kernels.append(kernel)
        source.sections[kernel] = section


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
    pending = [statement.name, *statement.items]
    while pending:
        token = pending.pop()
        if token.text.startswith(prefixes):
            return True
        pending += token.items
    return False


def _entries(scope: Scope, statement: Statement) -> dict[str, list[Token]]:
    """The attributes of an op in generic form, unparsed."""
    groups = [
        item.items[0] if item.kind == "<" and item.items else item for item in statement.items
    ]
    return {k: v for g in groups if g.kind == "{" for k, v in scope.parameters(g).items()}


def _symbol(scope: Scope, statement: Statement) -> str:
    tokens = (
        _entries(scope, statement).get("sym_name", []) if statement.generic else statement.items
    )
    kind = "s" if statement.generic else "@"
    return next((t.text.lstrip("@").strip('"') for t in tokens if t.kind == kind), "")


def _chip(scope: Scope, module: Statement | None) -> tuple[str, int, int] | None:
    if module is None:
        return None
    lists = _entries(scope, module).get("targets", []) if module.generic else module.items
    tokens = [token for group in lists if group.kind == "[" for token in group.items]
    tokens = [part for token in tokens for part in scope.resolve([token])]
    for name, group in itertools.pairwise(tokens):
        if name.text == "#xevm.target" and (chip := scope.parameters(group).get("chip")):
            return chip[0].text.strip('"'), *scope.source.place(chip[0].start)
    return None


def _find_launches(
    scope: Scope,
    statement: Statement,
    constants: dict[str, int | None],
    launches: dict[tuple[str, ...], set[int | None]],
) -> None:
    """Record the work-items of each `gpu.launch_func`, following constants in host code."""
    items = statement.items
    if statement.op == "gpu.launch_func":
        if statement.generic:
            entries = _entries(scope, statement)
            symbols, segments = entries.get("kernel", []), entries.get("operandSegmentSizes")
            sizes = scope.value(segments) if segments else None
            first = sizes[0] + 3 if isinstance(sizes, tuple) and sizes else 3
            threads = [t for t in items[0].items if t.kind == "%"][first : first + 3]
        else:
            symbols = items
            words = [item.text for item in items[:-2]]
            group = items[words.index("threads") + 2].items if "threads" in words else []
            threads = [token for token in group if token.kind == "%"]
        known = [constants.get(token.text) or 0 for token in threads]
        target = tuple(t.text.lstrip("@").strip('"') for t in symbols if t.kind == "@")[-2:]
        launches.setdefault(target, set()).add(prod(known) or None if threads else None)
    elif kinds(statement.results) == "%":
        written = _entries(scope, statement).get("value", []) if statement.generic else items
        operands = items[0].items if statement.generic else items
        if statement.op in ("arith.constant", "index.constant") and written:
            value = integer(written[0])
        else:
            value = fold(statement.op, [constants.get(t.text) for t in operands if t.kind == "%"])
        constants[statement.results[0].text] = value
    for region in statement.regions():
        inner = dict(constants)
        for nested in statements(scope.source, region.items):
            _find_launches(scope, nested, inner, launches)

"""A module as the text that xeplan reads, and the way back from that text to its ops."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import prod

from xeplan.models.errors import InputError
from xeplan.planner.api.modules.bindings import (
    Module,
    Operation,
    ancestors,
    blocks_of,
    ops_of,
    parsed,
    places_of,
    require_valid,
    walk,
)
from xeplan.planner.mlir.edits import Edit, apply
from xeplan.planner.mlir.program import Program, parse, source_of
from xeplan.planner.mlir.syntax import syntax_of

NAME = "<module>"
PLANNED_FILE = "<planned>"
TAG_FILE = "<xeplan>"
_TAG = re.compile(rf' loc\("{TAG_FILE}":\d+:\d+\)')
_MODULES = ("builtin.module", "gpu.module")
_FUNCTIONS = ("gpu.func", "func.func")
_SMALL_CONSTANT = 1024

# A line and a column of the printed text.
Position = tuple[int, int]


class Printed:
    """The text is what `print` gives for `root`, the nearest `builtin.module`.

    A `gpu.module` is read with the code around it, as its launches stand there. With `brief`, the
    host's large constants, such as a model's weights, are left out.
    """

    def __init__(self, module: Module, brief: bool = False) -> None:
        self.target: Operation = module.operation
        around = list(ancestors(self.target))
        if self.target.name not in (*_MODULES, *_FUNCTIONS):
            raise InputError(f"pass a module, a gpu.module or a function, not `{self.target.name}`")
        self.root: Operation = next((op for op in around if op.name == "builtin.module"), None)
        if self.root is None:  # MLIR's verifier can crash on it
            raise InputError(f"this `{self.target.name}` is detached; append it to a module first")
        require_valid(self.root, "the module does not verify")
        elisions = {"large_elements_limit": self._largest_tile(), "large_resource_limit": 0}
        self.text: str = self.root.get_asm(**(elisions if brief else {}))
        # MLIR's own parser tells where each op was printed.
        again = parsed(self.text, NAME, self.root, "MLIR cannot read the module that it printed")
        self.ops: dict[Position, Operation] = {}
        for op, twin in zip(walk(self.root), walk(again), strict=True):
            for _, line, column in places_of(twin)[:1]:
                self.ops.setdefault((line, column), op)

    def program(self) -> Program:
        """Only functions within the target count as kernels. Raises InputError."""
        whole = parse(self.text, NAME)
        found = source_of(whole).functions
        inside = [self.target in ancestors(function) for function in _functions(self.root)]
        wanted = [is_kernel and within for is_kernel, within in zip(found, inside, strict=True)]
        if not any(wanted):
            raise InputError(f"no kernel in this `{self.target.name}`")
        return whole if wanted == found else Program(self.text, NAME, wanted)

    def tagged(self) -> tuple[Program, dict[Operation, Position]]:
        """The program with each op of a kernel located at its own position, and those ops.

        The writer keeps locations and hands them on, so they tell what each planned op stands for.
        """
        source, edits, tags = source_of(self.program()), [], {}
        for kernel in source.kernels:
            for op in (kernel.function, *kernel.ops):
                statement = syntax_of(op).statement
                line, column = source.text.place(statement.name.start)
                tags[self.ops[line, column]] = line, column
                tag = f' loc("{TAG_FILE}":{line}:{column})'
                edits.append(Edit(statement.end, statement.end, tag))
        return Program(apply(source.text, edits)[0], NAME, source.functions), tags

    def _largest_tile(self) -> int:
        """No constant of a kernel has more elements."""
        sizes = [_SMALL_CONSTANT]
        for op in walk(self.root):
            if op.name == "arith.constant" and str(op.result.type).startswith("vector<"):
                sizes.append(prod(op.result.type.shape))
        return max(sizes)


def untagged(text: str) -> str:
    return _TAG.sub("", text)


def _functions(op: Operation) -> Iterator[Operation]:
    """Those that the reader lists, in its order."""
    if op.name in _FUNCTIONS and blocks_of(op):
        yield op
    elif op.name in _MODULES:
        for block in blocks_of(op):
            for inner in ops_of(block):
                yield from _functions(inner)

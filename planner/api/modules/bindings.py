"""Helpers on MLIR's Python bindings.

Each build has a package name of its own, so none is imported: classes come from the user's objects.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, runtime_checkable
from urllib.parse import unquote

from xeplan.models.errors import InputError

Operation = Any
_PLACE = re.compile(r'"((?:[^"\\]|\\.)*)"(?::(\d+)(?::(\d+))?)?')


@runtime_checkable
class Module(Protocol):
    """An `ir.Module`, or an op such as a `gpu.module`."""

    @property
    def operation(self) -> Operation: ...


class Place(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


def blocks_of(op: Operation) -> list[Any]:
    return [block for region in op.regions for block in region.blocks]


def ops_of(block: Any) -> list[Operation]:
    return [op.operation for op in block.operations]


def walk(op: Operation) -> Iterator[Operation]:
    """`op` and all that it holds, in the order of their text."""
    yield op
    for block in blocks_of(op):
        for inner in ops_of(block):
            yield from walk(inner)


def ancestors(op: Operation) -> Iterator[Operation]:
    """`op`, and then each op around it."""
    while op is not None:
        yield op.operation
        # Asked for the parent of a detached op, the bindings raise.
        op = op.parent if op.operation.attached else None


def places_of(op: Operation) -> list[Place]:
    """The places in its location, a callee before its caller.

    They are read from the printed form, as the classes of locations differ between builds.
    """
    return [
        Place(_unescaped(file), int(line), int(column or 0))
        for file, line, column in _PLACE.findall(str(op.location))
        if line
    ]


def _unescaped(text: str) -> str:
    return unquote(text.replace("%", "%25").replace("\\\\", "%5C").replace("\\", "%"))


def parsed(text: str, name: str, like: Operation, fault: str) -> Operation:
    """`text` in the context of `like`. If MLIR refuses it, InputError says `fault` and why."""
    try:
        return type(like).parse(text, source_name=name, context=like.context).operation
    except Exception as error:  # the package's own MLIRError
        raise InputError(f"{fault}: {_cause(error)}") from None


def require_valid(op: Operation, fault: str) -> None:
    try:
        op.verify()
    except Exception as error:  # the package's own MLIRError
        raise InputError(f"{fault}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    errors = [line for line in str(error).splitlines() if line.startswith("error: ")]
    return errors[0].removeprefix("error: ") if errors else str(error)

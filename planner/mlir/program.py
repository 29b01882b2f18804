"""A file of kernels, as the API takes it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import compress
from typing import BinaryIO

from xeplan.models import limits
from xeplan.models.errors import InputError
from xeplan.models.kernel import Kernel, is_named
from xeplan.planner.mlir.reader import Source, read_source

_BYTECODE = b"ML\xefR"
_SHORT_FILE = 2**16


class Program:
    """MLIR text that has been read. Make one with `read` or `parse`."""

    def __init__(self, text: str, name: str, functions: list[bool] | None = None) -> None:
        self.text, self.name = text, name
        self._source = read_source(text, name, functions)

    @property
    def kernels(self) -> list[Kernel]:
        """Its kernels. Raises InputError if one of them cannot be read."""
        for failure in self._source.failures:
            raise failure.error
        return list(self._source.kernels)


def source_of(program: Program) -> Source:
    return program._source


def symbols_of(program: Program) -> list[str]:
    """Each kernel as `@module::@func`, whether it could be read or not."""
    return list(compress(program._source.symbols, program._source.functions))


def require_kernel(program: Program, name: str) -> None:
    symbols = symbols_of(program)
    if not any(is_named(symbol, name) for symbol in symbols):
        message = f"no kernel is named `{name}`; the file has {', '.join(dict.fromkeys(symbols))}"
        raise InputError(message, program.name)


def selected(program: Program, names: Sequence[str]) -> Program:
    """The program with only these kernels, if any are named. The rest counts as host code."""
    for name in names:
        require_kernel(program, name)
    source = program._source
    functions = [
        is_kernel and any(is_named(symbol, name) for name in names)
        for symbol, is_kernel in zip(source.symbols, source.functions, strict=True)
    ]
    if not names or functions == source.functions:
        return program
    return Program(program.text, program.name, functions)


def parse(text: str, name: str = "<text>") -> Program:
    """Read MLIR text. `name` is what messages call it. Raises InputError if it is not MLIR."""
    return Program(text, name)


def read(path: str | os.PathLike[str]) -> Program:
    """Read an MLIR file. Raises InputError if it cannot be opened or is not MLIR."""
    try:
        with open(path, "rb") as stream:
            return parse(text_from(stream, os.fspath(path)), os.fspath(path))
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", os.fspath(path)) from None


def text_from(stream: BinaryIO, name: str) -> str:
    # A read first allocates all that it is asked for, and most files are short.
    data = stream.read(_SHORT_FILE)
    if len(data) == _SHORT_FILE:
        data += stream.read(limits.FILE_BYTES + 1 - _SHORT_FILE)
    if len(data) > limits.FILE_BYTES:
        raise InputError(f"the file is larger than {limits.FILE_BYTES >> 20} MiB, the limit", name)
    if data.startswith(_BYTECODE):
        message = "this is MLIR bytecode; turn it into text with `mlir-opt FILE -o kernel.mlir`"
        raise InputError(message, name)
    # Bytes that are not UTF-8 can stand in comments, and are written back as they were.
    return data.decode("utf-8", "surrogateescape")

"""Requests, cost weights, chips and compilers from TOML files."""

from __future__ import annotations

import os
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from xeplan.models import limits
from xeplan.models.base import first_fault
from xeplan.models.chips import CHIPS, Chip
from xeplan.models.compilers import CAUTIOUS, MEASURED, Compiler
from xeplan.models.errors import InputError
from xeplan.models.request import Request, Weights
from xeplan.planner.mlir.attributes import parse_layout

_Model = TypeVar("_Model", bound=BaseModel)
# The path of a value: table names, keys and positions in lists.
_Key = tuple[str | int, ...]
_POSITION = re.compile(r" \(at line (\d+), column (\d+)\)$")
# Finding the line of a key takes quadratic time, so further down its path alone says where it is.
_SEARCHED_LINES, _SEARCHED_CHARACTERS = 400, 20_000
_ALIAS = re.compile(r"#(?!xegpu\.)")


class _Document:
    """A TOML file that can say where a key is."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        try:
            with open(path, encoding="utf-8-sig", errors="replace") as stream:
                self.text = stream.read(limits.FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read the file: {error.strerror}", self.name) from None
        if len(self.text) > limits.FILE_BYTES:
            message = f"the file is larger than {limits.FILE_BYTES >> 20} MiB, the limit"
            raise InputError(message, self.name)
        self.table = self._parsed()
        self.has_version = "version" in self.table
        if self.table.pop("version", 1) != 1:
            raise self.error(("version",), "`version`: this xeplan reads only `version = 1`")

    def _parsed(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text)
        except RecursionError:
            raise InputError("invalid TOML: it is nested too deeply", self.name) from None
        except ValueError as error:
            at, cause = _POSITION.search(str(error)), _POSITION.sub("", str(error))
            message = f"invalid TOML: {cause[0].lower()}{cause[1:]}"
            if not at:
                raise InputError(message, self.name, self.text.rstrip().count("\n") + 1) from None
            line, column = int(at[1]), int(at[2])
            message += _found(self.text.split("\n")[line - 1][column - 1 :])
            raise InputError(message, self.name, line, column) from None

    def error(self, key: _Key, message: str) -> InputError:
        """At the statement that adds the key, or else the nearest table that holds it."""
        # tomllib keeps no positions, so it is given a line more at a time.
        lines = self.text[:_SEARCHED_CHARACTERS].split("\n")[:_SEARCHED_LINES]
        line, start, deepest = 1, 1, 0
        for end in range(1, len(lines) + 1):
            try:
                depth = _depth(tomllib.loads("\n".join(lines[:end])), key)
            except tomllib.TOMLDecodeError:  # within a value of several lines
                continue
            if depth > deepest:
                line, deepest = start, depth
            start = end + 1
        return InputError(message, self.name, line)

    def validated(self, model: type[_Model], table: object, under: _Key = ()) -> _Model:
        try:
            return model.model_validate(table)
        except ValidationError as error:
            key = (*under, *error.errors()[0]["loc"])
            message = first_fault(error)
            if under and key == under:
                message = f"`{under[0]}`: must be a table"
            raise self.error(key, message) from None

    def chip(self, table: dict[str, Any], under: _Key = ()) -> Chip:
        base = table.pop("base", None)
        if base is not None and str(base).lower() not in CHIPS:
            raise self.error((*under, "base"), f"`base`: must be one of {', '.join(CHIPS)}")
        inherited = CHIPS[base.lower()].model_dump() if base else {}
        for part in ("surface", "throughput"):
            if isinstance(table.get(part), dict):
                table[part] = inherited.get(part, {}) | table[part]
        return self.validated(Chip, inherited | table, under)


def _found(rest: str) -> str:
    """What stands at a syntax error. Pasted text has characters that only look like ASCII."""
    if not rest[:1].isascii():
        return f", at a {unicodedata.name(rest[0], 'non-ASCII character').lower()}"
    return f", at {rest[:20]!r}" if rest else ""


def _depth(value: Any, key: _Key) -> int:
    """How many steps of the path can be taken."""
    for depth, step in enumerate(key):
        try:
            value = value[step]
        except (LookupError, TypeError):
            return depth
    return len(key)


def load_request(path: str | os.PathLike[str]) -> Request:
    """Read a request: the keys of `Request`, with the tables `[pins]` and `[weights]`.

    `chip` and `llvm` are names, or paths of files relative to this one. Raises InputError.
    """
    document = _Document(path)
    table, chip = document.table, document.table.get("chip")
    if isinstance(chip, dict):
        table["chip"] = document.chip(chip, ("chip",))
    elif isinstance(chip, str) and chip.endswith(".toml") and "\0" not in chip:
        table["chip"] = load_chip(Path(path).parent / chip)
    elif chip is not None and str(chip).lower() not in CHIPS:
        message = f"`chip`: must be one of {', '.join(CHIPS)}, or the path of a .toml file"
        raise document.error(("chip",), message)
    llvm = table.get("llvm")
    if isinstance(llvm, str) and llvm.endswith(".toml") and "\0" not in llvm:
        table["llvm"] = load_compiler(Path(path).parent / llvm)
    elif isinstance(llvm, dict):
        raise document.error(("llvm",), "`llvm`: must be a name or a path, not a table")
    request = document.validated(Request, table)
    for name, layout in request.pins.items():
        try:
            if not _ALIAS.search(layout):  # only the kernel's file can resolve one
                parse_layout(layout)
        except InputError as error:
            message = f"in the pin on `{name}`: {error.diagnostic.message}"
            raise document.error(("pins", name), message) from None
    return request


def load_weights(path: str | os.PathLike[str]) -> Weights:
    """Read cost weights, written bare or under `[weights]`. Raises InputError."""
    document = _Document(path)
    if list(document.table) == ["weights"]:
        return document.validated(Weights, document.table["weights"], ("weights",))
    return document.validated(Weights, document.table)


def load_chip(path: str | os.PathLike[str]) -> Chip:
    """Read a chip. With `base = "bmg"`, keys left out are that chip's. Raises InputError."""
    document = _Document(path)
    return document.chip(document.table)


def load_compiler(path: str | os.PathLike[str]) -> Compiler:
    """Read a file from `xeplan probe`; a fact left out has its safe value. Raises InputError."""
    document = _Document(path)
    for key in document.table:
        if key not in MEASURED:
            raise document.error((key,), f"`{key}`: not a fact that `xeplan probe` measures")
    if not document.has_version:
        raise document.error((), "`version = 1` is missing; write this file with `xeplan probe`")
    name = re.sub(r"[^\w.+-]", "_", Path(path).stem, flags=re.ASCII) + ".toml"
    return document.validated(Compiler, dict(CAUTIOUS) | document.table | {"name": name})

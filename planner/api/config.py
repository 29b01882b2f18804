"""Requests, cost weights and chips from TOML files."""

from __future__ import annotations

import os
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from xeplan.models import limits
from xeplan.models.base import first_fault
from xeplan.models.chips import CHIPS, Chip
from xeplan.models.errors import InputError
from xeplan.models.request import Request, Weights
from xeplan.planner.mlir.attributes import parse_layout

_Model = TypeVar("_Model", bound=BaseModel)
# The way to a value: table names, keys and positions in lists.
_Key = tuple[str | int, ...]
_POSITION = re.compile(r" \(at line (\d+), column (\d+)\)$")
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
        if self.table.pop("version", 1) != 1:
            raise self.error(("version",), "`version`: this xeplan reads version 1")

    def _parsed(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text)
        except RecursionError:
            raise InputError("invalid TOML: it is nested too deeply", self.name) from None
        except ValueError as error:
            at, cause = _POSITION.search(str(error)), _POSITION.sub("", str(error))
            place = (int(at[1]), int(at[2])) if at else (self.text.rstrip().count("\n") + 1, 1)
            message = f"invalid TOML: {cause[0].lower()}{cause[1:]}"
            raise InputError(message, self.name, *place) from None

    def error(self, key: _Key, message: str) -> InputError:
        """At the key, or at the nearest table that holds it: tomllib keeps no positions."""
        code = re.sub(r"(?m)^[ \t]*#.*", lambda comment: " " * len(comment[0]), self.text)
        at, name = 0, ""
        for part in key:
            if isinstance(part, str):
                name = re.escape(part)
                pattern, skip = rf"""(?<![\w%-])["']?{name}["']?[ \t]*[=.\]]""", 0
            else:
                pattern, skip = rf"(?<![\w-]){name}[ \t]*\]\]", part
            found = list(re.compile(pattern).finditer(code, at))
            at = found[skip].start() if skip < len(found) else at
        line, column = code.count("\n", 0, at) + 1, at - code.rfind("\n", 0, at)
        return InputError(message, self.name, line, column)

    def validated(self, model: type[_Model], table: object, under: _Key = ()) -> _Model:
        try:
            return model.model_validate(table)
        except ValidationError as error:
            key = (*under, *error.errors()[0]["loc"])
            message = (
                first_fault(error)
                if key != under or not under
                else f"`{under[0]}`: must be a table"
            )
            raise self.error(key, message) from None

    def chip(self, table: dict[str, Any], under: _Key = ()) -> Chip:
        base = table.pop("base", None)
        if base is not None and (not isinstance(base, str) or base not in CHIPS):
            raise self.error((*under, "base"), f"`base`: must be one of {', '.join(CHIPS)}")
        inherited = CHIPS[base].model_dump() if base else {}
        if isinstance(table.get("surface"), dict):
            table["surface"] = inherited.get("surface", {}) | table["surface"]
        return self.validated(Chip, inherited | table, under)


def load_request(path: str | os.PathLike[str]) -> Request:
    """Read a request: the keys of `Request`, with the tables `[pins]` and `[weights]`.

    `chip` is a name, or the path of a chip file relative to this one. Raises InputError.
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

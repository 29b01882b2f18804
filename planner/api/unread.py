"""A source as mere text: for a worker, and for `verify`, which has the compiler read it."""

from __future__ import annotations

import os
from dataclasses import dataclass

from xeplan.models.errors import InputError
from xeplan.planner.mlir.program import Program, text_from

TEXT_NAME = "<text>"


@dataclass(frozen=True)
class Unread:
    """The text of a file, which xeplan's own reader has not been asked to read."""

    name: str
    text: str


def text_of(source: Unread | Program | os.PathLike[str] | str) -> Unread:
    """Raises InputError if it is no source, or a file that cannot be read."""
    if isinstance(source, Unread | Program):
        return Unread(source.name, source.text)
    if isinstance(source, str):
        if source.lower().endswith(".mlir") and "\n" not in source:
            raise InputError(f"a string is taken as MLIR text; for a file, pass Path({source!r})")
        return Unread(TEXT_NAME, source)
    if not isinstance(source, os.PathLike):
        raise InputError(
            f"a source must be a path, MLIR text or a `Program`, not {type(source).__name__}"
        )
    name = os.fspath(source)
    try:
        with open(name, "rb") as stream:
            return Unread(name, text_from(stream, name))
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", name) from None

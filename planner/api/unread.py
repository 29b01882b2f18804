"""A source as mere text, for `verify`, which leaves the reading to the compiler."""

from __future__ import annotations

import os
from dataclasses import dataclass

from xeplan.models.errors import InputError
from xeplan.planner.mlir.program import Program, text_from


@dataclass(frozen=True)
class Unread:
    """The text of a file, which xeplan's own reader has not been asked to read."""

    name: str
    text: str


def text_of(source: Unread | Program | os.PathLike[str] | str) -> Unread:
    if isinstance(source, Unread | Program):
        return Unread(source.name, source.text)
    if isinstance(source, str):
        if source.lower().endswith(".mlir") and "\n" not in source:
            raise InputError(f"a string is taken as MLIR text; for a file, pass Path({source!r})")
        return Unread("<text>", source)
    name = os.fspath(source)
    try:
        with open(name, "rb") as stream:
            return Unread(name, text_from(stream, name))
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", name) from None

"""A kernel under construction: its lines, its scopes and its names."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from xeplan.models.errors import InputError
from xeplan.models.layout import AnyLayout

# Generated names start with a digit or hold a dot, so they never meet a user's.
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_P = ParamSpec("_P")
_T = TypeVar("_T")


@dataclass(eq=False)
class Line:
    """One line of MLIR, cut where its attributes go."""

    head: str
    tail: str = ""
    attributes: str = ""
    pins: dict[str, AnyLayout] = field(default_factory=dict)

    def __str__(self) -> str:
        pins = (f"{key} = {layout}" for key, layout in self.pins.items())
        entries = ", ".join(filter(None, (self.attributes, *pins)))
        return " ".join(filter(None, (self.head, entries and f"{{{entries}}}", self.tail)))


@dataclass(eq=False)
class DraftScope:
    """The body of the kernel, a loop or a branch. Its values cannot be used once it is closed."""

    draft: Draft
    kind: str = "kernel"
    yielded: bool = False


class Draft:
    def __init__(self, builder: Any) -> None:
        # Operators on values call its methods.
        self.builder = builder
        self.arguments: list[str] = []
        # Index constants, descriptors and SLM, by name. They come first, so any scope can use them.
        self.prologue: dict[str, str] = {}
        self.lines: list[Line] = []
        self.scopes = [DraftScope(self)]
        # The results of the branches whose second arms are open.
        self.pending: set[str] = set()
        self._names: dict[str, None] = {}

    def scope(self) -> DraftScope:
        if self.scopes[-1].yielded:
            raise InputError(f"`next` must be the last call in its {self.scopes[-1].kind}")
        return self.scopes[-1]

    def fresh(self, name: str | None = None) -> str:
        self.scope()
        if name is None:
            name = str(len(self._names))
        elif not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(f"{name!r} cannot name a value: use letters, digits and `_`")
        elif name in self._names:
            raise InputError(f"the name `{name}` is already taken")
        self._names[name] = None
        return f"%{name}"

    def indented(self, text: str) -> str:
        return "  " * (len(self.scopes) + 1) + text

    def add(self, head: str, tail: str = "", attributes: str = "") -> Line:
        self.scope()
        self.lines.append(Line(self.indented(head), tail, attributes))
        return self.lines[-1]

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """Take back what was added if that fails, as the caller may go on building."""
        lines, prologue, names = len(self.lines), len(self.prologue), len(self._names)
        try:
            yield
        except BaseException:
            del self.lines[lines:]
            while len(self.prologue) > prologue:
                self.prologue.popitem()
            while len(self._names) > names:
                self._names.popitem()
            raise


def call(method: Callable[_P, _T]) -> Callable[_P, _T]:
    """A public method of the builder: it adds all of its ops or none, and checks its arguments."""
    signature = inspect.signature(method)
    shown = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    usage = f"{method.__name__}{inspect.Signature(shown[1:])}"

    @wraps(method)
    def checked(*args: _P.args, **keywords: _P.kwargs) -> _T:
        try:
            builder = signature.bind(*args, **keywords).args[0]
        except TypeError as error:
            raise InputError(f"{error}; write `{usage}`") from None
        with builder._draft.atomic():
            return method(*args, **keywords)

    return checked


def symbol(name: str) -> str:
    """Any text as a symbol name: quoted, with bytes that could end the quote as hex escapes."""
    if _NAME.fullmatch(name):
        return f"@{name}"
    data = name.encode("utf-8", "replace")
    plain = "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data)
    return f'@"{plain}"'

"""Diagnostics, and the one family of exceptions that xeplan raises."""

from typing import Literal

from xeplan.models.base import Frozen

Severity = Literal["error", "warning", "note"]


class Diagnostic(Frozen):
    """A message about a place in the input. Lines and columns count from 1."""

    severity: Severity
    line: int
    column: int
    message: str

    def render(self, file: str) -> str:
        return f"{file}:{self.line}:{self.column}: {self.severity}: {self.message}"


class XeplanError(Exception):
    """Base of every exception that xeplan raises on purpose."""


class InputError(XeplanError):
    """The kernel, request or file cannot be used as given."""

    def __init__(self, message: str, file: str = "", line: int = 1, column: int = 1) -> None:
        super().__init__(message, file, line, column)
        self.file = file
        self.diagnostic = Diagnostic(severity="error", line=line, column=column, message=message)

    def __str__(self) -> str:
        if self.file:
            return self.diagnostic.render(self.file)
        return f"error: {self.diagnostic.message}"


class NoPlanError(XeplanError):
    """A planned kernel was asked for, but there is none. The text says why."""

"""Let a command that takes text take a module."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from os import PathLike
from typing import Any, TypeVar, cast

from xeplan.models.report import Result
from xeplan.models.request import Request
from xeplan.planner.api.modules.bindings import Module
from xeplan.planner.api.modules.places import Places
from xeplan.planner.api.modules.printed import Printed

_Command = TypeVar("_Command", bound=Callable[..., Result])


def taking_modules(command: _Command) -> _Command:
    """For a module, run on its text, and report at the places that its locations give."""

    @wraps(command)
    def run(source: object, request: Request | None = None, **options: Any) -> Result:
        if isinstance(source, str | PathLike) or not isinstance(source, Module):
            return command(source, request, **options)
        printed = Printed(source)
        places = Places(printed)
        with places.errors():
            return places.result(command(printed.program(), request, **options))

    return cast(_Command, run)

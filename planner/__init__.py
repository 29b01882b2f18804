"""xeplan's Python API. Only the names listed here are public; see docs/api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xeplan.models.errors import InputError, NoPlanError, XeplanError
    from xeplan.models.report import KernelReport, Report, Result
    from xeplan.models.request import Request, Weights
    from xeplan.planner.api import check, explain, explore, plan
    from xeplan.planner.program import Program, parse, read

__version__ = "0.1.0"

__all__ = [
    "InputError",
    "KernelReport",
    "NoPlanError",
    "Program",
    "Report",
    "Request",
    "Result",
    "Weights",
    "XeplanError",
    "check",
    "explain",
    "explore",
    "parse",
    "plan",
    "read",
]

# Imported on first use, so that `xeplan --help` loads neither Z3 nor numpy.
_HOMES = (
    "models.errors",
    "models.report",
    "models.request",
    "planner.program",
    "planner.api",
)


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"xeplan.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)

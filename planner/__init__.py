"""xeplan's Python API. Only the names listed here are public; see docs/api.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xeplan.models.chips import Chip
    from xeplan.models.compilers import Compiler
    from xeplan.models.errors import InputError, NoPlanError, XeplanError
    from xeplan.models.report import KernelReport, Report, Result
    from xeplan.models.request import Request, Weights
    from xeplan.models.transfer import Transfer
    from xeplan.planner.api.batch import plan_many
    from xeplan.planner.api.commands import check, explain, explore, plan, verify
    from xeplan.planner.api.config import load_chip, load_compiler, load_request, load_weights
    from xeplan.planner.api.in_place import plan_module, plan_pass
    from xeplan.planner.api.showing import show_html
    from xeplan.planner.builder.kernel import KernelBuilder
    from xeplan.planner.builder.values import Buffer, Index, Scalar, Tile
    from xeplan.planner.converting.transfer import convert
    from xeplan.planner.mlir.program import Program, parse, read
    from xeplan.planner.probing.measuring import probe

__version__ = "0.1.0"

__all__ = [
    "Buffer",
    "Chip",
    "Compiler",
    "Index",
    "InputError",
    "KernelBuilder",
    "KernelReport",
    "NoPlanError",
    "Program",
    "Report",
    "Request",
    "Result",
    "Scalar",
    "Tile",
    "Transfer",
    "Weights",
    "XeplanError",
    "check",
    "convert",
    "explain",
    "explore",
    "load_chip",
    "load_compiler",
    "load_request",
    "load_weights",
    "parse",
    "plan",
    "plan_many",
    "plan_module",
    "plan_pass",
    "probe",
    "read",
    "show_html",
    "verify",
]

# Imported on first use, so that `xeplan --help` loads neither Z3 nor numpy.
_HOMES = {
    "models.chips": ("Chip",),
    "models.compilers": ("Compiler",),
    "models.errors": ("InputError", "NoPlanError", "XeplanError"),
    "models.report": ("KernelReport", "Report", "Result"),
    "models.request": ("Request", "Weights"),
    "models.transfer": ("Transfer",),
    "planner.api.commands": ("check", "explain", "explore", "plan", "verify"),
    "planner.api.in_place": ("plan_module", "plan_pass"),
    "planner.api.batch": ("plan_many",),
    "planner.builder.values": ("Buffer", "Index", "Scalar", "Tile"),
    "planner.builder.kernel": ("KernelBuilder",),
    "planner.api.config": ("load_chip", "load_compiler", "load_request", "load_weights"),
    "planner.converting.transfer": ("convert",),
    "planner.mlir.program": ("Program", "parse", "read"),
    "planner.probing.measuring": ("probe",),
    "planner.api.showing": ("show_html",),
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"xeplan.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)

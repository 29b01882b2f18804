"""Which compiler to run."""

from __future__ import annotations

import os
import shutil
from functools import cache
from importlib.util import find_spec

from xeplan.models.compilers import COMPILERS, Compiler
from xeplan.planner.toolchain.bindings import Bindings
from xeplan.planner.toolchain.errors import ToolError
from xeplan.planner.toolchain.mlir_opt import MlirOpt
from xeplan.planner.toolchain.passes import STOCK
from xeplan.planner.toolchain.tool import Tool

# The user's own build goes before the wheel that the extra installs.
_PACKAGES = ("mlir", "torch_mlir")


@cache
def _bindings(package: str) -> Bindings:
    """One child serves the whole process, as starting it takes longer than most kernels do."""
    return Bindings(package)


def find_tool(compiler: Compiler, verify_with: str | os.PathLike[str] | None = None) -> Tool:
    """The `mlir-opt` that is named, else the bindings, else `mlir-opt-N`. Raises ToolError."""
    if verify_with is not None:
        path = os.fspath(verify_with)
        if not shutil.which(path):
            raise ToolError(f"`--verify-with`: `{path}` is not a program that can be run")
        return MlirOpt(path)
    unfit = []
    for package in filter(find_spec, _PACKAGES if compiler.stock_pipeline else ()):
        try:
            _bindings(package).expand(STOCK)
        except ToolError as error:
            _bindings(package).close()
            unfit.append(f" ({error.diagnostic.message})")
        else:
            return _bindings(package)
    program = f"mlir-opt-{compiler.name}" if compiler.name in COMPILERS else "mlir-opt"
    if shutil.which(program):
        return MlirOpt(program)
    install = "xeplan's extra `llvm`" if compiler.stock_pipeline else f"`{program}`"
    raise ToolError(
        f"found no compiler for {compiler.title}{''.join(unfit)}; install {install}, or name an "
        "`mlir-opt` with `--verify-with`"
    )

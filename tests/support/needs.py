"""Things outside the repository that some tests need. Missing ones skip, but fail in CI."""

import os
import shutil
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import pytest


def _missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def shared() -> Path:
    """The folder of reference kernels that sits next to the checkout."""
    folder = Path(__file__).resolve().parents[3] / "shared"
    if not folder.is_dir():
        _missing("needs the folder ../shared next to the checkout")
    return folder


def package(name: str) -> ModuleType:
    """An optional Python package, such as LLVM 24's bindings."""
    try:
        return import_module(name)
    except ImportError:
        _missing(f"needs the package {name}")


def llvm() -> None:
    """The extra `llvm`: LLVM 24's bindings, which only a child process loads, and `ml_dtypes`."""
    if not find_spec("torch_mlir") or not find_spec("ml_dtypes"):
        _missing("needs the extra `llvm`")


def program(name: str) -> str:
    """The path of an executable, given its name or path."""
    return shutil.which(name) or _missing(f"needs the program {name}")


def mlir_opt() -> str:
    """LLVM 22's mlir-opt: $MLIR_OPT, or else mlir-opt-22."""
    return program(os.environ.get("MLIR_OPT") or "mlir-opt-22")

"""The kernels that the repository holds. All of them are model-written."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
KERNELS = ROOT / "tests" / "kernels"


def kernel(name):
    """The text of a kernel, by its path under tests/kernels and without `.mlir`."""
    return (KERNELS / f"{name}.mlir").read_text("utf-8")


def names(*folders):
    """The kernels in these folders, without the reference layouts for LLVM 22."""
    paths = (path for folder in folders for path in sorted((KERNELS / folder).glob("*.mlir")))
    return [f"{p.parent.name}/{p.stem}" for p in paths if ".ref" not in p.suffixes]

"""LLVM 22's verdicts, from `mlir-opt-22`. `verifying` has those of LLVM 24."""

from collections import Counter
from dataclasses import dataclass, field

from benchmarks import judging
from tests.support import needs, verifying
from xeplan.planner.toolchain.errors import NotLowered


@dataclass
class Lowered:
    """An error, or messages per subgroup under the report's names."""

    error: str | None = None
    messages: Counter[str] = field(default_factory=Counter)
    exact: bool = True


def lower(text, level, spirv=False) -> Lowered:
    """Lower to LLVM IR, or on to SPIR-V. The kernels of a file are summed."""
    compiler, lowered = verifying.judge(llvm="22", spirv=spirv), Lowered()
    try:
        for kernel in compiler.kernels(text):
            found = compiler.lower(compiler.launched(kernel, level, 1))
            lowered.messages += Counter(dict(found.messages))
            lowered.exact &= found.exact
    except NotLowered as error:
        return Lowered(str(error))
    return lowered


def judge(text, **options) -> judging.Verdict:
    """Plan, and hold the plan against `text`."""
    return judging.judge(text, needs.mlir_opt(), llvm="22", **options)

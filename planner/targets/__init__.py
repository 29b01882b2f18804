"""What each compiler can lower, as limits that compose."""

from xeplan.models.compilers import Compiler
from xeplan.planner.targets.base import Target
from xeplan.planner.targets.llvm22 import LLVM_22
from xeplan.planner.targets.llvm24 import LLVM_24


def target_of(compiler: Compiler) -> Target:
    return LLVM_22 if compiler.warp_distribution else LLVM_24

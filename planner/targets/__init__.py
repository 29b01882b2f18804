"""The compilers that a plan can be made for."""

from xeplan.models.request import Setting
from xeplan.planner.targets.base import Target
from xeplan.planner.targets.llvm22 import LLVM_22
from xeplan.planner.targets.main import MAIN

TARGETS: dict[str, Target] = {"24": MAIN, "main": MAIN, "22": LLVM_22}


def target_of(setting: Setting) -> Target:
    return TARGETS[setting.compiler.name]

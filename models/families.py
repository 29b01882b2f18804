"""The families of constraints. A constraint's name starts with its family's: `block.width`."""

from __future__ import annotations

from enum import Enum


class RuleFamily(Enum):
    """In the order of how much one says by itself of why there is no plan."""

    LAUNCH = "launch"
    BUDGET = "budget"
    SURFACE = "surface"
    RACE = "race"
    FORBID = "forbid"
    TARGET = "target"
    LLVM22 = "llvm22"
    CONVERSION = "conversion"
    BLOCK = "block"
    DPAS = "dpas"
    # The rules of any other op.
    OP = "op"
    LAYOUT = "layout"
    PIN = "pin"

    @staticmethod
    def of(rule: str) -> RuleFamily:
        try:
            return RuleFamily(rule.partition(".")[0])
        except ValueError:
            return RuleFamily.OP

    @property
    def rank(self) -> int:
        return list(RuleFamily).index(self)

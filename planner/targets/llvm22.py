"""LLVM 22. Every limit here was measured with Debian's `mlir-opt-22` and a lane simulator."""

from __future__ import annotations

from collections.abc import Callable

from xeplan.models.compilers import Compiler
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.logic import Truth, every
from xeplan.models.tiling import Tiling
from xeplan.planner.analysis.llvm22_roles import REDUCTION, roles_of
from xeplan.planner.network.edge import Edge
from xeplan.planner.rules.base import Mode
from xeplan.planner.targets.base import Target
from xeplan.planner.targets.llvm22_limits import LIMITS, facts

# The places that a regroup can be in.
_STATISTIC, _INTO_REDUCTION, _FIXED = "statistic", "into a reduction", "fixed"


class _Llvm22(Target):
    def converts(self, compiler: Compiler) -> str:
        return (
            "only inst_data can change, and not on a value that comes from a loop or branch "
            "or goes to store_matrix"
        )

    def facts(self, kernel: Kernel, mode: Mode) -> dict[Op, dict[str, object]]:
        return facts(kernel, mode)

    def place(self, kernel: Kernel, mode: Mode) -> Callable[[Value, Op], str]:
        roles = roles_of(kernel)

        def classify(value: Value, user: Op) -> str:
            if value in roles.statistics:
                return _STATISTIC
            if user in roles.dead:  # propagation fails on a conversion that outlives its user
                return _FIXED
            if user.name == REDUCTION:
                return _INTO_REDUCTION
            # Propagation looks through conversions, and fails if anchors disagree on a carried
            # value. It does not start from store_matrix, so a regroup there gets no lanes.
            matrix = user.name == "xegpu.store_matrix" or roles.before_matrix & set(user.results)
            return _FIXED if matrix or value in roles.after_carrier else ""

        return classify

    def regroups(self, edge: Edge, source: Tiling, target: Tiling) -> Truth:
        if edge.place in (_STATISTIC, _FIXED):
            return edge.place == _STATISTIC
        # Packed tiles can be cut but not joined, and blocking mangles tiles of one row.
        cut = every(a.inst % b.inst == 0 for a, b in zip(source, target, strict=True))
        plain = every(axis.lane_data == 1 for axis in source)
        return (cut | plain) & ((target[0].inst > 1) | (len(target) == 1))

    def writes_regroups(self, edge: Edge) -> bool:
        return edge.place != _STATISTIC


LLVM_22 = _Llvm22()
for _names, _limit in LIMITS:
    LLVM_22.limit(*_names)(_limit)

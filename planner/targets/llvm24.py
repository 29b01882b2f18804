"""LLVM 24, and the compilers that differ from it only in facts of their `Compiler` record.

tests/planner/targets/test_llvm24_limits.py shows the compiler failing without each limit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xeplan.models.compilers import Compiler
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import LANES
from xeplan.models.logic import Truth, certain, count, divides, every, pick
from xeplan.models.tiling import Tiling, same_tile
from xeplan.planner.network.edge import Edge, LaneCase
from xeplan.planner.rules.base import Mode
from xeplan.planner.targets import (
    llvm24_accesses,
    llvm24_arithmetic,
    llvm24_reductions,
    llvm24_shapes,
    llvm24_slices,
)
from xeplan.planner.targets.base import Target
from xeplan.planner.targets.llvm24_lanes import LANE_CASES

_AFTER_BLOCK_LOAD, _AFTER_INSERT = "after a block load", "after an insert"
_FAMILIES = (llvm24_accesses, llvm24_shapes, llvm24_arithmetic, llvm24_reductions, llvm24_slices)


class _Llvm24(Target):
    def converts(self, compiler: Compiler) -> str:
        lanes = "lanes exchange no data"
        if compiler.lane_patterns:
            lanes = "lanes exchange data only in a few fixed patterns"
        return f"{lanes}, and SLM serves only to move whole bytes between subgroups"

    def facts(self, kernel: Kernel, mode: Mode) -> dict[Op, dict[str, object]]:
        facts: dict[Op, dict[str, object]] = {}
        for op in kernel.ops:
            for family in _FAMILIES:
                facts.setdefault(op, {}).update(family.facts(op, kernel, mode.setting.compiler))
        return facts

    def place(self, kernel: Kernel, mode: Mode) -> Callable[[Value, Op], str]:
        def classify(value: Value, user: Op) -> str:
            if value.op and value.op.name == "vector.insert_strided_slice":
                return _AFTER_INSERT
            loaded = value.op is not None and value.op.name == "xegpu.load_nd"
            return _AFTER_BLOCK_LOAD if loaded and mode.blocked else ""

        return classify

    def regroups(self, edge: Edge, source: Tiling, target: Tiling) -> Truth:
        lowers = self.regroups_freely(source)
        if not certain(lowers):
            one_dimension = count(axis.lane_count > 1 for axis in source) <= 1
            lowers = lowers | (_unpacked(source) & one_dimension & _only_cuts(source, target))
        if edge.place == _AFTER_INSERT:  # a larger tile that starts before the part folds past it
            lowers = lowers & _only_cuts(source, target)
        return lowers

    def regroups_freely(self, tiling: Tiling) -> Truth:
        # A regroup leaves strided slices. Lane distribution refuses them on packed lanes, and
        # joins tiles only if all 16 lanes lie along one dimension, or none are split.
        whole = every((axis.lane_count == 1) | (axis.lane_count == LANES) for axis in tiling)
        return _unpacked(tiling) & whole

    def first_step(self, edge: Edge, source: Tiling) -> Tiling:
        # A wide load gets its array length only if it is cut into single blocks at once.
        if edge.place != _AFTER_BLOCK_LOAD or len(source) != 2:
            return source
        rows, columns = source
        width = pick(columns.lane_count > 1, columns.lane_unit, columns.inst)
        return rows, columns._replace(inst=width)

    def second_step(self, edge: Edge, source: Tiling, target: Tiling) -> Truth:
        if edge.place != _AFTER_BLOCK_LOAD:
            return True
        # Blocks that are joined again fold with their cut, into a wide slice of the array.
        single = same_tile(self.first_step(edge, target), target)
        return certain(single) or single | same_tile(self.first_step(edge, source), source)

    def loads_runs(self, edge: Edge) -> bool:
        return llvm24_accesses.loads_runs(edge.element, len(edge.shape))

    def lane_cases(self, edge: Edge) -> Sequence[LaneCase]:
        patterns = edge.mode.setting.compiler.lane_patterns
        return [c for c in LANE_CASES if c.name in patterns and c.rank in (None, len(edge.shape))]


def _only_cuts(source: Tiling, target: Tiling) -> Truth:
    return every(divides(b.inst, a.inst) for a, b in zip(source, target, strict=True))


def _unpacked(tiling: Tiling) -> Truth:
    return every((axis.lane_count == 1) | (axis.lane_data == 1) for axis in tiling)


LLVM_24 = _Llvm24()
for _family in _FAMILIES:
    for _names, _limit in _family.LIMITS:
        LLVM_24.limit(*_names)(_limit)

"""The ops that LLVM 24 lowers to take a part of a tile, or to put one in."""

from __future__ import annotations

from itertools import combinations

from xeplan.models.claims import (
    all_of,
    any_of,
    equals,
    one_of,
)
from xeplan.models.compilers import Compiler
from xeplan.models.kernel import Kernel, Op
from xeplan.models.layout import LANES
from xeplan.planner.analysis.effects import READS
from xeplan.planner.rules.base import Rule, Site
from xeplan.planner.targets.base import Limits

SLICES = (
    "vector.extract_strided_slice",
    "vector.insert_strided_slice",
    "vector.extract",
    "vector.insert",
)
_ROWS = ("vector.extract", "vector.insert")


def facts(op: Op, kernel: Kernel, compiler: Compiler) -> dict[str, object]:
    if op.name not in _ROWS:
        return {}
    maker = op.operands[0].op
    return {
        "dynamic_position": not all(isinstance(at, int) for at in op.attrs["position"]),
        "laid_out": maker and maker.name in (*READS, "xegpu.convert_layout", "arith.constant"),
    }


def limit_slices(site: Site, rule: Rule) -> None:
    if site.mode.workgroup:
        rule.refuse(
            "target.no_pattern",
            "no LLVM distributes {op} over subgroups",
            advice="load and store the parts separately",
        )
    dims = range(len(rule.shapes[0]))
    rule.require(
        "target.slice_data",
        "{op} lowers only with lane_data 1 on dimensions that have several lanes",
        all_of(*(any_of(one_of("lane_count", d, 1), one_of("lane_data", d, 1)) for d in dims)),
    )
    if site.name == "vector.insert_strided_slice":
        rule.require(
            "target.insert_lanes",
            f"{{op}} lowers only with all {LANES} lanes along one dimension",
            one_of("lane_count", dims, 1, LANES),
        )
    elif site.name == "vector.extract_strided_slice":
        pairs = combinations(dims, 2)
        rule.require(
            "target.slice_lanes",
            "{op} lowers only with lanes along one dimension",
            all_of(*(any_of(*(one_of("lane_count", d, 1) for d in pair)) for pair in pairs)),
        )
        if site.mode.blocked:
            single = (equals("inst", shape, port) for port, shape in enumerate(rule.shapes))
            rule.require(
                "target.slice_lanes",
                f"{{op}} of several tiles joins them first, which needs all {LANES} lanes along "
                "one dimension",
                any_of(one_of("lane_count", dims, 1, LANES), *single),
            )
    else:
        rule.require(
            "target.row_lanes",
            "{op} lowers only with lanes along the last dimension",
            one_of("lane_count", dims[:-1], 1),
        )


def _row(site: Site, rule: Rule) -> None:
    """Blocking does not cut these ops, and the lane run then garbles the layout of the whole."""
    title = site.mode.setting.compiler.title
    if site.attr("dynamic_position"):
        rule.refuse(
            "target.row_position",
            f"{title} lowers {{op}} only at a constant position",
            advice="pick the part with arith.select on a mask",
        )
    if not site.attr("laid_out"):
        rule.refuse(
            "target.row_source",
            f"{title} lowers {{op}} only if its first operand comes straight from a load",
            advice="write it as a strided slice and a vector.shape_cast",
        )
    if site.mode.blocked and len(rule.shapes) > 1:
        port = int(site.name == "vector.insert")
        rule.require(
            "target.row_tile",
            f"{title} lowers {{op}} only if its part is one tile",
            equals("inst", rule.shapes[port], port),
            advice="write it as a strided slice and a vector.shape_cast",
        )


LIMITS: Limits = [(SLICES, limit_slices), (_ROWS, _row)]

"""Ops that reach the search only if no transform could write them with other ops."""

from xeplan.models.kernel import UNDISTRIBUTED, VECTOR_ACCESSES
from xeplan.planner.rules.base import Rule, Site, rule_for

_INSTEAD = {
    **dict.fromkeys(VECTOR_ACCESSES, "write it as a block access, a gather or a scatter of XeGPU"),
    "vector.contract": "write it as xegpu.dpas, or as arith.mulf and vector.multi_reduction",
    "vector.mask": "replace what is masked off by a neutral value, with arith.select",
    "vector.outerproduct": "broadcast both factors, and multiply them",
    "ub.poison": "write a constant in its place",
    "vector.from_elements": "broadcast each element, and pick it with arith.select",
    "vector.to_elements": "take each element with vector.extract",
    "vector.shuffle": "write it with strided slices, vector.interleave or a gather",
    "vector.splat": "write it as vector.broadcast",
    "vector.scan": (
        "it is rewritten through SLM, so leave room there, and put it where every subgroup runs; "
        "or add up block loads of the tile shifted by 0, 1, 2, ... elements"
    ),
}


@rule_for(*UNDISTRIBUTED)
def undistributed(site: Site) -> Rule:
    shape = next(kind.shape for kind in (*site.results, *site.operands) if kind.is_vector)
    results = {at: 0 for at, kind in enumerate(site.results) if kind.is_vector}
    rule = Rule([shape], results=results)
    held = next(kind for kind in (*site.results, *site.operands) if kind.kind != "scalar")
    if site.name in VECTOR_ACCESSES and held.bits % 8 and site.mode.setting.rewrite:
        message = f"{{op}} moves {held.element}, and a gather or scatter needs whole bytes"
        advice = "keep the buffer as i8, and use arith.trunci, arith.extui or vector.bitcast"
        rule.refuse("target.no_pattern", message, advice=advice)
        return rule
    rule.refuse(
        "target.no_pattern",
        "no LLVM distributes {op} over subgroups or lanes, so no layout makes it lower",
        advice=_INSTEAD[site.name],
    )
    return rule

"""Limits of LLVM 22's SPIR-V back end. It fails aloud, so a plan may break them with a warning."""

from xeplan.models.claims import NEVER, Claim, Not, Total, all_of, any_of, has_lanes, one_of
from xeplan.models.layout import LANES
from xeplan.planner.analysis.llvm22_roles import REDUCTION
from xeplan.planner.rules.base import Rule, Site

_SPIRV_SIZES = (1, 2, 3, 4, 8, 16)
_TOO_LONG = "takes 2, 3, 4, 8 or 16 elements per lane and aborts on {{{port}}}"


def limit_spirv(site: Site, rule: Rule) -> None:
    if site.mode.setting.compiler.long_vectors:
        return

    def prefer(name: str, what: str, claim: Claim) -> None:
        message = f"LLVM 22's SPIR-V back end {what}, unless it is patched (`--long-vectors`)"
        rule.require(name, message, claim, last_resort=True)

    if site.name.endswith("_nd") and len(rule.shapes[0]) == 1:
        prefer("llvm22.spirv_extension", "has no 1-D {op}", NEVER)
    elif site.name == "elementwise" and "bf16" in {t.element for t in site.operands + site.results}:
        prefer("llvm22.spirv_extension", "has no {op} of bf16", NEVER)
    elif site.name == "xegpu.load_nd" and site.results[0].element == "bf16":
        whole = any_of(one_of("inst", -2, 1, 2, 4, 8), Not(claim=has_lanes((1, LANES), (1, 1))))
        prefer("llvm22.spirv_extension", "cannot cut up the bf16 tiles of {0}", whole)
    if site.attr("statistic") and site.name == "elementwise":
        # No inst_data cuts these, so a lane works on all that it holds at once.
        held = (
            all_of(one_of("lane_count", 0, n), one_of("sg_data", 0, *(n * x for x in _SPIRV_SIZES)))
            for n in (1, LANES)
        )
        prefer("llvm22.long_vectors", _TOO_LONG.format(port=0), any_of(*held))
    # Reduced values and whole rows are taken apart into scalars, and a prefetch has no vector.
    taken_apart = site.name == REDUCTION or site.attr("into_reduction") or site.attr("statistic")
    if taken_apart or site.name == "xegpu.prefetch_nd":
        return
    for port in range(len(rule.shapes)):
        prefer(
            "llvm22.long_vectors",
            _TOO_LONG.format(port=port),
            Total(port=port, quantity="fragment", values=_SPIRV_SIZES),
        )

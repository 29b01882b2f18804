"""Ops that take a part out of a vector or put one in. Each lane does so in its own registers."""

from xeplan.models.claims import Divides, all_of, any_of, one_of
from xeplan.models.relations import Resized
from xeplan.planner.rules.base import Rule, Site, one_layout, rule_for


def _part_and_whole(site: Site) -> Rule:
    """The first port is the result, and the second the other shape."""
    inserts = "insert" in site.name
    rule = Rule([site.results[0].shape, site.operands[0].shape], {0: 1}, {0: 0})
    if inserts:
        rule.operands[1] = 0
    rule.relate(
        "slice.same_lanes",
        "{op} moves no data between lanes, so {0} and {1} have the same tiles and lanes",
        Resized(shape=rule.shapes[1], blocked=site.mode.blocked),
    )
    leading = range(len(rule.shapes[0]) - len(rule.shapes[1]))
    if leading:
        rule.require(
            "slice.leading",
            "{1} fills one position on the leading dimensions of {0}, so no lanes lie along them",
            one_of("lane_count", leading, 1),
        )
    return rule


@rule_for("vector.extract_strided_slice", "vector.insert_strided_slice")
def strided_slice(site: Site) -> Rule:
    rule, offsets = _part_and_whole(site), site.attr("offsets")
    aligned = [
        Divides(quantity="inst", dim=d, multiple=offset)
        if site.mode.blocked
        else any_of(
            one_of("lane_count", d, 1), Divides(quantity="lane_unit", dim=d, multiple=offset)
        )
        for d, offset in enumerate(offsets)
    ]
    rule.require(
        "slice.aligned",
        f"the slice at {list(offsets)} must start where a tile of {{0}} and its lanes start",
        all_of(*aligned),
    )
    return rule


@rule_for("vector.extract", "vector.insert")
def positioned(site: Site) -> Rule:
    if site.results[0].is_vector and site.operands[0].is_vector:
        return _part_and_whole(site)
    whole = next(kind for kind in site.operands if kind.is_vector)
    rule = one_layout(site, whole.shape)
    rule.refuse(
        "slice.scalar",
        "no LLVM distributes {op} of a single element over lanes",
        advice="pick the element with arith.select on a mask, and to read it, reduce the result",
    )
    return rule

"""Ops that give elements new coordinates and move none of them between lanes."""

from math import prod

from xeplan.models.layout import Shape
from xeplan.models.relations import Mergeable, Merged, Picked, Scaled
from xeplan.planner.rules.base import Rule, Site, one_layout, rule_for

# Where no block access gives a lane the adjacent elements that these ops need.
_PAIRS = (
    "keep even and odd elements apart: read them with two xegpu.load, at offsets 2i and 2i + 1, "
    "and write them with two xegpu.store"
)
_INSTEAD = {
    "vector.interleave": _PAIRS,
    "vector.deinterleave": _PAIRS,
    "vector.bitcast": "load or store the data in the type in which it is computed",
}


def _from_result(site: Site) -> Rule:
    shapes = [site.results[0].shape, site.operands[0].shape]
    results = dict.fromkeys(range(len(site.results)), 0)
    return Rule(shapes, {0: 1}, results, recomputable=len(results) == 1)


def _from_operands(site: Site) -> Rule:
    operands = dict.fromkeys(range(len(site.operands)), 0)
    return Rule([site.operands[0].shape, site.results[0].shape], operands, {0: 1})


@rule_for("vector.transpose")
def transpose(site: Site) -> Rule:
    rule, permutation = _from_result(site), site.attr("permutation")
    rule.relate(
        "transpose.same_owners",
        "a transpose moves no data, so {0} has the layout of {1} with its dimensions swapped",
        Picked(dims=tuple(permutation.index(d) for d in range(len(permutation)))),
    )
    return rule


@rule_for("vector.broadcast")
def broadcast(site: Site) -> Rule:
    source, result = site.operands[0], site.results[0]
    if not source.is_vector:
        rule = one_layout(site, result.shape)
        rule.recomputable = True
        return rule
    rule, lead = _from_result(site), len(result.shape) - len(source.shape)
    rule.relate(
        "broadcast.same_owners",
        "whoever holds an element of {0} must hold the element of {1} that it copies",
        Picked(dims=tuple(lead + d if e > 1 else None for d, e in enumerate(source.shape))),
    )
    return rule


@rule_for("vector.shape_cast")
def shape_cast(site: Site) -> Rule:
    source, result = site.operands[0].shape, site.results[0].shape
    message = "a shape_cast moves no data, so each element of {0} has the same owner in {1}"
    if [e for e in source if e > 1] == [e for e in result if e > 1]:
        rule, wide = _from_result(site), iter(d for d, e in enumerate(result) if e > 1)
        dims = tuple(next(wide) if extent > 1 else None for extent in source)
        rule.relate("shape_cast.same_owners", message, Picked(dims=dims))
        return rule
    splits = _groups(result, source)
    groups = splits or _groups(source, result)
    if groups is None:
        rule = Rule([result], results={0: 0})
        rule.refuse(
            "shape_cast.split_or_merge",
            "a shape_cast may split dimensions or merge them, but not both",
            advice="write it as a merge and then a split",
        )
        return rule
    rule = _from_result(site) if splits else _from_operands(site)
    rule.relate("shape_cast.same_owners", message, Merged(groups=groups))
    rule.require(
        "shape_cast.contiguous",
        "the blocks, tiles and lanes of {0} must each be contiguous in {1}",
        Mergeable(groups=groups, shape=rule.shapes[0]),
    )
    return rule


def _groups(fine: Shape, coarse: Shape) -> tuple[Shape, ...] | None:
    """The dimensions of `fine` that make up each of `coarse`."""
    groups, at = [], 0
    for extent in coarse:
        first = at
        if extent == 1 and fine[at : at + 1] == (1,):
            at += 1
        while prod(fine[first:at]) < extent and at < len(fine):
            at += 1
        if prod(fine[first:at]) != extent:
            return None
        groups.append(tuple(range(first, at)))
    return tuple(groups)


@rule_for("vector.bitcast", "vector.interleave", "vector.deinterleave")
def repack(site: Site) -> Rule:
    source, result = site.operands[0].shape[-1], site.results[0].shape[-1]
    rule = _from_result(site) if result <= source else _from_operands(site)
    factor, rest = divmod(max(source, result), min(source, result))
    rule.relate(
        "repack.same_lane",
        f"{{op}} works within a lane, so the lane that holds an element of {{0}} "
        f"holds {factor} adjacent ones of {{1}}",
        Scaled(factor=factor),
        advice=_INSTEAD[site.name] if factor > 1 else "",
    )
    if rest:
        rule.refuse(
            "repack.ratio",
            "{op} needs one element width to divide the other",
            advice=_INSTEAD[site.name],
        )
    return rule

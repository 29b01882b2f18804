"""Reductions: first in registers, then across lanes by shuffles, then across subgroups in SLM."""

from collections.abc import Sequence

from xeplan.models.layout import LANES, Shape
from xeplan.models.logic import Term, count, pick, product, smaller
from xeplan.models.relations import Picked
from xeplan.models.tiling import Tiling, instructions, per_lane, per_subgroup
from xeplan.planner.rules.base import Rule, Site, Work, cache_lines, rule_for

# The instructions that find where a partial result goes in SLM.
_SLOT_ADDRESS = 4


def slm_shape(tiling: Tiling, shape: Shape, dims: Shape) -> tuple[Term, ...]:
    """The buffer of partial results: one for each subgroup along a reduced dimension."""
    return tuple(tiling[d].sg_count if d in dims else extent for d, extent in enumerate(shape))


def _stages(lanes: Term) -> Term:
    """The exclusive-or shuffles that combine one value of each lane."""
    return count(lanes >= n for n in (2, 4, 8, 16))


@rule_for("vector.multi_reduction", "vector.reduction")
def reduction(site: Site) -> Rule:
    source, dims = site.operands[0], site.attr("reduction_dims")
    kept = tuple(d for d in range(len(source.shape)) if d not in dims)
    by_rows = len(source.shape) - 1 in dims
    rule = Rule([source.shape], {0: 0})
    if kept:
        rule.shapes.append(site.results[0].shape)
        rule.operands[1] = rule.results[0] = 1
        rule.relate(
            "reduction.slice",
            "{1} is a slice of the layout of {0}: all who reduced an element hold the result",
            Picked(dims=kept),
        )

    def work(ports: Sequence[Tiling]) -> Work:
        tiling = ports[0]
        results = per_lane(ports[1], rule.shapes[1]) if kept else 1
        held = per_subgroup(ports[1], rule.shapes[1]) if kept else 1
        lanes = product(tiling[d].lane_count for d in dims)
        partials = product(tiling[d].sg_count for d in dims)
        across = pick(partials > 1, 1, 0)
        # The partial results come back a row at a time, with lanes along it if it is reduced.
        in_a_row = smaller(tiling[-1].sg_count, LANES) if by_rows else 1
        loads = across * results * (partials // in_a_row)
        # A reduction to a scalar is not combined in registers first: every tile is shuffled.
        first, second = results, results
        if not kept:
            first, second = instructions(tiling, source.shape), loads
        size = product(slm_shape(tiling, source.shape, dims)) * max(source.bits // 8, 1)
        shuffles = first * _stages(lanes) + second * _stages(in_a_row)
        addresses = 0 if site.attr("in_loop") else across * results * _SLOT_ADDRESS
        return {
            # A stage of a reduction takes about one instruction more than a plain shuffle.
            "arithmetic": per_lane(tiling, source.shape) + loads + shuffles + addresses,
            "shuffle": shuffles,
            "slm_store": across * results,
            "slm_load": loads,
            "slm_line": across * sum(cache_lines(held * n, source.bits) for n in (1, partials)),
            "barrier": across * (1 + site.attr("needs_barrier")),
            "slm_bytes": across * size,
        }

    rule.work = work
    return rule

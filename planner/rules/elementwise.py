"""Ops with one layout for all their vectors: arithmetic, constants, masks and carried values."""

from collections.abc import Callable, Sequence

from xeplan.models.layout import Shape
from xeplan.models.logic import pick
from xeplan.models.tiling import Tiling, per_lane
from xeplan.planner.rules.base import Rule, Site, Work, arithmetic, one_layout, rule_for


@rule_for("elementwise", "vector.create_mask", "vector.constant_mask")
def elementwise(site: Site) -> Rule:
    rule = one_layout(site, site.results[0].shape)
    rule.work = arithmetic(site.results[0].shape, site.attr("instructions", 1))
    rule.recomputable = len(site.results) == 1
    return rule


@rule_for("vector.step")
def step(site: Site) -> Rule:
    rule = elementwise(site)
    rule.work = _table_work(site.results[0].shape)
    return rule


def _table_work(shape: Shape) -> Callable[[Sequence[Tiling]], Work]:
    """Where all lanes hold the same, the elements are constants that fold into their users."""
    return lambda ports: {
        "arithmetic": pick(ports[0][0].lane_count > 1, per_lane(ports[0], shape), 1)
    }


@rule_for("arith.constant")
def constant(site: Site) -> Rule:
    rule = one_layout(site, site.results[0].shape)
    rule.recomputable = True
    shape = site.results[0].shape
    if not site.attr("splat"):
        rule.work = _table_work(shape) if len(shape) == 1 else arithmetic(shape)
    return rule


@rule_for("carried")
def carried(site: Site) -> Rule:
    """A value that an argument, a loop, a branch or a conversion hands on unchanged."""
    return one_layout(site, site.results[0].shape)


@rule_for("scalar")
def scalar(site: Site) -> Rule:
    """An op without vectors has a rule only so that it can be refused at its line."""
    return Rule([(1,)])

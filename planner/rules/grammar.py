"""What makes any layout a layout of its value, whatever the op."""

from xeplan.models.claims import (
    Claim,
    Constraint,
    Divides,
    Nested,
    Numbered,
    OneOrder,
    all_of,
    one_of,
)
from xeplan.models.layout import LANES, Shape, dimensions
from xeplan.planner.rules.base import Mode, Rule, Site


def add_grammar(site: Site, rule: Rule) -> None:
    for port, shape in enumerate(rule.shapes):
        rule.constraints += site.mode.memo(grammar, site.mode, site.subgroups, port, shape)


def grammar(mode: Mode, subgroups: int, port: int, shape: Shape) -> list[Constraint]:
    rule = Rule([shape])
    value, size, dims = f"{{{port}}}", dimensions(shape), range(len(shape))
    if mode.workgroup:
        rule.require(
            "layout.subgroups_divide",
            f"{value} is {size}, and sg_layout x sg_data must divide that in each dimension",
            all_of(
                *(Divides(port=port, quantity="sg_unit", dim=d, multiple=shape[d]) for d in dims)
            ),
        )
        rule.require(
            "layout.enough_subgroups",
            f"the grid of {value} can have at most the {subgroups} subgroups that run here",
            Numbered(port=port, grid="sg", ids=subgroups),
        )
        rule.require(
            "layout.one_order",
            f"subgroups and lanes of {value} are numbered in one `order`",
            OneOrder(port=port),
        )
    tile: Claim = Nested(port=port, inner="inst", outer="sg_data")
    if not mode.blocked:
        tile = all_of(*(one_of("inst", d, shape[d], port=port) for d in dims))
    rule.require(
        "layout.tile_divides",
        f"inst_data must divide a subgroup's block of {value}"
        if mode.workgroup
        else f"{value} is {size}, and its instruction tile (inst_data) must divide that",
        tile,
    )
    rule.require(
        "layout.lanes_divide",
        f"lane_layout x lane_data must divide each instruction tile of {value}",
        Nested(port=port, inner="lane_unit", outer="inst"),
    )
    rule.require(
        "layout.enough_lanes",
        f"the lane grid of {value} must divide the {LANES} lanes of a subgroup",
        Numbered(port=port, grid="lane", ids=LANES, evenly=True),
    )
    return rule.constraints

"""The reductions that LLVM 24 gets right. It lays out their sources itself, from the result."""

from xeplan.models.claims import (
    NEVER,
    Claim,
    Not,
    Ordered,
    Total,
    all_of,
    any_of,
    equals,
    one_of,
    single_round,
    when,
)
from xeplan.models.compilers import Compiler
from xeplan.models.kernel import Kernel, Op
from xeplan.models.layout import LANES, dimensions
from xeplan.planner.analysis.reductions import (
    FEW_LANES,
    MOST_DIMENSIONS,
    default_grid,
    is_carried_line,
)
from xeplan.planner.rules.base import Rule, Site
from xeplan.planner.targets.base import Limits

_PADDING = (
    f"pad the tile to a multiple of {LANES} columns; before a reduction, replace the padding by "
    "its neutral value with arith.select"
)


def facts(op: Op, kernel: Kernel, compiler: Compiler) -> dict[str, object]:
    if op.name != "vector.multi_reduction":
        return {}
    start = op.operands[1].op
    # Their neutral values depend on the width, which an index lacks.
    orders = op.attrs["kind"] in ("minsi", "maxsi", "minui")
    return {
        "splat_accumulator": bool(start and start.attrs.get("splat")),
        "orders": orders,
        "carried": is_carried_line(op.operands[0]),
    }


def _title(site: Site) -> str:
    return site.mode.setting.compiler.title


def _flat_reduction(site: Site, rule: Rule) -> None:
    if site.mode.blocked:
        rule.refuse(
            "target.reduction",
            f"{_title(site)} lowers vector.reduction only in subgroup kernels that need no "
            "inst_data; write it as vector.multi_reduction",
        )
    rule.require(
        "target.reduction_width",
        f"{_title(site)} lowers vector.reduction over {LANES} lanes, so {{0}} needs a multiple "
        "of that",
        all_of(one_of("lane_count", 0, LANES), one_of("lane_data", 0, 1)),
    )
    _elements(site, rule)


def _elements(site: Site, rule: Rule) -> None:
    source = site.operands[0]
    advice = "convert the tile to a type of 8 to 64 bits first"
    if source.element == "index" and site.mode.workgroup and site.attr("orders"):
        message = f"{_title(site)} crashes on the minimum or maximum of a tile of index"
        rule.refuse("target.index_order", message, advice=advice)
    if source.element == "index" or source.bits == 4:
        rule.require(
            "target.shuffled_element",
            f"{_title(site)} cannot shuffle {source.element}, so one lane reduces each row",
            one_of("lane_count", site.attr("reduction_dims"), 1),
            advice=advice,
        )


def _reduction(site: Site, rule: Rule) -> None:
    shape, dims = rule.shapes[0], site.attr("reduction_dims")
    if len(dims) > MOST_DIMENSIONS:
        rule.refuse(
            "target.reduction_rank",
            f"{_title(site)} reduces at most {MOST_DIMENSIONS} dimensions at once",
            advice="reduce the others first, with an op of their own",
        )
    if not site.mode.blocked and min(dims) < len(shape) - 2:
        rule.refuse(
            "target.reduction_rank",
            f"without inst_data, {_title(site)} reduces only the last two dimensions",
        )
    if site.attr("carried"):
        rule.refuse(
            "target.carried_reduction",
            f"{_title(site)} cannot reduce a 1-D vector straight from a loop",
            advice="give it a first dimension of 1 with vector.shape_cast, and reduce both",
        )
    _elements(site, rule)
    along_rows = _lanes(site, rule)
    if site.mode.blocked and not site.mode.setting.compiler.keeps_reduction_lanes:
        _default_lanes(site, rule)
    if not site.results[0].is_vector:
        grid = default_grid(shape, site.subgroups)
        rule.require(
            "target.scalar_reduction",
            f"{_title(site)} lays out a reduction to a scalar by itself, with lanes along the last "
            "dimension and subgroups from the left"
            + (
                f", here as {list(grid)}"
                if grid
                else f", and {site.subgroups} do not fit {dimensions(shape)} that way"
            )
            + "; a result of one element leaves the choice open",
            all_of(along_rows, equals("sg_count", grid)) if grid else NEVER,
        )
        uneven = site.mode.workgroup and site.subgroups.bit_count() > 1
        if uneven and site.mode.setting.compiler.needs_even_block:
            rule.refuse(
                "target.scalar_reduction_size",
                f"{_title(site)} stops at a reduction to a scalar unless the number of "
                "subgroups is a power of two",
                advice="reduce to a vector of one element",
            )
    if site.mode.workgroup:
        rule.require(
            "target.reduction_rounds",
            f"{_title(site)} gives each subgroup one block of {{0}} along a reduced dimension",
            single_round(shape, dims),
        )
        _across_subgroups(site, rule, along_rows)


def _lanes(site: Site, rule: Rule) -> Claim:
    """Also returns the claim that lanes lie along the last dimension only."""
    shape, dims = rule.shapes[0], site.attr("reduction_dims")
    every_dim, by_rows = range(len(shape)), len(shape) - 1 in dims
    along_rows = all_of(one_of("lane_count", every_dim[:-1], 1), one_of("lane_stride", -1, 1))
    if by_rows:
        # Lanes that the result does not use are handed to the rows, as far as those reach.
        short = (all_of(one_of("lane_count", -1, n), one_of("sg_data", -1, n)) for n in FEW_LANES)
        along_rows = all_of(along_rows, any_of(one_of("lane_count", -1, LANES), *short))
    rule.require(
        "target.reduction_lanes",
        f"{_title(site)} reduces {{0}} with all {LANES} lanes on its last two dimensions, or with "
        + ("one to each element of a row of 1, 2, 4 or 8" if by_rows else "fewer on the last"),
        all_of(
            any_of(Total(quantity="lane_count", values=(LANES,)), along_rows),
            one_of("lane_count", every_dim[:-2], 1),
            one_of("inst", every_dim[:-2], 1),
            one_of("lane_data", every_dim, 1),
        ),
    )
    one_each = (any_of(one_of("lane_count", d, 1), one_of("lane_rounds", d, 1)) for d in dims)
    rule.require(
        "target.reduction_tile",
        f"on {_title(site)}, a reduction's tile is one element per lane, and the lanes that it "
        "combines have consecutive ids",
        all_of(
            one_of("lane_stride", dims, 1),
            Ordered(grid="lane", order=tuple(reversed(every_dim))),
            one_of("lane_rounds", every_dim, 1) if site.mode.blocked else all_of(*one_each),
        ),
    )
    if by_rows and site.mode.blocked and site.mode.setting.compiler.keeps_reduction_lanes:
        lengths = (n for n in range(1, shape[-1] + 1) if shape[-1] % n == 0)
        ragged = [n for n in lengths if n > LANES and n % LANES]
        if ragged:
            rule.require(
                "target.reduction_run",
                f"where one lane reduces a row of {{0}}, {_title(site)} takes it in runs of "
                f"{LANES}, which appears to fail if they do not divide it",
                Not(claim=all_of(one_of("lane_count", -1, 1), one_of("sg_data", -1, *ragged))),
            )
    return along_rows


def _all_lanes_on(d: int, rank: int) -> Claim:
    """As many lanes as fit on one dimension, and none elsewhere."""
    short = (all_of(one_of("lane_count", d, n), one_of("sg_data", d, n)) for n in FEW_LANES)
    others = [other for other in range(rank) if other != d]
    return all_of(any_of(one_of("lane_count", d, LANES), *short), one_of("lane_count", others, 1))


def _default_lanes(site: Site, rule: Rule) -> None:
    """Lanes lie on the last dimension, unless the result of a row reduction is laid out plainly."""
    rank, dims = len(rule.shapes[0]), site.attr("reduction_dims")
    options = [_all_lanes_on(rank - 1, rank)]
    message = f"{_title(site)} puts the lanes of {{0}} along its last dimension"
    if rank > 1 and dims == (rank - 1,):
        plain = Ordered(grid="sg", order=tuple(reversed(range(rank))))
        options.append(all_of(_all_lanes_on(rank - 2, rank), one_of("sg_count", -1, 1), plain))
        message += ", or along the one before if each subgroup has whole rows"
    rule.require(
        "target.default_lanes",
        f"{message}; a subgroup needs 1, 2, 4, 8 or a multiple of {LANES} elements there",
        any_of(*options),
        advice=_PADDING if rule.shapes[0][-1] % LANES else "",
    )


def _across_subgroups(site: Site, rule: Rule, along_rows: Claim) -> None:
    shape, dims = rule.shapes[0], site.attr("reduction_dims")
    last, across = len(shape) - 1, Not(claim=one_of("sg_count", dims, 1))
    compiler = site.mode.setting.compiler
    if not compiler.reduces_across_subgroups:
        message = f"{compiler.title} does not reduce across subgroups"
        rule.require("target.within_subgroup", message, one_of("sg_count", dims, 1))
    # The partial results come back as a row of the SLM buffer, and are reduced across lanes.
    partials = one_of("sg_count", [last] if last in dims else [], *FEW_LANES, *range(16, 65, 16))
    rule.require(
        "target.cross_subgroup",
        f"{_title(site)} reduces across subgroups only with a plain row-major grid, lanes along "
        "the last dimension, and a power of two of subgroups if that one is reduced",
        when(across, Ordered(grid="sg", order=tuple(range(last, -1, -1))), along_rows, partials),
    )
    if site.operands[0].bits % 8 or site.operands[0].element == "index":
        rule.require(
            "target.cross_subgroup_element",
            f"{site.operands[0].element} cannot go through SLM, so one subgroup reduces each row",
            one_of("sg_count", dims, 1),
        )
    same_start = not site.results[0].is_vector or site.attr("splat_accumulator")
    if not same_start and not compiler.accumulates_rounds:
        rule.require(
            "target.accumulator_rounds",
            f"{_title(site)} starts every round of a round-robin reduction from the first "
            "block of the accumulator",
            any_of(across, single_round(shape, range(len(shape)))),
        )


LIMITS: Limits = [
    (("vector.reduction",), _flat_reduction),
    (("vector.multi_reduction",), _reduction),
]

"""The reductions that LLVM main gets right. It lays out their sources itself, from the result."""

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
from xeplan.models.layout import LANES, Shape, dimensions
from xeplan.planner.rules.base import Rule, Site

# Lanes combine their values by exclusive-or shuffles, which need a power of two of them.
_FEW_LANES = (1, 2, 4, 8)


def limit_flat_reduction(site: Site, rule: Rule) -> None:
    if site.mode.blocked:
        rule.refuse(
            "main.reduction",
            "LLVM main lowers vector.reduction only in subgroup kernels that need no inst_data; "
            "write it as vector.multi_reduction",
        )
    rule.require(
        "main.reduction",
        f"LLVM main lowers vector.reduction over {LANES} lanes, so {{0}} needs a multiple of that",
        all_of(one_of("lane_count", 0, LANES), one_of("lane_data", 0, 1)),
    )


def limit_reduction(site: Site, rule: Rule) -> None:
    shape, dims = rule.shapes[0], site.attr("reduction_dims")
    along_rows = _lanes(site, rule)
    if not site.results[0].is_vector:
        grid = _default_grid(shape, site.subgroups)
        rule.require(
            "main.scalar_reduction",
            "LLVM main lays out a reduction to a scalar by itself, with lanes along the last "
            "dimension and subgroups from the left"
            + (
                f", here as {list(grid)}"
                if grid
                else f", and {site.subgroups} do not fit {dimensions(shape)} that way"
            )
            + "; a result of one element leaves the choice open",
            all_of(along_rows, equals("sg_count", grid)) if grid else NEVER,
        )
        if site.mode.workgroup and (site.subgroups.bit_count() > 1 or site.attr("launched_only")):
            rule.require(
                "main.scalar_reduction",
                "LLVM main appears to stop at a reduction to a scalar unless the kernel has a "
                "`known_block_size` of powers of two; a result of one element needs none",
                NEVER,
                last_resort=True,
            )
    if site.mode.workgroup:
        rule.require(
            "main.reduction_rounds",
            "LLVM main gives each subgroup one block of {0} along a reduced dimension",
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
        short = (all_of(one_of("lane_count", -1, n), one_of("sg_data", -1, n)) for n in _FEW_LANES)
        along_rows = all_of(along_rows, any_of(one_of("lane_count", -1, LANES), *short))
    rule.require(
        "main.reduction_lanes",
        f"LLVM main reduces {{0}} with all {LANES} lanes on its last two dimensions, or with "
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
        "main.reduction_tile",
        "on LLVM main, a reduction's tile is one element per lane, and the lanes that it "
        "combines have consecutive ids",
        all_of(
            one_of("lane_stride", dims, 1),
            Ordered(grid="lane", order=tuple(reversed(every_dim))),
            one_of("lane_rounds", every_dim, 1) if site.mode.blocked else all_of(*one_each),
        ),
    )
    if by_rows and site.mode.blocked:
        lengths = (n for n in range(1, shape[-1] + 1) if shape[-1] % n == 0)
        ragged = [n for n in lengths if n > LANES and n % LANES]
        if ragged:
            rule.require(
                "main.reduction_run",
                f"where one lane reduces a row of {{0}}, LLVM main takes it in runs of {LANES}, "
                "which appears to fail if they do not divide it",
                Not(claim=all_of(one_of("lane_count", -1, 1), one_of("sg_data", -1, *ragged))),
                last_resort=True,
            )
    return along_rows


def _default_grid(shape: Shape, subgroups: int) -> Shape | None:
    counts = []
    for extent in shape:
        counts.append(min(extent, subgroups))
        if extent % counts[-1]:
            return None
        subgroups //= counts[-1]
    return tuple(counts) if subgroups == 1 else None


def _across_subgroups(site: Site, rule: Rule, along_rows: Claim) -> None:
    shape, dims = rule.shapes[0], site.attr("reduction_dims")
    last, across = len(shape) - 1, Not(claim=one_of("sg_count", dims, 1))
    # The partial results come back as a row of the SLM buffer, and are reduced across lanes.
    partials = one_of("sg_count", [last] * (last in dims), *_FEW_LANES, *range(16, 65, 16))
    rule.require(
        "main.cross_subgroup",
        "LLVM main reduces across subgroups only with a plain row-major grid, lanes along the "
        "last dimension, and a power of two of subgroups if that one is reduced",
        when(across, Ordered(grid="sg", order=tuple(range(last, -1, -1))), along_rows, partials),
    )
    if site.operands[0].bits % 8 or site.operands[0].element == "index":
        rule.require(
            "main.cross_subgroup",
            f"{site.operands[0].element} cannot go through SLM, so one subgroup reduces each row",
            one_of("sg_count", dims, 1),
        )
    if site.results[0].is_vector and not site.attr("splat_accumulator"):
        rule.require(
            "main.round_robin",
            "LLVM main appears to start every round of a round-robin reduction from the first "
            "block of the accumulator",
            any_of(across, single_round(shape, range(len(shape)))),
            last_resort=True,
        )

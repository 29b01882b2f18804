"""Accesses in which each lane has its own address: gathers, scatters and SLM matrices."""

from collections.abc import Sequence

from xeplan.models.claims import all_of, any_of, equals, one_of
from xeplan.models.logic import smaller
from xeplan.models.tiling import Tiling, instructions, per_subgroup
from xeplan.models.types import adjacent_dimension
from xeplan.planner.rules.base import (
    Rule,
    Site,
    Work,
    addressing,
    cache_lines,
    one_layout,
    rule_for,
    slm_addressing,
)

_INSTEAD = {
    "xegpu.prefetch": "remove the prefetch, which changes no result, or use xegpu.prefetch_nd",
    # A load, an add and a store in its place would race with the other workgroups.
    "xegpu.atomic_rmw": (
        "store each workgroup's part to a slice of a scratch buffer that is its own, and combine "
        "the slices in a second kernel; a plain load and store in its place would race"
    ),
}


def _access(site: Site) -> tuple[Rule, int]:
    held = next(kind for kind in (*site.results, *site.operands) if kind.is_vector)
    rule = one_layout(site, held.shape)
    rule.attributes = {"layout": 0}
    if held.bits % 8:
        rule.refuse(
            "access.whole_bytes",
            f"{{op}} moves whole bytes, and {held.element} is not",
            advice="move the data as i8, and take the elements out with shifts and masks",
        )
    return rule, held.bits


@rule_for("xegpu.load", "xegpu.store")
def gather_or_scatter(site: Site) -> Rule:
    rule, bits = _access(site)
    shape, chip = rule.shapes[0], site.mode.setting.chip
    message = "gather" if site.results else "scatter"
    step = site.attr("step")

    def work(ports: Sequence[Tiling]) -> Work:
        if site.attr("one_address"):  # all its tiles are the same load, which CSE merges
            return {message: 1, "cache_line": 1}
        sent, row = instructions(ports[0], shape), ports[0][-1]
        # Each lane has a line of its own, unless the offsets are known to lie closer.
        lines = sent * row.lane_count
        if step is not None:
            in_a_tile = sent * cache_lines((row.inst - 1) * step + 1, bits)
            in_a_row = sent // row.tiles * cache_lines((row.sg_data - 1) * step + 1, bits)
            lines = smaller(lines, smaller(in_a_tile, in_a_row))
        addresses = addressing(ports[0], site.attr("in_loop", False))
        return {message: sent, "cache_line": lines, "arithmetic": addresses}

    rule.work = work
    contiguity = site.attr("contiguity", 1)
    run = min(contiguity if isinstance(contiguity, int) else 1, chip.gather_bytes * 8 // bits)
    rule.require(
        "gather.one_row",
        "the instruction tile of {op} is 1 on every dimension but the last",
        one_of("inst", range(len(shape) - 1), 1),
    )
    rule.require(
        "gather.one_address",
        "in one {op}, each of the 16 lanes has one address, "
        + (f"for at most {run} adjacent elements" if run > 1 else "for one element"),
        all_of(one_of("lane_rounds", -1, 1), one_of("lane_data", -1, *range(1, max(run, 1) + 1))),
    )
    return rule


@rule_for("xegpu.load_matrix", "xegpu.store_matrix")
def matrix_access(site: Site) -> Rule:
    rule, bits = _access(site)
    shape = rule.shapes[0]
    memory = next(kind for kind in site.operands if kind.kind == "mem_desc")
    message = "slm_load" if site.results else "slm_store"
    rule.work = lambda ports: {
        message: instructions(ports[0], shape),
        "slm_line": cache_lines(per_subgroup(ports[0], shape), bits),
        "arithmetic": slm_addressing(ports[0], shape, site.attr("in_loop", False)),
    }
    along = contiguous_dimension(site)
    others = [d for d in range(len(shape)) if d != along]
    run = any_of(one_of("lane_count", along or 0, 1), one_of("lane_rounds", along or 0, 1))
    rule.require(
        "matrix.contiguous",
        "in one {op}, each lane moves one contiguous run"
        + (
            f", which here lies along dimension {along}" if along is not None else " of one element"
        ),
        all_of(one_of("fragment", others, 1), run),
    )
    if site.attr("subgroup_block_io") and memory.block:
        rule.require(
            "matrix.block_io",
            f"with subgroup_block_io, lane_layout is the memory's block, {list(memory.block)}",
            equals("lane_count", memory.block[-len(shape) :]),
        )
    return rule


def contiguous_dimension(site: Site) -> int | None:
    """The dimension along which a matrix access finds adjacent elements, if there is one."""
    memory = next(kind for kind in site.operands if kind.kind == "mem_desc")
    if memory.block:
        return None
    if memory.strides is None:
        last = len(memory.shape) - 1
        return last if adjacent_dimension(memory.shape) == last else None
    return next(
        (d for d, step in enumerate(memory.strides[: len(memory.shape)]) if step == 1), None
    )


@rule_for("xegpu.prefetch", "xegpu.atomic_rmw")
def undistributed(site: Site) -> Rule:
    rule = one_layout(site, next(kind.shape for kind in site.operands if kind.is_vector))
    rule.attributes = {"layout": 0}
    rule.refuse(
        "target.no_pattern",
        "no LLVM distributes {op} over subgroups or lanes, so no layout makes it lower",
        advice=_INSTEAD[site.name],
    )
    return rule

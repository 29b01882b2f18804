"""Block loads, stores and prefetches. An instruction tile is one message from the chip's table."""

from collections.abc import Sequence

from xeplan.models.chips import BlockMessage
from xeplan.models.claims import Claim, Plain, all_of, any_of, has_lanes, one_of
from xeplan.models.layout import LANES
from xeplan.models.logic import pick
from xeplan.models.tiling import Tiling, instructions, per_lane, per_subgroup
from xeplan.models.types import Type
from xeplan.models.wording import either
from xeplan.planner.rules.base import (
    Rule,
    Site,
    Work,
    addressing,
    cache_lines,
    one_layout,
    rule_for,
)

_KINDS = {
    "xegpu.load_nd": ("block_load", "loads"),
    "xegpu.store_nd": ("block_store", "stores"),
    "xegpu.prefetch_nd": ("prefetch", "prefetches"),
}
_VARIANTS = {"plain": "plain", "transform": "transformed (VNNI)", "transpose": "transposed"}
_ONE_TILE = "describe the blocks as one wide tile without array_length, which the plan then chooses"


@rule_for(*_KINDS)
def block_access(site: Site) -> Rule:
    message, plural = _KINDS[site.name]
    tile = next(kind for kind in site.operands if kind.kind == "tensor_desc")
    shape = site.results[0].shape if site.results else tile.shape
    rule = one_layout(site, shape)
    rule.attributes = {"layout": 0}
    # A prefetch's shape is its descriptor's, which leaves out the array length.
    copies = 1 if site.results else tile.array_length

    def work(ports: Sequence[Tiling]) -> Work:
        moved = cache_lines(per_subgroup(ports[0], shape) * copies, tile.bits)
        sent = instructions(ports[0], shape)
        moves = addressing(ports[0], site.attr("in_loop", False))
        if most := site.attr("carried_factor"):
            # A loop carries whole messages as they are, and parts of one element by element.
            sliced = (ports[0][-2].inst > most[0]) | (ports[0][-1].inst > most[1])
            moves = moves + pick(sliced, per_lane(ports[0], shape), 0)
        return {message: sent, "cache_line": moved, "arithmetic": moves}

    rule.work = work
    chip = site.mode.setting.chip
    name = f"{tile.bits}-bit block {plural} on {chip.name}"
    blocks = [block for block in getattr(chip, plural) if block.bits == tile.bits]
    if site.name == "xegpu.store_nd":  # no compiler gives a store an array length
        blocks = [block.model_copy(update={"counts": (1,)}) for block in blocks]
    if site.attr("transpose") or site.attr("packed"):
        rule.refuse(
            "block.lane_level",
            "`transpose` and `packed` belong to lane-level code",
            advice="load the tile as it lies in memory, and use vector.transpose",
        )
    elif len(tile.shape) == 1:
        _one_dimensional(site, rule, tile, plural)
    elif not blocks or tile.in_slm:
        where = " from SLM" if tile.in_slm else ""
        rule.refuse("block.element", f"there are no {name}{where}", advice=_without_blocks(site))
    elif tile.array_length > 1:
        _written_array(site, rule, tile, blocks, name)
    else:
        _two_dimensional(site, rule, blocks, name)
    if len(shape) > 2 and tile.array_length == 1:
        rule.require(
            "block.batch",
            "a block message covers two dimensions, so inst_data of {0} is 1 on the others",
            one_of("inst", range(len(shape) - 2), 1),
        )
    if site.mode.workgroup:
        rule.require(
            "block.plain_layout", "{op} takes a plain layout, never a slice", Plain(shape=shape)
        )
    return rule


def _without_blocks(site: Site) -> str:
    if site.name == "xegpu.prefetch_nd":
        return "remove the prefetch, which changes no result"
    return "use xegpu.load or xegpu.store, with a mask that is false beyond the buffer's edges"


def _padding(width: int, multiple: int) -> str:
    if width % multiple == 0:
        return ""
    return (
        f"pad the buffer and the tile to a multiple of {multiple} columns; before a reduction, "
        "replace the padding by its neutral value with arith.select"
    )


def _lanes(site: Site, block: BlockMessage) -> Claim:
    lanes = has_lanes(block.lane_layout, block.lane_data)
    # These messages fill the same registers under either spelling, so a pin or a target may ask
    # for the other.
    same_registers = block.variant == "transpose" or (block.variant, block.bits) == ("transform", 8)
    if site.attr("may_unpack") and same_registers:
        single = one_of("inst", -1, block.width)
        return any_of(lanes, all_of(has_lanes(block.lane_layout, (1, 1)), single))
    return lanes


def _describe(block: BlockMessage) -> str:
    return f"lane_layout {list(block.lane_layout)} with lane_data {list(block.lane_data)}"


def _two_dimensional(site: Site, rule: Rule, blocks: list[BlockMessage], name: str) -> None:
    heights = sorted({height for block in blocks for height in block.heights})
    widths = sorted({block.width * count for block in blocks for count in block.counts})
    advice, variants = _padding(rule.shapes[0][-1], max(widths[0], LANES)), len(blocks) > 1
    rule.require(
        "block.height",
        f"{name} have {either(heights)} rows",
        one_of("inst", -2, *heights),
        implied=variants,
    )
    rule.require(
        "block.width",
        f"{name} are {either(widths)} columns wide",
        one_of("inst", -1, *widths),
        advice=advice,
        implied=variants,
    )
    lanes = [_lanes(site, block) for block in blocks]
    rule.require(
        "block.lanes",
        f"{name} have {either(dict.fromkeys(map(_describe, blocks)))}",
        any_of(*lanes),
        advice=advice,
        implied=variants,
    )
    if not variants:
        return
    shapes, sentences = [], []
    for block, own in zip(blocks, lanes, strict=True):
        wide = [block.width * count for count in block.counts]
        tile = all_of(one_of("inst", -2, *block.heights), one_of("inst", -1, *wide))
        shapes.append(all_of(own, tile))
        sentences.append(
            f"{_VARIANTS[block.variant]} ({_describe(block)}), "
            f"{either(block.heights)} rows by {either(wide)} columns"
        )
    rule.require(
        "block.variant", f"{name} are " + "; or ".join(sentences), any_of(*shapes), advice=advice
    )


def _written_array(
    site: Site, rule: Rule, tile: Type, blocks: list[BlockMessage], name: str
) -> None:
    *_, height, width = tile.shape
    count = tile.array_length
    fitting = [
        block
        for block in blocks
        if block.width == width
        and count in block.counts
        and (height in block.heights or not site.results)
    ]
    counts = sorted({n for block in blocks if block.width == width for n in block.counts})
    if not fitting:
        rule.refuse(
            "block.array_length",
            f"{name} have no block of {height}x{width} with array_length {count}"
            + (f"; at that width, array_length is {either(counts)}" if counts else ""),
            advice=_ONE_TILE,
        )
        return
    rule.require(
        "block.lanes",
        f"with this descriptor, {name} have {either(map(_describe, fitting))}",
        any_of(*(_lanes(site, block) for block in fitting)),
    )
    if site.results and site.mode.blocked:
        rule.refuse(
            "block.array_length",
            "a load with array_length survives neither workgroup distribution nor blocking, "
            "so every op of its kernel must be one instruction",
            advice=_ONE_TILE,
        )
    elif not site.results:
        heights = fitting[0].heights
        rule.require(
            "block.height", f"{name} have {either(heights)} rows", one_of("inst", -2, *heights)
        )
        rule.require(
            "block.array_length",
            "the columns of a descriptor with array_length cannot be cut up",
            one_of("inst", -1, width),
        )


def _one_dimensional(site: Site, rule: Rule, tile: Type, plural: str) -> None:
    if site.name == "xegpu.prefetch_nd" or tile.bits % 8 or tile.array_length > 1:
        message = f"there are no 1-D block {plural} of this descriptor"
        rule.refuse("block.element", message, advice=_without_blocks(site))
        return
    runs = site.mode.setting.chip.runs
    sizes = [LANES * run for run in runs]
    if tile.bits == 8:
        sizes.append(2 * max(sizes))
    rule.require(
        "block.width",
        f"1-D block {plural} move {either(sizes)} elements",
        one_of("inst", 0, *sizes),
        advice=_without_blocks(site) if tile.shape[0] % min(sizes) else "",
    )
    rule.require(
        "block.lanes",
        f"1-D block {plural} have lane_layout [{LANES}] with lane_data [1]",
        has_lanes((LANES,), (1,)),
    )

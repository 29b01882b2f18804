"""The block, scattered and matrix accesses that LLVM 24 gets right."""

from __future__ import annotations

from xeplan.models.claims import (
    NEVER,
    Total,
    all_of,
    any_of,
    equals,
    one_of,
)
from xeplan.models.compilers import Compiler
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import LANES
from xeplan.models.types import DYNAMIC, Type
from xeplan.planner.analysis.constants import is_splat
from xeplan.planner.analysis.descriptors import descriptor_of
from xeplan.planner.rules.base import Rule, Site
from xeplan.planner.targets.base import Limits

_MOST_BATCHED_RANK = 5


def facts(op: Op, kernel: Kernel, compiler: Compiler) -> dict[str, object]:
    if op.name == "xegpu.load":
        return {"one_address": all(is_splat(value) for value in op.operands[1:])}
    descriptor = descriptor_of(op)
    if descriptor and len(descriptor.type.shape) > 2:
        return {"at_origin": _is_at_origin(op, descriptor.op, descriptor.type)}
    if op.name != "xegpu.load_nd":
        return {}
    found: dict[str, object] = {}
    if _is_sliced_across_blocks(kernel, op.results[0]):
        found["sliced_across_blocks"] = True
    from_view = op.operands[0].type.bits < 32 and not _is_whole_buffer(op.operands[0].op)
    if from_view and not compiler.transposes_views:
        found |= {"from_view": True, "may_unpack": True}
    return found


def _is_sliced_across_blocks(kernel: Kernel, value: Value) -> bool:
    for user, _ in kernel.uses(value):
        if user.name == "xegpu.convert_layout" and _is_sliced_across_blocks(
            kernel, user.results[0]
        ):
            return True
        if user.name == "vector.extract_strided_slice" and user.attrs["sizes"][-1] > LANES:
            return True
    return False


def _is_whole_buffer(maker: Op | None) -> bool:
    if maker is None or maker.name != "xegpu.create_nd_tdesc":
        return False
    source = maker.operands[0].type
    return source.offset == 0 and DYNAMIC not in (*source.shape, *(source.strides or ()))


def _is_at_origin(op: Op, maker: Op | None, tile: Type) -> bool:
    """Whether the tile is the corner of a memref that is at least as large."""
    if maker is None or maker.name != "xegpu.create_nd_tdesc":
        return False
    sizes = maker.operands[0].type.shape
    if len(sizes) != len(tile.shape) or DYNAMIC in sizes:
        return False
    offsets = (x if isinstance(x, int) else x.constant for x in op.attrs["offsets"])
    inside = all(size >= extent for size, extent in zip(sizes, tile.shape, strict=True))
    return inside and all(offset == 0 for offset in offsets)


def _tile_of(site: Site) -> Type:
    return next(kind for kind in site.operands if kind.kind == "tensor_desc")


def _batches(site: Site, rule: Rule) -> None:
    tile, compiler = _tile_of(site), site.mode.setting.compiler
    if len(tile.shape) <= 2:
        return
    advice = "make a 2-D descriptor for each plane, on a view or a pointer that starts at it"
    if tile.bits % 8:
        message = f"{compiler.title} lowers batched blocks only of whole bytes"
        rule.refuse("target.batch_element", message, advice=advice)
    elif compiler.batched_blocks and len(tile.shape) > _MOST_BATCHED_RANK:
        message = f"{compiler.title} lowers batched blocks only up to rank {_MOST_BATCHED_RANK}"
        rule.refuse("target.batch_rank", message, advice=advice)
    elif not compiler.batched_blocks:
        message = (
            f"{compiler.title} moves a tile of rank {len(tile.shape)} from the wrong place, unless "
            "it starts at the origin of its memref and no subgroups split it"
        )
        may_stay = site.attr("at_origin") and site.mode.blocked
        whole = equals("sg_data", tile.shape) if may_stay else NEVER
        rule.require("target.batch", message, whole, advice=advice)


def _arrays(site: Site, rule: Rule) -> None:
    """The peephole pass turns a 2-D descriptor that is wider than 16 into an array of blocks."""
    tile, compiler = _tile_of(site), site.mode.setting.compiler
    rank = len(tile.shape)
    if rank == 2 and tile.bits == 8 and not compiler.checks_arrays:
        rule.require(
            "target.byte_pairs",
            f"{compiler.title} cuts a block of bytes into columns of 16, "
            "which fails if a lane holds two",
            any_of(one_of("lane_count", -1, 1), one_of("lane_data", -1, 1)),
            advice="access pairs of bytes as i16 and use vector.bitcast, or give the tile 32 rows",
        )
    if rank < 2 or not site.mode.blocked or site.name == "xegpu.store_nd":
        return
    single = any_of(one_of("lane_count", -1, 1), one_of("lane_rounds", -1, 1))
    message = f"{compiler.title} turns no wide inst_data into an array_length"
    claim = single
    if compiler.forms_arrays:
        message += ", except for 2-D descriptors of whole bytes whose blocks are 16 wide"
        if rank == 2 and tile.bits >= 8:
            claim = any_of(single, one_of("lane_data", -1, 1))
    rule.require("target.array_length", message, claim)
    if site.attr("sliced_across_blocks"):
        message = "a slice of {0} is wider than one block, so it cannot come from an array of them"
        rule.require("target.array_slices", message, single)


def _transposed_views(site: Site, rule: Rule) -> None:
    if site.attr("from_view") and len(rule.shapes[0]) == 2:
        rule.require(
            "target.transposed_view",
            f"{site.mode.setting.compiler.title} loses a memref's offset and dynamic sizes in a "
            "transposed load with lane_data above 1",
            any_of(one_of("lane_count", 0, 1), one_of("lane_data", 1, 1)),
        )


def _four_bits(site: Site, rule: Rule) -> None:
    if _tile_of(site).bits == 4 and len(rule.shapes[0]) == 2:
        rule.require(
            "target.four_bit",
            f"{site.mode.setting.compiler.title} lowers only 4-bit loads that are 64 columns wide",
            one_of("inst", -1, 64),
            advice="load the tile as bytes, and use vector.bitcast",
        )


def _gather(site: Site, rule: Rule) -> None:
    compiler = site.mode.setting.compiler
    if not compiler.gathers_runs:
        message = f"{compiler.title} lowers {{op}} with one element per lane"
        rule.require("target.gather", message, one_of("lane_data", -1, 1))


def _matrix(site: Site, rule: Rule) -> None:
    """The chip's limit. The compiler lowers longer runs too, to vectors that no message has."""
    held = next(kind for kind in (*site.results, *site.operands) if kind.is_vector)
    most = site.mode.setting.chip.gather_bytes
    runs = [n for n in (1, 2, 4, 8, 16) if n == 1 or n * held.bits <= most * 8]
    rule.require(
        "matrix.run",
        f"one {{op}} is one message, so inst_data is lane_layout x lane_data, with a power of two "
        f"of elements and at most {most} bytes a lane",
        all_of(
            one_of("lane_rounds", range(len(held.shape)), 1),
            Total(quantity="lane_data", values=tuple(runs)),
        ),
    )
    if site.results and not loads_runs(held.element, len(held.shape)):
        rule.require(
            "target.narrow_float_run",
            f"{site.mode.setting.compiler.title} loads only one {held.element} a lane from a "
            "matrix of two or more dimensions",
            one_of("lane_data", range(len(held.shape)), 1),
        )


def loads_runs(element: str, rank: int) -> bool:
    """A run of 8-bit floats is loaded as bytes, and cast in a shape that is never linearised."""
    return rank == 1 or not element.startswith("f8")


LIMITS: Limits = [
    (("xegpu.load_nd", "xegpu.prefetch_nd", "xegpu.store_nd"), _batches),
    (("xegpu.load_nd", "xegpu.prefetch_nd", "xegpu.store_nd"), _arrays),
    (("xegpu.load_nd",), _transposed_views),
    (("xegpu.load_nd",), _four_bits),
    (("xegpu.load", "xegpu.store"), _gather),
    (("xegpu.load_matrix", "xegpu.store_matrix"), _matrix),
]

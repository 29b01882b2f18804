"""What LLVM 24 adds to the rules of accesses, products, slices and shape ops."""

from __future__ import annotations

from itertools import combinations

from xeplan.models.claims import (
    NEVER,
    Claim,
    Not,
    Ordered,
    Quantity,
    Total,
    all_of,
    any_of,
    equals,
    one_of,
    when,
)
from xeplan.models.compilers import Compiler
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import LANES, Shape
from xeplan.models.relations import Merged, RoundsKeepOrder
from xeplan.models.types import DYNAMIC, Type
from xeplan.planner.analysis.constants import constant_strides, is_splat, is_table
from xeplan.planner.analysis.descriptors import descriptor_of
from xeplan.planner.rules.base import Rule, Site
from xeplan.planner.targets.base import Limits

SLICES = (
    "vector.extract_strided_slice",
    "vector.insert_strided_slice",
    "vector.extract",
    "vector.insert",
)
_MOST_BATCHED_RANK = 5


def facts(op: Op, kernel: Kernel, compiler: Compiler) -> dict[str, object]:
    if op.name == "arith.constant" and op.results[0].type.is_vector:
        return {"strided": len(op.results[0].type.shape) <= 2 and bool(constant_strides(op))}
    if op.name == "vector.shape_cast":
        return {"of_table": is_table(op.operands[0]) and not _folds_into_broadcasts(kernel, op)}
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


def _folds_into_broadcasts(kernel: Kernel, op: Op) -> bool:
    source, result = op.operands[0].type, op.results[0].type
    users = (user.name for user, _ in kernel.uses(op.results[0]))
    only_adds = result.shape[-len(source.shape) :] == source.shape
    return only_adds and all(name == "vector.broadcast" for name in users)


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


def _product(site: Site, rule: Rule) -> None:
    compiler = site.mode.setting.compiler
    if "f" not in site.results[0].element and not compiler.integer_dpas:
        rule.refuse(
            "target.integer_dpas",
            f"the chip has an integer {{op}}, but {compiler.title} cannot lower it to XeVM",
            advice="convert both operands to f16 with arith.sitofp and accumulate in f32, "
            "which is exact up to 2^24",
        )


def _scaled_product(site: Site, rule: Rule) -> None:
    compiler = site.mode.setting.compiler
    if not compiler.dpas_mx:
        rule.refuse(
            "target.dpas_mx",
            f"{compiler.title} does not lower {{op}}",
            advice="widen both factors to bf16, multiply them by their scales, and use xegpu.dpas",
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


def limit_slices(site: Site, rule: Rule) -> None:
    if site.mode.workgroup:
        rule.refuse(
            "target.no_pattern",
            "no LLVM distributes {op} over subgroups",
            advice="load and store the parts separately",
        )
    dims = range(len(rule.shapes[0]))
    rule.require(
        "target.slice_data",
        "{op} lowers only with lane_data 1 on dimensions that have several lanes",
        all_of(*(any_of(one_of("lane_count", d, 1), one_of("lane_data", d, 1)) for d in dims)),
    )
    if site.name == "vector.insert_strided_slice":
        rule.require(
            "target.insert_lanes",
            f"{{op}} lowers only with all {LANES} lanes along one dimension",
            one_of("lane_count", dims, 1, LANES),
        )
    elif site.name == "vector.extract_strided_slice":
        pairs = combinations(dims, 2)
        rule.require(
            "target.slice_lanes",
            "{op} lowers only with lanes along one dimension",
            all_of(*(any_of(*(one_of("lane_count", d, 1) for d in pair)) for pair in pairs)),
        )
        if site.mode.blocked:
            single = (equals("inst", shape, port) for port, shape in enumerate(rule.shapes))
            rule.require(
                "target.slice_lanes",
                f"{{op}} of several tiles joins them first, which needs all {LANES} lanes along "
                "one dimension",
                any_of(one_of("lane_count", dims, 1, LANES), *single),
            )
    else:
        rule.require(
            "target.row_lanes",
            "{op} lowers only with lanes along the last dimension",
            one_of("lane_count", dims[:-1], 1),
        )


def _row(site: Site, rule: Rule) -> None:
    """Blocking does not cut these ops, and the lane run then garbles the layout of the whole."""
    if site.mode.blocked and len(rule.shapes) > 1:
        port = int(site.name == "vector.insert")
        rule.require(
            "target.row_tile",
            f"{site.mode.setting.compiler.title} lowers {{op}} only if its part is one tile",
            equals("inst", rule.shapes[port], port),
            advice="write it as a strided slice and a vector.shape_cast",
        )


def _constant(site: Site, rule: Rule) -> None:
    compiler = site.mode.setting.compiler
    splits = compiler.splits_tables or site.attr("splat") or site.attr("strided")
    if site.mode.workgroup and not splits:
        rule.require(
            "target.constant",
            f"{compiler.title} splits a constant over subgroups only if it is a splat, or evenly "
            "spaced indices",
            equals("sg_data", rule.shapes[0]),
        )


def _table(site: Site, rule: Rule) -> None:
    """Each lane extracts at its own position, which xegpu-vector-linearize takes only in 1-D."""
    compiler, rank = site.mode.setting.compiler, len(site.results[0].shape)
    table = not site.attr("splat") if site.name == "arith.constant" else site.attr("of_table")
    if table and rank > 1 and 0 in rule.results and not compiler.tables_of_any_rank:
        rule.require(
            "target.table",
            f"{compiler.title} shares a constant out over lanes only if it is a splat or has one "
            "dimension",
            one_of("lane_count", range(rank), 1, port=rule.results[0]),
            advice="load the table from a buffer, or compute it from 1-D constants with broadcasts",
        )


def _mask(site: Site, rule: Rule) -> None:
    rule.require(
        "target.mask",
        f"{site.mode.setting.compiler.title} lowers {{op}} only with lane_data 1",
        one_of("lane_data", range(len(rule.shapes[0])), 1),
        advice="compare a vector.step with each bound instead",
    )


def _rounds_in_order(site: Site, rule: Rule) -> None:
    shape, source = rule.shapes[0], site.operands[0].shape
    pairs = list(combinations(range(len(shape)), 2))
    if site.name == "vector.broadcast":
        padded = (1,) * (len(shape) - len(source)) + source
        pairs = [(early, late) for early, late in pairs if padded[early] > 1 and padded[late] == 1]
    else:
        order = site.attr("permutation")
        pairs = [(early, late) for early, late in pairs if order[early] > order[late]]
    if site.mode.workgroup and pairs and not site.mode.setting.compiler.orders_rounds:
        rule.require(
            "target.round_robin",
            f"{site.mode.setting.compiler.title} mixes up the blocks of {{op}} when two "
            "dimensions are round-robin",
            RoundsKeepOrder(pairs=tuple(pairs), shape=shape),
        )


def _broadcast_two_ways(site: Site, rule: Rule) -> None:
    """A block whose added dimensions are all 1 is mistaken for one with the source's dimensions."""
    shape, source = rule.shapes[0], site.operands[0].shape
    added = len(shape) - len(source)
    stretched = [added + d for d, extent in enumerate(source) if extent == 1 < shape[added + d]]
    compiler = site.mode.setting.compiler
    if not source or not 0 < added <= len(stretched) or compiler.two_way_broadcasts:
        return
    # The mistake shifts the dimensions that come before a stretched one.
    shifted = [added + d for d, extent in enumerate(source) if extent > 1]
    shifted = [d for d in shifted if d < stretched[-1]]
    if not shifted:
        return

    def mistaken(quantity: Quantity) -> Claim:
        choices = (
            all_of(
                Not(claim=any_of(*(one_of(quantity, d, 1) for d in chosen))),
                one_of(quantity, [d for d in stretched if d not in chosen], 1),
            )
            for chosen in combinations(stretched, added)
        )
        return all_of(one_of(quantity, range(added), 1), any_of(*choices))

    rule.require(
        "target.broadcast",
        f"where {{op}} both adds and stretches dimensions, {compiler.title} confuses them if a "
        "subgroup or a tile has only one position on the added ones",
        all_of(
            Not(claim=mistaken("sg_data")),
            when(mistaken("inst"), one_of("lane_unit", shifted, 1)),
        ),
        advice="add the dimensions with vector.shape_cast first",
    )


def _shape_cast(site: Site, rule: Rule) -> None:
    if not rule.relations or not isinstance(rule.relations[0], Merged):
        return
    shape, compiler = rule.shapes[0], site.mode.setting.compiler
    splits_early = rule.results[0] == 0 and any(len(g) > 1 for g in rule.relations[0].groups[:-1])
    if splits_early and not compiler.splits_any_dimension:
        rule.refuse(
            "target.early_split",
            f"{compiler.title} can split only the last dimension of {{1}}",
            advice="merge all dimensions with one shape_cast, and split them with a second",
        )
    order = tuple(reversed(range(len(shape))))
    rule.require(
        "target.shape_cast",
        f"{compiler.title} splits and merges dimensions only if subgroups and "
        "lanes are numbered row-major",
        all_of(Ordered(grid="sg", order=order, wrap=shape), Ordered(grid="lane", order=order)),
    )
    if rule.results[0] == 0 and site.mode.workgroup:
        _split_without_replicas(rule, rule.relations[0].groups, compiler)


def _split_without_replicas(rule: Rule, groups: tuple[Shape, ...], compiler: Compiler) -> None:
    """The source's grid is the product of a group's, in which replicas would count as owners."""
    shape = rule.shapes[0]
    order = tuple(reversed(range(len(shape))))
    for group in (group for group in groups if len(group) > 1):
        outside = tuple(0 if d in group else extent for d, extent in enumerate(shape))
        rule.require(
            "target.split_replicas",
            f"{compiler.title} splits a dimension of {{1}} only if subgroups share all of its "
            "parts or none",
            any_of(one_of("sg_count", group, 1), Ordered(grid="sg", order=order, wrap=outside)),
        )


LIMITS: Limits = [
    (("xegpu.load_nd", "xegpu.prefetch_nd", "xegpu.store_nd"), _batches),
    (("xegpu.load_nd", "xegpu.prefetch_nd", "xegpu.store_nd"), _arrays),
    (("xegpu.load_nd",), _transposed_views),
    (("xegpu.load_nd",), _four_bits),
    (("xegpu.dpas",), _product),
    (("xegpu.dpas_mx",), _scaled_product),
    (("xegpu.load", "xegpu.store"), _gather),
    (("xegpu.load_matrix", "xegpu.store_matrix"), _matrix),
    (SLICES, limit_slices),
    (("vector.extract", "vector.insert"), _row),
    (("arith.constant",), _constant),
    (("vector.create_mask", "vector.constant_mask"), _mask),
    (("arith.constant", "vector.shape_cast"), _table),
    (("vector.transpose", "vector.broadcast"), _rounds_in_order),
    (("vector.broadcast",), _broadcast_two_ways),
    (("vector.shape_cast",), _shape_cast),
]

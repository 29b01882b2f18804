"""What LLVM 22 asks of each op's layouts, beyond what the hardware does."""

from __future__ import annotations

from xeplan.models.claims import (
    NEVER,
    Claim,
    Not,
    Total,
    all_of,
    any_of,
    equals,
    has_lanes,
    one_of,
    single_round,
)
from xeplan.models.kernel import Kernel, Op
from xeplan.models.layout import LANES
from xeplan.models.relations import RoundsKeepOrder, WrapsEvenly
from xeplan.planner.control import LOOPS
from xeplan.planner.rules.base import Rule, Site
from xeplan.planner.rules.scattered import contiguous_dimension
from xeplan.planner.targets.base import Limit
from xeplan.planner.targets.llvm22_propagation import Requests
from xeplan.planner.targets.llvm22_roles import REDUCTION, is_splat, roles_of
from xeplan.planner.targets.main import SLICES, limit_slices

_SPIRV_SIZES = (1, 2, 3, 4, 8, 16)
_BLOCKS = ("xegpu.load_nd", "xegpu.prefetch_nd", "xegpu.store_nd")


def facts(kernel: Kernel) -> dict[Op, dict[str, object]]:
    """What the limits below know of an op's surroundings."""
    roles, found = roles_of(kernel), dict[Op, dict[str, object]]()
    requests = Requests(kernel)
    unheard, disputed = requests.unheard(), requests.disputed()
    reduced = {op.operands[0] for op in kernel.ops if op.name == REDUCTION}
    for op in kernel.ops:
        known = {"statistic": not op.regions and not roles.statistics.isdisjoint(op.results)}
        known |= {"unheard": op in unheard, "disputed": op in disputed}
        known["beside_reduction"] = not reduced.isdisjoint((*op.operands, *op.results))
        if op.name == REDUCTION:
            known["splat_accumulator"] = is_splat(op.operands[1])
        elif op.name == "xegpu.dpas":
            known["carried_accumulator"] = not roles.after_carrier.isdisjoint(op.operands)
        elif op.name in LOOPS:
            known["loop"] = True
            dropped = (value for value in op.results if not kernel.uses(value))
            known["drops_statistic"] = not roles.statistics.isdisjoint(dropped)
        elif op.name == "vector.shape_cast":
            users = (user.name for user, _ in kernel.uses(op.results[0]))
            known["only_broadcast"] = all(name == "vector.broadcast" for name in users)
        elif op.name.endswith("_matrix"):
            known["global_buffer"] = _in_global(op)
        found[op] = {name: True for name, holds in known.items() if holds}
    return found


def _in_global(access: Op) -> bool:
    maker = next(value for value in access.operands if value.type.kind == "mem_desc").op
    buffer = maker.operands[0].op if maker and maker.name == "xegpu.create_mem_desc" else None
    return buffer is not None and buffer.name == "memref.get_global"


def _subgroups(site: Site, rule: Rule) -> None:
    if not site.mode.workgroup:
        return
    for port in rule.attributes.values():
        rule.require(
            "llvm22.wrap_around",
            "LLVM 22 wraps subgroups around only on a dimension that their count divides",
            WrapsEvenly(port=port, shape=rule.shapes[port]),
        )
    for port, shape in enumerate(rule.shapes):
        if len(shape) == 1:
            rule.require(
                "llvm22.one_dimension",
                "on LLVM 22, neighbouring subgroups hold neighbouring blocks of the 1-D "
                f"{{{port}}}",
                one_of("sg_stride", 0, 1, port=port),
            )


def _rank(site: Site, rule: Rule) -> None:
    arrays = not site.mode.blocked and site.name in ("xegpu.load_nd", "vector.extract")
    if max(map(len, rule.shapes)) > 2 + arrays:
        rule.refuse("llvm22.rank", "LLVM 22 lowers {op} only in one or two dimensions")


def _spirv(site: Site, rule: Rule) -> None:
    if site.mode.setting.long_vectors:
        return

    def prefer(name: str, what: str, claim: Claim) -> None:
        message = f"LLVM 22's SPIR-V back end {what}, unless it is patched (`--long-vectors`)"
        rule.require(name, message, claim, last_resort=True)

    if site.name in _BLOCKS and len(rule.shapes[0]) == 1:
        prefer("llvm22.spirv_extension", "has no 1-D {op}", NEVER)
    elif site.name == "elementwise" and "bf16" in {t.element for t in site.operands + site.results}:
        prefer("llvm22.spirv_extension", "has no {op} of bf16", NEVER)
    elif site.name == "xegpu.load_nd" and site.results[0].element == "bf16":
        whole = any_of(one_of("inst", -2, 1, 2, 4, 8), Not(claim=has_lanes((1, LANES), (1, 1))))
        prefer("llvm22.spirv_extension", "cannot cut up the bf16 tiles of {0}", whole)
    # Reduced values and whole rows are taken apart into scalars, and a prefetch has no vector.
    if site.name in (REDUCTION, "xegpu.prefetch_nd") or site.attr("statistic"):
        return
    for port in range(len(rule.shapes)):
        prefer(
            "llvm22.long_vectors",
            f"takes 2, 3, 4, 8 or 16 elements per lane and aborts on {{{port}}}",
            Total(port=port, quantity="fragment", values=_SPIRV_SIZES),
        )


def _absent(site: Site, rule: Rule) -> None:
    rule.refuse("llvm22.no_pattern", "LLVM 22 cannot lower {op}")


def _blocks(site: Site, rule: Rule) -> None:
    tile = next(kind for kind in site.operands if kind.kind == "tensor_desc")
    if len(tile.shape) > 2 or tile.bits < 8 or tile.element.startswith(("f8", "tf32")):
        rule.refuse("llvm22.no_pattern", f"LLVM 22 cannot lower {{op}} of {tile}")
    if len(tile.shape) == 2 and site.mode.blocked:
        rule.require(
            "llvm22.array_length",
            "LLVM 22 has array lengths only in subgroup kernels without inst_data",
            any_of(one_of("lane_count", -1, 1), one_of("lane_rounds", -1, 1)),
        )
    if site.attr("statistic"):
        rule.refuse(
            "llvm22.broadcast_of_1d_load",
            "LLVM 22 cannot broadcast the result of a 1-D {op}; load it as a tile of one row",
        )


def _two_rows(site: Site, rule: Rule) -> None:
    if site.mode.blocked and len(rule.shapes[0]) == 2 and rule.shapes[0][1] > 1:
        rule.require(
            "llvm22.one_row",
            "LLVM 22 loads, stores and broadcasts single rows, but {op} needs tiles of two or more",
            Not(claim=one_of("inst", 0, 1)),
        )


def _one_round(site: Site, rule: Rule) -> None:
    shape = rule.shapes[0]
    rule.require(
        "llvm22.round_robin",
        "LLVM 22 gives each subgroup only one block of {op}, so it cannot be dealt out in rounds",
        single_round(shape, range(len(shape))),
    )


def _constant(site: Site, rule: Rule) -> None:
    if len(rule.shapes[0]) > 1:
        _one_round(site, rule)
    if not site.attr("splat"):
        rule.refuse("llvm22.constant", "LLVM 22 distributes only constants with one value")


def _broadcast(site: Site, rule: Rule) -> None:
    if not site.operands[0].is_vector:
        _one_round(site, rule)
    elif site.operands[0].shape[1:] == (1,):
        _rounds_in_order(site, rule)


def _rounds_in_order(site: Site, rule: Rule) -> None:
    if len(rule.shapes[0]) == 2:
        rule.require(
            "llvm22.round_robin",
            "LLVM 22 mixes up the blocks of {op} if both dimensions are dealt out in rounds",
            RoundsKeepOrder(pairs=((0, 1),), shape=rule.shapes[0]),
        )


def _shape_cast(site: Site, rule: Rule) -> None:
    source, result = site.operands[0].shape, site.results[0].shape
    spread = len(source) == 1 and result in ((*source, 1), (1, *source))
    if not spread or (site.mode.workgroup and not site.attr("only_broadcast")):
        rule.refuse(
            "llvm22.shape_cast",
            "LLVM 22 lowers {op} only from N to Nx1 or 1xN, and straight into a broadcast",
        )


def _bitcast(site: Site, rule: Rule) -> None:
    if site.mode.workgroup:
        rule.refuse("llvm22.no_pattern", "LLVM 22 cannot distribute {op} over subgroups")


def _dpas(site: Site, rule: Rule) -> None:
    if site.results[0].bits < 32 and site.attr("carried_accumulator") and site.mode.blocked:
        rule.refuse(
            "llvm22.narrow_accumulator",
            "LLVM 22 cannot carry a 16-bit accumulator of {op} through a loop; accumulate in f32",
        )


def _gather(site: Site, rule: Rule) -> None:
    rule.require(
        "llvm22.gather",
        f"LLVM 22 lowers {{op}} only in one dimension, with exactly {LANES} elements per subgroup",
        all_of(
            equals("sg_data", (LANES,)),
            has_lanes((LANES,), (1,)),
            single_round(rule.shapes[0], [0]),
        )
        if len(rule.shapes[0]) == 1
        else NEVER,
    )


def _matrix(site: Site, rule: Rule) -> None:
    held = next(kind for kind in (*site.results, *site.operands) if kind.is_vector)
    if len(held.shape) != 2 or contiguous_dimension(site) != 0:
        rule.refuse("llvm22.matrix", "LLVM 22 miscompiles {op} unless the mem_desc is column-major")
        return
    if not site.attr("global_buffer"):
        rule.refuse("llvm22.matrix", "LLVM 22 lowers {op} only on a buffer from memref.get_global")
    heights = [n for n in (2, 4, 8, 16) if n * held.bits <= 256]
    rule.require(
        "llvm22.matrix",
        "on LLVM 22, each lane of {op} moves one column of 2 or more elements, up to 32 bytes",
        all_of(has_lanes((1, LANES), (1, 1)), one_of("inst", 0, *heights)),
    )


def _reduction(site: Site, rule: Rule) -> None:
    shape, dims = rule.shapes[0], site.attr("reduction_dims")
    if len(shape) != 2 or len(dims) != 1:
        rule.refuse("llvm22.no_pattern", "LLVM 22 reduces only one dimension of a 2-D value")
        return
    rule.require(
        "llvm22.reduction",
        "LLVM 22 reduces within a subgroup only, with lane_layout [1, 16], and rows in one piece",
        all_of(
            one_of("sg_data", dims, shape[dims[0]]),
            has_lanes((1, LANES), (1, 1)),
            one_of("tiles", 1, 1),
        ),
    )
    if dims == (1,) and not site.attr("splat_accumulator"):
        rule.refuse(
            "llvm22.row_accumulator",
            "LLVM 22 starts a reduction of rows only from a constant; combine {1} with the "
            "result afterwards",
        )
    if not site.attr("splat_accumulator"):
        _one_round(site, rule)
    if site.mode.blocked and site.attr("disputed"):
        rule.refuse(
            "llvm22.reduced_carrier",
            "LLVM 22 fails if {op} is the last use of a tile that a loop or branch also hands to "
            "an anchor; store or combine the tile after reducing it",
        )


def _beside_reduction(site: Site, rule: Rule) -> None:
    """A conversion that only the reduction reads is what keeps blocking from cutting its rows."""
    if site.mode.blocked and site.attr("beside_reduction") and len(rule.shapes[0]) == 2:
        rule.require(
            "llvm22.reduction",
            f"on LLVM 22, {{op}} next to a reduction works on tiles {LANES} columns wide",
            one_of("lane_rounds", -1, 1),
        )


def _carried(site: Site, rule: Rule) -> None:
    if site.attr("unheard"):
        rule.refuse(
            "llvm22.unused_carrier",
            "LLVM 22 fails on {op} if a vector that it yields reaches no dpas, store_nd or scatter",
        )
    if len(rule.shapes[0]) == 1 and site.attr("loop"):
        one_each = all_of(one_of("sg_data", 0, LANES), one_of("lane_count", 0, LANES))
        rule.require(
            "llvm22.carried_scalar",
            "LLVM 22 cannot carry {0} through a loop with only one element in each lane",
            Not(claim=any_of(one_of("sg_data", 0, 1), one_each)),
        )
        if site.attr("drops_statistic"):
            rule.require(
                "llvm22.unused_carrier",
                "LLVM 22 spreads a loop's 1-D vectors over lanes only if their results are used",
                one_of("lane_count", 0, 1),
            )


LIMITS: list[tuple[tuple[str, ...], Limit]] = [
    (("*",), _subgroups),
    (("*",), _rank),
    (("*",), _spirv),
    (("xegpu.dpas_mx", "vector.interleave", "vector.deinterleave", "vector.reduction"), _absent),
    (("vector.create_mask", "vector.constant_mask"), _gather),
    (("xegpu.load", "xegpu.store", "vector.step"), _gather),
    (SLICES, limit_slices),
    (_BLOCKS, _blocks),
    (("elementwise", "xegpu.dpas", "vector.broadcast", "vector.transpose"), _two_rows),
    ((REDUCTION,), _two_rows),
    (("elementwise", "vector.broadcast", "vector.transpose"), _beside_reduction),
    (("arith.constant",), _constant),
    (("vector.broadcast",), _broadcast),
    (("vector.shape_cast",), _shape_cast),
    (("vector.transpose",), _rounds_in_order),
    (("vector.bitcast",), _bitcast),
    (("xegpu.dpas",), _dpas),
    (("xegpu.load_matrix", "xegpu.store_matrix"), _matrix),
    ((REDUCTION,), _reduction),
    (("carried",), _carried),
]

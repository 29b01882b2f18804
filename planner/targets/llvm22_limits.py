"""What LLVM 22 asks of each op's layouts, beyond what the hardware does."""

from __future__ import annotations

import networkx as nx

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
from xeplan.models.kernel import ANCHORS, Kernel, Op
from xeplan.models.layout import LANES
from xeplan.models.relations import RoundsKeepOrder, WrapsEvenly
from xeplan.planner.analysis.constants import is_splat
from xeplan.planner.analysis.control import LOOPS
from xeplan.planner.analysis.llvm22_roles import CONVERT, REDUCTION, roles_of, vectors
from xeplan.planner.rules.base import Mode, Rule, Site
from xeplan.planner.rules.scattered import contiguous_dimension
from xeplan.planner.targets.base import Limit
from xeplan.planner.targets.llvm22_forms import refusals
from xeplan.planner.targets.llvm22_scalars import first_stranded
from xeplan.planner.targets.llvm22_spirv import limit_spirv
from xeplan.planner.targets.llvm24_slices import SLICES, limit_slices
from xeplan.planner.transforms.llvm22_identities import origin_of

_CHIPS = ("bmg", "pvc")
_TILE_OPS = ("elementwise", "vector.broadcast", "vector.transpose")
_BLOCKS = ("xegpu.load_nd", "xegpu.prefetch_nd", "xegpu.store_nd")


def facts(kernel: Kernel, mode: Mode) -> dict[Op, dict[str, object]]:
    """What the limits below know of an op's surroundings."""
    roles, found = roles_of(kernel), dict[Op, dict[str, object]]()
    reduced = {op.operands[0] for op in kernel.ops if op.name == REDUCTION}
    for op in kernel.ops:
        unused = [value for value in op.results if not kernel.uses(value)]
        known = {
            "statistic": not op.regions and not roles.statistics.isdisjoint(op.results),
            "beside_reduction": not reduced.isdisjoint((*op.operands, *op.results)),
            "splat_accumulator": op.name == REDUCTION and is_splat(op.operands[1]),
            "into_reduction": op.name == CONVERT and _only_reduced(kernel, op),
            "loop": op.name in LOOPS,
            "drops_statistic": not roles.statistics.isdisjoint(unused),
            "dead_end": bool(unused and vectors(op.operands)),
            "lone_product": op.name == "xegpu.dpas" and _between_accesses(kernel, op),
            "known_chip": op.name == "xegpu.load_nd" and (kernel.chip or _CHIPS)[0] in _CHIPS,
        }
        found[op] = {name: True for name, holds in known.items() if holds}
    for op, reasons in refusals(kernel, mode).items():
        found.setdefault(op, {})["refusals"] = reasons
    if stranded := first_stranded(kernel, mode.workgroup):
        # Only an op with a layout can be refused. The nearest access stands in for this one.
        anchors = [op for op in kernel.ops if op.name in ANCHORS]
        later = nx.descendants(kernel.graph, stranded.op)
        for op in [op for op in anchors if op in later][:1] or anchors[:1]:
            found[op]["stranded"] = (stranded.rule, stranded.reason, stranded.advice)
    return found


def _only_reduced(kernel: Kernel, op: Op) -> bool:
    return {user.name for user, _ in kernel.uses(op.results[0])} == {REDUCTION}


def _between_accesses(kernel: Kernel, op: Op) -> bool:
    """Whether only block loads feed an op, and only block stores read it."""
    makers = {value.op and value.op.name for value in map(origin_of, op.operands)}
    users = {user.name for user, _ in kernel.uses(op.results[0])}
    return makers == {"xegpu.load_nd"} and users == {"xegpu.store_nd"}


def _form(site: Site, rule: Rule) -> None:
    for name, reason in site.attr("refusals", ()):
        rule.refuse(f"llvm22.{name}", f"LLVM 22 {reason}")
    if stranded := site.attr("stranded"):
        name, reason, advice = stranded
        rule.refuse(f"llvm22.{name}", f"LLVM 22 {reason}", advice=advice)
    # Copies are made only for users, but an op that reads a distributed vector needs a layout.
    rule.recomputable &= not site.attr("dead_end")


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


def _blocks(site: Site, rule: Rule) -> None:
    tile = next(kind for kind in site.operands if kind.kind == "tensor_desc")
    if len(tile.shape) == 2 and site.mode.blocked:
        rule.require(
            "llvm22.array_length",
            "LLVM 22 has array lengths only in subgroup kernels without inst_data",
            any_of(one_of("lane_count", -1, 1), one_of("lane_rounds", -1, 1)),
        )
    if site.mode.workgroup and len(tile.shape) == 2:
        shape = rule.shapes[0]
        packed = (
            all_of(one_of("sg_count", d, 1), Not(claim=one_of("sg_stride", 1 - d, 1)))
            for d in (0, 1)
        )
        rule.require(
            "llvm22.wrap_around",
            "LLVM 22 refuses a descriptor that wraps subgroups around and also deals out rounds",
            any_of(single_round(shape, (0, 1)), Not(claim=any_of(*packed))),
        )
    if site.results and tile.bits < 32 and not site.attr("known_chip"):
        rule.require(
            "llvm22.chip",
            f"LLVM 22 transposes {tile.bits}-bit loads only if #xevm.target names pvc or bmg",
            one_of("lane_count", -1, LANES),
        )


def _two_rows(site: Site, rule: Rule) -> None:
    if site.attr("lone_product"):
        return
    claim: Claim = Not(claim=one_of("inst", 0, 1))
    if site.name == "vector.broadcast" and not site.operands[0].is_vector:
        claim = any_of(claim, Total(quantity="tiles", values=(1,)))
    if site.mode.blocked and len(rule.shapes[0]) == 2 and rule.shapes[0][1] > 1:
        rule.require(
            "llvm22.one_row",
            "LLVM 22 loads, stores and broadcasts single rows, but {op} needs tiles of two or more",
            claim,
        )


def _one_round(rule: Rule) -> None:
    shape = rule.shapes[0]
    rule.require(
        "llvm22.round_robin",
        "LLVM 22 gives each subgroup only one block of {op}, so it cannot be dealt out in rounds",
        single_round(shape, range(len(shape))),
    )


def _constant(site: Site, rule: Rule) -> None:
    if len(rule.shapes[0]) > 1:
        _one_round(rule)


def _broadcast(site: Site, rule: Rule) -> None:
    if not site.operands[0].is_vector:
        _one_round(rule)
        return
    shape, source = rule.shapes[0], site.operands[0].shape
    padded = (1,) * (len(shape) - len(source)) + source
    stretched = [d for d, extent in enumerate(shape) if padded[d] != extent]
    rule.require(
        "llvm22.round_robin",
        "LLVM 22 makes one block of {op} for each block of its source, so the dimension that it "
        "stretches cannot be dealt out in rounds",
        single_round(shape, stretched),
    )
    rule.require(
        "llvm22.packed_broadcast",
        "LLVM 22 gives the source of {op} the lane_data of its result, which must therefore be 1 "
        "along the dimension that it stretches; so a dpas cannot take it as B",
        all_of(*(one_of("lane_data", d, 1) for d in stretched)),
    )


def _rounds_in_order(site: Site, rule: Rule) -> None:
    if len(rule.shapes[0]) == 2:
        rule.require(
            "llvm22.round_robin",
            "LLVM 22 mixes up the blocks of {op} if both dimensions are dealt out in rounds",
            RoundsKeepOrder(pairs=((0, 1),), shape=rule.shapes[0]),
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
    heights = [n for n in (2, 4, 8, 16) if n * held.bits <= 256]
    rule.require(
        "llvm22.matrix",
        "on LLVM 22, each lane of {op} moves one column of 2 or more elements, up to 32 bytes",
        all_of(has_lanes((1, LANES), (1, 1)), one_of("inst", 0, *heights)),
    )


def _reduction(site: Site, rule: Rule) -> None:
    shape, dims = rule.shapes[0], site.attr("reduction_dims")
    if len(shape) != 2 or len(dims) != 1:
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
    if not site.attr("splat_accumulator"):
        _one_round(rule)


def _beside_reduction(site: Site, rule: Rule) -> None:
    """A conversion that only the reduction reads is what keeps blocking from cutting its rows."""
    if site.mode.blocked and site.attr("beside_reduction") and len(rule.shapes[0]) == 2:
        rule.require(
            "llvm22.reduction",
            f"on LLVM 22, {{op}} next to a reduction works on tiles {LANES} columns wide",
            one_of("lane_rounds", -1, 1),
        )


def _carried(site: Site, rule: Rule) -> None:
    if site.attr("loop"):
        _two_rows(site, rule)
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
    (("*",), _form),
    (("*",), _subgroups),
    (("*",), _rank),
    (("*",), limit_spirv),
    (("xegpu.load", "xegpu.store", "vector.step", "vector.constant_mask"), _gather),
    (SLICES, limit_slices),
    (_BLOCKS, _blocks),
    ((*_TILE_OPS, *SLICES, "xegpu.dpas", REDUCTION), _two_rows),
    (_TILE_OPS, _beside_reduction),
    (("arith.constant",), _constant),
    (("vector.broadcast",), _broadcast),
    (("vector.transpose",), _rounds_in_order),
    (("xegpu.load_matrix", "xegpu.store_matrix"), _matrix),
    ((REDUCTION,), _reduction),
    (("carried",), _carried),
]

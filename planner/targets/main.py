"""LLVM main, as of September 2026. These limits were read from its source, not run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

from xeplan.models.claims import (
    Claim,
    Total,
    all_of,
    any_of,
    equals,
    one_of,
)
from xeplan.models.errors import Diagnostic
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import Shape
from xeplan.models.logic import Truth, count, divides, every, pick
from xeplan.models.relations import RoundsKeepOrder
from xeplan.models.tiling import Tiling
from xeplan.planner.emit.main_spelling import annotate
from xeplan.planner.rules.base import Mode, Rule, Site
from xeplan.planner.targets.base import Edge, LaneCase, Target
from xeplan.planner.targets.main_lanes import DONOR, RANK_TWO, REPACK
from xeplan.planner.targets.main_reductions import limit_flat_reduction, limit_reduction

if TYPE_CHECKING:
    from xeplan.planner.emit.spelled import Spelled

_AFTER_BLOCK_LOAD = "after a block load"
SLICES = (
    "vector.extract_strided_slice",
    "vector.insert_strided_slice",
    "vector.extract",
    "vector.insert",
)


class _Main(Target):
    name = "LLVM main"
    converts = (
        "lanes exchange data in only five fixed patterns, and SLM serves only to move "
        "whole bytes between subgroups"
    )
    folds_lane_data = converts_through_slm = True
    strict_properties = stacks_arrays = needs_accumulator = True

    def facts(self, kernel: Kernel, mode: Mode) -> dict[Op, dict[str, object]]:
        facts: dict[Op, dict[str, object]] = {}
        sized = any(name.endswith("known_block_size") for name in kernel.function.attrs)
        launched_only = kernel.threads is not None and not sized
        for op in kernel.ops:
            if op.name == "vector.multi_reduction":
                start = op.operands[1].op
                splat = bool(start and start.attrs.get("splat"))
                facts[op] = {"splat_accumulator": splat, "launched_only": launched_only}
            elif op.name == "arith.constant" and op.results[0].type.is_vector:
                facts[op] = {"strided": _has_constant_strides(op)}
        return facts

    def place(self, kernel: Kernel, mode: Mode) -> Callable[[Value, Op], str]:
        def classify(value: Value, user: Op) -> str:
            loaded = value.op is not None and value.op.name == "xegpu.load_nd"
            return _AFTER_BLOCK_LOAD * (loaded and mode.blocked)

        return classify

    def regroups(self, edge: Edge, source: Tiling, target: Tiling) -> Truth:
        only_cuts = every(divides(b.inst, a.inst) for a, b in zip(source, target, strict=True))
        return self.regroups_freely(source) | (_unpacked_lanes(source) & only_cuts)

    def regroups_freely(self, tiling: Tiling) -> Truth:
        # A regroup leaves strided slices. Lane distribution refuses them on packed lanes, and
        # refuses those that join tiles if the lanes lie on two dimensions.
        return _unpacked_lanes(tiling) & (count(axis.lane_count > 1 for axis in tiling) <= 1)

    def first_step(self, edge: Edge, source: Tiling) -> Tiling:
        # A wide load gets its array length only if it is cut into single blocks at once.
        if edge.place != _AFTER_BLOCK_LOAD or len(source) != 2:
            return source
        rows, columns = source
        width = pick(columns.lane_count > 1, columns.lane_unit, columns.inst)
        return rows, columns._replace(inst=width)

    def lane_cases(self, edge: Edge) -> Sequence[LaneCase]:
        donor = (DONOR,) if "donor scheme" in edge.mode.setting.compiler.lane_patterns else ()
        return (REPACK, *(RANK_TWO if len(edge.shape) == 2 else ()), *donor)

    def notes(self, spelled: Spelled) -> list[Diagnostic]:
        message = (
            "the hardware has an integer dpas and LLVM main lays it out, but its XeVM lowering "
            "appears to take only floating-point types"
        )
        products = (op for op in spelled.network.kernel.ops if op.name == "xegpu.dpas")
        integer = [op for op in products if op.results[0].type.element.endswith("i32")]
        return [op.diagnostic("note", message) for op in integer[:1]]

    def annotate(self, spelled: Spelled) -> None:
        annotate(spelled)


MAIN = _Main()


def _unpacked_lanes(tiling: Tiling) -> Truth:
    return every((axis.lane_count == 1) | (axis.lane_data == 1) for axis in tiling)


def _has_constant_strides(op: Op) -> bool:
    kind, elements = op.results[0].type, op.attrs.get("elements", ())
    if kind.element != "index" or len(kind.shape) > 2 or len(elements) != kind.size:
        return False
    width, first = kind.shape[-1], elements[0]
    across = elements[1] - first if width > 1 else 0
    down = elements[width] - first if len(elements) > width else 0
    return all(
        x == first + at // width * down + at % width * across for at, x in enumerate(elements)
    )


def whole(shape: Shape, port: int = 0) -> Claim:
    return equals("sg_data", shape, port)


@MAIN.limit("xegpu.load_nd", "xegpu.prefetch_nd", "xegpu.store_nd")
def _blocks(site: Site, rule: Rule) -> None:
    tile = next(kind for kind in site.operands if kind.kind == "tensor_desc")
    rank = len(tile.shape)
    if rank > 5 or (rank > 2 and tile.bits % 8):
        rule.refuse("main.batch", "LLVM main lowers batched blocks of whole bytes, up to rank 5")
    if rank < 2 or not site.mode.blocked or site.name == "xegpu.store_nd":
        return
    single = any_of(one_of("lane_count", -1, 1), one_of("lane_rounds", -1, 1))
    rule.require(
        "main.array_length",
        "LLVM main turns a wide inst_data into an array_length only for 2-D descriptors "
        "of whole bytes whose blocks are 16 wide",
        any_of(single, one_of("lane_data", -1, 1)) if rank == 2 and tile.bits >= 8 else single,
    )
    if tile.bits == 4 and site.results:
        rule.require(
            "main.four_bit",
            "LLVM main appears to lower only 4-bit loads that are 64 columns wide; to be safe, "
            "load {0} as bytes and bitcast it",
            one_of("inst", -1, 64),
            last_resort=True,
        )


@MAIN.limit("xegpu.load", "xegpu.store")
def _gather(site: Site, rule: Rule) -> None:
    rule.require(
        "main.gather",
        "LLVM main lowers {op} with one element per lane",
        one_of("lane_data", -1, 1),
    )


@MAIN.limit("xegpu.load_matrix", "xegpu.store_matrix")
def _matrix(site: Site, rule: Rule) -> None:
    held = next(kind for kind in (*site.results, *site.operands) if kind.is_vector)
    most = site.mode.setting.chip.gather_bytes
    runs = [n for n in (1, 2, 4, 8, 16) if n == 1 or n * held.bits <= most * 8]
    rule.require(
        "main.matrix",
        f"on LLVM main, inst_data of {{op}} is lane_layout x lane_data, at most {most} "
        "bytes a lane",
        all_of(
            one_of("lane_rounds", range(len(held.shape)), 1),
            Total(quantity="lane_data", values=tuple(runs)),
        ),
    )


@MAIN.limit(*SLICES)
def limit_slices(site: Site, rule: Rule) -> None:
    if site.mode.workgroup:
        rule.refuse(
            "target.no_pattern",
            "no LLVM distributes {op} over subgroups; load and store the parts separately, "
            "or write the kernel at subgroup level",
        )
    dims = range(len(rule.shapes[0]))
    rule.require(
        "target.slice_lanes",
        "{op} lowers only with lane_data 1 on dimensions that have several lanes",
        all_of(*(any_of(one_of("lane_count", d, 1), one_of("lane_data", d, 1)) for d in dims)),
    )
    if site.name == "vector.insert_strided_slice":
        pairs = combinations(dims, 2)
        rule.require(
            "target.slice_lanes",
            "{op} lowers only with lanes along one dimension",
            all_of(*(any_of(*(one_of("lane_count", d, 1) for d in pair)) for pair in pairs)),
        )
    elif not site.name.endswith("slice"):
        rule.require(
            "target.slice_lanes",
            "{op} lowers only with lanes along the last dimension",
            one_of("lane_count", dims[:-1], 1),
        )


@MAIN.limit("arith.constant")
def _constant(site: Site, rule: Rule) -> None:
    if site.mode.workgroup and not site.attr("splat") and not site.attr("strided"):
        rule.require(
            "main.constant",
            "LLVM main splits a constant over subgroups only if it is a splat, "
            "or evenly spaced indices",
            whole(rule.shapes[0]),
        )


@MAIN.limit("vector.transpose", "vector.broadcast")
def _rounds_in_order(site: Site, rule: Rule) -> None:
    shape, source = rule.shapes[0], site.operands[0].shape
    pairs = list(combinations(range(len(shape)), 2))
    if site.name == "vector.broadcast":
        padded = (1,) * (len(shape) - len(source)) + source
        pairs = [(early, late) for early, late in pairs if padded[early] > 1 and padded[late] == 1]
    if site.mode.workgroup and pairs:
        rule.require(
            "main.round_robin",
            "LLVM main appears to mix up the blocks of {op} when two dimensions are round-robin",
            RoundsKeepOrder(pairs=tuple(pairs), shape=shape),
            last_resort=True,
        )


MAIN.limit("vector.reduction")(limit_flat_reduction)
MAIN.limit("vector.multi_reduction")(limit_reduction)

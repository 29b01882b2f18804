"""LLVM 22. Every limit here was measured with Debian's `mlir-opt-22` and a lane simulator."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from xeplan.models.claims import Total, all_of, any_of, equals, has_lanes, one_of, single_round
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import LANES, AnyLayout, Shape, Slice
from xeplan.models.logic import Truth, every
from xeplan.models.relations import WrapsEvenly
from xeplan.models.tiling import Tiling
from xeplan.planner.rules.base import Mode, Rule, Site
from xeplan.planner.rules.scattered import contiguous_dimension
from xeplan.planner.targets.base import Edge, Target
from xeplan.planner.targets.llvm22_spelling import annotate, statistics
from xeplan.planner.targets.main import SLICES, limit_slices

if TYPE_CHECKING:
    from xeplan.planner.spelled import Spelled

_STATISTIC, _AFTER_LOAD, _INTO_REDUCTION = "statistic", "after a load", "into a reduction"
_SPIRV_SIZES = (1, 2, 3, 4, 8, 16)


class _Llvm22(Target):
    name = "LLVM 22"
    converts = "only inst_data can change"

    def facts(self, kernel: Kernel, mode: Mode) -> dict[Op, dict[str, object]]:
        found = statistics(kernel)
        return {value.op: {"statistic": True} for value in found if value.op}

    def place(self, kernel: Kernel, mode: Mode) -> Callable[[Value, Op], str]:
        found = statistics(kernel)

        def classify(value: Value, user: Op) -> str:
            if value in found:
                return _STATISTIC
            if user.name == "vector.multi_reduction":
                return _INTO_REDUCTION
            producer = value.op.name if value.op else ""
            return _AFTER_LOAD * (producer in ("xegpu.load_nd", "xegpu.load_matrix"))

        return classify

    def regroups(self, edge: Edge, source: Tiling, target: Tiling) -> Truth:
        if edge.place in (_STATISTIC, _INTO_REDUCTION):
            return True
        narrower = every(a.inst >= b.inst for a, b in zip(source, target, strict=True))
        return edge.place == _AFTER_LOAD and narrower

    def writes_regroups(self, edge: Edge) -> bool:
        return edge.place != _STATISTIC

    def takes(self, layout: AnyLayout, shape: Shape) -> bool:
        counts = layout.effective("sg_layout") or shape
        return isinstance(layout, Slice) or all(
            e % n == 0 for e, n in zip(shape, counts, strict=True)
        )

    def annotate(self, spelled: Spelled) -> None:
        annotate(spelled)


LLVM_22 = _Llvm22()
LLVM_22.limit(*SLICES)(limit_slices)


@LLVM_22.limit("*")
def _everything(site: Site, rule: Rule) -> None:
    exempt = site.name == "vector.multi_reduction" or site.attr("statistic")
    for port, shape in enumerate(rule.shapes):
        if site.mode.workgroup and port in rule.attributes.values():
            rule.require(
                "llvm22.wrap_around",
                "LLVM 22 wraps subgroups around only on a dimension that their count divides",
                WrapsEvenly(port=port, shape=shape),
            )
        if not site.mode.setting.long_vectors and not exempt:
            rule.require(
                "llvm22.long_vectors",
                "LLVM 22's SPIR-V back end takes 2, 3, 4, 8 or 16 elements per lane, and aborts "
                f"on {{{port}}} unless it is patched (`--long-vectors`)",
                Total(port=port, quantity="fragment", values=_SPIRV_SIZES),
                last_resort=True,
            )


@LLVM_22.limit("xegpu.dpas_mx", "vector.interleave", "vector.deinterleave", "vector.reduction")
def _absent(site: Site, rule: Rule) -> None:
    rule.refuse("llvm22.no_pattern", "LLVM 22 cannot lower {op}")


@LLVM_22.limit("xegpu.load_nd", "xegpu.prefetch_nd", "xegpu.store_nd")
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


@LLVM_22.limit("xegpu.load", "xegpu.store", "vector.step")
def _gather(site: Site, rule: Rule) -> None:
    rule.require(
        "llvm22.gather",
        f"LLVM 22 lowers {{op}} only in one dimension, with exactly {LANES} elements per subgroup",
        all_of(equals("sg_data", (LANES,)), has_lanes((LANES,), (1,)))
        if len(rule.shapes[0]) == 1
        else any_of(),
    )


@LLVM_22.limit("xegpu.load_matrix", "xegpu.store_matrix")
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


@LLVM_22.limit("vector.multi_reduction")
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
            single_round(shape, (0, 1)),
            has_lanes((1, LANES), (1, 1)),
            one_of("tiles", [1] * (dims == (1,)), 1),
        ),
    )

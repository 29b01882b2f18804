"""Whether a compiler lowers a conversion: as one op, as a chain, or not at all.

The checker judges each `convert_layout` as it is written. The planner's route supplies the
layouts that a chain may stop at, and the price.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import combinations, pairwise
from math import gcd

import networkx as nx

from xeplan.models.compilers import Compiler
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import LANES, AnyLayout, Shape
from xeplan.models.report import Kind
from xeplan.models.request import Setting
from xeplan.models.spelling import complete, spell, widened
from xeplan.models.tiling import (
    LANE_FIELDS,
    Axis,
    Tiling,
    period,
    same_lanes,
    same_subgroups,
    same_tile,
    tiling_of,
    unpacked,
)
from xeplan.models.transfer import Build, Hop, Lowering
from xeplan.models.types import Type
from xeplan.planner.checker import check_kernel
from xeplan.planner.conversions.costs import cost_of
from xeplan.planner.conversions.routes import route, total_work
from xeplan.planner.mlir.program import parse
from xeplan.planner.network.edge import Edge, Step
from xeplan.planner.rules.base import Mode
from xeplan.planner.targets import target_of

_NAMES = re.compile(r"`%(given|held|converted)`")


def build_of(compiler: Compiler) -> Build:
    return f"{compiler.name}+donor" if _has_donor_scheme(compiler) else compiler.name


def _title(compiler: Compiler) -> str:
    return f"{compiler.title} + donor scheme" if _has_donor_scheme(compiler) else compiler.title


def _has_donor_scheme(compiler: Compiler) -> bool:
    return "donor scheme" in compiler.lane_patterns


def has_field(layout: AnyLayout, field: str) -> bool:
    return layout.effective(field) is not None


def tilings(shape: Shape, source: AnyLayout, target: AnyLayout) -> tuple[Tiling, Tiling]:
    """Both meanings. A side without lanes takes the other's, or else the compiler's default."""
    start, end = tiling_of(source, shape), tiling_of(target, shape)
    if has_field(source, "lane_layout"):
        return start, end if has_field(target, "lane_layout") else _with_lanes(end, start)
    if has_field(target, "lane_layout"):
        return _with_lanes(start, end), end
    lanes = gcd(LANES, start[-1].inst, end[-1].inst)
    default = (*start[:-1], start[-1]._replace(lane_count=lanes))
    return _with_lanes(start, default), _with_lanes(end, default)


def _with_lanes(tiling: Tiling, other: Tiling) -> Tiling:
    return tuple(
        Axis(*x[: LANE_FIELDS.start], *y[LANE_FIELDS]) if x.inst % y.lane_unit == 0 else x
        for x, y in zip(tiling, other, strict=True)
    )


def kind_of(shape: Shape, source: AnyLayout, target: AnyLayout) -> Kind:
    """By who holds each element, whatever a compiler makes of the spelling."""
    start, end = tilings(shape, source, target)
    for x, y in zip(start, end, strict=True):
        if x.digit("sg") != y.digit("sg") or (x.sg_count > 1 and x.sg_data != y.sg_data):
            return "slm"
    known = has_field(source, "lane_layout") and has_field(target, "lane_layout")
    return "lane" if known and not same_lanes(unpacked(start), unpacked(end)) else "regroup"


def _kernel_with(value: Type, source: AnyLayout, target: AnyLayout) -> Kernel:
    """The first op holds the conversion's input to `source`, as an anchor would."""
    convert = "xegpu.convert_layout {} <{{input_layout = {}, target_layout = {}}}> : {}".format
    zero = "0.0" if "f" in value.element else "0"
    return parse(
        "gpu.module @m { gpu.func @k() kernel {\n"
        f"%given = arith.constant {{layout_result_0 = {source}}} dense<{zero}> : {value}\n"
        f"%held = {convert('%given', source, source, value)}\n"
        f"%converted = {convert('%held', source, target, value)}\n"
        "gpu.return } }"
    ).kernels[0]


def _fault(value: Type, source: AnyLayout, target: AnyLayout, setting: Setting) -> str | None:
    """Why one `convert_layout` does not lower, or gives wrong numbers."""
    # A replay would drop the conversion's work, as nothing uses its result.
    found = check_kernel(_kernel_with(value, source, target), setting, as_written=True)
    message = next((one.message for one in found if one.severity == "error"), None)
    if message is None:
        return None
    # The user knows nothing of the names in our kernel.
    lead, _, cause = message.partition(": ")
    return _NAMES.sub("the value", cause if _NAMES.search(lead) and cause else message)


def planned_steps(
    value: Type, source: AnyLayout, target: AnyLayout, setting: Setting
) -> tuple[tuple[Step, ...], bool] | None:
    """The planner's route for a loaded value outside loops, and whether it uses `inst_data`."""
    start, end = tilings(value.shape, source, target)
    tiled = (
        setting.level == "workgroup"
        or has_field(source, "inst_data")
        or has_field(target, "inst_data")
    )
    loaded, user = Value("%held", value, Op("xegpu.load_matrix", 1, 1)), Op("xegpu.store_nd", 1, 1)
    kernel = _kernel_with(value, source, target)
    for blocked in (True,) if tiled else (False, True):
        mode = Mode(setting, blocked)
        place = target_of(setting.compiler).place(kernel, mode)(loaded, user)
        kind = value.shape, value.element, value.bits
        edge = Edge(mode, *kind, 1, False, False, setting.forbid, place)
        if (steps := route(edge, start, end)) is not None:
            return steps, blocked
    return None


def _stops(steps: tuple[Step, ...], shape: Shape, workgroup: bool) -> Iterator[AnyLayout]:
    """Both ends of each step, written as the compiler's patterns want them."""
    for step in steps:
        slices = step.case.slices if step.case else (False, False)
        first = spell(step.start, shape, workgroup, slices[0])
        yield first
        if step.kind == "slm":
            yield widened(first, shape, period(step.end, "sg"))
        elif alike := complete(first, step.end, shape, workgroup, True):
            yield alike
        yield spell(step.end, shape, workgroup, slices[1])


def _chain(value: Type, stops: list[AnyLayout], setting: Setting) -> list[AnyLayout]:
    """The fewest ops from the first stop to the last."""
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(len(stops)))
    for i, j in combinations(range(len(stops)), 2):
        if not _fault(value, stops[i], stops[j], setting):
            graph.add_edge(i, j)
    if not nx.has_path(graph, 0, len(stops) - 1):
        return []
    return [stops[at] for at in nx.dijkstra_path(graph, 0, len(stops) - 1)]


def lowering(value: Type, source: AnyLayout, target: AnyLayout, setting: Setting) -> Lowering:
    shape, workgroup = value.shape, setting.level == "workgroup"
    fault = _fault(value, source, target, setting)
    steps, blocked = planned_steps(value, source, target, setting) or (None, False)
    chain: list[AnyLayout] = []
    if fault and steps:
        stops = _stops(steps, shape, workgroup)
        between = dict.fromkeys(s if blocked else s.with_fields(inst_data=None) for s in stops)
        first, last = source, target
        if blocked and not workgroup:
            # Blocking needs `inst_data` on both sides of every op.
            first, last = (
                complete(s, tiling_of(s, shape), shape, False) or s for s in (first, last)
            )
        chain = _chain(value, [first, *between, last], setting)
    if fault and not chain:
        return Lowering(lowers="no", compiler=_title(setting.compiler), reason=fault)
    work = None if steps is None else dict(total_work(steps))
    return Lowering(
        lowers="chain" if fault else "one op",
        compiler=_title(setting.compiler),
        reason=fault,
        chain=[
            Hop(kind=kind_of(shape, a, b), input_layout=str(a), target_layout=str(b))
            for a, b in pairwise(chain)
        ],
        work=work,
        cost=None if work is None else int(cost_of(work, setting.weights)),
        notes=list(_notes(shape, source, target, chain, setting)),
    )


def _notes(
    shape: Shape, source: AnyLayout, target: AnyLayout, chain: list[AnyLayout], setting: Setting
) -> Iterator[str]:
    start, end = tilings(shape, source, target)
    if not same_subgroups(start, end) and kind_of(shape, source, target) != "slm":
        yield "the blocks differ, so it goes through SLM although no element changes its subgroup"
    if setting.compiler.warp_distribution and not same_tile(start, end):
        yield "only from a load to smaller tiles, or into a reduction"
    untiled = setting.level == "subgroup" and not has_field(source, "inst_data")
    if untiled and any(has_field(stop, "inst_data") for stop in chain):
        yield "the chain adds inst_data, so `xegpu-blocking` must run first"

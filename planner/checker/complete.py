"""Whether a file already says all that its target needs."""

from math import prod

import networkx as nx

from xeplan.models.kernel import ANCHORS, Op, Value
from xeplan.planner.checker.blocks import messages
from xeplan.planner.checker.context import Context, written
from xeplan.planner.checker.dpas import instruction
from xeplan.planner.checker.forms import form_of
from xeplan.planner.checker.layouts import described

# Each field, and those of which one must stand beside it.
_PARTNERS = {
    "sg_layout": ("sg_data",),
    "sg_data": ("sg_layout",),
    "lane_layout": ("lane_data",),
    "lane_data": ("lane_layout",),
    "order": ("sg_layout", "lane_layout"),
}


def missing(cx: Context, op: Op) -> str | None:
    """What an op lacks, so that somebody else would have to choose it."""
    if cx.compiler.propagates_layouts and (half := _missing_half(op)):
        return half
    if op.name not in ANCHORS:
        carries = (
            cx.workgroup
            and not cx.compiler.propagates_layouts
            and not op.regions
            and not described(op)
        )
        bare = [v for v in op.results if v.type.is_vector and carries and not _dropped(cx, op)]
        keys = (f"layout_result_{value.index}" for value in bare)
        return next((key for key in keys if written(op, key) is None), None)
    for key, value in described(op).items():
        layout = written(op, key)
        if not value.type.shape:
            continue
        if layout is None:
            return key
        form = form_of(layout)
        if cx.workgroup and not form.sg:
            return f"sg_layout and sg_data in its {key}"
        if cx.compiler.propagates_layouts and not form.lane:
            return f"lane_layout and lane_data in its {key}"
        if (
            cx.compiler.propagates_layouts
            and not form.inst
            and (cx.blocked or _needs_blocking(cx, op, key, value))
        ):
            return f"inst_data in its {key}"
    return None


def _missing_half(op: Op) -> str | None:
    """The compiler parses a grid only with its data, even in a layout that it goes on to ignore."""
    layouts = op.layouts()
    if op.results and (typed := op.results[0].type.layout):
        layouts["type"] = typed
    for key, layout in layouts.items():
        fields = layout.flatten()[0].written()
        for field, partners in _PARTNERS.items():
            if field in fields and fields.keys().isdisjoint(partners):
                return f"{' or '.join(partners)} in its {key}"
    return None


def _dropped(cx: Context, op: Op) -> bool:
    """Whether an op is dead, and reads no distributed vector: then it needs no layout."""
    makers = (value.op for value in op.operands if value.type.is_vector)
    if any(maker is None or maker.regions or maker.layouts() for maker in makers):
        return False
    effects = (user for user in nx.descendants(cx.kernel.graph, op) if not user.results)
    return next(effects, None) is None


def _needs_blocking(cx: Context, op: Op, key: str, value: Value) -> bool:
    """Whether the tile is larger than any instruction of its kind."""
    shape = value.type.shape
    if op.name.startswith("xegpu.dpas"):
        row = instruction(cx, op)
        a, result = op.operands[0].type.shape, op.results[0].type.shape
        return row is not None and (prod(a[:-1]) > 8 or a[-1] > row.depth or result[-1] > 16)
    if not op.name.endswith("_nd"):
        layout = written(op, key)
        lane = form_of(layout).lane if layout else None
        return lane is not None and prod(shape) > prod(lane.unit)
    if len(shape) == 1:
        return shape[0] > 16 * max(cx.setting.chip.runs) * (2 if value.type.bits == 8 else 1)
    rows = messages(cx, op, value.type.bits)
    return bool(rows) and not any(
        prod(shape[:-2]) == 1
        and shape[-2] <= max(row.heights)
        and shape[-1] <= row.width * max(row.counts)
        for row in rows
    )

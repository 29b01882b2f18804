"""How a plan reaches LLVM 22: on every op and descriptor, mostly without lane fields."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xeplan.models.kernel import Kernel, Value, is_elementwise
from xeplan.models.layout import AnyLayout, Layout, Slice

if TYPE_CHECKING:
    from xeplan.planner.placed import Placed
    from xeplan.planner.spelled import Spelled


def statistics(kernel: Kernel) -> set[Value]:
    """Reduced values, until they are broadcast again. Blocking must not see them."""
    found: set[Value] = set()
    for op in kernel.ops:
        passes_on = is_elementwise(op.name) or op.name == "vector.shape_cast"
        if op.name == "vector.multi_reduction" or (passes_on and found.intersection(op.operands)):
            found.update(value for value in op.results if value.type.is_vector)
    return found


def annotate(spelled: Spelled) -> None:
    workgroup = spelled.mode.workgroup
    reduced = statistics(spelled.network.kernel)
    ordered = {
        producer
        for placed in spelled.placed
        if placed.node.op.name == "vector.transpose"
        for producer in (placed, *(feed.by for feed in placed.feeds.values()))
    }
    parents: dict[tuple[object, ...], Layout] = {}
    for placed in spelled.placed:
        if placed.node.op.name == "vector.multi_reduction":
            parent = placed.layouts[0].flatten()[0]
            parents[placed.tilings[1]] = parent.with_fields(inst_data=None)

    def trimmed(layout: AnyLayout, lanes: bool, order: bool) -> AnyLayout:
        root = layout.flatten()[0]
        if not lanes and spelled.mode.blocked:
            layout = layout.with_fields(lane_layout=None, lane_data=None)
        if not workgroup and layout.flatten()[0].lane_layout is None:
            return layout.with_fields(order=None)
        return layout.with_fields(order=root.full_order) if order and workgroup else layout

    def layout_of(placed: Placed, port: int) -> AnyLayout:
        layout, op = placed.written(port), placed.node.op
        pin = placed.node.pin(port)
        lanes = op.name.endswith("_matrix") or bool(pin and pin.flatten()[0].lane_layout)
        if isinstance(layout, Slice) or reduced.intersection(op.results):
            layout = layout.with_fields(inst_data=None)
            if not isinstance(layout, Slice):
                source = next(iter(placed.feeds.values())).by
                layout = results.get(source, layout).flatten()[0]
            return layout
        return trimmed(layout, lanes, placed in ordered)

    results: dict[object, AnyLayout] = {}
    for placed in spelled.placed:
        node = placed.node
        placed.attributes = {
            name: layout_of(placed, at) for name, at in node.rule.attributes.items()
        }
        if node.descriptor:
            placed.descriptor = placed.attributes["layout"]
        for number, port in node.rule.results.items():
            results[placed] = layout_of(placed, port)
            if not node.rule.attributes and not node.carries:
                placed.attributes[f"layout_result_{number}"] = results[placed]
    for converted in spelled.converted:
        converted.input_layout = results[converted.source.by]
        target = spelled.as_written(converted.target_layout)
        results[converted] = converted.target_layout = trimmed(target, False, converted in ordered)
        converted.attributes = {"layout_result_0": converted.target_layout}
    if spelled.work["shuffle"]:
        spelled.kernel_attributes["intel_reqd_sub_group_size"] = "16 : i32"

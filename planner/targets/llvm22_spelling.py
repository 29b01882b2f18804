"""How a plan reaches LLVM 22: on every op and descriptor, mostly without lane fields.

The compiler derives the planned lanes from the anchors by itself. Written lane fields that differ
from its own in spelling alone make it fail, so they appear only where it cannot do without.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from xeplan.models.kernel import Value
from xeplan.models.layout import LANES, AnyLayout, Layout, Slice
from xeplan.planner.targets.llvm22_roles import CONVERT, REDUCTION, roles_of

if TYPE_CHECKING:
    from xeplan.planner.placed import Converted, Feed, Placed
    from xeplan.planner.spelled import Spelled

_NO_LANES = {"lane_layout": None, "lane_data": None}


def annotate(spelled: Spelled) -> None:
    _Spelling(spelled).write()
    if spelled.work["shuffle"]:
        spelled.kernel_attributes["intel_reqd_sub_group_size"] = f"{LANES} : i32"


def _result(placed: Placed) -> Value | None:
    return next(iter(placed.node.defines), None)


class _Spelling:
    def __init__(self, spelled: Spelled) -> None:
        self.spelled, self.mode = spelled, spelled.mode
        self.roles = roles_of(spelled.network.kernel)
        # The layout written for what each op or conversion yields.
        self.results: dict[Placed | Converted, AnyLayout] = {}
        self.with_order: set[Placed | Converted] = set()
        self.with_lanes: set[Placed | Converted] = set()
        self.handed: set[Placed | Converted] = set()
        for placed in spelled.placed:
            self._mark(placed)

    def _mark(self, placed: Placed) -> None:
        node, sources = placed.node, [feed.by for feed in placed.feeds.values()]
        if node.op.name == "vector.transpose":
            self.with_order.update([placed, *sources])
        if node.carries and node.op.regions:
            self.handed.update(sources)
        if node.op.name == "xegpu.dpas":
            if self._dpas_has_lanes(placed):
                # Blocking copies layout_a and layout_b from the ops that make A and B.
                self.with_lanes.update([placed, *sources])
        elif node.op.name.endswith("_matrix") or _result(placed) in self.roles.before_matrix:
            self.with_lanes.add(placed)
        elif node.op.name in ("xegpu.load", "xegpu.store"):
            if not self.roles.statistics.isdisjoint(use.value for use in node.uses):
                self.with_lanes.add(placed)
        if node.op.name != "xegpu.dpas" and _pins(placed, "lane_layout", "lane_data"):
            self.with_lanes.add(placed)

    def _dpas_has_lanes(self, placed: Placed) -> bool:
        """The default lanes of a 16-bit result are wrong. On a carried one, any written fail."""
        site = placed.node.site
        wanted = site.results[0].bits < 32 or _pins(placed, "lane_layout", "lane_data")
        return wanted and not site.attr("carried_accumulator")

    def write(self) -> None:
        for placed in self.spelled.placed:
            node = placed.node
            placed.attributes = {
                name: self._tile(placed, placed.written(port))
                for name, port in node.rule.attributes.items()
            }
            if node.descriptor:
                placed.descriptor = placed.attributes["layout"]
            port = node.rule.results.get(0, 0)
            self.results[placed] = self._value(placed, port)
            if not node.rule.attributes and not node.carries:
                names = (f"layout_result_{number}" for number in node.rule.results)
                placed.attributes = dict.fromkeys(names, self.results[placed])
            elif node.op.name == CONVERT and "input_layout" not in node.op.attrs:
                placed.attributes = {"layout_result_0": self.results[placed]}
        for converted in self.spelled.converted:
            self._conversion(converted)

    def _conversion(self, converted: Converted) -> None:
        source, target = converted.source.by, self._tile(converted, converted.target_layout)
        given = self.results[source]
        if converted.written:
            made = (p for p in self.spelled.placed if p.node.op is converted.written)
            target = next(self.results[p] for p in made if p.node.defines)
        elif isinstance(target, Layout) and isinstance(given, Layout):
            # The two sides must spell the subgroups alike.
            given = given.with_fields(sg_layout=target.sg_layout, order=target.order)
        converted.input_layout, converted.target_layout = given, target
        converted.attributes = {"layout_result_0": target}
        self.results[converted] = target

    def _tile(self, by: Placed | Converted, layout: AnyLayout) -> AnyLayout:
        if not self.mode.blocked:
            return layout
        order = layout.flatten()[0].full_order
        if by not in self.with_lanes:
            layout = layout.with_fields(**_NO_LANES)
            if not self.mode.workgroup:
                return layout.with_fields(order=None)
        ordered = self.mode.workgroup and by in self.with_order
        return layout.with_fields(order=order) if ordered else layout

    def _value(self, placed: Placed, port: int) -> AnyLayout:
        layout, node = placed.written(port), placed.node
        statistic = _result(placed) in self.roles.statistics or self._starts_statistic(placed)
        if not statistic or node.rule.attributes or not self.mode.blocked:
            return self._tile(placed, layout)
        if node.pin(port):
            return layout.with_fields(inst_data=None)
        if node.op.name == REDUCTION:
            return layout.with_fields(inst_data=None)
        if node.op.name == "vector.shape_cast":
            # The parent of its operand's slice, with sg_data beyond the unit dimension.
            return self._fed(next(iter(placed.feeds.values()))).flatten()[0]
        return self._statistic(placed, port)

    def _fed(self, feed: Feed) -> AnyLayout:
        return self.results.get(feed.by) or self._fed(feed.by.source)  # type: ignore[union-attr]

    def _starts_statistic(self, placed: Placed) -> bool:
        """Whether this is a 1-D splat, which statistics use. Any blocked user cuts it anew."""
        node = placed.node
        return bool(node.site.attr("splat") and self.roles.statistics) and (
            len(node.rule.shapes[0]) == 1
        )

    def _statistic(self, placed: Placed, port: int) -> AnyLayout:
        """A slice without inst_data; or a plain layout, which alone a loop can carry."""
        if len(placed.tilings[port]) > 1:
            return placed.layouts[port].with_fields(inst_data=None)
        [axis], workgroup = placed.tilings[port], self.mode.workgroup
        if placed in self.handed and workgroup:
            return Layout(
                sg_layout=(axis.sg_count,),
                sg_data=(axis.sg_data,),
                lane_layout=(axis.lane_count,),
                lane_data=(1,),
            )
        columns = axis.lane_count > 1
        step = -1 if columns else 1
        parent = Layout(
            sg_layout=(axis.sg_count, 1)[::step] if workgroup else None,
            sg_data=(axis.sg_data, LANES)[::step] if workgroup else None,
            lane_layout=(1, LANES),
            lane_data=(1, 1),
        )
        return Slice(parent=parent, dims=(0 if columns else 1,))


def _pins(placed: Placed, *fields: str) -> bool:
    """Whether the user wrote any of these fields on the op."""
    roots = (pin.layout.flatten()[0] for _, pin in placed.node.pins if not placed.copy)
    return any(field in root.written() for root in roots for field in fields)

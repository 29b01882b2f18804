"""How LLVM 22 wants reduced vectors spelled: with lanes, and with neither inst_data nor order.

Blocking leaves inst_data in a slice, where it then hides the lanes. And only plain layouts pass
through a loop or branch, so the values handed to one are spelled that way.
"""

from __future__ import annotations

from xeplan.models.layout import LANES, AnyLayout, Layout, Slice
from xeplan.models.tiling import Axis
from xeplan.planner.analysis.llvm22_roles import REDUCTION, roles_of, spreads
from xeplan.planner.network.plan import Converted, Placed, Plan


class Statistics:
    def __init__(self, plan: Plan) -> None:
        self.workgroup = plan.mode.workgroup
        self.layouts: dict[tuple[Placed | Converted, int], AnyLayout] = {}
        statistics = roles_of(plan.network.kernel).statistics
        self._plain = {
            feed.by
            for placed in plan.placed
            for feed in placed.feeds.values()
            if placed.node.op.regions or placed.node.op.name == "xegpu.store"
        }
        for placed in plan.placed:
            node = placed.node
            if node.rule.attributes:
                continue
            ports = [port for value, port in node.defines.items() if value in statistics]
            ports += [use.port for use in node.uses if use.value in statistics]
            for port in dict.fromkeys(ports):
                self.layouts[placed, port] = self._spell(placed, port)
        for placed in plan.placed:
            for use, feed in placed.feeds.items():
                splat = isinstance(feed.by, Placed) and feed.by.node.site.attr("splat")
                if splat and (placed, use.port) in self.layouts:
                    assert isinstance(feed.by, Placed)
                    self.layouts[feed.by, 0] = self._spell(feed.by, 0)
        for converted in plan.converted:
            if given := self.layouts.get((converted.source.by, converted.source.port)):
                self.layouts[converted, 0] = given

    def _spell(self, placed: Placed, port: int) -> AnyLayout:
        op, tiling = placed.node.op, placed.tilings[port]
        if op.name == REDUCTION:
            # The slice has to span all that is reduced.
            [dim] = op.attrs["reduction_dims"]
            return self._slice(tiling[0], dim, placed.node.rule.shapes[0][dim])
        if spreads(op) and len(tiling) == 2:
            # Exactly the parent of the operand's slice, with its sg_data beyond the unit dimension.
            [feed] = placed.feeds.values()
            return self.layouts.get((feed.by, feed.port), placed.layouts[port]).flatten()[0]
        if len(tiling) == 2:
            return placed.layouts[port].with_fields(inst_data=None)
        [axis] = tiling
        if placed in self._plain:
            return self._layout((axis.sg_count,), (axis.sg_data,), (axis.lane_count,))
        dim, pin = int(axis.lane_count == 1), placed.node.pin(port)
        blocks = pin.flatten()[0].sg_data if pin and pin.flatten()[1] == (dim,) else None
        return self._slice(axis, dim, blocks[dim] if blocks else LANES)

    def _slice(self, axis: Axis, dim: int, extent: int) -> Slice:
        step = 1 if dim else -1
        counts, blocks = (axis.sg_count, 1)[::step], (axis.sg_data, extent)[::step]
        return Slice(parent=self._layout(counts, blocks, (1, LANES)), dims=(dim,))

    def _layout(
        self, counts: tuple[int, ...], blocks: tuple[int, ...], lanes: tuple[int, ...]
    ) -> Layout:
        layout = Layout(lane_layout=lanes, lane_data=(1,) * len(lanes))
        return layout.with_fields(sg_layout=counts, sg_data=blocks) if self.workgroup else layout

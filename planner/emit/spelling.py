"""Give every layout of a plan a spelling, backwards as the compilers propagate.

Ownership allows many spellings. A value is spelled as its pin says, else as its first user asks,
so that the compiler finds producer and user equal and inserts nothing of its own.
"""

from __future__ import annotations

from xeplan.models.kernel import Op
from xeplan.models.layout import AnyLayout, Layout, Shape, Slice
from xeplan.models.spelling import complete, spell, widened
from xeplan.models.tiling import Tiling, same_subgroups, tiling_of
from xeplan.planner.network.plan import Converted, Feed, Placed, Plan
from xeplan.planner.targets import target_of

_REDUCTION = "vector.multi_reduction"


def spell_layouts(plan: Plan) -> None:
    _Spellings(plan).choose({op: at for at, op in enumerate(plan.network.kernel.ops)})
    for converted in plan.converted:
        converted.input_layout = plan.as_written(converted.input_layout)
        converted.target_layout = plan.as_written(converted.target_layout)


class _Spellings:
    def __init__(self, plan: Plan) -> None:
        network = plan.network
        self.network, self.placed, self.converted = network, plan.placed, plan.converted
        self.workgroup = network.mode.workgroup
        # A target that keeps layouts in anchors' properties has nowhere to write other ops'.
        self.anchors_only = network.mode.setting.compiler.propagates_layouts
        # What the first user of each port or conversion asks for, and how early that user is.
        self.asked: dict[tuple[object, int], tuple[int, AnyLayout]] = {}

    def choose(self, position: dict[Op, int]) -> None:
        def settled_at(placed: Placed) -> int:
            ops = (placed.node.op, *(use.op for use in placed.feeds))
            return max(position.get(op, -1) for op in ops)

        for placed in sorted(self.placed, key=settled_at)[::-1]:
            self._spell_ports(placed)
            for use, feed in placed.feeds.items():
                # A transpose insists on its source's spelling, where other users do not.
                rank = -1 if use.op.name == "vector.transpose" else position[use.op]
                self._ask(feed, rank, placed.layouts[use.port], len(position))
        self._share_descriptors()
        for converted in self.converted:
            source, step = converted.source, converted.step
            by = source.by
            converted.input_layout = (
                by.layouts[source.port] if isinstance(by, Placed) else by.target_layout
            )
            hints = [self._asked(converted, 0), converted.input_layout]
            if step.kind == "slm":
                hints.pop()
            converted.target_layout = self._like(
                hints,
                step.end,
                converted.value.type.shape,
                self.anchors_only and bool(converted.written),
            )

    def _ask(self, feed: Feed, rank: int, layout: AnyLayout, indirect: int) -> None:
        """A wish passes through conversions that keep the subgroups, but yields to direct ones."""
        place = (feed.by, feed.port)
        if place not in self.asked or rank <= self.asked[place][0]:
            self.asked[place] = (rank, layout)
        if isinstance(feed.by, Converted) and same_subgroups(feed.by.step.start, feed.by.step.end):
            self._ask(feed.by.source, rank + indirect + 1, layout, indirect)

    def _asked(self, by: object, port: int) -> AnyLayout | None:
        return self.asked[by, port][1] if (by, port) in self.asked else None

    def _share_descriptors(self) -> None:
        for family in self.network.families:
            sharing = (
                [] if family.maker else [p for p in self.placed if p.node.op in family.accesses]
            )
            for placed in sharing[1:]:
                if placed.tilings == sharing[0].tilings:
                    placed.layouts = sharing[0].layouts

    def _reduced(self, placed: Placed, result: AnyLayout | None) -> Slice:
        """A reduction's result. The source's grid must not wrap around on a reduced dimension."""
        tiling, shape = placed.tilings[0], placed.node.rule.shapes[0]
        dims = placed.node.site.attr("reduction_dims")
        hints = [placed.node.pin(0)]
        for pin in (placed.node.pin(1), result):
            hints.append(pin.parent if isinstance(pin, Slice) and pin.dims == dims else None)
        options = [complete(hint, tiling, shape, self.workgroup, True) for hint in hints if hint]
        for option in (*options, spell(tiling, shape, self.workgroup)):
            counts = option and option.effective("sg_layout")
            if option and all(not counts or counts[d] == tiling[d].sg_count for d in dims):
                return Slice(parent=option, dims=dims)
        return Slice(parent=spell(tiling, shape, self.workgroup, True), dims=dims)

    def _spell_ports(self, placed: Placed) -> None:
        node, rule = placed.node, placed.node.rule
        if node.op.name == _REDUCTION and rule.results:
            result = self._reduced(placed, self._asked(placed, 1))
            placed.layouts = {0: result.parent, 1: result}
            return
        plain = node.op.name.endswith(("_nd", "dpas", "dpas_mx"))
        for port, (tiling, shape) in enumerate(zip(placed.tilings, rule.shapes, strict=True)):
            hints = [rule.relations[port - 1].respell(placed.layouts[0])] if port else []
            hints.append(self._asked(placed, port))
            if node.op.name == "xegpu.load_nd" and len(shape) == 2 and tiling[0].lane_count > 1:
                hints = [_by_columns(hint) for hint in hints] + [Layout(order=(0, 1)), *hints]
            for use, feed in placed.feeds.items():
                by = feed.by
                if use.port == port and isinstance(by, Placed) and by.node.op.name == _REDUCTION:
                    hints.append(self._reduced(by, None))
            if node.op.name.endswith("_matrix"):  # its lanes may not wrap, even on a unit dimension
                hints = [hint and hint.with_fields(lane_layout=None) for hint in hints]
            hints = [hint for hint in hints if not (plain and isinstance(hint, Slice))]
            # Where the compiler derives a layout, its spelling is not ours to choose.
            derived = not rule.attributes and self.anchors_only
            layout = self._like(hints, tiling, shape, any_spelling=derived)
            pin = None if placed.copy else node.pin(port)
            if pin:
                layout = self._pinned(pin, layout, tiling, shape)
            elif (
                node.op.name.endswith(("_nd", "_matrix"))
                and self.network.control.at(node.op).ranged
            ):
                layout = widened(layout, shape, node.site.subgroups)
            placed.layouts[port] = layout

    def _like(
        self,
        hints: list[AnyLayout | None],
        tiling: Tiling,
        shape: Shape,
        any_spelling: bool = False,
    ) -> AnyLayout:
        target = target_of(self.network.mode.setting.compiler)
        for hint in filter(None, hints):
            layout = complete(hint, tiling, shape, self.workgroup, True)
            if layout and (any_spelling or target.takes(layout, shape)):
                return layout
        return spell(tiling, shape, self.workgroup)

    def _pinned(self, pin: AnyLayout, liked: AnyLayout, tiling: Tiling, shape: Shape) -> AnyLayout:
        """The pin with its missing fields, taken from the liked spelling if that agrees with it."""
        (root, sliced), (theirs, their_dims) = pin.flatten(), liked.flatten()
        fields = theirs.written()
        if fields.keys() - root.written().keys() <= {"order"} and tiling_of(pin, shape) == tiling:
            return pin
        if sliced == their_dims and all(fields.get(k) == v for k, v in root.written().items()):
            return pin.with_fields(**fields)
        return complete(pin, tiling, shape, self.workgroup) or liked


def _by_columns(hint: AnyLayout | None) -> AnyLayout | None:
    """Upstream spells a transposed load with this order, wherever the subgroups allow it."""
    return hint.with_fields(order=(0, 1)) if isinstance(hint, Layout) else None

"""All that the page shows of one kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import AnyLayout, dimensions
from xeplan.models.report import KernelReport
from xeplan.models.tiling import tiling_of
from xeplan.planner.attempt import Attempt, second_deadline
from xeplan.planner.explaining.additions import Addition, additions
from xeplan.planner.explaining.differences import short
from xeplan.planner.explaining.reasons import moves_data, without_moving
from xeplan.planner.network.plan import Converted
from xeplan.planner.report import graph
from xeplan.planner.report.profile import Profile
from xeplan.planner.report.shown import Shown, chosen, shown_effects, shown_values

_FIELDS = {"sg_layout": "sg", "inst_data": "inst", "lane_layout": "lanes"}
_CHANGED_FIELD = {"regroup": "inst_data", "lane": "lane_layout", "slm": "sg_layout"}


@dataclass(frozen=True)
class Caption:
    """What stands on the edge below a value."""

    kind: str
    words: str
    layout: AnyLayout


class Sheet:
    """A kernel with a plan is drawn as it is after its rewrites, and another as it is written."""

    def __init__(self, report: KernelReport, attempt: Attempt | None) -> None:
        self.report = report
        self.faulty = sorted({cause.line for cause in report.conflict})
        self.values = shown_values(attempt) if attempt else []
        self.additions: list[Addition] = []
        self.profile: Profile | None = None
        # For a value that is moved: what it would cost or break not to.
        self.otherwise: dict[Value, list[str]] = {}
        self._effects: dict[Op, Shown] = {}
        self._converted: dict[Value, list[Converted]] = {}
        kernel = attempt.job.original if attempt else None
        if attempt and attempt.plan and report.planned:
            plan, deadline = attempt.plan, second_deadline(attempt)
            kernel, self.profile = plan.network.kernel, Profile(plan, report)
            self.additions = sorted(additions(plan, report), key=lambda one: (-one.cost, one.line))
            self._effects = shown_effects(plan)
            for converted in plan.converted:
                self._converted.setdefault(converted.value, []).append(converted)
            for value in dict.fromkeys(c.value for c in plan.converted if moves_data(c)):
                notes = without_moving(attempt, value, deadline)
                self.otherwise[value] = [note.message.strip() for note in notes]
        self.captions = {one.value: self._captions(one) for one in self.values}
        heights = {value: len(lines) for value, lines in self.captions.items()}
        self.drawing = graph.Drawing(kernel, heights) if kernel else None
        self.nodes = self.drawing.nodes if self.drawing else []
        self.number = {node: at for at, node in enumerate(self.nodes)}
        self._places = self._index(kernel.ops if kernel else [])
        # The accesses that wait at a barrier.
        self.barred = {self.node_at(one.place) for one in self.additions if one.kind == "race"}

    def _index(self, ops: list[Op]) -> dict[Op | Value | int, int]:
        """The node of each value, op and line. An op without one goes by the next that has one."""
        places: dict[Op | Value | int, int] = {}
        for at, node in reversed(list(enumerate(self.nodes))):
            places.update((place, at) for place in (node.op, node.value) if place)
        following = len(self.nodes) - 1
        for op in reversed(ops) if self.nodes else ():
            following = places.setdefault(op, following)
        for at, node in enumerate(self.nodes):
            assert node.op
            # Of the ops that stand for one line, the user's own comes last.
            if not node.op.regions or node.op.line not in places:
                places[node.op.line] = at
        return places

    def node_at(self, place: Op | Value | int | None) -> int | None:
        return None if place is None else self._places.get(place)

    def label(self, place: Op | Value) -> str:
        if isinstance(place, Value):
            return place.name
        vectors = [value for value in place.results if value.type.is_vector]
        return vectors[0].name if vectors else place.name.partition(".")[2]

    def view_of(self, converted: Converted | None) -> int:
        """Which of its value's layouts a conversion gives."""
        return self._converted[converted.value].index(converted) + 1 if converted else 0

    def _captions(self, one: Shown) -> list[Caption]:
        sizes = ((label, one.layout.effective(field)) for field, label in _FIELDS.items())
        brief = [f"{label} {dimensions(size)}" for label, size in sizes if size]
        found = [Caption("layout", ", ".join(brief[:2]), one.layout)]
        for converted in self._converted.get(one.value, ()):
            kind, layout = converted.step.kind, converted.target_layout
            size = layout.effective(_CHANGED_FIELD[kind])
            found.append(Caption(kind, f"{kind} to {dimensions(size)}" if size else kind, layout))
        return found

    def data(self, asked: str | None) -> dict[str, Any]:
        """What the script needs."""
        tiles: dict[Op | Value, Shown] = {one.value: one for one in self.values}
        tiles.update(self._effects.items())
        numbers = {place: at for at, place in enumerate(tiles)}
        found = chosen(self.values, asked) if asked is not None else []
        first = found or chosen(self.values, None)
        return {
            "symbol": self.report.symbol,
            "line": self.report.line,
            "faulty": self.faulty,
            "size": [self.drawing.width, self.drawing.height] if self.drawing else None,
            "nodes": [self._node(node, numbers) for node in self.nodes],
            "lines": {line: at for line, at in self._places.items() if isinstance(line, int)},
            "values": [self._value(place, one) for place, one in tiles.items()],
            "steps": [
                {
                    "node": self.node_at(step.op),
                    "name": self.label(step.op),
                    "line": step.op.line,
                    "cost": step.cost,
                    "live": step.live_bytes,
                }
                for step in (self.profile.steps if self.profile else ())
            ],
            "selected": self.node_at(first[0].value) if first else None,
            "asked": bool(found),
        }

    def _node(self, node: graph.DrawnNode, numbers: dict[Op | Value, int]) -> dict[str, Any]:
        assert node.op
        inputs = [self.number[source] for source in node.inputs]
        inputs += [self._places[value] for value in node.returned if value in self._places]
        lines = len(self.captions.get(node.value, ())) if node.value else 0
        height = graph.HEIGHT + graph.LINE * lines
        return {
            "name": self.label(node.value or node.op),
            "op": node.op.name,
            "line": node.op.line,
            "box": [round(node.x - graph.WIDTH / 2), round(node.y), graph.WIDTH, height],
            "inputs": [at for at in dict.fromkeys(inputs) if at != self.number[node]],
            "value": numbers.get(node.value or node.op),
        }

    def _value(self, place: Op | Value, one: Shown) -> dict[str, Any]:
        shape = one.value.type.shape
        views = [
            {
                "label": "as computed" if caption.kind == "layout" else f"after {caption.words}",
                "layout": short(caption.layout),
                "axes": [axis._asdict() for axis in tiling_of(caption.layout, shape)],
                "workgroup": caption.layout.effective("sg_layout") is not None,
                "lanes": caption.layout.effective("lane_layout") is not None,
            }
            for caption in self._captions(one)
        ]
        return {
            **one.planned.model_dump(exclude={"layout"}),
            "node": self.node_at(place),
            "shape": shape,
            "ids": [one.ids.start, one.ids.stop],
            "views": views,
        }

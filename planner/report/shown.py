"""A plan's values with their types and layouts read back, for the views that draw them."""

from __future__ import annotations

from dataclasses import dataclass

from xeplan.models.errors import InputError
from xeplan.models.kernel import Op, Value
from xeplan.models.layout import AnyLayout
from xeplan.models.report import PlannedValue
from xeplan.models.types import Type
from xeplan.planner.attempt import Attempt
from xeplan.planner.mlir.attributes import parse_layout
from xeplan.planner.network.network import Network
from xeplan.planner.network.plan import Plan

_MOST_NAMES = 60


@dataclass(frozen=True)
class Shown:
    planned: PlannedValue
    value: Value
    layout: AnyLayout
    # The subgroups that compute it. A grid numbers them from the first.
    ids: range


def shown_values(one: Attempt) -> list[Shown]:
    """In the order of the text. Names alone do not tell values apart: regions may repeat them."""
    if one.plan is None or not one.report.planned:
        return []
    network, found = one.plan.network, []
    planned: dict[tuple[str, int, str], list[PlannedValue]] = {}
    for entry in one.report.values:
        planned.setdefault((entry.name, entry.line, entry.type), []).append(entry)
    for value in network.kernel.values:
        op = value.op or network.kernel.function
        if entries := planned.get((value.name, op.line, str(value.type))):
            entry = entries.pop(0)
            found.append(Shown(entry, value, parse_layout(entry.layout), _ids(network, value)))
    return found


def shown_effects(plan: Plan) -> dict[Op, Shown]:
    """The tile of each store and prefetch, as if it were a value."""
    found = {}
    for placed in plan.placed:
        node, op = placed.node, placed.node.op
        if node.rule.attributes and not op.results:
            kind = Type("vector", node.names[0].type.element, node.rule.shapes[0])
            name, layout = op.name.partition(".")[2], plan.as_written(placed.layouts[0])
            entry = PlannedValue(
                name=name, line=op.line, op=op.name, type=str(kind), layout=str(layout)
            )
            found[op] = Shown(entry, Value(name, kind, op), layout, _ids(plan.network, op))
    return found


def _ids(network: Network, place: Op | Value) -> range:
    branch = network.control.at(place).ranged
    return range(*branch.attrs["sg_id_range"]) if branch else range(network.mode.setting.subgroups)


def _named(values: list[Shown], name: str) -> list[Shown]:
    """`%r` also stands for `%r#0` and `%r#1`, and the `%` may be left out."""
    name = f"%{name.removeprefix('%')}"
    return [one for one in values if name in (one.value.name, one.value.name.partition("#")[0])]


def chosen(values: list[Shown], name: str | None) -> list[Shown]:
    """Those called `name`. Without one: the first product, else the first load, else the first."""
    if name is not None:
        return _named(values, name)
    for prefix in ("xegpu.dpas", "xegpu.load"):
        for one in values:
            if one.planned.op.startswith(prefix):
                return [one]
    return values[:1]


def require_value(attempts: list[Attempt], name: str | None) -> None:
    """Raises InputError if every kernel has a plan and none has a vector of this name."""
    if name is None or not all(one.report.planned for one in attempts):
        return
    values = [shown for one in attempts for shown in shown_values(one)]
    if not _named(values, name):
        raise InputError(f"no planned vector is named `{name}`; there are {names(values)}")


def names(values: list[Shown]) -> str:
    listed = list(dict.fromkeys(one.value.name for one in values))
    more = f" and {len(listed) - _MOST_NAMES:,} more" if len(listed) > _MOST_NAMES else ""
    return (" ".join(listed[:_MOST_NAMES]) or "none") + more

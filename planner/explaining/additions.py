"""The conversions, barriers and rewrites of a plan, each with its reason and its cost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import dimensions
from xeplan.models.report import KernelReport
from xeplan.models.tiling import same_lanes
from xeplan.planner.conversions.costs import barrier_cost
from xeplan.planner.explaining.differences import contrast
from xeplan.planner.network.plan import Converted, Placed, Plan


@dataclass(frozen=True)
class Addition:
    what: Literal["conversion", "barrier", "rewrite"]
    kind: str
    line: int
    # The op or value that it is for, unless it is the removal of the kernel's last op.
    place: Op | Value | None
    reason: str
    cost: int
    executions: int | None = None
    # Its cost is a part of that of an op or a conversion, and not on top of it.
    included: bool = False
    converted: Converted | None = None


def additions(plan: Plan, report: KernelReport) -> list[Addition]:
    return [
        *conversions(plan, report),
        *_ordering_barriers(plan),
        *_exchange_barriers(plan),
        *_rewrites(plan, report),
    ]


def conversions(plan: Plan, report: KernelReport) -> Iterator[Addition]:
    users = _users(plan)
    for converted, entry in zip(plan.converted, report.conversions, strict=True):
        reason = _why_converted(converted, users.get(converted, []))
        yield Addition(
            "conversion",
            entry.kind,
            entry.line,
            converted.value,
            reason,
            entry.cost,
            entry.executions,
            converted=converted,
        )


def _users(plan: Plan) -> dict[Converted, list[Op]]:
    """The ops that each conversion feeds, by itself or through others."""
    users: dict[Converted, list[Op]] = {}
    for placed in plan.placed:
        for use, feed in placed.feeds.items():
            by: Placed | Converted = feed.by
            while isinstance(by, Converted):
                users.setdefault(by, []).append(use.op)
                by = by.source.by
    return users


def _why_converted(converted: Converted, users: list[Op]) -> str:
    step, name = converted.step, converted.value.name
    if converted.written:
        return f"the {step.kind} conversion of `{name}` is in the file"
    wanting = " and ".join(dict.fromkeys(f"`{op.name}` on line {op.line}" for op in users[:2]))
    if step.kind != "regroup":
        how = "through SLM" if step.kind == "slm" else "between lanes"
        start, end = contrast(converted.input_layout, converted.target_layout)
        return f"`{name}` goes {how} for {wanting}, from {start} to {end}"
    start, end = (dimensions(tuple(axis.inst for axis in side)) for side in (step.start, step.end))
    if not same_lanes(step.start, step.end):
        return f"`{name}` gets the lane_data that {wanting} takes; no data moves"
    if start != end:
        return f"`{name}` is regrouped from tiles of {start} to {end} for {wanting}; no data moves"
    return f"`{name}` is respelled so that the compiler keeps to the plan; no data moves"


def _ordering_barriers(plan: Plan) -> Iterator[Addition]:
    network = plan.network
    for op in (op for op in network.kernel.ops if op.name == "gpu.barrier"):
        kind, reason = "written", "it is in the file"
        if op.inserted:
            kind, reason = "rewrite", "the rewrite at this line needs it"
        cost, executions = int(barrier_cost(network, op)), network.control.at(op).executions
        yield Addition("barrier", kind, op.line, op, reason, cost, executions)
    # The cost model charges each pair of accesses, also where one barrier parts several.
    charged = Counter[Op | None](barrier.before for barrier in network.hazards.barriers)
    charged.update(coupling.barrier for coupling in plan.broken_couplings())
    for barrier in plan.barriers():
        op, race = barrier.before, barrier.race
        cost = int(barrier_cost(network, op)) * charged[op]
        executions = network.control.at(op).executions
        yield Addition("barrier", "race", op.line, race.second, str(race), cost, executions)


def _exchange_barriers(plan: Plan) -> Iterator[Addition]:
    exchanges: list[tuple[int, Op | Value, Value]] = [
        (p.work.get("barrier", 0), p.node.op, p.node.names[0]) for p in plan.placed
    ]
    exchanges += [
        (dict(c.step.work).get("barrier", 0), c.written or c.value, c.value) for c in plan.converted
    ]
    for count, place, value in exchanges:
        reasons = (
            f"the compiler puts it between the stores of `{value.name}` to SLM and the loads",
            f"the next trip could overwrite `{value.name}` in SLM before all have loaded it",
        )
        op = place if isinstance(place, Op) else place.op or plan.network.kernel.function
        for reason in reasons[:count]:
            executions = plan.network.control.at(place).executions
            cost = int(plan.mode.setting.weights.barrier * max(executions, 1))
            yield Addition("barrier", "exchange", op.line, value, reason, cost, executions, True)


def _rewrites(plan: Plan, report: KernelReport) -> Iterator[Addition]:
    """The cost is that of all the ops that now stand for the line."""
    costs = Counter[int]()
    for entry in report.costs:
        if entry.value != "spill":
            costs[entry.line] += entry.cost
    # The op that does the work, and not one that computes its offsets or masks.
    placed = sorted(plan.placed, key=lambda placed: placed.cost)
    dearest = {one.node.op.line: one.node.op for one in placed}
    for one in report.rewrites:
        place = dearest.get(one.line) or _heir(plan, one.line)
        cost = costs[place.line if place else one.line]
        executions = plan.network.control.at(place).executions if place else None
        # An op that is only removed points to where it stood.
        after = (op for line, op in dearest.items() if line > one.line)
        place = place or min(after, key=lambda op: op.line, default=None)
        yield Addition("rewrite", one.kind, one.line, place, one.message, cost, executions, True)


def _heir(plan: Plan, line: int) -> Op | None:
    """The op on another line that now computes what this line did."""
    written = (op for op in plan.network.kernel.as_read.ops if op.line == line)
    names = {value.name for op in written for value in op.results}
    heirs = (p.node.op for p in plan.placed if any(v.name in names for v in p.node.op.results))
    return min(heirs, key=lambda op: abs(op.line - line), default=None)

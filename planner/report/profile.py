"""Where along a kernel the cost falls, and how many registers are live."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from xeplan.models.kernel import Op, Value
from xeplan.models.report import KernelReport
from xeplan.planner.analysis.control import LOOPS
from xeplan.planner.emit.pressure import live_before, pressure_of
from xeplan.planner.formulate.registers import room
from xeplan.planner.network.plan import Plan


@dataclass(frozen=True)
class Charge:
    """One of the report's costs, with the op or value that it is for."""

    what: str
    place: Op | Value
    op: Op
    cost: int


@dataclass(frozen=True)
class ProfileStep:
    op: Op
    cost: int
    # What a subgroup holds before it.
    live_bytes: int


class Profile:
    def __init__(self, plan: Plan, report: KernelReport) -> None:
        kernel, setting = plan.network.kernel, plan.mode.setting
        self.charges = sorted(_charges(plan, report), key=lambda one: (-one.cost, one.op.line))
        costs = Counter[Op]()
        for charge in self.charges:
            costs[charge.op] += charge.cost
        live = pressure_of(plan).live_bytes
        fullest = max(live, key=live.__getitem__, default=None)
        # Index arithmetic would only stretch the chart.
        shown = {placed.node.op for placed in plan.placed} | costs.keys() | {fullest}
        ops = [op for op in (kernel.function, *kernel.ops) if op in shown]
        self.steps = [ProfileStep(op, costs[op], live.get(op, 0)) for op in ops]
        self.room_bytes = room(setting.grf) * setting.chip.register_bytes
        self.live_at_peak = live_before(plan, fullest) if fullest else []

    @property
    def dearest(self) -> ProfileStep:
        return max(self.steps, key=lambda step: step.cost)

    @property
    def fullest(self) -> ProfileStep:
        return max(self.steps, key=lambda step: step.live_bytes)

    def loops(self) -> dict[Op, range]:
        """The steps inside each loop."""
        found: dict[Op, range] = {}
        for at, step in enumerate(self.steps):
            for op in (op for op in step.op.ancestors() if op.name in LOOPS):
                found[op] = range(found[op].start if op in found else at, at + 1)
        return found


def _charges(plan: Plan, report: KernelReport) -> list[Charge]:
    kernel = plan.network.kernel
    ops = {(op.name, op.line): op for op in (kernel.function, *kernel.ops)}
    # A rewrite may leave several ops of one kind on a line.
    nodes = {(p.node.op.name, p.node.op.line, p.node.names[0].name): p.node for p in plan.placed}
    found = []
    for entry in report.costs:
        if node := nodes.get((entry.op, entry.line, entry.value)):
            place = node.names[0] if node.names[0] in node.defines else node.op
            found.append(Charge(entry.op, place, node.op, entry.cost))
        else:  # a barrier, a spill or a last resort
            op = ops[entry.op, entry.line]
            found.append(Charge(entry.value, op, op, entry.cost))
    for converted, moved in zip(plan.converted, report.conversions, strict=True):
        if moved.cost:
            op = converted.written or converted.value.op or kernel.function
            found.append(Charge(f"{moved.kind} conversion", converted.value, op, moved.cost))
    return found

"""The registers that a plan keeps live along the kernel."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from xeplan.models.kernel import Op, Value
from xeplan.planner.formulate.registers import peak_of, registers
from xeplan.planner.network.network import Held
from xeplan.planner.network.plan import Plan


@dataclass(frozen=True)
class Spill:
    """The place where holding more than the register file is dearest."""

    before: Op
    cost: int
    # The bytes of each value that is live there, largest first.
    live: list[tuple[Value, int]]


@dataclass(frozen=True)
class Pressure:
    # What a subgroup holds before each op.
    live_bytes: dict[Op, int]
    spill: Spill | None = None


def _registers(plan: Plan, held: Held) -> int:
    return int(plan.mode.memo(registers, held.size, plan.originals[held.node].tilings[held.port]))


def live_before(plan: Plan, op: Op) -> list[tuple[Value, int]]:
    """The bytes of each value that is live there, largest first."""
    point, unit = plan.network.kernel.ops.index(op), plan.mode.setting.chip.register_bytes
    sizes = Counter[Value]()
    for held in plan.network.held:
        if held.first <= point <= held.last:
            sizes[held.value] += _registers(plan, held) * unit
    return (+sizes).most_common()


def pressure_of(plan: Plan) -> Pressure:
    network, unit = plan.network, plan.mode.setting.chip.register_bytes
    peak = peak_of(network, lambda held: np.array([_registers(plan, held)], float))
    if peak is None:
        return Pressure(dict.fromkeys(network.kernel.ops, 0))
    choice = [0] * len(network.nodes)
    loads = (int(load) * unit for load in peak.loads(choice))
    live_bytes = dict(zip(network.kernel.ops, loads, strict=True))
    point, cost = peak.worst(choice)
    if not cost:  # a cost file may make spills free, and they are still to be told
        point = int(peak.loads(choice).argmax())
    op = network.kernel.ops[point]
    if live_bytes[op] <= peak.room * unit:
        return Pressure(live_bytes)
    return Pressure(live_bytes, Spill(op, int(cost), live_before(plan, op)))

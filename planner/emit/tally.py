"""What a plan amounts to: its cost, messages, memory, and what the user should be told."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from xeplan.models.chips import GRF_OPTIONS
from xeplan.models.errors import Diagnostic
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.report import (
    Anchor,
    Conversion,
    Messages,
    OpCost,
    PlannedValue,
    Reduction,
    Rewrite,
)
from xeplan.models.request import Setting
from xeplan.planner.conversions.costs import barrier_cost, cost_of
from xeplan.planner.emit import llvm22_notes
from xeplan.planner.emit.arrays import array_length
from xeplan.planner.emit.emitted import emitted
from xeplan.planner.emit.folding import never_run
from xeplan.planner.emit.pressure import Spill, pressure_of
from xeplan.planner.formulate.registers import room
from xeplan.planner.network.plan import Converted, Placed, Plan
from xeplan.planner.rules.reductions import slm_shape

_NAMED_VALUES = 4


def tally(plan: Plan) -> dict[str, Any]:
    """The keys of a `KernelReport` that describe a plan."""
    pressure = pressure_of(plan)
    costs = _op_costs(plan, pressure.spill)
    conversions = [_conversion(plan, converted) for converted in plan.converted]
    messages, exact = _messages(plan)
    registers = max(pressure.live_bytes.values(), default=0)
    return {
        "cost": sum(entry.cost for entry in costs) + sum(entry.cost for entry in conversions),
        "messages": messages,
        "counts_exact": exact,
        "slm_bytes": plan.network.own_slm + plan.total("slm_bytes"),
        "register_bytes": registers,
        "igc_option": _igc_option(plan.mode.setting, registers),
        "anchors": [_anchor(placed) for placed in plan.placed if placed.node.rule.attributes],
        "conversions": conversions,
        "reductions": [_reduction(p) for p in plan.placed if p.node.op.name.endswith("reduction")],
        "rewrites": _rewrites(plan.network.kernel),
        "values": _values(plan),
        "costs": costs,
        "diagnostics": _diagnostics(plan, pressure.spill),
    }


def _rewrites(kernel: Kernel) -> list[Rewrite]:
    changes = sorted(kernel.changes, key=lambda change: change.note.line)
    return [
        Rewrite(kind=change.kind, line=change.note.line, message=change.note.message)
        for change in changes
        if change.kind
    ]


def _igc_option(setting: Setting, registers: int) -> str | None:
    """For the least register mode that holds the plan, or else for the setting's own."""
    fitting = (grf for grf in GRF_OPTIONS if registers <= room(grf) * setting.chip.register_bytes)
    return GRF_OPTIONS[min(setting.grf, next(fitting, setting.grf))] or None


def _op_costs(plan: Plan, spill: Spill | None) -> list[OpCost]:
    network, weights, costs = plan.network, plan.mode.setting.weights, []

    def add(op: Op, value: str, executions: int, cost: float) -> None:
        entry = OpCost(op=op.name, line=op.line, value=value, executions=executions, cost=int(cost))
        if cost:
            costs.append(entry)

    for placed in plan.placed:
        node = placed.node
        add(node.op, node.names[0].name, node.executions, placed.cost)
    for op in network.fixed_barriers:
        add(op, "barrier", max(network.control.at(op).executions, 1), barrier_cost(network, op))
    for op, _ in _last_resorts(plan):
        add(op, "last resort", 1, weights.last_resort)
    for coupling in plan.broken_couplings():
        second = coupling.second
        add(second.op, "barrier", second.executions, barrier_cost(network, coupling.barrier))
    if spill:
        add(spill.before, "spill", max(network.control.at(spill.before).executions, 1), spill.cost)
    return costs


def _messages(plan: Plan) -> tuple[Messages, bool]:
    control, total, exact = plan.network.control, Counter[str](), True
    places: list[tuple[dict[str, int], Op | Value]] = [
        (placed.work, place) for placed, place in emitted(plan).items()
    ]
    places += [(dict(c.step.work), c.written or c.value) for c in plan.converted]
    barriers = [op for op in plan.network.kernel.ops if op.name == "gpu.barrier"]
    barriers += [barrier.before for barrier in plan.barriers()]
    places += [({"barrier": 1}, op) for op in barriers]
    skipped = never_run(plan.network.kernel)
    for work, place in places:
        if (place.op if isinstance(place, Value) else place) in skipped:
            continue
        context = control.at(place)
        for kind in Messages.model_fields.keys() & work.keys():
            total[kind] += work[kind] * context.executions
            exact &= context.exact or not work[kind]
    return Messages(**total), exact


def _anchor(placed: Placed) -> Anchor:
    node = placed.node
    layouts = {name: str(placed.attributes[name]) for name in sorted(node.rule.attributes)}
    return Anchor(
        op=node.op.name,
        line=node.op.line,
        value=node.names[0].name,
        layouts=layouts,
        array_length=array_length(placed),
    )


def _defined_at(plan: Plan, value: Value) -> Op:
    return value.op or plan.network.kernel.function


def _conversion(plan: Plan, converted: Converted) -> Conversion:
    work = dict(converted.step.work)
    return Conversion(
        value=converted.value.name,
        line=(converted.written or _defined_at(plan, converted.value)).line,
        kind=converted.step.kind,
        executions=plan.network.control.at(converted.written or converted.value).executions,
        input_layout=str(converted.input_layout),
        target_layout=str(converted.target_layout),
        cost=int(cost_of(work, plan.mode.setting.weights) * converted.executions),
        slm_bytes=work.get("slm_bytes", 0),
    )


def _reduction(placed: Placed) -> Reduction:
    op, size = placed.node.op, placed.work["slm_bytes"]
    shape = slm_shape(placed.tilings[0], placed.node.rule.shapes[0], op.attrs["reduction_dims"])
    return Reduction(
        value=op.results[0].name,
        line=op.line,
        across="subgroups" if size else "lanes" if placed.work["shuffle"] else "registers",
        slm_shape=shape if size else None,
        slm_bytes=size,
    )


def _values(plan: Plan) -> list[PlannedValue]:
    first = {placed.node: placed for placed in reversed(plan.placed)} | plan.originals
    return [
        PlannedValue(
            name=value.name,
            line=placed.node.op.line,
            op=placed.node.op.name,
            type=str(value.type),
            layout=str(plan.as_written(placed.layouts[port])),
        )
        for placed in plan.placed
        if first[placed.node] is placed
        for value, port in placed.node.defines.items()
    ]


def _last_resorts(plan: Plan) -> Iterator[tuple[Op, str]]:
    for placed in plan.placed if plan.last_resort else ():
        node = placed.node
        for constraint in (*node.rule.constraints, *node.extras):
            if constraint.last_resort and not constraint.claim.holds(placed.tilings):
                yield node.op, node.describe(constraint).message


def _barrier_notes(plan: Plan) -> Iterator[Diagnostic]:
    for barrier in plan.barriers():
        message = f"a barrier now stands before this line, as {barrier.race}"
        yield barrier.before.diagnostic("note", message)
    # The compiler puts one between the stores to SLM and the loads; the second is ours.
    through_slm = [
        (p.node.op, p.node.names[0]) for p in plan.placed if p.work.get("barrier", 0) > 1
    ]
    through_slm += [
        (c.written or _defined_at(plan, c.value), c.value)
        for c in plan.converted
        if dict(c.step.work).get("barrier", 0) > 1
    ]
    for op, value in through_slm:
        message = (
            f"a barrier now follows the exchange of `{value.name}` through SLM, as the next trip "
            "could overwrite what another subgroup has yet to load"
        )
        yield op.diagnostic("note", message)


def _spill_warning(spill: Spill, setting: Setting) -> Diagnostic:
    largest = [f"`{value.name}` {size:,}" for value, size in spill.live[:_NAMED_VALUES]]
    if others := spill.live[_NAMED_VALUES:]:
        largest.append(f"{sum(size for _, size in others):,} in {len(others)} more")
    message = (
        f"about {sum(size for _, size in spill.live):,} bytes are live here in each subgroup "
        f"({', '.join(largest)}), and its {setting.grf} registers have room for "
        f"{room(setting.grf) * setting.chip.register_bytes:,}; expect spills"
    )
    return spill.before.diagnostic("warning", message)


def _diagnostics(plan: Plan, spill: Spill | None) -> list[Diagnostic]:
    network, setting = plan.network, plan.mode.setting
    found = [
        op.diagnostic("warning", f"{why} (no plan avoids this)") for op, why in _last_resorts(plan)
    ]
    for converted in plan.converted:
        op = converted.written or _defined_at(plan, converted.value)
        if converted.written and isinstance(converted.source.by, Converted):
            message = "this conversion does not lower in one step, so it is now the last of a chain"
            found.append(op.diagnostic("note", message))
    for node in plan.unwanted:
        message = (
            f"no user wants `{node.op.results[0].name}` as it is pinned, so they get a copy in "
            "their own layout"
        )
        found.append(node.op.diagnostic("note", message))
    found += _barrier_notes(plan)
    if spill:
        found.append(_spill_warning(spill, setting))
    function = network.kernel.function
    if plan.mode.blocked and not plan.mode.workgroup:
        message = (
            "this plan uses inst_data, and the stock subgroup-level pipeline does no blocking: "
            "first run `xegpu-propagate-layout{layout-kind=inst}` and `xegpu-blocking`"
        )
        found.append(function.diagnostic("note", message))
    found += [change.note for change in network.kernel.changes]
    return found + llvm22_notes.notes(plan) if setting.compiler.warp_distribution else found

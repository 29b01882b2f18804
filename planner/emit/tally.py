"""What a plan amounts to: its cost, messages, memory, and what the user should be told."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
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
from xeplan.planner.conversions.costs import barrier_cost, cost_of, register_bytes, register_file
from xeplan.planner.emit import llvm22_notes
from xeplan.planner.emit.arrays import array_length
from xeplan.planner.emit.emitted import emitted
from xeplan.planner.network.plan import Converted, Placed, Plan
from xeplan.planner.rules.reductions import slm_shape


def tally(plan: Plan) -> dict[str, Any]:
    """The keys of a `KernelReport` that describe a plan."""
    costs, conversions = _op_costs(plan), [_conversion(plan, c) for c in plan.converted]
    messages, exact = _messages(plan)
    registers = _peak_registers(plan)
    return {
        "cost": sum(entry.cost for entry in costs) + sum(entry.cost for entry in conversions),
        "messages": messages,
        "counts_exact": exact,
        "slm_bytes": plan.network.own_slm + plan.total("slm_bytes"),
        "register_bytes": registers[0],
        "igc_option": _igc_option(plan.mode.setting, registers[0]),
        "anchors": [_anchor(placed) for placed in plan.placed if placed.node.rule.attributes],
        "conversions": conversions,
        "reductions": [_reduction(p) for p in plan.placed if p.node.op.name.endswith("reduction")],
        "rewrites": _rewrites(plan.network.kernel),
        "values": _values(plan),
        "costs": costs,
        "diagnostics": _diagnostics(plan, *registers),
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
    fitting = (grf for grf in GRF_OPTIONS if registers <= grf * setting.chip.register_bytes)
    return GRF_OPTIONS[min(setting.grf, next(fitting, setting.grf))] or None


def _op_costs(plan: Plan) -> list[OpCost]:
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
    for work, place in places:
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


def _peak_registers(plan: Plan) -> tuple[int, Op]:
    """The most bytes live between two ops, and the first op before which that many are.

    Recomputed values take none, and a loop's argument and result share theirs with the yield.
    """
    kernel = plan.network.kernel
    position = {op: at for at, op in enumerate(kernel.ops)}
    last = dict(position)
    for op in reversed(kernel.ops):
        if op.parent:
            last[op.parent] = max(last[op.parent], last[op])
    spans: dict[tuple[object, Value], tuple[int, int, int]] = {}
    for placed in plan.placed:
        for use, feed in placed.feeds.items():
            value, origin = feed.origin.value, feed.origin.by
            if value in plan.network.recomputed:
                continue
            start = -1 if value.op is None else (position if value.block else last)[value.op]
            loops = [
                op for op in use.op.ancestors() if position[op] > start and op.name != "scf.if"
            ]
            end = last[loops[-1]] if loops else position[use.op]
            size = register_bytes(placed.tilings[use.port], value.type.shape, value.type.bits)
            spans[origin, value] = (start, max(end, spans.get((origin, value), (0, 0))[1]), size)
    change = [0] * (len(kernel.ops) + 1)
    for start, end, size in spans.values():
        change[start + 1] += size
        change[max(end, start) + 1] -= size
    live = list(accumulate(change))[:-1]
    return max(live, default=0), kernel.ops[live.index(max(live))] if live else kernel.function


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


def _diagnostics(plan: Plan, registers: int, fullest: Op) -> list[Diagnostic]:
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
    if registers > register_file(setting):
        message = (
            f"about {registers:,} bytes are live here in each subgroup, and its {setting.grf} "
            f"registers hold {register_file(setting):,}; expect spills"
        )
        found.append(fullest.diagnostic("warning", message))
    function = network.kernel.function
    if plan.mode.blocked and not plan.mode.workgroup:
        message = (
            "this plan uses inst_data, and the stock subgroup-level pipeline does no "
            "blocking: first "
            "run `xegpu-propagate-layout{layout-kind=inst}` and `xegpu-blocking`"
        )
        found.append(function.diagnostic("note", message))
    found += [change.note for change in network.kernel.changes]
    return found + llvm22_notes.notes(plan) if setting.compiler.warp_distribution else found

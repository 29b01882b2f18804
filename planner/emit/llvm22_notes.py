"""What the author should know of the way in which a plan was written for LLVM 22."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from xeplan.models.errors import Diagnostic
from xeplan.models.layout import LANES
from xeplan.planner.analysis.llvm22_propagation import Requests
from xeplan.planner.analysis.llvm22_roles import REDUCTION
from xeplan.planner.network.plan import Placed, Plan

_JOINED = ("math.absf", "arith.extf")


def notes(plan: Plan) -> list[Diagnostic]:
    found = [note for placed in plan.placed if not placed.copy for note in _respelled(placed)]
    for converted in () if plan.mode.setting.compiler.long_vectors else plan.converted:
        value, step = converted.value, converted.step
        if value.op and value.type.element == "bf16" and step.start != step.end:
            message = (
                f"LLVM 22's SPIR-V back end cannot regroup the bf16 tiles of `{value.name}`, "
                "unless it is patched (`--long-vectors`)"
            )
            found.append(value.op.diagnostic("warning", message))
    return found + list(() if plan.mode.setting.compiler.long_vectors else _joined(plan))


def _joined(plan: Plan) -> Iterator[Diagnostic]:
    """The tiles of a reduction's source are joined, and LLVM may then join the ops before it."""
    ops = [placed for placed in plan.placed if placed.node.op.name in _JOINED]
    askers = plan.network.kernel.analysis(Requests).asker if ops else {}
    for placed in ops:
        op, held = placed.node.op, prod(axis.sg_data for axis in placed.tilings[0]) // LANES
        asker = askers.get(op.results[0])
        if asker and asker.name == REDUCTION and held > 16:
            message = (
                f"LLVM 22 may make one `{op.name}` of {held} elements per lane before the "
                f"reduction on line {asker.line}, on which its SPIR-V back end aborts unless it is "
                "patched (`--long-vectors`)"
            )
            yield op.diagnostic("warning", message)


def _respelled(placed: Placed) -> Iterator[Diagnostic]:
    node = placed.node
    for name, layout in placed.attributes.items():
        port = node.rule.attributes.get(name, node.rule.results.get(0, 0))
        pin, (root, sliced) = node.pin(port), layout.flatten()
        if pin is None or pin.rank != layout.rank:
            continue
        asked, asked_sliced = pin.flatten()
        if sliced != asked_sliced or not asked.written().items() <= root.written().items():
            message = (
                f"LLVM 22 can fail on the pin of `{node.names[port].name}` as it is spelled, so it "
                f"is written as {layout}, which gives the same owners"
            )
            yield node.op.diagnostic("note", message.replace("#xegpu.", ""))

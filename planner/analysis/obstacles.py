"""What leaves a kernel without a plan whatever its layouts, and is known before any search."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from xeplan.models.kernel import Kernel
from xeplan.models.report import Cause
from xeplan.models.request import Setting
from xeplan.planner.analysis.addresses import addresses_of
from xeplan.planner.analysis.atomics import repeated_updates
from xeplan.planner.analysis.control import steering_around, varying_values
from xeplan.planner.analysis.lanes import differ_between_lanes
from xeplan.planner.analysis.launch import cause
from xeplan.planner.analysis.unlowered import unlowered

_ACCESSES = ("xegpu.load", "xegpu.store")
# Lanes pass data to each other in these.
_COLLECTIVE = ("xegpu.dpas", "vector.contract", "vector.multi_reduction", "vector.reduction")


def obstacles(kernel: Kernel, setting: Setting) -> list[Cause]:
    """The first one, if there is any."""
    found = [_calls(kernel, setting), _lanes(kernel, setting), _atomics(kernel, setting)]
    if setting.compiler.propagates_layouts:
        found.append(unlowered(kernel, setting.compiler))
    return [*islice(chain(*found), 1)]


def _calls(kernel: Kernel, setting: Setting) -> Iterator[Cause]:
    place = kernel.function.attrs.get("called_at")
    if place and setting.level == "workgroup" and setting.subgroups > 1:
        message = (
            f"it is called on line {place[0]}, and a plan cannot see which subgroups make that "
            "call, nor put barriers between calls"
        )
        yield cause("race.call", kernel.function, message, "inline it, with `mlir-opt --inline`")


def _lanes(kernel: Kernel, setting: Setting) -> Iterator[Cause]:
    """A vector of one element is held by every lane, and so can be each one's own."""
    for op in kernel.ops if varying_values(kernel) else ():
        sizes = (v.type.size for v in (*op.operands, *op.results) if v.type.is_vector)
        if not op.name.startswith((*_ACCESSES, *_COLLECTIVE)) or max(sizes, default=1) == 1:
            continue
        addresses = addresses_of(kernel, setting)
        place = op.operands[op.name.startswith("xegpu.store") :]
        if differ_between_lanes(steering_around(op), addresses):
            message = f"only some lanes of a subgroup may reach `{op.name}`, which needs them all"
        elif op.name.startswith(_ACCESSES) and differ_between_lanes(place, addresses):
            message = f"the lanes of a subgroup may give `{op.name}` different tiles"
        else:
            continue
        yield cause("race.lanes", op, message, "use `gpu.subgroup_id` in place of a thread's id")


def _atomics(kernel: Kernel, setting: Setting) -> Iterator[Cause]:
    for op in repeated_updates(kernel, setting):
        message = f"every work-item would run `{op.name}`"
        advice = "put it in an `scf.if` that only one work-item enters"
        if any(map(kernel.uses, op.results)):
            advice += ", and hand its result on through SLM"
            yield cause("race.atomic", op, f"{message}, and get another result", advice)
        elif not setting.rewrite:
            yield cause("race.atomic", op, message, advice)

"""How a plan reaches LLVM 24: in anchors and conversions, from which it propagates the rest."""

from xeplan.planner.emit.llvm24_conversions import spell_conversions
from xeplan.planner.emit.llvm24_holds import hold_results, hold_unread
from xeplan.planner.emit.llvm24_merging import keep_apart
from xeplan.planner.emit.wiring import Wiring
from xeplan.planner.network.plan import Placed, Plan


def annotate(plan: Plan) -> None:
    wiring = Wiring(plan)
    hold_results(wiring)
    spell_conversions(wiring)
    hold_unread(wiring)
    for placed in plan.placed:
        node = placed.node
        placed.attributes = {k: placed.written(port) for k, port in node.rule.attributes.items()}
        if node.descriptor and node.descriptor.type.layout:
            placed.descriptor = placed.attributes["layout"]
        elif _asked_for(placed):
            # Nothing else records the pin, and the plan may change without it.
            placed.attributes["layout_result_0"] = placed.written(node.rule.results[0])
        if node.op.name == "vector.multi_reduction" and not node.rule.results:
            # A scalar has no layout to tell propagation the subgroup count, so the kernel must.
            plan.states_size |= plan.mode.workgroup
    keep_apart(plan)


def _asked_for(placed: Placed) -> bool:
    node = placed.node
    plain = not (placed.copy or node.carries or node.rule.attributes) and 0 in node.rule.results
    return plain and any(pin.origin == "request" for _, pin in node.pins)

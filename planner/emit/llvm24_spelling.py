"""How a plan reaches LLVM 24: in anchors and conversions, from which it propagates the rest."""

from xeplan.models.spelling import is_paired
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
        _complete_marks(plan, placed)
        if node.op.name == "vector.multi_reduction" and not node.rule.results:
            # A scalar has no layout to tell propagation the subgroup count, so the kernel must.
            plan.states_size |= plan.mode.workgroup
    keep_apart(plan)


def _complete_marks(plan: Plan, placed: Placed) -> None:
    """The compiler heeds no `layout_result_N` or `layout_operand_N`, but it must parse them."""
    node, marks = placed.node, placed.node.op.layouts()
    if placed.copy or not marks:
        return
    results = (value for value in node.defines if not value.block)
    ports = {f"layout_result_{value.index}": node.defines[value] for value in results}
    ports |= {f"layout_operand_{use.operand}": use.port for use in node.uses if use.op is node.op}
    for key, port in ports.items():
        is_kept = key in marks and (node.op, key) not in plan.network.dropped
        if is_kept and not is_paired(marks[key]):
            placed.attributes[key] = placed.written(port)


def _asked_for(placed: Placed) -> bool:
    node = placed.node
    plain = not (placed.copy or node.carries or node.rule.attributes) and 0 in node.rule.results
    return plain and any(pin.origin == "request" for _, pin in node.pins)

"""Scalar updates, such as atomics, that every work-item would repeat, though each is meant once."""

from xeplan.models.kernel import Kernel, Op
from xeplan.models.request import Setting
from xeplan.planner.analysis.addresses import addresses_of
from xeplan.planner.analysis.control import is_private, steering_around
from xeplan.planner.analysis.lanes import differ_between_lanes
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.mlir.unknown import ATOMICS, IDEMPOTENT


def repeated_updates(kernel: Kernel, setting: Setting) -> list[Op]:
    """One of private memory, or whose operands or conditions tell lanes apart, is a lane's own."""
    found = []
    for op in (op for op in kernel.ops if _counts(op, setting)):
        addresses = addresses_of(kernel, setting)
        buffers = (buffer for value in op.operands for buffer in addresses.buffers(value))
        deciding = [*op.operands, *steering_around(op)]
        if op.attrs.get("updates") == "in place":  # its author may have chosen a subgroup
            own = not addresses.values.varying.isdisjoint(deciding)
        else:
            own = differ_between_lanes(deciding, addresses)
        if not own and not any(map(is_private, buffers)):
            found.append(op)
    return found


def _counts(op: Op, setting: Setting) -> bool:
    """Whether it matters how many work-items run it. The lanes of one subgroup move in step."""
    if op.attrs.get("updates") == "in place":
        return setting.level == "workgroup" and setting.subgroups > 1
    return "updates" in op.attrs or (op.name in ATOMICS and not _is_idempotent(op))


def _is_idempotent(op: Op) -> bool:
    words = {token.text for token in syntax_of(op).statement.body}
    adds_zero = "addi" in words and any(value.constant == 0 for value in op.operands[:1])
    return adds_zero or not words.isdisjoint(IDEMPOTENT)

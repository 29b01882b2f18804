"""Every subgroup reaches each barrier, and the compiler's exchanges through SLM have enough."""

import numpy as np

from xeplan.models.kernel import Op
from xeplan.planner.checker.algebra import conjuncts
from xeplan.planner.checker.context import Context, id_range
from xeplan.planner.checker.polynomials import Poly
from xeplan.planner.checker.races.ids import controls, divergent_values
from xeplan.planner.checker.runs import holding
from xeplan.planner.checker.scalars import Scalars

_EXCHANGES = ("xegpu.convert_layout", "vector.multi_reduction")


def running(cx: Context, scalars: Scalars, op: Op) -> tuple[int, ...]:
    """The subgroups that pass the conditions on ids around an op."""
    count, thread = cx.setting.subgroups, scalars.thread
    guards = [guard for guard in scalars.guards(op) if guard.variables == {thread}]
    if not guards:
        return tuple(range(count))
    passes = holding(guards, {thread: np.arange(16 * count)})
    return tuple(np.flatnonzero(passes.reshape(count, 16).any(axis=1)).tolist())


def trusted_guards(scalars: Scalars, op: Op) -> list[Poly]:
    """The conditions that cannot be worked out, and whose sg_id_range is taken at its word."""
    ranged = (x for x in op.ancestors() if "sg_id_range" in x.attrs)
    own = (guard for x in ranged for guard in conjuncts(scalars.of(x.operands[0])))
    unsettled = {guard for guard in own if guard.variables - {scalars.thread}}
    return [guard for guard in scalars.guards(op) if guard in unsettled]


def check_barriers(cx: Context, scalars: Scalars) -> set[Op]:
    """Returns the ops at which all subgroups wait for each other."""
    exchanges = cx.slm if cx.compiler.converts_through_slm else {}
    barriers = {op for op in exchanges if op.name in _EXCHANGES}
    for op in cx.kernel.ops:
        if op.name == "gpu.barrier":
            barriers.add(op)
            if 0 < len(running(cx, scalars, op)) < cx.setting.subgroups:
                cx.error(op, "not all subgroups reach this gpu.barrier")
        elif op.name == "scf.if" and "sg_id_range" in op.attrs and op.regions[0].ops:
            inner = op.regions[0].ops[0]
            if absent := set(cx.ids(inner)).difference(running(cx, scalars, inner)):
                cx.error(op, f"subgroup {min(absent)} is in sg_id_range, but fails the condition")
    divergent = cx.kernel.analysis(divergent_values) if exchanges else set()
    for op, (what, _) in exchanges.items():
        branch = next((x for x in op.ancestors() if not divergent.isdisjoint(controls(x))), None)
        if id_range(op):
            cx.error(op, f"{what}, and not all subgroups reach its barrier under sg_id_range")
        elif branch:
            cx.error(
                op,
                f"{what}, and not all subgroups may reach its barrier: the {branch.name} at "
                f"line {branch.line} depends on a subgroup or thread id",
            )
        elif op.name in _EXCHANGES and op.operands[0] in divergent:
            name = op.operands[0].name
            cx.error(op, f"{what}, but `{name}` depends on an id, so each subgroup has another")
    return barriers

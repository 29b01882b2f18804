"""Every subgroup reaches each barrier, and the compiler's exchanges through SLM have enough."""

import networkx as nx
import numpy as np

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.planner.checker.context import Context, id_range
from xeplan.planner.checker.flow import receivers
from xeplan.planner.checker.loops import LOOPS
from xeplan.planner.checker.runs import holding
from xeplan.planner.checker.scalars import Scalars

_IDS = ("gpu.subgroup_id", "gpu.thread_id", "gpu.lane_id", "gpu.global_id")
_EXCHANGES = ("xegpu.convert_layout", "vector.multi_reduction")


def running(cx: Context, scalars: Scalars, op: Op) -> tuple[int, ...]:
    """The subgroups that pass the conditions on ids around an op."""
    count, thread = cx.setting.subgroups, scalars.thread
    guards = [guard for guard in scalars.guards(op) if guard.variables == {thread}]
    if not guards:
        return tuple(range(count))
    passes = holding(guards, {thread: np.arange(16 * count)})
    return tuple(np.flatnonzero(passes.reshape(count, 16).any(axis=1)).tolist())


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
    divergent = _divergent(cx.kernel) if exchanges else set()
    for op, (what, _) in exchanges.items():
        branch = next((x for x in op.ancestors() if not divergent.isdisjoint(_controls(x))), None)
        if id_range(op):
            cx.error(op, f"{what}, and not all subgroups reach its barrier under sg_id_range")
        elif branch:
            cx.error(
                op,
                f"{what}, and not all subgroups may reach its barrier: the {branch.name} at "
                f"line {branch.line} depends on a subgroup or thread id",
            )
    return barriers


def _controls(op: Op) -> list[Value]:
    if op.name == "scf.while":
        return [v for last in op.regions[0].ops[-1:] for v in last.operands[:1]]
    return op.operands[: 3 if op.name == "scf.for" else 1] if op.name.startswith("scf.") else []


def _divergent(kernel: Kernel) -> set[Value]:
    """Values that may differ between the subgroups or lanes of a workgroup."""
    seeds = [value for op in kernel.ops if op.name in _IDS for value in op.results]
    graph: nx.DiGraph[Value] = nx.DiGraph()
    graph.add_nodes_from(seeds)
    for op in kernel.ops if seeds else ():
        if op.name.startswith("scf."):
            graph.add_edges_from((op.operands[i], v) for i, v in receivers(op).items())
        if op.name in LOOPS:
            inner = op.regions[-1].arguments[op.name == "scf.for" :]
            graph.add_edges_from(zip(op.results, inner, strict=False))
        else:
            graph.add_edges_from((v, result) for v in op.operands for result in op.results)
        if op.name == "scf.for":
            graph.add_edges_from((v, op.regions[0].arguments[0]) for v in op.operands[:3])
    return {value for layer in nx.bfs_layers(graph, seeds) for value in layer}

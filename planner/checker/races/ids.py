"""Which values may differ between the subgroups or lanes of a workgroup."""

import networkx as nx

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.planner.checker.flow import receivers
from xeplan.planner.checker.loops import LOOPS

_IDS = ("gpu.subgroup_id", "gpu.thread_id", "gpu.lane_id", "gpu.global_id")


def controls(op: Op) -> list[Value]:
    """What decides whether, and how often, its regions run."""
    if op.name == "scf.while":
        return [v for last in op.regions[0].ops[-1:] for v in last.operands[:1]]
    return op.operands[: 3 if op.name == "scf.for" else 1] if op.name.startswith("scf.") else []


def divergent_values(kernel: Kernel) -> set[Value]:
    ids = (op for op in kernel.ops if op.name in _IDS or "reads_ids" in op.attrs)
    seeds = [value for op in ids for value in op.results]
    graph: nx.DiGraph[Value] = nx.DiGraph()
    graph.add_nodes_from(seeds)
    for op in kernel.ops if seeds else ():
        if op.name.startswith("scf."):
            graph.add_edges_from((op.operands[i], v) for i, v in receivers(op).items())
        if op.name in LOOPS:
            inner = op.regions[-1].arguments[op.name == "scf.for" :]
            graph.add_edges_from(zip(op.results, inner, strict=False))
        inputs = controls(op) if op.name in LOOPS else op.operands
        graph.add_edges_from((v, result) for v in inputs for result in op.results)
        if op.name == "scf.for":
            graph.add_edges_from((v, op.regions[0].arguments[0]) for v in op.operands[:3])
        if op.name == "memref.store" and any(map(is_private, op.operands[1:2])):
            graph.add_edges_from((v, op.operands[1]) for v in op.operands)
    return {value for layer in nx.bfs_layers(graph, seeds) for value in layer}


def is_private(buffer: object) -> bool:
    op = buffer.op if isinstance(buffer, Value) else None
    return op is not None and op.name == "memref.alloca" and not op.results[0].type.in_slm

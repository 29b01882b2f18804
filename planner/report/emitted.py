"""Which of a plan's ops survive the compiler's clean-up passes, and where they end up running."""

from __future__ import annotations

import networkx as nx

from xeplan.models.kernel import Kernel, Op, Value, is_elementwise
from xeplan.planner.control import LOOPS, carried, steering
from xeplan.planner.placed import Placed
from xeplan.planner.spelled import Spelled

_READS = ("xegpu.load_nd", "xegpu.load", "xegpu.load_matrix")
_PURE = ("vector.", "arith.", "math.", "xegpu.dpas", "xegpu.create_", "affine.apply", "index.")
_HANDING_ON = ("scf.yield", "scf.condition")


def _is_pure(op: Op) -> bool:
    return op.name.startswith(_PURE) or is_elementwise(op.name)


def _live(kernel: Kernel) -> set[Op | Value]:
    """The ops and values on which some effect depends."""
    needs: nx.DiGraph[Op | Value] = nx.DiGraph()
    needs.add_node(kernel.function)
    for op in kernel.ops:
        if op.regions:
            needs.add_edges_from((op, value) for value in steering(op))
            for feeds, names in carried(op):
                needs.add_edges_from(
                    (name, user.operands[at]) for name in names for user, at in feeds
                )
        elif op.name not in _HANDING_ON:
            needs.add_edges_from((op, value) for value in op.operands)
            if not _is_pure(op) and op.name not in _READS:
                needs.add_edge(kernel.function, op)
        needs.add_edges_from((value, op) for value in op.results)
        if op.parent:
            needs.add_edge(op, op.parent)
    return nx.descendants(needs, kernel.function)


def _hoisted(kernel: Kernel) -> dict[Op, Op]:
    """For each pure op in a loop, the outermost loop before which it can run."""
    homes: dict[Op, Op] = {}

    def inside(value: Value, loop: Op) -> bool:
        if value.op is None:
            return False
        return value.op is loop or loop in homes.get(value.op, value.op).ancestors()

    for op in kernel.ops:
        for loop in op.ancestors() if _is_pure(op) else ():
            if loop.name not in LOOPS or any(inside(value, loop) for value in op.operands):
                break
            homes[op] = loop
    return homes


def emitted(plan: Spelled) -> dict[Placed, Op]:
    """Each op that is neither dead nor a repeat, with an op that runs as often as it does."""
    kernel, control = plan.network.kernel, plan.network.control
    live, homes = _live(kernel), _hoisted(kernel)
    by_op: dict[Op, list[Placed]] = {}
    for placed in plan.placed:
        by_op.setdefault(placed.node.op, []).append(placed)
    same: dict[Value, object] = {}
    seen: dict[object, Op] = {}
    found: dict[Placed, Op] = {}
    writes = 0
    for op in kernel.ops:
        reads = op.name in _READS
        if not reads and not _is_pure(op):
            writes += not op.name.startswith(("gpu.block_", "gpu.thread_", "gpu.subgroup_"))
            found |= dict.fromkeys(by_op.get(op, []), op)
            continue
        operands = tuple(same.get(v, v) if v.constant is None else v.constant for v in op.operands)
        attrs = repr(
            [item for item in op.attrs.items() if not item[0].startswith(("layout", "offsets"))]
        )
        offsets = tuple(
            x if isinstance(x, int) else same.get(x, x) if x.constant is None else x.constant
            for x in op.attrs.get("offsets", ())
        )
        if op.name == "arith.constant":
            operands = (op,)
        elif reads and offsets:
            operands = operands[:1]
        place = (control.block_of(homes.get(op, op)), writes * reads)
        results = tuple((value.type.shape, value.type.element) for value in op.results)
        key = (op.name, operands, offsets, attrs, results, place)
        first = seen.setdefault(key, op)
        same.update(zip(op.results, first.results, strict=True))
        for placed in by_op.get(op, []) if op in live else ():
            if seen.setdefault((key, tuple(placed.tilings)), op) is op:
                found[placed] = homes.get(op, op)
    return found

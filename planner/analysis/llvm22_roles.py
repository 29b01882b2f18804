"""The parts that values play in LLVM 22's passes, which decide what may be asked of them."""

from __future__ import annotations

from collections.abc import Iterable

import networkx as nx

from xeplan.models.kernel import ANCHORS, Kernel, Op, Value, is_elementwise
from xeplan.planner.analysis.constants import is_splat
from xeplan.planner.analysis.control import carried

CONVERT, REDUCTION = "xegpu.convert_layout", "vector.multi_reduction"
SPREADS = ("vector.broadcast", "vector.shape_cast")


def vectors(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.type.is_vector]


def spreads(op: Op) -> bool:
    """Whether `op` gives a 1-D vector a second dimension."""
    ranks = [len(value.type.shape) for value in vectors((*op.operands, *op.results))]
    return op.name in SPREADS and ranks == [1, 2]


def _reshapes(op: Op) -> bool:
    """Whether `op` is a transpose, or repeats a 1xN row."""
    if op.name == "vector.broadcast" and len(shape := op.operands[0].type.shape) == 2:
        return shape[0] == 1
    return op.name == "vector.transpose"


class Roles:
    def __init__(self, kernel: Kernel) -> None:
        # The compiler propagates layouts backwards along these edges. Anchors stop it.
        self._flow: nx.DiGraph[Value] = nx.DiGraph()
        self._flow.add_nodes_from(vectors(kernel.values))
        alike: nx.utils.UnionFind[Value] = nx.utils.UnionFind()
        # Loop arguments and results of loops and branches; and the values handed to them.
        self.carried: set[Value] = set()
        self.handed: set[Value] = set()
        for op in kernel.ops:
            for feeds, names in carried(op):
                given = vectors(user.operands[at] for user, at in feeds)
                self.carried.update(vectors(names))
                self.handed.update(given)
                self._flow.add_edges_from((value, name) for value in given for name in names)
                alike.union(*given, *names)
            if op.regions or op.name in ANCHORS:
                continue
            inputs, outputs = vectors(op.operands), vectors(op.results)
            self._flow.add_edges_from((value, result) for value in inputs for result in outputs)
            if is_elementwise(op.name) or op.name in (CONVERT, "vector.shape_cast"):
                alike.union(*(value for value in inputs if not is_splat(value)), *outputs)
        seeds = [op.operands[0] for op in kernel.ops if spreads(op)]
        seeds += [v for op in kernel.ops if op.name == REDUCTION for v in vectors(op.results)]
        roots = {alike[value] for value in seeds}
        # One number for each row or column of a tile. Blocking must not see these.
        self.statistics = {value for value in self._flow if alike[value] in roots}
        self.dead: set[Op] = set()
        for op in reversed(kernel.ops):
            users = (user for value in op.results for user, _ in kernel.uses(value))
            if op.results and not op.regions and self.dead.issuperset(users):
                self.dead.add(op)
        self.after_carrier = _reached(self._flow, self.carried)
        # Propagation mangles a request with both inst_data and lanes on its way through these.
        reshaped = (op.results[0] for op in kernel.ops if _reshapes(op))
        self.after_reshape = _reached(self._flow, reshaped)
        stored = [op.operands[0] for op in kernel.ops if op.name == "xegpu.store_matrix"]
        straight = self._flow.reverse()
        straight.remove_nodes_from(self.carried)
        self.before_matrix = _reached(straight, (value for value in stored if value in straight))

    def behind_products(self, operands: Iterable[Value]) -> set[Value]:
        """These values, and the operands of the products that they come from, and so on."""
        found: set[Value] = set()
        while operands := set(operands) - found:
            found |= operands
            makers = [v.op for v in _reached(self._flow.reverse(copy=False), operands) if v.op]
            operands = [v for op in makers if op.name == "xegpu.dpas" for v in op.operands]
        return found


def _reached(graph: nx.DiGraph[Value], starts: Iterable[Value]) -> set[Value]:
    return {value for layer in nx.bfs_layers(graph, list(starts)) for value in layer}


def roles_of(kernel: Kernel) -> Roles:
    return kernel.analysis(Roles)

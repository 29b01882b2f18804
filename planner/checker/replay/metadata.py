"""`memref.extract_strided_metadata`, which the first layout run folds while it analyses.

The users of a static result get a new constant, which the analysis never visits. A loop or a
branch with an operand that depends on one stays asleep, and its ops get no layouts.
"""

from itertools import chain, compress

import networkx as nx

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.types import DYNAMIC, Type
from xeplan.planner.checker.replay.regions import is_control, owner_of


def lost_values(kernel: Kernel) -> dict[Value, Op]:
    """The static results on which a loop or a branch depends, each with the first that does."""
    found = {}
    for op in kernel.ops:
        if op.name != "memref.extract_strided_metadata" or not op.operands:
            continue
        for value in compress(op.results[1:], _are_static(op.operands[0].type)):
            layers = nx.bfs_layers(kernel.graph, [user for user, _ in kernel.uses(value)])
            if control := next(filter(is_control, chain.from_iterable(layers)), None):
                found[value] = owner_of(control)
    return found


def lost_fault(value: Value, control: Op) -> str:
    return (
        f"the compiler lays out nothing in this {control.name}, as it depends on `{value.name}`, "
        "which it folds from the memref's type; write that as an arith.constant"
    )


def _are_static(kind: Type) -> list[bool]:
    # Without a written layout, a stride is the product of the later sizes.
    dense = [DYNAMIC if DYNAMIC in kind.shape[d + 1 :] else 1 for d in range(len(kind.shape))]
    numbers = (kind.offset, *kind.shape, *(kind.strides or dense))
    return [number not in (None, DYNAMIC) for number in numbers]

"""Memrefs that change from one trip of a loop to the next."""

from __future__ import annotations

from dataclasses import dataclass

import networkx as nx

from xeplan.models.kernel import Kernel, Value
from xeplan.planner.analysis.control import LOOPS, carried


@dataclass(frozen=True)
class CarriedMemrefs:
    """The arguments and results that loops and branches join, and the memrefs that they can be."""

    names: list[Value]
    sources: list[Value]


def changing_memrefs(kernel: Kernel) -> list[CarriedMemrefs]:
    joined: nx.Graph[Value] = nx.Graph()
    for op in kernel.ops:
        for feeds, names in carried(op):
            if names[0].type.kind == "memref":
                nx.add_star(joined, [*names, *(user.operands[at] for user, at in feeds)])
    found = []
    for group in nx.connected_components(joined):
        values = [value for value in kernel.values if value in group]
        names = [value for value in values if value.op and carried(value.op)]
        sources = [value for value in values if value not in names]
        if len(sources) > 1 and any(value.op and value.op.name in LOOPS for value in names):
            found.append(CarriedMemrefs(names, sources))
    return found

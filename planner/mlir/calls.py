"""What the other functions of its gpu.module mean for a kernel."""

from __future__ import annotations

from collections.abc import Iterable

import networkx as nx

from xeplan.models.kernel import Op
from xeplan.planner.mlir.statements import Statement
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.mlir.tokens import Text, Token, symbol_name
from xeplan.planner.mlir.unknown import note_updates

IDS = (
    *("gpu.subgroup_id", "gpu.thread_id", "gpu.global_id", "gpu.lane_id"),
    *("xevm.local_id", "xevm.subgroup_id", "xevm.lane_id"),
)
_CALLS = ("func.call", "call")
# Where its module starts, and its name.
_Function = tuple[int, str]


class Calls:
    def __init__(self, source: Text, functions: Iterable[tuple[Statement, str, Statement]]) -> None:
        """Each function comes after its module and its name."""
        self._source = source
        self._functions = {(module.start, name): body for module, name, body in functions}
        self._graph: nx.DiGraph[_Function] = nx.DiGraph()
        # Where each function is first called.
        self._first: dict[_Function, int] = {}
        for (module, name), body in self._functions.items():
            if source.text.find("call", body.start, body.end) >= 0:
                for token in _callees(_leaves(body)):
                    callee = (module, symbol_name(token))
                    self._graph.add_edge((module, name), callee)
                    self._first.setdefault(callee, token.start)

    def note(self, module: Statement, name: str, function: Op) -> None:
        """A call gets what its callees do, and a function that is called gets `called_at`."""
        if (module.start, name) not in self._graph:
            return
        if (module.start, name) in self._first:
            function.attrs["called_at"] = self._source.place(self._first[module.start, name])
        for op in function.regions[0].walk():
            for token in _callees(_leaves(syntax_of(op).statement)) if not op.regions else ():
                leaves = self._reached((module.start, symbol_name(token)))
                if any(leaf.text.strip('"').startswith(IDS) for leaf in leaves):
                    op.attrs["reads_ids"] = True
                note_updates(op, leaves)

    def _reached(self, callee: _Function) -> list[Token]:
        reached = {callee, *nx.descendants(self._graph, callee)} & self._functions.keys()
        return [leaf for one in sorted(reached) for leaf in _leaves(self._functions[one])]


def _leaves(statement: Statement) -> list[Token]:
    return [statement.name, *(leaf for item in statement.items for leaf in item.leaves())]


def _callees(leaves: list[Token]) -> list[Token]:
    """The first symbol after each call's name."""
    found, calling = [], False
    for leaf in leaves:
        if calling and leaf.kind == "@":
            found.append(leaf)
        calling = leaf.text.strip('"') in _CALLS or (calling and leaf.kind != "@")
    return found

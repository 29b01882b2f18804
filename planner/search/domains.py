"""The candidate tables of all of a network's nodes."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from xeplan.models.layout import Shape
from xeplan.models.tiling import Tiling
from xeplan.planner.network.network import Network, Node
from xeplan.planner.search.candidates import RowRules, Signature, candidates, signatures
from xeplan.planner.search.pricing import Slm
from xeplan.planner.search.problem import problem_of
from xeplan.planner.search.space import space_of
from xeplan.planner.search.table import Table
from xeplan.solvers.problem import INF, Indices, Problem

# Past this many rows in all, the fine problem would not fit in memory.
_MOST_ROWS = 400_000
_FINITE = sys.float_info.max


@dataclass(frozen=True, eq=False)
class Domains:
    network: Network
    last_resort: bool
    hints: tuple[tuple[Shape, Tiling], ...]
    signatures: dict[Node, Signature]
    tables: list[Table]
    # The tables from which a repeated load is chosen, which no restriction touches.
    loads: list[Table]

    def restricted(self, allowed: dict[int, NDArray[np.bool_]]) -> Domains:
        """Some nodes may take only some of their rows."""
        tables = list(self.tables)
        for at, rows in allowed.items():
            tables[at] = replace(tables[at], costs=np.where(rows, tables[at].costs, INF))
        return replace(self, tables=tables)

    def coarse(self, slm: Slm) -> Problem | None:
        """None if some node has no candidate at all."""
        overfull = self.network.own_slm > self.network.mode.setting.slm_bytes
        if overfull or not all(map(len, self.tables)):
            return None
        tables, loads = ([table.coarse for table in side] for side in (self.tables, self.loads))
        problem = problem_of(self.network, tables, loads, slm)
        return self._with_rules(problem, [table.cheapest for table in self.tables])

    def fine(self, tables: list[Table]) -> Problem:
        return self._with_rules(problem_of(self.network, tables, self.loads), tables)

    def _with_rules(self, problem: Problem, tables: list[Table]) -> Problem:
        nodes = self.network.nodes
        rules = [RowRules(self.signatures[n], t) for n, t in zip(nodes, tables, strict=True)]
        names = [f"{node.op.name} on line {node.op.line}, {node.names[0]}" for node in nodes]
        return replace(problem, rules=rules, names=names)

    def expanded(self, keep: list[Indices], cheapest: bool = False) -> list[Table] | None:
        """The rows that these coarse ones stand for; None if they are too many.

        With `cheapest`, only those that cost no more than their coarse row.
        """
        memo, pairs = self.network.mode.memo, zip(self.tables, keep, strict=True)
        tables = [memo(_expanded, table, tuple(rows.tolist()), cheapest) for table, rows in pairs]
        return tables if sum(map(len, set(tables))) <= _MOST_ROWS else None


def domains_of(
    network: Network, last_resort: bool, hints: Iterable[tuple[Shape, Tiling]] = ()
) -> Domains:
    hints, made = tuple(hints), signatures(network)
    space, memo = space_of(network, hints), network.mode.memo
    tables = [memo(candidates, space, made[node], last_resort) for node in network.nodes]
    return Domains(network, last_resort, hints, made, tables, tables)


def _expanded(table: Table, coarse_rows: tuple[int, ...], cheapest: bool) -> Table:
    starts, ends, rows = table.tilings.starts, table.tilings.ends, []
    for row in coarse_rows:
        most = min(table.coarse.costs[row] if cheapest else INF, _FINITE)
        start = starts.item(row)
        rows.append((table.costs[start : ends.item(row)] <= most).nonzero()[0] + start)
    return table.rows(np.concatenate(rows))

"""Find a network's cheapest plan.

The first search leaves `inst_data` out wherever the target regroups freely, which makes it a
relaxation and several times smaller. The second puts it back for the survivors, and breaks
ties. If that costs more than the first promised, the full problem is searched.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from xeplan.models.layout import Shape
from xeplan.models.tiling import Tiling
from xeplan.planner.network.network import Network
from xeplan.planner.search.caches import remembered
from xeplan.planner.search.candidates import Table, candidates, recipes
from xeplan.planner.search.pricing import Priced, priced
from xeplan.planner.search.space import space_of
from xeplan.solvers.optimise import Outcome, Relaxation, minimise, widen
from xeplan.solvers.problem import INF, Deadline, Indices, Problem, Solution

# More equally cheap candidates than this on one node are not worth choosing among.
_MOST_TIES = 48
# Past this many rows in all, the full problem would not fit in memory.
_MOST_ROWS = 400_000
# Breaking ties among more nodes than this takes MaxSAT ten times as long as elimination.
_MOST_FOR_MAXSAT = 400
# A plan that exists is finished even when time is up.
_GRACE_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Found:
    search: Search
    # For each node: the tiling of each port, and its row in the first search.
    ports: list[list[Tiling]]
    coarse: list[int]
    # The flows and layouts for which SLM is used.
    through_slm: frozenset[tuple[int, Tiling]]
    cost: float


@remembered
def _expanded(table: Table, coarse_rows: tuple[int, ...]) -> Table:
    groups = table.coarse.groups[list(coarse_rows)]
    return table.rows(np.flatnonzero(np.isin(table.groups, groups) & (table.costs < INF)))


@remembered
def _row(table: Table, row: int) -> list[Tiling]:
    return table.row(row)


class Search:
    def __init__(
        self, network: Network, last_resort: bool, hints: Iterable[tuple[Shape, Tiling]] = ()
    ) -> None:
        self.network, self.last_resort, self.hints = network, last_resort, tuple(hints)
        self.recipes = recipes(network)
        space = space_of(network, self.hints)
        tables = {
            r: candidates(space, r, last_resort) for r in {self.recipes[n] for n in network.nodes}
        }
        self.tables = [tables[self.recipes[node]] for node in network.nodes]
        # The tables from which a repeated load is chosen, which no restriction touches.
        self.loads = self.tables
        self._first: tuple[Outcome[Solution], Relaxation] | None = None

    def restricted(self, allowed: dict[int, NDArray[np.bool_]]) -> Search:
        """The same search, in which some nodes may take only some of their rows."""
        other = copy.copy(self)
        other.__dict__.pop("coarse", None)
        other._first = None
        other.tables = [
            replace(table, costs=np.where(allowed[at], table.costs, INF))
            if at in allowed
            else table
            for at, table in enumerate(self.tables)
        ]
        return other

    @cached_property
    def coarse(self) -> Problem | None:
        """The first search's problem; None if some node has no candidate at all."""
        if (
            not all(map(len, self.tables))
            or self.network.own_slm > self.network.mode.setting.slm_bytes
        ):
            return None
        tables, loads = ([table.coarse for table in side] for side in (self.tables, self.loads))
        return priced(self.network, tables, loads).problem

    def bound(self, deadline: Deadline) -> float:
        """What the first search promises. It runs once."""
        if self.coarse is None:
            return INF
        self._first = self._first or minimise(self.coarse, deadline.share(0.9))
        return self._first[0].bound

    def relaxed(self, deadline: Deadline) -> tuple[Outcome[Found], Relaxation | None]:
        """The first search and its refinement."""
        self.bound(deadline)
        if self._first is None:
            return Outcome(None, INF), None
        first, relaxation = self._first
        if first.best is None:
            return Outcome(None, first.bound, first.excess), None
        keep = [np.array([row]) for row in first.best.choice]
        if first.proven and deadline.left and not relaxation.rebate:
            ties, _ = relaxation.survivors(first.best.cost)
            for at, rows in enumerate(ties or ()):
                if len(rows) <= _MOST_TIES:
                    keep[at] = rows
        found = self._refine(keep, deadline, ties=True)[0]
        if (found is None or found.cost > first.best.cost) and any(len(rows) > 1 for rows in keep):
            only = self._refine([np.array([row]) for row in first.best.choice], deadline, True)[0]
            found = min(filter(None, (found, only)), key=lambda plan: plan.cost, default=None)
        return Outcome(found, first.bound), relaxation if first.proven else None

    def finish(
        self, outcome: Outcome[Found], relaxation: Relaxation | None, deadline: Deadline
    ) -> Outcome[Found]:
        """Search with `inst_data`, where leaving it out promised more than a plan can keep."""
        if outcome.proven or relaxation is None:
            return outcome
        final = widen(
            relaxation, outcome, lambda keep: self._refine(keep, deadline, False), deadline
        )
        if final.best and final.best is not outcome.best:
            plain = self._refine([np.array([row]) for row in final.best.coarse], deadline, True)[0]
            if plain and plain.cost <= final.best.cost:
                return Outcome(plain, final.bound)
        return final

    def _refine(
        self, keep: list[Indices], deadline: Deadline, ties: bool
    ) -> tuple[Found | None, bool]:
        tables = [
            _expanded(t, tuple(rows.tolist())) for t, rows in zip(self.tables, keep, strict=True)
        ]
        if not ties and sum(map(len, set(tables))) > _MOST_ROWS:
            return None, False
        fine = priced(self.network, tables, self.loads, ties)
        if ties:
            deadline = deadline.share(0.5, _GRACE_SECONDS + len(tables) / 500)
        greedy = not ties or len(tables) > _MOST_FOR_MAXSAT
        outcome, _ = minimise(fine.problem, deadline, greedy, rounds=2 if ties else None)
        if outcome.best is None:
            return None, outcome.proven
        true = priced(self.network, tables, self.loads) if ties else fine
        return self._found(true, outcome.best.choice, outcome.best.far), outcome.proven

    def _found(
        self, fine: Priced, choice: tuple[int, ...], far: frozenset[tuple[int, int]]
    ) -> Found:
        ports = [_row(table, row) for table, row in zip(fine.tables, choice, strict=True)]
        coarse = [
            int(np.searchsorted(table.coarse.groups, narrow.groups[row]))
            for table, narrow, row in zip(self.tables, fine.tables, choice, strict=True)
        ]
        number, through_slm = self.network.number, set()
        for at in {link for link, _ in far if link < len(self.network.flows)}:
            users = dict.fromkeys(
                (number[use.node], use.port) for use in self.network.flows[at].uses
            )
            for (node, port), (_, keys) in zip(users, fine.problem.links[at].users, strict=True):
                if (at, int(keys[choice[node]])) in far:
                    through_slm.add((at, ports[node][port]))
        cost = fine.problem.evaluate(choice, far).cost
        return Found(self, ports, coarse, frozenset(through_slm), cost)

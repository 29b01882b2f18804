"""A node's candidates: for each row, a tiling of each port and a cost."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xeplan.models.layout import Shape
from xeplan.models.lazy import cached_property
from xeplan.models.logic import every, pick
from xeplan.models.relations import Picked, Relation
from xeplan.models.tiling import Tiling, same_lanes, same_subgroups, with_tile
from xeplan.planner.conversions.costs import tie_break
from xeplan.planner.rules.base import Mode, Rule, Site
from xeplan.planner.search.columns import concrete, filled, rows_where, run_starts
from xeplan.planner.search.space import Layouts
from xeplan.planner.targets import target_of
from xeplan.solvers.problem import Costs, Indices


@dataclass(frozen=True, eq=False)
class Tilings:
    """Some of the `layouts` for the first port. Ops that allow the same ones share this."""

    mode: Mode
    layouts: Layouts
    relations: tuple[Relation, ...]
    # Each row's number among the layouts.
    numbers: Indices
    # Every tile is the least one, wherever the target regroups freely. None converts more easily.
    projected: bool

    def __len__(self) -> int:
        return len(self.numbers)

    def rows(self, rows: Indices, projected: bool = False) -> Tilings:
        numbers, projected = self.numbers[rows], projected or self.projected
        return tilings_of(self.mode, self.layouts, self.relations, numbers, projected)

    @cached_property
    def ports(self) -> list[Tiling]:
        first = self.layouts.columns(self.numbers)
        ports = [first, *(relation.derive(first) for relation in self.relations)]
        return list(map(self._least, ports)) if self.projected and self.mode.blocked else ports

    def differ_at(self, port: int) -> bool:
        """Whether it is certain that no two rows give this port the same tiling."""
        picks = [x.dims for x in self.relations if isinstance(x, Picked)]
        if len(picks) < len(self.relations):
            return port == 0 and not self.projected
        return port == 0 or set(picks[port - 1]) >= set(range(len(self.ports[0])))

    def _least(self, tiling: Tiling) -> Tiling:
        free = target_of(self.mode.setting.compiler).regroups_freely(tiling)
        return with_tile(tiling, tuple(pick(free, x.lane_unit, x.inst) for x in tiling))

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """Rising numbers. Rows of one group differ only in tiles that can be regrouped."""
        back = self.mode.memo(_steps_back, self.mode, self.layouts, self.relations)
        return self.numbers - back[self.numbers % len(back)]

    @cached_property
    def starts(self) -> Indices:
        """The first row of each group."""
        return run_starts(self.groups).nonzero()[0]

    @cached_property
    def ends(self) -> Indices:
        return np.concatenate((self.starts[1:], [len(self)]))

    @cached_property
    def coarse(self) -> Tilings:
        """A row for each group, with `inst_data` projected out."""
        return self.rows(self.starts, projected=True)


def _steps_back(mode: Mode, layouts: Layouts, relations: tuple[Relation, ...]) -> Indices:
    first, target = layouts.crossed, target_of(mode.setting.compiler)
    ports = (first, *(relation.derive(first) for relation in relations))
    return layouts.steps_back(every(map(target.regroups_freely, ports)))


def tilings_of(
    mode: Mode, layouts: Layouts, relations: tuple[Relation, ...], numbers: Indices, projected: bool
) -> Tilings:
    """Equal ones are one object."""
    return mode.memo(_from_bytes, mode, layouts, relations, numbers.tobytes(), projected)


def _from_bytes(
    mode: Mode, layouts: Layouts, relations: tuple[Relation, ...], numbers: bytes, projected: bool
) -> Tilings:
    return Tilings(mode, layouts, relations, np.frombuffer(numbers, np.intp), projected)


@dataclass(frozen=True, eq=False)
class Table:
    site: Site
    rule: Rule
    tilings: Tilings
    costs: Costs
    usage: Costs

    def __len__(self) -> int:
        return len(self.costs)

    @property
    def ports(self) -> list[Tiling]:
        return self.tilings.ports

    def rows(self, rows: Indices) -> Table:
        tilings = self.tilings.rows(rows)
        return Table(self.site, self.rule, tilings, self.costs[rows], self.usage[rows])

    def row(self, row: int) -> list[Tiling]:
        return [concrete(port, row) for port in self.ports]

    def retiled(self, row: int) -> Indices:
        """The rows that differ from this one only in their tiles, and cost the same."""
        every_row, own = self.ports[0], self.row(row)[0]
        alike = same_subgroups(every_row, own) & same_lanes(every_row, own)
        return rows_where(alike & (self.costs == self.costs[row]), len(self))

    def coarse_rows(self, rows: Indices) -> Indices:
        """The row of `coarse` that stands for each of these."""
        return self.tilings.starts.searchsorted(rows, "right") - 1

    @cached_property
    def cheapest(self) -> Table:
        """The cheapest row of each group."""
        starts = self.tilings.starts
        least = np.minimum.reduceat(self.costs, starts).repeat(self.tilings.ends - starts)
        best = (self.costs == least).nonzero()[0]
        return self.rows(best[best.searchsorted(starts)])

    @cached_property
    def coarse(self) -> Table:
        """`cheapest`, with `inst_data` projected out."""
        costs, usage = self.cheapest.costs, self.cheapest.usage
        return Table(self.site, self.rule, self.tilings.coarse, costs, usage)

    @property
    def tie_break(self) -> Costs:
        shape, subgroups = self.rule.shapes[0], self.site.subgroups
        return self.site.mode.memo(_tie_break, self.tilings, shape, subgroups)


def _tie_break(tilings: Tilings, shape: Shape, subgroups: int) -> Costs:
    return filled(tie_break(tilings.ports[0], shape, subgroups), len(tilings))

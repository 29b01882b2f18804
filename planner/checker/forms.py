"""A layout as the checker carries it from op to op: one axis for each dimension and level."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from xeplan.models.layout import AnyLayout, Layout, Shape
from xeplan.models.lazy import cached_property


class GridAxis(NamedTuple):
    """Id `i` stands at position `i // stride % owners`, and takes `data` elements a round."""

    owners: int
    stride: int
    data: int


class _GridFields(NamedTuple):
    axes: tuple[GridAxis, ...]
    # For a slice, the grid it was cut from and the dimensions cut. Reductions read them.
    parent: Grid | None = None
    dims: Shape = ()
    # The id that counts as 0, which `sg_id_range` moves.
    base: int = 0


class Grid(_GridFields):
    """A subclass, as a named tuple itself has no room for cached properties."""

    @cached_property
    def counts(self) -> Shape:
        return tuple(axis.owners for axis in self.axes)

    @cached_property
    def data(self) -> Shape:
        return tuple(axis.data for axis in self.axes)

    @cached_property
    def unit(self) -> Shape:
        """What all owners cover together in one round."""
        return tuple(axis.owners * axis.data for axis in self.axes)

    def based(self, base: int) -> Grid:
        return self if base == self.base else self._replace(base=base)

    def rounds(self, shape: Shape) -> Shape:
        return tuple(max(s // u, 1) for s, u in zip(shape, self.unit, strict=True))

    def with_axes(self, axes: Iterable[GridAxis]) -> Grid:
        return Grid(tuple(axes), base=self.base)

    def with_data(self, data: Iterable[int]) -> Grid:
        axes = tuple(axis._replace(data=n) for axis, n in zip(self.axes, data, strict=True))
        return self._replace(axes=axes)

    def without(self, dims: Shape) -> Grid:
        axes = tuple(axis for d, axis in enumerate(self.axes) if d not in dims)
        return Grid(axes, self, dims, self.base) if dims else self


class LayoutForm(NamedTuple):
    """The three levels of a layout. None is a level that is absent or not known."""

    sg: Grid | None = None
    inst: Shape | None = None
    lane: Grid | None = None

    def filled(self, other: LayoutForm) -> LayoutForm:
        if other is UNKNOWN or (self.sg and self.inst and self.lane):
            return self
        return LayoutForm(self.sg or other.sg, self.inst or other.inst, self.lane or other.lane)

    def block(self, shape: Shape) -> Shape:
        """What a subgroup takes in one round."""
        return self.sg.data if self.sg else shape

    def tile(self, shape: Shape) -> Shape:
        """What one instruction takes."""
        return self.inst or self.block(shape)

    def without(self, dims: Shape) -> LayoutForm:
        inst = self.inst and tuple(n for d, n in enumerate(self.inst) if d not in dims)
        sg, lane = (grid and grid.without(dims) for grid in (self.sg, self.lane))
        return LayoutForm(sg, inst or None, lane)

    def picked(self, dims: Iterable[int | None]) -> LayoutForm:
        """The form with these dimensions in this order. None adds one of extent 1."""
        picks = tuple(dims)
        sg, lane = (
            grid and grid.with_axes(GridAxis(1, 1, 1) if d is None else grid.axes[d] for d in picks)
            for grid in (self.sg, self.lane)
        )
        inst = self.inst and tuple(1 if d is None else self.inst[d] for d in picks)
        return LayoutForm(sg, inst, lane)

    def clamped(self, shape: Shape) -> LayoutForm:
        """The form with no size larger than `shape`. Owners along a cut dimension then share."""
        sg, lane = (
            grid and grid.with_data(map(min, grid.data, shape)) for grid in (self.sg, self.lane)
        )
        return LayoutForm(sg, self.inst and tuple(map(min, self.inst, shape)), lane)


UNKNOWN = LayoutForm()


@lru_cache(maxsize=4096)
def grid_of(counts: Shape, data: Shape, order: Shape | None = None) -> Grid:
    axes, stride = {}, 1
    for d in order or reversed(range(len(counts))):
        # With one position the stride means nothing, so it must not tell two grids apart.
        axes[d] = GridAxis(counts[d], stride if counts[d] > 1 else 1, data[d])
        stride *= counts[d]
    return Grid(tuple(map(axes.__getitem__, range(len(counts)))))


def lanes_of(rank: int, counts: Shape, data: Shape) -> Grid:
    """Lanes on the last dimensions of a value, and one on each dimension before them."""
    ones = (1,) * rank
    return grid_of((ones + counts)[-rank:], (ones + data)[-rank:])


@lru_cache(maxsize=4096)
def form_of(layout: AnyLayout) -> LayoutForm:
    if not isinstance(layout, Layout):
        return form_of(layout.parent).without(tuple(sorted(layout.dims)))
    sg, lane = (
        grid_of(counts, data, layout.order) if counts and data else None
        for counts, data in (
            (layout.sg_layout, layout.sg_data),
            (layout.lane_layout, layout.lane_data),
        )
    )
    return LayoutForm(sg, layout.inst_data, lane)


def spell(shape: Shape) -> str:
    return "x".join(map(str, shape))


def spell_lanes(grid: Grid) -> str:
    return f"lane_layout {list(grid.counts)} and lane_data {list(grid.data)}"


def divides(part: Shape, whole: Shape) -> bool:
    return part == whole or all(w % p == 0 for p, w in zip(part, whole, strict=True))

"""`#xegpu.layout` and `#xegpu.slice` as they are spelled, and the coordinates they define."""

from __future__ import annotations

from itertools import product
from math import prod
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from xeplan.models import limits
from xeplan.models.base import Frozen

Shape = tuple[int, ...]
Grid = Literal["sg", "lane"]
LANES = 16
SIZE_FIELDS = ("sg_layout", "sg_data", "inst_data", "lane_layout", "lane_data")
FIELDS = (*SIZE_FIELDS, "order")

_Sizes = Annotated[
    tuple[Annotated[int, Field(gt=0, lt=2**31)], ...],
    Field(min_length=1, max_length=2 * limits.RANK),
]


def dimensions(shape: Shape) -> str:
    """`8x16`."""
    return "x".join(map(str, shape))


class _Distribution(Frozen):
    """The arithmetic that plain layouts and slices share.

    At lane level `shape` is the instruction tile; at subgroup level, the whole value.
    """

    def flatten(self) -> tuple[Layout, Shape]:
        """The plain layout at the root, and which of its dimensions are sliced away."""
        raise NotImplementedError

    @property
    def kept(self) -> Shape:
        """The root's dimensions that the value has."""
        root, sliced = self.flatten()
        return tuple(d for d in range(root.root_rank) if d not in sliced)

    @property
    def rank(self) -> int:
        root, sliced = self.flatten()
        return root.root_rank - len(sliced)

    def effective(self, field: str) -> Shape | None:
        """A field without the sliced dimensions. This alone does not determine ownership."""
        root, sliced = self.flatten()
        values: Shape | None = root.full_order if field == "order" else getattr(root, field)
        if not sliced or values is None:
            return values
        kept = self.kept
        if field == "order":
            return tuple(kept.index(d) for d in values if d in kept)
        return tuple(values[d] for d in kept)

    def owners(self, grid: Grid) -> int:
        """How many ids the grid numbers, sliced dimensions included. Higher ids repeat them."""
        return prod(getattr(self.flatten()[0], f"{grid}_layout") or ())

    def strides(self, grid: Grid) -> Shape:
        """For each dimension, how far the id moves from one grid position to the next."""
        root = self.flatten()[0]
        counts = getattr(root, f"{grid}_layout") or (1,) * root.root_rank
        order = root.full_order
        return tuple(prod(counts[e] for e in order[: order.index(d)]) for d in self.kept)

    def position(self, grid: Grid, owner: int) -> Shape:
        counts, _ = self._grid_and_block(grid)
        return tuple(owner // s % n for s, n in zip(self.strides(grid), counts, strict=True))

    def rounds(self, grid: Grid, shape: Shape) -> Shape:
        """Blocks per owner along each dimension. Raises ValueError if it does not distribute."""
        counts, block = self._grid_and_block(grid)
        if len(shape) != len(counts):
            raise ValueError(f"a layout of rank {len(counts)} does not fit {dimensions(shape)}")
        for extent, count, data in zip(shape, counts, block, strict=True):
            if extent % (count * data) and extent != data:
                raise ValueError(
                    f"{extent} is neither a multiple of {grid}_layout x {grid}_data "
                    f"({count} x {data}) nor equal to {grid}_data"
                )
        return tuple(max(s // (n * d), 1) for s, n, d in zip(shape, counts, block, strict=True))

    def distribution_unit(self, grid: Grid, shape: Shape) -> Shape:
        """What all owners together cover in one round."""
        return tuple(s // r for s, r in zip(shape, self.rounds(grid, shape), strict=True))

    def distributed_shape(self, grid: Grid, shape: Shape) -> Shape:
        """All that one owner holds, over all rounds."""
        _, block = self._grid_and_block(grid)
        return tuple(r * d for r, d in zip(self.rounds(grid, shape), block, strict=True))

    def block_starts(self, grid: Grid, owner: int, shape: Shape) -> list[Shape]:
        """The static coordinates of an owner's blocks, in round order."""
        return list(product(*self._starts(grid, owner, shape)))

    def elements(self, grid: Grid, owner: int, shape: Shape) -> list[Shape]:
        """An owner's elements, row-major over its distributed shape: a lane's fragment."""
        _, block = self._grid_and_block(grid)
        along = zip(self._starts(grid, owner, shape), block, strict=True)
        return list(product(*([s + j for s in starts for j in range(d)] for starts, d in along)))

    def _starts(self, grid: Grid, owner: int, shape: Shape) -> list[list[int]]:
        _, block = self._grid_and_block(grid)
        unit, position = self.distribution_unit(grid, shape), self.position(grid, owner)
        return [
            [(start + at * data) % extent for start in range(0, extent, step)]
            for extent, step, at, data in zip(shape, unit, position, block, strict=True)
        ]

    def _grid_and_block(self, grid: Grid) -> tuple[Shape, Shape]:
        counts, block = self.effective(f"{grid}_layout"), self.effective(f"{grid}_data")
        if counts is None or block is None:
            raise ValueError(f"the layout needs both {grid}_layout and {grid}_data")
        return counts, block


class Layout(_Distribution):
    """A plain layout. Any field may be absent, so that it can also serve as a partial pin."""

    sg_layout: _Sizes | None = None
    sg_data: _Sizes | None = None
    inst_data: _Sizes | None = None
    lane_layout: _Sizes | None = None
    lane_data: _Sizes | None = None
    order: Shape | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({len(values) for values in self.written().values()}) > 1:
            raise ValueError("the fields of a layout must all have the same length")
        if self.order is not None and sorted(self.order) != list(range(len(self.order))):
            raise ValueError(f"order {list(self.order)} is not a permutation of the dimensions")
        return self

    def written(self) -> dict[str, Shape]:
        return {field: values for field in FIELDS if (values := getattr(self, field)) is not None}

    @property
    def root_rank(self) -> int:
        sizes = self.sg_layout or self.sg_data or self.inst_data or self.lane_layout
        return len(sizes or self.lane_data or self.order or ())

    @property
    def full_order(self) -> Shape:
        return self.order or tuple(reversed(range(self.root_rank)))

    def flatten(self) -> tuple[Layout, Shape]:
        return self, ()

    def with_fields(self, **fields: Shape | None) -> Layout:
        """A copy with these fields replaced, or dropped where they are None."""
        return Layout(**{**self.written(), **fields})

    def __str__(self) -> str:
        fields = ", ".join([f"{name} = {list(sizes)}" for name, sizes in self.written().items()])
        return f"#xegpu.layout<{fields}>"


class Slice(_Distribution):
    """A layout with dimensions removed. Ids that differ only along them hold the same data."""

    parent: Layout | Slice
    dims: Shape

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        rank = self.parent.rank
        if len(set(self.dims)) != len(self.dims) or not all(0 <= d < rank for d in self.dims):
            raise ValueError(f"dims {list(self.dims)} must be distinct and below the rank, {rank}")
        return self

    def flatten(self) -> tuple[Layout, Shape]:
        root, sliced = self.parent.flatten()
        left = self.parent.kept
        return root, tuple(sorted((*sliced, *(left[d] for d in self.dims))))

    def with_fields(self, **fields: Shape | None) -> Slice:
        """A copy with these fields of the root layout replaced or dropped."""
        return Slice(parent=self.parent.with_fields(**fields), dims=self.dims)

    def __str__(self) -> str:
        return f"#xegpu.slice<{self.parent}, dims = {list(self.dims)}>"


AnyLayout = Layout | Slice

"""Ownership in canonical form: what a layout means, apart from how it is spelled.

Along each dimension a coordinate is a mixed-radix number. From the lowest digit up:

    lane_data | lane | ... up to inst | ... up to sg_data | subgroup | round

The lane and subgroup digits equal `id // stride % count`; the rest index registers. Slices,
`order` and wrap-around all disappear into the strides. A dimension that is not split has count
1 and stride 1, so two layouts have the same owners exactly when their tilings are equal.
"""

from typing import NamedTuple

from xeplan.models.layout import AnyLayout, Grid, Shape
from xeplan.models.logic import Term, Truth, every, larger, pick, product


class Axis(NamedTuple):
    sg_count: Term = 1
    sg_stride: Term = 1
    sg_data: Term = 1
    inst: Term = 1
    lane_count: Term = 1
    lane_stride: Term = 1
    lane_data: Term = 1

    @property
    def sg_unit(self) -> Term:
        return self.sg_count * self.sg_data

    @property
    def lane_unit(self) -> Term:
        return self.lane_count * self.lane_data

    @property
    def lane_rounds(self) -> Term:
        return self.inst // self.lane_unit

    @property
    def fragment(self) -> Term:
        """What one lane holds of one instruction's tile."""
        return self.inst // self.lane_count

    @property
    def tiles(self) -> Term:
        return self.sg_data // self.inst

    def digit(self, grid: Grid) -> tuple[Term, Term]:
        """The count and the stride of the subgroup or lane digit."""
        return self[:2] if grid == "sg" else self[4:6]


Tiling = tuple[Axis, ...]
SG_FIELDS, LANE_FIELDS = slice(0, 3), slice(4, 7)


def tiling_of(layout: AnyLayout, shape: Shape) -> Tiling:
    """The meaning of `layout` on `shape`. A level that it leaves out splits nothing."""
    ones = (1,) * len(shape)
    sg_counts, lane_counts = (layout.effective(f"{g}_layout") or ones for g in ("sg", "lane"))
    blocks = layout.effective("sg_data") or shape
    tiles, runs = layout.effective("inst_data") or blocks, layout.effective("lane_data") or ones
    sg_strides, lane_strides = layout.strides("sg"), layout.strides("lane")
    axes = []
    for d, extent in enumerate(shape):
        sg = (sg_counts[d], sg_strides[d]) if sg_counts[d] > 1 and blocks[d] < extent else (1, 1)
        split = lane_counts[d] > 1 and runs[d] < tiles[d]
        lane = (lane_counts[d], lane_strides[d]) if split else (1, 1)
        axes.append(Axis(*sg, blocks[d], tiles[d], *lane, runs[d]) if extent > 1 else Axis())
    return tuple(axes)


def _equal(a: Tiling, b: Tiling, fields: slice) -> Truth:
    # One tiling is often made from the other, and shares its columns.
    pairs = zip(a, b, strict=True)
    return every(
        [x is y or x == y for p, q in pairs for x, y in zip(p[fields], q[fields], strict=True)]
    )


def same(a: Tiling, b: Tiling) -> Truth:
    return _equal(a, b, slice(None))


def same_subgroups(a: Tiling, b: Tiling) -> Truth:
    return _equal(a, b, SG_FIELDS)


def same_tile(a: Tiling, b: Tiling) -> Truth:
    return _equal(a, b, slice(3, 4))


def same_lanes(a: Tiling, b: Tiling) -> Truth:
    return _equal(a, b, LANE_FIELDS)


def unpacked(tiling: Tiling) -> Tiling:
    """Without `lane_data` on dimensions that have one lane, where it changes no owner."""
    return tuple([Axis(*x[:-1], pick(x.lane_count == 1, 1, x.lane_data)) for x in tiling])


def with_tile(tiling: Tiling, tile: tuple[Term, ...]) -> Tiling:
    return tuple([Axis(*x[:3], inst, *x[4:]) for x, inst in zip(tiling, tile, strict=True)])


def common_tile(a: Tiling, b: Tiling) -> tuple[Term, ...]:
    """The least tile that both lane layouts fill, given that one unit divides the other."""
    return tuple(larger(x.lane_unit, y.lane_unit) for x, y in zip(a, b, strict=True))


def period(tiling: Tiling, grid: Grid) -> Term:
    """The ids after which ownership repeats."""
    longest = 1
    for axis in tiling:
        longest = larger(longest, product(axis.digit(grid)))
    return longest


def per_subgroup(tiling: Tiling, shape: Shape) -> Term:
    return product(extent // x.sg_count for x, extent in zip(tiling, shape, strict=True))


def per_lane(tiling: Tiling, shape: Shape) -> Term:
    return per_subgroup(tiling, shape) // product(x.lane_count for x in tiling)


def instructions(tiling: Tiling, shape: Shape) -> Term:
    """Tiles per subgroup, over all rounds."""
    return per_subgroup(tiling, shape) // product(x.inst for x in tiling)

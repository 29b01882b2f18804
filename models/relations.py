"""How one of an op's layouts follows from its first: small operations on digits.

As a claim, a relation says that port `port` is what `derive` makes of port 0. Enumeration uses
`derive` to compute it instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Literal

from pydantic import PositiveInt

from xeplan.models.claims import Claim
from xeplan.models.layout import SIZE_FIELDS, AnyLayout, Layout, Shape, Slice
from xeplan.models.logic import Truth, certain, divides, every, implies, larger, negate, pick
from xeplan.models.tiling import Axis, Tiling, same, same_subgroups, with_tile


class Relation(Claim):
    port: PositiveInt = 1
    # False in a kernel that is not cut into instructions: there every tile is its whole value.
    blocked: bool = True

    def transform(self, first: Tiling) -> Tiling:
        raise NotImplementedError

    def derive(self, first: Tiling) -> Tiling:
        tiling = self.transform(first)
        return tiling if self.blocked else with_tile(tiling, tuple(x.sg_data for x in tiling))

    def holds(self, ports: Sequence[Tiling]) -> Truth:
        return same(ports[self.port], self.derive(ports[0]))

    def respell(self, first: AnyLayout) -> AnyLayout | None:
        """The grids and order that the compiler would give the port, if they are known."""
        return None


class Picked(Relation):
    """Dimension i is the first port's `dims[i]`, or a unit dimension where that is None.

    This is a transpose, a slice, the source of a broadcast, or any mix of them.
    """

    dims: tuple[int | None, ...]

    def transform(self, first: Tiling) -> Tiling:
        return tuple(Axis() if d is None else first[d] for d in self.dims)

    def respell(self, first: AnyLayout) -> AnyLayout | None:
        lead = first.rank - len(self.dims)
        dims = [lead + i if d is None else d for i, d in enumerate(self.dims)]
        if lead < 0 or len(set(dims)) < len(dims):
            return None
        if dims != sorted(dims):
            # A unit dimension that moves may stand for one of several that are dropped.
            return None if lead else _permuted(first, dims)
        gone = tuple(d for d in range(first.rank) if d not in dims)
        return Slice(parent=first, dims=gone) if gone else first


def _permuted(layout: AnyLayout, permutation: list[int]) -> AnyLayout:
    root, sliced = layout.flatten()
    kept, moved = layout.kept, list(range(root.root_rank))
    for new, old in enumerate(permutation):
        moved[kept[new]] = kept[old]
    fields = {name: tuple(sizes[d] for d in moved) for name, sizes in root.written().items()}
    fields = {name: fields[name] for name in SIZE_FIELDS if name in fields}
    turned = Layout(**fields, order=tuple(moved.index(d) for d in root.full_order))
    return Slice(parent=turned, dims=sliced) if sliced else turned


class Scaled(Relation):
    """Each element along the last dimension becomes `factor` adjacent ones."""

    factor: PositiveInt

    def transform(self, first: Tiling) -> Tiling:
        x, k = first[-1], self.factor
        scaled = x._replace(sg_data=x.sg_data * k, inst=x.inst * k, lane_data=x.lane_data * k)
        return (*first[:-1], scaled)

    def respell(self, first: AnyLayout) -> AnyLayout | None:
        return first


class Resized(Relation):
    """The same tiles and lanes on a value of another shape, which no subgroups split."""

    shape: Shape

    def transform(self, first: Tiling) -> Tiling:
        axes = ((Axis(),) * len(self.shape) + first)[-len(self.shape) :]
        return tuple(x._replace(sg_data=e) for x, e in zip(axes, self.shape, strict=True))

    def respell(self, first: AnyLayout) -> AnyLayout | None:
        return first if first.rank == len(self.shape) else None


class Merged(Relation):
    """Dimension i is the first port's dimensions `groups[i]`, flattened row-major."""

    groups: tuple[Shape, ...]

    def transform(self, first: Tiling) -> Tiling:
        return tuple(reduce(_merge, (first[d] for d in g), Axis()) for g in self.groups)


def _merge(outer: Axis, inner: Axis) -> Axis:
    merged = Axis(*(a * b for a, b in zip(outer, inner, strict=True)))
    return merged._replace(
        sg_stride=pick(inner.sg_count > 1, inner.sg_stride, outer.sg_stride),
        lane_stride=pick(inner.lane_count > 1, inner.lane_stride, outer.lane_stride),
    )


class Mergeable(Claim):
    """Flattening each group of dimensions leaves every element with its owner and its tile."""

    groups: tuple[Shape, ...]
    shape: Shape

    def of(self, tiling: Tiling) -> Truth:
        holds = True
        for group in self.groups:
            outer = Axis()
            for d in group:
                holds = holds & _mergeable(outer, tiling[d], self.shape[d])
                outer = _merge(outer, tiling[d])
        return holds


def _mergeable(outer: Axis, inner: Axis, extent: int) -> Truth:
    def chained(count: Truth, stride: Truth, low_count: Truth, low_stride: Truth) -> Truth:
        return (count == 1) | (low_count == 1) | (stride == low_count * low_stride)

    subgroups = (inner.sg_data == extent) | (
        (outer.sg_data == 1)
        & implies(outer.sg_count > 1, inner.sg_unit == extent)
        & chained(*outer.digit("sg"), *inner.digit("sg"))
    )
    lanes = (inner.lane_data == inner.sg_data) | (
        (outer.lane_data == 1)
        & implies(outer.lane_count > 1, inner.lane_unit == inner.sg_data)
        & chained(*outer.digit("lane"), *inner.digit("lane"))
    )
    return subgroups & lanes & ((outer.inst == 1) | (inner.inst == inner.sg_data))


class Factor(Relation):
    """An operand of a product, given the result: its own rows or columns, and all of K."""

    side: Literal["a", "b"]
    # The operand's extent along K, and its tile and lanes on the last two dimensions.
    depth: PositiveInt
    tile_depth: PositiveInt
    lane_layout: tuple[int, int]
    lane_data: tuple[int, int]

    def transform(self, first: Tiling) -> Tiling:
        k = Axis(sg_data=self.depth, inst=self.tile_depth)
        matrix = (first[-2], k) if self.side == "a" else (k, first[-1])
        lanes = zip(matrix, self.lane_layout, self.lane_data, strict=True)
        return (
            *first[:-2],
            *(x._replace(lane_count=n, lane_stride=1, lane_data=run) for x, n, run in lanes),
        )

    def holds(self, ports: Sequence[Tiling]) -> Truth:
        # Tile depth and lanes are hardware facts with constraints of their own.
        found, wanted, own = ports[self.port], self.derive(ports[0]), -2 if self.side == "a" else -1
        batch = same(found[:-2], wanted[:-2])
        return same_subgroups(found, wanted) & batch & (found[own].inst == wanted[own].inst)

    def respell(self, first: AnyLayout) -> AnyLayout | None:
        return first


class RoundsKeepOrder(Claim):
    """Blocks stay in order if `late` dimensions with several rounds follow no `early` one."""

    pairs: tuple[tuple[int, int], ...]
    shape: Shape

    def of(self, tiling: Tiling) -> Truth:
        several = [x.sg_unit != e for x, e in zip(tiling, self.shape, strict=True)]
        return every(negate(several[early] & several[late]) for early, late in self.pairs)


class WrapsEvenly(Claim):
    """Where ids skip, the count that they skip divides a dimension that can wrap around."""

    shape: Shape

    def of(self, tiling: Tiling) -> Truth:
        holds = True
        for d, x in enumerate(tiling):
            if certain(x.sg_stride == 1):
                continue
            below = 1
            for y in (*tiling[:d], *tiling[d + 1 :]):
                below = larger(below, pick(y.sg_stride < x.sg_stride, y.sg_count * y.sg_stride, 1))
            gap = larger(x.sg_stride // below, 1)
            wraps = (
                (y.sg_data != e) | divides(gap, e) for y, e in zip(tiling, self.shape, strict=True)
            )
            holds = holds & every(wraps)
        return holds

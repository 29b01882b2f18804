"""The things that can be claimed of an op's layouts.

`holds` takes one tiling for each of the op's ports. See `models.logic` for how the same method
is both the test on concrete values and the Z3 formula.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, permutations
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt, SerializeAsAny

from xeplan.models.base import Frozen
from xeplan.models.layout import AnyLayout, Grid, Shape
from xeplan.models.logic import (
    Truth,
    among,
    certain,
    count,
    divides,
    every,
    negate,
    pick,
    product,
    some,
)
from xeplan.models.tiling import Axis, Tiling, period

Quantity = Literal[
    "sg_count",
    "sg_stride",
    "sg_data",
    "sg_unit",
    "inst",
    "tiles",
    "fragment",
    "lane_count",
    "lane_stride",
    "lane_data",
    "lane_unit",
    "lane_rounds",
]


class Claim(Frozen):
    port: NonNegativeInt = 0

    def holds(self, ports: Sequence[Tiling]) -> Truth:
        return self.of(ports[self.port])

    def of(self, tiling: Tiling) -> Truth:
        raise NotImplementedError


class Constraint(Frozen):
    """A claim with a stable name, a place, and a sentence for the kernel's author.

    In `message`, `{op}` stands for the op's name and `{0}`, `{1}`, ... for its ports' values.
    A `last_resort` constraint is given up, with a warning, if no plan can keep it.
    An `implied` one follows from the op's others, and is there to explain a conflict better.
    `advice` says what to change in the kernel where this rules out every plan. It takes the same
    placeholders. Nothing tries it first, so it must be safe for every kernel that can get it.
    """

    rule: str
    message: str
    claim: SerializeAsAny[Claim]
    last_resort: bool = False
    implied: bool = False
    advice: str = ""
    line: int = 0
    column: int = 0


class AllOf(Claim):
    claims: tuple[SerializeAsAny[Claim], ...]

    def holds(self, ports: Sequence[Tiling]) -> Truth:
        return every(claim.holds(ports) for claim in self.claims)


class AnyOf(Claim):
    claims: tuple[SerializeAsAny[Claim], ...]

    def holds(self, ports: Sequence[Tiling]) -> Truth:
        return some(claim.holds(ports) for claim in self.claims)


class Not(Claim):
    claim: SerializeAsAny[Claim]

    def holds(self, ports: Sequence[Tiling]) -> Truth:
        return negate(self.claim.holds(ports))


class OneOf(Claim):
    """On each of `dims`, the quantity is one of `values`."""

    quantity: Quantity
    dims: Shape
    values: tuple[PositiveInt, ...]

    def of(self, tiling: Tiling) -> Truth:
        if len(self.dims) == 1:
            return among(getattr(tiling[self.dims[0]], self.quantity), self.values)
        return every([among(getattr(tiling[d], self.quantity), self.values) for d in self.dims])


class Divides(Claim):
    """On `dim`, the quantity divides `multiple`."""

    quantity: Quantity
    dim: int
    multiple: NonNegativeInt

    def of(self, tiling: Tiling) -> Truth:
        return divides(getattr(tiling[self.dim], self.quantity), self.multiple)


class Total(Claim):
    """The product of the quantity over all dimensions is one of `values`."""

    quantity: Quantity
    values: tuple[PositiveInt, ...]

    def of(self, tiling: Tiling) -> Truth:
        return among(product(getattr(axis, self.quantity) for axis in tiling), self.values)


class Nested(Claim):
    """On every dimension, `inner` divides `outer`."""

    inner: Quantity
    outer: Quantity

    def of(self, tiling: Tiling) -> Truth:
        return every(divides(getattr(x, self.inner), getattr(x, self.outer)) for x in tiling)


class Numbered(Claim):
    """The grid's digits do not overlap, and `ids` are enough to reach every position."""

    grid: Grid
    ids: PositiveInt
    evenly: bool = False

    def of(self, tiling: Tiling) -> Truth:
        digits = [axis.digit(self.grid) for axis in tiling]
        apart = every(
            certain(one := (m == 1) | (n == 1)) or one | divides(m * s, t) | divides(n * t, s)
            for (m, s), (n, t) in combinations(digits, 2)
        )
        fits = (divides(n * s, self.ids) if self.evenly else n * s <= self.ids for n, s in digits)
        return apart & every(fits)


class Repeats(Claim):
    """Subgroup ownership repeats exactly every `ids` subgroups."""

    ids: PositiveInt

    def of(self, tiling: Tiling) -> Truth:
        return period(tiling, "sg") == self.ids


class OneOrder(Claim):
    """Subgroups and lanes run through the dimensions in the same order."""

    def of(self, tiling: Tiling) -> Truth:
        return every(_as_one_order(x, y) for x, y in permutations(tiling, 2))


def _as_one_order(x: Axis, y: Axis) -> Truth:
    lanes = (x.lane_count == 1) | (y.lane_count == 1) | (x.lane_stride < y.lane_stride)
    return certain(lanes) or lanes | (
        (x.sg_count == 1) | (y.sg_count == 1) | (x.sg_stride > y.sg_stride)
    )


class Ordered(Claim):
    """Ids run through the dimensions in `order` and skip none, except over wrapping ones."""

    grid: Grid
    order: Shape
    # The extent of each dimension, if those that a subgroup holds whole may wrap around.
    wrap: Shape | None = None

    def of(self, tiling: Tiling) -> Truth:
        holds, expected, may_skip = True, 1, False
        for d in self.order:
            number, stride = tiling[d].digit(self.grid)
            holds = holds & (
                (number == 1) | (stride == expected) | (may_skip & (stride > expected))
            )
            expected = pick(number == 1, expected, number * stride)
            if self.wrap:
                may_skip = (number == 1) & (may_skip | (tiling[d].sg_data == self.wrap[d]))
        return holds


class Plain(Claim):
    """A plain layout can spell the subgroups: each gap in the ids has a dimension to wrap on."""

    shape: Shape

    def of(self, tiling: Tiling) -> Truth:
        spans = [y.sg_count * y.sg_stride for y in tiling]
        gaps = [every([x.sg_stride > 1, *[span != x.sg_stride for span in spans]]) for x in tiling]
        if certain(negate(some(gaps))):
            return True
        whole = (x.sg_data == extent for x, extent in zip(tiling, self.shape, strict=True))
        return count(gaps) <= count(whole)


class Matches(Claim):
    """The fields that `pin` writes keep their values and their meaning."""

    pin: AnyLayout
    shape: Shape

    def of(self, tiling: Tiling) -> Truth:
        skip = len(self.shape) - self.pin.rank
        tiling, shape = tiling[skip:], self.shape[skip:]
        wide = [d for d, extent in enumerate(shape) if extent > 1]
        holds = True
        for field, name in (("sg_data",) * 2, ("inst_data", "inst"), ("lane_data",) * 2):
            if values := self.pin.effective(field):
                holds = holds & every(getattr(tiling[d], name) == values[d] for d in wide)
        whole = {
            "sg": [x.sg_data == extent for x, extent in zip(tiling, shape, strict=True)],
            "lane": [x.lane_data == x.inst for x in tiling],
        }
        grid: Grid
        for grid in ("sg", "lane"):
            if counts := self.pin.effective(f"{grid}_layout"):
                for d, stride in enumerate(self.pin.strides(grid)):
                    number, step = tiling[d].digit(grid)
                    split = (number == counts[d]) & ((step == stride) | (counts[d] == 1))
                    holds = holds & (split | ((number == 1) & whole[grid][d]))
        return holds & self._spellable(tiling, shape)

    def _spellable(self, tiling: Tiling, shape: Shape) -> Truth:
        """A grid that the pin leaves open has to go with the order that the pin implies."""
        root, order = self.pin.flatten()[0], self.pin.effective("order") or ()
        fixed = root.order is not None or sum(n > 1 for n in root.lane_layout or ()) > 1
        holds = True
        if root.lane_layout is None:
            holds = Ordered(grid="lane", order=order).of(tiling)
        if root.sg_layout is None:
            subgroups = Ordered(grid="sg", order=order, wrap=shape) if fixed else Plain(shape=shape)
            holds = holds & subgroups.of(tiling)
        return holds


NEVER = AnyOf(claims=())


def all_of(*claims: Claim) -> Claim:
    return AllOf(claims=claims)


def any_of(*claims: Claim) -> Claim:
    return AnyOf(claims=claims)


def when(premise: Claim, *conclusions: Claim) -> Claim:
    return any_of(Not(claim=premise), all_of(*conclusions))


def one_of(quantity: Quantity, dims: int | Sequence[int], *values: int, port: int = 0) -> Claim:
    listed = (dims,) if isinstance(dims, int) else tuple(dims)
    return OneOf(quantity=quantity, dims=listed, values=values, port=port)


def equals(quantity: Quantity, values: Shape, port: int = 0) -> Claim:
    """The quantity has these values on the last dimensions."""
    return all_of(*_each(quantity, values, port))


def _each(quantity: Quantity, values: Shape, port: int) -> list[Claim]:
    return [one_of(quantity, d - len(values), v, port=port) for d, v in enumerate(values)]


@lru_cache(maxsize=256)
def has_lanes(lane_layout: Shape, lane_data: Shape, port: int = 0) -> Claim:
    """Lanes lie like this on the last dimensions. At most one of them has several."""
    ones = (1,) * len(lane_layout)
    fields: dict[Quantity, Shape] = {
        "lane_count": lane_layout,
        "lane_data": lane_data,
        "lane_stride": ones,
    }
    return all_of(*(x for name, values in fields.items() for x in _each(name, values, port)))


def single_round(shape: Shape, dims: Sequence[int], port: int = 0) -> Claim:
    return all_of(*(one_of("sg_unit", d, shape[d], port=port) for d in dims))

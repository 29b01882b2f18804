"""Layouts as the compiler spells and edits them. Its choices depend on the spelling."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from xeplan.models.layout import SIZE_FIELDS, AnyLayout, Layout, Shape
from xeplan.models.lazy import cached_property
from xeplan.planner.checker.forms import LayoutForm, grid_of


class Garbled(Exception):
    """The compiler cannot derive a layout. The message says why."""


class _Fields(NamedTuple):
    sg_layout: Shape = ()
    sg_data: Shape = ()
    inst_data: Shape = ()
    lane_layout: Shape = ()
    lane_data: Shape = ()
    order: Shape = ()
    # The `dims` of each slice around the root, innermost first.
    cuts: tuple[Shape, ...] = ()


class Attribute(_Fields):
    """The fields are the root layout's, and empty where they are absent."""

    @property
    def root_rank(self) -> int:
        return len(self.sg_layout or self.inst_data or self.lane_layout)

    @cached_property
    def kept(self) -> Shape:
        """The root's dimensions that the value has."""
        kept = tuple(range(self.root_rank))
        for dims in self.cuts:
            kept = tuple(root for d, root in enumerate(kept) if d not in dims)
        return kept

    @cached_property
    def parent(self) -> Attribute:
        return Attribute(*self[:6], self.cuts[:-1])

    @property
    def full_order(self) -> Shape:
        return self.order or tuple(reversed(range(self.root_rank)))

    @property
    def effective_order(self) -> Shape:
        kept = self.kept
        return tuple(kept.index(d) for d in self.full_order if d in kept)

    @cached_property
    def form(self) -> LayoutForm:
        if self.cuts:
            return self.parent.form.without(tuple(sorted(self.cuts[-1])))
        sg = grid_of(self.sg_layout, self.sg_data, self.order) if self.sg_layout else None
        lane = grid_of(self.lane_layout, self.lane_data, self.order) if self.lane_layout else None
        return LayoutForm(sg, self.inst_data or None, lane)

    def equals(self, other: Attribute) -> bool:
        """The compiler's test for a conflict."""
        return self == other or (self[:-1] == other[:-1] and self.kept == other.kept)

    def sliced(self, dims: Shape) -> Attribute:
        return Attribute(*self[:6], (*self.cuts, dims))

    def with_data(self, dim: int, **sizes: int) -> Attribute:
        """With these entries of `sg_data`, `inst_data` or `lane_data`, where it has the field."""
        d = self.kept[dim]
        fields = {name: (getattr(self, name), size) for name, size in sizes.items()}
        return self._replace(
            **{name: (*old[:d], n, *old[d + 1 :]) for name, (old, n) in fields.items() if old}  # type: ignore[arg-type]
        )

    @cached_property
    def in_subgroup(self) -> Attribute | None:
        """What is left once the compiler has distributed it over subgroups."""
        order = self.order if self.lane_layout else ()
        left = Attribute((), (), self.inst_data, self.lane_layout, self.lane_data, order, self.cuts)
        return left if left.root_rank else None

    @cached_property
    def in_tile(self) -> Attribute | None:
        """What is left after blocking too."""
        if not self.lane_layout:
            return None
        return Attribute((), (), (), self.lane_layout, self.lane_data, self.order, self.cuts)

    def transposed(self, permutation: Shape) -> Attribute:
        if self.cuts:
            # The sliced dimensions are taken to stand at one end, and are reversed.
            dims, rank = self.cuts[-1], len(permutation)
            cut = tuple(reversed(range(len(dims))))
            if 0 in dims:
                whole = (*(d + len(dims) for d in permutation), *cut)
            else:
                whole = (*(d + rank for d in cut), *permutation)
            return self.parent.transposed(whole).sliced(dims)
        sizes = (tuple(field[d] for d in permutation) if field else () for field in self[:5])
        has_grid = self.sg_layout or self.lane_layout
        order = tuple(map(permutation.index, self.full_order)) if has_grid else ()
        return _plain([*sizes], order)

    def without(self, dim: int) -> Attribute:
        if self.cuts:
            d = self._in_parent(dim)
            return self.parent.without(d).sliced(tuple(e - (e > d) for e in self.cuts[-1]))
        order = tuple(d - (d > dim) for d in self.order if d != dim)
        sizes = [field[:dim] + field[dim + 1 :] for field in self[:5]]
        return _plain(sizes, order if len(order) > 1 else ())

    def collapsed(self, dims: Shape) -> Attribute:
        """Adjacent dimensions as one. Each field is multiplied out, whoever then owns what."""
        if max(dims) >= len(self.kept):
            raise Garbled("it splits a dimension other than the last")
        if self.cuts:
            found = self.parent.collapsed(tuple(map(self._in_parent, dims)))
            return found.sliced(self.cuts[-1])
        first, end = dims[0], dims[-1] + 1
        steps = [self.order[d] for d in dims] if self.order else dims
        if [*steps] != [*range(steps[0], steps[0] + len(dims))]:
            raise Garbled("it merges no dimensions of a layout with a written `order`")
        sizes = [f and (*f[:first], prod(f[first:end]), *f[end:]) for f in self[:5]]
        left = self.order[: first + 1] + self.order[end:]
        return _plain(sizes, tuple(sorted(range(len(left)), key=left.__getitem__)))

    def expanded(self, dim: int, extents: Shape) -> Attribute:
        """One dimension as several. Each field fills them from the last one on."""
        if self.cuts:
            d = self._in_parent(dim)
            dims = tuple(e + (len(extents) - 1) * (e > d) for e in self.cuts[-1])
            return self.parent.expanded(d, extents).sliced(dims)
        sg_layout, sg_data, inst, lanes, lane_data = (f[dim] if f else 1 for f in self[:5])
        grid, block = _spread_grid(sg_layout, sg_data, extents)
        share = extents if sg_data == prod(extents) else _ratio(extents, grid)
        lane_grid, lane_block = _spread_grid(lanes, lane_data, share)
        unit = tuple(map(int.__mul__, lane_grid, lane_block))
        rounds = _spread(max(inst // (lanes * lane_data), 1), _ratio(share, unit))
        parts = (grid, block, tuple(map(int.__mul__, rounds, unit)), lane_grid, lane_block)
        sizes = [f and f[:dim] + x + f[dim + 1 :] for f, x in zip(self[:5], parts, strict=True)]
        order: list[int] = []
        for d in self.order:
            last = d + (len(extents) - 1) * (d >= dim)
            order += range(last, dim - 1, -1) if d == dim else [last]
        return _plain(sizes, tuple(order))

    def _in_parent(self, dim: int) -> int:
        dims = self.cuts[-1]
        return [d for d in range(dim + len(dims) + 1) if d not in dims][dim]


def _plain(sizes: list[Shape], order: Shape) -> Attribute:
    sg_layout, sg_data, inst_data, lane_layout, lane_data = sizes
    return Attribute(sg_layout, sg_data, inst_data, lane_layout, lane_data, order)


def _ratio(whole: Shape, part: Shape) -> Shape:
    return tuple(map(int.__floordiv__, whole, part))


def _spread(total: int, limits: Shape) -> Shape:
    sizes: list[int] = []
    for limit in reversed(limits):
        sizes.insert(0, max(min(total, limit), 1))
        total //= sizes[0]
    return tuple(sizes)


def _spread_grid(owners: int, data: int, extents: Shape) -> tuple[Shape, Shape]:
    block = _spread(data, extents)
    return _spread(owners, extents if data == prod(extents) else _ratio(extents, block)), block


def attribute_of(layout: AnyLayout) -> Attribute:
    if not isinstance(layout, Layout):
        return attribute_of(layout.parent).sliced(layout.dims)
    return _plain([getattr(layout, name) or () for name in SIZE_FIELDS], layout.order or ())

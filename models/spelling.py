"""From ownership back to an attribute that means it."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations
from math import prod

from xeplan.models.layout import LANES, AnyLayout, Grid, Layout, Shape, Slice
from xeplan.models.tiling import Tiling, tiling_of

_GRIDS: tuple[Grid, ...] = ("sg", "lane")


@lru_cache(maxsize=8192)
def complete(
    pattern: AnyLayout, tiling: Tiling, shape: Shape, workgroup: bool, overwrite: bool = False
) -> AnyLayout | None:
    """`pattern` with every field, meaning `tiling`; None if there is no such layout.

    With `overwrite`, the pattern only suggests grids, order and sliced dimensions.
    """
    root, kept = pattern.flatten()[0], pattern.kept
    if len(kept) != len(shape):
        return None
    rank, given = root.root_rank, root.written()

    def filled(field: str, values: list[int], hidden: Shape) -> Shape:
        if field in given and not overwrite:
            return given[field]
        merged = list(given.get(field, hidden))
        for d, value in zip(kept, values, strict=True):
            merged[d] = value
        return tuple(merged)

    ones = (1,) * rank
    natural = root.full_order
    for order in [natural] if root.order or rank > 5 else permutations(natural):
        grids = {grid: _counts(grid, order, kept, tiling, shape) for grid in _GRIDS}
        lanes = [given["lane_layout"]] if "lane_layout" in given else []
        if (
            overwrite
            and lanes
            and any(
                lanes[0][d] != x.lane_count and extent > 1
                for d, x, extent in zip(kept, tiling, shape, strict=True)
            )
        ):
            lanes = []  # lanes would wrap around on this tile, and not on a larger one
        for lane_layout in [*lanes, grids["lane"]] if overwrite or not lanes else lanes:
            lane_data = filled("lane_data", [x.lane_data for x in tiling], ones)
            unit = tuple(n * run for n, run in zip(lane_layout, lane_data, strict=True))
            inst = filled("inst_data", [x.inst for x in tiling], unit)
            layout = pattern.with_fields(
                sg_layout=given.get("sg_layout", grids["sg"]) if workgroup else None,
                sg_data=filled("sg_data", [x.sg_data for x in tiling], inst) if workgroup else None,
                inst_data=inst,
                lane_layout=lane_layout,
                lane_data=lane_data,
                order=root.order or (order if order != natural else None),
            )
            if tiling_of(layout, shape) == tiling:
                return layout
    return None


def _counts(grid: Grid, order: Shape, kept: Shape, tiling: Tiling, shape: Shape) -> Shape:
    """A grid with the tiling's strides, if its gaps can be sliced away or, if plain, wrap."""
    counts, spare = [1] * len(order), None
    for d in order:
        if d not in kept:
            spare = d
            continue
        axis = tiling[kept.index(d)]
        number, stride = axis.digit(grid)
        if number > 1:
            if spare is not None:
                counts[spare] = max(stride // prod(counts), 1)
            counts[d], spare = number, None
        elif len(kept) == len(order):
            whole = axis.sg_data == shape[d] if grid == "sg" else axis.lane_data == axis.inst
            spare = d if whole else spare
    return tuple(counts)


@lru_cache(maxsize=8192)
def spell(tiling: Tiling, shape: Shape, workgroup: bool, sliced: bool = False) -> AnyLayout:
    """The plainest layout that means `tiling`: a slice only if it must be, or `sliced` asks."""
    rank = len(shape)
    plain = (
        None if sliced else complete(Layout(inst_data=(1,) * rank), tiling, shape, workgroup, True)
    )
    if plain is not None:
        return plain
    # A sliced dimension before each real one can take up any gap.
    for order in _orders(tiling):
        for hidden in _hidden_dimensions(order):
            dims = tuple(range(rank, len(hidden)))
            pattern = Slice(parent=Layout(order=hidden), dims=dims)
            if layout := complete(pattern, tiling, shape, workgroup):
                return _with_all_lanes(layout)
    raise ValueError(f"no layout spells {tiling} on {shape}")


def _orders(tiling: Tiling) -> Iterator[Shape]:
    for order in permutations(reversed(range(len(tiling)))):
        for grid in _GRIDS:
            strides = [s for n, s in (tiling[d].digit(grid) for d in order) if n > 1]
            if strides != sorted(strides):
                break
        else:
            yield order


def _hidden_dimensions(order: Shape) -> Iterator[Shape]:
    rank = len(order)
    for at in range(rank):
        yield (*order[:at], rank, *order[at:])
    yield tuple(d for at, real in enumerate(order) for d in (rank + at, real))


def _with_all_lanes(layout: AnyLayout) -> AnyLayout:
    """Spell a value that every lane holds as 16 lanes on a sliced dimension, as upstream does."""
    root = layout.flatten()[0]
    if layout.owners("lane") > 1 or not root.lane_layout:
        return layout
    fields = {
        name: (*sizes[:-1], LANES)
        for name, sizes in root.written().items()
        if name in ("sg_data", "inst_data", "lane_layout")
    }
    return layout.with_fields(**fields)


def is_paired(layout: AnyLayout) -> bool:
    """Whether LLVM 24 parses it: each grid has its data, and an `order` has a grid."""
    root = layout.flatten()[0]
    pairs = ((root.sg_layout, root.sg_data), (root.lane_layout, root.lane_data))
    has_grid = bool(root.sg_layout or root.lane_layout)
    return all(bool(grid) == bool(data) for grid, data in pairs) and (has_grid or not root.order)


def paired(layout: AnyLayout) -> AnyLayout:
    """With ones for the missing half of each grid, which will do for a scalar."""
    root = layout.flatten()[0]
    fields: dict[str, Shape | None] = {}
    for grid in _GRIDS:
        names = {f"{grid}_layout", f"{grid}_data"}
        if len(missing := names - root.written().keys()) == 1:
            fields[missing.pop()] = (1,) * root.root_rank
    return layout.with_fields(**fields)


def widened(layout: AnyLayout, shape: Shape, subgroups: int) -> AnyLayout:
    """The same owners, spelled with a grid that numbers `subgroups` ids, where that divides."""
    root, sliced = layout.flatten()
    factor, rest = divmod(subgroups, layout.owners("sg"))
    if factor <= 1 or rest or not root.sg_layout:
        return layout
    meaning = tiling_of(layout, shape)
    for order in dict.fromkeys([root.order, *permutations(range(min(root.root_rank, 5)))]):
        for d in range(root.root_rank if order is None or len(order) == root.root_rank else 0):
            grid = tuple(n * factor if e == d else n for e, n in enumerate(root.sg_layout))
            wider = layout.with_fields(sg_layout=grid, order=order)
            if tiling_of(wider, shape) == meaning:
                return wider
    fields = {name: (1, *sizes) for name, sizes in root.written().items()}
    fields["sg_layout"] = (factor, *root.sg_layout)
    fields["order"] = (*(d + 1 for d in root.full_order), 0)
    return Slice(parent=Layout(**fields), dims=(0, *(d + 1 for d in sliced)))

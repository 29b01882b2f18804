"""An op that changes a shape is run on each owner's share. Does that give the right elements?"""

from functools import lru_cache
from math import prod

import numpy as np

from xeplan.models.layout import Shape
from xeplan.planner.checker.demands import REPACKS, added_units
from xeplan.planner.checker.forms import Grid, LayoutForm, divides, spell
from xeplan.planner.checker.owners import (
    distributes,
    fragment,
    gap_between,
    owners_of,
)
from xeplan.planner.checker.replay.attributes import Attribute
from xeplan.planner.checker.replay.graph import ReplayFault, ReplayNode, ReplayTile


def shape_fault(node: ReplayNode, source: Grid, result: Grid, ids: range, noun: str) -> str | None:
    one, other = node.operands[0], node.results[0]
    gap = _gap(node.name, node.dims, source, result, one.shape, other.shape, ids, noun)
    return gap and (
        f"the layout that the compiler derives for `{one.name}` does not give `{other.name}` its "
        f"own through {node.name}: {gap}"
    )


@lru_cache(maxsize=1024)
def _gap(
    name: str,
    dims: Shape,
    source: Grid,
    result: Grid,
    shape: Shape,
    target: Shape,
    ids: range,
    noun: str,
) -> str | None:
    form, units = LayoutForm(sg=result), added_units(shape, target)
    if name == "vector.transpose":
        need = form.picked(map(dims.index, range(len(dims)))).sg
    elif name == "vector.broadcast":
        need = form.without(tuple(range(len(target) - len(shape)))).clamped(shape).sg
    elif name == "vector.shape_cast" and units is not None:
        need = result.without(units)
    elif name == "vector.shape_cast" or name in REPACKS:
        return _regrouping_gap(source, result, shape, target, ids, noun)
    else:
        return None
    assert need
    if gap := gap_between(owners_of(source, shape, ids), owners_of(need, shape, ids), noun):
        return gap
    if noun == "subgroup" and source.data != need.data:
        return f"it comes in blocks of {list(source.data)} and is needed in {list(need.data)}"
    return None


def _regrouping_gap(
    source: Grid, result: Grid, shape: Shape, target: Shape, ids: range, noun: str
) -> str | None:
    """Both sides list the same bits in the same order, though an element may be narrower."""
    by_block, sizes = noun == "subgroup", (prod(shape), prod(target))
    parts = [max(sizes) // size for size in sizes]
    if by_block and prod(source.data) * parts[0] != prod(result.data) * parts[1]:
        return f"blocks of {list(source.data)} do not become blocks of {list(result.data)}"
    for owner in ids:
        have, need = (
            np.add.outer(fragment(grid, extents, owner, by_block) * n, np.arange(n)).ravel()
            for grid, extents, n in zip((source, result), (shape, target), parts, strict=True)
        )
        if not np.array_equal(have, need):
            return f"{noun} {owner} gets other elements than it needs"
    return None


def tile_of(node: ReplayNode, value: ReplayTile, layout: Attribute | None) -> Shape:
    """The instruction tile that a layout gives a block, if the verifier accepts it."""
    form = layout.form if layout and value.shape else None
    if form is None or form.inst is None:
        return value.shape
    fits = min(form.inst) > 0 and divides(form.inst, value.shape)
    if not fits or (form.lane and not (min(form.lane.data) and distributes(form.lane, form.inst))):
        lanes = f" on lanes {list(form.lane.counts)}" if form.lane else ""
        raise ReplayFault(
            node.op,
            f"the compiler cuts `{value.name}` into tiles of {spell(form.inst)}{lanes} for "
            f"{node.op.name}, which do not fit a subgroup's {spell(value.shape)}",
        )
    return form.inst

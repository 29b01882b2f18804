"""Layouts as written for `convert` and `show`: their shorthands, and whether they fit a type."""

from __future__ import annotations

import re

from xeplan.models import limits
from xeplan.models.errors import InputError
from xeplan.models.layout import LANES, AnyLayout, Grid, Shape, dimensions
from xeplan.models.types import Type
from xeplan.planner.mlir.attributes import parse_layout, parse_vector_type

_LIST = r"\[[^\[\]]*\]"
# `[4, 1]` at the start or straight inside `slice<`, with the fields that follow it.
_BARE_GRID = re.compile(rf"(^|slice\s*<)\s*({_LIST}(?:\s*,\s*(?!dims\b)\w+\s*=\s*{_LIST})*)")


def vector_from(text: Type | str) -> Type:
    try:
        return parse_vector_type(str(text))
    except InputError as error:
        raise InputError(f"in the type `{text}`: {error.diagnostic.message}") from None


def layout_from(text: AnyLayout | str, shape: Shape, name: str = "the layout") -> AnyLayout:
    """The layout with `lane_data` and `sg_data` filled in. Raises InputError unless it fits."""
    try:
        layout = parse_layout(_BARE_GRID.sub(r"\1layout<lane_layout = \2>", str(text).strip()))
    except InputError as error:
        raise InputError(f"in {name}: {error.diagnostic.message}") from None
    try:
        layout = _filled(layout, shape)
        _check_fit(layout, shape)
    except ValueError as error:
        raise InputError(f"{name} {error}") from None
    return layout


def block_of(layout: AnyLayout, shape: Shape) -> Shape:
    return layout.effective("sg_data") or shape


def tile_of(layout: AnyLayout, shape: Shape) -> Shape:
    """What the lanes divide among them."""
    return layout.effective("inst_data") or block_of(layout, shape)


def _filled(layout: AnyLayout, shape: Shape) -> AnyLayout:
    root = layout.flatten()[0]
    if layout.rank != len(shape):
        raise ValueError(f"has rank {layout.rank}, but the value is {dimensions(shape)}")
    for grid in ("sg", "lane"):
        if getattr(root, f"{grid}_data") and not getattr(root, f"{grid}_layout"):
            raise ValueError(f"has {grid}_data but no {grid}_layout")
    if not (root.sg_layout or root.inst_data or root.lane_layout):
        raise ValueError("needs sg_layout, inst_data or lane_layout")
    if root.lane_layout and not root.lane_data:
        layout = layout.with_fields(lane_data=(1,) * root.root_rank)
    if root.sg_layout and not root.sg_data:
        # One round, as far as the grid divides the shape.
        blocks = list(root.inst_data or root.lane_layout or (1,) * root.root_rank)
        for d, extent in zip(layout.kept, shape, strict=True):
            blocks[d] = max(extent // root.sg_layout[d], 1)
        layout = layout.with_fields(sg_data=tuple(blocks))
    return layout


def _check_fit(layout: AnyLayout, shape: Shape) -> None:
    if (lanes := layout.owners("lane")) > LANES:
        raise ValueError(f"has {lanes} lanes, but a subgroup has {LANES}")
    if (subgroups := layout.owners("sg")) > limits.SUBGROUPS:
        raise ValueError(
            f"has {subgroups} subgroups, but a workgroup has at most {limits.SUBGROUPS}"
        )
    _check_grid(layout, "sg", shape)
    block, tile = block_of(layout, shape), tile_of(layout, shape)
    if any(extent % size for extent, size in zip(block, tile, strict=True)):
        raise ValueError(
            f"has inst_data {list(tile)}, which does not divide a subgroup's {dimensions(block)}"
        )
    _check_grid(layout, "lane", tile)


def _check_grid(layout: AnyLayout, grid: Grid, shape: Shape) -> None:
    if layout.effective(f"{grid}_layout"):
        try:
            layout.rounds(grid, shape)
        except ValueError as error:
            raise ValueError(f"does not distribute {dimensions(shape)}: {error}") from None

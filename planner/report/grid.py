"""Who holds each element, as a grid for the terminal.

Runs of elements with the same owners are one cell, and only the first round is drawn, so a grid
has no more cells than there are subgroups or lanes. The text is ASCII and needs no colour.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from colorsys import hls_to_rgb
from itertools import groupby, product
from typing import NamedTuple

from rich.color import Color
from rich.style import Style
from rich.text import Text

from xeplan.models.layout import LANES, AnyLayout, Grid, Shape, dimensions
from xeplan.models.tiling import Tiling, instructions, tiling_of

# The golden angle keeps neighbouring ids far apart in hue. The page uses the same colours.
_HUE_STEP = 137.5 / 360


class _Cut(NamedTuple):
    """How one dimension is dealt out."""

    extent: int
    parts: int
    stride: int
    run: int

    def span(self, position: int) -> str:
        first, size = position * self.run, self.run if self.parts > 1 else self.extent
        return str(first) if size == 1 else f"{first}-{first + size - 1}"


def id_set(ids: Sequence[int]) -> str:
    """`5`, `0-3`, `0,4..28` or `0,1,8,9`."""
    runs = [[i for _, i in run] for _, run in groupby(enumerate(ids), lambda at: at[1] - at[0])]
    if len(runs) > 4 and list(ids) == list(range(ids[0], ids[-1] + 1, ids[1] - ids[0])):
        return f"{ids[0]},{ids[1]}..{ids[-1]}"
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def grids(layout: AnyLayout, shape: Shape, ids: range, by: Grid | None, width: int) -> list[Text]:
    """The subgroups of the value, then the lanes of one tile. `ids` are the subgroups that run."""
    tiling, lines = tiling_of(layout, shape), []
    if by != "lane":
        lines += [Text(), *_subgroups(layout, tiling, shape, ids, width)]
    if by != "sg":
        lines += [Text(), *_lanes(layout, tiling, shape, width)]
    return lines


def _subgroups(
    layout: AnyLayout, tiling: Tiling, shape: Shape, ids: range, width: int
) -> Iterator[Text]:
    if not layout.effective("sg_layout"):
        yield Text("subgroups: no sg_layout, so a subgroup holds the whole value")
        return
    cuts = [_Cut(extent, *x[:3]) for extent, x in zip(shape, tiling, strict=True)]
    yield Text(f"subgroups of {dimensions(shape)}: each holds {_share(cuts)}", "bold")
    yield from _table(cuts, ids, width)


def _lanes(layout: AnyLayout, tiling: Tiling, shape: Shape, width: int) -> Iterator[Text]:
    if not layout.effective("lane_layout"):
        yield Text("lanes: no lane_layout, so the compiler chooses them")
        return
    cuts, tiles = [_Cut(*x[3:]) for x in tiling], instructions(tiling, shape)
    tile = dimensions(tuple(x.inst for x in tiling))
    many = f" (a subgroup has {tiles:,})" if tiles > 1 else ""
    yield Text(f"lanes of one {tile} tile{many}: each holds {_share(cuts)}", "bold")
    yield from _table(cuts, range(LANES), width)


def _share(cuts: list[_Cut]) -> str:
    return dimensions(tuple(cut.extent // cut.parts for cut in cuts))


def _owners(cuts: list[_Cut], position: Shape, ids: range) -> list[int]:
    return [
        owner
        for number, owner in enumerate(ids)
        if all(number // c.stride % c.parts == at for c, at in zip(cuts, position, strict=True))
    ]


def _table(cuts: list[_Cut], ids: range, width: int) -> Iterator[Text]:
    """The last dimension runs across. Columns that do not fit continue in a band below."""
    *leading, last = cuts
    rows = list(product(*(range(cut.parts) for cut in leading)))
    labels = [", ".join(map(_Cut.span, leading, row)) for row in rows]
    heads = [last.span(column) for column in range(last.parts)]
    cells = [[_owners(cuts, (*row, column), ids) for column in range(last.parts)] for row in rows]
    margin = max(map(len, labels))
    size = max(len(text) for text in (*heads, *(id_set(cell) for row in cells for cell in row)))
    # Cells lose their padding before the grid is cut into bands.
    size += 2 * (margin + 2 + last.parts * (size + 3) <= width)
    fitting = max((width - margin - 2) // (size + 1), 1)
    across = -(-last.parts // -(-last.parts // fitting))
    for start in range(0, last.parts, across):
        band = slice(start, start + across)
        head = " ".join(text.center(size) for text in heads[band])
        yield Text(f"{'':{margin}}  {head}".rstrip(), "dim")
        for label, row in zip(labels, cells, strict=True):
            line = Text.assemble((label.rjust(margin), "dim"), " |")
            for owners in row[band]:
                line.append(id_set(owners).center(size), _colour(owners[0])).append("|")
            yield line
    for d, cut in enumerate(cuts):
        if cut.parts > 1 and (unit := cut.parts * cut.run) < cut.extent:
            yield Text(f"dimension {d} repeats this every {unit}, up to {cut.extent}")


def _colour(owner: int) -> Style:
    red, green, blue = (255 * part for part in hls_to_rgb((0.58 + owner * _HUE_STEP) % 1, 0.8, 0.7))
    return Style(color="black", bgcolor=Color.from_rgb(red, green, blue))

"""Change one layout of a right plan, and compare what `check` says with what `verify` finds.

    python -m benchmarks.edits [--seeds 0 300] [--llvm 24] [--keep DIR]

Exits 1 if `check` passes an edit that the compiler does not get right.
"""

import random
import re
from collections.abc import Callable
from math import prod

from xeplan.models.layout import AnyLayout, Layout, Shape, Slice
from xeplan.planner.mlir.attributes import parse_layout

_ALIAS = re.compile(r"^(#\w+) = (#xegpu\.(?:layout|slice)<.*>)$", re.MULTILINE)
_CONVERSION = re.compile(r"^ *(%\w+) = xegpu\.convert_layout (%[\w#]+) .*\n", re.MULTILINE)


def _scaled(rng: random.Random, sizes: Shape) -> Shape:
    d = rng.randrange(len(sizes))
    size = sizes[d] // 2 if sizes[d] % 2 == 0 and rng.random() < 0.6 else sizes[d] * 2
    return (*sizes[:d], size, *sizes[d + 1 :])


def _one_size(rng: random.Random, root: Layout) -> Layout:
    fields = root.written()
    name = rng.choice([name for name in fields if name != "order"])
    return root.with_fields(**{name: _scaled(rng, fields[name])})


def _other_tile(rng: random.Random, root: Layout) -> Layout:
    return root.with_fields(inst_data=root.inst_data and _scaled(rng, root.inst_data))


def _other_grid(rng: random.Random, root: Layout) -> Layout:
    """A factor of two moves between dimensions, so that the subgroups still cover the tile."""
    counts, data = list(root.sg_layout or ()), list(root.sg_data or ())
    if len(counts) < 2 or len(data) < 2:
        return root
    fewer, more = rng.sample(range(len(counts)), 2)
    if counts[fewer] % 2 or data[more] % 2:
        return root
    counts[fewer], data[fewer] = counts[fewer] // 2, data[fewer] * 2
    counts[more], data[more] = counts[more] * 2, data[more] // 2
    return root.with_fields(sg_layout=tuple(counts), sg_data=tuple(data))


def _other_lanes(rng: random.Random, root: Layout) -> Layout:
    counts, data = [1] * root.root_rank, [1] * root.root_rank
    counts[rng.randrange(len(counts))] = rng.choice((16, 16, 16, 8, 1))
    data[rng.randrange(len(data))] = rng.choice((1, 1, 2, 4))
    unit = [prod(pair) for pair in zip(counts, data, strict=True)]
    tile = root.inst_data and tuple(rng.choice((unit, [*map(max, unit, root.inst_data)])))
    return root.with_fields(lane_layout=tuple(counts), lane_data=tuple(data), inst_data=tile)


def _other_order(rng: random.Random, root: Layout) -> Layout:
    order = tuple(rng.sample(range(root.root_rank), root.root_rank))
    return root.with_fields(order=None if order == root.order else order)


_CHANGES: tuple[Callable[[random.Random, Layout], Layout], ...] = (
    *(_one_size, _one_size, _other_tile, _other_grid, _other_lanes, _other_order),
)


def _changed(rng: random.Random, layout: AnyLayout, others: list[AnyLayout]) -> AnyLayout:
    root, dims = layout.flatten()
    if rng.random() < 0.15:
        return rng.choice([other for other in others if other.rank == layout.rank])
    if dims and layout.rank and rng.random() < 0.15:
        plain = {name: layout.effective(name) for name in root.written() if name != "order"}
        return Layout(**plain)
    root = rng.choice(_CHANGES)(rng, root)
    return Slice(parent=root, dims=dims) if dims else root


def edited(text: str, rng: random.Random) -> str:
    """A plan with one layout changed, at one place or at all, or with one conversion less."""
    conversions = list(_CONVERSION.finditer(text))
    if conversions and rng.random() < 0.1:
        found = rng.choice(conversions)
        return re.sub(rf"{found[1]}\b", found[2], text.replace(found[0], ""))
    aliases = list(_ALIAS.finditer(text))
    layouts = [parse_layout(alias[2]) for alias in aliases]
    while True:
        alias, old = rng.choice(list(zip(aliases, layouts, strict=True)))
        if (new := _changed(rng, old, layouts)) != old:
            break
    uses = list(re.compile(rf"{alias[1]}\b").finditer(text, alias.end()))
    start, end = rng.choice(uses).span() if uses and rng.random() < 0.4 else alias.span(2)
    return f"{text[:start]}{new}{text[end:]}"

"""The layouts that the search considers. "Optimal" is relative to these; see docs/search.md."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, permutations, product
from math import prod

import numpy as np
from numpy.typing import NDArray

from xeplan.models.graphs import reached
from xeplan.models.layout import LANES, Shape
from xeplan.models.lazy import cached_property
from xeplan.models.logic import Term, Truth
from xeplan.models.numbers import divisors
from xeplan.models.tiling import LANE_FIELDS, SG_FIELDS, Axis, Tiling, tiling_of
from xeplan.planner.conversions.routes import slm_allowed
from xeplan.planner.network.network import Network, Node
from xeplan.planner.search.columns import Matrix, terms_of
from xeplan.solvers.problem import Indices

# Count, stride and data of one dimension, for subgroups or for lanes.
Digit = tuple[int, int, int]
_UNSPLIT = (1, 1, 1)
_MOST_GRIDS = 1500
_LARGEST_TILE = 64
_REPACKS = ("vector.bitcast", "vector.interleave", "vector.deinterleave")
_PRODUCTS = ("xegpu.dpas", "xegpu.dpas_mx")
_PER_LANE = (
    "xegpu.load",
    "xegpu.store",
    "xegpu.load_matrix",
    "xegpu.store_matrix",
    "xegpu.dpas_mx",
)


@dataclass(frozen=True)
class Space:
    """What a kernel's ops and pins make worth trying."""

    # `lane_data` entries, and whether two dimensions may have one at once.
    packs: frozenset[int]
    packs_twice: bool
    # More entries, for the shapes whose lanes may come from SLM: a longer run takes fewer messages.
    runs: frozenset[tuple[Shape, int]]
    few_lanes: bool
    # Some op makes a dimension narrower, so few lanes may be wanted where all would fit.
    narrows: bool
    # Lanes over two dimensions at once. Only accesses of SLM take those.
    lane_grids: bool
    # Counts that subgroup ids may skip, as in a slice or a product's operand.
    gaps: frozenset[int]
    top_rank: int
    # Extents, each with a round-robin block.
    rounds: frozenset[tuple[int, int]]
    # From pins: whole grids, lane digits and tile sizes. Lane digits also come from casts.
    grids: frozenset[tuple[Shape, tuple[Digit, ...]]]
    lanes: frozenset[tuple[Digit, ...]]
    tiles: frozenset[int]


def space_of(network: Network, hints: Iterable[tuple[Shape, Tiling]] = ()) -> Space:
    nodes = [*network.nodes, *network.recomputed.values()]
    sites = {node.site for node in nodes}
    names, shapes = {s.name for s in sites}, {s for node in nodes for s in node.rule.shapes}
    bits = {t.bits for site in sites for t in (*site.operands, *site.results) if t.shape}
    packs = {word // width for width in bits if width >= 4 for word in (16, 32) if word > width}
    matrices = any(name.endswith("_matrix") for name in names)
    if matrices:
        packs |= {2, 4, 8, 16}
    runs = _runs(network, nodes)
    seeds = {*hints, *_pinned(nodes)}
    skips = any(
        node.rule.relations and node.op.name != "vector.transpose" for node in network.nodes
    )
    counts = (
        {d for shape in shapes for extent in shape for d in divisors(extent)} if skips else set()
    )
    counts |= {axis.sg_stride for _, tiling in seeds for axis in tiling}
    half = network.mode.setting.subgroups // 2
    lanes = {tuple(x[LANE_FIELDS] for x in t if x[LANE_FIELDS] != _UNSPLIT) for _, t in seeds}
    short = any(shape[-1] % LANES for shape in shapes if shape[-1] > 1)
    twice = not names.isdisjoint(_REPACKS)
    packs |= {2} if twice else set()
    lanes.update(grid for node in nodes for grid in _folded_lanes(node, packs))
    return Space(
        packs=frozenset(packs),
        packs_twice=twice,
        runs=runs,
        few_lanes=not names.isdisjoint(_PER_LANE) or (short and "vector.multi_reduction" in names),
        narrows=twice or bool(seeds) or any(map(_narrows, nodes)),
        lane_grids=matrices,
        gaps=frozenset(count for count in counts if 1 < count <= half),
        top_rank=max(map(len, shapes), default=1),
        rounds=frozenset(
            (extent, axis.sg_data)
            for shape, tiling in seeds
            for axis, extent in zip(tiling, shape, strict=True)
            if axis.sg_unit < extent
        )
        | {(extent, 1) for extent in _stored_sums(network) if runs},
        grids=frozenset((shape, tuple(x[SG_FIELDS] for x in t)) for shape, t in seeds),
        lanes=frozenset(lanes - {(), ((LANES, 1, 1),)}),
        tiles=frozenset(
            x.inst for _, t in seeds for x in t[:-1] if x.inst > _LARGEST_TILE or len(t) > 2
        ),
    )


def _runs(network: Network, nodes: list[Node]) -> frozenset[tuple[Shape, int]]:
    """Every op hands its lanes on to its other shapes, but a product, whose lanes are fixed."""
    linked: dict[Shape, list[Shape]] = defaultdict(list)
    for rule in {node.rule for node in nodes if node.op.name not in _PRODUCTS}:
        for shape in rule.shapes:
            linked[shape] += rule.shapes
    longest, runs = network.mode.setting.chip.gather_bytes * 8, set[tuple[Shape, int]]()
    for shape, bits in {(x.edge.shape, x.edge.bits) for x in network.flows if slm_allowed(x.edge)}:
        runs.update(product(reached(linked, [shape]), divisors(longest // bits)))
    return frozenset(runs)


def _narrows(node: Node) -> bool:
    name = node.op.name
    if name == "vector.shape_cast":
        values = (*node.op.operands, *node.op.results)
        source, result = ([n for n in value.type.shape if n > 1] for value in values)
        return source != result
    return name == "xegpu.dpas_mx" or name.endswith("strided_slice")


def _folded_lanes(node: Node, packs: set[int]) -> Iterator[tuple[Digit, ...]]:
    """The 16 lanes of a row lie over two dimensions once a cast folds it into short rows."""
    if node.op.name != "vector.shape_cast" or not _narrows(node):
        return
    for shape in node.rule.shapes:
        short = next(extent for extent in reversed(shape) if extent > 1)
        if short in (2, 4, 8):
            yield from (((LANES // short, short, run), (short, 1, 1)) for run in (1, *packs))


def _stored_sums(network: Network) -> set[int]:
    """The lengths of reduced values that a block store may want on its lanes.

    All lanes hold such a value, and the compiler sends that through SLM only in blocks of one.
    Elsewhere, rounds give the same work as one block for each subgroup, in smaller tiles.
    """
    sums, stored = set[int](), set[int]()
    for node in network.nodes:
        if node.op.name == "vector.multi_reduction":
            sums.update(node.op.results[0].type.shape)
        elif node.op.name == "xegpu.store_nd" and max(shape := node.rule.shapes[0]) == prod(shape):
            stored.add(max(shape))
    return sums & stored


def _pinned(nodes: list[Node]) -> Iterator[tuple[Shape, Tiling]]:
    pinned = {(node.rule.shapes[port], pin.layout) for node in nodes for port, pin in node.pins}
    for shape, layout in pinned:
        if layout.rank != len(shape):
            continue
        counts = layout.effective("sg_layout") or (1,) * len(shape)
        tiling, strides = list(tiling_of(layout, shape)), layout.strides("sg")
        for d, (axis, extent) in enumerate(zip(tiling, shape, strict=True)):
            if layout.effective("sg_data") is None and counts[d] > 1 and extent % counts[d] == 0:
                axis = Axis(counts[d], strides[d], extent // counts[d], *axis[3:])
            tiling[d] = axis if layout.effective("inst_data") else axis._replace(inst=1)
        yield shape, tuple(tiling)


def _grids(space: Space, shape: Shape, subgroups: int, any_order: bool) -> list[tuple[Digit, ...]]:
    """Split dimensions take the digits of the subgroup id in turn, with at most one gap."""
    found: list[tuple[Digit, ...]] = []
    gaps, rounds, rank = (1, *sorted(space.gaps)), sorted(space.rounds), len(shape)

    def blocks(d: int, count: int, stride: int) -> list[Digit]:
        share = shape[d] // count
        digits = [(count, stride, share)]
        for extent, block in rounds:
            if extent == shape[d] and block < share and share % block == 0:
                digits.append((count, stride, block))
        return digits

    # Each dimension's options, the dimensions that are split, the ids used, and whether any skip.
    pending = [([blocks(d, 1, 1) for d in range(rank)], tuple[int, ...](), 1, False)]
    while pending:
        digits, split, used, gapped = pending.pop()
        found.extend(product(*digits))
        # A gap needs a dimension that is left whole, here or in a value of higher rank.
        may_gap, wider = len(split) + 1 < rank or rank < space.top_rank, []
        for d, extent in enumerate(shape) if may_gap or not gapped else ():
            if d in split or not (any_order or d < min(split, default=rank)):
                continue
            for gap in gaps if may_gap and not gapped else gaps[:1]:
                for count in divisors(extent)[1:]:
                    if used * gap * count > subgroups:
                        break
                    more = [*digits[:d], blocks(d, count, used * gap), *digits[d + 1 :]]
                    wider.append((more, (*split, d), used * gap * count, gapped or gap > 1))
        pending += reversed(wider)
    return found


def _lanes(space: Space, shape: Shape) -> list[tuple[Digit, ...]]:
    rank, found = len(shape), set()
    runs = space.packs | {run for own, run in space.runs if own == shape and run > 1}

    def placed(digits: dict[int, Digit]) -> tuple[Digit, ...]:
        return tuple([digits.get(d, _UNSPLIT) for d in range(rank)])

    bases: list[dict[int, Digit]] = [{}, *({d: (LANES, 1, 1)} for d in range(rank))]
    line = sum(extent > 1 for extent in shape) == 1
    for base in bases:
        found.add(placed(base))
        packed = [{d: p} for d in range(rank) for p in runs] if base or line else []
        if space.packs_twice and rank > 1:
            packed += [{rank - 2: p, rank - 1: q} for p, q in product(runs, repeat=2)]
        for packs in packed:
            found.add(placed(base | {d: (*base.get(d, _UNSPLIT)[:2], p) for d, p in packs.items()}))
    for d in range(rank)[-2:]:
        if space.few_lanes or shape[d] % LANES:
            found.update(placed({d: (count, 1, 1)}) for count in (2, 4, 8))
    for count in (2, 4, 8) if space.lane_grids and rank > 1 else ():
        for run in (1, *runs):
            found.add(placed({rank - 2: (LANES // count, count, 1), rank - 1: (count, 1, run)}))
    for digits in space.lanes:
        for size in range(1, min(len(digits), rank, 3) + 1):
            for some, dims in product(permutations(digits, size), permutations(range(rank), size)):
                found.add(placed(dict(zip(dims, some, strict=True))))
    return sorted(
        lanes
        for lanes in found
        if all(extent % (n * run) == 0 for extent, (n, _, run) in zip(shape, lanes, strict=True))
    )


def _tiles(space: Space, shape: Shape, patterns: list[tuple[Digit, ...]]) -> list[list[Shape]]:
    """For each pattern of lanes, the tiles that it fills."""
    units = [[(d, count * run) for d, (count, _, run) in enumerate(lanes)] for lanes in patterns]
    sizes = {unit: _sizes(space, shape, *unit) for unit in set(chain(*units))}
    return [list(product(*map(sizes.__getitem__, own))) for own in units]


def _sizes(space: Space, shape: Shape, d: int, unit: int) -> list[int]:
    place = len(shape) - d
    most = shape[d] if place == 1 else _LARGEST_TILE if place == 2 else unit
    filled = [n for n in divisors(shape[d]) if n % unit == 0]
    return [n for n in filled if n <= most or n == unit or n in space.tiles]


@dataclass(frozen=True, eq=False)
class Layouts:
    """Every candidate for a value: a grid, and a tile with its lanes. They are numbered by grid."""

    # The first three fields of each axis, for each grid; and the other four, for each tile.
    grids: Matrix
    tiles: Matrix
    # For each tile, the first one with the same lanes.
    first_alike: Indices
    # For each grid and tile, whether they go together.
    fits: NDArray[np.bool_]

    def columns(self, numbers: Indices) -> Tiling:
        if len(numbers) == 1:
            grid, tile = divmod(numbers.item(), self.fits.shape[1])
            return _joined(self.grids[:, grid].tolist(), self.tiles[:, tile].tolist())
        grid, tile = np.divmod(numbers, self.fits.shape[1])
        terms = terms_of(np.concatenate((self.grids.take(grid, 1), self.tiles.take(tile, 1))))
        return _joined(terms[: len(self.grids)], terms[len(self.grids) :])

    @cached_property
    def crossed(self) -> Tiling:
        """Terms that broadcast to the shape of `fits`."""
        outer = [x if type(x) is int else x[:, None] for x in terms_of(self.grids)]
        return _joined(outer, terms_of(self.tiles))

    def steps_back(self, joins: Truth) -> Indices:
        """For each tile, how far back the first one with its lanes is, if `joins` holds for it."""
        back: Indices = (np.arange(self.fits.shape[1]) - self.first_alike) * joins
        return back


def _joined(outer: list[Term], inner: list[Term]) -> Tiling:
    dims = range(len(outer) // 3)
    return tuple([Axis(*outer[3 * d : 3 * d + 3], *inner[4 * d : 4 * d + 4]) for d in dims])


def layouts(space: Space, shape: Shape, subgroups: int, workgroup: bool, blocked: bool) -> Layouts:
    grids = [tuple((1, 1, extent) for extent in shape)]
    if workgroup:
        grids = _grids(space, shape, subgroups, any_order=len(shape) <= 4)
        if len(grids) > _MOST_GRIDS:
            grids = _grids(space, shape, subgroups, any_order=False)
        grids += sorted(grid for s, grid in space.grids if s == shape and grid not in grids)
    patterns = _lanes(space, shape)
    tiles = _tiles(space, shape, patterns) if blocked else [[shape]] * len(patterns)
    counts = np.array([len(sizes) for sizes in tiles])
    outer, inner = _digits(grids), np.empty((counts.sum(), len(shape), 4), np.int32)
    inner[:, :, 0] = _flat(chain(*tiles)).reshape(len(inner), -1)
    inner[:, :, 1:] = _digits(patterns).repeat(counts, axis=0)
    fits = np.ones((len(outer), len(inner)), bool)
    for d in range(len(shape)):
        # Many grids have the same block, and so take the same tiles.
        blocks, lanes = np.array(sorted({grid[d][2] for grid in grids})), inner[:, d, 1]
        fitting = blocks[:, None] % inner[:, d, 0] == 0
        if not space.narrows:
            fitting &= (lanes == 1) | (lanes == LANES) | (blocks[:, None] % LANES != 0)
        fits &= fitting[blocks.searchsorted(outer[:, d, 2])]
    outer, inner = (x.reshape(len(x), -1).T.copy() for x in (outer, inner))
    return Layouts(outer, inner, (counts.cumsum() - counts).repeat(counts), fits)


def _flat(rows: Iterable[Iterable[int]]) -> NDArray[np.int32]:
    """Several times quicker than `np.array` on nested tuples."""
    return np.fromiter(chain.from_iterable(rows), np.int32)


def _digits(splits: list[tuple[Digit, ...]]) -> NDArray[np.int32]:
    return _flat(chain.from_iterable(splits)).reshape(len(splits), -1, 3)

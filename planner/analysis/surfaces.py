"""Whether block messages can move a tile: the hardware's limits on the memory that they address."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from math import inf

from xeplan.models.chips import Surface
from xeplan.models.kernel import Kernel, Op
from xeplan.planner.analysis.addresses import Addresses, MemoryTile
from xeplan.planner.analysis.symbolic.index import COUNTERS, ONE, Index, coordinates
from xeplan.planner.analysis.symbolic.operators import nonnegative, recombined
from xeplan.planner.analysis.symbolic.proofs import Limit, LimitAnswer, Verdict, at_point
from xeplan.planner.analysis.views import View


class Quantity(Enum):
    """Lengths and addresses are in bits, as an element may be less than a byte."""

    # In elements, between the columns of a row.
    STRIDE = "stride"
    # Where the surface starts; for a tile of higher rank, each of its planes.
    BASE = "base"
    WIDTH = "width"
    # In rows.
    HEIGHT = "height"
    PITCH = "pitch"
    # The pitch less the width.
    PADDING = "padding"
    COLUMN = "column"
    # Of a 1-D tile, which is never clipped: where it starts, and the elements of its view that
    # lie before it and after it.
    ADDRESS = "address"
    BEFORE = "before"
    AFTER = "after"


@dataclass(frozen=True)
class SurfaceFault:
    """A limit that is broken, or that only a test at run time could show to hold."""

    quantity: Quantity
    index: Index
    limit: Limit
    answer: LimitAnswer

    @property
    def illegal(self) -> bool:
        return self.answer.verdict is Verdict.ILLEGAL

    def example(self, index: Index) -> Index:
        """Any index, in the workgroup and trip where the limit is broken."""
        others = dict.fromkeys((s for s in index.symbols() if s.kind in COUNTERS), 0)
        return at_point(index, others | self.answer.points[0])


def block_faults(
    addresses: Addresses, tile: MemoryTile, surface: Surface, at: Op, *, writes: bool = False
) -> list[SurfaceFault]:
    """Empty if block messages on the last two dimensions are proved legal wherever `at` runs.

    A tile with one dimension is moved by 1-D messages. Messages start whole blocks apart, so only
    the tile's own first column is asked about.
    """
    if len(tile.shape) == 1:
        return _faults(addresses, tile.view, _line(tile, surface, writes), at)
    # Many tiles lie in one view.
    known = addresses.values.kernel.analysis(_faults_by_view)
    key = (addresses, tile.view, surface, addresses.conditions(at))
    if key not in known:
        known[key] = _faults(addresses, tile.view, _surface(tile.view, surface), at)
    # And an access is judged before its form is chosen, and again after.
    if (start := (key, tile.offsets, tile.shape)) not in known:
        known[start] = _faults(addresses, tile.view, _start(tile, surface), at)
    return known[key] + known[start]


def _faults_by_view(kernel: Kernel) -> dict[object, list[SurfaceFault]]:
    return {}


def _faults(addresses: Addresses, view: View, limits: _Limits, at: Op) -> list[SurfaceFault]:
    found = []
    for quantity, index, limit, more in limits:
        # Without the whole multiples, many tiles ask the same question.
        asked = index.split(limit.multiple)[1] if limit.multiple > 1 else index
        answer = addresses.keeps(asked, limit, at)
        if answer.verdict is Verdict.ILLEGAL:
            # With no grid to go by, a workgroup whose view would be empty is taken not to exist.
            given = [nonnegative(size - 1) for size in view.sizes if size.known.low == -inf]
            if given or more:
                answer = addresses.keeps(asked, limit, at, [*given, *more])
                answer = LimitAnswer(Verdict.RUN_TIME) if answer.legal else answer
        if not answer.legal:
            found.append(SurfaceFault(quantity, index, limit, answer))
    return found


# With each limit, conditions without which breaking it is no certain fault.
_Limits = Iterator[tuple[Quantity, Index, Limit, list[Index]]]


def _surface(view: View, surface: Surface) -> _Limits:
    most = 8 * surface.most_extent
    width, pitch = view.sizes[-1] * view.bits, view.strides[-2] * view.bits
    if view.sizes[-1] != ONE:
        yield Quantity.STRIDE, view.strides[-1], Limit(1, 1), []
    yield Quantity.WIDTH, width, Limit(8 * surface.least_width, most), []
    yield Quantity.PADDING, pitch - width, Limit(least=0), []
    yield Quantity.PITCH, pitch, Limit(8 * surface.least_pitch, most), []
    yield Quantity.PITCH, pitch, Limit(multiple=8 * surface.pitch_multiple), []
    yield Quantity.WIDTH, width, Limit(multiple=8 * surface.width_multiple), []
    yield Quantity.HEIGHT, view.sizes[-2], Limit(1, surface.most_extent), []


def _start(tile: MemoryTile, surface: Surface) -> _Limits:
    view = tile.view
    planes = zip(tile.offsets[:-2], coordinates(tile.shape), view.strides, strict=False)
    base = sum(((start + n) * stride * view.bits for start, n, stride in planes), view.start)
    yield Quantity.BASE, recombined(base), Limit(multiple=8 * surface.base_alignment), []
    column = tile.offsets[-1] * view.bits
    yield Quantity.COLUMN, column, Limit(multiple=8 * surface.column_alignment), []


def _line(tile: MemoryTile, surface: Surface, writes: bool) -> _Limits:
    view, [offset], [length] = tile.view, tile.offsets, tile.shape
    alignment = surface.write_alignment if writes else surface.read_alignment
    yield Quantity.STRIDE, view.strides[0], Limit(1, 1), []
    yield Quantity.ADDRESS, view.start + offset * view.bits, Limit(multiple=8 * alignment), []
    # Where nothing bounds the offset, a tile wholly outside is taken for one that is never made.
    touches = []
    if offset.known.high - offset.known.low == inf or offset.depends_on("subgroup"):
        touches = [nonnegative(offset + length - 1), nonnegative(view.sizes[0] - offset - 1)]
    yield Quantity.BEFORE, offset, Limit(least=0), touches
    yield Quantity.AFTER, view.sizes[0] - offset - length, Limit(least=0), touches

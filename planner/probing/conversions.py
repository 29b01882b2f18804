"""Probes of `xegpu.convert_layout`."""

from __future__ import annotations

from collections.abc import Callable

from xeplan.models.compilers import LanePattern
from xeplan.models.layout import Shape
from xeplan.models.types import vector
from xeplan.planner.probing.probes import Probe, probe
from xeplan.planner.probing.sample import Sample, SampleTile, layout, sliced


def _lane_data(changes: bool) -> Sample:
    k = Sample()
    tile = k.load(vector((16, 16), "f16"), layout([16, 16], data=[1 + changes, 1]))
    k.store(k.convert(k.convert(tile, layout([16, 16])), layout([8, 16])))
    return k


def _subgroups(moves: bool) -> Sample:
    k, rows = Sample(2), layout([1, 16], grid=[2, 1], block=[2, 32])
    columns = layout([1, 16], grid=[1, 2], block=[4, 16])
    k.store(k.convert(k.load(vector((4, 32), "f32"), rows if moves else columns), columns))
    return k


def _repack(case: str) -> Sample:
    k = Sample()
    kind, single, pairs = vector((1, 32), "f16"), layout([1, 16]), layout([1, 32], data=[1, 2])
    tile = k.through_slm(k.gather(kind, single), pairs if case == "unpack" else single)
    if case != "neither":
        tile = k.convert(tile, single if case == "unpack" else pairs)
    else:
        tile = k.through_slm(tile, pairs)
    k.scatter(k.through_slm(tile, single))
    return k


def _everyone(shape: Shape) -> str:
    return sliced(layout([*shape, 1], lanes=[1, 1, 16]), 2)


def _halves(shape: Shape) -> str:
    return sliced(layout([1, *shape], lanes=[8, 1, 2], order=[0, 2, 1]), 0)


def _table(k: Sample, shape: Shape) -> SampleTile:
    """No access gives a lane several rows at once, but a constant does."""
    numbers = [[float(row * 2 + column) for column in range(shape[1])] for row in range(shape[0])]
    return k.constant(numbers, vector(shape, "f32"), _everyone(shape))


def _in_halves(k: Sample, shape: Shape) -> SampleTile:
    """A column that all lanes hold, times a row of which each half of them holds one element."""
    kind, held = vector(shape, "f32"), _halves(shape)
    column = k.cast("vector.broadcast", _table(k, (shape[0], 1)), kind)
    row = k.cast("vector.broadcast", k.gather(vector((1, 2), "f32"), _halves((1, 2))), kind)
    return k.op(f"arith.mulf {column.name}, {row.name} : {kind}", kind, held)


def _in_rows(k: Sample, shape: Shape) -> SampleTile:
    return k.through_slm(k.gather(vector(shape, "f32"), layout([1, 1], lanes=[1, 1])), _rows(shape))


def _rows(shape: Shape, lanes: int = 8) -> str:
    return layout(shape, lanes=[lanes, 1])


def _pattern(
    pattern: LanePattern,
    shape: Shape,
    sources: list[Callable[[Sample, Shape], SampleTile]],
    target: str,
    stored: str,
) -> Probe:
    """`stored` has the lanes of `target`, on a tile with one element for each."""

    def make(source: Callable[[Sample, Shape], SampleTile] | None) -> Sample:
        k, single = Sample(), layout([1, 1], lanes=[1, 1])
        if source:
            tile = k.convert(k.convert(source(k, shape), target), stored)
        else:
            tile = k.through_slm(k.gather(vector(shape, "f32"), single), stored)
        k.scatter(k.through_slm(tile, single))
        return k

    return probe("lane_patterns", make, sources, control=None, pattern=pattern)


PROBES = (
    probe("folds_lane_data", _lane_data, [True], control=False),
    probe("converts_through_slm", _subgroups, [True], control=False),
    probe("lane_patterns", _repack, ["pack", "unpack"], control="neither", pattern="repack"),
    _pattern("extract", (8, 1), [_table], _rows((8, 1)), _rows((8, 1))),
    _pattern("extract and shuffle", (8, 2), [_in_halves], _rows((8, 2)), _rows((8, 1))),
    _pattern("deinterleave", (1, 2), [_table], _halves((1, 2)), _halves((1, 2))),
    _pattern("donor scheme", (8, 1), [_table, _in_rows], _rows((8, 1), 2), _rows((2, 1), 2)),
)

"""How two footprints overlap."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from math import prod

import numpy as np

from xeplan.models.layout import Shape
from xeplan.planner.analysis.addresses import offsets_of
from xeplan.planner.analysis.races.equations import Equation, possible
from xeplan.planner.analysis.races.footprints import Footprint, rows_in
from xeplan.planner.analysis.symbolic.evaluation import elements, substitute
from xeplan.planner.analysis.symbolic.index import ZERO, Index, Symbol, coordinates
from xeplan.planner.analysis.symbolic.known import Known

_MOST_LISTED = 2**14


class Overlap(Enum):
    APART = "apart"
    # Elements meet only if they have the same coordinates, so the same owners keep them in order.
    ALIGNED = "aligned"
    CROSSED = "crossed"


class Overlaps:
    """Remembers what holds for all pairs of one form at one distance."""

    def __init__(self) -> None:
        self._known: dict[object, Overlap] = {}
        # How many comparisons it has had to work out.
        self.worked = 0

    def of(self, a: Footprint, b: Footprint) -> Overlap:
        if a.address is None or b.address is None or a.arrangement != b.arrangement:
            return Overlap.CROSSED
        gaps = (a.address - b.address, a.column - b.column)
        key = (gaps, a.pitch, b.pitch, a.shape, b.shape, a.bits, b.bits, b.spreads)
        if key not in self._known:
            self.worked += 1
            self._known[key] = _solved(replace(a, facts=()), replace(b, facts=()))
        found = self._known[key]
        if found is Overlap.CROSSED and (a.facts or b.facts or a.mask or b.mask):
            self.worked += 1
            found = _solved(a, b)
            found = (_listed(a, b) or found) if found is Overlap.CROSSED else found
        return found


def elsewhere(shape: Shape) -> dict[Symbol, Index]:
    """Coordinates of a second element, which are free of those of the first."""
    places = filter(None, (place.symbol for place in coordinates(shape)))
    return {s: Index.of(Symbol("coordinate", (s.key, "other"), s.known)) for s in places}


def _neighbours(shape: Shape) -> Iterator[dict[Symbol, Index]]:
    """All the other elements: for each dimension, those that first differ there, up or down."""

    def moved(symbol: Symbol, low: float, high: float) -> Index:
        by = Symbol("coordinate", (symbol.key, "distance"), Known(low, high).tightened())
        return Index.of(symbol) + Index.of(by)

    places = [place.symbol for place in coordinates(shape) if place.symbol]
    for at, symbol in enumerate(places):
        later = {s: moved(s, -s.known.high, s.known.high) for s in places[at + 1 :]}
        yield later | {symbol: moved(symbol, 1, symbol.known.high)}
        yield later | {symbol: moved(symbol, -symbol.known.high, -1)}


def _solved(a: Footprint, b: Footprint) -> Overlap:
    if not _may_meet(a, b, elsewhere(b.shape)):
        return Overlap.APART
    if a.shape != b.shape or any(_may_meet(a, b, n) for n in _neighbours(b.shape)):
        return Overlap.CROSSED
    return Overlap.ALIGNED


def _may_meet(a: Footprint, b: Footprint, place: dict[Symbol, Index]) -> bool:
    """Whether an element of `a` may meet the one of `b` at `place`."""
    assert a.address and b.address
    gap, window = a.address - substitute(b.address, place), (1 - a.bits, b.bits - 1)
    equations = [Equation(gap, *window)]
    if a.pitch == b.pitch != ZERO:
        columns = a.column - substitute(b.column, place)
        rows, rest = rows_in(gap - columns, a.pitch)
        if rest == ZERO:
            equations = [Equation(columns, *window), Equation(rows), *equations]
    return possible(equations, (*a.facts, *(substitute(fact, place) for fact in b.facts)))


def _listed(a: Footprint, b: Footprint) -> Overlap | None:
    """By listing the elements, for constant offsets and masks that no formula describes."""
    if a.bits != b.bits or max(prod(a.shape), prod(b.shape)) > _MOST_LISTED:
        return None
    first, second = (offsets_of(x.address or ZERO, x.shape) for x in (a, b))
    distance = (second.start - first.start).value
    if distance is None or distance % a.bits or first.pattern is None or second.pattern is None:
        return None
    touched = []
    for one, addresses in ((a, first.pattern), (b, second.pattern + distance)):
        mask = elements(one.mask, one.shape) if one.mask else None
        places = np.arange(prod(one.shape)) if mask is None else np.flatnonzero(mask)
        owners: dict[int, set[int]] = {}
        for address, place in zip(np.ravel(addresses)[places], places.tolist(), strict=True):
            owners.setdefault(address, set()).add(place)
        touched.append(owners)
    shared = touched[0].keys() & touched[1].keys()
    if not shared:
        return Overlap.APART
    alone = all(len(touched[0][address] | touched[1][address]) == 1 for address in shared)
    return Overlap.ALIGNED if alone and a.shape == b.shape else Overlap.CROSSED

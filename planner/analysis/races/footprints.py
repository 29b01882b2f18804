"""The memory that one access touches, as the address of each of its elements."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import Shape
from xeplan.models.lazy import cached_property
from xeplan.planner.analysis.addresses import Addresses, MemoryTile, offsets_of
from xeplan.planner.analysis.control import LOOPS
from xeplan.planner.analysis.symbolic.evaluation import substitute
from xeplan.planner.analysis.symbolic.index import ONE, ZERO, Index, Symbol, coordinates
from xeplan.planner.analysis.symbolic.operators import recombined
from xeplan.planner.analysis.symbolic.proofs import facts_of, never_negative

# Stands for a pitch that is known only at run time, where footprints are sorted by address.
_WIDE = 2**48


class FootprintFamily(NamedTuple):
    """What footprints share if they differ only by constant offsets."""

    # Addresses of two families compare as numbers if their frames are equal.
    frame: Hashable
    line: Index
    shape: Shape
    bits: int


@dataclass(frozen=True)
class Footprint:
    """Addresses and lengths are in bits."""

    # Of the element at the `coordinates` of `shape`; None if it may be anywhere in its buffer.
    address: Index | None
    shape: Shape = ()
    bits: int = 8
    # Unless the pitch is 0, the memory has rows, and `0 <= column < pitch` wherever it is touched.
    pitch: Index = ZERO
    column: Index = ZERO
    # They are not negative for the elements that are touched: edges, masks and loop bounds.
    facts: tuple[Index, ...] = ()
    # Of a gather or a scatter.
    mask: Index | None = None
    # Blocked SLM has made-up addresses, which compare only with those of an equal arrangement.
    arrangement: Hashable = None

    def substituted(self, mapping: Mapping[Symbol, Index]) -> Footprint:
        if self.address is None or not mapping:
            return self
        return replace(
            self,
            address=substitute(self.address, mapping),
            pitch=substitute(self.pitch, mapping),
            column=substitute(self.column, mapping),
            facts=tuple(substitute(fact, mapping) for fact in self.facts),
            mask=self.mask and substitute(self.mask, mapping),
        )

    def symbols(self) -> set[Symbol]:
        indices = (self.address or ZERO, self.pitch, self.column, self.mask or ZERO, *self.facts)
        return {symbol for index in indices for symbol in index.symbols()}

    @cached_property
    def spreads(self) -> tuple[Index, ...]:
        """The parts of the address and of the column that differ between its elements."""
        return tuple(offsets_of(x, self.shape).spread for x in (self.address or ZERO, self.column))

    @cached_property
    def filed(self) -> tuple[FootprintFamily, int]:
        """Its family, and its place there."""
        line = self.address or ZERO
        frame: Hashable = self.arrangement if self.address else "anywhere"
        if self.pitch.terms:
            row, origin = rows_in(line - self.column, self.pitch)
            line, frame = row * _WIDE + self.column, (frame, self.pitch, origin)
        return FootprintFamily(frame, Index(0, line.terms), self.shape, self.bits), line.constant


def rows_in(distance: Index, pitch: Index) -> tuple[Index, Index]:
    """Whole rows, and what is left."""
    if not pitch.terms:
        return distance.split(pitch)
    leading = max(pitch.terms.items(), key=lambda term: len(term[0]))
    rows = distance.split(Index(0, dict([leading])))[0]
    return rows, distance - rows * pitch


def footprint(op: Op, memory: Value, addresses: Addresses) -> Footprint:
    if op.name in ("xegpu.load", "xegpu.store"):
        found = _scattered(op, memory, addresses)
    elif op.name.endswith(("_nd", "_matrix")):
        found = _box(addresses.tile_of(op), len((op.results or op.operands)[0].type.shape))
        if memory.type.block:
            found = replace(found, arrangement=(memory.type, addresses.view(memory)))
    else:
        found = _scalar(op, memory, addresses)
    loops = [outer for outer in op.ancestors() if outer.name in LOOPS]
    bounds = (addresses.values.conditions[loop.regions[0]] for loop in loops)
    return replace(found, facts=(*found.facts, *facts_of(bounds))) if loops else found


def _box(tile: MemoryTile, rank: int) -> Footprint:
    """Its last `rank` dimensions are those of the vector. Beyond its view it touches nothing."""
    view, shape = tile.view, tile.shape[max(len(tile.shape) - rank, 0) :]
    inside = [*[ZERO] * (len(tile.shape) - len(shape)), *coordinates(shape)]
    places = [start + n for start, n in zip(tile.offsets, inside, strict=True)]
    offset = sum((a * b for a, b in zip(places, view.strides, strict=True)), ZERO)
    edges = (*places, *(size - place - 1 for size, place in zip(view.sizes, places, strict=True)))
    facts = tuple(edge for edge in edges if edge.known.low < 0)
    found = Footprint(recombined(view.start + offset * view.bits), shape, view.bits, facts=facts)
    for rows, columns, left in ((-2, -1, view.left), (-1, -2, ZERO)) if len(places) > 1 else ():
        pitch = view.strides[rows]
        wide_enough = (pitch - view.sizes[columns] - left).known.high >= 0
        if view.strides[columns] == ONE and pitch.known.high > 0 and wide_enough:
            column = (left + places[columns]) * view.bits
            return replace(found, pitch=pitch * view.bits, column=column)
    return found


def _scattered(op: Op, memory: Value, addresses: Addresses) -> Footprint:
    view, bits = addresses.view(memory), (op.results or op.operands)[0].type.bits
    if view.strides not in ((), (ONE,)) or not bits:
        return Footprint(None)
    offsets, mask = addresses.offsets(op.operands[-2]), addresses.index(op.operands[-1])
    offset, facts = offsets.start + offsets.spread, tuple(facts_of([mask]))
    found = Footprint(view.start + offset * bits, offsets.shape, bits, facts=facts, mask=mask)
    # A mask may keep the elements within their rows.
    for pitch in reversed(offsets.steps[:-1]) if facts else ():
        if pitch and pitch.known.high > 0:
            column = rows_in(offset, pitch)[1]
            if never_negative(column, facts) and never_negative(pitch - column - 1, facts):
                return replace(found, pitch=pitch * bits, column=column * bits)
    return found


def _scalar(op: Op, memory: Value, addresses: Addresses) -> Footprint:
    """One element; or, for any other op, all of the view."""
    view = addresses.view(memory)
    indices = op.operands[op.operands.index(memory) + 1 :]
    sizes = [size.value or 0 for size in view.sizes]
    if memory.type.kind != "memref" or not view.bits:
        return Footprint(None)
    if op.name in ("memref.load", "memref.store") and len(indices) == len(sizes):
        return _box(addresses.tile(memory, indices, ()), 0)
    if 0 in sizes:
        return Footprint(None)
    return _box(addresses.tile(memory, (), tuple(sizes)), len(sizes))

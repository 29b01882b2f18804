"""Races between subgroups, which a run in lockstep would hide.

Between two barriers, each cell has a bit for every subgroup that has loaded it, and for every one
that has stored to it. Subgroups that store the same value do not race.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from xeplan.planner.toolchain.simulator.buffers import LiveBuffer
from xeplan.planner.toolchain.simulator.elements import Array

_NOBODY = np.uint64(0)
_BITS: Array = np.array([1 << subgroup for subgroup in range(64)], "u8")


class _Shadow:
    def __init__(self, granule: int) -> None:
        self.granule = granule
        self.readers: Array = np.zeros(0, "u8")
        self.writers: Array = np.zeros(0, "u8")
        # Several subgroups have overwritten it. They will agree in the end, but not meanwhile.
        self.unsettled: Array = np.zeros(0, bool)

    def cells(self, places: Array, size: int) -> Array:
        """One row for each access."""
        if size < self.granule:
            parts = self.granule // size
            self.readers, self.writers = self.readers.repeat(parts), self.writers.repeat(parts)
            self.unsettled, self.granule = self.unsettled.repeat(parts), size
        cells = np.add.outer(places // self.granule, np.arange(size // self.granule))
        if (count := int(cells.max(initial=0)) + 1) > len(self.readers):
            self.readers, self.writers, self.unsettled = (
                _lengthened(x, 2 * count) for x in (self.readers, self.writers, self.unsettled)
            )
        return np.asarray(cells)


def _lengthened(marks: Array, count: int) -> Array:
    longer = np.zeros(count, marks.dtype)
    longer[: len(marks)] = marks
    return longer


class Races:
    """Each method takes flat lists of offsets, their places and subgroups, and gives a race."""

    def __init__(self, written: Collection[LiveBuffer]) -> None:
        # An argument that nobody writes has no race.
        self._written = written
        self._shadows: dict[LiveBuffer, _Shadow] = {}

    def watches(self, buffer: LiveBuffer) -> bool:
        return buffer.local or buffer in self._written

    def barrier(self, slm: bool = True, others: bool = True) -> None:
        self._shadows = {
            buffer: shadow
            for buffer, shadow in self._shadows.items()
            if not (slm if buffer.in_slm else others)
        }

    def load(
        self, buffer: LiveBuffer, offsets: Array, places: Array, size: int, subgroups: Array
    ) -> str | None:
        shadow = self._shadow(buffer, size)
        cells, own = shadow.cells(places, size), _bits(subgroups)
        np.bitwise_or.at(shadow.readers, cells.ravel(), own.repeat(cells.shape[1]))
        writers = shadow.writers[cells]
        if not writers.any():
            return None
        racing = ((writers & own) == 0) | shadow.unsettled[cells]
        others = np.where(racing, writers & ~own, _NOBODY)
        return _first(buffer, offsets, subgroups, others, "loads what subgroup {} stores")

    def store(
        self,
        buffer: LiveBuffer,
        offsets: Array,
        places: Array,
        size: int,
        subgroups: Array,
        changed: Array,
    ) -> str | None:
        shadow = self._shadow(buffer, size)
        cells, own = shadow.cells(places, size), _bits(subgroups)
        readers, earlier = shadow.readers[cells], shadow.writers[cells]
        changed = np.broadcast_to(changed[:, None], cells.shape)
        each = np.broadcast_to(own, cells.shape)
        # To store what was there at the barrier only relies on its staying, as a load does.
        idle = ~changed & (earlier == 0)
        np.bitwise_or.at(shadow.readers, cells[idle], each[idle])
        shadow.writers[cells[changed]] = 0
        np.bitwise_or.at(shadow.writers, cells[~idle], each[~idle])
        now = shadow.writers[cells]
        shadow.unsettled[cells[changed & (earlier != 0) & (now != own)]] = True
        loaded = np.where(changed, readers & ~own, _NOBODY)
        return _first(
            buffer, offsets, subgroups, loaded, "overwrites what subgroup {} loads"
        ) or _first(
            buffer, offsets, subgroups, earlier & ~now, "overwrites what subgroup {} stores"
        )

    def _shadow(self, buffer: LiveBuffer, size: int) -> _Shadow:
        if buffer not in self._shadows:
            self._shadows[buffer] = _Shadow(size)
        return self._shadows[buffer]


def _bits(subgroups: Array) -> Array:
    return _BITS.take(subgroups)[:, None]


def _first(
    buffer: LiveBuffer, offsets: Array, subgroups: Array, others: Array, deed: str
) -> str | None:
    if not others.any():
        return None
    access, part = np.argwhere(others)[0]
    other = int(others[access, part]).bit_length() - 1
    return (
        f"a race on {buffer.place(int(offsets[access]))}: subgroup {subgroups[access]} "
        f"{deed.format(other)}, with no barrier between"
    )

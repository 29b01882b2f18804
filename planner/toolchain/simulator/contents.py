"""What an argument holds before a run. Of a large one, only the pages that some run reaches."""

from __future__ import annotations

import numpy as np

from xeplan.planner.toolchain.errors import NotSimulated
from xeplan.planner.toolchain.simulator.elements import Array

# The most that is held of one buffer, and the most that an argument may span.
MOST_BYTES, _MOST_SPAN = 1 << 30, 128 << 30
# Up to this size, looking pages up would cost more than copying them all.
_WHOLE_BYTES = 16 << 20
_PAGE_BITS = 12
_PAGE = 1 << _PAGE_BITS


class Growing:
    """An array that is appended to in linear time."""

    def __init__(self, first: Array) -> None:
        self._room = self.items = first

    def extend(self, more: Array) -> None:
        start, end = len(self.items), len(self.items) + len(more)
        if end > len(self._room):
            self._room = np.empty(end + end // 2, self.items.dtype)
            self._room[:start] = self.items
        self._room[start:end] = more
        self.items = self._room[:end]


class Content:
    """`size` bytes that repeat `pattern`, padded so that they can be viewed as any type.

    Pages are held in the order in which they are first reached. A byte's *place* is its index in
    `octets`, and is the same for all runs that start from this content.
    """

    def __init__(self, name: str, size: int, pattern: Array) -> None:
        if size > _MOST_SPAN:
            raise NotSimulated(f"`{name}` spans more than {_MOST_SPAN >> 30} GiB")
        self._name, self._period, self._whole = name, len(pattern), size <= _WHOLE_BYTES
        self._octets = Growing(np.resize(pattern, size + 8 - size % 8 if self._whole else 0))
        if not self._whole:
            wrapped = np.resize(pattern, len(pattern) + _PAGE)
            self._windows = np.lib.stride_tricks.sliding_window_view(wrapped, _PAGE)
            # For each page, its number among those held, from 1 on; and the other way round.
            self._slots = np.zeros(size // _PAGE + 1, "i4")
            self._pages = Growing(np.zeros(0, "i8"))

    @property
    def octets(self) -> Array:
        return self._octets.items

    def places(self, offsets: Array) -> Array:
        """Where these bytes of the buffer are held. That may add to `octets`."""
        if self._whole:
            return offsets
        pages = offsets >> _PAGE_BITS
        slots = self._slots.take(pages)
        if not slots.all():
            self._fill(np.unique(pages[slots == 0]))
            slots = self._slots.take(pages)
        return np.asarray(offsets + ((slots - 1 - pages) << _PAGE_BITS))

    def _fill(self, pages: Array) -> None:
        count = len(self._pages.items)
        if (count + len(pages)) * _PAGE > MOST_BYTES:
            raise NotSimulated(f"it reaches more than {MOST_BYTES >> 30} GiB of `{self._name}`")
        self._slots[pages] = count + 1 + np.arange(len(pages))
        self._pages.extend(pages)
        self._octets.extend(self._windows[pages * _PAGE % self._period].ravel())

    def element_places(self, cells: Array, bits: int) -> Array:
        """`places`, counted in elements."""
        offsets = cells * bits // 8
        return np.asarray(cells + (self.places(offsets) - offsets) * 8 // bits)

    def cells(self, places: Array, bits: int) -> Array:
        """The elements of the buffer that are held at `places`."""
        if self._whole:
            return places
        slots, rest = np.divmod(places, 8 * _PAGE // bits)
        return np.asarray(self._pages.items[slots] * (8 * _PAGE // bits) + rest)

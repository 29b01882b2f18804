"""The memory of one run: loads and stores at byte addresses, and a record of what they did."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import prod
from operator import attrgetter

import numpy as np

from xeplan.planner.toolchain.errors import Fault, NotSimulated
from xeplan.planner.toolchain.ir import IrOp
from xeplan.planner.toolchain.simulator.buffers import LiveBuffer, row_major
from xeplan.planner.toolchain.simulator.contents import MOST_BYTES, Content, Growing
from xeplan.planner.toolchain.simulator.elements import RAW, Array, Dtype, bits_of
from xeplan.planner.toolchain.simulator.races import Races

# Addresses in SLM must fit 32 bits. The gaps keep a stray access from landing in a neighbour.
_SLM_START, _PRIVATE_START, _LOCAL_GAP = 1 << 20, 1 << 34, 1 << 18
_ARGUMENT_SPACING, _SLM_ARGUMENTS = 1 << 40, 1 << 30
_BASE = attrgetter("base")


def argument_base(position: int, in_slm: bool) -> int:
    if in_slm:
        return _SLM_ARGUMENTS + position * _SLM_START
    return (position + 1) * _ARGUMENT_SPACING


@dataclass
class Liberties:
    """The addresses at which a run did what has no defined result."""

    stray_loads: list[Array] = field(default_factory=list)
    stray_stores: list[Array] = field(default_factory=list)
    # One store put different values there.
    contested: list[Array] = field(default_factory=list)


class Memory:
    """Arguments are copied when first written, so many runs can start from the same `initial`.

    With `allowed`, the liberties of the reference, any other is a fault of this run.
    """

    def __init__(
        self,
        initial: Mapping[LiveBuffer, Content],
        allowed: Liberties | None = None,
        races: Races | None = None,
    ) -> None:
        self._initial = initial
        # Local buffers, and the arguments that have been written.
        self._own: dict[LiveBuffer, Growing] = {}
        self.written: set[LiveBuffer] = set()
        self.liberties, self.races = Liberties(), races
        self.straying: set[IrOp] = set()
        self.stores = 0
        # The first one. The run goes on, to see what becomes of the results.
        self.fault: str | None = None
        self._allowed = allowed
        self._buffers = sorted(initial, key=_BASE)
        self._tops = {True: _SLM_START, False: _PRIVATE_START}
        # For each argument and direction (is it a store), a digest of each access.
        self.footprints: dict[tuple[LiveBuffer, bool], set[tuple[int, ...]]] = defaultdict(set)

    def allocate(self, name: str, shape: tuple[int, ...], dtype: Dtype, in_slm: bool) -> LiveBuffer:
        size = -(-prod(shape) * bits_of(dtype) // 8)
        if size > MOST_BYTES:
            raise NotSimulated(f"{name} is larger than {MOST_BYTES >> 30} GiB")
        base = self._tops[in_slm]
        self._tops[in_slm] += (size // _LOCAL_GAP + 2) * _LOCAL_GAP
        buffer = LiveBuffer(name, base, size, dtype, shape, row_major(shape), 0, in_slm, local=True)
        insort(self._buffers, buffer, key=_BASE)
        self._own[buffer] = Growing(np.full(size + -size % 8, 0xFF, "u1"))  # NaN until written
        return buffer

    def octets(self, buffer: LiveBuffer) -> Array:
        """What it holds now, by place."""
        if buffer not in self._own:
            return self._initial[buffer].octets
        own = self._own[buffer]
        if not buffer.local:
            own.extend(self._initial[buffer].octets[len(own.items) :])
        return own.items

    def _places(self, buffer: LiveBuffer, offsets: Array) -> Array:
        return offsets if buffer.local else self._initial[buffer].places(offsets)

    def end_workgroup(self) -> None:
        self._own = {buffer: x for buffer, x in self._own.items() if not buffer.local}
        self._buffers = sorted(self._initial, key=_BASE)
        self._tops = {True: _SLM_START, False: _PRIVATE_START}
        if self.races:
            self.races.barrier()

    def trace(self, addresses: Array, is_store: bool) -> None:
        first = int(addresses.flat[0])
        # By address alone, as the access may lie outside the buffer.
        nearest = (first + _ARGUMENT_SPACING // 2) // _ARGUMENT_SPACING * _ARGUMENT_SPACING
        if buffer := self._holding(nearest):
            steps = addresses - first
            digest = first - nearest, int(steps.flat[-1]), int(steps.sum()), *steps.shape
            self.footprints[buffer, is_store].add(digest)

    def load(self, op: IrOp, addresses: Array, size: int, subgroups: Array | None) -> Array:
        """Unsigned integers of `size` bytes from a flat list. Outside all buffers they are 0."""
        loaded = np.zeros(len(addresses), RAW[size])
        for buffer, part, offsets in self._parts(op, addresses, size, is_store=False):
            places = self._places(buffer, offsets)
            loaded[part] = self.octets(buffer).view(RAW[size]).take(_cells(op, places, size))
            if self.races and subgroups is not None and self.races.watches(buffer):
                self._note(op, self.races.load(buffer, offsets, places, size, subgroups[part]))
        return loaded

    def store(self, op: IrOp, addresses: Array, values: Array, subgroups: Array | None) -> None:
        size = values.itemsize
        for buffer, part, offsets in self._parts(op, addresses, size, is_store=True):
            if not buffer.local:
                self.stores += 1
                if buffer not in self.written:
                    self.written.add(buffer)
                    self._own[buffer] = Growing(self.octets(buffer).copy())
            places = self._places(buffer, offsets)
            held, cells = self.octets(buffer).view(RAW[size]), _cells(op, places, size)
            new, old = values[part], held.take(cells)
            held[cells] = new
            if (lost := held.take(cells) != new).any():
                self._contest(op, buffer, offsets[lost], size)
            if self.races and subgroups is not None and self.races.watches(buffer):
                sure = self._not_allowed(addresses[part], size, "contested")
                owners, changed = subgroups[part][sure], (new != old)[sure]
                race = self.races.store(buffer, offsets[sure], places[sure], size, owners, changed)
                self._note(op, race)

    def rehearse_store(self, op: IrOp, addresses: Array, size: int) -> None:
        """Note where a store would go, and change nothing."""
        for buffer, _, _ in self._parts(op, addresses, size, is_store=True):
            self.stores += not buffer.local

    def _holding(self, address: int) -> LiveBuffer | None:
        at = bisect_right(self._buffers, address, key=_BASE)
        buffer = self._buffers[at - 1] if at else None
        return buffer if buffer and address < buffer.base + buffer.size else None

    def _parts(
        self, op: IrOp, addresses: Array, size: int, is_store: bool
    ) -> Iterator[tuple[LiveBuffer, Array | slice, Array]]:
        """Each buffer that is reached, with which of the addresses do, and their offsets."""
        if not len(addresses):
            return
        only = self._holding(int(addresses.min()))
        if only and only.in_slm and any(v.type.text == "!llvm.ptr<1>" for v in op.operands):
            raise Fault(f"{op.title} looks in global memory for {only.name}, which is in SLM")
        if only and int(addresses.max()) + size <= only.base + only.size:
            yield only, slice(None), addresses - only.base
            return
        stray = np.ones(len(addresses), bool)
        for buffer in self._buffers:
            offsets = addresses - buffer.base
            if (inside := (offsets >= 0) & (offsets <= buffer.size - size)).any():
                stray &= ~inside
                yield buffer, inside, offsets[inside]
        if stray.any():
            self._stray(op, addresses[stray], size, is_store)

    def _stray(self, op: IrOp, addresses: Array, size: int, is_store: bool) -> None:
        self.straying.add(op)
        kind = "stray_stores" if is_store else "stray_loads"
        if self._allowed is None:
            getattr(self.liberties, kind).append(_octets(addresses, size))
        elif not self.fault and len(new := addresses[self._not_allowed(addresses, size, kind)]):
            address = int(new[0])
            nearest = min(self._buffers, key=lambda buffer: abs(address - buffer.base))
            name = nearest.name if nearest.local else f"`{nearest.name}`"
            deed = "a store" if is_store else "a load"
            where = f"at byte {address - nearest.base:,} of {nearest.size:,}"
            self._note(op, f"{deed} outside {name}, {where}")

    def _contest(self, op: IrOp, buffer: LiveBuffer, offsets: Array, size: int) -> None:
        addresses = buffer.base + offsets
        if self._allowed is None:
            self.liberties.contested.append(_octets(addresses, size))
        elif len(new := offsets[self._not_allowed(addresses, size, "contested")]):
            place = buffer.place(int(new[0]))
            self._note(op, f"a race on {place}: threads store different values there at once")

    def _not_allowed(self, addresses: Array, size: int, kind: str) -> Array | slice:
        allowed = getattr(self._allowed, kind)
        if not allowed:
            return slice(None)
        if len(allowed) > 1:
            allowed[:] = [np.unique(np.concatenate(allowed))]
        known = np.isin(_octets(addresses, size), allowed[0])
        return np.logical_not(known.reshape(-1, size).all(1))

    def _note(self, op: IrOp, fault: str | None) -> None:
        if fault and not self.fault:
            self.fault = f"{fault} ({op.title})"


def _cells(op: IrOp, offsets: Array, size: int) -> Array:
    if np.bitwise_or.reduce(offsets) & (size - 1):
        raise Fault(f"{op.title} has an address that is not a multiple of its {size} bytes")
    return offsets >> (size.bit_length() - 1)


def _octets(addresses: Array, size: int) -> Array:
    """Every byte. Those near local buffers are all 0, as two runs place these differently."""
    octets = (addresses[:, None] + np.arange(size)).ravel()
    return np.where((octets >= 0) & (octets < _ARGUMENT_SPACING // 2), 0, octets)

"""All threads of one workgroup, in lockstep.

An op is a function of the machine, the op and its operands. It returns its result, a list of
results, or None.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from xeplan.models.chips import Chip
from xeplan.models.layout import LANES
from xeplan.planner.toolchain.errors import Fault, NotSimulated, TimeIsUp
from xeplan.planner.toolchain.ir import IrBlock, IrOp, IrValue
from xeplan.planner.toolchain.kernels import called_by
from xeplan.planner.toolchain.simulator.buffers import LiveView, both, per_thread
from xeplan.planner.toolchain.simulator.elements import (
    RAW,
    Array,
    Dtype,
    bits_of,
    compact,
    padded,
    unsigned,
)
from xeplan.planner.toolchain.simulator.memory import Memory
from xeplan.planner.toolchain.simulator.noise import Noise

Handler = Callable[..., Any]
Datum = Array | LiveView
Triple = tuple[int, ...]
_TERMINATORS = {
    *("scf.yield", "scf.condition", "affine.yield", "vector.yield", "gpu.return", "func.return")
}
# What numpy raises when an op has a form that its function here does not expect.
_SURPRISES = (ValueError, TypeError, LookupError, AttributeError, StopIteration, OverflowError)


class Code:
    """A kernel, ready to run. Raises NotSimulated if it has an op that `ops` lacks."""

    def __init__(self, function: IrOp, ops: Mapping[str, Handler]) -> None:
        self.function, self.ops = function, ops
        self.steps: dict[IrBlock, list[tuple[Handler | None, IrOp, list[IrValue]]]] = {}
        self.constants: dict[str, Array] = {}
        for each in called_by(function):
            self._prepare(each.regions[0])

    def _prepare(self, block: IrBlock) -> set[IrValue]:
        """Note after which op each value can be dropped. Returns the values from outside."""
        used: set[IrValue] = set()
        steps = []
        for op in reversed(block.ops):
            if op.name not in self.ops and op.name not in _TERMINATORS:
                raise NotSimulated(f"{op.title} is not modelled")
            needed = set(op.operands).union(*map(self._prepare, op.regions))
            last = [value for value in needed - used if value.block is block]
            used |= needed
            steps.append((self.ops.get(op.name), op, last))
        self.steps[block] = steps[::-1]
        return {value for value in used if value.block is not block}


@dataclass(frozen=True)
class Device:
    """What stays the same in all runs of a kernel."""

    chip: Chip
    block: Triple
    deadline: float

    @property
    def subgroups(self) -> int:
        return prod(self.block) // LANES


@dataclass
class Record:
    """What a run says about its inputs."""

    visited: set[IrBlock] = field(default_factory=set)
    # Accesses that reached nothing.
    missed: set[IrOp] = field(default_factory=set)
    # Accesses that left bounds which they promise to keep.
    broken: set[IrOp] = field(default_factory=set)
    # Block accesses at an address that the hardware does not take.
    misaligned: set[IrOp] = field(default_factory=set)


@dataclass(eq=False)
class Machine:
    code: Code
    device: Device
    memory: Memory
    record: Record
    grid: Triple
    workgroup: Triple
    # How many subgroups and lanes run the code each for itself: (1, 1) at workgroup level.
    agents: tuple[int, int]
    noise: Noise | None = None
    # Only see where accesses go: loops skip to their last trip, and stores change nothing.
    rehearsal: bool = False
    # Keep the footprints of accesses.
    traced: bool = False
    # The threads that run; None if all do.
    active: Array | None = None
    values: dict[IrValue, Any] = field(default_factory=dict)
    locals: dict[object, LiveView] = field(default_factory=dict)
    calls: set[IrOp] = field(default_factory=set)

    def run(self, block: IrBlock, arguments: Sequence[Datum]) -> list[Any]:
        """Run a block, and return the operands of its terminator."""
        if time.monotonic() > self.device.deadline:
            raise TimeIsUp("the simulation ran out of time")
        self.record.visited.add(block)
        values = self.values
        values.update(zip(block.arguments, arguments, strict=True))
        for handler, op, last in self.code.steps[block]:
            operands = [values[value] for value in op.operands]
            if handler is None:
                return operands
            try:
                out = handler(self, op, *operands)
            except _SURPRISES as error:
                raise NotSimulated(f"this form of {op.title} is not modelled ({error})") from error
            if isinstance(out, list):
                values.update(zip(op.results, out, strict=True))
            elif op.results:
                values[op.results[0]] = out
            for value in last:
                del values[value]
        return []

    def run_where(
        self, condition: Array, block: IrBlock, arguments: Sequence[Datum]
    ) -> list[Any] | None:
        """Run a block in the active threads that meet `condition`; None if there are none."""
        outer = self.active
        inner = condition if outer is None else condition & outer
        if not inner.any():
            return None
        self.active = None if inner.all() else compact(inner)
        results = self.run(block, arguments)
        self.active = outer
        return results

    def anywhere(self, condition: Array) -> bool:
        """Whether it holds in any active thread."""
        if self.active is not None:
            condition = condition & padded(self.active, condition.ndim)
        return bool(condition.any())

    def require_whole_subgroups(self, op: IrOp) -> None:
        if self.active is not None and self.active.shape[1] > 1:
            raise Fault(f"{op.title} needs a whole subgroup, and only some lanes reach it")

    def read(self, op: IrOp, view: LiveView, cells: Array, mask: Array | None = None) -> Array:
        """Elements, counted from the view's base. Those that are masked off read as zero."""
        addresses = _addresses(view, cells)
        loaded = self.load(op, addresses, view.dtype, mask)
        if bits_of(view.dtype) < 8:
            octets = loaded.view("u1")
            return np.asarray(np.where(cells % 2, octets >> 4, octets & 15).view(view.dtype))
        return loaded

    def write(
        self, op: IrOp, view: LiveView, cells: Array, values: Array, mask: Array | None = None
    ) -> None:
        addresses = _addresses(view, cells)
        if bits_of(view.dtype) >= 8:
            self.store(op, addresses, values, mask)
            return
        for half, kept in enumerate((0xF0, 0x0F)):
            here = both(mask, cells % 2 == half)
            old = self.load(op, addresses, RAW[1], here)
            self.store(op, addresses, old & kept | unsigned(values) << 4 * half, here)

    def load(self, op: IrOp, addresses: Array, dtype: Dtype, mask: Array | None = None) -> Array:
        shape, mask = self._extent(addresses, mask, False, ())
        flat, owners = _flat(addresses, shape, mask), self._owners(shape, mask)
        raw = self.memory.load(op, flat, dtype.itemsize, owners)
        if mask is None:
            return raw.view(dtype).reshape(shape)
        loaded = np.zeros(shape, raw.dtype)
        loaded[mask] = raw
        return loaded.view(dtype)

    def store(self, op: IrOp, addresses: Array, values: Array, mask: Array | None = None) -> None:
        shape, mask = self._extent(addresses, mask, True, values.shape)
        flat = _flat(addresses, shape, mask)
        if self.rehearsal:
            self.memory.rehearse_store(op, flat, values.itemsize)
        else:
            raw = _flat(values.view(RAW[values.itemsize]), shape, mask)
            self.memory.store(op, flat, raw, self._owners(shape, mask))

    def _extent(
        self, addresses: Array, mask: Array | None, is_store: bool, stored: tuple[int, ...]
    ) -> tuple[tuple[int, ...], Array | None]:
        """The shape of an access over all threads that differ in it, and its whole mask."""
        if self.traced:
            self.memory.trace(addresses, is_store)
        shape = addresses.shape
        for other in (stored, () if mask is None else mask.shape):
            if other and other != shape:
                shape = np.broadcast_shapes(shape, other)
        if self.memory.races:
            shape = (self.device.subgroups, *shape[1:])
        if self.active is not None:
            alike = tuple(axis for axis in (0, 1) if shape[axis] == 1)
            mask = both(mask, padded(np.any(self.active, alike, keepdims=True), len(shape)))
        if mask is None or mask.all():
            return shape, None
        return shape, np.broadcast_to(mask, shape)

    def _owners(self, shape: tuple[int, ...], mask: Array | None) -> Array | None:
        """The subgroup of each access, where races are looked for."""
        if not self.memory.races:
            return None
        owners = np.arange(shape[0], dtype="u1").repeat(prod(shape[1:]))
        return owners if mask is None else owners[mask.ravel()]


def _addresses(view: LiveView, cells: Array) -> Array:
    bits = bits_of(view.dtype)
    octets: Array = cells // 2 if bits < 8 else cells * (bits // 8)
    return np.asarray(per_thread(view.base, cells.ndim) + octets)


def _flat(array: Array, shape: tuple[int, ...], mask: Array | None) -> Array:
    if array.shape != shape:
        array = np.broadcast_to(array, shape)
    return array.ravel() if mask is None else array[mask]

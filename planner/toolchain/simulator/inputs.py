"""Arguments for a kernel: what its launch fixes, and random data for the rest."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from xeplan.planner.toolchain.errors import NotSimulated
from xeplan.planner.toolchain.flow import roles
from xeplan.planner.toolchain.ir import DYNAMIC, IrType, IrValue
from xeplan.planner.toolchain.kernels import CompiledKernel
from xeplan.planner.toolchain.simulator.buffers import LiveBuffer, LiveView
from xeplan.planner.toolchain.simulator.contents import Content
from xeplan.planner.toolchain.simulator.elements import (
    SCALE,
    Array,
    Dtype,
    bits_of,
    dtype_of,
    is_float,
    reinterpreted,
    uniform,
)
from xeplan.planner.toolchain.simulator.memory import argument_base
from xeplan.planner.toolchain.simulator.ops.affine import evaluate

# Longer buffers repeat their data. As this is prime, no shift by a tile or a row maps it to itself.
_PERIOD = 262_139
_MOST_DYNAMIC_ELEMENTS = 1 << 26
# Elements by which a run-time pitch or offset keeps every type aligned to 64 bytes.
_ALIGNED = 128
_BIT_OPS = ("arith.shr", "arith.andi", "vector.bitcast", "arith.bitcast")


@dataclass(frozen=True)
class IndexTable:
    """Multiples of `step` under `limit`, shuffled; or without a limit, rising by about `step`.

    A limit of 0 stands for the table's own length.
    """

    limit: int | None
    step: int = 1


@dataclass(frozen=True)
class CallChoice:
    """All that the file leaves open about a call."""

    # Each `?` in the shape of an argument.
    extent: int = 256
    # Elements of a pointer or of a `memref<?xT>`, where not `extent`.
    length: int | None = None
    # Integers that give sizes (by default `extent`), those that give offsets, and all others.
    size: int | None = None
    offset: int = 64
    flag: int = 200
    table: IndexTable = IndexTable(256)
    positive: bool = False
    # Added to each `?` extent. With it, run-time strides and offsets are not aligned either.
    ragged: int = 0
    # An argument that is passed the buffer of another.
    alias: tuple[int, int] | None = None


@dataclass
class Call:
    arguments: list[Array | LiveView] = field(default_factory=list)
    buffers: dict[int, LiveBuffer] = field(default_factory=dict)
    initial: dict[LiveBuffer, Content] = field(default_factory=dict)
    # What was invented, in words.
    invented: list[str] = field(default_factory=list)


class Inputs:
    def __init__(self, kernel: CompiledKernel) -> None:
        self.kernel, self.arguments = kernel, kernel.arguments
        self._roles = roles(kernel.function)
        self._packs_bits = any(
            op.name.startswith(_BIT_OPS) and op.operands[0].type.element != "i1"
            for op in kernel.function.regions[0].walk()
        )
        self._data: dict[int, tuple[object, Content]] = {}

    def open_points(self) -> set[str]:
        """The fields of `CallChoice` that make a difference to this kernel's addresses."""
        found = set()
        for value in self.arguments:
            type, launch = value.type, self.kernel.launch
            if self._is_table(value):
                found.add("table")
            if value in self._roles.pointers:
                found |= {"length", "extent"}
            elif type.kind == "memref":
                if DYNAMIC in type.shape and value.index not in launch.shapes:
                    found |= {"extent", "length"} if len(type.shape) == 1 else {"extent"}
                if "?" in type.text and value.index not in launch.shapes:
                    found.add("ragged")
            elif not is_float(dtype_of(type.element)) and value.index not in launch.integers:
                found.add(self._role(value))
        return found | {"extent", "ragged"} if "size" in found else found

    def call(self, choice: CallChoice) -> Call:
        call, aliases = Call(), dict(self.kernel.launch.aliases)
        if choice.alias:
            aliases[max(choice.alias)] = min(choice.alias)
        for value in self.arguments:
            name, at = self.kernel.name_of(value), value.index
            if value.type.kind != "memref" and value not in self._roles.pointers:
                call.arguments.append(self._scalar(value, choice, call))
                continue
            buffer = call.buffers[aliases[at]] if at in aliases else self._buffer(value, choice)
            call.buffers[at] = buffer
            if at in aliases:
                call.invented.append(f"`{buffer.name}` passed as `{name}` too")
            else:
                call.initial[buffer] = self._content(value, buffer, choice)
            if value in self._roles.pointers:
                call.arguments.append(uniform(buffer.base, dtype_of(value.type.element)))
                continue
            call.arguments.append(buffer.view)
            if "?" in value.type.text and at not in self.kernel.launch.shapes:
                call.invented.append(_described(name, value.type, buffer))
        return call

    def _is_table(self, value: IrValue) -> bool:
        element = self._roles.pointers.get(value, value.type.element)
        return value in self._roles.tables and not is_float(dtype_of(element))

    def _role(self, value: IrValue) -> str:
        if value.type.kind == "scalar" and value in self._roles.sizes:
            return "size"
        return "offset" if value in self._roles.offsets else "flag"

    def _scalar(self, value: IrValue, choice: CallChoice, call: Call) -> Array:
        type = value.type
        if type.kind not in ("scalar", "vector"):
            raise NotSimulated(f"an argument of type `{type.text}` is not modelled")
        dtype, random = dtype_of(type.element), np.random.default_rng(value.index)
        if type.kind == "vector":
            return self._random(random, type.size, dtype, choice).reshape(1, 1, *type.shape)
        if is_float(dtype):
            return uniform(0.75 - value.index % 16 / 64, dtype)
        number = self.kernel.launch.integers.get(value.index)
        if number is None:
            number = getattr(choice, self._role(value))
            number = choice.extent + choice.ragged if number is None else number
            call.invented.append(
                f"`{self.kernel.name_of(value)}` = {uniform(number).astype(dtype).item()}"
            )
        return uniform(number).astype(dtype)

    def _buffer(self, value: IrValue, choice: CallChoice) -> LiveBuffer:
        name, type = self.kernel.name_of(value), value.type
        base = argument_base(value.index, type.in_slm)
        shape: tuple[int, ...]
        if element := self._roles.pointers.get(value):
            shape = (max(choice.length or 0, 16 * choice.extent**2),)
            strides, offset = [1], 0
        else:
            shape = self.kernel.launch.shapes.get(value.index) or _shape(type.shape, choice)
            strides, offset = _layout(type, shape, choice)
        dtype = dtype_of(element or type.element)
        last = offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        size = -(-(last + 1) * bits_of(dtype) // 8) if all(shape) else 0
        return LiveBuffer(name, base, size, dtype, shape, tuple(strides), offset, type.in_slm)

    def _content(self, value: IrValue, buffer: LiveBuffer, choice: CallChoice) -> Content:
        """The last one of each argument is kept."""
        table = choice.table if self._is_table(value) else None
        key = buffer.size, table, choice.positive
        if self._data.get(value.index, (None,))[0] != key:
            random, size = np.random.default_rng(value.index), buffer.size + 8 - buffer.size % 8
            count = min(size * 8 // bits_of(buffer.dtype), 2 * _PERIOD)
            if table:
                wanted = min(max(buffer.size * 8 // bits_of(buffer.dtype), 1), count)
                elements = np.resize(_table(random, wanted, table), count).astype(buffer.dtype)
            else:
                elements = self._random(random, count, buffer.dtype, choice)
            raw = (
                elements.view("u1")
                if elements.dtype == bool
                else reinterpreted(elements, np.dtype("u1"))
            )
            self._data[value.index] = key, Content(buffer.name, buffer.size, raw)
        return self._data[value.index][1]

    def _random(self, random: Any, count: int, dtype: Dtype, choice: CallChoice) -> Array:
        if dtype == SCALE:
            numbers = np.exp2(random.integers(-2, 2, count))
        elif is_float(dtype):
            numbers = random.random(count, "f4")
            numbers = (15 * numbers + 1) / 16 if choice.positive else 2 * numbers - 1
            if bits_of(dtype) == 4:  # it has only five values from -1 to 1
                numbers *= 6
        elif dtype.kind == "b":
            numbers = random.integers(0, 2, count)
        elif dtype.itemsize == 1 or self._packs_bits:
            numbers = random.integers(-(2**63), 2**63, count)
        else:  # small enough to be converted or summed, and often zero, as a flag would be
            numbers = np.where(random.random(count) < 1 / 8, 0, random.integers(-256, 768, count))
        return np.asarray(numbers).astype(dtype)


def _table(random: Any, count: int, table: IndexTable) -> Array:
    if table.limit is None:
        return np.cumsum(np.insert(random.integers(1, 3, count - 1) * table.step, 0, 0))
    # As few repeats as can be, since a scatter through repeats has no defined result.
    kinds = (table.limit or count * table.step) // table.step
    return np.asarray(random.permutation(max(count, kinds))[:count] % kinds * table.step)


def _shape(written: tuple[int, ...], choice: CallChoice) -> tuple[int, ...]:
    if written == (DYNAMIC,) and choice.length:
        return (choice.length + choice.ragged,)
    shape = [choice.extent + choice.ragged if n == DYNAMIC else n for n in written]
    for axis in range(len(shape) - 2):  # batches, if all would not fit
        if written[axis] == DYNAMIC and prod(shape) > _MOST_DYNAMIC_ELEMENTS:
            shape[axis] = 4
    return tuple(shape)


def _layout(type: IrType, shape: tuple[int, ...], choice: CallChoice) -> tuple[list[int], int]:
    """Strides and offset. Those known only at run time leave gaps, to show if they are ignored."""
    if "affine_map" in type.text:
        points = np.vstack([np.zeros(len(shape), int), np.eye(len(shape), dtype=int)])
        try:
            [cells] = evaluate(type.text[:-1], list(points.T))
        except ValueError:
            raise NotSimulated(f"the layout of `{type.text}` is not modelled") from None
        offset, *ends = map(int, np.ravel(cells))
        return [end - offset for end in ends], offset
    strides, span = list(type.strides or [0] * len(shape)), 1
    for axis in reversed(range(len(shape))):
        if not type.strides:
            strides[axis] = span
        elif strides[axis] == DYNAMIC:
            static = (n * s for n, s in zip(shape, strides, strict=True) if s != DYNAMIC)
            inner = max([span, *static]) if 1 in strides else span
            if inner == 1:
                strides[axis] = 2 if choice.ragged % 2 else 1
            else:
                strides[axis] = inner + (choice.ragged or _ALIGNED + -inner % _ALIGNED)
        span = max(span, strides[axis] * shape[axis])
    offset = (choice.ragged or _ALIGNED) if type.offset == DYNAMIC else type.offset
    if min(offset, *strides, 0) < 0:
        raise NotSimulated(f"the layout of `{type.text}` is not modelled")
    return strides, offset


def _described(name: str, type: IrType, buffer: LiveBuffer) -> str:
    words = f"`{name}` of {'x'.join(map(str, buffer.shape))}"
    if DYNAMIC in (*type.strides, type.offset):
        words += f" with strides {list(buffer.strides)} and offset {buffer.offset}"
    return words

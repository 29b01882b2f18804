"""Hand a value to its users through SLM, in whatever layout they want.

%y = arith.addf %x, %z    =>    xegpu.store_matrix %x, %x_matrix[0, 0]
                                gpu.barrier
                                %x_exchanged = xegpu.load_matrix %x_matrix[0, 0]
                                %y = arith.addf %x_exchanged, %z

The compiler's own conversions each keep a buffer for the whole kernel. An exchange needs its buffer
only from the store to the loads, so all share one, with a barrier before it is used again. A value
that is larger goes in pieces: masked scatters and gathers, as no LLVM slices a workgroup's tile.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import prod

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.request import Setting
from xeplan.models.types import Type, vector
from xeplan.planner.analysis.control import Control
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.transforms.expansion import Expansion
from xeplan.planner.transforms.rewriter import Rewriter
from xeplan.planner.transforms.scratch import Matrix, allocate, describe, own_start, private_copies


@dataclass(frozen=True)
class Readers:
    """The operands that want one layout, each as its op's number in the kernel and its own."""

    operands: tuple[tuple[int, int], ...]
    # The dimension that their lanes lie along.
    lanes_along: int


@dataclass(frozen=True)
class Exchange:
    readers: tuple[Readers, ...]
    lanes_along: int
    reason: str


@dataclass(frozen=True)
class Exchanges:
    each: tuple[Exchange, ...]
    # The most SLM that their buffer may take.
    room: int


def with_exchanges(kernel: Kernel, setting: Setting, exchanges: Exchanges) -> Kernel:
    rewriter, control = Rewriter(kernel), Control(kernel, setting)
    values = {_value_of(kernel, exchange): exchange for exchange in exchanges.each}
    largest = max(value.type.size * _stored_type(value.type).bits // 8 for value in values)
    buffer = _Buffer(rewriter, private_copies(kernel, setting), largest, exchanges.room)
    for at, value in enumerate(value for value in kernel.values if value in values):
        exchange, origin = values[value], value.op or kernel.function
        ops = _After(rewriter, value, origin)
        # The results of a loop or branch are listed before its body, but come after it.
        if at or control.at(value).in_loop or (value.op and value.op.regions):
            ops.barrier()
        loaded = buffer.exchange(ops, _widened(ops, value), exchange)
        for readers, result in zip(exchange.readers, loaded, strict=True):
            result = _narrowed(ops, result, value.type)
            for number, operand in readers.operands:
                rewriter.set_operand(kernel.ops[number], operand, result)
        message = f"`{value.name}` is exchanged through SLM: {exchange.reason}"
        rewriter.note(origin, message, "exchange")
    return rewriter.finish()


def _value_of(kernel: Kernel, exchange: Exchange) -> Value:
    number, operand = exchange.readers[0].operands[0]
    return kernel.ops[number].operands[operand]


class _After(Expansion):
    """Ops that follow a value's definition, and are named after it."""

    def __init__(self, rewriter: Rewriter, value: Value, origin: Op) -> None:
        self.rewriter, self.op, self.stem = rewriter, origin, value
        self.cursor = rewriter.after_definition(value, origin)

    def value(self, text: str, suffix: str) -> Value:
        return self.cursor.value(text, self.stem, suffix)


def _stored_type(kind: Type) -> Type:
    if kind.element == "index":
        return replace(kind, element="i64")
    return replace(kind, element="i8") if kind.bits < 8 else kind


def _widened(ops: Expansion, value: Value) -> Value:
    name = "arith.index_cast" if value.type.element == "index" else "arith.extui"
    return ops.cast(name, value, _stored_type(value.type).element)


def _narrowed(ops: Expansion, value: Value, kind: Type) -> Value:
    name = "arith.index_cast" if kind.element == "index" else "arith.trunci"
    return ops.cast(name, value, kind.element)


class _Buffer:
    """Subgroups that work alone each have a part of their own, one of `copies`."""

    def __init__(self, rewriter: Rewriter, copies: int, largest: int, room: int) -> None:
        self.copies, self.part = copies, min(largest, room // copies // 8 * 8)
        self.memory = allocate(rewriter, rewriter.kernel.function, "exchange", copies * self.part)

    def exchange(self, ops: _After, value: Value, exchange: Exchange) -> list[Value]:
        """The value as each group of readers gets it."""
        if value.type.size * value.type.bits // 8 <= self.part:
            return self._whole(ops, value, len(exchange.readers))
        return self._in_pieces(ops, value, exchange)

    def _view(self, ops: _After, length: int, element: str, suffix: str) -> Value:
        """The start of the buffer, with `length` elements for each copy."""
        types = f"{type_text(self.memory.type)} to memref<{self.copies * length}x{element}, 3>"
        return ops.value(f"memref.view {self.memory}[{ops.cursor.index(0)}][] : {types}", suffix)

    def _whole(self, ops: _After, value: Value, loads: int) -> list[Value]:
        kind, size = value.type, value.type.size * value.type.bits // 8
        # A matrix must be as large as its memref.
        memory = self.memory if size == self.part else self._view(ops, size, "i8", "bytes")
        described = describe(ops.cursor, ops.stem, memory, kind, self.copies)
        matrix = Matrix(ops, described, kind.shape, self.copies)
        matrix.store(value)
        ops.barrier()
        return [matrix.load(kind.shape, suffix="exchanged") for _ in range(loads)]

    def _in_pieces(self, ops: _After, value: Value, exchange: Exchange) -> list[Value]:
        kind, length = value.type, self.part * 8 // value.type.bits
        memory, dims = self._view(ops, length, kind.element, "line"), list(range(len(kind.shape)))
        # The lanes of a scatter lie along its last dimension.
        alongs = (exchange.lanes_along, *(readers.lanes_along for readers in exchange.readers))
        first, *orders = ([*(d for d in dims if d != along), along] for along in alongs)
        places = [_places(ops, kind, order) for order in (first, *orders)]
        stored, gathered = ops.transpose(value, dims, first), list[Value]()
        for start in range(0, kind.size, length):
            if start:
                ops.barrier()
            operands, types, _ = self._piece(ops, memory, places[0], start, length)
            ops.cursor.op(f"xegpu.store {stored}, {operands} : {stored.type}, {types}")
            ops.barrier()
            for at, own in enumerate(places[1:]):
                operands, types, mask = self._piece(ops, memory, own, start, length)
                load = f"xegpu.load {operands} : {types} -> {vector(own.type.shape, kind.element)}"
                piece = ops.value(load, "piece")
                if start:
                    gathered[at] = ops.select(mask, piece, gathered[at])
                else:
                    gathered.append(piece)
        return [ops.transpose(x, order, dims) for x, order in zip(gathered, orders, strict=True)]

    def _piece(
        self, ops: Expansion, memory: Value, places: Value, start: int, length: int
    ) -> tuple[str, str, Value]:
        """The operands of an access to the elements from `start` on, their types, and its mask."""
        offsets = places
        if start:
            offsets = ops.apply("arith.subi", places, ops.constant(start, places.type))
        mask = ops.compare("ult", offsets, ops.constant(length, places.type))
        if self.copies > 1:
            own = ops.broadcast(own_start(ops, length), places.type.shape)
            offsets = ops.apply("arith.addi", offsets, own)
        types = f"{type_text(memory.type)}, {offsets.type}, {mask.type}"
        return f"{memory}[{offsets}], {mask}", types, mask


def _places(ops: Expansion, kind: Type, order: Sequence[int]) -> Value:
    """The row-major number of each element, with the dimensions in `order`."""
    extents, terms = {d: kind.shape[d] for d in order}, []
    for d in (d for d in order if extents[d] > 1):
        line, stride = ops.step(extents[d]), prod(kind.shape[d + 1 :])
        if stride > 1:
            line = ops.apply("arith.muli", line, ops.constant(stride, line.type))
        terms.append(ops.spread(line, [d], extents))
    return reduce(partial(ops.apply, "arith.addi"), terms)

"""The messages of lane code. Which lane gets which element follows Khronos' extensions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from xeplan.models.layout import LANES
from xeplan.planner.toolchain.errors import Fault
from xeplan.planner.toolchain.ir import IrOp, parse_type
from xeplan.planner.toolchain.messages import XEVM_TYPES
from xeplan.planner.toolchain.simulator.buffers import within
from xeplan.planner.toolchain.simulator.elements import (
    RAW,
    SCALE,
    Array,
    Dtype,
    bits_of,
    compact,
    dtype_of,
    narrowed,
    reinterpreted,
    reshaped,
    together,
    uniform,
)
from xeplan.planner.toolchain.simulator.machine import Handler, Machine
from xeplan.planner.toolchain.simulator.ops.control import nothing
from xeplan.planner.toolchain.simulator.ops.sums import multiplied, scaled
from xeplan.planner.toolchain.simulator.ops.surfaces import illegal_run, illegal_surface


def _to_lanes(tiles: Array) -> Array:
    """From a tile for each subgroup. Wide rows give lanes runs; narrow ones take turns."""
    split = tiles.reshape(len(tiles), -1, LANES, max(tiles.shape[-1] // LANES, 1))
    return split.swapaxes(1, 2).reshape(len(tiles), LANES, -1)


def _from_lanes(registers: Array, rows: int, columns: int) -> Array:
    if registers.shape[1] == 1:
        registers = registers.repeat(LANES, 1)
    split = registers.reshape(len(registers), LANES, -1, max(columns // LANES, 1))
    return split.swapaxes(1, 2).reshape(len(registers), 1, rows, columns)


def _as(registers: Array, dtype: Dtype) -> Array:
    registers = reshaped(registers, [-1])
    return registers if registers.dtype == dtype else reinterpreted(registers, dtype)


def _result(op: IrOp, registers: Array) -> Array:
    return reshaped(_as(registers, dtype_of(op.type.element)), op.type.shape)


def _shared(machine: Machine, op: IrOp, operands: Sequence[Array]) -> list[Array]:
    """The operands of a block message, which all lanes of a subgroup must agree on."""
    machine.require_whole_subgroups(op)
    for operand in operands:
        if operand.shape[1] > 1 and machine.anywhere(operand != operand[:, :1]):
            raise Fault(f"{op.title} has an address that differs between lanes")
    return [operand[:, :1].astype("i8") for operand in operands]


def _require_legal(op: IrOp, faults: Iterator[str]) -> None:
    if fault := next(faults, None):
        raise Fault(f"{op.title} is an illegal block message: its {fault}")


def _surface(machine: Machine, op: IrOp, *operands: Array) -> list[Array]:
    base, width, height, pitch, x, y = _shared(machine, op, operands)
    column = x * op.integer("elem_size_in_bits") // 8
    _require_legal(op, illegal_surface(machine, base, width, height, pitch, column))
    return [base, width, height, pitch, column, y]


def _block(
    machine: Machine, op: IrOp, operands: Sequence[Array], columns: int
) -> tuple[Array, Array | None]:
    base, width, height, pitch, column, y = _surface(machine, op, *operands)
    rows = y[..., None, None] + np.arange(op.integer("tile_height"))[:, None]
    octets = column[..., None, None] + np.arange(columns) * op.integer("elem_size_in_bits") // 8
    starts = base[..., None, None] + rows * pitch[..., None, None]
    return starts + octets, within([rows, octets], [height, width])


def _load_block(machine: Machine, op: IrOp, *operands: Array) -> Array:
    width, count = op.integer("tile_width"), op.integer("v_blocks")
    addresses, mask = _block(machine, op, operands, width * count)
    loaded = machine.load(op, addresses, RAW[op.integer("elem_size_in_bits") // 8], mask)
    blocks = loaded.reshape(len(loaded), -1, count, width).swapaxes(1, 2)
    # A transformed load packs rows into words, which leaves each lane's bytes in the same order.
    return _result(op, _to_lanes(blocks.swapaxes(2, 3) if op.flag("transpose") else blocks))


def _store_block(machine: Machine, op: IrOp, *operands: Array) -> None:
    addresses, mask = _block(machine, op, operands[:6], op.integer("tile_width"))
    registers = _as(operands[6], RAW[op.integer("elem_size_in_bits") // 8])
    machine.store(op, addresses, _from_lanes(registers, *addresses.shape[2:]), mask)


def _prefetch_block(machine: Machine, op: IrOp, *operands: Array) -> None:
    _surface(machine, op, *operands)


def _run(machine: Machine, op: IrOp, pointer: Array, count: int, size: int) -> Array:
    """In a 1-D block, the lanes take elements in turn."""
    [start] = _shared(machine, op, [pointer])
    _require_legal(op, illegal_run(machine, start, is_store=not op.results))
    return start[..., None] + np.arange(count * LANES).reshape(count, LANES).T * size


def _load_run(machine: Machine, op: IrOp, pointer: Array) -> Array:
    dtype = dtype_of(op.type.element)
    addresses = _run(machine, op, pointer, op.type.size, dtype.itemsize)
    return reshaped(machine.load(op, addresses, dtype), op.type.shape)


def _store_run(machine: Machine, op: IrOp, pointer: Array, value: Array) -> None:
    value = reshaped(value, [-1])
    machine.store(op, _run(machine, op, pointer, value.shape[2], value.itemsize), value)


def _load(machine: Machine, op: IrOp, pointer: Array) -> Array:
    bits = bits_of(dtype := dtype_of(op.type.element))
    addresses = compact(pointer)[..., None] + np.arange(0, op.type.size * bits // 8, dtype.itemsize)
    return _result(op, machine.load(op, addresses, RAW[1] if bits < 8 else dtype))


def _store(machine: Machine, op: IrOp, value: Array, pointer: Array) -> None:
    value = _as(value, RAW[1] if bits_of(value.dtype) < 8 else value.dtype)
    machine.store(op, pointer[..., None] + np.arange(value.shape[2]) * value.itemsize, value)


def _element_pointer(machine: Machine, op: IrOp, pointer: Array, *dynamic: Array) -> Any:
    [index] = dynamic or op.ints("rawConstantIndices")
    if len(op.ints("rawConstantIndices")) > 1:
        raise ValueError("it has several indices")
    type = parse_type(op.attributes["elem_type"])
    return pointer + np.asarray(index, "i8") * (type.size * dtype_of(type.element).itemsize)


def _named(name: str) -> Dtype:
    return dtype_of(XEVM_TYPES.get(name, name))


def _product(machine: Machine, op: IrOp, a: Array, b: Array, *more: Array) -> Array:
    machine.require_whole_subgroups(op)
    shape, types = op.fields("shape"), op.fields("types")
    m, n, k = int(shape["m"]), int(shape["n"]), int(shape["k"])
    a, b, dtype = _as(a, _named(types["a"])), _as(b, _named(types["b"])), _named(types["d"])
    if (a.shape[2] * LANES, b.shape[2] * LANES) != (m * k, k * n):
        raise Fault(f"{op.title} has operands that do not fill its shape")
    a, b = _from_lanes(a, m, k), _from_lanes(b, k, n)
    if op.name == "xevm.mma_mx":
        # Lane i has the scales of row i of A, and of column i of B.
        of_a, of_b, _ = together(_as(more[0], SCALE), _as(more[1], SCALE), uniform(0).repeat(n, 1))
        a, b = scaled(a, b, of_a[:, None, :m], of_b[:, None].swapaxes(2, 3))
        more = more[2:]
    total = uniform(0, dtype, (m, n))
    if more:
        total = narrowed(_from_lanes(_as(more[0], _named(types["c"])), m, n), dtype)
    return _result(op, _to_lanes(multiplied(machine, a, b, total, k)))


def _converted(machine: Machine, op: IrOp, value: Array) -> Array:
    source, target = _named(op.word("src_etype")), _named(op.word("dst_etype"))
    return _result(op, narrowed(_as(value, source), target))


def _dealt_again(machine: Machine, op: IrOp, value: Array) -> Array:
    """The subgroup's bits, component by component, cut anew into the result's elements."""
    machine.require_whole_subgroups(op)
    value = reshaped(value, [-1])
    stream = reshaped(_from_lanes(value, value.shape[2], LANES), [-1])
    dealt = reshaped(_as(stream, dtype_of(op.type.element)), (-1, LANES))
    return reshaped(_to_lanes(dealt), op.type.shape)


OPS: dict[str, Handler] = {
    "xevm.blockload2d": _load_block,
    "xevm.blockstore2d": _store_block,
    "xevm.blockprefetch2d": _prefetch_block,
    "xevm.prefetch": nothing,
    "xevm.blockload": _load_run,
    "xevm.blockstore": _store_run,
    "xevm.mma": _product,
    "xevm.mma_mx": _product,
    "xevm.extf": _converted,
    "xevm.truncf": _converted,
    "xevm.bitcast_shuffle": _dealt_again,
    "llvm.load": _load,
    "llvm.store": _store,
    "llvm.getelementptr": _element_pointer,
}

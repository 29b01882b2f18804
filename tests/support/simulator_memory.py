"""Memory accesses and matrix products: XeGPU's on whole tiles, XeVM's on lanes."""

import math
import re

import numpy as np

from tests.support.simulator_machine import LANES, Buffer, per_thread, row_major


def _global(machine, op):
    name = re.search(r"name = (@\w+)", op.text)[1]
    if name not in machine.globals:
        machine.globals[name] = machine.allocate(op.shape, op.dtype)
    return machine.globals[name]


def _metadata(machine, op, buffer):
    numbers = (0, *buffer.shape, *buffer.strides)
    return [buffer, *(machine.splat(number, (), "i8") for number in numbers)]


def _tensor_desc(machine, op, source, *dynamic):
    if isinstance(source, Buffer):
        return source
    dynamic = (int(value[0]) for value in dynamic)
    shape, strides = op.mixed("const_shape", dynamic), op.mixed("const_strides", dynamic)
    return Buffer(source, tuple(shape), tuple(strides), op.dtype)


def _mem_desc(machine, op, source):
    return Buffer(
        source.address, op.shape, tuple(op.ints("stride")) or row_major(op.shape), op.dtype
    )


def _tile(machine, buffer, corner, shape):
    """The addresses of each thread's tile, and which of them are in bounds."""
    full = (1,) * (len(corner) - len(shape)) + shape
    rank = len(full) + 1
    addresses = machine.splat(per_thread(buffer.address, rank), full, "i8")
    inside = per_thread(machine.active, rank)
    axes = zip(corner, np.indices(full, sparse=True), buffer.shape, buffer.strides, strict=True)
    for start, index, extent, stride in axes:
        at = per_thread(start, rank) + index
        addresses = addresses + at * stride * buffer.dtype.itemsize
        inside = inside & (at >= 0) & (at < extent)
    return addresses, inside


def _read(machine, op, buffer, corner, shape):
    addresses, inside = _tile(machine, buffer, corner, shape)
    return machine.load(addresses, op.dtype, inside).reshape(-1, *shape)


def _write(machine, value, buffer, corner):
    addresses, inside = _tile(machine, buffer, corner, value.shape[1:])
    machine.store(addresses, value, inside)


def _load_tile(machine, op, buffer, *offsets):
    corner = op.mixed("const_offsets", offsets)
    if len(op.shape) <= len(corner):
        return _read(machine, op, buffer, corner, op.shape)
    blocks, rows, columns = op.shape  # array_length: the blocks lie side by side in memory
    wide = _read(machine, op, buffer, corner, (rows, blocks * columns))
    return np.stack(np.split(wide, blocks, axis=2), axis=1)


def _store_tile(machine, op, value, buffer, *offsets):
    _write(machine, value, buffer, op.mixed("const_offsets", offsets))


def _scattered(machine, base, offsets, mask, like):
    """Addresses and mask for `like`, whose last axis is the chunk if offsets lack it."""
    start = per_thread(base.address if isinstance(base, Buffer) else base, like.ndim)
    chunk = np.arange(like.shape[-1]) if like.ndim > offsets.ndim else 0
    addresses = start + (per_thread(offsets, like.ndim) + chunk) * like.itemsize
    return addresses, per_thread(mask, like.ndim) & per_thread(machine.active, like.ndim)


def _gather(machine, op, base, offsets, mask):
    like = machine.splat(0, op.shape, op.dtype)
    addresses, mask = _scattered(machine, base, offsets, mask, like)
    return machine.load(addresses, op.dtype, mask)


def _scatter(machine, op, value, base, offsets, mask):
    addresses, mask = _scattered(machine, base, offsets, mask, value)
    machine.store(addresses, value, mask)


def _cells(machine, op, pointer, count, dtype):
    """A lane's elements are adjacent, except in a 1-D block, where the lanes interleave."""
    cells = np.arange(count)
    if op.name.startswith("xevm"):
        cells = cells * LANES + machine.lane_id[:, None]
    return pointer[:, None] + cells * dtype.itemsize


def _load_pointer(machine, op, pointer):
    addresses = _cells(machine, op, pointer, math.prod(op.shape), op.dtype)
    return machine.load(addresses, op.dtype, machine.active[:, None]).reshape(-1, *op.shape)


def _store_pointer(machine, op, pointer, value):
    addresses = _cells(machine, op, pointer, value[0].size, value.dtype)
    machine.store(addresses, value, machine.active[:, None])


def _to_lanes(tiles):
    """(subgroups, rows, columns) -> (threads, elements). Narrow rows share the lanes in turn."""
    split = tiles.reshape(len(tiles), -1, LANES, max(tiles.shape[2] // LANES, 1))
    return split.transpose(0, 2, 1, 3).reshape(len(tiles) * LANES, -1)


def _from_lanes(registers, rows, columns):
    split = registers.reshape(len(registers) // LANES, LANES, -1, max(columns // LANES, 1))
    return split.transpose(0, 2, 1, 3).reshape(-1, rows, columns)


def _block(machine, op, surface, number):
    """Addresses, bounds mask and raw type of one block of a 2-D message, per subgroup."""
    base, width, height, pitch, x, y = (v[::LANES, None, None].astype("i8") for v in surface)
    size, columns = int(op.word("elem_size_in_bits")) // 8, int(op.word("tile_width"))
    row = y + np.arange(int(op.word("tile_height")))[:, None]
    byte = (x + number * columns + np.arange(columns)) * size
    inside = (row >= 0) & (row < height) & (byte >= 0) & (byte < width)
    active = machine.active[::LANES, None, None]
    return base + row * pitch + byte, inside & active, np.dtype(f"u{size}")


def _load_block(machine, op, *surface):
    parts = []
    for number in range(int(op.word("v_blocks"))):
        addresses, inside, raw = _block(machine, op, surface, number)
        tiles = machine.load(addresses, raw, inside)
        parts.append(_to_lanes(tiles.mT if op.word("transpose") == "true" else tiles))
    return np.ascontiguousarray(np.concatenate(parts, 1)).view(op.dtype).reshape(-1, *op.shape)


def _store_block(machine, op, *operands):
    addresses, inside, raw = _block(machine, op, operands[:6], 0)
    registers = np.ascontiguousarray(operands[6]).view(raw)
    machine.store(addresses, _from_lanes(registers, *addresses.shape[1:]), inside)


def _product(a, b):
    exact = "f8" if a.dtype.kind == "f" else "i8"
    return a.astype(exact) @ b.astype(exact)


def _mma(machine, op, a, b, accumulator=0):
    m, n, k = (int(op.word(extent)) for extent in "mnk")
    product = _product(_from_lanes(a, m, k), _from_lanes(b, k, n))
    return (_to_lanes(product) + accumulator).astype(op.dtype)


_PREFETCHES = ("xegpu.prefetch_nd", "xegpu.prefetch", "xevm.blockprefetch2d", "xevm.prefetch")
OPS = {
    "memref.alloc": lambda machine, op: machine.allocate(op.shape, op.dtype),
    "memref.alloca": lambda machine, op: machine.allocate(op.shape, op.dtype),
    "memref.get_global": _global,
    "memref.cast": lambda machine, op, buffer: buffer,
    "memref.dim": lambda machine, op, buffer, axis: np.array(buffer.shape)[axis],
    "memref.extract_strided_metadata": _metadata,
    "memref.extract_aligned_pointer_as_index": lambda machine, op, buffer: machine.splat(
        buffer.address, (), op.dtype
    ),
    "memref.load": lambda machine, op, buffer, *at: _read(machine, op, buffer, at, ()),
    "memref.store": lambda machine, op, value, buffer, *at: _write(machine, value, buffer, at),
    "xegpu.create_nd_tdesc": _tensor_desc,
    "xegpu.create_mem_desc": _mem_desc,
    "xegpu.load_nd": _load_tile,
    "xegpu.load_matrix": _load_tile,
    "xegpu.store_nd": _store_tile,
    "xegpu.store_matrix": _store_tile,
    "xegpu.load": _gather,
    "xegpu.store": _scatter,
    "xegpu.dpas": lambda machine, op, a, b, c=0: (_product(a, b) + c).astype(op.dtype),
    "llvm.load": _load_pointer,
    "llvm.store": lambda machine, op, value, pointer: _store_pointer(machine, op, pointer, value),
    "xevm.blockload": _load_pointer,
    "xevm.blockstore": _store_pointer,
    "xevm.blockload2d": _load_block,
    "xevm.blockstore2d": _store_block,
    "xevm.mma": _mma,
} | dict.fromkeys(_PREFETCHES, lambda machine, op, *operands: None)

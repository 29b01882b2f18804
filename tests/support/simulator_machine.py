"""Threads in lockstep over one flat memory.

A thread is a lane, a subgroup or the whole workgroup, after the level of the code. Every value is
an array with a leading thread axis. An op is a function (machine, op, *operands) that returns its
result, a list of results, or None.
"""

import math
from typing import NamedTuple

import numpy as np

LANES = 16
_PAGE = 4096
_TERMINATORS = ("scf.yield", "scf.condition", "gpu.return")


class Buffer(NamedTuple):
    """A memref or a descriptor of one. Strides count elements."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype


def row_major(shape):
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def per_thread(value, rank):
    """Pad a thread's scalar with unit axes, so that it broadcasts against `rank` axes."""
    value = np.asarray(value)
    return value.reshape(value.shape + (1,) * (rank - value.ndim))


class Machine:
    def __init__(self, ops, subgroups, lanes, block_size):
        self.threads = subgroups * lanes
        self.subgroup_id, self.lane_id = np.divmod(np.arange(self.threads), lanes)
        self.block_size = block_size
        self.active = np.ones(self.threads, bool)
        self.globals = {}
        self._ops = ops
        self._values = {}
        self._memory = np.zeros(1 << 28, "u1")  # pages that are never touched cost nothing
        self._top = _PAGE

    def run(self, block, arguments):
        """Run a block; return the operands of its terminator."""
        self._values.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops:
            operands = [self._values[name] for name in op.operands]
            if op.name in _TERMINATORS:
                return operands
            if op.name not in self._ops:
                raise NotImplementedError(f"the simulator has no {op.name}")
            out = self._ops[op.name](self, op, *operands)
            if op.results:
                results = out if isinstance(out, list) else [out]
                self._values.update(zip(op.results, results, strict=True))
        return []

    def run_where(self, condition, block, arguments):
        """Run a block in the active threads that meet `condition`; None if there are none."""
        outer, self.active = self.active, self.active & condition
        results = self.run(block, arguments) if self.active.any() else None
        self.active = outer
        return results

    def splat(self, value, shape, dtype):
        return np.broadcast_to(np.asarray(value, dtype), (self.threads, *shape))

    def allocate(self, shape, dtype):
        buffer = Buffer(self._top, shape, row_major(shape), dtype)
        self._top += (math.prod(shape) * dtype.itemsize // _PAGE + 2) * _PAGE
        return buffer

    def view(self, buffer):
        cells = self._memory[buffer.address :].view(buffer.dtype)
        return cells[: math.prod(buffer.shape)].reshape(buffer.shape)

    def load(self, addresses, dtype, mask):
        """Masked elements read as zero."""
        cells = self._memory.view(dtype)[np.where(mask, addresses, 0) // dtype.itemsize]
        return np.where(mask, cells, dtype.type(0))

    def store(self, addresses, values, mask):
        mask = np.broadcast_to(mask, addresses.shape)
        cells = self._memory.view(values.dtype)
        cells[addresses[mask] // values.itemsize] = values.reshape(addresses.shape)[mask]

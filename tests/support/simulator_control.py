"""Control flow, ids and shuffles. Threads may diverge: each keeps its own results."""

import math

import numpy as np

from tests.support.simulator_machine import LANES, per_thread

_MAX_TRIPS = 100_000


def _merge(condition, taken, other):
    if taken is None or other is None:
        return taken or other
    return [
        a if a is b or condition.all() else np.where(per_thread(condition, a.ndim), a, b)
        for a, b in zip(taken, other, strict=True)
    ]


def _for(machine, op, index, stop, step, *carried):
    carried = list(carried)
    while (machine.active & (running := index < stop)).any():
        results = machine.run_where(running, op.regions[0], [index, *carried])
        carried, index = _merge(running, results, carried), index + step
    return carried


def _while(machine, op, *carried):
    running, results = machine.active, None
    for _ in range(_MAX_TRIPS):
        again, *passed = machine.run_where(running, op.regions[0], carried)
        results = _merge(running, passed, results)
        running = running & again
        if not running.any():
            return results
        carried = machine.run_where(running, op.regions[1], results)
    raise ValueError("an scf.while does not end")


def _if(machine, op, condition):
    taken = machine.run_where(condition, op.regions[0], [])
    return _merge(condition, taken, machine.run_where(~condition, op.regions[1], []))


def _axis(op):
    return "xyz".index(op.word("dimension"))


def _thread_id(machine, op):
    linear = machine.subgroup_id * LANES + machine.lane_id
    return np.unravel_index(linear, machine.block_size, order="F")[_axis(op)]


def _uniform(value):
    return lambda machine, op: machine.splat(value(machine, op), (), op.dtype)


def _shuffle(machine, op, value, offset, width):
    lane = machine.lane_id
    sources = {"xor": lane ^ offset, "idx": offset, "up": lane - offset, "down": lane + offset}
    source = sources[op.word("mode")]
    valid = (source >= 0) & (source < width)
    return [value[machine.subgroup_id * LANES + np.where(valid, source, lane)], valid]


OPS = {
    "scf.for": _for,
    "scf.while": _while,
    "scf.if": _if,
    "gpu.lane_id": lambda machine, op: machine.lane_id,
    "gpu.subgroup_id": lambda machine, op: machine.subgroup_id,
    "gpu.thread_id": _thread_id,
    "gpu.global_id": lambda machine, op: machine.block_size[_axis(op)] + _thread_id(machine, op),
    # The workgroup is (1, 1, 1), so that a lost offset shows.
    "gpu.block_id": _uniform(lambda machine, op: 1),
    "gpu.grid_dim": _uniform(lambda machine, op: 2),
    "gpu.block_dim": _uniform(lambda machine, op: machine.block_size[_axis(op)]),
    "gpu.num_subgroups": _uniform(lambda machine, op: math.prod(machine.block_size) // LANES),
    "gpu.subgroup_size": _uniform(lambda machine, op: LANES),
    "gpu.shuffle": _shuffle,
} | dict.fromkeys(("gpu.barrier", "xegpu.fence", "xevm.memfence"), lambda machine, op: None)

"""Loops, branches, ids and barriers. Threads may diverge: each keeps its own results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xeplan.models.layout import LANES
from xeplan.planner.toolchain.errors import Fault, NotSimulated
from xeplan.planner.toolchain.ir import IrOp
from xeplan.planner.toolchain.simulator.buffers import Index, LiveView, per_thread
from xeplan.planner.toolchain.simulator.elements import (
    Array,
    padded,
    poison,
    together,
    uniform,
    unsigned,
)
from xeplan.planner.toolchain.simulator.machine import Datum, Handler, Machine

_LANE_IDS = np.arange(LANES)[None]
_TRUE = uniform(True, "?")
_DONORS: dict[str, Callable[[Array, Array], Any]] = {
    "xor": np.bitwise_xor,
    "idx": lambda lane, offset: np.broadcast_to(offset, (len(offset), LANES)),
    "up": np.subtract,
    "down": np.add,
}


def select(condition: Array, a: Any, b: Any) -> Any:
    if a is b or condition.all():
        return a
    if not isinstance(a, LiveView):
        return np.where(padded(condition, a.ndim), a, b)

    def pick(first: Sequence[Index], second: Sequence[Index]) -> list[Index]:
        pairs = zip(first, second, strict=True)
        return [np.where(condition, per_thread(x), per_thread(y)) for x, y in pairs]

    base, offset = pick((a.base, a.offset), (b.base, b.offset))
    shape, strides = pick(a.shape, b.shape), pick(a.strides, b.strides)
    return LiveView(base, offset, shape, strides, a.dtype, pick(a.corner, b.corner))


def _merged(condition: Array, taken: list[Any] | None, other: list[Any] | None) -> list[Any]:
    if taken is None or other is None:
        return taken or other or []
    return [select(condition, a, b) for a, b in zip(taken, other, strict=True)]


def loop(
    machine: Machine, op: IrOp, index: Array, stop: Array, step: Array, *initial: Datum
) -> list[Any]:
    if machine.anywhere(step <= 0):
        raise Fault(f"{op.title} has a step that is not positive")
    carried = list(initial)
    reading = unsigned if op.flag("unsignedCmp") else np.asarray
    while machine.anywhere(running := reading(index) < reading(stop)):
        results = machine.run_where(running, op.regions[0], [index, *carried])
        carried, index = _merged(running, results, carried), index + step
        if machine.rehearsal:
            index = index + np.maximum((stop - index - 1) // step, 0) * step
    return carried


def _while(machine: Machine, op: IrOp, *initial: Datum) -> list[Any]:
    running, results = _TRUE, None
    carried: list[Any] | None = list(initial)
    while carried is not None:
        again, *passed = machine.run_where(running, op.regions[0], carried) or []
        results = _merged(running, passed, results)
        running = running & again
        carried = machine.run_where(running, op.regions[1], results)
    return results or []


def _if(machine: Machine, op: IrOp, condition: Array) -> list[Any]:
    taken = machine.run_where(condition, op.regions[0], [])
    return _merged(condition, taken, machine.run_where(~condition, op.regions[1], []))


def _switch(machine: Machine, op: IrOp, index: Array) -> list[Any]:
    cases = op.ints("cases")
    results = machine.run_where(~np.isin(index, cases), op.regions[0], [])
    for case, region in zip(cases, op.regions[1:], strict=True):
        taken = machine.run_where(index == case, region, [])
        if taken is not None:
            results = _merged(index == case, taken, results)
    return results or []


def _call(machine: Machine, op: IrOp, *arguments: Datum) -> list[Any]:
    callee = op.lookup("callee")
    if not callee or not callee.regions[0].ops:
        raise NotSimulated(f"{op.title} calls a function that the file does not define")
    if callee in machine.calls:
        raise NotSimulated(f"{op.title} is recursive")
    machine.calls.add(callee)
    results = machine.run(callee.regions[0], arguments)
    machine.calls.remove(callee)
    return results


def _barrier(machine: Machine, op: IrOp) -> None:
    if "subgroup" in op.attributes.get("scope", ""):
        return
    if machine.active is not None:
        raise Fault(f"{op.title} is reached by only some threads of the workgroup")
    if machine.memory.races:
        fenced = op.attributes.get("address_spaces", "workgroup global")
        machine.memory.races.barrier(slm="workgroup" in fenced, others="global" in fenced)


def _axis(op: IrOp) -> int:
    return "xyz".index(op.word("dimension"))


def _subgroup_id(machine: Machine, op: IrOp) -> Array:
    return np.arange(machine.device.subgroups)[:, None]


def _thread_id(machine: Machine, op: IrOp) -> Array:
    linear = _subgroup_id(machine, op) * LANES + _LANE_IDS
    return np.asarray(np.unravel_index(linear, machine.device.block, order="F")[_axis(op)])


def _global_id(machine: Machine, op: IrOp) -> Any:
    axis = _axis(op)
    return machine.workgroup[axis] * machine.device.block[axis] + _thread_id(machine, op)


def _along(sizes: Callable[[Machine], Sequence[int]]) -> Handler:
    return lambda machine, op: uniform(sizes(machine)[_axis(op)])


def _shuffle(machine: Machine, op: IrOp, value: Array, offset: Array, width: Array) -> list[Array]:
    """It becomes `sub_group_shuffle`, which takes no width."""
    donor = _DONORS[op.word("mode")](_LANE_IDS, offset)
    valid = (donor >= 0) & (donor < LANES)
    if machine.active is not None:
        running, among = together(machine.active, donor % LANES)
        valid = valid & np.take_along_axis(running, among, 1)
    if len(donor) == 1:
        moved = value.take(donor[0] % value.shape[1], 1)
    else:
        value, donor = together(value, donor)
        moved = np.take_along_axis(value, padded(donor % LANES, value.ndim), 1)
    return [select(valid, moved, poison(value.dtype, value.shape[2:])), valid]


def nothing(machine: Machine, op: IrOp, *operands: Datum) -> None:
    """For an op that changes no value, such as a hint."""


OPS: dict[str, Handler] = {
    "scf.for": loop,
    "scf.while": _while,
    "scf.if": _if,
    "scf.index_switch": _switch,
    "func.call": _call,
    "arith.select": lambda machine, op, condition, a, b: select(condition, a, b),
    "gpu.barrier": _barrier,
    "gpu.lane_id": lambda machine, op: _LANE_IDS,
    "gpu.subgroup_id": _subgroup_id,
    "gpu.thread_id": _thread_id,
    "gpu.global_id": _global_id,
    "gpu.block_id": _along(lambda machine: machine.workgroup),
    "gpu.grid_dim": _along(lambda machine: machine.grid),
    "gpu.block_dim": _along(lambda machine: machine.device.block),
    "gpu.num_subgroups": lambda machine, op: uniform(machine.device.subgroups),
    "gpu.subgroup_size": lambda machine, op: uniform(LANES),
    "gpu.shuffle": _shuffle,
    **dict.fromkeys(("xegpu.fence", "xevm.memfence", "gpu.printf", "vector.print"), nothing),
}

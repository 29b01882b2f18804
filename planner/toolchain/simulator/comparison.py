"""Whether lowered code computes what its kernel does.

Nearly every element agrees to the last bit or so. For those that do not, the reference runs again
with each sum shaken by what another order of its terms could change. That measures, element by
element, what is rounding: no fixed tolerance fits all kernels.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from xeplan.models.chips import Chip
from xeplan.models.layout import LANES
from xeplan.models.request import Level
from xeplan.planner.toolchain.errors import Fault, NotSimulated
from xeplan.planner.toolchain.ir import IrOp
from xeplan.planner.toolchain.kernels import CompiledKernel
from xeplan.planner.toolchain.simulator.buffers import LiveBuffer
from xeplan.planner.toolchain.simulator.elements import (
    Array,
    bits_of,
    epsilon,
    is_float,
    widened,
)
from xeplan.planner.toolchain.simulator.inputs import Inputs
from xeplan.planner.toolchain.simulator.machine import Code, Device
from xeplan.planner.toolchain.simulator.memory import Memory
from xeplan.planner.toolchain.simulator.noise import Noise
from xeplan.planner.toolchain.simulator.ops import OPS
from xeplan.planner.toolchain.simulator.races import Races
from xeplan.planner.toolchain.simulator.running import Run, Runner
from xeplan.planner.toolchain.simulator.scenarios import Scenarios

# Of an element's size plus the typical size in its buffer.
_RELATIVE = 2e-5
# Of the most that shaking moved an element.
_SPREADS = 4
_SHAKES = 4


def reader(kernel: CompiledKernel, level: Level, device: Device) -> Runner:
    """Runs a kernel on whole tiles."""
    agents = (1 if level == "workgroup" else device.subgroups, 1)
    return Runner(Code(kernel.function, OPS), device, agents)


def compare(
    kernel: CompiledKernel,
    lowered: IrOp,
    level: Level,
    chip: Chip,
    block: tuple[int, ...],
    deadline: float,
) -> str:
    """What was found to agree. Raises Fault or NotSimulated."""
    if prod(block) % LANES:
        raise NotSimulated(f"a workgroup of {prod(block)} is not made of whole subgroups")
    device = Device(chip, block, deadline)
    reference = reader(kernel, level, device)
    lanes = Runner(Code(lowered, OPS), device, (device.subgroups, LANES))
    inputs, runs = Inputs(kernel), []
    # Subgroups that meet in a scatter race, unless a table of our making sent them there.
    may_contest = level == "workgroup" or device.subgroups == 1 or "table" in inputs.open_points()
    for wanted in Scenarios(inputs, reference).runs():
        if not may_contest:
            wanted.memory.liberties.contested.clear()
        _hold(lanes, reference, wanted)
        runs.append(_remarks(wanted))
    ids = _listed(runs[0].workgroups)
    calls = f" in {len(runs)} calls" if len(runs) > 1 else ""
    remarks = dict.fromkeys(remark for run in runs for remark in run.remarks)
    return "; ".join([f"{ids} simulated{calls}", *remarks])


@dataclass(frozen=True)
class _Summary:
    workgroups: list[tuple[int, ...]]
    remarks: list[str]


def _remarks(run: Run) -> _Summary:
    remarks = []
    if run.memory.straying:
        op = _first(run.memory.straying)
        remarks.append(f"the kernel itself leaves its buffers at {op.title}")
    if run.memory.liberties.contested:
        remarks.append("elements that one scatter of the kernel writes twice were not compared")
    return _Summary(list(run.scenario.workgroups), remarks)


def _first(ops: set[IrOp]) -> IrOp:
    return min(ops, key=lambda op: (op.line or 0, op.name))


def _listed(workgroups: list[tuple[int, ...]]) -> str:
    word = "workgroup" if len(workgroups) == 1 else "workgroups"
    return f"{word} {', '.join(map(str, workgroups))}"


def _hold(lanes: Runner, reference: Runner, wanted: Run) -> None:
    scenario = wanted.scenario
    races = Races(wanted.memory.written) if lanes.device.subgroups > 1 else None
    got = lanes.run(scenario, Memory(scenario.call.initial, wanted.memory.liberties, races))
    invented = scenario.call.invented
    given = f", with {', '.join(invented[:6])}" if invented else ""
    if wanted.failure and not got.failure:
        raise NotSimulated(f"{wanted.failure}{given}")
    faults = [got.failure or _mismatch(reference, wanted, got), got.memory.fault]
    if fault := "; ".join(filter(None, faults)):
        if wanted.record.broken and not got.failure:
            op = _first(wanted.record.broken)
            raise NotSimulated(f"{op.title} leaves bounds that it promises to keep{given}")
        raise Fault(f"{fault}; in {_listed(list(scenario.workgroups))}{given}")
    if not wanted.memory.stores:
        raise NotSimulated(f"the kernel stores nothing to its arguments{given}")
    if not wanted.finite:
        raise NotSimulated(f"the kernel fills a buffer with nothing but NaN or infinity{given}")


def _mismatch(reference: Runner, wanted: Run, got: Run) -> str | None:
    written = sorted(wanted.memory.written | got.memory.written, key=lambda buffer: buffer.base)
    doubts = [doubt for buffer in written if (doubt := _Doubt(buffer, wanted, got)).left.any()]
    shaken = _shaken(reference, wanted)
    while doubts and (run := next(shaken, None)):
        for doubt in doubts:
            doubt.excuse(run)
        doubts = [doubt for doubt in doubts if doubt.left.any()]
    return doubts[0].describe() if doubts else None


def _shaken(reference: Runner, wanted: Run) -> Iterator[Run]:
    for seed in range(_SHAKES):
        for sign in (1, -1):
            noise = Noise(seed, sign)
            run = reference.run(wanted.scenario, noise=noise)
            if not noise.used:
                return
            if not run.failure:
                yield run


class _Doubt:
    """The elements of a buffer that differ, and which of them no rounding has explained yet."""

    def __init__(self, buffer: LiveBuffer, wanted: Run, got: Run) -> None:
        self._buffer = buffer
        cells = wanted.differences(buffer, got)
        if contested := wanted.memory.liberties.contested:
            addresses = buffer.base + cells * bits_of(buffer.dtype) // 8
            cells = cells[~np.isin(addresses, np.concatenate(contested))]
        self._cells = cells
        self._wanted, self._got = (widened(run.at(buffer, cells)) for run in (wanted, got))
        self._error = _distance(self._wanted, self._got)
        self._tolerance: Array = np.zeros(len(cells))
        if len(cells) and is_float(buffer.dtype) and buffer.dtype.itemsize > 1:
            sizes, own = np.abs(widened(wanted.results(buffer))), np.abs(self._wanted)
            sizes, own = sizes[np.isfinite(sizes) & (sizes > 0)], np.where(np.isfinite(own), own, 0)
            typical = np.median(sizes) if len(sizes) else 0
            self._tolerance = epsilon(buffer.dtype) * own + _RELATIVE * (own + typical)
        # Wide integers that differ can be equal as floats.
        self.left = (self._error > self._tolerance) | (not is_float(buffer.dtype))

    def excuse(self, shaken: Run) -> None:
        moved = _distance(self._wanted, widened(shaken.at(self._buffer, self._cells)))
        moved = np.where(np.isfinite(moved), moved, 0)
        # In one run an element may stay put by chance.
        typical = np.median(moved) if is_float(self._buffer.dtype) else 0
        spread = _SPREADS * np.maximum(moved, typical)
        self.left &= (self._error > self._tolerance + spread) | (spread == 0)

    def describe(self) -> str:
        first, count = int(np.argmax(self.left)), int(self.left.sum())
        style = ".7g" if is_float(self._buffer.dtype) else "d"
        got, wanted = (format(each[first].item(), style) for each in (self._got, self._wanted))
        others = f", and {count - 1:,} more are wrong" if count > 1 else ""
        return (
            f"{self._buffer.element(int(self._cells[first]))} is {got} instead of {wanted}{others}"
        )


def _distance(a: Array, b: Array) -> Array:
    """Two NaNs, or two equal infinities, agree."""
    with np.errstate(invalid="ignore"):
        a, b = a.astype("f8"), b.astype("f8")
        distance = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, distance)

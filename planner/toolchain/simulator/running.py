"""Run some workgroups of one call, one after the other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xeplan.models.lazy import cached_property
from xeplan.planner.toolchain.errors import Fault
from xeplan.planner.toolchain.ir import IrOp
from xeplan.planner.toolchain.simulator.buffers import LiveBuffer
from xeplan.planner.toolchain.simulator.elements import Array, bits_of, is_float, unsigned, widened
from xeplan.planner.toolchain.simulator.inputs import Call
from xeplan.planner.toolchain.simulator.machine import Code, Device, Machine, Record, Triple
from xeplan.planner.toolchain.simulator.memory import Memory
from xeplan.planner.toolchain.simulator.noise import Noise
from xeplan.planner.toolchain.simulator.ops.memrefs import local


@dataclass(frozen=True)
class Scenario:
    call: Call
    grid: Triple
    workgroups: Sequence[Triple]


@dataclass(frozen=True)
class Run:
    scenario: Scenario
    memory: Memory
    record: Record
    # What stopped it before its end.
    failure: str | None

    @property
    def outside(self) -> set[IrOp]:
        """The accesses that suggest a call which the kernel was not written for."""
        return self.record.missed | self.record.broken | self.memory.straying

    def elements(self, buffer: LiveBuffer) -> Array:
        """By place: only runs that start from the same content can be compared so."""
        return buffer.elements(self.memory.octets(buffer))

    def at(self, buffer: LiveBuffer, cells: Array) -> Array:
        """The elements that lie this many from the buffer's base."""
        places = self.scenario.call.initial[buffer].element_places(cells, bits_of(buffer.dtype))
        return np.take(self.elements(buffer), places)

    def differences(self, buffer: LiveBuffer, other: Run | None = None) -> Array:
        """The cells in which it differs from another run of its call, or else from the start."""
        start = self.scenario.call.initial[buffer]
        theirs = other.elements(buffer) if other else buffer.elements(start.octets)
        places = np.flatnonzero(unsigned(self.elements(buffer)) != unsigned(theirs))
        return np.sort(start.cells(places, bits_of(buffer.dtype)))

    def results(self, buffer: LiveBuffer) -> Array:
        """The elements that it changed."""
        after = self.elements(buffer)
        before = buffer.elements(self.scenario.call.initial[buffer].octets)
        return np.compress(unsigned(after) != unsigned(before), after)

    @cached_property
    def finite(self) -> float:
        """The least share of finite numbers among the results in any buffer."""
        floats = (self.results(buffer) for buffer in self.memory.written if is_float(buffer.dtype))
        return min((np.isfinite(widened(x)).mean() for x in floats if len(x)), default=1.0)


@dataclass(frozen=True)
class Runner:
    code: Code
    device: Device
    agents: tuple[int, int]

    def run(
        self,
        scenario: Scenario,
        memory: Memory | None = None,
        *,
        noise: Noise | None = None,
        rehearsal: bool = False,
        traced: bool = False,
    ) -> Run:
        memory, record = memory or Memory(scenario.call.initial), Record()
        body = self.code.function.regions[0]
        for workgroup in scenario.workgroups:
            machine = Machine(
                *(self.code, self.device, memory, record, scenario.grid, workgroup, self.agents),
                noise=noise,
                rehearsal=rehearsal,
                traced=traced,
            )
            arguments = list(scenario.call.arguments)
            for value in body.arguments[len(arguments) :]:
                arguments.append(local(machine, value, "an attribution", value.type))
            try:
                with np.errstate(all="ignore"):
                    machine.run(body, arguments)
            except Fault as fault:
                return Run(scenario, memory, record, str(fault))
            memory.end_workgroup()
        return Run(scenario, memory, record, None)

"""Which calls of a kernel to simulate. The kernel's own reading on whole tiles decides.

A file seldom says how large a `?` is, or what an integer argument holds. So choices are tried
until one keeps the kernel in its buffers, at addresses that its block accesses can take.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, permutations
from typing import Any

import numpy as np

from xeplan.planner.toolchain.errors import NotSimulated, TimeIsUp
from xeplan.planner.toolchain.flow import axes_used
from xeplan.planner.toolchain.simulator.inputs import Call, CallChoice, IndexTable, Inputs
from xeplan.planner.toolchain.simulator.machine import Triple
from xeplan.planner.toolchain.simulator.running import Run, Runner, Scenario

_ORIGIN = (0, 0, 0)
_ALTERNATIVES: dict[str, tuple[Any, ...]] = {
    "table": (
        IndexTable(0),
        IndexTable(64),
        IndexTable(None, 48),
        IndexTable(256, 32),
        IndexTable(16),
        IndexTable(None, 1),
        IndexTable(4),
        IndexTable(2),
    ),
    "offset": (256, 16, 0, 1024, 1),
    "size": (128, 64, 16, 4, 1),
    "flag": (37, 1, 0),
    "length": (1 << 18, 1 << 24),
    "extent": (1024, 4096),
}
# An odd amount, then one that leaves rows of 16-bit elements aligned.
_RAGGED = (5, 8)
_MOST_WORKGROUPS = 1 << 20
_MOST_ALIASES = 3


def _blemishes(run: Run) -> tuple[int, ...]:
    """What speaks against a run's inputs, the gravest first."""
    return (
        run.failure is not None,
        not run.memory.stores,
        len(run.outside),
        bool(run.memory.liberties.contested),
        len(run.record.misaligned),
    )


class Scenarios:
    def __init__(self, inputs: Inputs, reference: Runner) -> None:
        self._inputs, self._reference = inputs, reference
        function = inputs.kernel.function
        self._grid = inputs.kernel.launch.grid
        self._axes = axes_used(function, "gpu.block_id", "gpu.global_id")
        self._reads_grid = bool(axes_used(function, "gpu.grid_dim"))
        self._open = inputs.open_points()

    def runs(self) -> Iterator[Run]:
        """The reference's run of each scenario."""
        choice, first = self._tuned()
        main = self._widened(first)
        if len(main.scenario.workgroups) == 1 and self._axes and "extent" in self._open:
            choice, main = self._larger(choice) or (choice, main)
        yield main
        if main.failure:
            return
        yield from self._other_branches(choice, first, main)
        yield from islice(self._ragged(choice, first), 1)
        yield from islice(self._in_place(choice, main), _MOST_ALIASES)

    def _start(self, choice: CallChoice) -> Run:
        """On all that is known to be launched."""
        grid = self._grid or (2, 2, 2)
        workgroups = self._sample(grid) if self._grid else [_ORIGIN]
        return self._reference.run(Scenario(self._inputs.call(choice), grid, workgroups))

    def _tried(self, choice: CallChoice) -> Run | None:
        try:
            return self._start(choice)
        except TimeIsUp:
            raise
        except NotSimulated:  # its buffers are too large
            return None

    def _variants(self, key: str) -> tuple[Any, ...]:
        return _ALTERNATIVES[key] if key in self._open else ()

    def _tuned(self) -> tuple[CallChoice, Run]:
        choice = CallChoice()
        best = self._start(choice)
        for key in _ALTERNATIVES:
            for value in self._variants(key):
                if not any(_blemishes(best)):
                    break
                other = replace(choice, **{key: value})
                if (run := self._tried(other)) and _blemishes(run) < _blemishes(best):
                    choice, best = other, run
        if best.finite < 0.9:  # such as a logarithm of the data
            other = replace(choice, positive=True)
            if (run := self._start(other)).finite > best.finite:
                choice, best = other, run
        return choice, best

    def _larger(self, choice: CallChoice) -> tuple[CallChoice, Run] | None:
        """Buffers with room for a second workgroup."""
        other = replace(choice, extent=2 * choice.extent)
        if self._grid or not (run := self._tried(other)) or any(_blemishes(run)):
            return None
        return other, self._widened(run)

    def _sample(self, grid: Triple) -> list[Triple]:
        """The first, the last, and a middle workgroup that is odd and off the diagonal."""
        x, y, z = last = tuple(n - 1 if axis in self._axes else 0 for axis, n in enumerate(grid))
        middle = min(x // 2 | 1, x), min(y // 3 | 1, y - 1) if x and y else min(y // 2 | 1, y)
        return list(dict.fromkeys([_ORIGIN, (*middle, min(z // 2 | 1, z)), last]))

    def _widened(self, first: Run) -> Run:
        """Without a known grid, take the largest one that stays in range as the first does."""
        if self._grid or first.failure or not self._axes:
            return first
        call = first.scenario.call
        inferred = tuple(self._count(first, axis) if axis in self._axes else 1 for axis in range(3))
        small = tuple(min(count, 2) for count in inferred)
        singles = [tuple(n if a == axis else 1 for a, n in enumerate(small)) for axis in self._axes]
        for grid in dict.fromkeys([inferred, small, *singles]):
            if grid != (1, 1, 1):
                run = self._reference.run(self._on(call, grid, self._sample(grid)))
                if not run.failure and run.outside <= first.outside:
                    return run
        return first

    def _on(self, call: Call, grid: Triple, workgroups: list[Triple]) -> Scenario:
        return Scenario(call, self._grid or ((2, 2, 2) if self._reads_grid else grid), workgroups)

    def _count(self, first: Run, axis: int) -> int:
        def in_range(number: int) -> bool:
            workgroup = tuple(number if each == axis else 0 for each in range(3))
            scenario = self._on(first.scenario.call, first.scenario.grid, [workgroup])
            run = self._reference.run(scenario, rehearsal=True)
            idle = number > 1 and not run.memory.stores
            return not (run.failure or idle) and run.outside <= first.outside

        good, bad = 0, 1
        while in_range(bad):
            # With nothing to end it, only the first two are safe to assume.
            if self._reads_grid or bad >= _MOST_WORKGROUPS:
                return 2
            good, bad = bad, 2 if bad == 1 else 16 * bad
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if in_range(middle) else (good, middle)
        return bad

    def _other_branches(self, choice: CallChoice, first: Run, main: Run) -> Iterator[Run]:
        visited = set(main.record.visited)
        blocks = {block for block, steps in self._reference.code.steps.items() if len(steps) > 1}
        for key in ("flag", "table", "offset"):
            for value in self._variants(key):
                if blocks <= visited:
                    return
                run = self._tried(replace(choice, **{key: value}))
                if run and _no_worse(run, first) and not run.record.visited <= visited:
                    visited |= run.record.visited
                    yield run

    def _ragged(self, choice: CallChoice, first: Run) -> Iterator[Run]:
        """Sizes that no tile divides, unless the kernel counts on better."""
        for ragged in _RAGGED if "ragged" in self._open else ():
            run = self._tried(replace(choice, ragged=ragged))
            if run and _no_worse(run, first):
                wide = self._widened(run)
                yield wide if _no_worse(wide, first) else run

    def _in_place(self, choice: CallChoice, main: Run) -> Iterator[Run]:
        """One buffer for an input and an output of one type, with the same offsets into both."""
        buffers, types = main.scenario.call.buffers, [x.type.text for x in self._inputs.arguments]
        pairs = [
            (source, target)
            for source, target in permutations(buffers, 2)
            if types[source] == types[target] and buffers[source].dtype == buffers[target].dtype
            if buffers[target] in main.memory.written and buffers[source] not in main.memory.written
        ]
        if not pairs or self._reference.device.subgroups == 1:
            return
        # Offsets that agree only because the buffers hold one tile do not count.
        for workgroup in [*main.scenario.workgroups, *([] if self._grid else [(1, 2, 3)])]:
            scenario = replace(main.scenario, workgroups=[workgroup])
            prints = self._reference.run(scenario, rehearsal=True, traced=True).memory.footprints
            pairs = [
                (s, t) for s, t in pairs if prints[buffers[s], False] == prints[buffers[t], True]
            ]
            if not pairs:
                return
        for source, target in pairs:
            call = self._inputs.call(replace(choice, alias=(source, target)))
            call.initial[call.buffers[source]] = main.scenario.call.initial[buffers[source]]
            run = self._reference.run(replace(main.scenario, call=call))
            cells = main.differences(buffers[target])
            apart, same = main.at(buffers[target], cells), run.at(call.buffers[target], cells)
            # A kernel that gives other results in place is not meant to be called so.
            if not run.failure and np.all((apart == same) | (apart != apart)):
                yield run


def _no_worse(run: Run, other: Run) -> bool:
    return all(a <= b for a, b in zip(_blemishes(run), _blemishes(other), strict=True))

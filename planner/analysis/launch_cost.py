"""The whole launch on the whole chip, in modelled cycles. docs/launch.md gives the reasons.

Work waits in queues: subgroups for an engine's two pipes, and a wave's trips for the core and for
their tiles. Mean-value analysis gives how well each overlaps, so there is no weight to fit.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, prod

from xeplan.models.chips import GRF_OPTIONS, Throughput
from xeplan.models.kernel import Block, Kernel, Value
from xeplan.models.report import KernelReport
from xeplan.models.request import Setting
from xeplan.planner.analysis.traffic import Stream, streams


@dataclass(frozen=True)
class Usage:
    """What a plan asks of the chip: a subgroup's work and registers, and a workgroup's SLM."""

    cost: int
    mma: int
    grf: int
    slm_bytes: int
    # How often a subgroup stores a register that does not fit, and loads it again.
    spills: int = 0


def with_launch_cost(report: KernelReport, kernel: Kernel, setting: Setting) -> KernelReport:
    """The report of a plan, which is compiled in the register mode that it names."""
    grf = next(grf for grf, option in GRF_OPTIONS.items() if option == (report.igc_option or ""))
    paid = sum(entry.cost for entry in report.costs if entry.value == "spill")
    spills = paid // setting.weights.spill if paid else 0
    usage = Usage(report.cost or 0, report.messages.mma, grf, report.slm_bytes, spills)
    known = [count for count in kernel.grid if count]
    workgroups = prod(known) if len(known) == len(kernel.grid) else None
    keys = {"launch_cost": launch_cost(kernel, setting, usage), "workgroups": workgroups}
    return report.model_copy(update=keys)


def launch_cost(kernel: Kernel, setting: Setting, usage: Usage) -> int:
    """The time of the busiest core. A side of the grid that is not known counts as 1."""
    chip, grid = setting.chip.throughput, [count or 1 for count in kernel.grid]
    moved = streams(kernel, setting)
    queued = ceil(prod(grid) / chip.cores)
    resident = min(_occupancy(setting, usage), queued)
    from_memory = _memory_bytes(moved, grid, resident * chip.cores, chip)
    # For one workgroup. All cores share the memory, and the busiest has to see all its work done.
    memory = from_memory / chip.memory_bytes_per_cycle / queued
    spilled = 2 * usage.spills * setting.subgroups * setting.chip.register_bytes
    # A tile that misses the shared cache crosses both links, one after the other.
    transfer = memory + (spilled + sum(stream.size for stream in moved)) / chip.core_bytes_per_cycle
    # A new workgroup first waits for its arguments.
    latency = chip.latency * (1 + _round_trips(moved))
    read = sum(stream.size for stream in moved if stream.reads)
    early = sum(stream.size for stream in moved if stream.prefetched) / max(read, 1)

    def wave(count: int) -> float:
        """Workgroups that start together stay in step: they share their waits, and hide none."""
        stations = [_compute(setting, usage, count), count * transfer]
        # With prefetches, one trip is worked on while another is fetched.
        overlapped = _time_for_each(stations, latency, 2)
        return early * overlapped + (1 - early) * (sum(stations) + latency)

    full, rest = divmod(queued, resident)
    return ceil(full * wave(resident) + (wave(rest) if rest else 0))


def _occupancy(setting: Setting, usage: Usage) -> int:
    """The workgroups that one core holds at once."""
    by_registers = setting.chip.most_subgroups(usage.grf) // setting.subgroups
    by_slm = setting.chip.slm_bytes // usage.slm_bytes if usage.slm_bytes else by_registers
    return max(min(by_registers, by_slm), 1)


def _compute(setting: Setting, usage: Usage, count: int) -> float:
    """The time in which a core's fullest engine runs its part of `count` workgroups."""
    chip = setting.chip.throughput
    threads = ceil(count * setting.subgroups / chip.engines)
    pipes = [usage.mma * chip.mma_cycles, max(usage.cost - usage.mma * setting.weights.mma, 0)]
    return threads * _time_for_each(pipes, 0, threads)


def _time_for_each(stations: Sequence[float], delay: float, customers: int) -> float:
    """Mean-value analysis: each customer needs `delay`, and so long at each station, alone."""
    queues, each = [0.0] * len(stations), 0.0
    for present in range(1, customers + 1):
        stays = [need * (1 + queue) for need, queue in zip(stations, queues, strict=True)]
        each = (delay + sum(stays)) / present
        queues = [stay / each if each else 0 for stay in stays]
    return each


def _round_trips(moved: list[Stream]) -> int:
    """The loads of one block of code are sent together, and waited for once."""
    most: dict[Block, int] = {}
    for stream in moved:
        if stream.reads:
            most[stream.block] = max(most.get(stream.block, 0), stream.fetches)
    return sum(most.values())


def _memory_bytes(moved: list[Stream], grid: list[int], at_once: int, chip: Throughput) -> float:
    """What misses the shared cache: workgroups share a tile if they run at once, or if it stays."""
    at_once = min(at_once, prod(grid))
    # Workgroups start in the order x, y, z, so those that run at once span this much of the grid.
    span = [min(grid[d], max(at_once / prod(grid[:d]), 1)) for d in range(len(grid))]
    waves = prod(grid) / at_once
    once: Counter[tuple[Value, bool]] = Counter()
    again: Counter[tuple[Value, bool]] = Counter()
    sizes = {}
    for stream in moved:
        key = stream.buffer, stream.reads
        once[key] += stream.size * prod(grid[d] for d in stream.dimensions)
        again[key] += ceil(stream.size * waves * prod(span[d] for d in stream.dimensions))
        sizes[key] = stream.buffer_size
    total = 0.0
    for key, size in sizes.items():
        distinct = min(once[key], size or once[key])
        # The share of a buffer that is still in the cache when a later wave asks for it.
        kept = min(chip.cache_bytes / len(sizes) / max(distinct, 1), 1)
        total += kept * distinct + (1 - kept) * again[key]
    return total

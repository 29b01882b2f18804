"""The addresses that block messages can take, by the chip's record."""

from __future__ import annotations

from collections.abc import Iterator

from xeplan.planner.toolchain.simulator.elements import Array
from xeplan.planner.toolchain.simulator.machine import Machine


def illegal_surface(
    machine: Machine, base: Array, width: Array, height: Array, pitch: Array, column: Array
) -> Iterator[str]:
    """What is wrong with a 2-D message in any active subgroup. All but `height` are bytes."""
    limits = machine.device.chip.surface
    most = limits.most_extent
    tests = (
        (base % limits.base_alignment, f"base is not a multiple of {limits.base_alignment} bytes"),
        (width < limits.least_width, f"width is under {limits.least_width} bytes"),
        (
            width % limits.width_multiple,
            f"width is not a multiple of {limits.width_multiple} bytes",
        ),
        (width > most, f"width is over {most:,} bytes"),
        ((height < 1) | (height > most), f"height is not between 1 and {most:,}"),
        (pitch < limits.least_pitch, f"pitch is under {limits.least_pitch} bytes"),
        (pitch < width, "pitch is under its width"),
        (
            pitch % limits.pitch_multiple,
            f"pitch is not a multiple of {limits.pitch_multiple} bytes",
        ),
        (pitch > most, f"pitch is over {most:,} bytes"),
        (
            column % limits.column_alignment,
            f"column is not a multiple of {limits.column_alignment} bytes",
        ),
    )
    return (fault for wrong, fault in tests if machine.anywhere(wrong != 0))


def illegal_run(machine: Machine, address: Array, is_store: bool) -> Iterator[str]:
    """What is wrong with a 1-D message."""
    limits = machine.device.chip.surface
    multiple = limits.write_alignment if is_store else limits.read_alignment
    if machine.anywhere(address % multiple != 0):
        yield f"address is not a multiple of {multiple} bytes"

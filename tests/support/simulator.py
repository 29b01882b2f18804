"""Does a planned kernel compute what the layout-free one does?

One workgroup of the layout-free kernel is interpreted on whole tiles. Then the XeVM code that
LLVM 22 makes of the planned kernel is interpreted with all lanes in lockstep, on the same random
data. The lane mapping of block messages and mma is a model of the hardware, not a measurement.
Lockstep hides races, and blocks that the hardware lacks run like any other.
"""

import math

import numpy as np

from tests.support import simulator_control, simulator_math, simulator_memory, simulator_vector
from tests.support.lowering import lane_code
from tests.support.simulator_ir import parse, shape_and_dtype
from tests.support.simulator_machine import LANES, Machine

OPS = simulator_control.OPS | simulator_math.OPS | simulator_memory.OPS | simulator_vector.OPS


def start(text: str) -> list[np.ndarray]:
    """The random buffers that the file's one kernel is given."""
    return _arguments(Machine(OPS, 1, 1, None), _kernel(text))[1]


def run(text: str, level: str = "workgroup", subgroups: int | None = None) -> list[np.ndarray]:
    """The buffers after running the file's one kernel, written at `level` or at "lane" level."""
    return _run(_kernel(text), level, subgroups)[1]


def mismatch(bare: str, planned: str, level: str, subgroups: int | None = None) -> float:
    """The share of elements that differ in the worst buffer: 0.0 if the plan is right.

    `subgroups` defaults to what `known_block_size` says. Raises NotLowered if the plan does not
    lower, and NotImplementedError for an op that the simulator lacks.
    """
    lanes = _kernel("\n".join(lane_code(planned, level)))
    subgroups = subgroups or _subgroups(lanes)
    before, wanted = _run(_kernel(bare), level, subgroups)
    if all(np.array_equal(old, new) for old, new in zip(before, wanted, strict=True)):
        raise ValueError("the layout-free kernel wrote nothing, so there is nothing to compare")
    _, got = _run(lanes, "lane", subgroups)
    return max(_differing(*buffers) for buffers in zip(before, wanted, got, strict=True))


def _kernel(text):
    kernels = [op for op in parse(text, "--lower-affine").walk() if op.name == "gpu.func"]
    if len(kernels) != 1:
        raise ValueError(f"the simulator runs one kernel, not {len(kernels)}")
    return kernels[0]


def _subgroups(kernel):
    if not (block_size := kernel.ints("known_block_size")):
        raise ValueError("the kernel has no known_block_size: pass `subgroups`")
    return math.prod(block_size) // LANES


def _run(kernel, level, subgroups):
    count = 1 if level == "workgroup" else subgroups or _subgroups(kernel)
    block_size = kernel.ints("known_block_size") or [(subgroups or 1) * LANES, 1, 1]
    machine = Machine(OPS, count, LANES if level == "lane" else 1, block_size)
    arguments, buffers = _arguments(machine, kernel)
    before = [buffer.copy() for buffer in buffers]
    with np.errstate(all="ignore"):
        machine.run(kernel.regions[0], arguments)
    return before, buffers


def _arguments(machine, kernel):
    rng = np.random.default_rng(0)
    arguments, buffers = [], []
    for type_text in kernel.regions[0].arguments.values():
        shape, dtype = shape_and_dtype(type_text)
        if not type_text.startswith("memref"):
            arguments.append(machine.splat(0.75 if dtype.kind == "f" else 64, shape, dtype))
            continue
        arguments.append(machine.allocate(shape, dtype))
        buffers.append(machine.view(arguments[-1]))
        buffers[-1][...] = _random(rng, shape, dtype)
    return arguments, buffers


def _random(rng, shape, dtype):
    if dtype.kind == "f":
        return rng.uniform(-1, 1, shape)
    # Wider integers stay positive, as they may serve as offsets.
    return rng.integers(-64 if dtype == np.int8 else 0, 64, shape)


def _differing(before, wanted, got):
    if wanted.dtype.kind != "f":
        return float((got != wanted).mean())
    # Sums are taken in another order, so allow an error in scale with what was written.
    written = np.abs(wanted[(wanted != before) & np.isfinite(wanted)].astype("f8"))
    noise = 2e-3 * written.mean() if written.size else 0
    close = np.isclose(got.astype("f8"), wanted.astype("f8"), 4e-3, noise, equal_nan=True)
    return float((~close).mean())

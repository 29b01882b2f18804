"""The registers that a kernel's values take, and the price of more than the file has."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xeplan.models.layout import LANES
from xeplan.models.logic import Term, pick, product, smaller, some
from xeplan.models.tiling import Tiling
from xeplan.planner.network.network import Held, Network, Size
from xeplan.solvers.problem import Costs, Peak, Span

# For the thread's payload, addresses and message headers: a GEMM whose values fill the file
# exactly spills this many.
_RESERVED = 9
# Of a streamed matrix, IGC's scheduler holds two messages at once.
_LOADS_IN_FLIGHT, _HEIGHTS = 2, (2, 4, 8, 16, 32)


def room(grf: int) -> int:
    """The registers that are left for values."""
    return grf - _RESERVED


def registers(size: Size, tiling: Tiling) -> Term:
    """What a subgroup's lanes hold of a value, replicas included."""
    per_lane = [
        extent // (tiling[d].sg_count * tiling[d].lane_count) if extent else 1
        for d, extent in enumerate(size.extents)
    ]
    if size.exchanged:
        # Each stores its own part of the rows, and loads them whole: a register a message.
        sharing = tiling[-1].sg_count
        return pick(sharing > 1, product(per_lane) * (1 + sharing), 0)
    register_bits = 8 * size.register_bytes
    copies: Term = LANES
    if size.uniform:
        spread = (tiling[d].lane_count > 1 for d, extent in enumerate(size.extents) if extent)
        copies = pick(some(spread), LANES, 1)
    whole = (product(per_lane) * copies * size.bits + register_bits - 1) // register_bits
    if size.in_lane:
        split = (tiling[d].sg_count * tiling[d].lane_count > 1 for d in size.in_lane)
        return pick(some(split), 0, whole)
    if not size.streamed:
        return whole
    # A message has the most rows that divide the block, and at most a register of each.
    rows: Term = 1
    for height in _HEIGHTS:
        rows = pick(per_lane[-2] % height == 0, height, rows)
    row_bits = smaller(per_lane[-1] * LANES * size.bits, register_bits)
    return smaller(whole, _LOADS_IN_FLIGHT * rows * row_bits // register_bits)


def peak_of(network: Network, sizes: Callable[[Held], Costs]) -> Peak | None:
    """`sizes` gives the registers of a value for each candidate of its node."""
    if not network.held:
        return None
    setting = network.mode.setting
    spans = [Span(network.number[x.node], x.first, x.last, sizes(x)) for x in network.held]
    executions = [max(network.control.at(op).executions, 1) for op in network.kernel.ops]
    return Peak(spans, np.array(executions, float) * setting.weights.spill, room(setting.grf))

"""The registers that a kernel's values take, and the price of more than the file has."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from xeplan.models.kernel import Value
from xeplan.models.layout import LANES
from xeplan.models.logic import Term, pick, product, smaller
from xeplan.models.tiling import Tiling
from xeplan.planner.analysis.live_ranges import LiveRanges, repeated_dims
from xeplan.planner.analysis.storage import Storage
from xeplan.planner.network.network import Held, Network, Size, Use
from xeplan.solvers.problem import Costs, Peak, Span

# For the thread's payload, addresses and message headers: a GEMM whose values fill the file
# exactly spills this many.
_RESERVED = 9
_CONVERT = "xegpu.convert_layout"
# Of a streamed matrix, IGC's scheduler holds two messages at once.
_LOADS_IN_FLIGHT, _HEIGHTS = 2, (2, 4, 8, 16, 32)


def room(grf: int) -> int:
    """The registers that are left for values."""
    return grf - _RESERVED


def held_values(network: Network) -> Iterator[Held]:
    """A value is converted as soon as it is made, so it is held as its next user wants it.

    Recomputed values take no registers.
    """
    kernel = network.kernel
    ranges, repeated = LiveRanges(kernel), repeated_dims(kernel)
    storage, unit = Storage(kernel), network.mode.setting.chip.register_bytes
    uses: dict[Value, list[tuple[int, Use]]] = {}
    for node in network.nodes:
        for use in node.uses:
            value = use.value
            while value.op and value.op.name == _CONVERT:  # the same holds for one in the file
                value = value.op.operands[0]
            if value not in network.recomputed and use.op.name != _CONVERT:
                uses.setdefault(value, []).append((ranges.end(value, use.op), use))
    for value, ends in uses.items():
        first, kind = ranges.start(value), value.type
        same = repeated.get(value, ())
        extents = tuple(None if d in same else extent for d, extent in enumerate(kind.shape))
        size = Size(extents, storage.bits(value), unit, storage.is_streamed(value))
        for last, use in sorted(ends, key=lambda end: end[0]):
            if last >= first:
                yield Held(value, use.node, use.port, first, last, size)
                first = last + 1


def registers(size: Size, tiling: Tiling) -> Term:
    """What a subgroup's lanes hold of a value, replicas included."""
    per_lane = [
        extent // (tiling[d].sg_count * tiling[d].lane_count) if extent else 1
        for d, extent in enumerate(size.extents)
    ]
    register_bits = 8 * size.register_bytes
    whole = (product(per_lane) * LANES * size.bits + register_bits - 1) // register_bits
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

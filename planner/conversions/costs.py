"""The cost model: work per subgroup, times its weight. See `Weights` for the reasons."""

from collections.abc import Mapping
from math import inf

import numpy as np

from xeplan.models.kernel import Op
from xeplan.models.logic import Term, certain, negate, pick, product
from xeplan.models.relations import WrapsEvenly
from xeplan.models.request import Weights
from xeplan.models.tiling import Tiling, per_lane, same_lanes
from xeplan.planner.network.network import Flow, Network

_TILES = np.array([1, 2, 4, 8, 16, 32])


def cost_of(work: Mapping[str, Term], weights: Weights) -> Term:
    cost = 0.0
    for kind, amount in work.items():
        if kind != "slm_bytes":
            cost = cost + amount * float(getattr(weights, kind))
    return cost


def repacks(start: Tiling, end: Tiling, shape: tuple[int, ...]) -> Term:
    """The moves that a change of `lane_data` takes, as to or from VNNI: one for each element."""
    alike = same_lanes(start, end)
    return 0 if certain(alike) else pick(alike, 0, per_lane(start, shape))


def barrier_cost(network: Network, before: Op | None) -> float:
    """Infinite where no barrier can stand."""
    if before is None:
        return inf
    executions = max(network.control.at(before).executions, 1)
    return float(network.mode.setting.weights.barrier * executions)


def repeat_cost(network: Network, flow: Flow) -> float:
    """The barriers that a second load calls for."""
    couplings = flow.couplings if flow.repeatable else ()
    return sum((barrier_cost(network, coupling.barrier) for coupling in couplings), 0.0)


def tie_break(tiling: Tiling, shape: tuple[int, ...], subgroups: int) -> Term:
    """A small number that breaks ties in favour of the layout that a person would write."""
    odd = 32 * (product(x.sg_count for x in tiling) < subgroups)
    odd += 96 * negate(WrapsEvenly(shape=shape).of(tiling))
    for d, x in enumerate(tiling):
        odd += 16 * (x.sg_unit != shape[d]) + (x.lane_data > 1) + (x.sg_stride > 1)
        odd += 2 * (x.lane_count > 1 if d < len(tiling) - 1 else x.lane_count < 16)
        odd += _TILES.searchsorted(x.inst)
        for y in tiling[d + 1 :]:
            odd += 8 * ((x.sg_count > 1) & (y.sg_count > 1) & (x.sg_stride < y.sg_stride))
            odd += 2 * (x.sg_data > y.sg_data)
    return odd

"""Where a draft plan needs an exchange through SLM, and who reads it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from xeplan.models.tiling import Tiling
from xeplan.planner.conversions.routes import route, slm_size
from xeplan.planner.network.network import Flow
from xeplan.planner.search.ties import Found
from xeplan.planner.transforms.exchanges import Exchange, Exchanges, Readers
from xeplan.planner.transforms.scratch import private_copies

# Past so many, the pieces of one value would be a kernel of their own.
_MOST_PIECES = 64


def exchanges_in(draft: Found) -> Exchanges | None:
    """Those that the compiler cannot make; or all, if its buffers would not fit beside theirs."""
    network, setting = draft.domains.network, draft.domains.network.mode.setting
    trips = list(_trips(draft))
    room = setting.slm_bytes - network.own_slm - draft.slm_bytes
    copies = private_copies(network.kernel, setting)
    needed = [trip for trip in trips if not _lowers(*trip)]
    sizes = [slm_size(trip[0].edge) for trip in trips if trip not in needed]
    if sum(sizes) + max((slm_size(flow.edge) * copies for flow, _, _ in needed), default=0) > room:
        needed = trips
    least = max((slm_size(flow.edge) // _MOST_PIECES + 8 for flow, _, _ in needed), default=0)
    if not needed or room < least * copies:
        return None
    number = {op: at for at, op in enumerate(network.kernel.ops)}
    found: dict[object, Exchange] = {}
    for flow, start, end in needed:
        ports = (draft.ports[network.number[use.node]][use.port] for use in flow.uses)
        uses = [use for use, port in zip(flow.uses, ports, strict=True) if port == end]
        readers = Readers(tuple((number[use.op], use.operand) for use in uses), _lanes_along(end))
        reason = f"{setting.compiler.title} lowers no conversion to the layout that is wanted"
        if _lowers(flow, start, end) or slm_size(flow.edge) > room:
            reason = "the compiler's own conversions share no buffers, and would not fit"
        known = found.get(flow.value, Exchange((), _lanes_along(start), reason))
        found[flow.value] = replace(known, readers=(*known.readers, readers))
    return Exchanges(tuple(found.values()), room)


def _trips(draft: Found) -> Iterator[tuple[Flow, Tiling, Tiling]]:
    network = draft.domains.network
    for at, wanted in sorted(draft.through_slm):
        flow = network.flows[at]
        if flow.edge.exchangeable:
            yield flow, draft.ports[network.number[flow.node]][flow.port], wanted


def _lowers(flow: Flow, start: Tiling, end: Tiling) -> bool:
    edge = flow.edge._replace(exchangeable=False)
    return edge.mode.memo(route, edge, start, end) is not None


def _lanes_along(tiling: Tiling) -> int:
    return max(range(len(tiling)), key=lambda d: (tiling[d].lane_count, d))

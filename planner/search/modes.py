"""A kernel's networks: one for each choice that holds for the whole kernel."""

from __future__ import annotations

from xeplan.models.kernel import Kernel
from xeplan.models.memo import Memo
from xeplan.models.request import Setting
from xeplan.planner.formulate.build import build_network
from xeplan.planner.formulate.pins import Requested
from xeplan.planner.network.network import Network
from xeplan.planner.rules.base import Mode
from xeplan.planner.search.candidates import pinned_tables


def build_networks(
    kernel: Kernel, setting: Setting, requested: Requested, memo: Memo | None = None
) -> list[Network]:
    """Among equal plans, the earlier network's is preferred."""
    memo = memo or Memo()
    blocked = _network_in(kernel, memo(Mode, setting, True, memo), requested)
    nodes = (*blocked.nodes, *blocked.recomputed.values())
    tiled = any(pin.layout.flatten()[0].inst_data for node in nodes for _, pin in node.pins)
    if setting.level == "workgroup" or tiled:
        return [blocked]
    return [_network_in(kernel, memo(Mode, setting, False, memo), requested), blocked]


def _network_in(kernel: Kernel, mode: Mode, requested: Requested) -> Network:
    """A cheap op whose pins no layout meets is searched like any other, to yield the conflict."""
    network = build_network(kernel, mode, requested, requested.uncopied)
    misfits = {node.op for node, table in pinned_tables(network).items() if not len(table)}
    if misfits:
        return build_network(kernel, mode, requested, misfits | requested.uncopied)
    return network

"""How a plan reaches LLVM 22: on every op and descriptor, mostly without lane fields.

Its passes compare layouts by spelling, and copy them from producers to users. So all the ops of
a *chain*, those that hand one tile along, spell their grid alike, and all or none have lanes.
Where lanes are left out, the compiler derives the planned ones from the anchors.
"""

from __future__ import annotations

from collections.abc import Iterator

import networkx as nx

from xeplan.models.layout import LANES, AnyLayout, Layout
from xeplan.models.tiling import tiling_of
from xeplan.planner.analysis.llvm22_propagation import Requests
from xeplan.planner.analysis.llvm22_roles import CONVERT, REDUCTION, roles_of
from xeplan.planner.emit.llvm22_statistics import Statistics
from xeplan.planner.network.plan import Converted, Placed, Plan

# One port of an op, or the result of a conversion.
Port = tuple[Placed | Converted, int]
_TRANSPOSE, _DPAS = "vector.transpose", "xegpu.dpas"


def annotate(plan: Plan) -> None:
    layouts = _Chains(plan).layouts if plan.mode.blocked else _as_spelled(plan)
    for placed in plan.placed:
        node = placed.node
        ports = dict(node.rule.attributes)
        if not ports and (not node.carries or _only_pins(placed)):
            ports = {f"layout_result_{number}": at for number, at in node.rule.results.items()}
        placed.attributes = {name: layouts[placed, at] for name, at in ports.items()}
        if node.descriptor:
            placed.descriptor = placed.attributes["layout"]
    ends = {placed.node.op: placed for placed in plan.placed if placed.node.defines}
    for converted in plan.converted:
        end = ends[converted.written] if converted.written else converted
        converted.input_layout = layouts[converted.source.by, converted.source.port]
        converted.target_layout = layouts[end, 0]
        # Only workgroup distribution drops this, and blocking would copy it over the target.
        if plan.mode.workgroup:
            converted.attributes = {"layout_result_0": converted.target_layout}
    if plan.total("shuffle"):
        plan.kernel_attributes["intel_reqd_sub_group_size"] = f"{LANES} : i32"


def _only_pins(placed: Placed) -> bool:
    return placed.node.op.name == CONVERT and "input_layout" not in placed.node.op.attrs


def _as_spelled(plan: Plan) -> dict[Port, AnyLayout]:
    found: dict[Port, AnyLayout] = {(c, 0): c.target_layout for c in plan.converted}
    return found | {(p, port): p.written(port) for p in plan.placed for port in p.layouts}


def _pin(port: Port) -> Layout:
    """The fields that the user wrote here."""
    by, at = port
    pin = by.node.pin(at) if isinstance(by, Placed) and not by.copy else None
    return pin.flatten()[0] if pin else Layout()


def _ops(chain: set[Port]) -> Iterator[Placed]:
    return (by for by, at in chain if isinstance(by, Placed) and at == 0)


class _Chains:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.roles = plan, roles_of(plan.network.kernel)
        self.layouts = _as_spelled(plan)
        statistics = Statistics(plan).layouts
        # An edge is `turned` if it passes through a transpose.
        self.links: nx.Graph[Port] = nx.Graph()
        self.links.add_nodes_from(port for port in self.layouts if port not in statistics)
        for one, other, turned in self._edges():
            if one in self.links and other in self.links:
                self.links.add_edge(one, other, turned=turned)
        chains = list(nx.connected_components(self.links))
        for chain in chains:
            self._share_grid(chain)
        with_lanes = self._with_lanes(chains)
        for port in self.links.nodes - with_lanes:
            bare = self.layouts[port].with_fields(lane_layout=None, lane_data=None)
            keeps_order = plan.mode.workgroup
            self.layouts[port] = bare if keeps_order else bare.with_fields(order=None)
        self.layouts.update(statistics)

    def _edges(self) -> Iterator[tuple[Port, Port, bool]]:
        for converted in self.plan.converted:
            yield (converted.source.by, converted.source.port), (converted, 0), False
        for placed in self.plan.placed:
            for use, feed in placed.feeds.items():
                yield (feed.by, feed.port), (placed, use.port), False
            name, ranks = placed.node.op.name, [len(shape) for shape in placed.node.rule.shapes]
            if ranks == [2, 2] and (name != _TRANSPOSE or _swaps(placed)):
                yield (placed, 0), (placed, 1), name == _TRANSPOSE

    def _share_grid(self, chain: set[Port]) -> None:
        """Spread one port's `sg_layout` and `order`, wherever they leave the owners as they are."""
        ports = [port for port in self.layouts if port in chain]
        for port in ports:
            self._respell(port, self.layouts[port].effective("sg_layout"), None, only_slices=True)
        for placed in _ops(chain) if self.plan.mode.workgroup else ():
            tiling, shape = placed.tilings[0], placed.node.rule.shapes[0]
            rounds = any(axis.sg_unit < n for axis, n in zip(tiling, shape, strict=True))
            if placed.node.descriptor and rounds:  # its verifier then takes no wrap-around
                order = self.layouts[placed, 0].flatten()[0].order
                self._respell((placed, 0), tuple(axis.sg_count for axis in tiling), order)
        first = max(
            ports, key=lambda port: len(_pin(port).written().keys() & {"sg_layout", "order"})
        )
        turns = any(placed.node.op.name == _TRANSPOSE for placed in _ops(chain))
        if not turns and not any(_pin(port).order for port in ports):
            self._respell(first, self.layouts[first].effective("sg_layout"), None)
        elif self.plan.mode.workgroup:
            for port in ports:
                spelled_out = self.layouts[port].flatten()[0].full_order
                self.layouts[port] = self.layouts[port].with_fields(order=spelled_out)
        for known, port in nx.bfs_edges(self.links, first):
            root = self.layouts[known].flatten()[0]
            step = -1 if self.links.edges[known, port]["turned"] else 1
            counts, order = (field and field[::step] for field in (root.sg_layout, root.order))
            own = self.layouts[port].effective("sg_layout")
            if _pin(port).sg_layout or not self._respell(port, counts, order):
                self._respell(port, own, order)

    def _respell(
        self,
        port: Port,
        counts: tuple[int, ...] | None,
        order: tuple[int, ...] | None,
        only_slices: bool = False,
    ) -> bool:
        """Give a port a plain layout with this grid, if that means the same."""
        by, at = port
        old = self.layouts[port]
        if only_slices and isinstance(old, Layout):
            return False
        shape = by.node.rule.shapes[at] if isinstance(by, Placed) else by.value.type.shape
        sizes = {name: old.effective(name) for name in old.flatten()[0].written()}
        new = Layout(**{**sizes, "sg_layout": counts, "order": order})
        divides = all(extent % n == 0 for extent, n in zip(shape, counts or shape, strict=True))
        same = divides and tiling_of(new, shape) == tiling_of(old, shape)
        if same and new.owners("lane") == old.owners("lane"):
            self.layouts[port] = new
        return same

    def _with_lanes(self, chains: list[set[Port]]) -> set[Port]:
        """Whole chains, if a pin or a 16-bit product asks; and all that reaches store_matrix."""
        number = {port: at for at, chain in enumerate(chains) for port in chain}
        # A product with lanes on its result needs them on both factors.
        implies: nx.DiGraph[int] = nx.DiGraph()
        implies.add_nodes_from(number.values())
        products = [p for p in self.plan.placed if p.node.op.name == _DPAS]
        implies.add_edges_from((number[p, 0], number[p, at]) for p in products for at in (1, 2))
        wanted = {
            at for port, at in number.items() if _pin(port).lane_layout or _pin(port).lane_data
        }
        wanted |= {number[p, 0] for p in products if p.node.site.results[0].bits < 32}
        unheard = self.plan.network.kernel.analysis(Requests).products_without_lanes()
        wanted |= {number[p, at] for p in products if p.node.op in unheard for at in (1, 2)}
        wanted |= {number[port] for port in self._before_matrix() if port in number}
        wanted |= {number[load, 0] for load in self._twins()}
        barred = {at for at, chain in enumerate(chains) if self._fails_with_lanes(chain)}
        closures = ({at, *nx.descendants(implies, at)} for at in wanted)
        chosen = {at for closure in closures if barred.isdisjoint(closure) for at in closure}
        return {port for at in chosen for port in chains[at]} | set(self._before_matrix())

    def _twins(self) -> Iterator[Placed]:
        """Transposed loads, and other accesses to the same blocks, that only lanes tell apart.

        Without them CSE merges the descriptors, and the load is silently not transposed.
        """
        groups: dict[tuple[object, ...], list[Placed]] = {}
        for placed in self.plan.placed:
            if (tile := placed.node.descriptor) and tile.op and tile.op.operands:
                blocks = (tile.op.operands[0].type, *(axis.inst for axis in placed.tilings[0]))
                groups.setdefault(blocks, []).append(placed)
        for group in groups.values():
            turned = [placed for placed in group if placed.tilings[0][-1].lane_count == 1]
            if turned and len(turned) < len(group):
                yield from turned
                yield from (p for p in group if p.node.op.name == "xegpu.prefetch_nd")

    def _before_matrix(self) -> Iterator[Port]:
        for placed in self.plan.placed:
            node = placed.node
            passes = not node.rule.attributes and not self.roles.before_matrix.isdisjoint(
                node.defines
            )
            if (
                node.op.name == "xegpu.store_matrix"
                or node.op.name == "xegpu.load_matrix"
                or passes
            ):
                yield from ((placed, port) for port in placed.layouts)

    def _fails_with_lanes(self, chain: set[Port]) -> bool:
        """Blocking leaves inst_data beside a product's lanes, and statistics have no `order`."""
        ops = [placed.node for placed in _ops(chain)]
        products = any(by.node.op.name == _DPAS for by, _ in chain if isinstance(by, Placed))
        if products and any(node.carries and node.op.regions for node in ops):
            return True
        # Products and conversions keep inst_data beside their lanes, which a transpose mangles.
        operands = (v for node in ops if node.op.name == _DPAS for v in node.op.operands)
        turned = (p for p in _ops(chain) if p.node.op.name == _TRANSPOSE)
        sources = (feed.by for placed in turned for feed in placed.feeds.values())
        converted = any(isinstance(by, Converted) or by.node.op.name == CONVERT for by in sources)
        if converted or not self.roles.after_reshape.isdisjoint(operands):
            return True
        ordered = any(self.layouts[port].flatten()[0].order for port in chain)
        spread = (use.value for node in ops for use in node.uses)
        reduced = any(node.op.name == REDUCTION for node in ops)
        return ordered and (reduced or not self.roles.statistics.isdisjoint(spread))


def _swaps(transpose: Placed) -> bool:
    return tuple(transpose.node.site.attr("permutation")) == (1, 0)

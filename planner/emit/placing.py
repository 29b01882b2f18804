"""From the search's choice to a plan: the ops to write, with their copies and conversions."""

from __future__ import annotations

import numpy as np

from xeplan.models.kernel import Value
from xeplan.models.tiling import Tiling
from xeplan.planner.conversions.costs import cost_of
from xeplan.planner.conversions.routes import route
from xeplan.planner.emit import llvm22_spelling, llvm24_spelling
from xeplan.planner.emit.spelling import spell_layouts
from xeplan.planner.network.edge import Step
from xeplan.planner.network.network import Flow, Node
from xeplan.planner.network.plan import Converted, Feed, Placed, Plan
from xeplan.planner.search.candidates import pinned_tables, recompute
from xeplan.planner.search.ties import Found


def plan_of(found: Found) -> Plan:
    plan = _Placer(found).plan()
    spell_layouts(plan)
    if plan.mode.setting.compiler.propagates_layouts:
        llvm24_spelling.annotate(plan)
    else:
        llvm22_spelling.annotate(plan)
    return plan


class _Placer:
    def __init__(self, found: Found) -> None:
        self.found, self.network = found, found.domains.network
        self.placed: list[Placed] = []
        self.converted: list[Converted] = []
        self.originals = {
            node: self._place(node, ports)
            for node, ports in zip(self.network.nodes, found.ports, strict=True)
        }
        self._made: dict[tuple[Value, Tiling], Placed] = {}

    def plan(self) -> Plan:
        for number, flow in enumerate(self.network.flows):
            self._deliver(number, flow)
        for placed in list(self.placed):
            self._recompute_inputs(placed)
        unwanted = self._keep_unwanted()
        position = {op: at for at, op in enumerate(self.network.kernel.ops)}
        placed_ops = sorted(self.placed, key=lambda placed: position.get(placed.node.op, -1))
        last_resort = self.found.domains.last_resort
        return Plan(self.network, placed_ops, self.converted, self.originals, unwanted, last_resort)

    def _place(self, node: Node, ports: list[Tiling], copy: bool = False) -> Placed:
        memo, cost = self.network.mode.memo, 0.0
        work = {k: int(n) for k, n in memo(node.rule.work, tuple(ports)).items()}
        # Index arithmetic and the like is charged to each op that uses it.
        if node in self.network.number:
            cost = cost_of(work, self.network.mode.setting.weights) * node.executions
            for port, source in self.found.domains.signatures[node].inputs:
                cost += memo(recompute, source, ports[port]).cost
        self.placed.append(Placed(node, ports, work, int(cost), copy))
        return self.placed[-1]

    def _deliver(self, number: int, flow: Flow) -> None:
        feeds: dict[Tiling, Feed] = {}
        made: dict[tuple[Feed, Step], Feed] = {}
        for use in flow.uses:
            user = self.originals[use.node]
            wanted = user.tilings[use.port]
            if wanted not in feeds:
                producer = self.originals[flow.node]
                # A repeat goes right after the original, so that no write can come between.
                if ports := self.found.repeated.get((number, wanted)):
                    producer = self._place(flow.node, ports, copy=True)
                feeds[wanted] = self._convert(flow, producer, wanted, made)
            user.feeds[use] = feeds[wanted]

    def _convert(
        self, flow: Flow, producer: Placed, wanted: Tiling, made: dict[tuple[Feed, Step], Feed]
    ) -> Feed:
        feed, start = Feed(flow.value, producer, flow.port), producer.tilings[flow.port]
        steps = flow.edge.mode.memo(route, flow.edge, start, wanted)
        assert steps is not None
        if flow.written and not steps:
            steps = (Step("regroup", start, wanted),)
        for step in steps:
            if (feed, step) not in made or step.work:
                written = flow.written if step is steps[-1] else None
                self.converted.append(Converted(feed, step, flow.edge.executions, written))
                made[feed, step] = Feed(flow.value, self.converted[-1])
            feed = made[feed, step]
        return feed

    def _recompute_inputs(self, user: Placed) -> None:
        for use in user.node.uses:
            node = self.network.recomputed.get(use.value)
            if node is None:
                continue
            tiling = user.tilings[use.port]
            if (use.value, tiling) not in self._made:
                ports = node.rule.derive(tiling)
                as_pinned = all(constraint.claim.holds(ports) for constraint in node.extras)
                placed = self._place(node, ports, copy=node in self.originals or not as_pinned)
                if not placed.copy:
                    self.originals[node] = placed
                self._made[use.value, tiling] = placed
                self._recompute_inputs(placed)
            user.feeds[use] = Feed(use.value, self._made[use.value, tiling])

    def _keep_unwanted(self) -> list[Node]:
        """They stay in the text, so they need a layout. The last goes first: it may want others."""
        copied = {placed.node for placed in self.placed if placed.copy} - self.originals.keys()
        nodes = [node for node in self.network.recomputed.values() if node in copied]
        tables = pinned_tables(self.network) if nodes else {}
        for node in (node for node in reversed(nodes) if node not in self.originals):
            table = tables[node]
            row = int(np.lexsort((table.tie_break, table.costs))[0])
            self.originals[node] = self._place(node, table.row(row))
            self._recompute_inputs(self.originals[node])
        return nodes

"""A found plan as the ops to write: each with its layouts spelled, its copies and conversions."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from math import prod

import numpy as np

from xeplan.models.kernel import Value
from xeplan.models.layout import AnyLayout
from xeplan.models.tiling import Tiling, same_subgroups
from xeplan.planner.analysis.hazards import Barrier
from xeplan.planner.conversions.costs import cost_of
from xeplan.planner.conversions.routes import Step, route, total_work
from xeplan.planner.emit.speller import Speller
from xeplan.planner.network.network import Bond, Flow, Node, Use
from xeplan.planner.network.placed import Converted, Feed, Placed
from xeplan.planner.search.candidates import pinned_tables, take
from xeplan.planner.search.pricing import repack_costs, repeat_cost, repeated_loads
from xeplan.planner.search.search import Found
from xeplan.planner.targets import target_of

_CONVERT = "xegpu.convert_layout"


class Spelled:
    def __init__(self, found: Found) -> None:
        self.found, self.network = found, found.search.network
        self.mode = self.network.mode
        self.originals = {
            node: Placed(node, ports)
            for node, ports in zip(self.network.nodes, found.ports, strict=True)
        }
        # In the order of the text; conversions in the order in which they must run.
        self.placed = list(self.originals.values())
        self.converted: list[Converted] = []
        self.kernel_attributes: dict[str, str] = {}
        # The kernel needs a `known_block_size`, even if its launch gives the size.
        self.states_size = False
        self._broken_by_copies: list[Bond] = []
        self._made: dict[tuple[Value, Tiling], Placed] = {}
        for number, flow in enumerate(self.network.flows):
            self._deliver(number, flow)
        for placed in list(self.placed):
            self._recompute_inputs(placed)
        # Pinned cheap ops whose users all take a copy.
        self.unwanted = self._keep_unwanted()
        position = {op: at for at, op in enumerate(self.network.kernel.ops)}
        self.placed.sort(key=lambda placed: position.get(placed.node.op, -1))
        Speller(self.network, self.placed, self.converted).spell(position)
        for converted in self.converted:
            converted.input_layout = self.as_written(converted.input_layout)
            converted.target_layout = self.as_written(converted.target_layout)
        target_of(self.mode.setting.compiler).annotate(self)

    def _deliver(self, number: int, flow: Flow) -> None:
        producer = self.originals[flow.node]
        feeds: dict[Tiling, Feed] = {}
        made: dict[tuple[Feed, Step], Feed] = {}
        for use in flow.uses:
            user = self.originals[use.node]
            wanted = user.tilings[use.port]
            if wanted not in feeds:
                feed, start = Feed(flow.value, producer, flow.port), producer.tilings[flow.port]
                steps = route(flow.edge, start, wanted)
                if flow.repeatable and (number, wanted) not in self.found.through_slm:
                    feed, steps = self._cheaper_again(flow, wanted, feed, steps)
                assert steps is not None
                if flow.written and not steps:
                    steps = (Step("regroup", start, wanted),)
                for step in steps:
                    if (feed, step) not in made or step.work:
                        written = flow.written if step is steps[-1] else None
                        self.converted.append(Converted(feed, step, flow.edge.executions, written))
                        made[feed, step] = Feed(flow.value, self.converted[-1])
                    feed = made[feed, step]
                feeds[wanted] = feed
            user.feeds[use] = feeds[wanted]

    def _cheaper_again(
        self, flow: Flow, wanted: Tiling, feed: Feed, steps: tuple[Step, ...] | None
    ) -> tuple[Feed, tuple[Step, ...] | None]:
        """Repeat the load right after the original, so that no write can come between."""
        search = self.found.search
        table = search.loads[self.network.number[flow.node]]
        rows, _ = repeated_loads(flow.edge, table, wanted, 1)
        if not len(rows):
            return feed, steps
        steps_from = [route(flow.edge, table.row(row)[0], wanted) or () for row in rows]
        costs = table.costs[rows] + repack_costs(flow.edge, take(table.ports[0], rows), wanted)
        best = rows[np.lexsort((np.array([*map(len, steps_from)]), costs))[0]]
        if steps is not None and not any(step.kind == "slm" for step in steps):
            price = cost_of(total_work(steps), self.mode.setting.weights) * flow.edge.executions
            if price <= costs.min() + repeat_cost(self.network, flow):
                return feed, steps
        self._broken_by_copies += flow.bonds
        self.placed.append(copy := Placed(flow.node, table.row(best), copy=True))
        return Feed(flow.value, copy), route(flow.edge, copy.tilings[0], wanted)

    def _recompute_inputs(self, user: Placed) -> None:
        for use in user.node.uses:
            node = self.network.recomputed.get(use.value)
            if node is None:
                continue
            tiling = user.tilings[use.port]
            if (use.value, tiling) not in self._made:
                pinned = all(
                    constraint.claim.holds(node.rule.derive(tiling)) for constraint in node.extras
                )
                placed = Placed(
                    node, node.rule.derive(tiling), copy=node in self.originals or not pinned
                )
                if not placed.copy:
                    self.originals[node] = placed
                self._made[use.value, tiling] = placed
                self.placed.append(placed)
                self._recompute_inputs(placed)
            user.feeds[use] = Feed(use.value, self._made[use.value, tiling])

    def _keep_unwanted(self) -> list[Node]:
        """They stay in the text, so they need a layout. The last goes first: it may want others."""
        copied = {placed.node for placed in self.placed if placed.copy} - self.originals.keys()
        nodes = [node for node in self.network.recomputed.values() if node in copied]
        tables = pinned_tables(self.network) if nodes else {}
        for node in (node for node in reversed(nodes) if node not in self.originals):
            table = tables[node]
            placed = Placed(node, table.row(int(np.lexsort((table.oddness, table.costs))[0])))
            self.originals[node] = placed
            self.placed.append(placed)
            self._recompute_inputs(placed)
        return nodes

    def as_written(self, layout: AnyLayout) -> AnyLayout:
        return layout if self.mode.blocked else layout.with_fields(inst_data=None)

    @cached_property
    def _users(self) -> dict[Feed, list[tuple[Placed, Use]]]:
        users: dict[Feed, list[tuple[Placed, Use]]] = {}
        for placed in self.placed:
            for use, feed in placed.feeds.items():
                users.setdefault(feed, []).append((placed, use))
        return users

    @cached_property
    def _converters(self) -> dict[Feed, list[Converted]]:
        converters: dict[Feed, list[Converted]] = {}
        for converted in self.converted:
            converters.setdefault(converted.source, []).append(converted)
        return converters

    def users_of(self, feed: Feed) -> list[tuple[Placed, Use]]:
        return self._users.get(feed, [])

    def asked_of(self, feed: Feed) -> list[AnyLayout]:
        """The layouts in which a value's users, conversions among them, read it."""
        asks = [self.as_written(user.layouts[use.port]) for user, use in self._users.get(feed, [])]
        return asks + [converted.input_layout for converted in self._converters.get(feed, [])]

    def held_in(self, feed: Feed) -> list[AnyLayout]:
        """The inputs of the regroups through which all of a value's uses go, one after another."""
        users, converters = self._users.get(feed, []), self._converters.get(feed, [])
        if len(users) + len(converters) != 1:
            return []
        if converters:
            [converted] = converters
            if converted.step.kind != "regroup":
                return []
            return [converted.input_layout, *self.held_in(Feed(feed.value, converted))]
        [(user, use)] = users
        if use.op.name != _CONVERT:
            return []
        # A conversion in the file is a node for its input, a step, and a node for its result.
        if not user.node.defines:
            return self.held_in(Feed(feed.value, user))
        own = [] if "input_layout" in use.op.attrs else [user.written(0)]
        return own + self.held_in(Feed(use.op.results[0], user))

    def hold(self, feed: Feed, *layouts: AnyLayout) -> None:
        """Pass a value through free conversions, from each of `layouts` to the next."""
        placed = feed.by
        assert isinstance(placed, Placed)
        tiling, held, chain = placed.tilings[feed.port], feed, []
        for source, target in pairwise(map(self.as_written, layouts)):
            step = Step("regroup", tiling, tiling)
            chain.append(Converted(held, step, placed.node.executions, None, source, target))
            held = Feed(feed.value, chain[-1])
        for user, use in self._users.pop(feed, []):
            user.feeds[use] = held
        for converted in self._converters.pop(feed, []):
            converted.source = held
        self.converted[:0] = chain

    def respell(self, converted: Converted, source: AnyLayout, target: AnyLayout) -> None:
        """Give a conversion these spellings, with free conversions around it where they differ."""
        step, at = converted.step, self.converted.index(converted)
        source, target = self.as_written(source), self.as_written(target)
        feed, added = converted.source, []
        if source != converted.input_layout:
            free = Step("regroup", step.start, step.start)
            added.append(
                Converted(feed, free, converted.executions, None, converted.input_layout, source)
            )
            feed = Feed(feed.value, added[-1])
        if target != converted.target_layout:
            added.append(Converted(feed, step, converted.executions, None, source, target))
            feed, source = Feed(feed.value, added[-1]), target
            converted.step = Step("regroup", step.end, step.end)
        converted.source, converted.input_layout = feed, source
        self.converted[at:at] = added

    def split(self, converted: Converted, between: AnyLayout) -> None:
        """A new conversion does the work, and this one hands its result on with the same owners."""
        first = replace(converted, written=None, target_layout=between)
        self.converted.insert(self.converted.index(converted), first)
        converted.source = Feed(converted.value, first)
        converted.input_layout = between
        converted.step = Step("regroup", first.step.end, first.step.end)

    def broken_bonds(self) -> list[Bond]:
        """Pairs of accesses that different subgroups make, so that a barrier must part them."""
        broken = []
        for bond in self.network.bonds:
            a, b = (self.originals[node].tilings[0] for node in (bond.first, bond.second))
            if not same_subgroups(a, b) or bond.owners not in (None, prod(x.sg_count for x in a)):
                broken.append(bond)
        return broken + self._broken_by_copies

    def barriers(self) -> list[Barrier]:
        """Those that the plan adds to keep two accesses in order."""
        found = {barrier.before: barrier for barrier in self.network.hazards.barriers}
        for tie in (bond.tie for bond in self.broken_bonds()):
            if tie and tie.barrier:
                found.setdefault(tie.barrier, Barrier(tie.barrier, tie.race))
        return list(found.values())

    @cached_property
    def work(self) -> Counter[str]:
        """All that one subgroup does, each op counted once."""
        total = total_work([converted.step for converted in self.converted])
        for placed in self.placed:
            total.update(placed.work)
        return total

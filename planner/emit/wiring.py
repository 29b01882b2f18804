"""Look up who reads a value in a plan, and add conversions that move no data."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from xeplan.models.layout import AnyLayout
from xeplan.planner.network.edge import Step
from xeplan.planner.network.network import Use
from xeplan.planner.network.plan import Converted, Feed, Placed, Plan

_CONVERT = "xegpu.convert_layout"


class Wiring:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @cached_property
    def _users(self) -> dict[Feed, list[tuple[Placed, Use]]]:
        users: dict[Feed, list[tuple[Placed, Use]]] = {}
        for placed in self.plan.placed:
            for use, feed in placed.feeds.items():
                users.setdefault(feed, []).append((placed, use))
        return users

    @cached_property
    def _converters(self) -> dict[Feed, list[Converted]]:
        converters: dict[Feed, list[Converted]] = {}
        for converted in self.plan.converted:
            converters.setdefault(converted.source, []).append(converted)
        return converters

    def users_of(self, feed: Feed) -> list[tuple[Placed, Use]]:
        return self._users.get(feed, [])

    def asked_of(self, feed: Feed) -> list[AnyLayout]:
        """The layouts in which a value's users, conversions among them, read it."""
        asks = [
            self.plan.as_written(user.layouts[use.port]) for user, use in self._users.get(feed, [])
        ]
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
        for source, target in pairwise(map(self.plan.as_written, layouts)):
            step = Step("regroup", tiling, tiling)
            chain.append(Converted(held, step, placed.node.executions, None, source, target))
            held = Feed(feed.value, chain[-1])
        for user, use in self._users.pop(feed, []):
            user.feeds[use] = held
        for converted in self._converters.pop(feed, []):
            converted.source = held
        self.plan.converted[:0] = chain

    def respell(self, converted: Converted, source: AnyLayout, target: AnyLayout) -> None:
        """Give a conversion these spellings, with free conversions around it where they differ."""
        step, at = converted.step, self.plan.converted.index(converted)
        source, target = self.plan.as_written(source), self.plan.as_written(target)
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
        self.plan.converted[at:at] = added

    def split(self, converted: Converted, between: AnyLayout) -> None:
        """A new conversion does the work, and this one hands its result on with the same owners."""
        first = replace(converted, written=None, target_layout=between)
        self.plan.converted.insert(self.plan.converted.index(converted), first)
        converted.source = Feed(converted.value, first)
        converted.input_layout = between
        converted.step = Step("regroup", first.step.end, first.step.end)

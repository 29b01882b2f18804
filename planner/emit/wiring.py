"""Look up who reads a value in a plan, and add conversions that move no data."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import pairwise

from xeplan.models.kernel import is_elementwise
from xeplan.models.layout import AnyLayout
from xeplan.models.lazy import cached_property
from xeplan.models.tiling import Tiling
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

    @cached_property
    def _followers(self) -> dict[Placed | Converted, list[tuple[Placed | Converted, int]]]:
        found: dict[Placed | Converted, list[tuple[Placed | Converted, int]]] = {}
        for placed in self.plan.placed:
            for use, feed in placed.feeds.items():
                found.setdefault(feed.by, []).append((placed, use.operand))
        for converted in self.plan.converted:
            found.setdefault(converted.source.by, []).append((converted, 0))
        return found

    def readers(self, start: Placed, through: Container[str]) -> Iterator[tuple[Placed, int]]:
        """Each op and operand that reads a result, past elementwise ops and those named."""
        pending: list[Placed | Converted] = [start]
        seen = set(pending)
        while pending:
            for user, at in self._followers.get(pending.pop(), ()):
                name = _CONVERT
                if isinstance(user, Placed):
                    name = user.node.op.name
                    yield user, at
                if user not in seen and (name in through or is_elementwise(name)):
                    seen.add(user)
                    pending.append(user)

    def asked_of(self, feed: Feed) -> list[AnyLayout]:
        """The layouts in which a value's users, conversions among them, read it."""
        asks = [
            self.plan.as_written(user.layouts[use.port]) for user, use in self._users.get(feed, [])
        ]
        return asks + [converted.input_layout for converted in self._converters.get(feed, [])]

    def arriving(self, converted: Converted) -> list[AnyLayout]:
        """The spellings that the compiler may write over the input of a conversion in the file."""
        entry = converted.source.by
        if not isinstance(entry, Placed) or entry.node.defines:
            return []
        [feed] = entry.feeds.values()
        maker = feed.by
        if isinstance(maker, Converted):
            return [maker.target_layout, *self.asked_of(feed)]
        own = self.plan.as_written(maker.layouts[feed.port])
        is_fixed = maker.node.rule.attributes or maker.node.op.name == _CONVERT
        return [own] if is_fixed else [own, *self.asked_of(feed)]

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
        chain = self._chain(feed, placed.tilings[feed.port], placed.node.executions, layouts)
        held = Feed(feed.value, chain[-1])
        for user, use in self._users.pop(feed, []):
            user.feeds[use] = held
        for converted in self._converters.pop(feed, []):
            converted.source = held
        self.plan.converted[:0] = chain

    def hold_use(self, user: Placed, use: Use, *layouts: AnyLayout) -> None:
        """Like `hold`, for one use alone. Nothing is held after this."""
        feed = user.feeds[use]
        chain = self._chain(feed, user.tilings[use.port], user.node.executions, layouts)
        user.feeds[use] = Feed(feed.value, chain[-1])
        self.plan.converted += chain

    def _chain(
        self, feed: Feed, tiling: Tiling, executions: int, layouts: tuple[AnyLayout, ...]
    ) -> list[Converted]:
        step, chain = Step("regroup", tiling, tiling), []
        for source, target in pairwise(map(self.plan.as_written, layouts)):
            chain.append(Converted(feed, step, executions, None, source, target))
            feed = Feed(feed.value, chain[-1])
        return chain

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

    def lead_in(self, converted: Converted, arriving: AnyLayout) -> None:
        """A free conversion takes the value as it arrives, so that this one keeps its input."""
        sides = arriving, converted.input_layout
        [first] = self._chain(converted.source, converted.step.start, converted.executions, sides)
        self.plan.converted.insert(self.plan.converted.index(converted), first)
        converted.source = Feed(converted.value, first)

    def split(self, converted: Converted, between: AnyLayout) -> None:
        """A new conversion does the work, and this one hands its result on with the same owners."""
        first = replace(converted, written=None, target_layout=between)
        self.plan.converted.insert(self.plan.converted.index(converted), first)
        converted.source = Feed(converted.value, first)
        converted.input_layout = between
        converted.step = Step("regroup", first.step.end, first.step.end)

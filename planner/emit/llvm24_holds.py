"""Hold the results whose layout LLVM 24 would derive wrongly, or not at all.

Propagation works backwards from each op's users. A conversion that changes nothing is a user whose
wish we can write down.
"""

from __future__ import annotations

from xeplan.models.kernel import ANCHORS, Kernel, is_elementwise
from xeplan.models.layout import LANES, Layout, Slice
from xeplan.models.relations import Merged
from xeplan.models.spelling import spell
from xeplan.planner.emit.arrays import restacked_type
from xeplan.planner.emit.liveness import live_ops
from xeplan.planner.emit.wiring import Wiring
from xeplan.planner.network.network import Use
from xeplan.planner.network.plan import Converted, Feed, Placed

_BROADCAST = "vector.broadcast"
_KEEPING = ("xegpu.convert_layout", "vector.shape_cast", "vector.transpose")
_CARRYING = ("scf.for", "scf.while", "scf.if")


def hold_results(wiring: Wiring) -> None:
    for placed in wiring.plan.placed:
        name = placed.node.op.name
        turns_a_slice = _transposes_a_slice(wiring, placed)
        needs_plain = turns_a_slice or _splits_into_a_slice(wiring, placed)
        if needs_plain and _reaches_a_reduction(wiring, placed):
            _hold_past_subgroups(wiring, placed)
        elif turns_a_slice or splits_a_dimension(placed) or _slices_to_one(wiring, placed):
            _hold_split(wiring, placed)
        elif name == "vector.transpose" and _reaches_a_split(wiring, placed):
            _hold_through_blocking(wiring, placed)
        if name == "vector.shape_cast":
            _hold_joined_runs(wiring, placed)
        if _folds_into_a_cast(wiring, placed) and _is_one_tile(placed):
            _hold_through_blocking(wiring, placed)
        elif any(fails(wiring, placed) for fails in _NEEDS_HOLDING):
            _hold_result(wiring, _result_of(placed))
        if name == "vector.multi_reduction" and placed.node.rule.results:
            _hold_reduction(wiring, placed)
    for converted in list(wiring.plan.converted):
        if converted.step.kind == "slm":
            _hold_before_slm(wiring, converted.source)
    _hold_before_totals(wiring)


def _result_of(placed: Placed) -> Feed:
    return Feed(placed.node.op.results[0], placed, placed.node.rule.results[0])


def _hold_reduction(wiring: Wiring, placed: Placed) -> None:
    """Propagation lays out a reduction's source by what the user of its result asks for.

    It takes the parent of a slice, tiles and all. Lanes go across the rows only for a plain layout.
    Each run may find another user first, so a conversion that changes nothing is the only one.
    """
    value, tiling = placed.node.op.results[0], placed.tilings[0]
    feed, wanted = Feed(value, placed, 1), [wiring.plan.as_written(placed.layouts[1])]
    along_rows = tiling[-1].lane_count == min(tiling[-1].sg_data, LANES)
    along_rows &= all(axis.lane_count == 1 for axis in tiling[:-1])
    has_default = (
        wiring.plan.mode.blocked and not wiring.plan.mode.setting.compiler.keeps_reduction_lanes
    )
    if has_default and not along_rows:
        # The subgroup run overwrites the input of the first conversion, and the target of the last
        # if it leads to another such reduction. Both are then dropped, so it takes three.
        plain = spell(placed.tilings[1], value.type.shape, wiring.plan.mode.workgroup)
        wanted = [plain] * 3
    elif has_default and _is_reduced_again(wiring, placed):
        wanted *= 2
    asked = wiring.asked_of(feed)
    if asked and wiring.held_in(feed)[: len(wanted)] != wanted:
        wiring.hold(feed, *wanted, asked[0])


def _is_reduced_again(wiring: Wiring, placed: Placed) -> bool:
    readers = wiring.readers(placed, (*_KEEPING, *_CARRYING))
    return any(user.node.op.name == "vector.multi_reduction" and not at for user, at in readers)


def splits_a_dimension(placed: Placed) -> bool:
    return _splits_or_merges(placed) and placed.node.rule.results[0] == 0


def _splits_or_merges(placed: Placed) -> bool:
    return any(isinstance(relation, Merged) for relation in placed.node.rule.relations)


def _transposes_a_slice(wiring: Wiring, placed: Placed) -> bool:
    """Propagation permutes the parent of a slice wrongly, so it must find a plain layout."""
    if placed.node.op.name != "vector.transpose":
        return False
    pending, seen = [placed], {placed}
    while pending:
        feed = _result_of(pending.pop())
        if any(isinstance(layout, Slice) for layout in wiring.asked_of(feed)):
            return True
        # A cast that is asked for a slice asks its source for one, whatever we spelled.
        for user, _ in wiring.users_of(feed):
            name = user.node.op.name
            if user not in seen and (name == "vector.shape_cast" or is_elementwise(name)):
                seen.add(user)
                pending.append(user)
    return False


def _splits_into_a_slice(wiring: Wiring, placed: Placed) -> bool:
    """Whether a workgroup's split is read by a cast that adds unit dimensions."""
    if not (wiring.plan.mode.workgroup and splits_a_dimension(placed)):
        return False
    return any(
        user.node.op.name == "vector.shape_cast" and isinstance(user.layouts[use.port], Slice)
        for user, use in wiring.users_of(_result_of(placed))
    )


def _reaches_a_reduction(wiring: Wiring, placed: Placed) -> bool:
    readers = wiring.readers(placed, (*_KEEPING[1:], *_CARRYING, _BROADCAST))
    return any(user.node.op.name == "vector.multi_reduction" for user, _ in readers)


def _hold_past_subgroups(wiring: Wiring, placed: Placed) -> None:
    """The subgroup run drops a conversion that leads to a reduction, so another stands before it.

    That one writes its order out, or blocking would drop it.
    """
    feed, plan = _result_of(placed), wiring.plan
    plain = plan.as_written(spell(placed.tilings[0], feed.value.type.shape, plan.mode.workgroup))
    order = plain.effective("order")
    ordered = plain.with_fields(order=order)
    if wiring.held_in(feed)[:2] != [plain, ordered]:
        wiring.hold(feed, plain, ordered, wiring.asked_of(feed)[0])


def _hold_through_blocking(wiring: Wiring, placed: Placed) -> None:
    """Blocking drops a conversion between equal spellings, so this one writes its order out."""
    feed = _result_of(placed)
    asked = wiring.asked_of(feed)
    if isinstance(asked[0], Layout) and asked[0].order is None:
        wiring.hold(feed, asked[0], asked[0].with_fields(order=asked[0].full_order), asked[0])


def _reaches_a_split(wiring: Wiring, placed: Placed) -> bool:
    """On one tile a split may only add a unit dimension, and then it asks for a slice."""
    readers = wiring.readers(
        placed, (*_CARRYING, *_KEEPING[:2]) if _merges(wiring, placed) else _CARRYING
    )
    return any(splits_a_dimension(user) for user, _ in readers)


def _merges(wiring: Wiring, placed: Placed) -> bool:
    """Whether its readers join dimensions. A split behind them then asks through that cast."""
    readers = wiring.readers(placed, _CARRYING)
    return any(_splits_or_merges(user) for user, _ in readers)


def hold_unread(wiring: Wiring) -> None:
    """No user asks for what a loop or a branch carries in vain, and the compiler stops at that."""
    plan = wiring.plan
    for placed in (x for x in plan.placed if x.node.op.name in _CARRYING):
        in_part = not plan.mode.workgroup and _is_read_in_part(wiring, placed)
        for use, feed in placed.feeds.items():
            is_anchored = isinstance(feed.by, Placed) and feed.by.node.rule.attributes
            if is_anchored or (_is_read(plan.network.kernel, use) and not in_part):
                continue
            asked = plan.as_written(placed.layouts[0])
            # Blocking drops a conversion between equal spellings.
            other = spell(placed.tilings[0], use.value.type.shape, plan.mode.workgroup, True)
            maker = use.value.op
            if not maker or maker.attrs.get("input_layout") != plan.as_written(other):
                wiring.hold_use(placed, use, asked, other, asked)


def _is_read_in_part(wiring: Wiring, placed: Placed) -> bool:
    """Blocking carries each tile on its own, and a slice leaves some of those unread."""
    return any(
        (user.node.op.name, at)
        in (("vector.extract_strided_slice", 0), ("vector.insert_strided_slice", 1))
        for user, at in wiring.readers(placed, (*_KEEPING, *_CARRYING, _BROADCAST))
    )


def _is_read(kernel: Kernel, use: Use) -> bool:
    """A start is read as the loop's argument, and the yield of a single trip as its result."""
    op, names = use.node.op, list(use.node.defines)
    if use.op is op:
        names = names[:1]
    elif op.attrs.get("trip_count") == 1:
        names = names[1:]
    return not live_ops(kernel).isdisjoint(names)


def _slices_to_one(wiring: Wiring, placed: Placed) -> bool:
    """A user may want lanes on the unit dimension, and the slice would ask its source for them."""
    op = placed.node.op
    if op.name != "vector.extract_strided_slice":
        return False
    [source] = (feed.by for feed in placed.feeds.values())
    stacked = restacked_type(source, True) if isinstance(source, Placed) else None
    extents = zip(op.results[0].type.shape, (stacked or op.operands[0].type).shape, strict=True)
    return any(part == 1 < whole for part, whole in extents) and any(
        user.node.op.name == _BROADCAST or is_elementwise(user.node.op.name)
        for user, _ in wiring.users_of(Feed(op.results[0], placed))
    )


def _hold_split(wiring: Wiring, placed: Placed) -> None:
    """Propagation aborts where it has to join dimensions in a layout with a written `order`."""
    rule = placed.node.rule
    feed = Feed(placed.node.op.results[0], placed)
    plain = wiring.plan.as_written(
        spell(placed.tilings[0], rule.shapes[0], wiring.plan.mode.workgroup)
    )
    asked = wiring.asked_of(feed)
    by_anchors = all(
        user.node.rule.attributes or use.op.name == "xegpu.convert_layout"
        for user, use in wiring.users_of(feed)
    )
    # The subgroup run drops a conversion that leads to a reduction. That one may change a
    # lane_data which moves nothing here, but decides the lanes of the joined dimension.
    has_runs = any(axis.lane_count == 1 < axis.lane_data for axis in placed.tilings[0])
    held = wiring.held_in(feed)
    is_held = held[:1] == [plain] and (len(held) > 1 or not has_runs)
    if not asked or (by_anchors and set(asked) == {plain} and not has_runs) or is_held:
        return
    layouts = [plain, plain] if has_runs and not held else [plain]
    wiring.hold(feed, *layouts, asked[0])


def _hold_joined_runs(wiring: Wiring, placed: Placed) -> None:
    """Propagation can give a cast that drops a dimension the sliced extent of its result's slice.

    It does so next to a regroup of each lane's runs, so the result must have a plain layout.
    """
    op, port = placed.node.op, placed.node.rule.results[0]
    feed, tiling = Feed(op.results[0], placed, port), placed.tilings[port]
    shape = op.results[0].type.shape
    sources = (source.by for source in placed.feeds.values())
    before = [source.step.start for source in sources if isinstance(source, Converted)]
    has_runs = any(axis.lane_count == 1 < axis.lane_data for x in (tiling, *before) for axis in x)
    asked = wiring.asked_of(feed)
    drops = len(shape) < len(op.operands[0].type.shape)
    if drops and has_runs and any(isinstance(layout, Slice) for layout in asked):
        plain = wiring.plan.as_written(spell(tiling, shape, wiring.plan.mode.workgroup))
        if wiring.held_in(feed)[:2] != [plain, plain]:  # a gap in the ids makes it a slice itself
            wiring.hold(feed, plain, plain, asked[0])


def _folds_into_a_cast(wiring: Wiring, placed: Placed) -> bool:
    """The compiler would fold a split and a merge into one cast, which it cannot lay out."""
    if placed.node.op.name != "vector.shape_cast":
        return False
    # Behind a cast that only adds or drops unit dimensions, a merge is still a merge.
    folds = _splits_or_merges if _splits_or_merges(placed) else splits_a_dimension
    return any(folds(user) for user, _ in wiring.users_of(_result_of(placed)))


def _is_one_tile(placed: Placed) -> bool:
    """Blocking then puts no slices around it."""
    return all(axis.inst == axis.sg_data for axis in placed.tilings[placed.node.rule.results[0]])


def _is_copied_alone(wiring: Wiring, placed: Placed) -> bool:
    """Propagation copies a cast for each spelling that is asked of it, but not its source."""
    if placed.node.op.name != "vector.shape_cast" or not _is_cheap(wiring, placed):
        return False
    # It copies the cheap ops that read the cast too, and each copy asks in its own spelling.
    pending, seen = [placed], {placed}
    while pending:
        feed = _result_of(pending.pop())
        if len(set(wiring.asked_of(feed))) > 1:
            return True
        users = {user for user, _ in wiring.users_of(feed) if _is_cheap(wiring, user)} - seen
        pending += users
        seen |= users
    return False


def _is_cheap(wiring: Wiring, placed: Placed) -> bool:
    return any(value in wiring.plan.network.recomputed for value in placed.node.op.results)


def _feeds_only_dead_ops(wiring: Wiring, placed: Placed) -> bool:
    """CSE drops only the last op of a dead chain, and no anchor gives the others a layout."""
    node, kernel = placed.node, wiring.plan.network.kernel
    if node.op.regions or len(node.op.results) != 1 or not node.rule.results:
        return False
    if node.op.name in ANCHORS or node.op.name == "xegpu.convert_layout":
        return False
    users = [user for user, _ in kernel.uses(node.op.results[0])]
    return bool(users) and all(
        user.results and not user.regions and not any(map(kernel.uses, user.results))
        for user in users
    )


_NEEDS_HOLDING = (_folds_into_a_cast, _is_copied_alone, _feeds_only_dead_ops)


def _hold_result(wiring: Wiring, feed: Feed) -> None:
    if (asked := wiring.asked_of(feed)) and not wiring.held_in(feed):
        wiring.hold(feed, asked[0], asked[0])


def _hold_before_slm(wiring: Wiring, feed: Feed) -> None:
    """The compiler's stores to SLM ask for rows of 16, and so do all ops back to the last anchor.

    That breaks a cast of narrow floats, and a branch or `scf.while` that carries other tiles.
    """
    pending, seen = [feed.by], {feed.by}
    while pending:
        maker = pending.pop()
        if isinstance(maker, Converted) or maker.node.op.name in (*ANCHORS, "xegpu.convert_layout"):
            continue
        if maker.node.op.name in ("scf.if", "scf.while") or maker.node.site.attr("narrow_cast"):
            _hold_result(wiring, feed)
            return
        sources = {source.by for source in maker.feeds.values()} - seen
        pending += sources
        seen |= sources


def _hold_before_totals(wiring: Wiring) -> None:
    """The subgroup run drops a lone regroup before a reduction to a scalar.

    The reduction's tiles then reach back to an `scf.while`, in which nothing mends the conflict.
    """
    plan = wiring.plan
    if not plan.mode.workgroup or all(x.node.op.name != "scf.while" for x in plan.placed):
        return
    totals = (x for x in plan.placed if x.node.op.name == "vector.multi_reduction")
    pending = [x for x in totals if not x.node.rule.results]
    seen: set[Placed | Converted] = set(pending)
    while pending:
        for maker in [feed.by for feed in pending.pop().feeds.values() if feed.by not in seen]:
            seen.add(maker)
            if isinstance(maker, Placed) and is_elementwise(maker.node.op.name):
                pending.append(maker)
            elif isinstance(maker, Converted) and _is_lone_regroup(maker):
                wiring.lead_in(maker, maker.input_layout)


def _is_lone_regroup(converted: Converted) -> bool:
    source = converted.source.by
    follows_one = isinstance(source, Converted) or source.node.op.name == "xegpu.convert_layout"
    return converted.step.kind == "regroup" and not (follows_one or converted.written)

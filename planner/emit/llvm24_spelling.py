"""How a plan reaches LLVM 24: in anchors and conversions, from which it propagates the rest."""

from __future__ import annotations

from xeplan.models.kernel import ANCHORS, Kernel, Op, Value, is_elementwise
from xeplan.models.layout import LANES, AnyLayout, Shape, Slice
from xeplan.models.relations import Merged
from xeplan.models.spelling import complete, spell, widened
from xeplan.models.tiling import LANE_FIELDS, SG_FIELDS, Axis, Tiling, period
from xeplan.planner.emit.disguises import choose_disguises
from xeplan.planner.emit.wiring import Wiring
from xeplan.planner.network.plan import Converted, Feed, Placed, Plan

_BROADCAST = "vector.broadcast"
_REARRANGING = (_BROADCAST, "vector.shape_cast", "vector.transpose")
_KEEPING = ("xegpu.convert_layout", "vector.shape_cast", "vector.transpose")


def annotate(plan: Plan) -> None:
    wiring = Wiring(plan)
    _keep_steps_apart(wiring)
    for placed in plan.placed:
        if _splits_a_dimension(placed) or _transposes_a_slice(wiring, placed):
            _hold_split(wiring, placed)
        if _slices_to_one(wiring, placed):
            _hold_split(wiring, placed)
        if placed.node.op.name == "vector.shape_cast":
            _hold_joined_runs(wiring, placed)
        if any(fails(wiring, placed) for fails in _NEEDS_HOLDING):
            _hold_result(wiring, placed)
        if placed.node.op.name != "vector.multi_reduction":
            continue
        if placed.node.rule.results:
            _hold_reduction(wiring, placed)
        elif plan.mode.workgroup:
            # A scalar has no layout to tell propagation the subgroup count, so the kernel must.
            plan.states_size = True
    for converted in list(plan.converted):
        shape, step = converted.value.type.shape, converted.step
        converted.input_layout = _fitted(plan, converted.input_layout, step.start, shape)
        converted.target_layout = _fitted(plan, converted.target_layout, step.end, shape)
        if converted.step.kind == "lane":
            _spell_for_pattern(wiring, converted)
        elif converted.step.kind == "slm":
            _keep_visible(wiring, converted)
            _load_without_wrapping(wiring, converted)
        else:
            _regroup_alone(wiring, converted)
    _keep_arrays(wiring)
    for placed in plan.placed:
        rule = placed.node.rule
        placed.attributes = {name: placed.written(port) for name, port in rule.attributes.items()}
        if placed.node.descriptor and placed.node.descriptor.type.layout:
            placed.descriptor = placed.attributes["layout"]
        elif plan.last_resort and _asked_for(placed):
            # Nothing else records the pin that forced this plan.
            placed.attributes["layout_result_0"] = placed.written(rule.results[0])
    _keep_apart(plan)
    choose_disguises(plan.placed)
    for placed in plan.placed:
        if plan.mode.workgroup and _broadcasts_a_constant(placed):
            placed.disguise += 1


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
    elif has_default and _is_reduced_again(wiring.plan.network.kernel, value):
        wanted *= 2
    asked = wiring.asked_of(feed)
    if asked and wiring.held_in(feed)[: len(wanted)] != wanted:
        wiring.hold(feed, *wanted, asked[0])


def _is_reduced_again(kernel: Kernel, value: Value) -> bool:
    """Whether a reduction reads it, or what ops that keep its elements make of it."""
    pending, seen = [value], set[Op]()
    while pending:
        for user, at in kernel.uses(pending.pop()):
            if user.name == "vector.multi_reduction" and at == 0:
                return True
            if user not in seen and (is_elementwise(user.name) or user.name in _KEEPING):
                seen.add(user)
                pending += user.results
    return False


def _splits_a_dimension(placed: Placed) -> bool:
    return _splits_or_merges(placed) and placed.node.rule.results[0] == 0


def _transposes_a_slice(wiring: Wiring, placed: Placed) -> bool:
    """Propagation permutes the parent of a slice wrongly, so it must find a plain layout."""
    op = placed.node.op
    if op.name != "vector.transpose":
        return False
    return any(isinstance(layout, Slice) for layout in wiring.asked_of(Feed(op.results[0], placed)))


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
    wiring.hold(feed, plain, asked[0])


def _hold_joined_runs(wiring: Wiring, placed: Placed) -> None:
    """Propagation can give a cast that drops a dimension the sliced extent of its result's slice.

    It does so where a regroup of each lane's runs follows, so that must start from a plain layout.
    """
    op, port = placed.node.op, placed.node.rule.results[0]
    feed, tiling = Feed(op.results[0], placed, port), placed.tilings[port]
    shape = op.results[0].type.shape
    has_runs = any(axis.lane_count == 1 < axis.lane_data for axis in tiling)
    asked = wiring.asked_of(feed)
    drops = len(shape) < len(op.operands[0].type.shape)
    if drops and has_runs and any(isinstance(layout, Slice) for layout in asked):
        plain = wiring.plan.as_written(spell(tiling, shape, wiring.plan.mode.workgroup))
        wiring.hold(feed, plain, plain, asked[0])


def _folds_into_a_user(wiring: Wiring, placed: Placed) -> bool:
    """Whether the compiler would fold it and its user into one op, which then has no layout."""
    op = placed.node.op
    if not _is_constant(placed) and op.name != "vector.shape_cast":
        return False
    feed = Feed(op.results[0], placed, placed.node.rule.results[0])
    users = [user for user, _ in wiring.users_of(feed)]
    if op.name == "vector.shape_cast":
        casts = [user for user in users if user.node.op.name == op.name]
        return any(_splits_or_merges(user) and _splits_or_merges(placed) for user in casts)
    if _is_splat(placed) and any(user.node.op.name in _REARRANGING for user in users):
        return wiring.plan.mode.workgroup
    shared_out = any(axis.sg_count > 1 for axis in placed.tilings[0])
    if shared_out and any(user.node.op.name == "vector.shape_cast" for user in users):
        return True
    return any(
        is_elementwise(user.node.op.name)
        and all(_stays_constant(feed.by) for feed in user.feeds.values())
        for user in users
    )


def _is_constant(placed: Placed) -> bool:
    return placed.as_constant or placed.node.op.name == "arith.constant"


def _stays_constant(by: Placed | Converted) -> bool:
    """The conversion that holds another operand does not count: it is folded first."""
    while isinstance(by, Converted) and not by.written:
        by = by.source.by
    return isinstance(by, Placed) and _is_constant(by)


def _is_copied_alone(wiring: Wiring, placed: Placed) -> bool:
    """Propagation copies a cast for each spelling that is asked of it, but not its source."""
    op = placed.node.op
    if op.name != "vector.shape_cast" or op.results[0] not in wiring.plan.network.recomputed:
        return False
    return len(set(wiring.asked_of(Feed(op.results[0], placed, placed.node.rule.results[0])))) > 1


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


def _slices_to_one(wiring: Wiring, placed: Placed) -> bool:
    """A user may want lanes on the unit dimension, and the slice would ask its source for them."""
    op = placed.node.op
    if op.name != "vector.extract_strided_slice":
        return False
    extents = zip(op.results[0].type.shape, op.operands[0].type.shape, strict=True)
    return any(part == 1 < whole for part, whole in extents) and any(
        user.node.op.name == _BROADCAST or is_elementwise(user.node.op.name)
        for user, _ in wiring.users_of(Feed(op.results[0], placed))
    )


_NEEDS_HOLDING = (_folds_into_a_user, _is_copied_alone, _feeds_only_dead_ops)


def _broadcasts_a_constant(placed: Placed) -> bool:
    """Distribution would fold it into a constant without a layout."""
    op = placed.node.op
    if op.name != _BROADCAST or op.operands[0].type.is_vector:
        return False
    maker = op.operands[0].op
    return maker is not None and maker.name == "arith.constant"


def _splits_or_merges(placed: Placed) -> bool:
    return any(isinstance(relation, Merged) for relation in placed.node.rule.relations)


def _hold_result(wiring: Wiring, placed: Placed) -> None:
    feed = Feed(placed.node.op.results[0], placed, placed.node.rule.results[0])
    if (asked := wiring.asked_of(feed)) and not wiring.held_in(feed):
        wiring.hold(feed, asked[0], asked[0])


def _fitted(plan: Plan, layout: AnyLayout, tiling: Tiling, shape: Shape) -> AnyLayout:
    """A pin may give a unit dimension a broadcast's sg_data, which a conversion does not take."""
    blocks = zip(layout.effective("sg_data") or (), shape, strict=False)
    if all(data <= extent for data, extent in blocks):
        return layout
    return plan.as_written(spell(tiling, shape, True))


def _asked_for(placed: Placed) -> bool:
    node = placed.node
    plain = not (placed.copy or node.carries or node.rule.attributes) and 0 in node.rule.results
    return plain and any(pin.origin == "request" for _, pin in node.pins)


def _keep_arrays(wiring: Wiring) -> None:
    """A wide load gets its array length only if nothing but a change of tile follows it.

    Propagation may respell that conversion for its user, or move it below an elementwise op.
    A second conversion holds the first in place.
    """
    kernel = wiring.plan.network.kernel
    splits = any(map(_splits_a_dimension, wiring.plan.placed))
    held_by_anchors: dict[object, bool] = {}
    for placed in wiring.plan.placed:
        for feed in placed.feeds.values():
            anchor = bool(placed.node.rule.attributes)
            held_by_anchors[feed.by] = held_by_anchors.get(feed.by, True) and anchor
    for converted in wiring.plan.converted:
        # The stores to SLM get no layout from us, and ask for the default order.
        if converted.step.kind == "slm" and converted.input_layout.effective("order") == (0, 1):
            held_by_anchors[converted.source.by] = False
    for converted in list(wiring.plan.converted):
        maker, step = converted.source.by, converted.step
        if not isinstance(maker, Placed) or not wiring.plan.mode.blocked or len(step.start) != 2:
            continue
        source = converted.value.op
        loaded = source is not None and source.name == "xegpu.load_nd"
        if not loaded or min(step.start[-1].lane_count, step.start[-1].lane_rounds) == 1:
            continue
        held = held_by_anchors.get(converted, True)
        if converted.written:
            users = (user.name for user, _ in kernel.uses(converted.written.results[0]))
            held = all(name in ANCHORS or name == "xegpu.convert_layout" for name in users)
        cut = converted.input_layout.flatten()[0].with_fields(
            inst_data=tuple(axis.inst for axis in step.end)
        )
        if not held or cut != converted.target_layout:
            wiring.split(converted, cut)
        if not held and splits and cut.full_order == (1, 0):
            # On single tiles a split asks for a slice, which would put a conversion on the load.
            # Conversions that respell the order outlive blocking, and take that request instead.
            wiring.split(converted, cut.with_fields(order=None if cut.order else (1, 0)))


def _keep_apart(plan: Plan) -> None:
    """The pipeline starts with CSE, which would merge equal ops that we gave different layouts.

    Propagation copies few of them again, and converts the rest, which fails on indices and masks.
    It ignores `layout_result_0`, but CSE does not. A splat is copied again for any user but a loop,
    a branch or a conversion.
    """
    alike: dict[tuple[object, ...], list[Placed]] = {}
    for placed in plan.placed:
        op = placed.node.op
        if op.results and (op.results[0] in plan.network.recomputed or op.name == _BROADCAST):
            types = (value.type for value in (*op.operands, *op.results))
            is_table = placed.as_constant or "elements" in op.attrs
            alike.setdefault(("table" if is_table else op.name, *types), []).append(placed)
    carried = {f.by for p in plan.placed if p.node.carries for f in p.feeds.values()}
    carried |= {converted.source.by for converted in plan.converted}
    for group in alike.values():
        splats = all(_is_splat(placed) and placed not in carried for placed in group)
        if not splats and len({placed.tilings[0] for placed in group}) > 1:
            for placed in group:
                placed.attributes["layout_result_0"] = placed.written(0)


def _keep_steps_apart(wiring: Wiring) -> None:
    """Distribution and blocking cut steps into equal ops, which merge whatever their lanes.

    Where that would happen, all but one are written as constants.
    """
    steps = [placed for placed in wiring.plan.placed if placed.node.op.name == "vector.step"]
    axes = {placed.tilings[0][0] for placed in steps}
    reshaped = {placed.tilings[0][0] for placed in steps if _is_reshaped(wiring, placed)}

    def claim(axis: Axis) -> tuple[object, ...]:
        # As a constant it would fold into a table of higher rank, which lanes cannot share out.
        return (axis in reshaped and axis.lane_count > 1, axis[LANE_FIELDS])

    for placed in steps:
        own = placed.tilings[0][0]
        rivals = (x for x in axes if x.inst == own.inst or x[SG_FIELDS] == own[SG_FIELDS])
        rivals = (x for x in rivals if x.lane_count > 1 and x[LANE_FIELDS] != own[LANE_FIELDS])
        if any(claim(x) > claim(own) for x in rivals):
            placed.as_constant = True


def _is_reshaped(wiring: Wiring, placed: Placed) -> bool:
    """Whether a `shape_cast` reads it, or what elementwise ops make of it."""
    pending, seen = [placed], {placed}
    while pending:
        maker = pending.pop()
        for user, _ in wiring.users_of(Feed(maker.node.op.results[0], maker)):
            if user.node.op.name == "vector.shape_cast":
                return True
            if is_elementwise(user.node.op.name) and user not in seen:
                seen.add(user)
                pending.append(user)
    return False


def _is_splat(placed: Placed) -> bool:
    return bool(placed.node.op.attrs.get("splat"))


def _spell_for_pattern(wiring: Wiring, converted: Converted) -> None:
    """The lane patterns match on spelling: slice or plain, and one order on both sides."""
    step, shape, workgroup = converted.step, converted.value.type.shape, wiring.plan.mode.workgroup
    assert step.case
    if step.case.by_donor:
        return
    sides = (converted.input_layout, converted.target_layout)
    orders = {side.effective("order") for side in sides}
    sliced = tuple(bool(side.flatten()[1]) for side in sides)
    if step.case.packed:
        wanted = (sides[0], complete(sides[0], step.end, shape, workgroup, True))
        if len(orders) > 1 and wanted[1]:
            wiring.respell(converted, sides[0], wanted[1])
        return
    default = orders == {tuple(reversed(range(len(shape))))}
    if sliced != step.case.slices or not default:
        first, second = (
            spell(tiling, shape, workgroup, as_slice)
            for tiling, as_slice in zip((step.start, step.end), step.case.slices, strict=True)
        )
        wiring.respell(converted, first, second)


def _regroup_alone(wiring: Wiring, converted: Converted) -> None:
    """Lanes that wrap on one tile would not on another, so they are respelled first.

    And unless one tile divides the other, both sides must be spelled alike.
    """
    step, source, shape = converted.step, converted.input_layout, converted.value.type.shape
    sides = ((source, step.start), (converted.target_layout, step.end))
    if not converted.written and step.start != step.end and any(_wraps(*s, shape) for s in sides):
        workgroup = wiring.plan.mode.workgroup
        wiring.respell(converted, *(spell(t, shape, workgroup) for t in (step.start, step.end)))
        return
    pairs = [(x.inst, y.inst) for x, y in zip(step.start, step.end, strict=True)]
    if all(a % b == 0 for a, b in pairs) or all(b % a == 0 for a, b in pairs):
        return
    alike = complete(source, step.end, shape, wiring.plan.mode.workgroup, True)
    if alike and not converted.written:
        wiring.respell(converted, source, alike)


def _wraps(layout: AnyLayout, tiling: Tiling, shape: Shape) -> bool:
    along = zip(layout.effective("lane_layout") or (), tiling, shape, strict=False)
    return any(count != axis.lane_count and extent > 1 for count, axis, extent in along)


def _load_without_wrapping(wiring: Wiring, converted: Converted) -> None:
    """The loads from SLM want inst_data to be lane_layout x lane_data, even on a unit dimension."""
    end = converted.step.end
    if converted.target_layout.effective("lane_layout") != tuple(x.lane_count for x in end):
        exact = spell(end, converted.value.type.shape, True)
        wiring.respell(converted, converted.input_layout, exact)
    elif any(_stretches_lanes(u) for u, _ in wiring.users_of(Feed(converted.value, converted))):
        # Propagation would write the broadcast's lanes into the conversion before it.
        wiring.split(converted, converted.target_layout)


def _stretches_lanes(placed: Placed) -> bool:
    op = placed.node.op
    if op.name != _BROADCAST:
        return False
    along = zip(reversed(op.operands[0].type.shape), reversed(placed.tilings[0]), strict=False)
    return any(extent == 1 < axis.lane_count for extent, axis in along)


def _keep_visible(wiring: Wiring, converted: Converted) -> None:
    """Upstream compares only as many subgroups as the input's grid has, so give it enough."""
    source, target = converted.input_layout, converted.target_layout
    shape = converted.value.type.shape
    if _looks_the_same(source, target, shape):
        wider = widened(source, shape, period(converted.step.end, "sg"))
        wiring.respell(converted, wider, target)


def _looks_the_same(source: AnyLayout, target: AnyLayout, shape: Shape) -> bool:
    return all(
        source.block_starts("sg", owner, shape) == target.block_starts("sg", owner, shape)
        for owner in range(source.owners("sg"))
    )

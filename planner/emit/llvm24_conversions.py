"""Spell each conversion so that LLVM 24 neither drops it nor rewrites it."""

from __future__ import annotations

from xeplan.models.kernel import ANCHORS
from xeplan.models.layout import AnyLayout, Shape, Slice
from xeplan.models.spelling import complete, spell, widened
from xeplan.models.tiling import Tiling, period
from xeplan.planner.emit.llvm24_holds import splits_a_dimension
from xeplan.planner.emit.wiring import Wiring
from xeplan.planner.network.plan import Converted, Feed, Placed, Plan


def spell_conversions(wiring: Wiring) -> None:
    plan = wiring.plan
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


def _fitted(plan: Plan, layout: AnyLayout, tiling: Tiling, shape: Shape) -> AnyLayout:
    """A pin may give a unit dimension a broadcast's sg_data, which a conversion does not take."""
    blocks = zip(layout.effective("sg_data") or (), shape, strict=False)
    if all(data <= extent for data, extent in blocks):
        return layout
    return plan.as_written(spell(tiling, shape, True))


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


def _keep_visible(wiring: Wiring, converted: Converted) -> None:
    """Upstream compares only as many subgroups as the input's grid has, so give it enough."""
    source, target = converted.input_layout, converted.target_layout
    shape = converted.value.type.shape
    if _looks_the_same(source, target, shape):
        wider = widened(source, shape, period(converted.step.end, "sg"))
        wiring.respell(converted, wider, target)
    for arriving in wiring.arriving(converted):
        if _looks_the_same(arriving, target, shape):
            wiring.lead_in(converted, arriving)
            return


def _looks_the_same(source: AnyLayout, target: AnyLayout, shape: Shape) -> bool:
    return all(
        source.block_starts("sg", owner, shape) == target.block_starts("sg", owner, shape)
        for owner in range(source.owners("sg"))
    )


def _load_without_wrapping(wiring: Wiring, converted: Converted) -> None:
    """The loads from SLM want inst_data to be lane_layout x lane_data, even on a unit dimension."""
    end, users = converted.step.end, wiring.users_of(Feed(converted.value, converted))
    if converted.target_layout.effective("lane_layout") != tuple(x.lane_count for x in end):
        exact = spell(end, converted.value.type.shape, True)
        wiring.respell(converted, converted.input_layout, exact)
    elif any(_stretches_lanes(user) or _drops_copies(user, converted) for user, _ in users):
        # Propagation would write what that user asks for into the conversion before it.
        wiring.split(converted, converted.target_layout)


def _drops_copies(user: Placed, converted: Converted) -> bool:
    """Whether a cast loses the unit dimension along which neighbouring subgroups hold the same."""
    layout, shape = converted.target_layout, converted.value.type.shape
    if user.node.op.name != "vector.shape_cast" or isinstance(layout, Slice):
        return False
    along = zip(shape, layout.effective("sg_layout") or (), strict=False)
    return any(extent == 1 < count for extent, count in along)


def _stretches_lanes(placed: Placed) -> bool:
    op = placed.node.op
    if op.name != "vector.broadcast":
        return False
    along = zip(reversed(op.operands[0].type.shape), reversed(placed.tilings[0]), strict=False)
    return any(extent == 1 < axis.lane_count for extent, axis in along)


def _regroup_alone(wiring: Wiring, converted: Converted) -> None:
    """Lanes that wrap on one tile would not on another, so they are respelled first.

    And unless one tile divides the other, both sides must be spelled alike.
    """
    step, source, shape = converted.step, converted.input_layout, converted.value.type.shape
    sides = ((source, step.start), (converted.target_layout, step.end))
    wraps = any(_wraps(*side, shape) for side in sides) or _breaks_runs(converted)
    if not converted.written and step.start != step.end and wraps:
        workgroup = wiring.plan.mode.workgroup
        wiring.respell(converted, *(spell(t, shape, workgroup) for t in (step.start, step.end)))
        return
    pairs = [(x.inst, y.inst) for x, y in zip(step.start, step.end, strict=True)]
    if all(a % b == 0 for a, b in pairs) or all(b % a == 0 for a, b in pairs):
        return
    alike = complete(source, step.end, shape, wiring.plan.mode.workgroup, True)
    if alike and not converted.written:
        wiring.respell(converted, source, alike)


def _breaks_runs(converted: Converted) -> bool:
    """Whether a lane's runs become single elements, to which a broadcast may give all lanes."""
    axes = zip(converted.step.start, converted.step.end, strict=True)
    is_slice = isinstance(converted.target_layout, Slice)
    return is_slice and any(start.lane_data > 1 == end.inst for start, end in axes)


def _wraps(layout: AnyLayout, tiling: Tiling, shape: Shape) -> bool:
    along = zip(layout.effective("lane_layout") or (), tiling, shape, strict=False)
    return any(count != axis.lane_count and extent > 1 for count, axis, extent in along)


def _keep_arrays(wiring: Wiring) -> None:
    """A wide load gets its array length only if nothing but a change of tile follows it.

    Propagation may respell that conversion for its user, or move it below an elementwise op.
    A second conversion holds the first in place.
    """
    kernel = wiring.plan.network.kernel
    splits = any(map(splits_a_dimension, wiring.plan.placed))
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

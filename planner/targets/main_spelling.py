"""How a plan reaches LLVM main: in anchors and conversions, from which it propagates the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xeplan.models.layout import AnyLayout, Shape
from xeplan.models.spelling import complete, spell, widened
from xeplan.models.tiling import period

if TYPE_CHECKING:
    from xeplan.planner.placed import Converted
    from xeplan.planner.spelled import Spelled


def annotate(spelled: Spelled) -> None:
    for placed in spelled.placed:
        if placed.node.op.name == "vector.multi_reduction" and placed.node.rule.results:
            # Propagation takes a reduction's source from the slice that its user asks for.
            spelled.hold(placed, 1)
    for converted in list(spelled.converted):
        if converted.step.kind == "lane":
            _spell_for_pattern(spelled, converted)
        elif converted.step.kind == "slm":
            _keep_visible(spelled, converted)
            _load_without_wrapping(spelled, converted)
        else:
            _regroup_alone(spelled, converted)
    for placed in spelled.placed:
        rule = placed.node.rule
        placed.attributes = {name: placed.written(port) for name, port in rule.attributes.items()}
        if placed.node.descriptor and placed.node.descriptor.type.layout:
            placed.descriptor = placed.attributes["layout"]


def _spell_for_pattern(spelled: Spelled, converted: Converted) -> None:
    """The lane patterns match on spelling: slice or plain, and one order on both sides."""
    step, shape, workgroup = converted.step, converted.value.type.shape, spelled.mode.workgroup
    assert step.case
    if step.case.by_donor:
        return
    sides = (converted.input_layout, converted.target_layout)
    orders = {side.effective("order") for side in sides}
    sliced = tuple(bool(side.flatten()[1]) for side in sides)
    if step.case.packed:
        wanted = (sides[0], complete(sides[0], step.end, shape, workgroup, True))
        if len(orders) > 1 and wanted[1]:
            spelled.respell(converted, sides[0], wanted[1])
        return
    default = orders == {tuple(reversed(range(len(shape))))}
    if sliced != step.case.slices or not default:
        first, second = (
            spell(tiling, shape, workgroup, as_slice)
            for tiling, as_slice in zip((step.start, step.end), step.case.slices, strict=True)
        )
        spelled.respell(converted, first, second)


def _regroup_alone(spelled: Spelled, converted: Converted) -> None:
    """Unless one tile divides the other, both sides of a regroup must be spelled alike."""
    step, source = converted.step, converted.input_layout
    pairs = [(x.inst, y.inst) for x, y in zip(step.start, step.end, strict=True)]
    if all(a % b == 0 for a, b in pairs) or all(b % a == 0 for a, b in pairs):
        return
    alike = complete(source, step.end, converted.value.type.shape, spelled.mode.workgroup, True)
    if alike and not converted.written:
        spelled.respell(converted, source, alike)


def _load_without_wrapping(spelled: Spelled, converted: Converted) -> None:
    """The loads from SLM want inst_data to be lane_layout x lane_data, even on a unit dimension."""
    end = converted.step.end
    if converted.target_layout.effective("lane_layout") != tuple(x.lane_count for x in end):
        exact = spell(end, converted.value.type.shape, True)
        spelled.respell(converted, converted.input_layout, exact)


def _keep_visible(spelled: Spelled, converted: Converted) -> None:
    """Upstream compares only as many subgroups as the input's grid has, so give it enough."""
    source, target = converted.input_layout, converted.target_layout
    shape = converted.value.type.shape
    if _looks_the_same(source, target, shape):
        wider = widened(source, shape, period(converted.step.end, "sg"))
        spelled.respell(converted, wider, target)


def _looks_the_same(source: AnyLayout, target: AnyLayout, shape: Shape) -> bool:
    return all(
        source.block_starts("sg", owner, shape) == target.block_starts("sg", owner, shape)
        for owner in range(source.owners("sg"))
    )

"""Operands arrive as their users want them, and every conversion lowers."""

from functools import lru_cache
from math import prod

from xeplan.models.errors import Severity
from xeplan.models.kernel import Op, Value
from xeplan.models.layout import AnyLayout, Shape, Slice
from xeplan.models.types import adjacent_dimension
from xeplan.planner.checker.context import Context, is_splat, written
from xeplan.planner.checker.demands import REDUCTIONS
from xeplan.planner.checker.forms import UNKNOWN, Grid, LayoutForm, lanes_of, spell, spell_lanes
from xeplan.planner.checker.lanes import Side, lowering_fault, same_registers
from xeplan.planner.checker.owners import (
    distributes,
    gap_between,
    lane_owners,
    owners_of,
    same_starts,
)
from xeplan.planner.checker.scattered import slm_access_fault

Finding = tuple[Severity, str]


def _side(form: LayoutForm, shape: Shape, layout: AnyLayout | None = None) -> Side:
    if layout is None or not layout.effective("lane_layout"):
        return Side(form, tuple(reversed(range(len(shape)))))
    period = prod(layout.flatten()[0].lane_layout or ())
    return Side(form, layout.effective("order") or (), isinstance(layout, Slice), period)


@lru_cache(maxsize=4096)
def subgroup_gap(have: Grid | None, need: Grid | None, shape: Shape, ids: range) -> str | None:
    """How two grids differ in what they give the subgroups."""
    if have is None or need is None or (have.axes, have.base) == (need.axes, need.base):
        return None
    if gap := gap_between(owners_of(have, shape, ids), owners_of(need, shape, ids), "subgroup"):
        return gap
    if have.data != need.data:
        return f"it comes in blocks of {spell(have.data)} and is needed in {spell(need.data)}"
    return None


@lru_cache(maxsize=4096)
def lane_gap(have: LayoutForm, need: LayoutForm, shape: Shape) -> str | None:
    one, other = lane_owners(have, shape), lane_owners(need, shape)
    return None if one is None or other is None else gap_between(one, other, "lane")


def _mismatch(
    cx: Context, op: Op, value: Value, have: LayoutForm, need: LayoutForm
) -> Finding | None:
    shape = value.type.shape
    if gap := subgroup_gap(have.sg, need.sg, shape, cx.ids(op)):
        return "error", gap
    # LLVM 22 cuts a splat anew for each user.
    if is_splat(value):
        return None
    if gap := lane_gap(have, need, shape):
        return "error", gap
    if have.inst and need.inst and have.inst != need.inst:
        change = f"it comes in {spell(have.inst)} tiles and is needed in {spell(need.inst)}"
    elif have.lane and need.lane and have.lane.data != need.lane.data:
        if not cx.compiler.propagates_layouts and same_registers(
            have.lane, need.lane, have.tile(shape)
        ):
            return None
        change = f"it has lane_data {list(have.lane.data)} and needs {list(need.lane.data)}"
    else:
        return None
    if not cx.compiler.propagates_layouts:
        return "error", change
    if lane_owners(have, shape) and lane_owners(need, shape):
        sides = _side(have, shape), _side(need, shape)
        patterns = cx.compiler.lane_patterns - {"donor scheme"}
        if fault := lowering_fault(*sides, have.block(shape), value.type.bits, patterns):
            return "error", f"{change}, but {fault}"
    # No plan can choose the tiles of a reduction, so the compiler always regroups around one.
    if op.name in REDUCTIONS:
        return None
    return "warning", f"{change}; the compiler inserts a conversion that moves no data"


def check_subgroups(cx: Context, op: Op) -> None:
    """Only that each operand is in the subgroups that need it."""
    cx.needs[op] = {index: LayoutForm(need.sg) for index, need in cx.needs[op].items()}
    check_operands(cx, op)


def check_operands(cx: Context, op: Op) -> None:
    for index, need in cx.needs[op].items():
        value = op.operands[index]
        have = cx.of(value)
        if cx.compiler.propagates_layouts and value in cx.free:
            continue
        if have == need:
            continue
        found = _mismatch(cx, op, value, have, need)
        if found is None:
            continue
        if op.name == "xegpu.convert_layout":
            lead = f"`{value.name}` is not held as this conversion's input_layout says"
        elif found[0] == "error":
            lead = f"{op.name} needs a convert_layout on `{value.name}`"
        else:
            lead = f"{op.name} takes `{value.name}` in another layout"
        cx.report(op, found[0], f"{lead}: {found[1]}")


def check_conversion(cx: Context, op: Op) -> None:
    value = op.operands[0]
    shape, source, target = value.type.shape, cx.needs[op].get(0, UNKNOWN), cx.of(op.results[0])
    if not shape or UNKNOWN in (source, cx.form(op, "target_layout")):
        return
    layouts = written(op, "input_layout") or written(op, "target_layout")
    sides = _side(source, shape, layouts), _side(target, shape, written(op, "target_layout"))
    gap = subgroup_gap(source.sg, target.sg, shape, cx.ids(op))
    fault: str | None
    if bool(source.sg) != bool(cx.form(op, "target_layout").sg) and "input_layout" in op.attrs:
        fault = "only one side has an sg_layout"
    elif cx.compiler.warp_distribution:
        fault = _fault_on_22(source, target, shape, gap)
    elif gap and not cx.compiler.converts_through_slm:
        fault = f"{cx.compiler.title} moves no data between subgroups, and {gap}"
    elif gap and _looks_alike(cx, op):
        fault = f"the compiler drops it as free, though {gap}"
    elif gap:
        size = value.type.size * max(value.type.bits // 8, 1)
        cx.exchange(op, f"the conversion of `{value.name}` goes through SLM", size)
        fault = _slm_fault(cx, value, sides[0], target)
    else:
        patterns = cx.compiler.lane_patterns
        fault = lowering_fault(*sides, source.block(shape), value.type.bits, patterns)
    if fault:
        cx.error(op, f"the conversion of `{value.name}` does not lower: {fault}")


def _looks_alike(cx: Context, op: Op) -> bool:
    """Equal effective fields pass for equal owners upstream, and so do equal starts of blocks."""
    one, other = written(op, "input_layout"), written(op, "target_layout")
    have, need = cx.form(op, "input_layout").sg, cx.form(op, "target_layout").sg
    if not (one and other and have and need):
        return False
    if all(one.effective(f) == other.effective(f) for f in ("order", "sg_layout", "sg_data")):
        return True
    ids = range(prod(one.flatten()[0].sg_layout or ()))
    return same_starts(have, need, op.operands[0].type.shape, ids)


def _fault_on_22(
    source: LayoutForm, target: LayoutForm, shape: Shape, gap: str | None
) -> str | None:
    if gap:
        return f"LLVM 22 moves no data between subgroups, and {gap}"
    if lanes := lane_gap(source, target, shape):
        return f"LLVM 22 moves no data between lanes, and {lanes}"
    if (
        source.lane
        and target.lane
        and not same_registers(source.lane, target.lane, source.tile(shape))
    ):
        return f"LLVM 22 cannot change {spell_lanes(source.lane)}"
    if bool(source.inst) != bool(target.inst):
        return "only one side has inst_data"
    return None


def _slm_fault(cx: Context, value: Value, source: Side, target: LayoutForm) -> str | None:
    kind = value.type
    if kind.bits % 8 or kind.element == "index":
        return f"it goes through SLM, which cannot hold {kind.element}"
    if fault := slm_access_fault(cx, target, kind, adjacent_dimension(kind.shape)):
        return f"it goes through SLM, and the load of its target_layout {fault}"
    # The store into SLM gets no layout from the conversion, and so takes the default.
    block = source.form.block(kind.shape)
    lane = lanes_of(len(block), (min(16, block[-1]),), (1,))
    if not distributes(lane, block):
        return f"the store into SLM cannot deal rows of {block[-1]} out to 16 lanes"
    default = _side(LayoutForm(source.form.sg, lane.unit, lane), block)
    fault = lowering_fault(source, default, block, kind.bits, cx.compiler.lane_patterns)
    if fault is None or value in cx.free:
        return None
    return f"its store into SLM takes other lanes, and {fault}"

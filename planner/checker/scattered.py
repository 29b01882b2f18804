"""Accesses in which each lane has its own address: gathers, scatters and SLM."""

from math import prod

from xeplan.models.kernel import Op
from xeplan.models.types import Type, adjacent_dimension
from xeplan.planner.checker.context import Context, descriptor_of, tile_value
from xeplan.planner.checker.forms import LayoutForm, spell, spell_lanes
from xeplan.planner.checker.owners import distributes, fragment_shape

# The longest column that a lane moves to or from SLM on LLVM 22.
_COLUMN_BYTES_ON_22 = 32


def access_form(cx: Context, op: Op) -> LayoutForm:
    """A memory op's layout. A load takes from its users what it does not say itself."""
    return cx.held.get(op.results[0], cx.form(op)) if op.results else cx.form(op)


def check_gather(cx: Context, op: Op) -> None:
    value, form = tile_value(op), access_form(cx, op)
    shape = value.type.shape
    if not shape:
        return
    tile, lead = form.tile(shape), f"{op.name} of `{value.name}`"
    if value.type.bits % 8:
        cx.error(op, f"{lead} needs whole bytes, not {value.type.element}")
    elif cx.chooses_tile(form):
        return
    elif prod(tile[:-1]) > 1:
        cx.error(op, f"{lead} takes one row an instruction, not a {spell(tile)} tile")
    elif form.lane and distributes(form.lane, tile):
        count = prod(fragment_shape(form.lane, tile))
        if count > 1 and not _is_one_run(cx, op, form.lane.data[-1], count):
            cx.error(op, f"{lead} takes one element a lane, but {spell(tile)} gives each {count}")


def _is_one_run(cx: Context, op: Op, run: int, count: int) -> bool:
    """Whether one address serves all `count` elements of a lane."""
    adjacent = op.attrs.get("contiguity")
    if not cx.compiler.gathers_runs or not isinstance(adjacent, int):
        return False
    fits = count * tile_value(op).type.bits <= 8 * cx.setting.chip.gather_bytes
    return fits and count == run and adjacent % run == 0


def check_undistributable(cx: Context, op: Op) -> None:
    if any(value.type.is_vector for value in (*op.operands, *op.results)):
        cx.error(op, f"the compiler cannot distribute {op.name} over subgroups or lanes")


def slm_access_fault(
    cx: Context, form: LayoutForm, kind: Type, contiguous: int | None
) -> str | None:
    """Why one instruction cannot move this tile, where `contiguous` is the stride-1 dimension."""
    tile, lane = form.tile(kind.shape), form.lane
    if lane is None or cx.chooses_tile(form) or not distributes(lane, tile):
        return None
    # Lanes may wrap around on a single element.
    one_round = all(n in (1, unit) for n, unit in zip(tile, lane.unit, strict=True))
    if not cx.compiler.matrix_by_columns and not one_round:
        return f"has {spell(tile)} tiles, but {spell_lanes(lane)} make one of {spell(lane.unit)}"
    held = fragment_shape(lane, tile)
    for d, count in enumerate(held):
        scattered = lane.counts[d] > 1 and count > lane.data[d]
        if count > 1 and (d != contiguous or scattered):
            return f"gives each lane {spell(held)} elements that are not adjacent in memory"
    limit = (
        cx.setting.chip.gather_bytes if not cx.compiler.matrix_by_columns else _COLUMN_BYTES_ON_22
    )
    size = prod(held) * kind.bits // 8
    if size > limit:
        return f"moves {size} bytes a lane, and the limit is {limit}"
    if cx.compiler.matrix_by_columns and prod(held) == 1:
        return "moves one element a lane, which crashes LLVM 22"
    return None


def check_matrix(cx: Context, op: Op) -> None:
    value, form, memory = tile_value(op), access_form(cx, op), descriptor_of(op)
    if not value.type.shape or memory is None:
        return
    strides = memory.type.strides
    if strides is None:
        contiguous = adjacent_dimension(memory.type.shape)
    else:
        contiguous = max(range(len(strides)), key=lambda d: strides[d] == 1)
    fault: str | None
    if value.type.bits % 8:
        fault = f"needs whole bytes, not {value.type.element}"
    elif "subgroup_block_io" in op.attrs:
        fault = _block_io_fault(form, memory.type, contiguous)
    else:
        fault = slm_access_fault(cx, form, value.type, contiguous)
    if fault:
        cx.error(op, f"{op.name} of `{value.name}` {fault}")


def _block_io_fault(form: LayoutForm, memory: Type, contiguous: int) -> str | None:
    lane = form.lane
    if lane is None:
        return None
    if prod(lane.data[:-1]) > 1:
        return f"is a block access, which takes lane_data on its last dimension only: {lane.data}"
    if memory.block and memory.block != lane.counts:
        return f"is a block access, whose lane_layout must be the block {list(memory.block)}"
    if any(n > 1 and d != contiguous for d, n in enumerate(lane.counts)):
        return "is a block access, whose lanes must lie along adjacent elements"
    return None

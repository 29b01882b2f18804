"""What LLVM 22 does not lower at workgroup level, though the layouts agree. All was measured."""

from math import prod

from xeplan.models.kernel import Op, Value, is_elementwise
from xeplan.planner.checker.context import Context, is_splat, tile_value, written
from xeplan.planner.checker.conversions import subgroup_gap
from xeplan.planner.checker.demands import REPACKS, added_units, parent_of, reduced_dims
from xeplan.planner.checker.forms import UNKNOWN, spell


def check_on_22(cx: Context, op: Op) -> None:
    if cx.main or not cx.workgroup:
        return
    if fault := _unsupported(cx, op) or _too_small(cx, op):
        cx.error(op, f"LLVM 22 does not lower {op.name} {fault}")
    for value in op.operands:
        if value.type.is_vector and (fault := _control_flow(op, value)):
            cx.warn(op, f"LLVM 22 is likely to fail on `{value.name}`, which {fault}")


def _unsupported(cx: Context, op: Op) -> str | None:
    if op.name in REPACKS:
        return "at workgroup level"
    if op.name in ("xegpu.load", "xegpu.store"):
        value = tile_value(op)
        grid = cx.form(op).sg
        tile = cx.form(op).tile(value.type.shape)
        if grid and (grid.data, tile, grid.rounds(value.type.shape)) != ((16,), (16,), (1,)):
            return f"on `{value.name}`: it must be 1-D, with exactly 16 elements a subgroup"
    elif op.name == "xegpu.create_mem_desc":
        maker = op.operands[0].op
        if maker is not None and maker.name == "memref.alloca":
            return "on a memref.alloca: its buffer must be a global"
    elif op.name == "vector.shape_cast":
        shapes = op.operands[0].type.shape, op.results[0].type.shape
        if added_units(*shapes) is None:
            return f"from {spell(shapes[0])} to {spell(shapes[1])}: it only adds unit dimensions"
    elif op.name == "vector.transpose":
        layout = written(op, "layout_result_0")
        if layout and layout.flatten()[0].order is None:
            return "unless its layout spells out `order`"
        have, need = cx.of(op.operands[0]).sg, cx.needs[op].get(0, UNKNOWN).sg
        if have and need and have.counts != need.counts:
            return f"from sg_layout {list(have.counts)}: it must be {list(need.counts)}"
    elif op.name == "xegpu.convert_layout":
        have, need = cx.form(op, "input_layout").sg, cx.form(op, "target_layout").sg
        shape = op.operands[0].type.shape
        # Different owners have their own message.
        if have and need and not subgroup_gap(have, need, shape, cx.ids(op)):
            sides = written(op, "input_layout"), written(op, "target_layout")
            roots = [side.flatten()[0] for side in sides if side]
            if len({(root.sg_layout, root.order) for root in roots}) > 1:
                return "unless both sides spell sg_layout and order alike"
    elif op.name == "vector.multi_reduction" and op not in cx.slm:
        grid = cx.of(op.operands[0]).sg
        if grid and any(grid.counts[d] > 1 for d in reduced_dims(op)):
            return f"with sg_layout {list(grid.counts)}: it must be 1 on reduced dimensions"
        shape, dims = op.operands[0].type.shape, reduced_dims(op)
        parent = parent_of(cx.of(op.results[0]).sg, dims)
        if parent and any(parent.data[d] != shape[d] for d in dims):
            return f"with a slice of sg_data {list(parent.data)}: it must span what is reduced"
    elif op.name == "scf.for" or is_elementwise(op.name):
        for value in filter(is_splat, op.operands):
            grid = cx.of(value).sg
            if grid and prod(grid.rounds(value.type.shape)) > 1:
                return f"on the splat `{value.name}`, which is dealt out in several rounds"
    return None


def _too_small(cx: Context, op: Op) -> str | None:
    if op.results and (is_elementwise(op.name) or op.name == "xegpu.dpas"):
        inst = cx.of(op.results[0]).inst
        if inst and len(inst) == 2 and inst[0] == 1:
            return f"on tiles of one row, here {spell(inst)}"
    return None


def _control_flow(op: Op, value: Value) -> str | None:
    """An op that does not fold, put between the value and its user, cures each of these."""
    maker = value.op
    if maker is None or is_splat(value):
        return None
    if op.name == "scf.for" and maker.name in ("scf.for", "scf.if"):
        return f"comes straight from the {maker.name} at line {maker.line} and starts this loop"
    home = maker if value.block else maker.parent
    between = [outer for outer in op.ancestors() if outer.name.startswith("scf.")]
    between = between[: between.index(home)] if home in between else between
    if len(between) > 1:
        return "is used two regions below its definition"
    return None

"""What LLVM 22 does not lower, though the layouts agree. All was measured."""

from math import prod

from xeplan.models.kernel import Op, Value, is_elementwise
from xeplan.models.layout import AnyLayout, Slice
from xeplan.planner.checker.context import Context, descriptor_of, is_splat, tile_value, written
from xeplan.planner.checker.conversions import subgroup_gap
from xeplan.planner.checker.demands import REPACKS, added_units, parent_of, reduced_dims
from xeplan.planner.checker.forms import UNKNOWN, spell


def check_on_22(cx: Context, op: Op) -> None:
    if not cx.compiler.warp_distribution:
        return
    checks = [_function, _accumulator, _packed_row]
    if cx.blocked:
        checks += [_too_small, _spelling, _merged_descriptor]
    if cx.workgroup:
        checks += [_unsupported, _folded, _carried]
    if fault := next(filter(None, (check(cx, op) for check in checks)), None):
        cx.error(op, f"LLVM 22 does not lower {op.name} {fault}")
    for value in op.operands:
        if value.type.is_vector and _too_deep(op, value):
            cx.warn(
                op,
                f"LLVM 22 is likely to fail on `{value.name}`, which is used two regions below "
                "its definition",
            )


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
        if any(user.name != "vector.broadcast" for user, _ in cx.kernel.uses(op.results[0])):
            return "unless all its users are broadcasts"
    elif op.name == "vector.transpose":
        for value in (op.results[0], op.operands[0]):
            layout = _written_for(value)
            if layout and layout.flatten()[0].order is None:
                return f"unless the layout of `{value.name}` spells out `order`"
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
        # The pattern reads only the result's slice. The source may wrap around.
        shape, dims = op.operands[0].type.shape, reduced_dims(op)
        parent = parent_of(cx.of(op.results[0]).sg, dims)
        if parent and any(parent.counts[d] > 1 for d in dims):
            return f"with sg_layout {list(parent.counts)}: it must be 1 on reduced dimensions"
        if parent and any(parent.data[d] != shape[d] for d in dims):
            return f"with a slice of sg_data {list(parent.data)}: it must span what is reduced"
    elif op.name == "vector.broadcast":
        grid, shape = cx.of(op.results[0]).sg, op.results[0].type.shape
        source = (1,) * len(shape) + op.operands[0].type.shape
        for d, rounds in enumerate(grid.rounds(shape) if grid else ()):
            if rounds > 1 and source[d - len(shape)] == 1:
                return f"with {rounds} rounds on dimension {d}: it makes only the first"
    elif op.name == "scf.for" or is_elementwise(op.name):
        for value in filter(is_splat, op.operands):
            grid = cx.of(value).sg
            if grid and prod(grid.rounds(value.type.shape)) > 1:
                return f"on the splat `{value.name}`, which is dealt out in several rounds"
    return None


def _written_for(value: Value) -> AnyLayout | None:
    """The layout that the op which makes a value gives it."""
    if value.op is None or value.block:
        return None
    keys = ("target_layout", "layout_cd", "layout", f"layout_result_{value.index}")
    return next(filter(None, (written(value.op, key) for key in keys)), None)


def _folded(cx: Context, op: Op) -> str | None:
    """Distribution folds first, and the constant that it makes has no layout."""
    computes = is_elementwise(op.name) or op.name in ("vector.broadcast", "vector.transpose")
    if op.name == "vector.constant_mask" and "literal" in op.attrs and cx.kernel.uses(*op.results):
        return f"that is all {op.attrs['literal']}: write it as a constant"
    if not computes or not op.results[0].type.is_vector or not cx.kernel.uses(op.results[0]):
        return None
    if all(value.op and value.op.name == "arith.constant" for value in op.operands):
        return "of constants alone: write its result as a constant"
    if op.name in ("arith.subi", "arith.xori", "arith.cmpi") and len({*op.operands}) == 1:
        return "of a value with itself: write its result as a constant"
    return None


def _too_small(cx: Context, op: Op) -> str | None:
    if op.name == "xegpu.dpas":
        around = [v.unconverted.op for v in op.operands] + [
            user for user, _ in cx.kernel.uses(*op.results)
        ]
        if all(other and other.name in ("xegpu.load_nd", "xegpu.store_nd") for other in around):
            return None
    if op.results and (is_elementwise(op.name) or op.name == "xegpu.dpas"):
        inst = cx.of(op.results[0]).inst
        if inst and len(inst) == 2 and inst[0] == 1 and inst[1] > 1:
            return f"on tiles of one row, here {spell(inst)}"
    return None


def _function(cx: Context, op: Op) -> str | None:
    if cx.kernel.function.name != "gpu.func" and op.name == "xegpu.store_nd":
        return "outside a gpu.func"
    for value in op.operands:
        if value.type.is_vector and (value.op is None or op.name.endswith("return")):
            return f"on `{value.name}`, which is an argument or a result of the function"
    return None


def _accumulator(cx: Context, op: Op) -> str | None:
    if op.name == "vector.multi_reduction" and len(op.operands[0].type.shape) == 2:
        if reduced_dims(op) == (1,) and not is_splat(op.operands[1]):
            return f"of rows from `{op.operands[1].name}`: it must start from a constant"
    elif op.name == "xegpu.dpas" and cx.blocked:
        start = op.operands[-1]
        looped = len(op.operands) > 2 and start.block is not None and start.op is not None
        has_lanes = _has_lanes(op, "layout_cd")
        if op.results[0].type.bits < 32 and (looped or not has_lanes):
            return "into 16 bits " + ("in a loop" if looped else "unless its lanes are written")
        after = cx.kernel.uses(start.op.results[start.index - 1]) if looped and start.op else []
        if has_lanes and any(user.name == "xegpu.store_nd" for user, _ in after):
            return f"with lane fields on `{start.name}`, which a loop carries to a store"
    return None


def _packed_row(cx: Context, op: Op) -> str | None:
    if op.name != "vector.broadcast" or not op.operands[0].type.is_vector:
        return None
    lane, rows = cx.of(op.results[0]).lane, (1, *op.operands[0].type.shape)[-2]
    if lane and len(lane.data) == 2 and lane.data[0] > rows:
        return f"of one row into lane_data {list(lane.data)}"
    return None


def _has_lanes(op: Op, key: str) -> bool:
    layout = written(op, key)
    return bool(layout and layout.effective("lane_layout"))


def _merged_descriptor(cx: Context, op: Op) -> str | None:
    """CSE merges descriptors of equal blocks, and the one that is left has one set of lanes."""

    def blocks(access: Op) -> tuple[object, ...] | None:
        descriptor = descriptor_of(access) if access.name.endswith("_nd") else None
        if not descriptor or not descriptor.op or _has_lanes(access, "layout"):
            return None
        return *descriptor.op.operands[:1], cx.form(access).inst

    def turned(access: Op) -> bool:
        lane = cx.of(access.results[0]).lane if access.results else None
        return lane is not None and len(lane.counts) == 2 and lane.counts[0] > 1

    if op.name != "xegpu.load_nd" or not turned(op) or not (own := blocks(op)):
        return None
    other = next((x for x in cx.kernel.ops if blocks(x) == own and not turned(x)), None)
    if other is None:
        return None
    return f"transposed unless its lanes are written: line {other.line} has the same blocks"


def _spelling(cx: Context, op: Op) -> str | None:
    if op.name == "xegpu.convert_layout":
        sides = "input_layout", "target_layout"
        tiled = all(cx.form(op, side).inst for side in sides)
        if tiled and len({_has_lanes(op, side) for side in sides}) > 1:
            return "with lane fields on one side only"
    elif op.name == "vector.broadcast" and len(op.operands[0].type.shape) == 1:
        maker = op.operands[0].op
        if maker and maker.name in ("xegpu.load_nd", "xegpu.load"):
            return f"straight from the 1-D {maker.name} at line {maker.line}"
    return None


def _carried(cx: Context, op: Op) -> str | None:
    """An op that does not fold, put between the value and the loop, cures both faults."""
    for value in op.operands if op.name in ("scf.for", "scf.yield") else ():
        maker = value.op
        if maker is None or not value.type.is_vector:
            continue
        if op.name == "scf.for" and maker.name in ("scf.for", "scf.if"):
            return f"from `{value.name}`, which the {maker.name} at line {maker.line} carries"
        if not maker.regions and isinstance(written(maker, "layout_result_0"), Slice):
            return f"on `{value.name}`: a carried value needs a plain layout, not a slice"
    return None


def _too_deep(op: Op, value: Value) -> bool:
    maker = value.op
    if maker is None or is_splat(value):
        return False
    home = maker if value.block else maker.parent
    between = [outer for outer in op.ancestors() if outer.name.startswith("scf.")]
    between = between[: between.index(home)] if home in between else between
    # A loop's argument counts as defined outside the loop.
    return len(between) + (value.block is not None) > 1

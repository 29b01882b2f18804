"""Matrix multiplies: the instruction exists, and each subgroup has its rows and columns."""

from xeplan.models.chips import Dpas
from xeplan.models.kernel import Op, Value
from xeplan.models.layout import Shape
from xeplan.models.types import Type
from xeplan.planner.checker.context import Context
from xeplan.planner.checker.conversions import subgroup_gap
from xeplan.planner.checker.forms import Grid, GridAxis, lanes_of, spell, spell_lanes
from xeplan.planner.checker.layouts import described


def default_lanes(key: str, kind: Type) -> Grid:
    """The lanes in which the instruction takes an operand."""
    rank, bits = len(kind.shape), kind.bits or 32
    if key == "layout_a_scale":
        return lanes_of(rank, (8, 1), (1, 1))
    data = {"layout_a": (1, max(16 // bits, 1)), "layout_b": (max(32 // bits, 1), 1)}
    return lanes_of(rank, (1, 16), data.get(key, (1, 1)))


def instruction(cx: Context, op: Op) -> Dpas | None:
    chip = cx.setting.chip
    a, b, result = (value.type.element for value in (*op.operands[:2], op.results[0]))
    rows = chip.dpas if op.name == "xegpu.dpas" else chip.dpas_mx
    return next((r for r in rows if {a, b} <= set(r.operands) and result in r.results), None)


def check_dpas(cx: Context, op: Op) -> None:
    values = {key: value for key, value in described(op).items() if value.type.is_vector}
    row = instruction(cx, op)
    if op.name == "xegpu.dpas_mx" and not cx.compiler.dpas_mx:
        cx.error(op, f"{cx.compiler.title} has no xegpu.dpas_mx")
        return
    if row is None:
        a, b, result = (value.type.element for value in (*op.operands[:2], op.results[0]))
        cx.error(op, f"{cx.setting.chip.name} has no {op.name} of {a} by {b} into {result}")
        return
    if cx.compiler.needs_accumulator and "acc" not in op.attrs["roles"]:
        cx.error(op, f"lane distribution needs {op.name} to have an accumulator; give it zeros")
    if op.results[0].type.element.lstrip("su").startswith("i") and not cx.compiler.integer_dpas:
        cx.error(op, f"{cx.compiler.title} does not lower {op.name} of integers")
    if op.name == "xegpu.dpas_mx" and len(values) < 5:
        cx.error(op, "the compiler lowers xegpu.dpas_mx only with both scales, as vectors")
    for fault in (_shape_fault(cx, op, row, values), _subgroup_fault(cx, op, values)):
        if fault:
            cx.error(op, f"{op.name} {fault}")


def _shape_fault(cx: Context, op: Op, row: Dpas, values: dict[str, Value]) -> str | None:
    tiles = {
        key: cx.form(op, key).tile(value.type.shape)
        for key, value in values.items()
        if (op, key) in cx.forms and not cx.chooses_tile(cx.form(op, key))
    }
    height = next((tiles[key][-2] for key in ("layout_cd", "layout_a") if key in tiles), 8)
    if height not in row.heights:
        return f"has tiles of {height} rows, and the instruction takes {list(row.heights)}"
    depth = op.operands[0].type.shape[-1]
    for key, value in values.items():
        shape = value.type.shape
        k = max(row.depth * shape[-2 if key.startswith("layout_b") else -1] // depth, 1)
        wanted: Shape = {"a": (height, k), "b": (k, 16), "c": (height, 16)}[key[len("layout_")]]
        wanted = (1,) * (len(shape) - 2) + wanted
        if tiles.get(key, wanted) != wanted:
            return f"takes `{value.name}` in tiles of {spell(wanted)}, not {spell(tiles[key])}"
        lane, fixed = cx.form(op, key).lane, default_lanes(key, value.type)
        if lane and lane.axes != fixed.axes:
            return f"takes `{value.name}` as {spell_lanes(fixed)}, not {spell_lanes(lane)}"
    return None


def _subgroup_fault(cx: Context, op: Op, values: dict[str, Value]) -> str | None:
    result = cx.form(op, "layout_cd").sg
    if result is None:
        return None
    for key, value in values.items():
        if key == "layout_cd":
            continue
        # A block of the result needs its rows of A, or its columns of B, over all of K.
        shape, axes = value.type.shape, list(result.axes)
        k = -2 if key.startswith("layout_b") else -1
        axes[k] = GridAxis(1, 1, shape[k])
        if gap := subgroup_gap(cx.form(op, key).sg, result.with_axes(axes), shape, cx.ids(op)):
            return f"has a {key} that does not fit layout_cd: of `{value.name}`, {gap}"
    if any(n > 1 for n in result.rounds(op.results[0].type.shape)[:-2]):
        return "deals out a batch dimension in several rounds, which pairs the wrong blocks"
    return None

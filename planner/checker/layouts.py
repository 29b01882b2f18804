"""Each written layout by itself: it is whole, it fits its value, and every element has an owner."""

import sys
from functools import lru_cache
from math import prod

from xeplan.models.kernel import ANCHORS, Op, Value
from xeplan.models.layout import AnyLayout, Shape, Slice
from xeplan.planner.checker.context import Context, descriptor_of, id_range, tile_value, written
from xeplan.planner.checker.forms import Grid, LayoutForm, divides, form_of, spell, spell_lanes
from xeplan.planner.checker.owners import LANES, distributes, first_true, owners_of, table

# wg-to-sg adds `sg_id_range`'s first id to nothing that these ops compute.
_NOT_REBASED = ("xegpu.load", "xegpu.store", "xegpu.prefetch")


def role_key(role: str) -> str:
    return "layout_cd" if role == "acc" else f"layout_{role}"


def described(op: Op) -> dict[str, Value]:
    """The value that each layout attribute of an anchor or a conversion describes."""
    if op.name == "xegpu.convert_layout":
        return {"input_layout": op.operands[0], "target_layout": op.results[0]}
    if op.name not in ANCHORS:
        return {}
    if "roles" in op.attrs and op.name.startswith("xegpu.dpas"):
        values = dict(zip(map(role_key, op.attrs["roles"]), op.operands, strict=True))
        return values | {"layout_cd": op.results[0]}
    descriptor = descriptor_of(op) if op.name.endswith("_nd") else None
    return {"layout": descriptor or tile_value(op)}


def read_layouts(cx: Context) -> None:
    """Fill `cx.forms`. A faulty layout is reported once, and then counts as unknown."""
    reported: set[tuple[AnyLayout, str]] = set()
    for op in cx.kernel.ops:
        values = described(op)
        if not values and not cx.compiler.propagates_layouts and not op.regions:
            values = {f"layout_result_{v.index}": v for v in op.results if v.type.is_vector}
        for key, value in values.items():
            layout, shape = written(op, key), value.type.shape
            if layout is None or not shape or value.type.kind == "memref":
                continue
            form = form_of(layout)
            # LLVM 22 wants a reduction's parent layout repeated, unclamped, on its Nx1 form.
            if (
                not cx.compiler.propagates_layouts
                and key.startswith("layout_result")
                and layout.rank == len(shape)
            ):
                form = form.clamped(tuple(1 if s == 1 else sys.maxsize for s in shape))
            fault = _fault(cx, op, layout, form, shape)
            if fault is None:
                cx.forms[op, key] = _rebased(op, form)
            elif (layout, fault) not in reported:
                reported.add((layout, fault))
                cx.error(op, f"the {key} for `{value.name}` {fault}")


def _rebased(op: Op, form: LayoutForm) -> LayoutForm:
    span = id_range(op)
    if span is None or form.sg is None or op.name in _NOT_REBASED:
        return form
    return form._replace(sg=form.sg._replace(base=span.start))


def _fault(cx: Context, op: Op, layout: AnyLayout, form: LayoutForm, shape: Shape) -> str | None:
    root = layout.flatten()[0]
    if not root.root_rank:
        return None
    if layout.rank != len(shape):
        return f"has rank {layout.rank}, but the value is {spell(shape)}"
    if root.order and not (root.sg_layout or root.lane_layout):
        return "has an `order`, which parses only beside an sg_layout or a lane_layout"
    if root.sg_layout and not cx.workgroup:
        return "has an sg_layout, but the kernel is at subgroup level"
    if fault := _misfit(layout, form, shape, len(cx.ids(op)), cx.compiler.wraps_unevenly):
        return fault
    span, count = id_range(op), prod(root.sg_layout or ())
    block_op = op.name.endswith("_nd")
    if span and form.sg and (block_op or op.name.endswith("_matrix")) and count != len(span):
        return f"has {count} subgroups, but its sg_id_range has {len(span)}; they must be equal"
    sliced = isinstance(layout, Slice) and (form.lane or not cx.compiler.propagates_layouts)
    if sliced and (block_op or op.name.startswith("xegpu.dpas")):
        return "is a slice, and block accesses and dpas lower only with plain layouts"
    if (
        block_op
        and not cx.compiler.wraps_unevenly
        and form.sg
        and not _verifies_on_22(form.sg, shape)
    ):
        return (
            f"has sg_layout {list(form.sg.counts)} and sg_data {list(form.sg.data)}, "
            f"which LLVM 22 refuses on a {spell(shape)} descriptor"
        )
    return None


@lru_cache(maxsize=4096)
def _misfit(
    layout: AnyLayout, form: LayoutForm, shape: Shape, subgroups: int, uneven: bool
) -> str | None:
    root = layout.flatten()[0]
    for level, grid, ids, noun in (
        ("sg", form.sg, range(subgroups), "subgroups"),
        ("lane", form.lane, LANES, "lanes"),
    ):
        counts, data = getattr(root, f"{level}_layout"), getattr(root, f"{level}_data")
        # A pin may give half of a pair, and leave the other half to the planner.
        if grid is None:
            continue
        whole = shape if level == "sg" else form.tile(shape)
        if not (distributes(grid, whole) or (level == "sg" and not uneven and _wraps(grid, whole))):
            fields = f"sg_layout {list(counts)} and sg_data {list(data)}"
            fields = fields if level == "sg" else spell_lanes(grid)
            return (
                f"does not distribute: {fields} cover {spell(grid.unit)} "
                f"a round, which does not divide {spell(whole)}"
            )
        if prod(counts) > len(ids):
            orphan = first_true(table(owners_of(grid, whole, ids)) == 0)
            loss = f", so element {list(orphan)} has no owner" if orphan else ""
            return f"needs {prod(counts)} {noun}, but there are {len(ids)}{loss}"
    if form.inst and not divides(form.inst, form.block(shape)):
        block = spell(form.block(shape))
        return f"has inst_data {list(form.inst)}, which does not divide a subgroup's {block}"
    return None


def _wraps(grid: Grid, shape: Shape) -> bool:
    """LLVM 22 also lets a grid go round a dimension several times."""
    sizes = zip(shape, grid.unit, grid.data, strict=True)
    return all(s % u == 0 or (u > s and s % d == 0) for s, u, d in sizes)


def _verifies_on_22(grid: Grid, shape: Shape) -> bool:
    if divides(grid.counts, shape):
        share = tuple(s // n for s, n in zip(shape, grid.counts, strict=True))
    elif divides(shape, grid.counts):
        share = shape
    else:
        return False
    return divides(grid.data, share) or divides(share, grid.data)

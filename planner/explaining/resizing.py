"""Change one extent of a kernel's tiles, where other tiles can do the same work."""

from __future__ import annotations

import re
from itertools import pairwise

from xeplan.models.kernel import Op, Value, is_elementwise
from xeplan.models.layout import Shape, dimensions
from xeplan.planner.analysis.descriptors import descriptor_of
from xeplan.planner.job import Job
from xeplan.planner.mlir.edits import Edit, apply
from xeplan.planner.mlir.syntax import syntax_of

# Each element of their results stays what it is, whatever tile it lies in.
_INDIFFERENT = (
    *("scf.", "vector.broadcast", "vector.transpose"),
    *("xegpu.create_nd_tdesc", "xegpu.convert_layout"),
)
_UNCHECKED = re.compile(r"boundary_check\s*=\s*false")


def with_extent(shape: Shape, extent: int, size: int) -> Shape:
    return tuple(size if e == extent else e for e in shape)


def can_resize(job: Job, extent: int, size: int) -> bool:
    """Whether only offsets, loops and the launch would have to follow."""
    checked = not _UNCHECKED.search(job.program.text)
    for op in job.original.ops:
        values = (*op.operands, *op.results)
        tiles = [v.type.shape for v in values if v.type.kind in ("vector", "tensor_desc")]
        if not any(extent in shape for shape in tiles):
            continue
        if descriptor := descriptor_of(op):
            fits = _stays_inside(descriptor, extent, size, checked)
        else:
            fits = _computes_the_same(op, extent, size)
        if not fits:
            return False
    return True


def _buffer(descriptor: Value) -> list[int | None]:
    """The extents of the memory under a descriptor's dimensions, where they are known."""
    maker, rank = descriptor.op, len(descriptor.type.shape)
    sizes: tuple[int | Value, ...] = ()
    if maker and maker.name == "xegpu.create_nd_tdesc":
        sizes = maker.attrs.get("sizes") or maker.operands[0].type.shape
    numbers = [size.constant if isinstance(size, Value) else size for size in sizes]
    known = [number if number and number > 0 else None for number in numbers]
    return known[-rank:] if len(known) >= rank else [None] * rank


def _stays_inside(descriptor: Value, extent: int, size: int, checked: bool) -> bool:
    shape = descriptor.type.shape
    for d, bound in enumerate(_buffer(descriptor)):
        if shape[d] != extent:
            continue
        if bound and size > bound:
            return False
        # The hardware stops at the buffer's edge only in the two dimensions of a 2-D message.
        guarded = checked and len(shape) > 1 and d >= len(shape) - 2
        if not guarded and (not bound or bound % size):
            return False
    return True


def _computes_the_same(op: Op, extent: int, size: int) -> bool:
    if op.name == "vector.multi_reduction":
        return all(op.operands[0].type.shape[d] != extent for d in op.attrs["reduction_dims"])
    if op.name == "xegpu.dpas":
        if op.operands[0].type.shape[-1] != extent:
            return True
        # A sum along K can be cut elsewhere only if a loop cuts it already, and no rest is left.
        trips = op.parent.attrs.get("trip_count") if op.parent else None
        return bool(trips) and len(op.operands) == 3 and (trips or 0) * extent % size == 0
    if op.name == "vector.shape_cast":
        source, result = ([e for e in v.type.shape if e > 1] for v in (*op.operands, *op.results))
        return source == result
    if op.name == "arith.constant":
        return bool(op.attrs.get("splat"))
    return is_elementwise(op.name) or op.name.startswith(_INDIFFERENT)


def resized(job: Job, extent: int, size: int) -> str:
    """The file with `extent` changed to `size` in the kernel's tiles."""
    syntax, edits = syntax_of(job.original.function), []
    scope, statement = syntax.scope, syntax.statement
    leaves = [leaf for item in statement.items for leaf in item.leaves()]
    for name, group in pairwise(leaves):
        if name.text in ("vector", "!xegpu.tensor_desc") and group.kind == "<":
            kind = scope.type([name, group])
            last = next((t for t in group.items if t.kind == ","), None)
            end = last.start if last else group.end - 1
            if extent in kind.shape:
                shape = dimensions(with_extent(kind.shape, extent, size))
                edits.append(Edit(group.start + 1, end, f"{shape}x{kind.element}"))
    return apply(syntax.text, edits)[0]

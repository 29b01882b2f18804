"""Which elements an access moves, and what a load gives for the others."""

from __future__ import annotations

from functools import partial, reduce
from math import prod

from xeplan.models.kernel import Value
from xeplan.models.types import vector
from xeplan.planner.transforms.accesses.access import MemoryAxis
from xeplan.planner.transforms.accesses.builder import Builder
from xeplan.planner.transforms.accesses.numbers import minimum, unless_negative
from xeplan.planner.transforms.expansion import identity, literal_of


def mask_of(ops: Builder, dims: list[int], clip: bool = True) -> Value | None:
    """With these axes as its dimensions, which leave out only axes of one element.

    None if every element is moved. Without `clip`, the memory's edges do not count.
    """
    access, extents = ops.access, {d: ops.access.axes[d].extent for d in dims}
    parts = _inside(ops, extents) if clip else []
    if access.mask and (box := _box_along(ops, access.mask, dims)):
        parts.append(box)
    elif access.mask:
        order = sorted(dims)
        mask = ops.reshape(_own_part(ops, access.mask), access.shape(order))
        parts.append(ops.transpose(mask, order, dims))
    return reduce(partial(ops.apply, "arith.andi"), parts) if parts else None


def is_box(mask: Value) -> bool:
    makers = ("vector.create_mask", "vector.constant_mask")
    return mask.op is not None and mask.op.name in makers and not mask.op.layouts()


def _box_along(ops: Builder, mask: Value, dims: list[int]) -> Value | None:
    """A box made anew for these axes, as a cast or a transpose of it may have no layout."""
    access, order = ops.access, sorted(ops.access.moved)
    if not is_box(mask) or dims == order or access.shape(order) != mask.type.shape:
        return None
    assert mask.op
    given = mask.op.operands or map(ops.index, mask.op.attrs["mask_dim_sizes"])
    bounds = dict(zip(order, given, strict=True))
    first, *others = (bounds[d] for d in dims)
    for bound in (bounds[d] for d in order if d not in dims):
        if (bound.constant or 0) < 1:
            first = ops.select(ops.compare("sgt", bound, ops.index(0)), first, ops.index(0))
    listed, kind = ", ".join(map(str, (first, *others))), vector(access.shape(dims), "i1")
    return ops.value(f"vector.create_mask {listed} : {kind}", "mask")


def _own_part(ops: Builder, mask: Value) -> Value:
    """The part of a box that a slice covers is a box."""
    access = ops.access
    order = sorted(access.moved)
    if prod(access.shape(order)) == mask.type.size:
        return mask
    assert mask.op
    bounds = mask.op.operands or map(ops.index, mask.op.attrs["mask_dim_sizes"])
    left = [
        ops.apply("arith.subi", bound, ops.index(skipped)) if skipped else bound
        for bound, skipped in zip(bounds, (access.axes[d].skipped for d in order), strict=True)
    ]
    kind = vector(access.shape(order), "i1")
    return ops.value(f"vector.create_mask {', '.join(map(str, left))} : {kind}", "mask")


def _inside(ops: Builder, extents: dict[int, int]) -> list[Value]:
    """Each axis is compared on its own, in one dimension, or as a scalar where that will do."""
    axes, shape = ops.access.axes, tuple(extents.values())
    clipped = [d for d, axis in enumerate(axes) if axis.clipped]
    partly = [d for d in clipped if not _all_or_nothing(axes[d])]
    margins = [axes[d].margin for d in clipped if d not in partly]
    margin = reduce(minimum, margins) if margins else None
    if margin and not partly:
        kind = vector(shape, "i1")
        return [ops.value(f"vector.broadcast {ops.holds(margin)} : i1 to {kind}", "mask")]
    parts = []
    for d in partly:
        axis, line = axes[d], (axes[d].extent,)
        places, end = ops.step(axis.extent), axis.size if axis.early else axis.size - axis.start
        if margin and d == partly[0]:
            end = unless_negative(margin, end, 0)
        if axis.early:
            places = ops.apply("arith.addi", places, ops.splat(axis.start, line))
        inside = ops.compare("ult" if axis.early else "slt", places, ops.splat(end, line))
        parts.append(ops.spread(inside, [d], extents))
    return parts


def _all_or_nothing(axis: MemoryAxis) -> bool:
    return all(x.index.known.remainder(axis.extent) == 0 for x in (axis.start, axis.size))


def padded(ops: Builder, loaded: Value, mask: Value | None) -> Value:
    """The load's padding, or else zero, wherever the mask is false."""
    if mask is None:
        return loaded
    kind, padding = loaded.type, ops.access.padding
    if padding is None:
        filler = ops.constant(identity("add", kind.element), kind)
    elif literal := literal_of(padding):
        filler = ops.constant(literal, kind)
    elif padding.type.is_vector:
        filler = ops.reshape(padding, kind.shape)
    else:
        filler = ops.broadcast(padding, kind.shape)
    return ops.select(mask, loaded, filler)


def as_result(ops: Builder, loaded: Value) -> Value:
    """From the elements that were moved, in the vector's order, to the vector."""
    access = ops.access
    moved = [at for at, d in enumerate(access.dims) if d is not None]
    if len(moved) == len(access.dims):
        return ops.reshape(loaded, access.kind.shape)
    pairs = zip(access.dims, access.kind.shape, strict=True)
    shape = tuple(1 if d is None else extent for d, extent in pairs)
    if shape == access.kind.shape:
        return ops.reshape(loaded, shape)
    wide = [at for at, extent in enumerate(shape) if extent > 1]
    # A broadcast adds leading dimensions or stretches others, and is told to do only one.
    if wide and shape[wide[0] :] == access.kind.shape[wide[0] :]:
        shape = shape[wide[0] :]
    return ops.broadcast(ops.reshape(loaded, shape), access.kind.shape)

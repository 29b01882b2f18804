"""What a load, a store or a prefetch moves, whichever op it was written with."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from math import prod

from xeplan.models.kernel import Op, Value, is_elementwise
from xeplan.models.layout import Shape
from xeplan.models.types import Type
from xeplan.planner.analysis.addresses import Addresses
from xeplan.planner.analysis.control import steering_around
from xeplan.planner.analysis.lanes import differ_between_lanes
from xeplan.planner.analysis.symbolic.index import ONE
from xeplan.planner.analysis.views import row_major
from xeplan.planner.mlir.vector_memory import operands_of
from xeplan.planner.transforms.accesses.numbers import Field, Number, Pointer, minimum, number

_ZERO = re.compile(r"false|0x0+|0+(\.0*)?([eE][-+]?\d+)?")
# Their first element is that of their operand.
REARRANGING = ("vector.broadcast", "vector.shape_cast", "vector.transpose")


@dataclass(frozen=True)
class MemoryAxis:
    """One dimension of the memory, and the tile's part of it. All are in elements."""

    start: Number
    extent: int
    size: Number
    stride: Number
    # Whether the tile may begin before the memory, and whether it may pass its end.
    early: bool = False
    late: bool = False
    # For a slice: how far into the mask of its load it starts.
    skipped: int = 0

    @property
    def clipped(self) -> bool:
        return self.early or self.late

    @property
    def margin(self) -> Number:
        """Negative just where the tile's first element lies outside."""
        after = self.size - self.start - 1
        if self.early and self.late:
            return minimum(self.start, after)
        return self.start if self.early else after


@dataclass(frozen=True, eq=False)
class Access:
    op: Op
    # The vector that is loaded or stored.
    kind: Type
    # A memref or an address; where it points; and how many elements further the axes start.
    memory: Value
    pointer: Number
    offset: Number
    axes: tuple[MemoryAxis, ...]
    # For each dimension of the vector, its axis. Along None a load repeats its elements.
    dims: tuple[int | None, ...]
    stored: Value | None = None
    # It has the dimensions in the order of their axes.
    mask: Value | None = None
    # What is loaded outside the memory and the mask; None where zero will do.
    padding: Value | None = None
    # What each element adds to its offset, times `scale`. The axes then have no strides.
    offsets: Value | None = None
    scale: Number | None = None
    # The axes are the memref's own dimensions.
    whole: bool = False
    # Of SLM: the elements from the start of the buffer to the end of the memref.
    span: Number | None = None

    @property
    def moved(self) -> list[int]:
        """The axes along which it moves elements, in the vector's order."""
        return [d for d in self.dims if d is not None]

    def shape(self, dims: list[int]) -> Shape:
        return tuple(self.axes[d].extent for d in dims)

    @property
    def is_prefetch(self) -> bool:
        return not (self.stored or self.op.results)


def block_access(op: Op, maker: Op, addresses: Addresses) -> Access | None:
    """Of `load_nd`, `store_nd` or `prefetch_nd`, given the op that makes its descriptor."""
    stored = op.operands[0] if op.name == "xegpu.store_nd" else None
    descriptor, memory = op.operands[bool(stored)].type, maker.operands[0]
    lane_level = "transpose" in op.attrs or "packed" in op.attrs
    if lane_level or maker.attrs["offsets"] or (descriptor.array_length > 1 and op.results):
        return None
    access = _on_memory(op, memory, addresses)
    sizes, strides = (
        [_number(x, addresses) for x in maker.attrs[name]] for name in ("sizes", "strides")
    )
    sizes = sizes or [axis.size for axis in access.axes]
    strides = strides or [axis.stride for axis in access.axes]
    rank, tile = len(sizes), descriptor.shape
    if not max(len(tile), len(op.attrs["offsets"])) <= rank == len(strides):
        return None
    shape = (*tile[:-1], tile[-1] * descriptor.array_length)
    starts = [0] * (rank - len(op.attrs["offsets"])) + list(op.attrs["offsets"])
    extents = (1,) * (rank - len(shape)) + shape
    axes = [
        _clipped(MemoryAxis(_number(start, addresses), extent, size, stride), addresses, op)
        for start, extent, size, stride in zip(starts, extents, sizes, strides, strict=True)
    ]
    return replace(
        access,
        kind=Type("vector", descriptor.element, shape),
        axes=tuple(axes),
        dims=tuple(range(rank - len(shape), rank)),
        stored=stored,
        whole=access.whole and not maker.attrs["sizes"],
    )


def vector_access(op: Op, addresses: Addresses) -> Access | None:
    """Of one of the vector dialect's ops; None if it is each lane's own, or no op will do."""
    parts = operands_of(op)
    deciding = [value for value in op.operands if value is not parts.stored]
    if differ_between_lanes([*deciding, *steering_around(op)], addresses):
        return None
    kind, access = (parts.stored or op.results[0]).type, _on_memory(op, parts.memref, addresses)
    axes = [
        replace(axis, start=_number(value, addresses))
        for axis, value in zip(access.axes, parts.indices, strict=True)
    ]
    if kind.element == "index":  # which no XeGPU op moves
        if parts.memref.type.in_slm:
            return None
        kind = replace(kind, element="i64")
    access = replace(
        access,
        kind=kind,
        stored=parts.stored,
        mask=_needed_mask(parts.mask, addresses),
        padding=None if parts.padding is None or _zero_will_do(parts.padding) else parts.padding,
    )
    if parts.offsets:
        offset = sum((axis.start * axis.stride for axis in axes), access.offset)
        return _indexed(replace(access, offset=offset), parts.offsets, axes[-1].stride, addresses)
    for d, extent, inside in zip(op.attrs["dims"], kind.shape, op.attrs["in_bounds"], strict=True):
        if d is not None:
            axes[d] = replace(axes[d], extent=extent)
            axes[d] = axes[d] if inside else _clipped(axes[d], addresses, op)
    return replace(access, axes=tuple(axes), dims=op.attrs["dims"])


def scattered_access(op: Op, addresses: Addresses) -> Access | None:
    """Of an `xegpu.load` or an `xegpu.store` of a vector."""
    *stored, memory, offsets, mask = op.operands
    kind = (stored or op.results)[0].type
    if not kind.is_vector or (memory.type.kind == "memref" and memory.type.element != kind.element):
        return None
    access = replace(
        _on_memory(op, memory, addresses),
        kind=kind,
        stored=next(iter(stored), None),
        mask=_needed_mask(mask, addresses),
    )
    return _indexed(access, offsets, number(1), addresses)


def _on_memory(op: Op, memory: Value, addresses: Addresses) -> Access:
    """An access of the first element."""
    view, is_memref = addresses.view(memory), memory.type.kind == "memref"
    fields = enumerate((view.offset, *view.sizes, *view.strides))
    offset, *rest = (Number(index, Field(memory, at)) for at, index in fields)
    pairs = zip(rest[: len(view.sizes)], rest[len(view.sizes) :], strict=True)
    axes = tuple(MemoryAxis(number(0), 1, size, stride) for size, stride in pairs)
    pointer = Number(view.pointer, Pointer(memory))
    span = offset + 1
    for axis in axes if memory.type.in_slm else ():
        span += (axis.size - 1) * axis.stride
    return Access(op, memory.type, memory, pointer, offset, axes, (), whole=is_memref, span=span)


def _number(given: int | Value, addresses: Addresses) -> Number:
    return Number(addresses.index(given), given if isinstance(given, Value) else None)


def _clipped(axis: MemoryAxis, addresses: Addresses, at: Op) -> MemoryAxis:
    start, size = axis.start.index, axis.size.index
    early = not addresses.surely_at_least(start, 0, at)
    late = not addresses.surely_at_least(size, start + axis.extent, at)
    return replace(axis, early=early, late=late)


def unmasked(access: Access, addresses: Addresses) -> Access:
    """A load that reads the masked-off elements too. Nothing says that those are in bounds."""
    axes = (_clipped(axis, addresses, access.op) for axis in access.axes)
    return replace(access, axes=tuple(axes)) if access.mask else access


def is_backed(memory: Value, addresses: Addresses, at: Op) -> bool:
    """Whether all of a memref surely lies in its buffer. A `reinterpret_cast` may claim more."""
    makers, value = set(), memory
    while value.op and value.op.name.startswith("memref.") and value.op.operands:
        makers.add(value.op.name)
        value = value.op.operands[0]
    if "memref.reinterpret_cast" not in makers:
        return True
    view, whole = addresses.view(memory), addresses.view(value)
    if whole.strides != row_major(whole.sizes) or any(x.known.low < 0 for x in view.strides):
        return False
    pairs = zip(view.sizes, view.strides, strict=True)
    length = sum(((size - 1) * stride for size, stride in pairs), ONE) * view.bits
    before, size = view.start - whole.start, prod(whole.sizes, start=ONE) * whole.bits
    return all(addresses.surely_at_least(x, 0, at) for x in (before, size - before - length))


def _indexed(access: Access, offsets: Value, scale: Number, addresses: Addresses) -> Access:
    """An unmasked gather whose offsets are evenly spaced is a tile like any other."""
    axes = tuple(MemoryAxis(number(0), n, number(n), number(0)) for n in access.kind.shape)
    dims = tuple(range(len(axes)))
    access = replace(access, axes=axes, dims=dims, offsets=offsets, scale=scale, whole=False)
    return access if access.mask else _dense(access, addresses) or access


def _dense(access: Access, addresses: Addresses) -> Access | None:
    assert access.offsets and access.scale
    found = addresses.offsets(access.offsets)
    steps = [step.value for step in found.steps if step and step.value is not None]
    if len(steps) < len(access.axes) or not _has_scalar_form(access.offsets):
        return None
    pairs = zip(access.axes, steps, strict=True)
    return replace(
        access,
        offset=access.offset + Number(found.start, access.offsets) * access.scale,
        axes=tuple(replace(axis, stride=access.scale * step) for axis, step in pairs),
        offsets=None,
        scale=None,
    )


def _has_scalar_form(vector: Value) -> bool:
    """Whether scalar ops can compute its first element."""
    pending, seen = [vector], {vector}
    while pending:
        op = pending.pop().op
        if op is None or len(seen) > 64:
            return False
        plain = is_elementwise(op.name) and op.name.startswith("arith.") and len(op.results) == 1
        if op.name == "arith.constant":
            plain = "splat_value" in op.attrs or "elements" in op.attrs
        if not (plain or op.name in (*REARRANGING, "vector.step")):
            return False
        if op.name in ("arith.select", "arith.cmpi"):
            return False
        operands = {value for value in op.operands if value.type.is_vector} - seen
        pending += operands
        seen |= operands
    return True


def _needed_mask(mask: Value | None, addresses: Addresses) -> Value | None:
    return None if mask is None or addresses.index(mask) == ONE else mask


def _zero_will_do(padding: Value) -> bool:
    op = padding.op
    if op and op.name == "vector.broadcast":
        return _zero_will_do(op.operands[0])
    if op and op.name == "arith.constant":
        return bool(_ZERO.fullmatch(op.attrs.get("literal", "")))
    return bool(op and op.name == "ub.poison")

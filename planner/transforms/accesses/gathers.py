"""Write an access as a gather or a scatter, which any address and any shape allow.

%x = xegpu.load_nd %t[%i, 0] : ... -> vector<16x32xf16>      (of memref<?x50257xf16>)
    =>
%address = the address of row %i, an i64
%offsets = 50257 * step, along the rows, + step, along the columns : vector<16x32xindex>
%mask = step < the rows that are left, along the rows : vector<16x32xi1>
%x = xegpu.load %address[%offsets], %mask : ... -> vector<16x32xf16>

What changes from trip to trip goes into the address, so the offsets are computed once.
"""

from __future__ import annotations

from functools import partial, reduce

from xeplan.models.kernel import Value
from xeplan.models.types import vector
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.transforms.accesses.access import Access
from xeplan.planner.transforms.accesses.builder import Builder
from xeplan.planner.transforms.accesses.masks import as_result, mask_of, padded
from xeplan.planner.transforms.accesses.numbers import number
from xeplan.planner.transforms.accesses.slm import flat_buffer


def write_scattered(ops: Builder) -> Value | str:
    """The loaded vector, or the text of the store."""
    access, dims = ops.access, _dimensions(ops.access)
    shape = access.shape(dims) or (1,)
    start = sum((axis.start * axis.stride for axis in access.axes), access.offset)
    terms = _terms(ops, dims)
    if access.memory.type.in_slm:
        source = flat_buffer(ops)
        if start.value != 0:
            terms.append(ops.splat(start, shape))
    elif start.value == 0 and _is_plain_line(access):
        source = access.memory
    else:
        source = ops.address(access.pointer + start * (access.kind.bits // 8))
    offsets = reduce(partial(ops.apply, "arith.addi"), terms or [ops.splat(number(0), shape)])
    # With no dimension it moves one element, and any mask has just one too.
    needed = mask_of(ops, dims) if dims else access.mask
    mask = needed or ops.constant("true", vector(shape, "i1"))
    kind = vector(shape, access.kind.element)
    where = f"{source}[{offsets}], {mask}{ops.hints}"
    types = f"{type_text(source.type)}, {offsets.type}, {mask.type}"
    if access.stored:
        return f"xegpu.store {ops.reshape(access.stored, shape)}, {where} : {kind}, {types}"
    # A gather gives zero where its mask is false.
    loaded = ops.here(f"xegpu.load {where} : {types} -> {kind}", "gathered")
    return as_result(ops, padded(ops, loaded, needed) if access.padding else loaded)


def _dimensions(access: Access) -> list[int]:
    """Lanes lie along a gather's last dimension, so that must not be a single element."""
    moved = access.moved
    if len(moved) <= 2 and access.shape(moved)[-1:] != (1,):
        return moved
    return [d for d in moved if access.axes[d].extent > 1] or moved[-1:]


def _is_plain_line(access: Access) -> bool:
    kind = access.memory.type
    same = kind.kind == "memref" and kind.element == access.kind.element
    return same and len(kind.shape) == 1 and kind.strides is None


def _terms(ops: Builder, dims: list[int]) -> list[Value]:
    access, terms = ops.access, []
    extents = {d: access.axes[d].extent for d in dims}
    if access.offsets and access.scale:
        term = ops.cast("arith.index_cast", access.offsets, "index")
        if access.scale.value != 1:
            term = ops.apply("arith.muli", term, ops.splat(access.scale, term.type.shape))
        terms.append(ops.reshape(term, access.shape(dims)))
    for d, extent in extents.items():
        stride = access.axes[d].stride
        if extent > 1 and stride.value != 0:
            term = ops.step(extent)
            if stride.value != 1:
                term = ops.apply("arith.muli", term, ops.splat(stride, (extent,)))
            terms.append(ops.spread(term, [d], extents))
    return terms

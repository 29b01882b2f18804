"""Write an access of shared local memory as a matrix access.

%x = vector.transfer_read %S[%i, %j], ... : memref<64x64xf32, 3>, vector<16x32xf32>
    =>
%matrix = xegpu.create_mem_desc %S : memref<64x64xf32, 3> -> !xegpu.mem_desc<64x64xf32>
%x = xegpu.load_matrix %matrix[%i, %j] : ... -> vector<16x32xf32>
"""

from __future__ import annotations

from math import prod

from xeplan.models.kernel import Value
from xeplan.models.layout import dimensions
from xeplan.models.types import DYNAMIC
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.transforms.accesses.access import Access
from xeplan.planner.transforms.accesses.builder import Builder
from xeplan.planner.transforms.accesses.masks import as_result
from xeplan.planner.transforms.accesses.numbers import number


def is_matrix(access: Access) -> bool:
    """A matrix access has no mask, and takes a row-major buffer of fixed size."""
    kind, rank = access.memory.type, len(access.axes)
    if not (kind.in_slm and access.whole) or kind.strides is not None or DYNAMIC in kind.shape:
        return False
    if access.mask or any(axis.clipped for axis in access.axes) or access.is_prefetch:
        return False
    wide = [d for d in access.moved if access.axes[d].extent > 1]
    return bool(wide) and min(wide) >= rank - 2


def write_matrix(ops: Builder) -> Value | str:
    """The loaded vector, or the text of the store."""
    access, memory = ops.access, ops.access.memory
    *outer, last = access.axes
    sizes, starts, shape = memory.type.shape[-1:], [last.start], (last.extent,)
    if outer:  # leading dimensions are taken as more rows
        row = sum((a.start * (a.stride // sizes[0]) for a in outer), number(0))
        starts, sizes = [row, last.start], (prod(memory.type.shape[:-1]), *sizes)
    extents = (outer[-1].extent, *shape) if outer else shape
    element, order = access.kind.element, sorted(access.moved)
    matrix = f"!xegpu.mem_desc<{dimensions(sizes)}x{element}>"
    made = ops.value(
        f"xegpu.create_mem_desc {memory} : {type_text(memory.type)} -> {matrix}", "slm"
    )
    where = f"{made}{ops.listed(starts)}"
    types = ", ".join([matrix, *("index" for start in starts if start.value is None)])
    kind = f"vector<{dimensions(extents)}x{element}>"
    if access.stored:
        stored = ops.reshape(ops.transpose(access.stored, access.moved, order), extents)
        return f"xegpu.store_matrix {stored}, {where} : {kind}, {types}"
    loaded = ops.here(f"xegpu.load_matrix {where} : {types} -> {kind}", "loaded")
    if order != access.moved:
        loaded = ops.transpose(ops.reshape(loaded, access.shape(order)), order, access.moved)
    return as_result(ops, loaded)


def flat_buffer(ops: Builder) -> Value:
    """The buffer of the access's memref, in one dimension. An address would mean global memory."""
    access, memory = ops.access, ops.access.memory
    if len(memory.type.shape) == 1 and memory.type.strides is None:
        return memory
    size = access.span
    assert size
    length = "?" if size.value is None else size.value
    kind = f"memref<{length}x{memory.type.element}, {memory.type.space}>"
    window = f"offset: [0], sizes: {ops.listed([size])}, strides: [1]"
    text = f"memref.reinterpret_cast {memory} to {window} : {type_text(memory.type)} to {kind}"
    return ops.value(text, "flat")

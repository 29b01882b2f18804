"""Let only some subgroups make a store that the others would repeat.

xegpu.store_nd %y, %t[0, 0] : ...    =>    %id = gpu.subgroup_id : index
                                           %stores = arith.cmpi slt, %id, %c4 : index
                                           gpu.barrier
                                           scf.if %stores {
                                             xegpu.store_nd %y, %t[0, 0] : ...
                                           } {sg_id_range = #xegpu.range<[0, 4]>}
                                           gpu.barrier

The other subgroups still read the tile, so barriers part the store from their accesses.
"""

from __future__ import annotations

from xeplan.models.kernel import Kernel, Op
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.transforms.metadata import listed
from xeplan.planner.transforms.rewriter import Rewriter

_BARRIER = "gpu.barrier"


def guard(rewriter: Rewriter, op: Op, store: str, subgroups: int) -> None:
    cursor, stem = rewriter.before(op), op.operands[0]
    ops = cursor.block.ops
    earlier, later = ops[: ops.index(op)], ops[ops.index(op) + 1 :]
    own = cursor.value("gpu.subgroup_id : index", stem, "subgroup")
    test = cursor.value(f"arith.cmpi slt, {own}, {cursor.index(subgroups)} : index", stem, "stores")
    if _is_needed(rewriter.kernel, op, earlier[::-1]):
        cursor.op(_BARRIER)
    cursor.op(f"scf.if {test} {{\n  {store}\n}} {{sg_id_range = #xegpu.range<[0, {subgroups}]>}}")
    if _is_needed(rewriter.kernel, op, later):
        cursor.op(_BARRIER)
    rewriter.erase(op)


def _is_needed(kernel: Kernel, store: Op, neighbours: list[Op]) -> bool:
    """Whether an op that may touch memory comes before a barrier or the kernel's end does."""
    for op in neighbours:
        if op.name == _BARRIER:
            return False
        if op.regions or any(word in op.name for word in ("load", "store", "transfer", "atomic")):
            return True
        if op.name in ("vector.gather", "vector.scatter", "memref.copy"):
            return True
    return store.parent is not None


def matrix_store(op: Op) -> str:
    """The text of an `xegpu.store_matrix`, without a layout."""
    stored, matrix = op.operands[:2]
    types = ", ".join(type_text(value.type) for value in op.operands)
    blocks = " {subgroup_block_io}" if "subgroup_block_io" in op.attrs else ""
    return f"xegpu.store_matrix {stored}, {matrix}{listed(op.attrs['offsets'])}{blocks} : {types}"

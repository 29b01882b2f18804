"""Ops that LLVM 22 cannot lower as they are written, whatever their layouts."""

from __future__ import annotations

from collections.abc import Iterator

from xeplan.models.kernel import Kernel, Op
from xeplan.planner.analysis.constants import is_splat
from xeplan.planner.analysis.descriptors import descriptor_of
from xeplan.planner.analysis.llvm22_propagation import Requests
from xeplan.planner.analysis.llvm22_roles import REDUCTION, roles_of, vectors
from xeplan.planner.rules.base import Mode

# The rule's name after `llvm22.`, and the sentence after "LLVM 22".
Refusal = tuple[str, str]
_ABSENT = (
    *("xegpu.dpas_mx", "vector.interleave", "vector.deinterleave", "vector.reduction"),
    *("vector.create_mask", "scf.while"),
)
_ONLY_IN_SUBGROUPS = {"vector.bitcast": "", "vector.fma": "; write math.fma"}


def refusals(kernel: Kernel, mode: Mode) -> dict[Op, tuple[Refusal, ...]]:
    found = {
        op: [*_function(kernel, op), *_pattern(kernel, op, mode), *_memory(kernel, op)]
        for op in kernel.ops
    }
    found[kernel.function] = [("function", "cannot distribute the argument {0}")]
    requests = Requests(kernel)
    without_lanes = requests.products_without_lanes()
    for op in (op for op in kernel.ops if op.name == "xegpu.dpas" and mode.blocked):
        found[op] += _product(kernel, op, op in without_lanes)
    for op in requests.reduced_products() if mode.blocked else ():
        if any(user.name == "scf.yield" for user, _ in kernel.uses(op.results[0])):
            reason = (
                "fails if a loop or branch yields {0}, and its last use is a reduction; store or "
                "combine the product after reducing it"
            )
            found[op].append(("reduced_carrier", reason))
    for op in requests.unheard():
        reason = "fails on {op} if a vector that it yields reaches no dpas, store_nd or scatter"
        found[op].append(("unused_carrier", reason))
    for op in requests.half_turned() if mode.workgroup else ():
        reason = "fails on {op} if a tile that it carries is used both transposed and as it is"
        found[op].append(("turned_carrier", reason))
    for op in requests.disputed(lambda op: op.name == REDUCTION) if mode.blocked else ():
        reason = (
            "fails if {op} is the last use of a tile that a loop or branch also hands to an "
            "anchor; store or combine the tile after reducing it"
        )
        found[op].append(("reduced_carrier", reason))
    for op in requests.disputed(_stores_bytes) if mode.blocked else ():
        reason = (
            "packs two bytes into a lane for {op}, and fails where that meets a tile that a loop "
            "or branch carries; store a wider type"
        )
        found[op].append(("byte_carrier", reason))
    return {op: tuple(reasons) for op, reasons in found.items() if reasons}


def _stores_bytes(op: Op) -> bool:
    return op.name == "xegpu.store_nd" and op.operands[0].type.bits == 8


def _function(kernel: Kernel, op: Op) -> Iterator[Refusal]:
    if kernel.function.name != "gpu.func" and vectors((*op.operands, *op.results)):
        yield "function", "distributes {op} over lanes only in a gpu.func"
    users = (user for value in vectors(op.results) for user, _ in kernel.uses(value))
    if any(user.name.endswith("return") for user in users):
        yield "function", "cannot distribute {0}, as the function returns it"


def _pattern(kernel: Kernel, op: Op, mode: Mode) -> Iterator[Refusal]:
    shapes = [value.type.shape for value in vectors((*op.operands, *op.results))]
    if op.name in _ABSENT:
        yield "no_pattern", "cannot lower {op} on vectors"
    elif op.name in _ONLY_IN_SUBGROUPS and mode.workgroup:
        yield "no_pattern", "cannot distribute {op} over subgroups" + _ONLY_IN_SUBGROUPS[op.name]
    elif op.name == "arith.select" and not op.operands[0].type.is_vector:
        yield "no_pattern", "lowers {op} only with a vector condition; broadcast it, or use scf.if"
    elif op.name == "arith.constant" and shapes and not op.attrs.get("splat"):
        yield "no_pattern", "distributes only constants with one value; use vector.step"
    elif op.name == "vector.insert_strided_slice" and all(map(is_splat, op.operands)):
        yield "no_pattern", "folds {op} of constants into one that it cannot distribute"
    elif op.name == "vector.shape_cast":
        (source, result), users = shapes, kernel.uses(op.results[0])
        spreads = len(source) == 1 and result in ((*source, 1), (1, *source))
        if not spreads or (mode.blocked and any(u.name != "vector.broadcast" for u, _ in users)):
            yield "shape_cast", "lowers {op} only from N to Nx1 or 1xN, straight into a broadcast"
    elif op.name == REDUCTION:
        dims = op.attrs["reduction_dims"]
        if len(shapes[0]) != 2 or len(dims) != 1:
            yield "no_pattern", "reduces only one dimension of a 2-D value"
        elif dims == (1,) and not is_splat(op.operands[1]):
            reason = "reduces rows only from a constant; combine the start with {1} afterwards"
            yield "row_accumulator", reason


def _product(kernel: Kernel, op: Op, without_lanes: bool) -> Iterator[Refusal]:
    """Some products need written lanes, which only pass through ops that keep a tile's shape."""
    roles, narrow = roles_of(kernel), op.results[0].type.bits < 32
    reshaped = "is transposed or a broadcast row"
    if narrow and not roles.after_carrier.isdisjoint(op.operands):
        reason = "cannot carry a 16-bit accumulator of {op} through a loop; accumulate in f32"
        yield "narrow_accumulator", reason
    elif narrow and not roles.after_reshape.isdisjoint(op.operands):
        reason = f"cannot give {{op}} a 16-bit result if an operand {reshaped}; accumulate in f32"
        yield "narrow_accumulator", reason
    elif without_lanes and any(
        v in roles.after_reshape or v in roles.after_carrier
        for v in roles.behind_products(op.operands)
    ):
        reason = (
            f"fails if the last use of {{0}} is a reduction, and a factor {reshaped}, or comes "
            "from a loop or branch; give the product an accumulator of zeros"
        )
        yield "reduced_product", reason


def _memory(kernel: Kernel, op: Op) -> Iterator[Refusal]:
    if op.name.endswith("_matrix"):
        maker = next(value for value in op.operands if value.type.kind == "mem_desc").op
        buffer = maker.operands[0].op if maker and maker.name == "xegpu.create_mem_desc" else None
        if buffer is None or buffer.name != "memref.get_global":
            yield "matrix", "lowers {op} only on a buffer from memref.get_global"
    if not (descriptor := descriptor_of(op)):
        return
    tile, maker = descriptor.type, descriptor.op
    if len(tile.shape) > 2 or tile.bits < 8 or tile.element.startswith(("f8", "tf32")):
        yield "no_pattern", f"cannot lower {{op}} of {tile}"
    elif maker is None or maker.name != "xegpu.create_nd_tdesc":
        yield "descriptor", "needs the descriptor of {op} straight from create_nd_tdesc"
    elif not op.attrs.get("offsets"):
        yield "descriptor", "needs the offsets on {op}, and none on create_nd_tdesc"
    elif min(maker.operands[0].type.shape, default=1) < 0 and not maker.attrs["sizes"]:
        yield "descriptor", "needs `shape` and `strides` on the descriptor of a dynamic memref"
    elif not roles_of(kernel).statistics.isdisjoint(op.results):
        reason = "cannot broadcast the result of a 1-D {op}; load it as a tile of one row"
        yield "broadcast_of_1d_load", reason

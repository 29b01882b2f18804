"""The messages in lane-level code: how many a subgroup sends, and whether the chip has them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from xeplan.models.chips import Chip
from xeplan.models.report import Messages
from xeplan.models.types import element_bits
from xeplan.planner.toolchain.constants import Constants
from xeplan.planner.toolchain.errors import Fault
from xeplan.planner.toolchain.ir import DYNAMIC, IrBlock, IrOp, IrType
from xeplan.planner.toolchain.kernels import called_by

_KINDS = {
    "xevm.blockload2d": "block_load",
    "xevm.blockload": "block_load",
    "xevm.blockstore2d": "block_store",
    "xevm.blockstore": "block_store",
    "xevm.blockprefetch2d": "prefetch",
    "xevm.prefetch": "prefetch",
    "xevm.mma": "mma",
    "xevm.mma_mx": "mma",
    "gpu.shuffle": "shuffle",
    "xevm.bitcast_shuffle": "shuffle",
    "gpu.barrier": "barrier",
    "llvm.load": "gather",
    "llvm.store": "scatter",
}
# XeVM's names for the types of a product, where they are not MLIR's.
XEVM_TYPES = {
    "s8": "i8",
    "u8": "ui8",
    "s4": "i4",
    "u4": "ui4",
    "s32": "i32",
    "bf8": "f8E5M2",
    "f8": "f8E4M3FN",
    "e2m1": "f4E2M1FN",
}


def count(function: IrOp, trip_count: int) -> tuple[Messages, bool]:
    """The messages of one subgroup, and whether no loop's `trip_count` had to be assumed.

    They are weighted by trips, and both arms of a branch count.
    """
    counts: Counter[str] = Counter()
    all_exact = True
    constants = Constants(function.block)
    for op, runs, exact in _executions(function.regions[0], constants, trip_count, (function,)):
        kind = _KINDS[op.name]
        if any(value.type.in_slm for value in op.operands):
            kind = "slm_load" if "load" in op.name else "slm_store"
        counts[kind] += runs
        all_exact &= exact
    return Messages(**counts), all_exact


def _executions(
    block: IrBlock, constants: Constants, assumed: int, callers: tuple[IrOp, ...]
) -> Iterator[tuple[IrOp, int, bool]]:
    for op in block.ops:
        if op.name in _KINDS:
            yield op, 1, True
        callee = op.lookup("callee") if op.name == "func.call" else None
        if callee and callee not in callers:
            yield from _executions(callee.regions[0], constants, assumed, (*callers, callee))
        for region in op.regions:
            trips = constants.trips(op) if op.name == "scf.for" else 1
            known = trips is not None and op.name != "scf.while"
            factor = trips if trips is not None and known else assumed
            for inner, runs, exact in _executions(region, constants, assumed, callers):
                yield inner, runs * factor, exact and known


def slm_bytes(function: IrOp) -> int:
    """What the code allocates of shared local memory, where the sizes are static."""
    body = function.regions[0]
    buffers: dict[object, IrType] = {value: value.type for value in body.arguments}
    for op in body.walk():
        if op.name in ("memref.alloca", "memref.alloc", "memref.get_global"):
            buffers[op.attributes.get("name", op)] = op.type
    shared = [type for type in buffers.values() if type.in_slm and DYNAMIC not in type.shape]
    return sum(type.size * max(element_bits(type.element) or 64, 8) // 8 for type in shared)


def require_known_shapes(function: IrOp, chip: Chip) -> None:
    """Raises Fault for a block or a product that the chip's tables lack."""
    for op in (op for each in called_by(function) for op in each.regions[0].walk()):
        if op.name.startswith("xevm.") and (missing := _missing(op, chip)):
            raise Fault(f"{op.title} is {missing}, which the tables of {chip.name} lack")


def _missing(op: IrOp, chip: Chip) -> str | None:
    if op.name.endswith("2d"):
        return _missing_block(op, chip)
    if op.name in ("xevm.mma", "xevm.mma_mx"):
        return _missing_product(op, chip)
    if op.name in ("xevm.blockload", "xevm.blockstore"):
        moved = op.type if op.results else op.operands[1].type
        # `cl_intel_subgroups` has single elements too, and `cl_intel_subgroups_char` 16 bytes.
        runs = (1, *chip.runs, 16) if element_bits(moved.element) == 8 else (1, *chip.runs)
        if moved.size not in runs:
            return f"a 1-D block of {moved.size} elements a lane"
    return None


def _missing_block(op: IrOp, chip: Chip) -> str | None:
    tables = {"block_load": chip.loads, "block_store": chip.stores, "prefetch": chip.prefetches}
    bits, width = op.integer("elem_size_in_bits"), op.integer("tile_width")
    height = op.integer("tile_height")
    blocks = op.integer("v_blocks") if "v_blocks" in op.attributes else 1
    variant = "plain"
    if op.flag("transpose"):
        variant = "transpose"
    elif op.flag("pack_register"):
        variant = "transform"
    for row in tables[_KINDS[op.name]]:
        same = (row.bits, row.variant, row.width) == (bits, variant, width)
        if same and height in row.heights and blocks in row.counts:
            return None
    array = f" in an array of {blocks}" if blocks > 1 else ""
    return f"a {variant} {height}x{width} block of {bits}-bit elements{array}"


def _missing_product(op: IrOp, chip: Chip) -> str | None:
    m, n, k = (int(op.fields("shape")[extent]) for extent in "mnk")
    a, b, d = (XEVM_TYPES.get(op.fields("types")[role], op.fields("types")[role]) for role in "abd")
    for row in chip.dpas if op.name == "xevm.mma" else chip.dpas_mx:
        typed = a in row.operands and b in row.operands and d in row.results
        if typed and m in row.heights and (n, k) == (16, row.depth):
            return None
    return f"a product of {m}x{k}x{a} and {k}x{n}x{b} into {d}"

"""The vector dialect's loads and stores: which operand is which, and what a transfer's map says."""

from __future__ import annotations

from dataclasses import dataclass

from xeplan.models.kernel import Op, Operand, Value
from xeplan.planner.mlir.affine import affine_map
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import kinds, split

# What stands before the memref, and after its indices. A transfer's mask may be left out.
_OPERANDS = {
    "vector.transfer_read": ((), ("padding", "mask")),
    "vector.transfer_write": (("stored",), ("mask",)),
    "vector.load": ((), ()),
    "vector.store": (("stored",), ()),
    "vector.maskedload": ((), ("mask", "padding")),
    "vector.maskedstore": ((), ("mask", "stored")),
    "vector.gather": ((), ("offsets", "mask", "padding")),
    "vector.scatter": ((), ("offsets", "mask", "stored")),
}
_MISFIT = "its operands, attributes and results do not fit"


@dataclass(frozen=True)
class Operands:
    memref: Value
    indices: list[Value]
    stored: Value | None = None
    mask: Value | None = None
    # What is read where the mask is false or the memref ends: a scalar or a vector.
    padding: Value | None = None
    # Of a gather or a scatter: what each element adds to the last index.
    offsets: Value | None = None


def operands_of(op: Op) -> Operands:
    before, after = _OPERANDS[op.name]
    memref, *rest = op.operands[len(before) :]
    rank = len(memref.type.shape)
    named = dict(zip((*before, *after), (*op.operands[: len(before)], *rest[rank:]), strict=False))
    return Operands(memref, rest[:rank], **named)


def read_vector_access(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    """Fill in `dims` and `in_bounds`. Returns what is wrong, if anything."""
    before, after = _OPERANDS[op.name]
    if len(op.operands) <= len(before) or op.regions:
        return _MISFIT
    memory = op.operands[len(before)].type
    if memory.kind != "memref":
        return "it needs a memref; bufferize first, with `mlir-opt --one-shot-bufferize`"
    rank, transfer = len(memory.shape), op.name.startswith("vector.transfer_")
    missing = len(before) + 1 + rank + len(after) - len(op.operands)
    if missing not in (0, int(transfer)) or len(op.results) != ("stored" not in before + after):
        return _MISFIT
    parts = operands_of(op)
    held = (parts.stored or op.results[0]).type
    if not held.is_vector or held.element != memory.element:
        return "it needs a vector with the memref's type of element"
    op.attrs["dims"] = tuple(range(rank - len(held.shape), rank))
    if not transfer:
        op.attrs["in_bounds"] = (True,) * len(held.shape)
    elif fault := _transfer(op, syntax, scope, rank, len(held.shape)):
        return fault
    return None if _fits(op, parts) else _MISFIT


def _transfer(op: Op, syntax: Syntax, scope: Scope, rank: int, count: int) -> str | None:
    entries = scope.entries(syntax.statement)
    if written := scope.resolve(entries.get("permutation_map", [])):
        read = affine_map(written[1].items) if kinds(written) == "w<" else None
        results = read[1] if read and read[0] == rank else ()
        dims = [x.position if isinstance(x, Operand) else None for x in results]
        moved = [d for d in dims if d is not None]
        zeros = results.count(0) if op.results else 0
        if not len(dims) == count == len(set(moved)) + zeros:
            return (
                "its `permutation_map` needs a result for each dimension of the vector: "
                "a different one of the memref's, or in a read, 0"
            )
        op.attrs["dims"] = tuple(dims)
    flags = ["false"] * count
    if written := scope.resolve(entries.get("in_bounds", [])):
        flags = [scope.source.of(part) for part in split(written[0].items) if part]
    if len(flags) != count or not set(flags) <= {"true", "false"}:
        return "its `in_bounds` needs `true` or `false` for each dimension of the vector"
    op.attrs["in_bounds"] = tuple(flag == "true" for flag in flags)
    return None


def _fits(op: Op, parts: Operands) -> bool:
    held = (parts.stored or op.results[0]).type
    moved = zip(op.attrs["dims"], held.shape, strict=True)
    extents = {d: extent for d, extent in moved if d is not None}
    if any(str(value.type) not in ("index", "opaque") for value in parts.indices):
        return False
    if parts.offsets is None:
        if min(extents, default=0) < 0:
            return False
    elif parts.offsets.type.shape != held.shape or not parts.indices:
        return False
    if parts.offsets and not parts.offsets.type.element.startswith("i"):
        return False
    # A transfer's mask has the dimensions in the memref's order, and none that it broadcasts.
    masked = tuple(extents[d] for d in sorted(extents)) or (1,)
    if parts.mask and (parts.mask.type.shape, parts.mask.type.element) != (masked, "i1"):
        return False
    if parts.padding and op.name == "vector.transfer_read":
        return parts.padding.type.kind == "scalar"
    return parts.padding is None or parts.padding.type == held

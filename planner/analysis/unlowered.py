"""Memory and scalar ops that LLVM 24 does not lower, whatever the layouts."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from xeplan.models.compilers import Compiler
from xeplan.models.kernel import VECTOR_ACCESSES, Kernel, Op
from xeplan.models.report import Cause
from xeplan.models.types import DYNAMIC, Type
from xeplan.planner.analysis.carried_memrefs import changing_memrefs
from xeplan.planner.analysis.descriptors import descriptor_of, families
from xeplan.planner.analysis.launch import cause
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.mlir.vector_memory import operands_of

_ACCESSES = ("xegpu.load", "xegpu.store")
_ADDRESSES = ("i64", "ui64", "i32", "ui32")
# Ops that the pipeline has no lowering for, and what to do instead.
_UNLOWERED = {
    "cf.assert": "remove it",
    "gpu.all_reduce": "reduce a tile with `vector.multi_reduction`",
    "gpu.subgroup_reduce": "write it with `gpu.shuffle`",
    "gpu.subgroup_broadcast": "write it as `gpu.shuffle idx`",
}


def unlowered(kernel: Kernel, compiler: Compiler) -> Iterator[Cause]:
    for find in (_spaces, _descriptors, _memrefs, _scalar_ops):
        yield from find(kernel, compiler)
    yield from _sources(kernel)
    if compiler.tested:  # main may have come to take more
        yield from _arguments(kernel, compiler)
        yield from _operands(kernel, compiler)


def _spaces(kernel: Kernel, compiler: Compiler) -> Iterator[Cause]:
    """The GPU dialect's own spaces lower in a signature, but in no op."""
    for value in (value for value in kernel.values if value.type.space.startswith("#")):
        space, users = value.type.space, [op for op, _ in kernel.uses(value)]
        if users or value.op or not space.startswith("#gpu."):
            message = f"`{value}` is in `{space}`, which {compiler.title} does not lower"
            advice = "write that memory space as 3" if value.type.in_slm else "leave the space out"
            place = value.op or next(iter(users), kernel.function)
            if place.name == "gpu.dynamic_shared_memory":
                advice = "allocate the most that is needed, with `memref.alloca` in space 3"
            yield cause("target.address_space", place, message, advice)


def _sources(kernel: Kernel) -> Iterator[Cause]:
    """What the verifiers of XeGPU ask of the memref behind an access."""
    for op in kernel.ops:
        if op.name not in ("xegpu.create_nd_tdesc", *_ACCESSES):
            continue
        memory, tile = op.operands[op.name == "xegpu.store"], (op.results or op.operands)[0].type
        if memory.type.kind == "memref" and memory.type.element != tile.element:
            message = f"`{memory}` holds {memory.type.element}, and not {tile.element}"
            yield cause("target.source", op, message, "make a `memref.view` of that type")
        if tile.kind != "tensor_desc":
            continue
        if memory.type.kind == "memref" and _space(memory.type) != _space(tile):
            message = f"`{op.results[0]}` is not in the memory space of `{memory}`"
            advice = "use `vector.load` and `vector.store`"
            if not (memory.type.in_slm or tile.in_slm):
                advice = "leave the memref's space out"
            yield cause("target.source", op, message, advice)
        elif tile.in_slm and len(tile.shape) > 1:
            message = f"`{op.results[0]}` is in SLM, which only 1-D block messages can reach"
            yield cause("target.source", op, message, "use `vector.load` and `vector.store`")


def _space(kind: Type) -> str:
    return "3" if kind.in_slm else kind.space.partition(":")[0].strip() or "0"


def _descriptors(kernel: Kernel, compiler: Compiler) -> Iterator[Cause]:
    for family in families(kernel):
        if family.is_stuck:
            value = next(value for value in family.values if value.op not in family.makers)
            assert value.op
            message = f"{compiler.title} cannot carry a descriptor in `{value.op.name}`"
            advice = "carry the memref or the pointer, and make the descriptor where it is used"
            yield cause("target.carried_descriptor", value.op, message, advice)


def _scalar_ops(kernel: Kernel, compiler: Compiler) -> Iterator[Cause]:
    for op in kernel.ops:
        if fault := _scalar_fault(op, kernel):
            what, advice = fault
            message = f"{compiler.title} does not lower {what}"
            yield cause("target.no_pattern", op, message, advice)


def _scalar_fault(op: Op, kernel: Kernel) -> tuple[str, str] | None:
    if op.name in _UNLOWERED and (not op.results or kernel.uses(op.results[0])):
        return f"`{op.name}`", _UNLOWERED[op.name]
    if not op.name.startswith(("memref.alloc", "memref.dealloc", "memref.copy")):
        return None
    kinds = [value.type for value in (*op.results, *op.operands)]
    if op.name == "memref.copy":
        dense = all(map(_is_contiguous, kinds))
        return None if dense else ("a `memref.copy` with gaps", "load the tile, and store it")
    if not any(kind.in_slm for kind in kinds):
        return None
    if op.name != "memref.alloca":
        return f"`{op.name}` in SLM", "use `memref.alloca`, which is never freed"
    if any(value.constant is None for value in op.operands):
        return "SLM whose size is known only at run time", "allocate the most that is needed"
    return None


def _is_contiguous(kind: Type) -> bool:
    if kind.strides is None:
        return True
    pairs = enumerate(zip(kind.shape, kind.strides, strict=True))
    dense = (size == 1 or stride == prod(kind.shape[d + 1 :]) for d, (size, stride) in pairs)
    return DYNAMIC not in kind.shape and all(dense)


def _memrefs(kernel: Kernel, compiler: Compiler) -> Iterator[Cause]:
    """A loop keeps only the address of a memref, which is all that XeGPU's ops need of one."""
    for name in (name for group in changing_memrefs(kernel) for name in group.names):
        fixed = DYNAMIC not in (*name.type.shape, *(name.type.strides or ()))
        for op, _ in kernel.uses(name):
            if not op.name.startswith(("scf.", "xegpu.") if fixed else "scf."):
                message = f"{compiler.title} lowers no `{op.name}` of a memref that a loop carries"
                yield cause("target.carried_memref", op, message, "carry an offset in its place")
    for op in kernel.ops:
        if op.name in ("scf.if", "arith.select"):
            for value in (value for value in op.results if value.type.kind == "mem_desc"):
                message = f"{compiler.title} cannot choose the descriptor `{value}` at run time"
                advice = "choose the memref, and make the descriptor from that"
                yield cause("target.carried_descriptor", op, message, advice)


def _arguments(kernel: Kernel, compiler: Compiler) -> Iterator[Cause]:
    """Only a kernel that is launched has to lower by itself."""
    function = kernel.function
    words = {token.text for token in syntax_of(function).statement.body}
    if {"kernel", "gpu.kernel"}.isdisjoint((*words, *function.attrs)):
        return
    for value in kernel.body.arguments:
        is_tile = value.type.is_vector and value.type.size > 1
        if (is_tile or value.type.kind == "tensor_desc") and kernel.uses(value):
            message = f"{compiler.title} does not distribute the argument `{value}`"
            yield cause("target.argument", function, message, "pass a memref in its place")


def _operands(kernel: Kernel, compiler: Compiler) -> Iterator[Cause]:
    for op in kernel.ops:
        if op.name.startswith(("xegpu.", *VECTOR_ACCESSES)) and (need := _lacking(op)):
            message = f"on {compiler.title}, `{op.name}` needs {need}"
            yield cause("target.operand", op, message, "")


def _lacking(op: Op) -> str | None:
    tiles = (x.type for x in (*op.results, *op.operands) if x.type.is_vector)
    tile = next(tiles, None) if op.name.startswith((*_ACCESSES, *VECTOR_ACCESSES)) else None
    if op.name in VECTOR_ACCESSES:
        tile = (operands_of(op).stored or op.results[0]).type
    elif tile and tile.element == "index":
        return "a tile of integers, not of `index`"
    if tile and (tile.bits not in (1, 4, 8, 16, 32, 64) or tile.element == "tf32"):
        return f"elements such as f32 or bf16, and not {tile.element}"
    if op.name == "xegpu.create_mem_desc":
        sizes = {value.type.size * value.type.bits for value in (op.operands[0], op.results[0])}
        return None if len(sizes) == 1 else "a memref of just the descriptor's size"
    if op.name == "xegpu.create_nd_tdesc":
        source = op.operands[0].type
        if source.kind != "memref" and not (source.element in _ADDRESSES and op.attrs["sizes"]):
            return "a memref, or an `i64` with `shape:` and `strides:`"
        return "the offsets left to each access" if op.attrs["offsets"] else None
    if op.name in _ACCESSES:
        source, offsets = (value.type for value in op.operands[-3:-1])
        if source.kind == "memref" and len(source.shape) != 1:
            return "a memref of one dimension"
        return None if offsets.element in ("index", "opaque") else "offsets of the type `index`"
    return "offsets" if descriptor_of(op) and not op.attrs["offsets"] else None

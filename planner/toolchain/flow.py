"""Where a kernel's addresses come from, and so what each argument is for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xeplan.planner.toolchain.ir import IrOp, IrValue

_LOADS = {
    *("xegpu.load_nd", "xegpu.load", "xegpu.load_matrix", "memref.load", "affine.load"),
    *("vector.transfer_read", "vector.load", "vector.maskedload", "vector.gather"),
    *("vector.expandload", "llvm.load"),
}
# Their first operand is the value, and the second the memory.
_STORES = {
    *("xegpu.store_nd", "xegpu.store", "xegpu.store_matrix", "memref.store", "affine.store"),
    *("vector.transfer_write", "vector.store", "memref.atomic_rmw", "llvm.store"),
}
# Their first operand is the memory, and the last the value.
_MASKED_STORES = {
    "vector.maskedstore",
    "vector.scatter",
    "vector.compressstore",
    "xegpu.atomic_rmw",
}
_OWN_IDS = {"gpu.subgroup_id", "gpu.thread_id", "gpu.global_id", "gpu.lane_id"}
_SIZED = {"xegpu.create_nd_tdesc", "memref.reinterpret_cast", "memref.expand_shape"}
# A pointer passes through sums and casts, but not through these.
_NO_POINTERS = ("rem", "cmp", "dim", "load")
# These make offsets, unless there is no other pointer: then they round one.
_SCALING = ("mul", "div", "shl", "shr")


@dataclass(frozen=True)
class ArgumentRoles:
    # Integers that are pointers, with the element that they point to.
    pointers: dict[IrValue, str]
    # Values that give an extent, a stride or the end of a loop.
    sizes: set[IrValue]
    # Values that go into an address.
    offsets: set[IrValue]
    # Buffers whose integers go into an address, a mask or a branch.
    tables: set[IrValue]


def roles(function: IrOp) -> ArgumentRoles:
    ops = list(function.regions[0].walk())
    accesses = [(op, places) for op in ops if (places := _places(op))]
    places = [value for _, values in accesses for value in values]
    pointers = {}
    for op, (memory, *_) in accesses:
        if (argument := _argument_behind(memory)) and argument.type.kind == "scalar":
            pointers[argument] = _data(op).type.element
    sizes = [value for op in ops if op.name in _SIZED for value in op.operands[1:]]
    sizes += [op.operands[1] for op in ops if op.name == "scf.for"]
    control = [
        value for op in ops if op.name in ("scf.if", "scf.condition") for value in op.operands[:1]
    ]
    loads = {value.op for value in _reached([*places, *sizes, *control], masks=True)}
    tables = (_argument_behind(op.operands[0]) for op in loads if op and op.name in _LOADS)
    return ArgumentRoles(
        pointers, _reached(sizes), _reached(places), {table for table in tables if table}
    )


def addresses_vary(function: IrOp) -> bool:
    """Whether each subgroup has tiles of its own."""
    ops = (op for op in function.regions[0].walk() if op.name.startswith(("xegpu.", "vector.")))
    reached = _reached(value for op in ops for value in _places(op))
    return any(value.op and value.op.name in _OWN_IDS for value in reached)


def axes_used(function: IrOp, *names: str) -> list[int]:
    """The axes of the ops with these names whose result is used."""
    ops = list(function.regions[0].walk())
    used = {value.op for op in ops for value in op.operands}
    return sorted({"xyz".index(op.word("dimension")) for op in used if op and op.name in names})


def _places(op: IrOp) -> list[IrValue]:
    """The operands of an access that say where it goes, with the memory first."""
    if op.name in _LOADS:
        return [value for value in op.operands if value.type.text != op.type.text] or op.operands
    if op.name in _STORES:
        return op.operands[1:]
    return op.operands[:-1] if op.name in _MASKED_STORES else []


def _data(op: IrOp) -> IrValue:
    if op.name in _LOADS:
        return op.results[0]
    return op.operands[0 if op.name in _STORES else -1]


def _sources(value: IrValue) -> list[IrValue]:
    op = value.op or value.block.owner
    if not op or op.name.endswith(".func"):
        return []
    ends = [region.ops[-1].operands for region in op.regions if region.ops]
    if op.name == "scf.for":
        carried = value.index if value.op else value.index - 1
        return op.operands[:3] if carried < 0 else [op.operands[3 + carried], ends[0][carried]]
    if op.name == "scf.if":
        return [*(end[value.index] for end in ends), op.operands[0]]
    return [*op.operands, *(operand for end in ends for operand in end)]


def _reached(starts: Iterable[IrValue], masks: bool = False) -> set[IrValue]:
    """All that these values are computed from; through conditions only with `masks`."""
    found, waiting = set(), list(starts)
    while waiting:
        value = waiting.pop()
        if value not in found and (masks or value.type.element != "i1"):
            found.add(value)
            waiting += _sources(value)
    return found


def _argument_behind(memory: IrValue) -> IrValue | None:
    """The argument that a memref, a descriptor or a pointer leads to."""
    ends = [*_pointees(memory, _NO_POINTERS + _SCALING)] or [*_pointees(memory, _NO_POINTERS)]
    arguments = [
        end for end in ends if end.type.kind == "memref" or end.type.text.startswith("!llvm")
    ]
    arguments += [end for end in ends if end.type.text in ("i64", "ui64")]
    arguments += [end for end in ends if end.type.text == "index"]
    return arguments[0] if arguments and not arguments[0].op else None


def _pointees(memory: IrValue, stops: tuple[str, ...]) -> Iterator[IrValue]:
    """Arguments and allocations, leftmost operand first."""
    seen, waiting = set(), [memory]
    while waiting:
        value = waiting.pop()
        op = value.op
        if value in seen or (op and any(word in op.name.partition(".")[2] for word in stops)):
            continue
        seen.add(value)
        if op and op.name.startswith(("memref.alloc", "memref.get_global")):
            yield value
        elif op and op.name.startswith(("memref.", "xegpu.")):
            waiting.append(op.operands[0])
        elif sources := _sources(value):
            waiting += reversed(sources)
        elif not op:
            yield value

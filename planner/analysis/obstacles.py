"""What leaves a kernel without a plan whatever its layouts, and is known before any search."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from math import prod

from xeplan.models.kernel import Kernel, Op
from xeplan.models.report import Cause
from xeplan.models.request import Setting
from xeplan.models.types import DYNAMIC, Type
from xeplan.planner.analysis.addresses import addresses_of
from xeplan.planner.analysis.atomics import repeated_updates
from xeplan.planner.analysis.control import steering_around, varying_values
from xeplan.planner.analysis.descriptors import families
from xeplan.planner.analysis.lanes import differ_between_lanes

_ACCESSES = ("xegpu.load", "xegpu.store")
# Lanes pass data to each other in these.
_COLLECTIVE = ("xegpu.dpas", "vector.contract", "vector.multi_reduction", "vector.reduction")
# Ops that the pipeline has no lowering for, and what to do instead.
_UNLOWERED = {
    "cf.assert": "remove it",
    "gpu.all_reduce": "reduce a tile with `vector.multi_reduction`",
    "gpu.subgroup_reduce": "write it with `gpu.shuffle`",
    "gpu.subgroup_broadcast": "write it as `gpu.shuffle idx`",
}


def obstacles(kernel: Kernel, setting: Setting) -> list[Cause]:
    """The first one, if there is any."""
    found = [_calls(kernel, setting), _lanes(kernel, setting), _atomics(kernel, setting)]
    if setting.compiler.propagates_layouts:
        found += [_spaces(kernel, setting), _sources(kernel), _descriptors(kernel, setting)]
        found.append(_scalar_ops(kernel, setting))
    return [*islice(chain(*found), 1)]


def _cause(rule: str, op: Op, message: str, advice: str) -> Cause:
    return Cause(rule=rule, line=op.line, column=op.column, message=message, advice=advice)


def _calls(kernel: Kernel, setting: Setting) -> Iterator[Cause]:
    place = kernel.function.attrs.get("called_at")
    if place and setting.level == "workgroup" and setting.subgroups > 1:
        message = (
            f"it is called on line {place[0]}, and a plan cannot see which subgroups make that "
            "call, nor put barriers between calls"
        )
        yield _cause("race.call", kernel.function, message, "inline it, with `mlir-opt --inline`")


def _lanes(kernel: Kernel, setting: Setting) -> Iterator[Cause]:
    """A vector of one element is held by every lane, and so can be each one's own."""
    for op in kernel.ops if varying_values(kernel) else ():
        sizes = (v.type.size for v in (*op.operands, *op.results) if v.type.is_vector)
        if not op.name.startswith((*_ACCESSES, *_COLLECTIVE)) or max(sizes, default=1) == 1:
            continue
        addresses = addresses_of(kernel, setting)
        place = op.operands[op.name.startswith("xegpu.store") :]
        if differ_between_lanes(steering_around(op), addresses):
            message = f"only some lanes of a subgroup may reach `{op.name}`, which needs them all"
        elif op.name.startswith(_ACCESSES) and differ_between_lanes(place, addresses):
            message = f"the lanes of a subgroup may give `{op.name}` different tiles"
        else:
            continue
        yield _cause("race.lanes", op, message, "use `gpu.subgroup_id` in place of a thread's id")


def _atomics(kernel: Kernel, setting: Setting) -> Iterator[Cause]:
    for op in repeated_updates(kernel, setting):
        message = f"every work-item would run `{op.name}`"
        advice = "put it in an `scf.if` that only one work-item enters"
        if any(map(kernel.uses, op.results)):
            advice += ", and hand its result on through SLM"
            yield _cause("race.atomic", op, f"{message}, and get another result", advice)
        elif not setting.rewrite:
            yield _cause("race.atomic", op, message, advice)


def _spaces(kernel: Kernel, setting: Setting) -> Iterator[Cause]:
    """The GPU dialect's own spaces lower in a signature, but in no op."""
    for value in (value for value in kernel.values if value.type.space.startswith("#")):
        space, users = value.type.space, [op for op, _ in kernel.uses(value)]
        if users or value.op or not space.startswith("#gpu."):
            message = f"`{value}` is in `{space}`, which {setting.compiler.title} does not lower"
            advice = "write that memory space as 3" if value.type.in_slm else "leave the space out"
            place = value.op or next(iter(users), kernel.function)
            yield _cause("target.address_space", place, message, advice)


def _sources(kernel: Kernel) -> Iterator[Cause]:
    """What the verifiers of XeGPU ask of the memref behind an access."""
    for op in kernel.ops:
        if op.name not in ("xegpu.create_nd_tdesc", *_ACCESSES):
            continue
        memory, tile = op.operands[op.name == "xegpu.store"], (op.results or op.operands)[0].type
        if memory.type.kind == "memref" and memory.type.element != tile.element:
            message = f"`{memory}` holds {memory.type.element}, and not {tile.element}"
            yield _cause("target.source", op, message, "make a `memref.view` of that type")
        if tile.kind != "tensor_desc":
            continue
        if memory.type.kind == "memref" and _space(memory.type) != _space(tile):
            message = f"`{op.results[0]}` is not in the memory space of `{memory}`"
            yield _cause("target.source", op, message, "use `vector.load` and `vector.store`")
        elif tile.in_slm and len(tile.shape) > 1:
            message = f"`{op.results[0]}` is in SLM, which only 1-D block messages can reach"
            yield _cause("target.source", op, message, "use `vector.load` and `vector.store`")


def _space(kind: Type) -> str:
    return "3" if kind.in_slm else kind.space.partition(":")[0].strip() or "0"


def _descriptors(kernel: Kernel, setting: Setting) -> Iterator[Cause]:
    for family in families(kernel):
        if family.is_stuck:
            value = next(value for value in family.values if value.op not in family.makers)
            assert value.op
            message = f"{setting.compiler.title} cannot carry a descriptor in `{value.op.name}`"
            advice = "carry the memref or the pointer, and make the descriptor where it is used"
            yield _cause("target.carried_descriptor", value.op, message, advice)


def _scalar_ops(kernel: Kernel, setting: Setting) -> Iterator[Cause]:
    for op in kernel.ops:
        if fault := _unlowered(op, kernel):
            what, advice = fault
            message = f"{setting.compiler.title} does not lower {what}"
            yield _cause("target.no_pattern", op, message, advice)


def _unlowered(op: Op, kernel: Kernel) -> tuple[str, str] | None:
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

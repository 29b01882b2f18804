"""Allocations, views, and accesses to single elements."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from xeplan.planner.toolchain.errors import Fault, NotSimulated
from xeplan.planner.toolchain.ir import DYNAMIC, IrOp, IrType, split_list
from xeplan.planner.toolchain.simulator.buffers import (
    Index,
    LiveView,
    cells_at,
    coordinates,
    per_thread,
)
from xeplan.planner.toolchain.simulator.elements import (
    Array,
    bits_of,
    dtype_of,
    narrowed,
    padded,
    reinterpreted,
)
from xeplan.planner.toolchain.simulator.machine import Handler, Machine
from xeplan.planner.toolchain.simulator.ops.affine import dimensions, mixed
from xeplan.planner.toolchain.simulator.ops.arithmetic import FUNCTIONS, literal
from xeplan.planner.toolchain.simulator.ops.control import nothing

# In the order of `arith::AtomicRMWKind`.
_ATOMICS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)


def _dense(shape: list[Index]) -> list[Index]:
    strides: list[Index] = [1]
    for size in shape[:0:-1]:
        strides.insert(0, strides[0] * size)
    return strides[: len(shape)]


def _sizes(type: IrType, dynamic: Any) -> list[Index]:
    return [next(dynamic) if size == DYNAMIC else size for size in type.shape]


def _number(index: Index) -> int:
    if np.ptp(index):
        raise ValueError("a size differs between threads")
    return int(np.ravel(index)[0])


def local(machine: Machine, key: object, name: str, type: IrType, *dynamic: Array) -> LiveView:
    """One buffer for the workgroup in SLM, and else one for each agent. It lasts over trips."""
    if key not in machine.locals:
        if "strided<" in type.text or "affine_map" in type.text:
            raise NotSimulated(f"{name} has a layout, which is not modelled")
        shape = tuple(map(_number, _sizes(type, iter(dynamic))))
        copies = (1, 1) if type.in_slm else machine.agents
        buffer = machine.memory.allocate(name, copies + shape, dtype_of(type.element), type.in_slm)
        starts = np.arange(copies[0] * copies[1]).reshape(copies) * buffer.strides[1]
        base = buffer.base + starts * bits_of(buffer.dtype) // 8
        machine.locals[key] = LiveView(base, 0, shape, buffer.strides[2:], buffer.dtype)
    return machine.locals[key]


def _allocate(machine: Machine, op: IrOp, *dynamic: Array) -> LiveView:
    return local(machine, op, f"the buffer of {op.title}", op.type, *dynamic)


def _global(machine: Machine, op: IrOp) -> LiveView:
    name, definition = op.attributes["name"], op.lookup("name")
    if op.type.in_slm:
        return local(machine, name, f"`{name}`", op.type)
    initial = definition.attributes.get("initial_value", "") if definition else ""
    if not definition or not definition.flag("constant") or not initial.startswith("dense<"):
        raise NotSimulated(f"`{name}` is a global that is neither constant nor in SLM")
    if name not in machine.locals:
        values = literal(initial, op.type).ravel()
        buffer = machine.memory.allocate(f"`{name}`", op.type.shape, values.dtype, False)
        octets = values if values.dtype == bool else reinterpreted(values, np.dtype("u1"))
        machine.memory.octets(buffer)[: buffer.size] = octets
        machine.locals[name] = buffer.view
    return machine.locals[name]


def _window(machine: Machine, op: IrOp, dynamic: tuple[Array, ...]) -> list[list[Index]]:
    rest = iter(dynamic)
    lists = [mixed(op, f"static_{key}", rest) for key in ("offsets", "sizes", "strides")]
    if any(machine.anywhere(per_thread(size) < 0) for size in lists[1]):
        raise Fault(f"{op.title} has a negative size")
    return lists


def _subview(machine: Machine, op: IrOp, view: LiveView, *dynamic: Array) -> LiveView:
    starts, sizes, steps = _window(machine, op, dynamic)
    strides = [step * stride for step, stride in zip(steps, view.strides, strict=True)]
    offset = cells_at(view, [per_thread(start) for start in starts])
    # Which unit dimensions it drops makes no difference, as their one index is 0.
    static = op.ints("static_sizes")
    kept = next(
        axes
        for axes in reversed(list(combinations(range(len(static)), len(op.type.shape))))
        if tuple(static[axis] for axis in axes) == op.type.shape
        and all(size == 1 for axis, size in enumerate(static) if axis not in axes)
    )
    shape = [sizes[axis] for axis in kept]
    return replace(view, offset=offset, shape=shape, strides=_typed(op, strides, kept))


def _typed(op: IrOp, strides: list[Index], axes: Any) -> list[Index]:
    """The stride of a unit dimension is free, and the result's type has the last word."""
    written = op.type.strides or [DYNAMIC] * len(op.type.shape)
    pairs = zip(axes, written, strict=True)
    return [strides[axis] if stride == DYNAMIC else stride for axis, stride in pairs]


def _reinterpret(machine: Machine, op: IrOp, view: LiveView, *dynamic: Array) -> LiveView:
    [offset], sizes, strides = _window(machine, op, dynamic)
    return replace(view, offset=offset, shape=sizes, strides=strides)


def _groups(op: IrOp) -> list[list[int]]:
    groups = split_list(op.attributes["reassociation"][1:-1])
    return [[int(axis.partition(" ")[0]) for axis in split_list(group[1:-1])] for group in groups]


def _collapse(machine: Machine, op: IrOp, view: LiveView) -> LiveView:
    shape, strides, static = [], [], op.operands[0].type.shape
    for group in _groups(op):
        size: Index = 1
        for axis in group:
            size = size * view.shape[axis]
        shape.append(size)
        strides.append(view.strides[max((a for a in group if static[a] != 1), default=group[-1])])
    return replace(view, shape=shape, strides=_typed(op, strides, range(len(strides))))


def _expand(machine: Machine, op: IrOp, view: LiveView, *dynamic: Array) -> LiveView:
    shape = mixed(op, "static_output_shape", iter(dynamic))
    strides: list[Index] = [1] * len(shape)
    for group, stride in zip(_groups(op), view.strides, strict=True):
        for axis, inner in zip(group, _dense([shape[axis] for axis in group]), strict=True):
            strides[axis] = inner * stride
    return replace(view, shape=shape, strides=strides)


def _transpose(machine: Machine, op: IrOp, view: LiveView) -> LiveView:
    axes = [axis or 0 for axis in dimensions(op.attributes["permutation"])]
    shape, strides = ([each[axis] for axis in axes] for each in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides)


def _view(machine: Machine, op: IrOp, view: LiveView, shift: Array, *dynamic: Array) -> LiveView:
    shape = _sizes(op.type, iter(dynamic))
    return LiveView(view.start + shift, 0, shape, _dense(shape), dtype_of(op.type.element))


def _metadata(machine: Machine, op: IrOp, view: LiveView) -> list[Any]:
    numbers = map(per_thread, (view.offset, *view.shape, *view.strides))
    return [LiveView(view.base, 0, (), (), view.dtype), *numbers]


def _load(machine: Machine, op: IrOp, view: LiveView, *at: Index) -> Array:
    return machine.read(op, view, cells_at(view, [per_thread(index) for index in at]))


def _store(machine: Machine, op: IrOp, value: Array, view: LiveView, *at: Index) -> None:
    machine.write(op, view, cells_at(view, [per_thread(index) for index in at]), value)


def _copy(machine: Machine, op: IrOp, source: LiveView, target: LiveView) -> None:
    at = coordinates([0] * len(source.shape), [_number(size) for size in source.shape])
    machine.write(op, target, cells_at(target, at), machine.read(op, source, cells_at(source, at)))


def atomically(
    machine: Machine, op: IrOp, view: LiveView, cells: Array, value: Array, mask: Array
) -> Array:
    """Each agent updates in turn. Nothing races, and what each gets back is one possible order."""
    kind = _ATOMICS[op.integer("kind")]
    agents = padded(np.ones(machine.agents, bool), cells.ndim)
    if machine.active is not None:
        agents = agents & padded(machine.active, cells.ndim)
    base = per_thread(view.base, cells.ndim)
    base, cells, value, mask = np.broadcast_arrays(base, cells, value, mask & agents)
    old = np.zeros_like(value)
    races, active = machine.memory.races, machine.active
    machine.memory.races = machine.active = None
    for subgroup, lane in np.argwhere(mask.reshape(*mask.shape[:2], -1).any(2)):
        own = slice(subgroup, subgroup + 1), slice(lane, lane + 1)
        place = replace(view, base=int(base[own].flat[0]))
        old[own], new = machine.read(op, place, cells[own], mask[own]), value[own]
        if kind != "assign":
            reading, combine = FUNCTIONS[kind]
            exact = combine(reading(old[own]), reading(new))
            if machine.noise and kind in ("addf", "mulf"):
                exact = machine.noise.shaken(exact, np.square(reading(new)), 1, value.dtype)
            new = narrowed(exact, value.dtype)
        machine.write(op, place, cells[own], new, mask[own])
    machine.memory.races, machine.active = races, active
    return old


def _atomic(machine: Machine, op: IrOp, value: Array, view: LiveView, *at: Array) -> Array:
    cells = cells_at(view, [per_thread(index) for index in at])
    return atomically(machine, op, view, cells, value, np.ones((1, 1), bool))


def _same(machine: Machine, op: IrOp, view: LiveView) -> LiveView:
    return view


OPS: dict[str, Handler] = {
    "memref.alloc": _allocate,
    "memref.alloca": _allocate,
    "memref.get_global": _global,
    "memref.dealloc": nothing,
    "memref.prefetch": nothing,
    "memref.cast": _same,
    "memref.memory_space_cast": _same,
    "memref.assume_alignment": _same,
    "memref.subview": _subview,
    "memref.reinterpret_cast": _reinterpret,
    "memref.collapse_shape": _collapse,
    "memref.expand_shape": _expand,
    "memref.transpose": _transpose,
    "memref.view": _view,
    "memref.dim": lambda machine, op, view, axis: per_thread(view.shape[_number(axis)]),
    "memref.extract_strided_metadata": _metadata,
    "memref.extract_aligned_pointer_as_index": lambda machine, op, view: per_thread(view.base),
    "memref.load": _load,
    "memref.store": _store,
    "memref.copy": _copy,
    "memref.atomic_rmw": _atomic,
}

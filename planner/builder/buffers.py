"""A kernel's arguments and its SLM, and views of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xeplan.models import limits
from xeplan.models.errors import InputError
from xeplan.planner.builder.arithmetic import Arithmetic
from xeplan.planner.builder.core import handle
from xeplan.planner.builder.draft import call
from xeplan.planner.builder.elements import (
    MASK,
    axis_of,
    bits_of,
    is_integer,
    listed,
    tile_shape,
)
from xeplan.planner.builder.values import Buffer, Computed, Extents, Index

_LONGEST = 2**31 - 1


class BufferOps(Arithmetic):
    @call
    def buffer(
        self,
        name: str,
        shape: Sequence[int | None],
        element: str,
        *,
        strides: Sequence[int | None] | None = None,
        aligned: bool = False,
    ) -> Buffer:
        """The kernel's next argument, row-major by default. None is a number known at run time.

        `aligned` promises that every pitch, width and column suits the chip's block messages.
        """
        extents, steps = _extents(shape), None if strides is None else _extents(strides)
        if steps and len(steps) != len(extents):
            raise InputError(f"a buffer of shape {extents} needs {len(extents)} strides")
        made = self._buffer(name, extents, element)
        made = replace(made, _strides=steps, _aligned=aligned)
        self._draft.arguments.append(f"{made.name}: {made.type}")
        return made

    @call
    def scalar(self, name: str, element: str) -> Computed:
        """The kernel's next argument, one number."""
        bits_of(element)
        made = handle(self._draft.fresh(name), self._draft.scopes[0], (), element)
        self._draft.arguments.append(f"{made.name}: {made.type}")
        return made

    @call
    def shared(self, name: str, shape: Sequence[int], element: str) -> Buffer:
        """A buffer in the workgroup's shared local memory (SLM)."""
        made = replace(self._buffer(name, _extents(tile_shape(shape)), element), _in_slm=True)
        self._draft.prologue[made.name] = f"memref.alloca() : {made.type}"
        return made

    @call
    def dim(self, buffer: Buffer, axis: int) -> Any:
        """An extent: Python's integer if the type has it, and else an Index."""
        self._require(Buffer, buffer)
        if (at := axis_of(axis, len(buffer.shape))) is None:
            raise InputError(f"`{buffer.name}` has rank {len(buffer.shape)}, so no axis {axis!r}")
        if buffer.shape[at] is not None:
            return buffer.shape[at]
        head = f"memref.dim {buffer.name}, {self._as_index(at).name}"
        return replace(self._scalar(head, f": {buffer.type}", "index"), _natural=True)

    def _buffer(self, name: str, shape: Extents, element: str) -> Buffer:
        bits_of(element)
        if element == MASK:
            raise InputError('memory holds no masks; keep them as "i8", and compare with `!= 0`')
        if element == "index":
            raise InputError('memory holds no `index`; write "i32" or "i64", which offsets take')
        return Buffer(self._draft.fresh(name), self._draft.scopes[0], shape=shape, element=element)

    def _strides(self, buffer: Buffer) -> list[Index | int]:
        static = [stride for stride in buffer.strides if stride]
        if len(static) == len(buffer.strides):
            return [*static]
        rank = len(buffer.shape)
        base = replace(buffer, shape=(), _strides=None).type
        head = f"memref.extract_strided_metadata {buffer.name}"
        tail = f": {buffer.type} -> {base}{', index' * (1 + 2 * rank)}"
        found = self._results(head, tail, [((), "index")] * (2 + 2 * rank))[-rank:]
        return [known or other for known, other in zip(buffer.strides, found, strict=True)]

    def _view(self, buffer: Buffer, items: Sequence[Any]) -> Buffer:
        """Each item is a slice, or a position, whose dimension is dropped."""
        windows = [self._window(buffer, axis, item) for axis, item in enumerate(items)]
        shape, strides, offset = [], [], buffer._offset
        for item, (start, size, step), stride in zip(items, windows, buffer.strides, strict=True):
            if not isinstance(start, int) or (start and not stride):
                offset = None
            elif offset is not None and stride:
                offset += start * stride
            if isinstance(item, slice):
                shape.append(size if isinstance(size, int) else None)
                strides.append(stride and stride * step)
        view = replace(buffer, name=self._draft.fresh(), _scope=self._draft.scope(), _is_view=True)
        view = replace(view, shape=tuple(shape), _strides=tuple(strides), _offset=offset)
        lists = (", ".join(map(_written, column)) for column in zip(*windows, strict=True))
        head = f"{view.name} = memref.subview {buffer.name}[{'] ['.join(lists)}]"
        self._draft.add(head, f": {buffer.type} to {view.type}")
        return view

    def _window(self, buffer: Buffer, axis: int, item: Any) -> tuple[Index | int, Index | int, int]:
        """Its start, size and step."""
        if not isinstance(item, slice):
            return self._position(buffer, axis, item), 1, 1
        step, extent = 1 if item.step is None else item.step, buffer.shape[axis]
        if not is_integer(step) or step < 1:
            raise InputError(f"the step of a view must be a positive integer, not {step!r}")
        start = self._bound(buffer, axis, 0 if item.start is None else item.start)
        stop = self.dim(buffer, axis) if item.stop is None else self._bound(buffer, axis, item.stop)
        if isinstance(start, int) and isinstance(stop, int):
            size = len(range(start, stop, step))
            if not size:
                raise InputError(
                    f"{item!r} takes none of {extent or 'the'} elements of `{buffer.name}`"
                )
            return start, size, int(step)
        span = stop if isinstance(start, int) and not start else stop - start
        return start, span if step == 1 else self.ceildiv(span, step), int(step)

    def _bound(self, buffer: Buffer, axis: int, bound: object) -> Any:
        """As in Python, a negative integer counts from the end, and one beyond it stops there."""
        if not is_integer(bound):
            return self._as_index(bound)
        if (extent := buffer.shape[axis]) is not None:
            return len(range(extent)[:bound])
        return int(bound) if bound >= 0 else self.dim(buffer, axis) + bound

    def _position(self, buffer: Buffer, axis: int, item: object) -> Any:
        extent = buffer.shape[axis]
        if extent and is_integer(item) and not -extent <= item < extent:
            raise InputError(f"`{buffer.name}` has {extent} along axis {axis}, so no index {item}")
        return self._bound(buffer, axis, item)


def _extents(values: object) -> Extents:
    given = listed(values)
    if not 1 <= len(given) <= limits.RANK or not all(
        each is None or (is_integer(each) and 1 <= each <= _LONGEST) for each in given
    ):
        raise InputError(
            f"a buffer has 1 to {limits.RANK} extents or strides, each from 1 to {_LONGEST}, or "
            f"None if it is known only at run time; not {values!r}"
        )
    return tuple(each and int(each) for each in given)


def _written(number: Index | int) -> str:
    return str(number) if isinstance(number, int) else number.name

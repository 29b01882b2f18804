"""From one element type to another: by value, or bit for bit."""

from __future__ import annotations

from dataclasses import replace

from xeplan.models.errors import InputError
from xeplan.planner.builder.arithmetic import Arithmetic
from xeplan.planner.builder.core import described
from xeplan.planner.builder.draft import call
from xeplan.planner.builder.elements import (
    FLOATS,
    MASK,
    SIGNED,
    bits_of,
    is_narrow_float,
    spelled,
)
from xeplan.planner.builder.values import BuiltValue, Computed


class Casts(Arithmetic):
    @call
    def cast(self, tile: BuiltValue, element: str, *, name: str | None = None) -> Computed:
        """Convert each element of a tile or scalar. A float is cut towards zero to an integer."""
        self._require(BuiltValue, tile)
        bits_of(element)
        if spelled(element) == spelled(tile.element):
            return _retyped(tile, element, name)
        if step := _step_between(tile.element, element):
            return self.cast(self.cast(tile, step), element, name=name)
        if element == MASK:
            return self.apply("ne", tile, 0, name=name)
        head = f"arith.{_cast_op(tile.element, element)} {tile.name}"
        return self._emit(head, f": {tile.type} to", tile.shape, element, name)

    @call
    def bitcast(self, tile: BuiltValue, element: str, *, name: str | None = None) -> Computed:
        """The same bits, low ones first. The last extent changes with the width of the elements."""
        self._require(BuiltValue, tile)
        before, after = bits_of(tile.element), bits_of(element)
        if {tile.element, element} & {"index", MASK}:
            raise InputError("an index or a mask has no bits to keep; write `cast`")
        if spelled(element) == spelled(tile.element):
            return _retyped(tile, element, name)
        tail = f": {tile.type} to"
        if before == after:
            return self._emit(f"arith.bitcast {tile.name}", tail, tile.shape, element, name)
        if not tile.shape or tile.shape[-1] * before % after:
            raise InputError(
                f"{described(tile)} cannot be bitcast to {element}: that takes a tile whose rows "
                f"are a multiple of {after} bits"
            )
        shape = (*tile.shape[:-1], tile.shape[-1] * before // after)
        return self._emit(f"vector.bitcast {tile.name}", tail, shape, element, name)


def _retyped(value: BuiltValue, element: str, name: str | None) -> BuiltValue:
    if name is not None:
        raise InputError(
            f"this cast needs no op, so put `name={name!r}` where `{value.name}` is made"
        )
    return replace(value, element=element)


def _step_between(source: str, target: str) -> str | None:
    """The type on the way, where no single op casts one to the other."""
    floats = [element for element in (source, target) if element in FLOATS]
    if len(floats) == 2:
        return "f32" if bits_of(source) == bits_of(target) else None
    if floats and is_narrow_float(floats[0]):
        return "f32"
    return "i64" if floats and "index" in (source, target) else None


def _cast_op(source: str, target: str) -> str:
    wider = bits_of(target) > bits_of(source)
    if source in FLOATS and target in FLOATS:
        return "extf" if wider else "truncf"
    if source in FLOATS:
        return "fptosi" if target in SIGNED else "fptoui"
    if target in FLOATS:
        return "sitofp" if source in SIGNED else "uitofp"
    if "index" in (source, target):
        return "index_cast" if source in SIGNED else "index_castui"
    if not wider:
        return "trunci"
    return "extsi" if source in SIGNED else "extui"

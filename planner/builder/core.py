"""What all ops of the builder need: checked operands, constants and broadcasts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xeplan.models.errors import InputError
from xeplan.models.layout import Shape, dimensions
from xeplan.planner.builder.draft import Draft, DraftScope, Line, call
from xeplan.planner.builder.elements import (
    FLOATS,
    MASK,
    UNSIGNED,
    is_integer,
    is_number,
    literal,
    tile_shape,
    type_text,
)
from xeplan.planner.builder.values import (
    Buffer,
    BuiltValue,
    Computed,
    Handle,
    Index,
    Operand,
    Scalar,
    Tile,
)

_INSTEAD = (
    (Buffer, "take a tile from it with `load(buffer, offsets, shape)`"),
    (np.ndarray, "make a tile of it with `constant(array, shape, element)`"),
    (tuple, "pass one of its items"),
    (Scalar | int | float, "make a tile with `broadcast(scalar, shape)` or `constant`"),
)


def described(value: BuiltValue) -> str:
    return f"{dimensions(value.shape)} of {value.element}" if value.shape else value.element


def names(values: Sequence[Handle]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Sequence[BuiltValue]) -> str:
    return ", ".join(value.type for value in values)


def handle(
    name: str,
    scope: DraftScope,
    shape: Shape,
    element: str,
    line: Line | None = None,
    attribute: str = "layout_result_0",
) -> Computed:
    if shape:
        return Tile(name, scope, shape=shape, element=element, _line=line, _attribute=attribute)
    return (Index if element == "index" else Scalar)(name, scope, shape=(), element=element)


def like(value: BuiltValue, source: BuiltValue) -> Computed:
    """`value` has only elements of `source`, so what is known of these holds."""
    return replace(value, _natural=source._natural, _given=source._given)


def counting(value: BuiltValue) -> Computed:
    """`value` counts from zero, whatever the call's data are."""
    return replace(value, _natural=True, _given=False)


class Core:
    def __init__(self) -> None:
        self._draft = Draft(self)

    @call
    def constant(
        self, value: ArrayLike, shape: Sequence[int], element: str, *, name: str | None = None
    ) -> Computed:
        """`value` is a number or an array, broadcast to `shape`. The shape `()` gives a scalar."""
        extents = tile_shape(shape)
        text = literal(value, element) if is_number(value) else _elements(value, extents, element)
        made: BuiltValue
        if extents:
            made = self._emit("arith.constant", f"dense<{text}> :", extents, element, name)
        elif element == "index" and name is None:
            shared = f"%c.idx{text}"  # `%c.16` would be a descriptor of a buffer called `c`
            self._draft.prologue[shared] = f"arith.constant {text} : index"
            made = handle(shared, self._draft.scopes[0], (), element)
        else:
            tail = text if element == MASK else f"{text} : {type_text((), element)}"
            made = self._scalar("arith.constant", tail, element, name)
        return replace(made, _natural="-" not in text, _given=False)

    @call
    def broadcast(
        self, tile: BuiltValue, shape: Sequence[int], *, name: str | None = None
    ) -> Computed:
        """As in numpy: add leading dimensions, and stretch those of extent 1."""
        self._require(BuiltValue, tile)
        extents = tile_shape(shape)
        pairs = zip(tile.shape[::-1], extents[::-1], strict=False)
        if len(tile.shape) > len(extents) or any(old not in (1, new) for old, new in pairs):
            raise InputError(
                f"{described(tile)} cannot be broadcast to {extents}: shapes are matched from the "
                "right, so write a column as `x[:, None]`"
            )
        return self._rearranged(f"broadcast {tile.name}", tile, extents, name) if extents else tile

    def _require(self, kind: type[Handle], *values: object, in_scope: bool = True) -> None:
        for value in values:
            if not isinstance(value, kind):
                wanted = "Tile, Scalar or a number" if kind is BuiltValue else kind.__name__
                ways = (f"; {way}" for found, way in _INSTEAD if isinstance(value, found))
                advice = next(ways, "") if kind in (Tile, BuiltValue) else ""
                raise InputError(f"expected {wanted}, not {value!r}{advice}")
            if value._scope.draft is not self._draft:
                raise InputError(f"`{value.name}` belongs to another kernel")
            if in_scope and value._scope not in self._draft.scopes:
                raise InputError(
                    f"`{value.name}` is used after its {value._scope.kind}; pass it to `next`, "
                    "and read `results`"
                )
            if in_scope and value.name in self._draft.pending:
                raise InputError("a branch has `results` only after both of its arms")

    def _fitted(self, what: str, operand: Operand, shape: Shape, element: str) -> Computed:
        """A number or a value, as one of this type."""
        if is_number(operand):
            return self.constant(operand, shape, element)
        self._require(BuiltValue, operand)
        assert isinstance(operand, BuiltValue)
        if operand.element != element:
            advice = "a comparison, such as `x != 0`" if element == MASK else None
            raise InputError(
                f"{what} needs {element}, and `{operand.name}` is {operand.element}; write "
                + (advice or f'`.astype("{element}")`')
            )
        return operand if operand.shape == shape else self.broadcast(operand, shape)

    def _common_shape(self, what: str, operands: Sequence[Operand]) -> Shape:
        values = [operand for operand in operands if not is_number(operand)]
        self._require(BuiltValue, *values)
        shapes = [value.shape for value in values if isinstance(value, BuiltValue)]
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            raise InputError(
                f"{what} cannot broadcast {' with '.join(map(str, shapes))}: shapes are matched "
                "from the right, so write a column as `x[:, None]`, or reduce with `keepdims=True`"
            ) from None

    def _common_element(self, what: str, operands: Sequence[Operand]) -> str:
        """Numbers take the type of the values. Those are never converted unasked."""
        elements = list(dict.fromkeys(x.element for x in operands if isinstance(x, BuiltValue)))
        if not elements:
            raise InputError(
                f"{what} cannot tell the type of plain numbers; write one as "
                "`constant(number, (), element)`"
            )
        if MASK in elements and len(elements) > 1:
            raise InputError(f"{what} does not mix a mask with numbers; write `select(mask, a, b)`")
        if len(elements) > 1:
            raise InputError(
                f"{what} needs operands of one type, not {' and '.join(elements)}; convert one "
                f'with `.astype("{elements[0]}")`'
            )
        return elements[0]

    def _as_index(self, value: object, kind: type[BuiltValue] = Scalar) -> Computed:
        """Python's integer or any of the kernel's, with the element type `index`."""
        if is_integer(value):
            return self.constant(value, (), "index")
        if not isinstance(value, kind) or value.element in (*FLOATS, MASK):
            advice = "; for a tile of offsets, write `gather` or `scatter`"
            tiled = isinstance(value, Tile) and kind is Scalar
            raise InputError(
                f"expected Index or an integer, not {value!r}{advice if tiled else ''}"
            )
        self._require(kind, value)
        if value.element == "index":
            return value
        op = "index_castui" if value.element in UNSIGNED else "index_cast"
        return self._emit(f"arith.{op} {value.name}", f": {value.type} to", value.shape, "index")

    def _rearranged(
        self, op: str, source: BuiltValue, shape: Shape, name: str | None, attributes: str = ""
    ) -> Computed:
        tail = f": {source.type} to"
        made = self._emit(f"vector.{op}", tail, shape, source.element, name, attributes)
        return like(made, source)

    def _emit(
        self,
        head: str,
        tail: str,
        shape: Shape,
        element: str,
        name: str | None = None,
        attributes: str = "",
    ) -> Computed:
        """Add an op whose text ends with the type of its result."""
        tail = f"{tail} {type_text(shape, element)}"
        return self._results(head, tail, [(shape, element)], name, attributes)[0]

    def _scalar(self, head: str, tail: str, element: str, name: str | None = None) -> Computed:
        """Add an op whose result is one number."""
        return self._results(head, tail, [((), element)], name)[0]

    def _results(
        self,
        head: str,
        tail: str,
        kinds: Sequence[tuple[Shape, str]],
        name: str | None = None,
        attributes: str = "",
    ) -> list[Computed]:
        """Add an op with a result for each shape and element type. `name` is for the first."""
        draft = self._draft
        made = [draft.fresh(None if n else name) for n in range(len(kinds))]
        line = draft.add(f"{', '.join(made)} = {head}", tail, attributes)
        return [
            handle(made[n], draft.scope(), tile_shape(shape), element, line, f"layout_result_{n}")
            for n, (shape, element) in enumerate(kinds)
        ]


def _elements(value: Any, shape: Shape, element: str) -> str:
    if isinstance(value, Handle):
        raise InputError(f"`{value.name}` is no constant; write `broadcast(value, shape)`")
    try:
        array = np.broadcast_to(np.array(value, object), shape)
    except ValueError:
        raise InputError(f"this array cannot be broadcast to {shape}") from None

    def nested(items: Any) -> str:
        if isinstance(items, np.ndarray):
            return f"[{', '.join(map(nested, items))}]"
        return literal(items, element)

    return nested(array[()])

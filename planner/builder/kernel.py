"""`KernelBuilder`: a method for each op."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from math import prod
from typing import Any, Literal

from xeplan.models import limits
from xeplan.models.chips import CHIPS
from xeplan.models.errors import InputError
from xeplan.models.layout import LANES, Shape, dimensions
from xeplan.models.report import Result
from xeplan.models.request import Request
from xeplan.models.types import vector
from xeplan.planner.api import commands
from xeplan.planner.builder import arithmetic
from xeplan.planner.builder.draft import (
    FLOATS,
    Anchor,
    Buffer,
    Draft,
    Index,
    Tile,
    bits_of,
    is_integer,
    shape_of,
    symbol,
)
from xeplan.planner.builder.loops import Loop, counted_loop
from xeplan.planner.mlir.attributes import parse_layout
from xeplan.planner.mlir.program import Program, parse

Offsets = Sequence[Index | int]


class KernelBuilder:
    """One kernel. Each call adds an op, or raises InputError if that op would be wrong.

    `name=` gives a value the name by which reports and requests know it.
    """

    def __init__(self, name: str, *, subgroups: int, chip: str = "bmg") -> None:
        if not isinstance(name, str) or not name:
            raise InputError("a kernel needs a name")
        if not is_integer(subgroups) or not 1 <= subgroups <= limits.SUBGROUPS:
            raise InputError(f"a workgroup has between 1 and {limits.SUBGROUPS} subgroups")
        if not isinstance(chip, str) or chip not in CHIPS:
            raise InputError(f"`chip` is one of {', '.join(CHIPS)}; pass any other to `plan`")
        self._name, self._subgroups, self._chip = name, subgroups, chip
        self._draft = Draft()

    def buffer(self, name: str, shape: Sequence[int], element: str) -> Buffer:
        """The kernel's next argument, a row-major memref."""
        extents, _ = shape_of(shape, most=2**31 - 1), bits_of(element)
        buffer = Buffer(self._draft.fresh(name), self._draft.scopes[0], extents, element)
        self._draft.buffers.append(buffer)
        return buffer

    def block_id(self, axis: Literal["x", "y", "z"]) -> Index:
        if axis not in ("x", "y", "z"):
            raise InputError(f"the axis is `x`, `y` or `z`, not {axis!r}")
        return self._draft.new_index(f"gpu.block_id {axis}")

    def subgroup_id(self) -> Index:
        """An offset that depends on this puts the kernel at subgroup level."""
        return self._draft.new_index("gpu.subgroup_id : index")

    def load(
        self, buffer: Buffer, offsets: Offsets, shape: Sequence[int], *, name: str | None = None
    ) -> Tile:
        place, kind = self._access(buffer, offsets, shape)
        head, tail = f"xegpu.load_nd {place}", f": {kind} ->"
        return self._tile(head, tail, shape, buffer.element, name, "layout")

    def store(self, tile: Tile, buffer: Buffer, offsets: Offsets) -> Anchor:
        self._draft.require(Tile, tile)
        self._draft.require(Buffer, buffer)
        if tile.element != buffer.element:
            raise InputError(f"`{buffer.name}` holds {buffer.element}; cast this {tile.type} first")
        place, kind = self._access(buffer, offsets, tile.shape)
        line = self._draft.add(f"xegpu.store_nd {tile.name}, {place}", f": {tile.type}, {kind}")
        return Anchor(f"store to {buffer.name}", self._draft.scope(), tile.shape, line, "layout")

    def prefetch(self, buffer: Buffer, offsets: Offsets, shape: Sequence[int]) -> Anchor:
        place, kind = self._access(buffer, offsets, shape)
        line = self._draft.add(f"xegpu.prefetch_nd {place}", f": {kind}")
        name = f"prefetch of {buffer.name}"
        return Anchor(name, self._draft.scope(), tuple(shape), line, "layout")

    def constant(
        self, value: float, shape: Sequence[int], element: str, *, name: str | None = None
    ) -> Tile:
        """A tile with `value` in every element."""
        tail = f"dense<{arithmetic.literal(value, element)}> :"
        return self._tile("arith.constant", tail, shape, element, name)

    def dpas(self, a: Tile, b: Tile, acc: Tile | None = None, *, name: str | None = None) -> Tile:
        """`a @ b + acc`. Without `acc`, the result is f32 or i32."""
        operands = [a, b] if acc is None else [a, b, acc]
        self._draft.require(Tile, *operands)
        if not (len(a.shape) == len(b.shape) == 2 and a.shape[1] == b.shape[0]):
            raise InputError(f"dpas multiplies MxK by KxN, not {a.type} by {b.type}")
        shape = (a.shape[0], b.shape[1])
        if acc and acc.shape != shape:
            raise InputError(f"the accumulator must be {dimensions(shape)}, not {acc.type}")
        element = acc.element if acc else "f32" if a.element in FLOATS else "i32"
        if a.element != b.element or not any(
            a.element in row.operands and element in row.results for row in CHIPS[self._chip].dpas
        ):
            raise InputError(f"{self._chip} has no dpas of {a.element} by {b.element} to {element}")
        head = f"xegpu.dpas {', '.join(operand.name for operand in operands)}"
        tail = f": {', '.join(operand.type for operand in operands)} ->"
        return self._tile(head, tail, shape, element, name, "layout_cd")

    def apply(self, op: str, *operands: Tile, name: str | None = None) -> Tile:
        """An elementwise op, such as `add`, `max` or `exp`, on tiles of one type."""
        self._draft.require(Tile, *operands)
        spelled = arithmetic.elementwise_op(op, [operand.element for operand in operands])
        if len({operand.type for operand in operands}) > 1:
            types = " and ".join(operand.type for operand in operands)
            raise InputError(f"`{op}` needs operands of one type, not {types}")
        head = f"{spelled} {', '.join(operand.name for operand in operands)}"
        return self._tile(head, ":", operands[0].shape, operands[0].element, name)

    def cast(self, tile: Tile, element: str, *, name: str | None = None) -> Tile:
        """Convert each element. Integers are signed."""
        self._draft.require(Tile, tile)
        head = f"{arithmetic.cast_op(tile.element, element)} {tile.name}"
        return self._tile(head, f": {tile.type} to", tile.shape, element, name)

    def transpose(self, tile: Tile, *, name: str | None = None) -> Tile:
        self._draft.require(Tile, tile)
        if len(tile.shape) != 2:
            raise InputError(f"`transpose` takes a matrix, not {tile.type}")
        return self._reshaped(f"transpose {tile.name}, [1, 0]", tile, tile.shape[::-1], name)

    def reshape(self, tile: Tile, shape: Sequence[int], *, name: str | None = None) -> Tile:
        self._draft.require(Tile, tile)
        if prod(shape_of(shape)) != prod(tile.shape):
            raise InputError(f"{tile.type} does not have the elements for {tuple(shape)}")
        return self._reshaped(f"shape_cast {tile.name}", tile, shape, name)

    def broadcast(self, tile: Tile, shape: Sequence[int], *, name: str | None = None) -> Tile:
        """As in numpy: add leading dimensions, and stretch those of extent 1."""
        self._draft.require(Tile, tile)
        pairs = zip(tile.shape[::-1], shape_of(shape)[::-1], strict=False)
        if len(tile.shape) > len(shape) or any(old not in (1, new) for old, new in pairs):
            raise InputError(f"{tile.type} cannot be broadcast to {tuple(shape)}")
        return self._reshaped(f"broadcast {tile.name}", tile, shape, name)

    def reduce(self, op: str, tile: Tile, dim: int, *, name: str | None = None) -> Tile:
        """Combine along `dim` with `add`, `mul`, `max` or `min`, and drop that dimension."""
        self._draft.require(Tile, tile)
        kind, neutral = arithmetic.reduction(op, tile.element)
        if len(tile.shape) < 2 or not is_integer(dim) or dim not in range(len(tile.shape)):
            raise InputError(f"{tile.type} cannot be reduced to a tile along dimension {dim!r}")
        shape: Shape = (*tile.shape[:dim], *tile.shape[dim + 1 :])
        start = self.constant(neutral, shape, tile.element)
        head = f"vector.multi_reduction <{kind}>, {tile.name}, {start.name}"
        return self._tile(head, f"[{dim}] : {tile.type} to", shape, tile.element, name)

    def loop(
        self, start: Index | int, stop: Index | int, step: int = 1, *, carry: Sequence[Tile] = ()
    ) -> AbstractContextManager[Loop]:
        """A counted loop, for a `with` block. `carry` gives the first values of `Loop.carried`."""
        return counted_loop(self._draft, start, stop, step, carry)

    def pin(
        self, target: Anchor, layout: str, *, operand: Literal["a", "b", "cd"] | None = None
    ) -> None:
        """Keep the fields of `layout` at a tile, store or prefetch, or at an operand of a dpas."""
        self._draft.require(Anchor, target, in_scope=False)
        if operand and (target._attribute != "layout_cd" or operand not in ("a", "b", "cd")):
            raise InputError("`operand` is `a`, `b` or `cd`, and only a dpas has these")
        pinned = parse_layout(str(layout), "<pin>")
        if pinned.rank != len(target.shape):
            raise InputError(f"`{target.name}` has rank {len(target.shape)}, unlike {pinned}")
        attribute = f"layout_{operand}" if operand else target._attribute
        if target._line.pins.setdefault(attribute, pinned) != pinned:
            raise InputError(f"`{target.name}` is already pinned; write its fields in one layout")

    def mlir(self) -> str:
        """The kernel as it stands, with its pins and no other layout."""
        draft, name = self._draft, symbol(self._name)
        if len(draft.scopes) > 1:
            raise InputError("a loop is still open")
        arguments = ", ".join(f"{buffer.name}: {buffer.type}" for buffer in draft.buffers)
        lines = [
            f'gpu.module {name} [#xevm.target<chip = "{self._chip}">] {{',
            f"  gpu.func {name}({arguments}) kernel",
            "      attributes "
            f"{{known_block_size = array<i32: {self._subgroups * LANES}, 1, 1>}} {{",
            *(f"    {result} = {text}" for result, text in draft.prologue.items()),
            *map(str, draft.lines),
            "    gpu.return",
            "  }",
            "}",
        ]
        return "\n".join(lines) + "\n"

    def program(self) -> Program:
        """The kernel as `plan`, `explain` and `explore` take it. Lines are those of `mlir()`."""
        return parse(self.mlir(), "<builder>")

    def plan(self, request: Request | None = None, **options: Any) -> Result:
        return commands.plan(self.program(), request, **options)

    def _access(self, buffer: Buffer, offsets: Offsets, shape: Sequence[int]) -> tuple[str, str]:
        self._draft.require(Buffer, buffer)
        extents, rank = _tile_shape(shape), len(buffer.shape)
        if not isinstance(offsets, tuple | list) or not len(offsets) == len(extents) == rank <= 2:
            raise InputError(
                "a block access takes a buffer of rank 1 or 2, with an offset and an extent for "
                f"each dimension; `{buffer.name}` has rank {rank}"
            )
        place = ", ".join(map(self._draft.index, offsets))
        descriptor, kind = self._draft.descriptor(buffer, extents)
        return f"{descriptor}[{place}]", kind

    def _reshaped(self, op: str, tile: Tile, shape: Sequence[int], name: str | None) -> Tile:
        return self._tile(f"vector.{op}", f": {tile.type} to", shape, tile.element, name)

    def _tile(
        self,
        head: str,
        tail: str,
        shape: Sequence[int],
        element: str,
        name: str | None,
        attribute: str = "layout_result_0",
    ) -> Tile:
        """Add an op whose text ends with the type of its result."""
        extents = _tile_shape(shape)
        result = self._draft.fresh(name)
        line = self._draft.add(f"{result} = {head}", f"{tail} {vector(extents, element)}")
        return Tile(result, self._draft.scope(), extents, line, attribute, element)


def _tile_shape(values: Sequence[int]) -> Shape:
    shape = shape_of(values)
    if prod(shape) > limits.TILE_ELEMENTS:
        raise InputError(f"a tile has at most {limits.TILE_ELEMENTS} elements, unlike {shape}")
    return shape

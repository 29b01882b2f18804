"""Ops that combine many elements: reductions, scans and matrix products."""

from __future__ import annotations

from dataclasses import replace

from xeplan.models.chips import Chip
from xeplan.models.errors import InputError
from xeplan.models.layout import LANES, dimensions
from xeplan.models.wording import either
from xeplan.planner.builder.casts import Casts
from xeplan.planner.builder.core import described, names, types
from xeplan.planner.builder.draft import call
from xeplan.planner.builder.elements import (
    FLOATS,
    MASK,
    SIGNED,
    axis_of,
    extremes,
    is_narrow_float,
    listed,
    type_text,
)
from xeplan.planner.builder.shapes import Shapes
from xeplan.planner.builder.values import Computed, Dims, Operand, Tile

_ON_NUMBERS, _ON_BITS = ("add", "mul", "max", "min"), ("and", "or", "xor")
# LLVM can neither shuffle these nor pass them through SLM, so they are combined in a wider type.
_WIDER = {"index": "i64", "i4": "i8", "u4": "u8", MASK: "u8"}
# Elements along K that share one scale.
_SCALE_BLOCK = 32


class Sums(Casts, Shapes):
    _chip: Chip

    @call
    def reduce(
        self,
        op: str,
        tile: Tile,
        dim: Dims = None,
        *,
        keepdims: bool = False,
        start: Operand | None = None,
        name: str | None = None,
    ) -> Computed:
        """Combine `start` and the elements along `dim`: one dimension, several, or all."""
        self._require(Tile, tile)
        kind, neutral = _combiner(op, tile.element)
        rank = len(tile.shape)
        given = range(rank) if dim is None else listed(dim)
        dims = sorted({axis for each in given if (axis := axis_of(each, rank)) is not None})
        if not 0 < len(dims) == len(given):
            raise InputError(
                f"{described(tile)} cannot be reduced along {dim!r}; name dimensions from 0 to "
                f"{rank - 1}, each once, or None for all"
            )
        shape = tuple(n for d, n in enumerate(tile.shape) if d not in dims)
        first = self._fitted("`start`", neutral if start is None else start, shape, tile.element)
        if wider := _WIDER.get(tile.element):
            wide = self.reduce(
                op, tile.astype(wider), dims, keepdims=keepdims, start=first.astype(wider)
            )
            return self.cast(wide, tile.element, name=name)
        operands = f"<{kind}>, {names([tile, first])}"
        if rank == 1:
            head, tail = f"vector.reduction {operands}", f": {tile.type} into"
        else:
            head, tail = f"vector.multi_reduction {operands}", f"{dims} : {tile.type} to"
        made = self._emit(head, tail, shape, tile.element, None if keepdims else name)
        if not keepdims:
            return made
        kept = [1 if d in dims else n for d, n in enumerate(tile.shape)]
        return (self.reshape if shape else self.broadcast)(made, kept, name=name)

    @call
    def scan(self, op: str, tile: Tile, dim: int = -1, *, name: str | None = None) -> Computed:
        """Each element combined with all before it along `dim`."""
        self._require(Tile, tile)
        kind, neutral = _combiner(op, tile.element)
        if (axis := axis_of(dim, len(tile.shape))) is None:
            raise InputError(f"{described(tile)} has no dimension {dim!r}")
        if wider := _WIDER.get(tile.element):
            return self.cast(self.scan(op, tile.astype(wider), axis), tile.element, name=name)
        if len(tile.shape) == 1:  # its start would be a vector of rank 0
            return self.reshape(self.scan(op, tile[None]), tile.shape, name=name)
        first = self.constant(neutral, tile.shape[:axis] + tile.shape[axis + 1 :], tile.element)
        return self._results(
            f"vector.scan <{kind}>, {names([tile, first])}",
            f": {types([tile, first])}",
            [(tile.shape, tile.element), (first.shape, tile.element)],
            name,
            f"inclusive = true, reduction_dim = {axis} : i64",
        )[0]

    @call
    def dpas(
        self,
        a: Tile,
        b: Tile,
        acc: Tile | None = None,
        *,
        scales: tuple[Tile, Tile] | None = None,
        name: str | None = None,
    ) -> Computed:
        """`a @ b + acc`. Without `acc`, the result is f32 or i32.

        Of f32, or in a shape that no dpas takes, it is a `vector.contract` and takes no pin.
        Floats of 8 or 4 bits take `scales`: for `a` and for `b`, one per 32 elements along K.
        """
        operands = [a, b] if acc is None else [a, b, acc]
        self._require(Tile, *operands)
        *batch, depth = a.shape
        if not batch or b.shape[:-1] != (*batch[:-1], depth):
            raise InputError(
                f"dpas multiplies MxK by KxN, not {described(a)} by {described(b)}; for weights "
                "stored as NxK, write `b.T`"
            )
        shape = (*batch, b.shape[-1])
        element = "f32" if a.element in FLOATS else "i32"
        if acc is not None:
            element = acc.element
            if acc.shape != shape:
                raise InputError(
                    f"the accumulator must be {dimensions(shape)}, not {described(acc)}"
                )
        if scales is None and self._has_no_instruction(a, b, element):
            start = self.constant(0, shape, element) if acc is None else acc
            return self._contract(a, b, start, name)
        self._require_unit(a.element, b.element, element, scaled=scales is not None)
        if scales is None:
            head, tail = f"xegpu.dpas {names(operands)}", f": {types(operands)} ->"
        else:
            p, q = self._scales(scales, a, b)
            head = f"xegpu.dpas_mx {names(operands)} scale_a = {p.name} scale_b = {q.name}"
            tail = f": ({types([*operands, p, q])}) ->"
        return replace(self._emit(head, tail, shape, element, name), _attribute="layout_cd")

    def _has_no_instruction(self, a: Tile, b: Tile, result: str) -> bool:
        """Whether it is a sound product, but of a type or a shape that no dpas takes."""
        if a.element != b.element:
            return False
        rows = [
            row for row in self._chip.dpas if a.element in row.operands and result in row.results
        ]
        if not rows:
            return a.element == result and result in ("f32", "f64")
        depth, columns = b.shape[-2:]
        return bool(columns % LANES) or all(depth % row.depth for row in rows)

    def _contract(self, a: Tile, b: Tile, start: Tile, name: str | None) -> Computed:
        """The plan chooses its ops: a dpas of the transposes, or multiplies."""
        batch = "".join(f"b{d}, " for d in range(len(a.shape) - 2))
        maps = ", ".join(
            f"affine_map<({batch}m, n, k) -> ({batch}{dims})>" for dims in ("m, k", "k, n", "m, n")
        )
        kinds = '"parallel", ' * len(a.shape) + '"reduction"'
        head = f"vector.contract {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        tail = f": {types([a, b])} into"
        made = self._emit(f"{head} {names([a, b, start])}", tail, start.shape, start.element, name)
        return replace(made, _line=None)

    def _require_unit(self, a: str, b: str, result: str, scaled: bool) -> None:
        chip = self._chip
        table = chip.dpas_mx if scaled else chip.dpas
        if any({a, b} <= set(row.operands) and result in row.results for row in table):
            return
        offered = "; ".join(f"{row.operands[0]} to {row.results[0]}" for row in chip.dpas)
        advice = f"convert both with `astype`, as it has {offered}"
        if scaled or is_narrow_float(a):
            advice += '. Floats of 8 or 4 bits need `scales` and `chip="cri"`'
        raise InputError(f"{chip.name} has no dpas of {a} by {b} to {result}; {advice}")

    def _scales(self, scales: tuple[Tile, Tile], a: Tile, b: Tile) -> list[Tile]:
        given, blocks = listed(scales), -(-a.shape[-1] // _SCALE_BLOCK)
        self._require(Tile, *given)
        shapes = (*a.shape[:-1], blocks), (*b.shape[:-2], blocks, b.shape[-1])
        if [(x.shape, x.element) for x in given] != [(shape, "f8E8M0FNU") for shape in shapes]:
            wanted = " and ".join(type_text(shape, "f8E8M0FNU") for shape in shapes)
            raise InputError(f"`scales` must be a pair of {wanted}")
        return given


def _combiner(op: str, element: str) -> tuple[str, float]:
    """MLIR's name for it, and the value that leaves any other unchanged."""
    if is_narrow_float(element):
        raise InputError(f'{element} is for storage, so widen it with `.astype("f16")`')
    known: tuple[str, ...] = (*_ON_NUMBERS, *_ON_BITS)
    if element in FLOATS:
        known = _ON_NUMBERS
    elif element == MASK:
        known = _ON_BITS
    if not isinstance(op, str) or op not in known:
        raise InputError(f"{element} is combined by {either(known)}, not by {op!r}")
    least, most = extremes(element)
    if op in ("max", "min"):
        suffix = "imumf" if element in FLOATS else "si" if element in SIGNED else "ui"
        return op + suffix, least if op == "max" else most
    if op == "and":
        return op, -1 if least else most
    return op, int(op == "mul")

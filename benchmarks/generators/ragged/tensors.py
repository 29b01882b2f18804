"""Reads and writes of a buffer's tiles, in either dialect."""

from collections.abc import Sequence
from typing import TypeVar

from benchmarks.generators.author import Span
from benchmarks.generators.builder import Index, Shape, Value, join, types
from benchmarks.generators.ragged.launch import Ragged
from benchmarks.generators.ragged.memrefs import new_memref, unsized_memref

T = TypeVar("T")


class Tensor:
    """A new buffer, with a span for each dimension. Its tiles are f32 unless `raw` is asked for.

    Values leave out the dimensions before the last two along which a tile has size 1.
    """

    def __init__(self, k: Ragged, spans: Sequence[Span], element: str, unsized: bool = True):
        self.k, self.spans, self.element = k, list(spans), element
        self.tile = tuple(span.size for span in spans)
        dropped = next(d for d, n in enumerate(self.tile) if n > 1 or d >= len(spans) - 2)
        self.shape = self.tile[dropped:]
        self.form = self._form()
        extents = tuple(span.extent for span in spans)
        memref = unsized_memref(k, extents, element) if unsized and k.chance(0.1) else None
        if self.form == "scattered":
            memref = k.argument(extents, element)
        unit, blocks = self.form == "contiguous", self.form == "block"
        self.memref = memref or new_memref(k, extents, element, unit, blocks)

    def _form(self) -> str:
        k, last = self.k, self.spans[-1]
        if k.in_vector_dialect():
            whole = not any(span.extent % span.size for span in self.spans)
            plain = len(self.shape) == 1 or (whole and len(self.shape) == 2)
            return "contiguous" if plain and k.chance(0.35) else "transfer"
        # A block access of rank 1 does not check its bounds.
        if len(self.spans) == 1 and (last.extent % last.size or k.chance(0.2)):
            return "scattered"
        return "block"

    def _place(self, moved: dict[int, Index], loose: bool) -> tuple[list[Index], list[bool]]:
        """Where a tile starts, and along which of the value's dimensions it stays inside."""
        rank = len(self.spans)
        starts = [self.k.plus(s.start, moved.get(d - rank, 0)) for d, s in enumerate(self.spans)]
        inside = [
            span.extent % span.size == 0 and not (loose and d - rank in moved)
            for d, span in enumerate(self.spans)
        ]
        return starts, inside[-len(self.shape) :]

    def mask(self, starts: Sequence[Index]) -> Value:
        """Which elements of the tile at `starts` lie within the extents."""
        k, rank = self.k, len(self.shape)
        pairs = zip(self.spans[-rank:], starts[-rank:], strict=True)
        left = [k.arith("subi", span.extent, start) for span, start in pairs]
        return k.value(f"vector.create_mask {join(left)} :", self.shape, "i1")

    def _at(self, starts: Sequence[Index]) -> str:
        return f"{self.memref}[{join(map(self.k.index, starts))}]"

    def _descriptor(self) -> Value:
        return self.k.descriptor(self.memref, self.tile)

    def read(self, moved: dict[int, Index] | None = None, pad: float = 0) -> Value:
        """`moved` adds to the offsets along dimensions, which count from the last as -1."""
        return self.k.cast(self.raw(moved, pad=pad), "f32")

    def raw(
        self,
        moved: dict[int, Index] | None = None,
        pad: float = 0,
        transposed: bool = False,
        loose: bool = False,
    ) -> Value:
        """With `loose`, the move is not by whole tiles. Outside the buffer it reads `pad`."""
        k, (starts, inside) = self.k, self._place(moved or {}, loose)
        if self.form == "transfer":
            return self._transfer_read(starts, inside, pad, transposed)
        if self.form == "contiguous" and (all(inside) or len(self.shape) == 1):
            value = self._vector_load(starts, all(inside), pad)
        elif self.form == "contiguous":
            return self._transfer_read(starts, inside, pad, transposed)
        elif self.form == "scattered":
            offsets, mask = k.positions(self.spans[0]._replace(start=starts[0])), self.mask(starts)
            value = k.where(mask, k.gather(self.memref, offsets, mask), pad)
        else:
            value = k.reshape(k.load(self._descriptor(), *starts), self.shape)
            if pad and not all(inside):
                value = k.where(self.mask(starts), value, pad)
        return k.permute(value, _swapped(range(len(self.shape)))) if transposed else value

    def _vector_load(self, starts: Sequence[Index], inside: bool, pad: float) -> Value:
        k, memref = self.k, self.memref
        if inside:
            text = f"vector.load {self._at(starts)} : {memref.type},"
            return k.value(text, self.shape, self.element)
        mask, other = self.mask(starts), k.splat(pad, self.shape, self.element)
        text = f"vector.maskedload {self._at(starts)}, {mask}, {other} :"
        return k.value(f"{text} {types([memref, mask, other])} into", self.shape, self.element)

    def _transfer(self, starts: Sequence[Index], inside: list[bool], transposed: bool) -> str:
        """What follows the operands that every transfer has."""
        k, mask = self.k, ""
        if not all(inside) and k.chance(0.25):
            mask, inside = f", {self.mask(starts)}", [True] * len(inside)
        elif k.chance(0.15):
            inside = [False] * len(inside)
        dims = [f"d{d}" for d in range(len(self.spans))]
        flags = [str(flag).lower() for flag in inside]
        entries = [f"in_bounds = [{join(_swapped(flags) if transposed else flags)}]"]
        if transposed:
            results = join(_swapped(dims[-len(self.shape) :]))
            entries.append(f"permutation_map = affine_map<({join(dims)}) -> ({results})>")
        return f"{mask} {{{join(entries)}}}"

    def _transfer_read(
        self, starts: Sequence[Index], inside: list[bool], pad: float, transposed: bool
    ) -> Value:
        padding, rest = (
            self.k.splat(pad, (), self.element),
            self._transfer(starts, inside, transposed),
        )
        text = f"vector.transfer_read {self._at(starts)}, {padding}{rest} : {self.memref.type},"
        shape: Shape = tuple(_swapped(self.shape)) if transposed else self.shape
        return self.k.value(text, shape, self.element)

    def write(
        self, value: Value, moved: dict[int, Index] | None = None, transposed: bool = False
    ) -> None:
        k, (starts, inside), memref = self.k, self._place(moved or {}, False), self.memref
        value = k.cast(value, self.element)
        if self.form == "transfer":
            rest = self._transfer(starts, inside, transposed)
            k.line(
                f"vector.transfer_write {value}, {self._at(starts)}{rest} : "
                f"{types([value, memref])}"
            )
            return
        if transposed:
            value = k.permute(value, _swapped(range(len(self.shape))))
        if self.form == "block":
            k.store(k.reshape(value, self.tile), self._descriptor(), *starts)
        elif self.form == "scattered":
            offsets = k.positions(self.spans[0]._replace(start=starts[0]))
            k.scatter(value, memref, offsets, self.mask(starts))
        elif all(inside):
            k.line(f"vector.store {value}, {self._at(starts)} : {types([memref, value])}")
        else:
            mask = self.mask(starts)
            kinds = types([memref, mask, value])
            k.line(f"vector.maskedstore {self._at(starts)}, {mask}, {value} : {kinds}")


def _swapped(items: Sequence[T]) -> list[T]:
    return [*items[:-2], items[-1], items[-2]]

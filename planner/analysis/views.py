"""Where the elements of a memref or a descriptor lie, and what each view makes of that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from math import prod

from xeplan.models.kernel import Op, Value
from xeplan.models.types import DYNAMIC, Type
from xeplan.planner.analysis.symbolic.index import ONE, ZERO, Index
from xeplan.planner.analysis.symbolic.known import Known
from xeplan.planner.analysis.symbolic.operators import floordiv

_UNCHANGED = ("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
_COUNT = Known(0)


@dataclass(frozen=True)
class View:
    """Element `i` is `offset + sum(i[d] * strides[d])` elements after the byte at `pointer`."""

    pointer: Index
    offset: Index
    sizes: tuple[Index, ...]
    strides: tuple[Index, ...]
    bits: int
    # The column at which it starts, in the rows of the memref that it was cut from.
    left: Index = ZERO

    @property
    def start(self) -> Index:
        """The address of the first element, in bits."""
        return self.pointer * 8 + self.offset * self.bits

    @property
    def parts(self) -> tuple[Index, ...]:
        return self.pointer, self.offset, self.left, *self.sizes, *self.strides

    def with_parts(self, parts: Sequence[Index]) -> View:
        pointer, offset, left, *rest = parts
        rank = len(self.sizes)
        return View(pointer, offset, tuple(rest[:rank]), tuple(rest[rank:]), self.bits, left)

    def permuted(self, order: Sequence[int]) -> View:
        sizes, strides = (tuple(x[d] for d in order) for x in (self.sizes, self.strides))
        return View(self.pointer, self.offset, sizes, strides, self.bits)


def row_major(sizes: Sequence[Index]) -> tuple[Index, ...]:
    strides = [ONE]
    for size in reversed(sizes[1:]):
        strides.insert(0, strides[0] * size)
    return tuple(strides[: len(sizes)])


def view_of_type(kind: Type, pointer: Index, unknown: Callable[[int, Known], Index]) -> View:
    """All that a type says. `unknown` gives a symbol for the numbered part that it leaves open."""
    rank, hidden = len(kind.shape), kind.kind == "tensor_desc"
    sizes = tuple(
        unknown(3 + d, _COUNT) if size == DYNAMIC or hidden else Index(size)
        for d, size in enumerate(kind.shape)
    )
    steps = (*[DYNAMIC] * (rank - 1), 1) if hidden else kind.strides
    strides = row_major(sizes)
    if steps is not None:
        strides = tuple(
            unknown(3 + rank + d, Known()) if step == DYNAMIC else Index(step)
            for d, step in enumerate(steps)
        )
    offset = unknown(1, Known()) if kind.offset is None else Index(kind.offset)
    return View(pointer, offset, sizes, strides, kind.bits)


def derived(op: Op, source: View, index: Callable[[int | Value], Index]) -> View | None:
    """The result of an op on a view; None if the op is not modelled, or does not fit its types."""
    kind = op.results[0].type
    offsets, sizes, strides = (
        tuple(map(index, op.attrs.get(name) or ())) if op.name in _LISTED else ()
        for name in ("offsets", "sizes", "strides")
    )
    found: View | None = None
    if op.name in _UNCHANGED:
        found = source
    elif op.name == "xegpu.create_nd_tdesc":
        return _descriptor(source, sizes, strides, kind)
    elif op.name == "xegpu.create_mem_desc":
        return view_of_type(kind, floordiv(source.start, 8), lambda part, known: ZERO)
    elif op.name == "memref.subview":
        found = _subview(source, offsets, sizes, strides, kind)
    elif op.name == "memref.reinterpret_cast" and offsets:
        found = View(source.pointer, offsets[0], sizes, strides, kind.bits)
    elif op.name == "memref.extract_strided_metadata":
        found = View(source.pointer, ZERO, (), (), kind.bits)
    elif op.name == "memref.transpose" and len(op.attrs["permutation"]) == len(source.sizes):
        found = source.permuted(op.attrs["permutation"])
    elif op.name == "memref.collapse_shape":
        found = _collapsed(source, op.attrs["reassociation"])
    elif op.name == "memref.expand_shape":
        found = _expanded(source, op.attrs["reassociation"], sizes or _static(kind))
    elif op.name == "memref.view" and len(op.operands) == 2 + kind.shape.count(DYNAMIC):
        shift, *dynamic = map(index, op.operands[1:])
        sizes = tuple(dynamic.pop(0) if size == DYNAMIC else Index(size) for size in kind.shape)
        found = View(floordiv(source.start, 8) + shift, ZERO, sizes, row_major(sizes), kind.bits)
    if found is None or not len(found.sizes) == len(found.strides) == len(kind.shape):
        return None
    return _as_typed(found, kind)


_LISTED = (
    *("memref.subview", "memref.reinterpret_cast", "memref.expand_shape"),
    "xegpu.create_nd_tdesc",
)


def _static(kind: Type) -> tuple[Index, ...]:
    return () if DYNAMIC in kind.shape else tuple(map(Index, kind.shape))


def _as_typed(view: View, kind: Type) -> View:
    """A number in the type is what the compiler uses."""

    def merged(found: tuple[Index, ...], typed: Sequence[int]) -> tuple[Index, ...]:
        return tuple(x if n == DYNAMIC else Index(n) for x, n in zip(found, typed, strict=True))

    sizes = merged(view.sizes, kind.shape)
    strides = row_major(sizes) if kind.strides is None else merged(view.strides, kind.strides)
    offset = view.offset if kind.offset is None else Index(kind.offset)
    return replace(view, offset=offset, sizes=sizes, strides=strides, bits=kind.bits)


def _descriptor(
    source: View, sizes: tuple[Index, ...], strides: tuple[Index, ...], kind: Type
) -> View | None:
    sizes, strides = sizes or source.sizes, strides or source.strides or row_major(sizes)
    if not len(sizes) == len(strides) >= len(kind.shape):
        return None
    if (sizes, strides, kind.bits) == (source.sizes, source.strides, source.bits):
        return source
    if kind.bits == source.bits:
        return View(source.pointer, source.offset, sizes, strides, kind.bits)
    return View(floordiv(source.start, 8), ZERO, sizes, strides, kind.bits)


def _subview(
    source: View,
    offsets: tuple[Index, ...],
    sizes: tuple[Index, ...],
    steps: tuple[Index, ...],
    kind: Type,
) -> View | None:
    if not len(source.sizes) == len(offsets) == len(sizes) == len(steps) >= len(kind.shape):
        return None
    strides = tuple(a * b for a, b in zip(source.strides, steps, strict=True))
    offset = sum((a * b for a, b in zip(offsets, source.strides, strict=True)), source.offset)
    whole = View(source.pointer, offset, sizes, strides, source.bits)
    kept = next(_kept(whole, kind), None)
    if kept is None:
        return None
    same_rows = kept[-1:] == [len(sizes) - 1] and source.strides[-1] == ONE
    return replace(whole.permuted(kept), left=source.left + offsets[-1] if same_rows else ZERO)


def _kept(view: View, kind: Type) -> Iterator[list[int]]:
    """The ways to drop dimensions of size 1 that give the type's sizes and strides."""
    units = [d for d, size in enumerate(view.sizes) if size == ONE]
    for dropped in islice(combinations(units, len(view.sizes) - len(kind.shape)), 256):
        kept = [d for d in range(len(view.sizes)) if d not in dropped]
        pairs = [*zip((view.sizes[d] for d in kept), kind.shape, strict=True)]
        pairs += zip((view.strides[d] for d in kept), kind.strides or (), strict=False)
        if all(n == DYNAMIC or found.value in (None, n) for found, n in pairs):
            yield kept


def _collapsed(source: View, groups: Sequence[Sequence[int]]) -> View | None:
    if groups and [d for group in groups for d in group] != list(range(len(source.sizes))):
        return None
    sizes, strides = [], []
    for group in filter(None, groups):
        sizes.append(prod((source.sizes[d] for d in group), start=ONE))
        innermost = next((d for d in reversed(group) if source.sizes[d] != ONE), group[-1])
        strides.append(source.strides[innermost])
    return View(source.pointer, source.offset, tuple(sizes), tuple(strides), source.bits)


def _expanded(
    source: View, groups: Sequence[Sequence[int]], sizes: tuple[Index, ...]
) -> View | None:
    listed = [d for group in groups for d in group]
    if len(groups) != len(source.sizes) or listed != list(range(len(sizes))):
        return None
    strides = tuple(
        step * stride
        for group, stride in zip(groups, source.strides, strict=True)
        for step in row_major([sizes[d] for d in group])
    )
    return View(source.pointer, source.offset, sizes, strides, source.bits)

"""Small kernels with all their layouts, written without the planner that they are to inform."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from xeplan.models.layout import LANES, Shape
from xeplan.models.request import Level
from xeplan.models.types import Type, vector

_Sizes = Sequence[int] | None


def layout(
    tile: _Sizes = None,
    *,
    grid: _Sizes = None,
    block: _Sizes = None,
    lanes: _Sizes = None,
    data: _Sizes = None,
    order: _Sizes = None,
) -> str:
    """By default the lanes lie along the last dimension, with one element each."""
    rank = len(tile or lanes or ())
    fields = {
        "sg_layout": grid,
        "sg_data": block,
        "inst_data": tile,
        "lane_layout": lanes or [*[1] * (rank - 1), LANES],
        "lane_data": data or [1] * rank,
        "order": order,
    }
    written = ", ".join(f"{name} = {list(sizes)}" for name, sizes in fields.items() if sizes)
    return f"#xegpu.layout<{written}>"


def sliced(parent: str, *dims: int) -> str:
    return f"#xegpu.slice<{parent}, dims = {list(dims)}>"


def dimensions(kind: Type) -> str:
    return "x".join([*map(str, kind.shape), kind.element])


class SampleTile(NamedTuple):
    name: str
    type: Type
    layout: str


class SampleDescriptor(NamedTuple):
    name: str
    type: str


class Sample:
    """One kernel, an op at a time.

    Every access has a buffer of its own. Their sizes differ, as two arguments of one type would
    be simulated as one buffer too.
    """

    def __init__(self, subgroups: int = 1, chip: str = "bmg") -> None:
        self.subgroups, self.chip = subgroups, chip
        self._arguments: list[str] = []
        self._lines: list[str] = []

    @property
    def level(self) -> Level:
        return "workgroup" if self.subgroups > 1 else "subgroup"

    @property
    def text(self) -> str:
        size = f"known_block_size = array<i32: {LANES * self.subgroups}, 1, 1>"
        return (
            f'gpu.module @probe [#xevm.target<chip = "{self.chip}">] {{\n'
            f"gpu.func @probe({', '.join(self._arguments)}) kernel attributes {{{size}}} {{\n"
            + "".join(f"  {line}\n" for line in self._lines)
            + "  gpu.return\n}\n}\n"
        )

    def argument(self, kind: str) -> str:
        name = f"%arg{len(self._arguments)}"
        self._arguments.append(f"{name}: {kind}")
        return name

    def do(self, text: str) -> None:
        self._lines.append(text)

    def value(self, text: str) -> str:
        name = f"%v{len(self._lines)}"
        self.do(f"{name} = {text}")
        return name

    def op(self, text: str, kind: Type, held: str) -> SampleTile:
        return SampleTile(self.value(text), kind, held)

    def constant(self, literal: object, kind: Type, held: str) -> SampleTile:
        return self.op(f"arith.constant dense<{literal}> : {kind}", kind, held)

    def cast(self, op: str, tile: SampleTile, kind: Type, held: str | None = None) -> SampleTile:
        return self.op(f"{op} {tile.name} : {tile.type} to {kind}", kind, held or tile.layout)

    def transpose(self, tile: SampleTile, held: str) -> SampleTile:
        kind = vector(tile.type.shape[::-1], tile.type.element)
        return self.op(f"vector.transpose {tile.name}, [1, 0] : {tile.type} to {kind}", kind, held)

    def convert(self, tile: SampleTile, held: str) -> SampleTile:
        sides = f"input_layout = {tile.layout}, target_layout = {held}"
        text = f"xegpu.convert_layout {tile.name} <{{{sides}}}> : {tile.type}"
        return self.op(text, tile.type, held)

    def descriptor(
        self, kind: Type, source: str = "", memref: str = "", attribute: str = ""
    ) -> SampleDescriptor:
        """Without a `source`, of a new buffer with rows that are long enough for any block."""
        if not source:
            sizes = (*kind.shape[:-1], 64 * (len(self._arguments) + 1))
            memref = memref or f"memref<{dimensions(vector(sizes, kind.element))}>"
            source = self.argument(memref)
        tile = f"!xegpu.tensor_desc<{dimensions(kind)}{attribute}>"
        return SampleDescriptor(
            self.value(f"xegpu.create_nd_tdesc {source} : {memref} -> {tile}"), tile
        )

    def load(
        self, kind: Type, held: str, through: SampleDescriptor | None = None, at: _Sizes = None
    ) -> SampleTile:
        through = through or self.descriptor(kind)
        where = _anchor(through, kind, at, held)
        return self.op(f"xegpu.load_nd {where} : {through.type} -> {kind}", kind, held)

    def store(
        self, tile: SampleTile, through: SampleDescriptor | None = None, at: _Sizes = None
    ) -> None:
        through = through or self.descriptor(tile.type)
        where = _anchor(through, tile.type, at, tile.layout)
        self.do(f"xegpu.store_nd {tile.name}, {where} : {tile.type}, {through.type}")

    def positions(self, shape: Shape) -> str:
        """The row-major number of each element."""
        flat = vector((prod(shape),), "index")
        step = self.value(f"vector.step : {flat}")
        if len(shape) == 1:
            return step
        return self.value(f"vector.shape_cast {step} : {flat} to {vector(shape, 'index')}")

    def gather(self, kind: Type, held: str, more: str = "", at: str = "") -> SampleTile:
        where, types = self._scattered(kind, held, more, at)
        return self.op(f"xegpu.load {where} : {types} -> {kind}", kind, held)

    def scatter(self, tile: SampleTile, more: str = "") -> None:
        where, types = self._scattered(tile.type, tile.layout, more)
        self.do(f"xegpu.store {tile.name}, {where} : {tile.type}, {types}")

    def _scattered(self, kind: Type, held: str, more: str, at: str = "") -> tuple[str, str]:
        memref, flags = (
            f"memref<{kind.size + len(self._arguments)}x{kind.element}>",
            vector(kind.shape, "i1"),
        )
        at, mask = at or self.positions(kind.shape), self.constant("true", flags, held).name
        return (
            f"{self.argument(memref)}[{at}], {mask} <{{{more}layout = {held}}}>",
            f"{memref}, {vector(kind.shape, 'index')}, {flags}",
        )

    def through_slm(self, tile: SampleTile, held: str, attribute: str = "") -> SampleTile:
        kind = tile.type
        memref = f"memref<{kind.size * kind.bits // 8}xi8, 3>"
        matrix = f"!xegpu.mem_desc<{dimensions(kind)}{attribute}>"
        raw = self.value(f"memref.alloca() : {memref}")
        slm = SampleDescriptor(
            self.value(f"xegpu.create_mem_desc {raw} : {memref} -> {matrix}"), matrix
        )
        where = _anchor(slm, kind, None, tile.layout)
        self.do(f"xegpu.store_matrix {tile.name}, {where} : {kind}, {matrix}")
        self.do("gpu.barrier")
        where = _anchor(slm, kind, None, held)
        return self.op(f"xegpu.load_matrix {where} : {matrix} -> {kind}", kind, held)


def _anchor(through: SampleDescriptor, kind: Type, at: _Sizes, held: str) -> str:
    return f"{through.name}{list(at or [0] * len(kind.shape))} <{{layout = {held}}}>"

"""Matrices in SLM, through which a rewrite reaches parts of a tile that other lanes hold."""

from __future__ import annotations

from math import prod

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import Shape
from xeplan.models.lazy import cached_property
from xeplan.models.request import Setting
from xeplan.models.types import DYNAMIC, Type, element_bits, vector
from xeplan.planner.analysis.control import Control
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.transforms.expansion import Expansion
from xeplan.planner.transforms.rewriter import Cursor, Rewriter


def private_copies(kernel: Kernel, setting: Setting) -> int:
    """Subgroups that work alone each need SLM of their own, however many are launched."""
    if setting.level == "workgroup":
        return 1
    known = kernel.threads or setting.subgroups > 1
    return setting.subgroups if known else setting.chip.most_subgroups(128)


def allocate(rewriter: Rewriter, origin: Op, stem: Value | str, size: int) -> Value:
    """`size` bytes of SLM, from the start of the kernel on."""
    top = rewriter.at_start(rewriter.kernel.body, origin)
    return top.value(f"memref.alloca() : memref<{size}xi8, 3>", stem, "slm")


def describe(cursor: Cursor, stem: Value, memory: Value, kind: Type, copies: int) -> Value:
    """`memory` as a matrix of `copies` tiles of this kind, one below the other."""
    rows, *others = kind.shape
    matrix = Type("mem_desc", kind.element, (copies * rows, *others))
    text = f"xegpu.create_mem_desc {memory} : {type_text(memory.type)} -> {matrix}"
    return cursor.value(text, stem, "matrix")


def own_start(ops: Expansion, length: int) -> Value:
    """Where this subgroup's part starts, if each has one of this length."""
    subgroup = ops.value("gpu.subgroup_id : index", "subgroup")
    return ops.apply("arith.muli", subgroup, ops.cursor.index(length))


class Scratch:
    """The SLM that the kernel's own buffers leave free. Each op's matrices are dead after it."""

    def __init__(self, rewriter: Rewriter, setting: Setting) -> None:
        self.rewriter, self.setting = rewriter, setting
        self.copies = private_copies(rewriter.kernel, setting)
        self._made: dict[tuple[Shape, str, int], Value] = {}

    @cached_property
    def _control(self) -> Control:
        return Control(self.rewriter.kernel, self.setting)

    @cached_property
    def _own_bytes(self) -> int:
        values = self.rewriter.kernel.values
        own = (value.type for value in values if value.type.in_slm and _allocates(value))
        return sum(kind.size * kind.bits // 8 for kind in own if DYNAMIC not in kind.shape)

    def _size(self, shape: Shape, element: str) -> int:
        return self.copies * prod(shape) * (element_bits(element) or 0) // 8

    def matrices(self, ops: Expansion, *wanted: tuple[Shape, str]) -> list[Matrix] | None:
        """One for each shape and element type; or None if `ops` cannot have them."""
        setting = self.setting
        keys = [(shape, element, at) for at, (shape, element) in enumerate(wanted)]
        used = sum(self._size(shape, element) for shape, element, _ in {*self._made, *keys})
        if (
            self._own_bytes + used > setting.slm_bytes
            or "slm" in setting.forbid
            or not setting.compiler.converts_through_slm
            or any(element == "index" or (element_bits(element) or 1) % 8 for _, element in wanted)
            or self._control.apart(ops.op)
        ):
            return None
        return [Matrix(ops, self._memory(ops.op, key), key[0], self.copies) for key in keys]

    def _memory(self, origin: Op, key: tuple[Shape, str, int]) -> Value:
        if key not in self._made:
            (shape, element, _), stem = key, origin.results[0]
            memory = allocate(self.rewriter, origin, stem, self._size(shape, element))
            top = self.rewriter.at_start(self.rewriter.kernel.body, origin)
            self._made[key] = describe(top, stem, memory, vector(shape, element), self.copies)
        return self._made[key]


def _allocates(value: Value) -> bool:
    return value.op is None or value.op.name.endswith((".alloc", ".alloca", ".get_global"))


class Matrix:
    """Accesses to this subgroup's part of a matrix."""

    def __init__(self, ops: Expansion, memory: Value, shape: Shape, copies: int) -> None:
        self.ops, self.memory = ops, memory
        self.first_row = own_start(ops, shape[0]) if copies > 1 else None

    def row(self, row: int) -> int | Value:
        if self.first_row is None or row == 0:
            return self.first_row or row
        return self.ops.apply("arith.addi", self.first_row, self.ops.cursor.index(row))

    def _place(self, *offsets: object) -> tuple[str, str]:
        offsets += (0,) * (len(self.memory.type.shape) - len(offsets))
        indices = ["index" for offset in offsets if not isinstance(offset, int)]
        place = f"{self.memory}[{', '.join(map(str, offsets))}]"
        return place, ", ".join([str(self.memory.type), *indices])

    def store(self, value: Value, corner: Shape = (0,)) -> None:
        place, types = self._place(self.row(corner[0]), *corner[1:])
        self.ops.cursor.op(f"xegpu.store_matrix {value}, {place} : {value.type}, {types}")

    def load_text(self, shape: Shape, *offsets: object) -> str:
        """The offsets are numbers or names, and count from the start of the whole matrix."""
        place, types = self._place(*offsets)
        return f"xegpu.load_matrix {place} : {types} -> {vector(shape, self.memory.type.element)}"

    def load(self, shape: Shape, corner: Shape = (0,), suffix: str = "shifted") -> Value:
        return self.ops.value(self.load_text(shape, self.row(corner[0]), *corner[1:]), suffix)

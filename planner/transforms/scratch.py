"""Matrices in SLM, through which a rewrite reaches parts of a tile that other lanes hold."""

from __future__ import annotations

from math import prod

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import Shape, dimensions
from xeplan.models.request import Setting
from xeplan.models.types import DYNAMIC, element_bits
from xeplan.planner.analysis.control import Control
from xeplan.planner.transforms.expansion import Expansion
from xeplan.planner.transforms.rewriter import Rewriter


def private_copies(kernel: Kernel, setting: Setting) -> int:
    """Subgroups that work alone each need SLM of their own, however many are launched."""
    if setting.level == "workgroup":
        return 1
    known = kernel.threads or setting.subgroups > 1
    return setting.subgroups if known else setting.chip.most_subgroups(128)


class Scratch:
    """The SLM that the kernel's own buffers leave free. Each op's matrices are dead after it."""

    def __init__(self, rewriter: Rewriter, setting: Setting) -> None:
        self.rewriter, self.setting = rewriter, setting
        self.copies = private_copies(rewriter.kernel, setting)
        self._made: dict[tuple[Shape, str, int], Value] = {}

    def _size(self, shape: Shape, element: str) -> int:
        return self.copies * prod(shape) * (element_bits(element) or 0) // 8

    def matrices(self, ops: Expansion, *wanted: tuple[Shape, str]) -> list[Matrix] | None:
        """One for each shape and element type; or None if `ops` cannot have them."""
        setting, kernel = self.setting, self.rewriter.kernel
        keys = [(shape, element, at) for at, (shape, element) in enumerate(wanted)]
        own = (value.type for value in kernel.values if value.type.in_slm and _allocates(value))
        used = sum(kind.size * kind.bits // 8 for kind in own if DYNAMIC not in kind.shape)
        used += sum(self._size(shape, element) for shape, element, _ in {*self._made, *keys})
        if (
            used > setting.slm_bytes
            or "slm" in setting.forbid
            or not setting.compiler.converts_through_slm
            or any(element == "index" or (element_bits(element) or 1) % 8 for _, element in wanted)
            or Control(kernel, setting).at(ops.op).divergent
        ):
            return None
        return [Matrix(ops, self._memory(ops.op, key), key[0], self.copies) for key in keys]

    def _memory(self, origin: Op, key: tuple[Shape, str, int]) -> Value:
        if key not in self._made:
            (rows, columns), element, _ = key
            raw = f"memref<{self._size(key[0], element)}xi8, 3>"
            kind = f"!xegpu.mem_desc<{dimensions((self.copies * rows, columns))}x{element}>"
            top, stem = self.rewriter.at_start(self.rewriter.kernel.body, origin), origin.results[0]
            memory = top.value(f"memref.alloca() : {raw}", stem, "slm")
            text = f"xegpu.create_mem_desc {memory} : {raw} -> {kind}"
            self._made[key] = top.value(text, stem, "matrix")
        return self._made[key]


def _allocates(value: Value) -> bool:
    return value.op is None or value.op.name.endswith((".alloc", ".alloca", ".get_global"))


class Matrix:
    def __init__(self, ops: Expansion, memory: Value, shape: Shape, copies: int) -> None:
        self.ops, self.memory = ops, memory
        self.first_row: Value | None = None
        if copies > 1:
            subgroup = ops.value("gpu.subgroup_id : index", "subgroup")
            self.first_row = ops.apply("arith.muli", subgroup, ops.cursor.index(shape[0]))

    def row(self, row: int) -> int | Value:
        if self.first_row is None:
            return row
        return self.ops.apply("arith.addi", self.first_row, self.ops.cursor.index(row))

    def _place(self, row: object, column: object) -> tuple[str, str]:
        indices = ["index" for offset in (row, column) if not isinstance(offset, int)]
        return f"{self.memory}[{row}, {column}]", ", ".join([str(self.memory.type), *indices])

    def store(self, value: Value, corner: Shape = (0, 0)) -> None:
        place, types = self._place(self.row(corner[0]), corner[1])
        self.ops.cursor.op(f"xegpu.store_matrix {value}, {place} : {value.type}, {types}")

    def load_text(self, shape: Shape, row: object, column: object) -> str:
        """The offsets are numbers or names, and count from the start of the whole matrix."""
        place, types = self._place(row, column)
        kind = f"vector<{dimensions(shape)}x{self.memory.type.element}>"
        return f"xegpu.load_matrix {place} : {types} -> {kind}"

    def load(self, shape: Shape, corner: Shape) -> Value:
        return self.ops.value(self.load_text(shape, self.row(corner[0]), corner[1]), "shifted")

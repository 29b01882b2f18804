"""Matrices in shared local memory."""

from math import prod

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.builder import BITS, Index, Shape, Value, join

# A quarter of what the chips have, as a plan may need some for its own exchanges.
BUDGET = 32 * 1024


def fits(k: Writer, shape: Shape, element: str) -> bool:
    return k.slm_bytes + prod(shape) * k.subgroups // k.team * BITS[element] // 8 <= BUDGET


class Shared:
    """A matrix in shared local memory. Subgroups that work alone each have rows of their own."""

    def __init__(self, k: Writer, shape: Shape, element: str) -> None:
        self.k, self.height = k, shape[0]
        rows, columns = shape[0] * k.subgroups // k.team, shape[1]
        size = rows * columns * BITS[element] // 8
        k.slm_bytes += size
        raw = f"memref<{size}xi8, 3>"
        layout = f"#xegpu.mem_layout<stride = [1, {rows}]>" if k.chance(0.25) else ""
        with k.at_top():
            memory = k.global_memory(raw) if k.chance(0.4) else k.scalar(f"memref.alloca() : {raw}")
            text = f"xegpu.create_mem_desc {memory} : {raw} ->"
            self.matrix = k.value(text, (rows, columns), element, "!xegpu.mem_desc", layout)

    def _place(self, row: Index, column: Index, owner: str) -> tuple[str, str]:
        k = self.k
        if k.team < k.subgroups:
            row = k.plus(k.times(owner or k.subgroup_id(), self.height), row)
        offsets = [row, column] if k.literal_offsets else [k.index(row), k.index(column)]
        indices = ["index" for offset in offsets if isinstance(offset, str)]
        return f"{self.matrix}[{join(offsets)}]", join([self.matrix.type, *indices])

    def store(self, value: Value, row: Index = 0, column: Index = 0) -> None:
        place, kinds = self._place(row, column, "")
        self.k.line(f"xegpu.store_matrix {value}, {place} : {value.type}, {kinds}")

    def load(self, shape: Shape, row: Index = 0, column: Index = 0, owner: str = "") -> Value:
        """`owner` is the subgroup whose rows are read, if it is another."""
        place, kinds = self._place(row, column, owner)
        return self.k.value(f"xegpu.load_matrix {place} : {kinds} ->", shape, self.matrix.element)

    def exchange(self, value: Value) -> Value:
        """Store a tile and load it again. The second barrier frees the matrix for a next trip."""
        self.store(value)
        self.k.line("gpu.barrier")
        result = self.load(value.shape)
        self.k.line("gpu.barrier")
        return result

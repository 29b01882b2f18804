"""An author whose grid of tiles overhangs the data."""

import random

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import Span
from benchmarks.generators.builder import Builder, join

_GRID = {"x": 3, "y": 3, "z": 6}
_ROWS, _COLUMNS = (1, 2, 4, 4, 8, 8), (16, 16, 32, 32, 48, 64)
# Shares that no block message fits.
_ODD_ROWS, _ODD_COLUMNS = (1, 3, 4, 5, 8), (4, 8, 8, 24, 40)
_SHARE = 256


class Ragged(Writer):
    def __init__(self, rng: random.Random, name: str) -> None:
        super().__init__(rng, name)
        self.at_most(8)
        # The chance that an op is written in the vector dialect.
        self._vector_dialect = self.pick(0, 0, 1, 1, 0.5)

    def _attributes(self) -> list[str]:
        grid = f"known_grid_size = array<i32: {join(self._grid.values())}>"
        return [*Builder._attributes(self), grid]

    def block_id(self, axis: str) -> str:
        self._grid[axis] = _GRID[axis]
        return self._id(f"gpu.block_id {axis}")

    def in_vector_dialect(self) -> bool:
        return self.chance(self._vector_dialect)

    def element(self) -> str:
        return self.pick("f32", "f32", "f16", "f16", "bf16")

    def sizes(self, by_rows: float = 0.2) -> tuple[int, int]:
        shares = (_ODD_ROWS, _ODD_COLUMNS) if self.chance(0.15) else (_ROWS, _COLUMNS)
        return self.tile(*shares, by_rows=by_rows, most=_SHARE)[:2]

    def cut(self, span: Span) -> Span:
        """Often the buffer ends within its last tile."""
        if self.chance(0.3):
            return span
        missing = self.rng.randrange(span.size)
        return span._replace(extent=span.extent - missing + missing % self.pick(1, 1, 8))

    def matrix(self, m: int, n: int) -> list[Span]:
        return [self.cut(span) for span in self.corner(m, n)]

    def planes(self, thick: bool = False) -> list[Span]:
        """No, one or two leading dimensions. If `thick`, a tile may have two planes."""
        count, size = self.pick(0, 0, 0, 1, 1, 2), 2 if thick and self.chance(0.3) else 1
        if count == 0:
            return []
        plane = self.block_id("z")
        if count == 1:
            return [Span(self.times(plane, size), size, _GRID["z"] * size)]
        batch, head = self.arith("divui", plane, 3), self.arith("remui", plane, 3)
        return [Span(batch, 1, 2), Span(self.times(head, size), size, 3 * size)]

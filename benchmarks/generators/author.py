"""A builder with a seeded launch, tile sizes and habits of writing."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from benchmarks.generators.builder import Body, Builder, Generated, Index, Value, join
from benchmarks.generators.order import shuffled

T = TypeVar("T")

SUBGROUPS = (1, 2, 2, 3, 4, 4, 4, 4, 6, 8, 8, 8, 8, 12, 16, 16, 24, 32)
ROWS = (1, 2, 3, 4, 4, 8, 8, 8, 12, 16, 16, 24, 32)
COLUMNS = (16, 16, 16, 32, 32, 32, 48, 64, 64, 80, 96, 128)
# The most elements of a value that a subgroup should have to hold: 64 in each lane.
SHARE = 1024


class Span(NamedTuple):
    """Where a tile lies along one dimension of a buffer that is `extent` long."""

    start: Index
    size: int
    extent: int


class Tile(NamedTuple):
    """An m x n tile, and the share of it that the author had in mind for each subgroup."""

    m: int
    n: int
    share: tuple[int, int]


def whole(size: int) -> Span:
    return Span(0, size, size)


class Author(Builder):
    """The kernel is meant for two workgroups on each axis that it asks about, or four on z."""

    def __init__(self, rng: random.Random, name: str) -> None:
        self.rng = rng
        subgroups = rng.randint(1, 32) if self.chance(0.08) else rng.choice(SUBGROUPS)
        super().__init__(name, subgroups)
        if self.chance(0.1):
            self.per_subgroup()
        self.chip = "pvc" if self.chance(0.15) else "bmg"
        self.hoists, self.literal_offsets = self.chance(0.6), self.chance(0.4)
        self.shares_constants = self.hoists and self.chance(0.6)
        self.late_descriptors, self.unchecked = self.chance(0.4), self.chance(0.2)
        self.hints = self.chance(0.15)
        self.reach = self.pick(*["plain"] * 5, "pitched", "dynamic", "view", "pointer")
        self.slm_bytes = 0
        self._grid = {"x": 1, "y": 1, "z": 1}
        self._prologue: list[str] = []
        self._ids: dict[str, str] = {}
        self._starts: dict[tuple[str, int], str] = {}
        self._constants: dict[tuple[str, tuple[int, ...], str], Value] = {}

    def finish(self) -> Generated:
        if self.subgroups == 1:
            self.level = "subgroup"
        if self.chance(0.4):
            self._lines = shuffled(self._lines, self.rng)
        self._lines = self._prologue + self._lines
        return super().finish()

    def _attributes(self) -> list[str]:
        if self.chance(0.5):
            return super()._attributes()
        grid = f"known_grid_size = array<i32: {join(self._grid.values())}>"
        return [*super()._attributes(), grid]

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *options: T) -> T:
        return self.rng.choice(options)

    def per_subgroup(self) -> None:
        """Give each subgroup tiles of its own."""
        self.level = "subgroup"
        self.at_most(8)

    def at_most(self, subgroups: int) -> None:
        if self.subgroups > subgroups:
            self.subgroups = self.rng.choice([n for n in SUBGROUPS if n <= subgroups])

    @property
    def team(self) -> int:
        """How many subgroups share a tile."""
        return self.subgroups if self.level == "workgroup" else 1

    def tile(
        self,
        rows: Sequence[int] = ROWS,
        columns: Sequence[int] = COLUMNS,
        *,
        by_rows: float = 0.2,
        most: int = SHARE,
    ) -> Tile:
        """A grid of subgroups times a share. With chance `by_rows`, a share has whole rows."""
        shares = [(r, c) for r in rows for c in columns if r * c <= most]
        # Small shares are likelier, as the compiler's time grows with them.
        [share] = self.rng.choices(shares, [(r * c + 128) ** -0.5 for r, c in shares])
        team = self.team
        if team % 2 == 0 and self.chance(0.06):
            team //= 2  # a launch with more subgroups than the tile needs
        across = self.rng.choice([n for n in range(1, 9) if team % n == 0])
        if self.chance(by_rows):
            across = 1
        return Tile(team // across * share[0], across * share[1], share)

    @contextmanager
    def at_top(self) -> Iterator[None]:
        """Write at the start of the kernel, whence every op can use the result."""
        lines, depth = self._lines, self._depth
        self._lines, self._depth = self._prologue, 2
        yield
        self._lines, self._depth = lines, depth

    def block_id(self, axis: str) -> str:
        self._grid[axis] = 4 if axis == "z" else 2
        return self._id(f"gpu.block_id {axis}")

    def subgroup_id(self) -> str:
        return self._id("gpu.subgroup_id : index")

    def _id(self, op: str) -> str:
        if op not in self._ids:
            with self.at_top():
                self._ids[op] = self.scalar(op)
        return self._ids[op]

    def workgroup(self) -> Span:
        """This workgroup's place in a list that has an entry for each."""
        return Span(self.block_id("x"), 1, 2)

    def owned(self, size: int, axis: str = "x") -> Span:
        """A part that no other workgroup on `axis` has, nor on x a subgroup that works alone."""
        teams = self.subgroups // self.team if axis == "x" else 1
        if (axis, size) not in self._starts:
            with self.at_top():
                worker = self.block_id(axis)
                if teams > 1:
                    first = self.arith("muli", worker, teams)
                    worker = self.arith("addi", first, self.subgroup_id())
                self._starts[axis, size] = self.times(worker, size)
        return Span(self._starts[axis, size], size, self._grid[axis] * teams * size)

    def corner(self, m: int, n: int) -> tuple[Span, Span]:
        """The rows and columns of a tile, in a launch of one or two dimensions."""
        return self.owned(m), self.owned(n, "y") if self.chance(0.6) else whole(n)

    def swept(self, size: int) -> Span:
        """The first of two or three tiles that a loop visits."""
        return Span(0, size, size * self.pick(2, 2, 3))

    def sweep(self, span: Span, inits: Sequence[Value], body: Body) -> list[Value]:
        """Like `loop`, over the tiles of `span`. The body gets each tile's start."""
        if self.chance(0.75):
            return self.loop(span.extent, span.size, inits, body)
        trips = span.extent // span.size
        return self.loop(trips, 1, inits, lambda i, *rest: body(self.times(i, span.size), *rest))

    def times(self, index: str, factor: int) -> str:
        return index if factor == 1 else self.arith("muli", index, factor)

    def plus(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        if a == 0 or b == 0:
            return a or b
        return self.arith("addi", a, b)

    def offsets(self, offsets: Sequence[Index]) -> str:
        return f"[{join(offsets)}]" if self.literal_offsets else super().offsets(offsets)

    def argument(
        self, shape: Sequence[int], element: str, kind: str = "memref", attribute: str = ""
    ) -> Value:
        name = f"%arg{len(self._arguments)}"
        self._arguments.append(Value(name, tuple(shape), element, kind, attribute))
        return self._arguments[-1]

    def parameter(self, element: str) -> Value:
        """A scalar argument."""
        return self.argument((), element, "vector")

    def splat(self, literal: float | str, shape: Sequence[int], element: str) -> Value:
        if "f" in element and not isinstance(literal, str):
            literal = f"{literal:.6e}"
        key = str(literal), tuple(shape), element
        if self.shares_constants and key in self._constants:
            return self._constants[key]
        text = f"arith.constant dense<{literal}> :" if shape else f"arith.constant {literal} :"
        if not self.hoists:
            return self.value(text, shape, element)
        with self.at_top():
            self._constants[key] = self.value(text, shape, element)
        return self._constants[key]

"""Random graphs of all the ops that the other families use.

Tiles are f32, and every step is continuous and keeps them near 1. Each step uses the newest tile,
so no op is dead.
"""

from collections.abc import Callable

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import SHARE, Span, whole
from benchmarks.generators.builder import Shape, Value
from benchmarks.generators.families.control import condition
from benchmarks.generators.families.products import HALVES, Factor
from benchmarks.generators.families.rows import FLOATS
from benchmarks.generators.memory import (
    flat,
    gather,
    grid_offsets,
    matrix,
    read,
    read_line,
    read_per_column,
    scatter,
    write,
    write_line,
)
from benchmarks.generators.slm import Shared, fits

Move = Callable[[Value], Value]


class _Graph:
    def __init__(self, k: Writer) -> None:
        self.k = k
        # The tiles that the next op may use, and the loops and branches around it.
        self.tiles: list[Value] = []
        self.trips: list[str] = []
        self.depth = 0

    def grow(self, x: Value, steps: int) -> Value:
        for _ in range(steps):
            self.tiles.append(x)
            x = self.k.pick(*self.moves(x))(x)
        return x

    def moves(self, x: Value) -> list[Move]:
        m, n = x.shape
        moves: list[Move] = [self.k.activation, self.combine, self.combine, self.rejoin]
        moves += [self.centre, self.normalise, self.masked, self.side_output, self.spill]
        if m % 8 == 0:
            moves += [self.accumulate]
        if m % 8 == 0 and n <= 48:
            moves += [self.as_left]
        if m % 16 == 0 and m <= 48:
            moves += [self.as_right]
        if m % 16 == 0:
            moves += [self.turned]
        if m % 16 == 0 and self.depth == 0:
            moves += [self.k.transpose]
        if n > 16:
            moves += [self.grouped]
        if fits(self.k, x.shape, "f32"):
            moves += [self.through_slm]
        if self.depth < 2:
            moves += [self.loop, self.branch]
        return moves

    def region(self, x: Value, steps: int) -> Value:
        """Grow a tile of the same shape, whose intermediates nothing else uses."""
        visible = len(self.tiles)
        self.depth += 1
        x = self.grow(x, steps)
        self.depth -= 1
        del self.tiles[visible:]
        return x

    def columns(self, n: int) -> Span:
        """In a loop, each trip has its own."""
        if self.trips:
            return Span(self.k.times(self.trips[-1], n), n, 2 * n)
        return whole(n)

    def place(self, shape: Shape) -> tuple[Span, Span]:
        return self.k.owned(shape[0]), self.columns(shape[1])

    def offsets(self, rows: Span, columns: Span) -> Value:
        positions = [self.k.positions(rows), self.k.positions(columns)]
        return grid_offsets(self.k, positions, [columns.extent, 1])

    def source(self, shape: Shape) -> Value:
        k, element = self.k, self.k.pick(*FLOATS)
        rows, columns = self.place(shape)
        match k.pick("block", "block", "block", "turned", "gather", "bytes", "narrow"):
            case "turned" if rows.size % 16 == 0:
                return k.transpose(read(k, element, columns, rows))
            case "gather":
                memory = flat(k, element, rows.extent, columns.extent)
                return k.cast(gather(k, memory, element, self.offsets(rows, columns), None), "f32")
            case "bytes" if columns.size % 32 == 0:
                return k.mul(read(k, "i8", rows, columns), 1 / 128)
            case "narrow":
                a, b = (matrix(k, element, rows, columns).load() for _ in range(2))
                return k.cast(k.binary("maximumf", a, b), "f32")
        return read(k, element, rows, columns)

    def sink(self, x: Value) -> None:
        k = self.k
        match k.pick("block", "block", "block", "block", "scatter", "line"):
            case "scatter":
                rows, columns = self.place(x.shape)
                target = flat(k, "f32", rows.extent, columns.extent)
                scatter(k, x, target, self.offsets(rows, columns), None)
            case "line":
                line = k.fold("add", k.mul(x, x), k.pick(0, 1))
                write_line(k, line, k.owned(line.shape[0]))
            case _:
                write(k, x, *self.place(x.shape), k.pick(*FLOATS))

    def combine(self, x: Value) -> Value:
        k, (m, n) = self.k, x.shape
        match k.pick("tile", "tile", "tree", "column", "row", "scalar", "table"):
            case "tree" if self.depth < 2:
                return k.mul(k.add(x, self.region(self.source(x.shape), 1)), 0.5)
            case "column":
                other = read_per_column(k, k.pick(*FLOATS), self.columns(n), x)
            case "row":
                other = k.by_row(read_line(k, "f32", k.owned(m)), x)
            case "scalar":
                other = k.parameter("f32")
            case "table" if n <= 64:
                other = k.by_column(k.table(n, "f32"), x)
            case _:
                other = self.source(x.shape)
        return k.binary(k.pick("addf", "subf", "mulf"), x, other)

    def rejoin(self, x: Value) -> Value:
        k = self.k
        older = k.rng.choice([tile for tile in self.tiles if tile.shape == x.shape])
        if k.chance(0.5):
            return k.mul(k.add(x, older), 0.5)
        return k.binary(k.pick("maximumf", "minimumf"), x, k.mul(older, 0.5))

    def centre(self, x: Value) -> Value:
        """Only half of the statistic is taken away, so that no sum cancels to rounding noise."""
        k = self.k
        axes = k.pick((1,), (1,), (1,), (0,), (0,), (0, 1))
        kind = k.pick("add", k.maximum, "minimumf")
        share = 0.5
        if kind == "add":
            for axis in axes:
                share /= x.shape[axis]
        return k.sub(x, k.mul(k.folded_back(kind, x, *axes), share))

    def normalise(self, x: Value) -> Value:
        k, axis = self.k, self.k.pick(0, 1, 1)
        if k.chance(0.5):
            return k.exp(k.sub(k.mul(x, 0.5), k.folded_back(k.maximum, k.mul(x, 0.5), axis)))
        mean = k.mul(k.fold("add", k.mul(x, x), axis), 1 / x.shape[axis])
        return k.mul(x, k.expand(k.apply("math.rsqrt", k.add(mean, 0.25)), x.shape, 1 - axis))

    def grouped(self, x: Value) -> Value:
        k, (m, n) = self.k, x.shape
        size = k.rng.choice([size for size in (16, 32) if n % size == 0 and size < n])
        groups = k.reshape(x, (m, n // size, size))
        largest = k.folded_back(k.maximum, k.apply("math.absf", groups), 2)
        return k.reshape(k.div(groups, k.add(largest, 0.5)), x.shape)

    def masked(self, x: Value) -> Value:
        k, (m, n) = self.k, x.shape
        if k.chance(0.5):
            mask = k.test("sle", k.by_column(k.step(n), x), k.by_row(k.step(m), x))
        else:
            mask = k.by_column(k.test("ult", k.step(n), n - 3), x)
        return k.where(mask, x, k.mul(x, -0.5) if k.chance(0.5) else 0.25)

    def accumulate(self, x: Value) -> Value:
        k, element, depth = self.k, self.k.pick(*HALVES), whole(self.k.pick(16, 32))
        rows, columns = self.place(x.shape)
        a, b = Factor(k, element, rows, depth, True), Factor(k, element, columns, depth, False)
        return k.mul(k.dpas(a.load(0), b.load(0), x), 0.5)

    # A computed factor is f16. Sums taken in another order may round to a neighbouring value,
    # and in bf16 that neighbour is further off than a comparison allows.
    def as_left(self, x: Value) -> Value:
        k, (m, n) = self.k, x.shape
        width = n
        if self.depth == 0 and m * 32 <= SHARE * k.team:
            width = k.pick(16, 32)
        b = Factor(k, "f16", whole(width), whole(n), False).load(0)
        return k.mul(k.dpas(k.cast(x, "f16"), b), n**-0.5)

    def as_right(self, x: Value) -> Value:
        k, m = self.k, x.shape[0]
        a = Factor(k, "f16", k.owned(m), whole(m), True).load(0)
        return k.mul(k.dpas(a, k.cast(x, "f16")), m**-0.5)

    def turned(self, x: Value) -> Value:
        return self.k.transpose(self.combine(self.k.transpose(x)))

    def side_output(self, x: Value) -> Value:
        self.sink(x)
        return x

    def spill(self, x: Value) -> Value:
        """Through global memory and back."""
        tiles = matrix(self.k, "f32", *self.place(x.shape))
        tiles.store(x)
        return tiles.load()

    def through_slm(self, x: Value) -> Value:
        return Shared(self.k, x.shape, "f32").exchange(x)

    def loop(self, x: Value) -> Value:
        """Two trips, which may also carry the maxima of rows or columns."""
        k, axis = self.k, self.k.pick(0, 1, 1)

        def body(trip: str, tile: Value, *peaks: Value) -> list[Value]:
            self.trips.append(trip)
            tile = self.region(tile, k.pick(1, 2))
            self.trips.pop()
            return [tile, *(k.fold(k.maximum, tile, axis, into=peak) for peak in peaks)]

        starts = [x, k.neutral("max", (x.shape[1 - axis],))] if k.chance(0.4) else [x]
        x, *peaks = k.loop(2, 1, starts, body)
        for peak in peaks:
            x = k.sub(x, k.expand(k.mul(peak, 0.5), x.shape, 1 - axis))
        return x

    def branch(self, x: Value) -> Value:
        k = self.k
        arms = (lambda: [self.region(x, k.pick(1, 2))]), (lambda: [self.region(x, k.pick(0, 1))])
        return k.when(condition(k), *arms)[0]


def _grow(k: Writer, shape: Shape, steps: int) -> None:
    graph = _Graph(k)
    graph.sink(graph.grow(graph.source(shape), steps))


def random_graph(k: Writer) -> None:
    _grow(k, k.tile((2, 4, 8, 8, 16, 16), (16, 16, 32, 48), most=512)[:2], k.rng.randint(2, 6))


def small_graph(k: Writer) -> None:
    """Tiles small enough to be either factor of a product, whether or not subgroups divide them."""
    k.at_most(8)
    m, n = k.pick(16, 16, 32, 48), k.pick(16, 32, 32, 48)
    _grow(k, (m if m * n <= 512 * k.team else 16, n), k.rng.randint(3, 7))

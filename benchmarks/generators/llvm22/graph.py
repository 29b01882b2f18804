"""Random graphs of ops over f32 tiles of one shape.

Every step is continuous and keeps values near 1, so rounding never decides a comparison of results.
"""

import random
from collections.abc import Callable

from benchmarks.generators.builder import Builder, Generated, Index, Value

Move = Callable[[list[Value], int], Value]


class _Graph:
    def __init__(
        self, rng: random.Random, m: int, n: int, subgroups: int, axis: int | None
    ) -> None:
        self.rng, self.shape, self.axis = rng, (m, n), axis
        self.k = Builder("random_graph", subgroups)
        self.row, self.column = self.k.origin("x", m), self.k.origin("y", n)

    def grow(self, tiles: list[Value], steps: int, depth: int) -> Value:
        """Each step uses the newest tile and maybe an older one, so no op is dead."""
        tiles = list(tiles)
        for _ in range(steps):
            move = self.rng.choice(self.moves() + [self.loop, self.branch] * (depth < 2))
            tiles.append(move(tiles, depth))
        return tiles[-1]

    def moves(self) -> list[Move]:
        moves: list[Move] = [
            self.unary,
            self.binary,
            self.add_source,
            self.add_source,
            self.leaky_relu,
        ]
        moves += [self.product, self.side_output]
        return moves + [self.centre] * (self.axis is not None) * 2

    def source(self) -> Value:
        k, (m, n) = self.k, self.shape
        match self.rng.choice(["plain", "plain", "half", "row", "transposed"]):
            case "half":
                return k.cast(k.input((m, n), "f16", self.row, self.column), "f32")
            case "row":
                return k.broadcast(k.input((1, n), "f32", 0, self.column), (m, n))
            case "transposed":
                return k.transpose(k.input((n, m), "f32", self.column, self.row))
        return k.input((m, n), "f32", self.row, self.column)

    def unary(self, tiles: list[Value], depth: int) -> Value:
        if self.rng.random() < 0.5:
            return self.k.apply("arith.mulf", tiles[-1], self.k.like(tiles[-1], 0.5))
        return self.k.apply(self.rng.choice(["arith.negf", "math.absf"]), tiles[-1])

    def binary(self, tiles: list[Value], depth: int) -> Value:
        op = self.rng.choice(["arith.addf", "arith.maximumf", "arith.minimumf"])
        return self.k.apply(op, tiles[-1], self.rng.choice(tiles))

    def add_source(self, tiles: list[Value], depth: int) -> Value:
        op = self.rng.choice(["arith.addf", "arith.subf", "arith.mulf"])
        return self.k.apply(op, tiles[-1], self.source())

    def leaky_relu(self, tiles: list[Value], depth: int) -> Value:
        k, x = self.k, tiles[-1]
        positive = k.compare("arith.cmpf ogt", x, k.like(x, 0))
        return k.select(positive, x, k.apply("arith.mulf", x, k.like(x, 0.25)))

    def centre(self, tiles: list[Value], depth: int) -> Value:
        k, x, kind = self.k, tiles[-1], self.rng.choice(["add", "maximumf"])
        assert self.axis is not None
        statistic = k.statistic(kind, x, self.axis)
        share = k.like(x, 0.5 / x.shape[self.axis] if kind == "add" else 0.5)
        return k.apply("arith.subf", x, k.apply("arith.mulf", statistic, share))

    def product(self, tiles: list[Value], depth: int) -> Value:
        k, (m, n), inner = self.k, self.shape, self.rng.choice([16, 32])
        element = self.rng.choice(["f16", "bf16"])
        a = k.input((m, inner), element, self.row, 0)
        if self.rng.random() < 0.3:
            return k.dpas(a, k.transpose(k.input((n, inner), element, self.column, 0)), tiles[-1])
        return k.dpas(a, k.input((inner, n), element, 0, self.column), tiles[-1])

    def side_output(self, tiles: list[Value], depth: int) -> Value:
        self.output(tiles[-1])
        return tiles[-1]

    def loop(self, tiles: list[Value], depth: int) -> Value:
        def trip(index: Index, carried: Value) -> list[Value]:
            return [self.grow([*tiles, carried], self.rng.randint(1, 2), depth + 1)]

        return self.k.loop(self.rng.randint(2, 3), 1, tiles[-1:], trip)[0]

    def branch(self, tiles: list[Value], depth: int) -> Value:
        def arm() -> list[Value]:
            return [self.grow(tiles, self.rng.randint(0, 2), depth + 1)]

        return self.k.branch(self.rng.random() < 0.5, arm, arm)[0]

    def output(self, tile: Value) -> None:
        self.k.output(self.k.cast(tile, self.rng.choice(["f32", "f16"])), self.row, self.column)


class _Mixed(_Graph):
    """Tiles also become factors, end in reductions, and meet scalars and unfolded constants."""

    def moves(self) -> list[Move]:
        more = [self.as_a, self.as_a, self.as_b, self.scaled, self.folded, self.turned_back]
        return super().moves() + more + [self.only_reduced] * (self.axis is not None) * 3

    def _shrunk(self, tile: Value, by: int) -> Value:
        return self.k.apply("arith.mulf", tile, self.k.like(tile, 1 / by))

    def as_a(self, tiles: list[Value], depth: int) -> Value:
        k, n = self.k, self.shape[1]
        b = k.input((n, n), "f16", 0, 0)
        b = k.transpose(b) if self.rng.random() < 0.3 else b
        start = self.rng.choice([None, self.rng.choice(tiles)])
        return k.dpas(k.cast(self._shrunk(tiles[-1], 8), "f16"), b, start)

    def as_b(self, tiles: list[Value], depth: int) -> Value:
        k, m = self.k, self.shape[0]
        return k.dpas(k.input((m, m), "f16", 0, 0), k.cast(self._shrunk(tiles[-1], 8), "f16"))

    def scaled(self, tiles: list[Value], depth: int) -> Value:
        k, half = self.k, self.k.scalar("arith.constant 0.5 : f32")
        factor = k.value(f"vector.broadcast {half} : f32 to", self.shape, "f32")
        return k.apply("arith.mulf", tiles[-1], factor)

    def folded(self, tiles: list[Value], depth: int) -> Value:
        k, x = self.k, tiles[-1]
        constants = [
            lambda: k.apply("arith.addf", k.like(x, 0.25), k.like(x, 0.5)),
            lambda: k.cast(k.splat(0.5, self.shape, "f16"), "f32"),
            lambda: k.broadcast(k.splat(0.5, self.shape[1:], "f32"), self.shape),
        ]
        return k.apply("arith.mulf", x, self.rng.choice(constants)())

    def turned_back(self, tiles: list[Value], depth: int) -> Value:
        return self.k.transpose(self.k.apply("math.absf", self.k.transpose(tiles[-1])))

    def only_reduced(self, tiles: list[Value], depth: int) -> Value:
        assert self.axis is not None
        return self.k.statistic("maximumf", tiles[-1], self.axis)


def random_graph(
    rng: random.Random,
    m: int,
    n: int,
    subgroups: int,
    *,
    axis: int | None = None,
    steps: int = 5,
    mixed: bool = False,
) -> Generated:
    """`axis` is the one along which tiles may be reduced."""
    graph = (_Mixed if mixed else _Graph)(rng, m, n, subgroups, axis)
    graph.output(graph.grow([graph.source()], steps, 0))
    return graph.k.finish()

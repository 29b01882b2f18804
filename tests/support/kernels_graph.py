"""Random graphs of ops over f32 tiles of one shape.

Every step is continuous and keeps values near 1, so rounding never decides a comparison of results.
"""

from tests.support.kernels_builder import Builder, Generated


class _Graph:
    def __init__(self, rng, m, n, subgroups, axis):
        self.rng, self.shape, self.axis = rng, (m, n), axis
        self.k = Builder("random_graph", subgroups)
        self.row, self.column = self.k.origin("x", m), self.k.origin("y", n)

    def grow(self, tiles, steps, depth):
        """Each step uses the newest tile and maybe an older one, so no op is dead."""
        tiles = list(tiles)
        moves = [self.unary, self.binary, self.add_source, self.add_source, self.leaky_relu]
        moves += [self.product, self.side_output]
        moves += [self.centre] * (self.axis is not None) * 2
        for _ in range(steps):
            move = self.rng.choice(moves + [self.loop, self.branch] * (depth < 2))
            tiles.append(move(tiles, depth))
        return tiles[-1]

    def source(self):
        k, (m, n) = self.k, self.shape
        match self.rng.choice(["plain", "plain", "half", "row", "transposed"]):
            case "half":
                return k.cast(k.input((m, n), "f16", self.row, self.column), "f32")
            case "row":
                return k.broadcast(k.input((1, n), "f32", 0, self.column), (m, n))
            case "transposed":
                return k.transpose(k.input((n, m), "f32", self.column, self.row))
        return k.input((m, n), "f32", self.row, self.column)

    def unary(self, tiles, depth):
        if self.rng.random() < 0.5:
            return self.k.apply("arith.mulf", tiles[-1], self.k.like(tiles[-1], 0.5))
        return self.k.apply(self.rng.choice(["arith.negf", "math.absf"]), tiles[-1])

    def binary(self, tiles, depth):
        op = self.rng.choice(["arith.addf", "arith.maximumf", "arith.minimumf"])
        return self.k.apply(op, tiles[-1], self.rng.choice(tiles))

    def add_source(self, tiles, depth):
        op = self.rng.choice(["arith.addf", "arith.subf", "arith.mulf"])
        return self.k.apply(op, tiles[-1], self.source())

    def leaky_relu(self, tiles, depth):
        k, x = self.k, tiles[-1]
        positive = k.compare("arith.cmpf ogt", x, k.like(x, 0))
        return k.select(positive, x, k.apply("arith.mulf", x, k.like(x, 0.25)))

    def centre(self, tiles, depth):
        k, x, kind = self.k, tiles[-1], self.rng.choice(["add", "maximumf"])
        statistic = k.statistic(kind, x, self.axis)
        share = k.like(x, 0.5 / x.shape[self.axis] if kind == "add" else 0.5)
        return k.apply("arith.subf", x, k.apply("arith.mulf", statistic, share))

    def product(self, tiles, depth):
        k, (m, n), inner = self.k, self.shape, self.rng.choice([16, 32])
        element = self.rng.choice(["f16", "bf16"])
        a = k.input((m, inner), element, self.row, 0)
        if self.rng.random() < 0.3:
            return k.dpas(a, k.transpose(k.input((n, inner), element, self.column, 0)), tiles[-1])
        return k.dpas(a, k.input((inner, n), element, 0, self.column), tiles[-1])

    def side_output(self, tiles, depth):
        self.output(tiles[-1])
        return tiles[-1]

    def loop(self, tiles, depth):
        def trip(index, carried):
            return [self.grow([*tiles, carried], self.rng.randint(1, 2), depth + 1)]

        return self.k.loop(self.rng.randint(2, 3), 1, tiles[-1:], trip)[0]

    def branch(self, tiles, depth):
        def arm():
            return [self.grow(tiles, self.rng.randint(0, 2), depth + 1)]

        return self.k.branch(self.rng.random() < 0.5, arm, arm)[0]

    def output(self, tile):
        self.k.output(self.k.cast(tile, self.rng.choice(["f32", "f16"])), self.row, self.column)


def random_graph(rng, m, n, subgroups, *, axis=None, steps=5) -> Generated:
    """`axis` is the one along which tiles may be reduced."""
    graph = _Graph(rng, m, n, subgroups, axis)
    graph.output(graph.grow([graph.source()], steps, 0))
    return graph.k.finish()

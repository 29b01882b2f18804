"""Kernels in the corners of LLVM 22: carried statistics, 1-D values, repeats and dead code."""

import random

from benchmarks.generators.builder import Builder, Generated, Index, Shape, Value


def spread(k: Builder, statistic: Value, shape: Shape, axis: int, transposed: bool) -> Value:
    """Broadcast a reduced vector back; rows by a shape_cast, or by a transpose."""
    if axis == 1 and transposed:
        return k.transpose(k.broadcast(statistic, shape[::-1]))
    if axis == 1:
        text = f"vector.shape_cast {statistic} : {statistic.type} to"
        statistic = k.value(text, (*statistic.shape, 1), statistic.element)
    return k.broadcast(statistic, shape)


def online_softmax(
    rng: random.Random, m: int, n: int, subgroups: int, axis: int, level: str = "workgroup"
) -> Generated:
    """Two passes over three tiles. The first carries the statistics as 1-D vectors."""
    k, shape, transposed = Builder("online_softmax", subgroups, level), (m, n), rng.random() < 0.5
    source, target = (k.tiles(shape, "f32", (3, 3)) for _ in range(2))
    chained = rng.random() < 0.25

    def at(offset: Index) -> tuple[Index, Index]:
        return (0, offset) if axis else (offset, 0)

    def powers(offset: Index, peak: Value) -> Value:
        centre = spread(k, peak, shape, axis, transposed)
        return k.apply("math.exp", k.apply("arith.subf", k.load(source, *at(offset)), centre))

    def gather(offset: Index, peak: Value, total: Value) -> list[Value]:
        tile = k.load(source, *at(offset))
        if chained:
            text = f"vector.multi_reduction <maximumf>, {tile}, {peak} [{axis}] : {tile.type} to"
            new_peak = k.value(text, peak.shape, "f32")
        else:
            new_peak = k.apply("arith.maximumf", peak, k.reduce("maximumf", tile, axis))
        decay = k.apply("math.exp", k.apply("arith.subf", peak, new_peak))
        more = k.reduce("add", powers(offset, new_peak), axis)
        return [new_peak, k.apply("arith.addf", k.apply("arith.mulf", total, decay), more)]

    def divide(offset: Index) -> None:
        weight = spread(k, total, shape, axis, transposed)
        k.store(k.apply("arith.divf", powers(offset, peak), weight), target, *at(offset))

    starts = [k.splat(start, (shape[1 - axis],), "f32") for start in (-8, 0)]
    peak, total = k.loop(3 * shape[axis], shape[axis], starts, gather)
    k.loop(3 * shape[axis], shape[axis], [], divide)
    return k.finish()


def _indices(k: Builder, length: int) -> tuple[Value, Value]:
    return k.value("vector.step :", (length,), "index"), k.splat("true", (length,), "i1")


def one_dimensional(rng: random.Random, m: int, subgroups: int) -> Generated:
    """A vector from a block load, a gather or a reduction, on its way to memory or into a tile."""
    k = Builder("one_dimensional", subgroups)
    source = rng.choice(("block", "gather", "reduced"))
    sink = rng.choice(("block", "scatter", "broadcast"))
    n = subgroups * (16 if source == "gather" or sink == "scatter" else rng.choice((32, 64, 128)))
    if source == "block":
        x = k.input((n,), "f32", 0)
    elif source == "gather":
        x = k.gather(k.buffer((n,), "f32"), *_indices(k, n))
    else:
        x = k.reduce("add", k.input((m, n), "f32", 0, 0), 0)
    x = k.apply("arith.mulf", x, k.like(x, 0.5)) if rng.random() < 0.5 else x
    if sink == "block":
        k.output(x, 0)
    elif sink == "scatter":
        k.scatter(x, k.buffer((n,), "f32"), *_indices(k, n))
    else:
        k.output(k.apply("arith.addf", k.input((m, n), "f32", 0, 0), k.broadcast(x, (m, n))), 0, 0)
    return k.finish()


def product_then(rng: random.Random, m: int, n: int, subgroups: int) -> Generated:
    """A K loop, perhaps double-buffered, whose result is reduced, exchanged or carried on."""
    k, element = Builder("product_then", subgroups), rng.choice(("f16", "f16", "i8"))
    a_tiles, b_tiles = k.tiles((m, 32), element, (1, 4)), k.tiles((32, n), element, (4, 1))
    zero = k.splat(0, (m, n), "i32" if element == "i8" else "f32")

    def operands(depth: Index) -> list[Value]:
        return [k.load(a_tiles, 0, depth), k.load(b_tiles, depth, 0)]

    def plain(at: Index, c: Value) -> list[Value]:
        a, b = operands(at)
        return [k.dpas(a, b, c)]

    def products(start: Value) -> Value:
        if rng.random() < 0.6:
            return k.loop(96, 32, [start], plain)[0]

        def ahead(at: Index, c: Value, a: Value, b: Value) -> list[Value]:
            return [k.dpas(a, b, c), *operands(k.arith("addi", at, 32))]

        return k.loop(96, 32, [start, *operands(0)], ahead)[0]

    tile = products(zero)
    ending = rng.choice(("again", "centred", "statistic", "exchanged"))
    if ending == "again":
        tile = products(tile)
    elif ending == "exchanged":
        tile = k.through_slm(tile)
    else:
        tile = k.cast(tile, "f32")
        peak = k.statistic("maximumf", tile, rng.randrange(2))
        tile = k.apply("arith.subf", tile, peak) if ending == "centred" else peak
    k.output(tile, 0, 0)
    return k.finish()


def redundant(
    rng: random.Random, m: int, n: int, subgroups: int, level: str = "workgroup"
) -> Generated:
    """Repeated, unused and loop-invariant loads and products, which the compiler cleans up."""
    k = Builder("redundant", subgroups, level)
    a_tiles, b_tiles = k.tiles((m, 32), "f16"), k.tiles((32, n), "f16")
    a, b = k.load(a_tiles, 0, 0), k.load(b_tiles, 0, 0)
    total = k.dpas(a, b)

    def step(total: Value, depth: int) -> Value:
        match rng.choice(("reload", "same", "dead", "copy", "loop", "branch")[: 6 - 2 * depth]):
            case "reload":
                return k.dpas(k.load(a_tiles, 0, 0), k.load(b_tiles, 0, 0), total)
            case "same":
                return k.apply("arith.addf", total, k.dpas(a, b))
            case "dead":
                k.dpas(k.load(a_tiles, m, 0), b, total)
            case "copy":
                k.output(rng.choice((a, b)), 0, 0)
            case "loop":
                return k.loop(rng.randint(1, 3), 1, [total], lambda _, c: [step(c, 1)])[0]
            case "branch":
                return k.branch(True, lambda: [step(total, 1)], lambda: [step(total, 1)])[0]
        return total

    for _ in range(rng.randint(2, 4)):
        total = step(total, 0)
    k.output(total, 0, 0)
    return k.finish()


def narrow_product(
    rng: random.Random, m: int, n: int, subgroups: int, level: str = "workgroup"
) -> Generated:
    """A product that accumulates in f16."""
    k = Builder("narrow_product", subgroups, level)
    a_tiles, b_tiles = k.tiles((m, 16), "f16"), k.tiles((16, n), "f16")

    def product(at: Index, c: Value) -> list[Value]:
        a, b = k.load(a_tiles, 0, at), k.load(b_tiles, at, 0)
        return [k.value(f"xegpu.dpas {a}, {b}, {c} : {a.type}, {b.type}, {c.type} ->", *c[1:3])]

    start = k.input((m, n), "f16", 0, 0) if rng.random() < 0.5 else k.splat(0, (m, n), "f16")
    [tile] = k.loop(32, 16, [start], product) if rng.random() < 0.3 else product(0, start)
    k.output(tile, 0, 0)
    return k.finish()


def sliced_tile(rng: random.Random) -> Generated:
    """One subgroup loads a tile, and stores some of its slices."""
    k, element = Builder("sliced_tile", 1, "subgroup"), rng.choice(("f16", "f32"))
    m, n = rng.choice((8, 16, 32, 64)), rng.choice((16, 32, 64))
    tile = k.input((m, n), element, 0, 0)
    for _ in range(rng.randint(1, 3)):
        sizes = rng.choice([s for s in (4, 8, 16) if s <= m]), rng.choice((16, min(n, 32)))
        offsets = rng.randrange(0, m - sizes[0] + 1, 4), rng.randrange(0, n - sizes[1] + 1, 16)
        part = k.slice(tile, offsets, sizes)
        k.output(k.apply("arith.mulf", part, part) if rng.random() < 0.5 else part, 0, 0)
    return k.finish()

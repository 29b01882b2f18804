"""Kernels built around `dpas`."""

from collections.abc import Sequence
from typing import TypeVar

from benchmarks.generators.builder import Builder, Generated, Index, Value, accumulator_type

T = TypeVar("T")


def _epilogue(k: Builder, step: str, tile: Value, row: Index, column: Index) -> Value:
    floating = tile.element == "f32"
    add = "arith.addf" if floating else "arith.addi"
    match step:
        case "bias":
            bias = k.input((1, tile.shape[1]), tile.element, 0, column)
            return k.apply(add, tile, k.broadcast(bias, tile.shape))
        case "residual":
            return k.apply(add, tile, k.input(tile.shape, tile.element, row, column))
        case "relu":
            return k.apply("arith.maximumf" if floating else "arith.maxsi", tile, k.like(tile, 0))
        case "scale":
            tile = k.cast(tile, "f32")
            return k.apply("arith.mulf", tile, k.like(tile, 0.125))
        case "narrow":
            return k.cast(tile, "f16" if floating else "i16")
        case "copy":
            k.output(tile, row, column)
            return tile
    raise ValueError(f"no epilogue {step}")


def _corner(k: Builder, m: int, n: int) -> tuple[str, str]:
    """At subgroup level, each subgroup takes its own rows."""
    row, column = k.origin("x", m), k.origin("y", n)
    if k.level == "subgroup" and k.subgroups > 1:
        row = k.arith("addi", row, k.arith("muli", k.scalar("gpu.subgroup_id : index"), m))
    return row, column


def gemm(
    m: int = 128,
    n: int = 128,
    k_step: int = 32,
    subgroups: int = 8,
    *,
    steps: int = 4,
    element: str = "f16",
    accumulator: str = "zero",
    transpose_b: bool = False,
    prefetch: bool = False,
    epilogue: Sequence[str] = (),
    level: str = "workgroup",
) -> Generated:
    """An m x n tile of A * B, in `steps` trips of a loop.

    `accumulator` is "zero", "loaded", "in_place" (loaded from the output) or "none" (products are
    added by a separate op). `epilogue` lists any of "bias", "residual", "relu", "scale", "copy"
    (a second output) and, last, "narrow". At subgroup level the tile is one subgroup's.
    """
    k = Builder("gemm", subgroups, level)
    row, column = _corner(k, m, n)
    down, wide = 1 + (subgroups if level == "subgroup" else 1), accumulator_type(element)

    def b_order(along_k: T, along_n: T) -> tuple[T, T]:
        return (along_n, along_k) if transpose_b else (along_k, along_n)

    a_buffer = k.buffer((down * m, steps * k_step), element)
    b_buffer = k.buffer(b_order(steps * k_step, 2 * n), element)
    operands = [(a_buffer, (m, k_step)), (b_buffer, b_order(k_step, n))]
    a_tiles, b_tiles = (k.descriptor(*operand) for operand in operands)
    ahead = [k.descriptor(*operand) for operand in operands if prefetch]
    c_buffer = None
    if accumulator in ("loaded", "in_place"):
        c_buffer = k.buffer((down * m, 2 * n), wide)
        start = k.load(k.descriptor(c_buffer, (m, n)), row, column)
    else:
        start = k.splat(0, (m, n), wide)

    def trip(depth: Index, total: Value) -> list[Value]:
        if prefetch:
            later = k.arith("addi", depth, 2 * k_step)
            k.prefetch(ahead[0], row, later)
            k.prefetch(ahead[1], *b_order(later, column))
        a, b = k.load(a_tiles, row, depth), k.load(b_tiles, *b_order(depth, column))
        b = k.transpose(b) if transpose_b else b
        if accumulator == "none":
            return [k.apply("arith.addf" if wide == "f32" else "arith.addi", total, k.dpas(a, b))]
        return [k.dpas(a, b, total)]

    [tile] = k.loop(steps * k_step, k_step, [start], trip)
    for step in epilogue:
        tile = _epilogue(k, step, tile, row, column)
    if not c_buffer or accumulator != "in_place" or tile.element != wide:
        c_buffer = k.buffer((down * m, 2 * n), tile.element)
    k.store(tile, k.descriptor(c_buffer, (m, n)), row, column)
    return k.finish()


def single_product(
    m: int, n: int, depth: int, subgroups: int, *, element: str = "f16"
) -> Generated:
    """One `dpas`, with no loop and no accumulator."""
    k = Builder("single_product", subgroups)
    row, column = _corner(k, m, n)
    a, b = k.input((m, depth), element, row, 0), k.input((depth, n), element, 0, column)
    k.output(k.dpas(a, b), row, column)
    return k.finish()


def shared_operand(
    m: int, n: int, k_step: int, subgroups: int, *, element: str = "f16", gated: bool = True
) -> Generated:
    """A * B1 and A * B2 from one load of A: multiplied if `gated`, else stored apart."""
    k = Builder("shared_operand", subgroups)
    row, column = _corner(k, m, n)
    a_tiles = k.tiles((m, k_step), element)
    b_tiles = [k.tiles((k_step, n), element) for _ in range(2)]

    def trip(depth: Index, *totals: Value) -> list[Value]:
        a = k.load(a_tiles, row, depth)
        pairs = zip(b_tiles, totals, strict=True)
        return [k.dpas(a, k.load(tiles, depth, column), total) for tiles, total in pairs]

    totals = k.loop(2 * k_step, k_step, [k.splat(0, (m, n), "f32")] * 2, trip)
    for tile in [k.apply("arith.mulf", *totals)] if gated else totals:
        k.output(tile, row, column)
    return k.finish()


def chained_products(
    m: int, hidden: int, n: int, subgroups: int, *, element: str = "f16"
) -> Generated:
    """relu(A * B1) * B2: one product's result is the next one's left operand."""
    k = Builder("chained_products", subgroups)
    row = k.origin("x", m)
    a, b = k.input((m, 32), element, row, 0), k.input((32, hidden), element, 0, 0)
    first = k.dpas(a, b, k.splat(0, (m, hidden), "f32"))
    left = k.cast(_epilogue(k, "relu", first, row, 0), element)
    k.output(k.dpas(left, k.input((hidden, n), element, 0, 0), k.splat(0, (m, n), "f32")), row, 0)
    return k.finish()


def nested_loops(
    m: int, n: int, k_step: int, subgroups: int, *, carried: bool = False
) -> Generated:
    """A loop around the K loop: over output tiles, or if `carried` over parts of K."""
    k = Builder("nested_loops", subgroups)
    row = k.origin("x", m)
    a_tiles, b_tiles = k.tiles((m, k_step), "f16", (2, 4)), k.tiles((k_step, n), "f16", (4, 2))
    c_tiles, zero = k.tiles((m, n), "f32"), k.splat(0, (m, n), "f32")

    def products(first: Index, column: Index, start: Value) -> list[Value]:
        def trip(offset: Index, total: Value) -> list[Value]:
            depth = k.arith("addi", first, offset)
            return [k.dpas(k.load(a_tiles, row, depth), k.load(b_tiles, depth, column), total)]

        return k.loop(2 * k_step, k_step, [start], trip)

    if carried:
        [total] = k.loop(4 * k_step, 2 * k_step, [zero], lambda at, part: products(at, 0, part))
        k.store(total, c_tiles, row, 0)
    else:
        k.loop(2 * n, n, [], lambda at: k.store(products(0, at, zero)[0], c_tiles, row, at))
    return k.finish()


def attention(
    queries: int = 128, head: int = 64, subgroups: int = 8, *, steps: int = 2, element: str = "f16"
) -> Generated:
    """Flash attention over `steps` blocks of `head` keys, with statistics at full tile width."""
    k = Builder("attention", subgroups)
    row = k.origin("x", queries)
    q = k.input((queries, head), element, row, 0)
    keys, values = (k.tiles((head, head), element, (steps, 1)) for _ in range(2))
    zero = k.splat(0, q.shape, "f32")

    def trip(block: Index, total: Value, peak: Value, weight: Value) -> list[Value]:
        scores = k.dpas(q, k.transpose(k.load(keys, block, 0)), zero)
        new_peak = k.apply("arith.maximumf", peak, k.statistic("maximumf", scores, 1))
        p = k.apply("math.exp", k.apply("arith.subf", scores, new_peak))
        decay = k.apply("math.exp", k.apply("arith.subf", peak, new_peak))
        weight = k.apply("arith.mulf", weight, decay)
        weight = k.apply("arith.addf", weight, k.statistic("add", p, 1))
        total = k.apply("arith.mulf", total, decay)
        return [k.dpas(k.cast(p, element), k.load(values, block, 0), total), new_peak, weight]

    total, _, weight = k.loop(steps * head, head, [zero, k.like(zero, "0xFF800000"), zero], trip)
    k.output(k.cast(k.apply("arith.divf", total, weight), element), row, 0)
    return k.finish()


def sliced_product(m: int, n: int, depth: int, *, element: str = "f16") -> Generated:
    """One subgroup loads whole tiles and cuts them into `dpas` operands by hand."""
    k = Builder("sliced_product", 1, "subgroup")
    a, b = k.input((m, depth), element, 0, 0), k.input((depth, n), element, 0, 0)
    c_tiles, zero = k.descriptor(k.buffer((m, n), "f32"), (8, 16)), k.splat(0, (8, 16), "f32")
    for row in range(0, m, 8):
        lefts = {at: k.slice(a, (row, at), (8, 16)) for at in range(0, depth, 16)}
        for column in range(0, n, 16):
            total = zero
            for at, left in lefts.items():
                total = k.dpas(left, k.slice(b, (at, column), (16, 16)), total)
            k.store(total, c_tiles, row, column)
    return k.finish()

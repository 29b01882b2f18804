"""Matrix products with what models fuse into them, quantised operands, GEMV and experts."""

from collections.abc import Callable, Sequence

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import SHARE, Span, whole
from benchmarks.generators.builder import DYNAMIC, Index, Value
from benchmarks.generators.memory import (
    DYNAMIC_EXTENT,
    Blocks,
    dimension,
    flat,
    gather,
    grid_offsets,
    matrix,
    read,
    read_index,
    read_line,
    read_per_column,
    subview,
    typed,
    write,
    write_line,
)

HALVES = ("f16", "bf16")


def product_sizes(k: Writer, depths: Sequence[int] = (16, 32, 32, 48, 64)) -> tuple[int, int, int]:
    """m, n and a step along K that keeps each subgroup's factors small."""
    m, n, share = k.tile((8, 8, 16, 16, 24, 32), (16, 16, 32, 32, 48))
    fitting = [depth for depth in depths if depth * max(share) <= SHARE]
    return m, n, k.rng.choice(fitting or depths[:1])


class Factor:
    """The left or right operand of a product, which memory may hold transposed."""

    def __init__(
        self, k: Writer, element: str, side: Span, depth: Span, left: bool, overrun: bool = False
    ) -> None:
        self.k, self.turned = k, side.size % 16 == 0 and k.chance(0.1 if left else 0.4)
        self._depth_last = left != self.turned
        spans = (side, depth) if self._depth_last else (depth, side)
        self._tiles = matrix(k, element, *spans, overrun=overrun)

    def _at(self, depth: Index) -> tuple[Index, Index]:
        return (0, depth) if self._depth_last else (depth, 0)

    def load(self, depth: Index) -> Value:
        tile = self._tiles.load(*self._at(depth))
        return self.k.transpose(tile) if self.turned else tile

    def prefetch(self, depth: Index) -> None:
        self._tiles.prefetch(*self._at(depth))


def _epilogue(k: Writer, tile: Value, rows: Span, columns: Span, steps: int) -> None:
    kinds = ("bias", "row_scale", "residual", "activation", "scale", "copy")
    for kind in k.rng.sample(kinds, steps):
        if kind == "bias":
            tile = k.add(tile, read_per_column(k, k.pick("f32", *HALVES), columns, tile))
        elif kind == "row_scale":
            tile = k.mul(tile, k.by_row(read_line(k, "f32", rows), tile))
        elif kind == "residual":
            tile = k.add(tile, read(k, k.pick("f32", *HALVES), rows, columns))
        elif kind == "activation":
            tile = k.activation(tile)
        elif kind == "scale":
            tile = k.mul(tile, k.parameter("f32") if k.chance(0.5) else 0.25)
        else:
            write(k, tile, rows, columns, k.pick("f32", *HALVES))
    if rows.size % 16 == 0 and k.chance(0.08):
        write(k, k.transpose(tile), columns, rows)
    else:
        write(k, tile, rows, columns, k.pick("f32", *HALVES))


def _accumulate(k: Writer, rows: Span, columns: Span, step: int, start: Value) -> Value:
    """The K loop: plain, prefetching, or loading one trip ahead."""
    element, depth = k.pick(*HALVES), k.swept(step)
    style = k.pick("plain", "plain", "plain", "prefetch", "ahead", "unrolled", "ragged")
    overrun = style in ("prefetch", "ahead", "ragged")
    # A ragged matrix lacks its last rows, which load as zeros.
    present = rows._replace(extent=rows.extent - 3) if style == "ragged" else rows
    a = Factor(k, element, present, depth, True, overrun)
    b = Factor(k, element, columns, depth, False, overrun)

    def trip(at: Index, total: Value) -> list[Value]:
        if style == "prefetch":
            later = k.plus(at, step * k.pick(1, 2))
            a.prefetch(later)
            b.prefetch(later)
        return [k.dpas(a.load(at), b.load(at), total)]

    def ahead(at: str, total: Value, left: Value, right: Value) -> list[Value]:
        later = k.plus(at, step)
        return [k.dpas(left, right, total), a.load(later), b.load(later)]

    if style == "ahead":
        return k.sweep(depth, [start, a.load(0), b.load(0)], ahead)[0]
    if style == "unrolled":
        return trip(step, *trip(0, start))[0]
    return k.sweep(depth, [start], trip)[0]


def fused_gemm(k: Writer) -> None:
    m, n, step = product_sizes(k)
    rows, columns = k.corner(m, n)
    if k.chance(0.2):
        target = matrix(k, k.pick("f32", "f32", "f16"), rows, columns)
        target.store(_accumulate(k, rows, columns, step, target.load_f32()))
        return
    tile = _accumulate(k, rows, columns, step, k.splat(0, (m, n), "f32"))
    _epilogue(k, tile, rows, columns, k.rng.randint(0, 3))


def gemm_statistics(k: Writer) -> None:
    """A product whose rows or columns are normalised, or summed into a second output."""
    m, n, step = product_sizes(k)
    rows, columns = k.owned(m), whole(n)
    tile = _accumulate(k, rows, columns, step, k.splat(0, (m, n), "f32"))
    kind = k.pick("softmax", "rms", "row_sums", "column_sums")
    if kind == "softmax":
        tile = k.exp(k.sub(tile, k.folded_back(k.maximum, tile, 1)))
        tile = k.div(tile, k.folded_back("add", tile, 1))
    elif kind == "rms":
        mean = k.mul(k.fold("add", k.mul(tile, tile), 1), 1 / n)
        tile = k.mul(tile, k.by_row(k.apply("math.rsqrt", k.add(mean, 1e-3)), tile))
    elif kind == "row_sums":
        write_line(k, k.fold("add", k.mul(tile, tile), 1), rows)
    else:
        write_line(k, k.fold("add", tile, 0), k.owned(n))
    _epilogue(k, tile, rows, columns, k.pick(0, 0, 1))


def swiglu(k: Writer) -> None:
    m, n, step = product_sizes(k, (16, 32))
    (rows, columns), element, depth = k.corner(m, n), k.pick(*HALVES), k.swept(step)
    prefetch = k.chance(0.3)
    x = Factor(k, element, rows, depth, True, prefetch)
    weights = [Factor(k, element, columns, depth, False, prefetch) for _ in range(2)]

    def trip(at: str, *totals: Value) -> list[Value]:
        if prefetch:
            for factor in (x, *weights):
                factor.prefetch(k.plus(at, step))
        left = x.load(at)
        return [k.dpas(left, w.load(at), total) for w, total in zip(weights, totals, strict=True)]

    gate, up = k.sweep(depth, [k.splat(0, (m, n), "f32") for _ in weights], trip)
    tile = k.mul(k.activation(gate, k.pick("silu", "silu", "gelu", "relu")), up)
    _epilogue(k, tile, rows, columns, k.pick(0, 0, 1))


def mlp(k: Writer) -> None:
    """One product's result is the next one's left operand, perhaps added to a third (LoRA)."""
    m, hidden, n = k.team * k.pick(8, 8, 16), k.pick(16, 32), k.pick(16, 32)
    rows, element, depth = k.owned(m), k.pick(*HALVES), whole(k.pick(16, 32))
    x, units = matrix(k, element, rows, depth).load(), k.swept(hidden)
    up, down = matrix(k, element, depth, units), Factor(k, element, whole(n), units, False)

    def trip(at: Index, total: Value) -> list[Value]:
        inner = k.activation(k.mul(k.dpas(x, up.load(0, at)), 0.5))
        return [k.dpas(k.cast(inner, element), down.load(at), total)]

    if k.chance(0.3):
        start = k.dpas(x, Factor(k, element, whole(n), depth, False).load(0))
    else:
        start = k.splat(0, (m, n), "f32")
    [tile] = k.sweep(units, [start], trip) if k.chance(0.6) else trip(0, start)
    _epilogue(k, tile, rows, whole(n), k.pick(0, 1))


def _widened_product(k: Writer, left: str, right: str, half: str) -> None:
    m, n, _ = k.tile((8, 16, 16, 32), (16, 32, 32))
    (rows, columns), depth = k.corner(m, n), k.swept(32)
    a, b = Factor(k, left, rows, depth, True), Factor(k, right, columns, depth, False)
    scaling = k.pick("tensor", "channels", "blocks", "weights")
    scales = None
    if scaling in ("blocks", "weights"):
        scales = matrix(k, half, Span(0, 1, depth.extent // 32), columns)

    def trip(at: str, total: Value) -> list[Value]:
        x, w = k.cast(a.load(at), half), k.cast(b.load(at), half)
        if right == "i8":
            w = k.mul(w, 1 / 128)
        if not scales:
            return [k.dpas(x, w, total)]
        scale = scales.load(k.arith("divui", at, 32), 0)
        if scaling == "weights":
            return [k.dpas(x, k.mul(w, scale), total)]
        return [k.add(total, k.mul(k.dpas(x, w), k.cast(scale, "f32")))]

    [tile] = k.sweep(depth, [k.splat(0, (m, n), "f32")], trip)
    if scaling == "tensor":
        tile = k.mul(tile, k.parameter("f32"))
    elif scaling == "channels":
        tile = k.mul(tile, k.by_row(read_line(k, "f32", rows), tile))
        tile = k.mul(tile, read_per_column(k, "f32", columns, tile))
    _epilogue(k, tile, rows, columns, k.pick(0, 0, 1))


def fp8_gemm(k: Writer) -> None:
    fp8, half = k.pick("f8E5M2", "f8E4M3FN"), k.pick("f16", "f16", "bf16")
    _widened_product(k, k.pick(fp8, fp8, half), fp8, half)


def int8_weights(k: Writer) -> None:
    half = k.pick(*HALVES)
    _widened_product(k, half, "i8", half)


def gemv(k: Writer) -> None:
    """W x or x W, reduced in each trip or once at the end."""
    m, n, _ = k.tile(most=512)
    axis, element = k.pick(1, 1, 0), k.pick("f16", "bf16", "f32")
    outputs, depth = k.owned((m, n)[1 - axis]), k.swept((m, n)[axis])
    weights = matrix(k, element, *((outputs, depth) if axis else (depth, outputs)))
    late = k.chance(0.5)

    def trip(at: str, total: Value) -> list[Value]:
        w = weights.load_f32(0, at) if axis else weights.load_f32(at, 0)
        x = k.cast(read_line(k, element, depth._replace(start=at)), "f32")
        x = k.expand(x, (m, n), axis)
        return [k.fma(w, x, total) if late else k.fold("add", k.mul(w, x), axis, into=total)]

    [y] = k.sweep(depth, [k.splat(0, (m, n) if late else (outputs.size,), "f32")], trip)
    if late:
        y = k.fold("add", y, axis)
    if k.chance(0.4):
        y = k.activation(k.add(y, read_line(k, "f32", outputs)))
    write_line(k, k.cast(y, k.pick("f32", element)), outputs)


def _product(k: Writer, left: Callable[[str], Value], w: Blocks, m: int, stop: Index) -> Value:
    step, n = w.shape
    zero = k.splat(0, (m, n), "f32")
    return k.loop(stop, step, [zero], lambda at, c: [k.dpas(left(at), w.load(at, 0), c)])[0]


def routed_gemm(k: Writer) -> None:
    """Each tile of tokens looks up its expert, and perhaps its tokens and how much of K to use."""
    m, n, step = product_sizes(k, (16, 32))
    (rows, columns), element, depth = k.corner(m, n), k.pick(*HALVES), k.swept(step)
    expert = Span(read_index(k, k.owned(1), 3), 1, 3)
    weights = matrix(k, element, depth, columns, plane=expert)
    stop: Index = depth.extent
    if k.chance(0.5):
        stop = k.times(k.arith("addi", read_index(k, k.workgroup(), depth.extent // step), 1), step)
    if k.chance(0.35):
        tokens, source = (
            k.bounded(read_line(k, "i32", rows), 40),
            flat(k, element, 40, depth.extent),
        )

        def gathered(at: str) -> Value:
            offsets = grid_offsets(k, [tokens, k.positions(depth, at)], [depth.extent, 1])
            return gather(k, source, element, offsets, None)

        tile = _product(k, gathered, weights, m, stop)
    else:
        tile = _product(k, Factor(k, element, rows, depth, True).load, weights, m, stop)
    if k.chance(0.5):
        tile = k.mul(tile, k.by_row(read_line(k, "f32", rows), tile))
    write(k, tile, rows, columns, k.pick("f32", element))


def grouped_gemm(k: Writer) -> None:
    """Each expert reads the start and count of its tokens, and loops over their tiles."""
    k.level = "workgroup"
    m, n, _ = k.tile((8, 8, 16), (16, 32), by_rows=0)
    element, step, expert = k.pick(*HALVES), k.pick(16, 32), k.owned(1)
    depth = 2 * step
    first, count = read_index(k, expert, 32), k.arith("addi", read_index(k, expert, m), m // 2 + 1)
    if 32 + 2 * m <= DYNAMIC_EXTENT and k.chance(0.6):
        tokens = k.argument((DYNAMIC, DYNAMIC), element)
        view = subview(k, tokens, (first, 0), (count, dimension(k, tokens, 1)), "?")
    else:
        tokens = k.argument((32 + 2 * m, depth), element)
        view = subview(k, tokens, (first, 0), (count, depth), depth)
    x = Blocks(k, typed(view), element, (m, step), (0, 0))
    weights = matrix(k, element, Span(0, step, depth), whole(n), plane=expert)
    target = matrix(k, k.pick("f32", element), Span(0, m, 2 * m), whole(n), plane=expert)

    def trip(row: str) -> None:
        target.store(_product(k, lambda at: x.load(row, at), weights, m, depth), row, 0)

    k.loop(count, m, [], trip)

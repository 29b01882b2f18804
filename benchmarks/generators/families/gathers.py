"""Embeddings, and gathers and scatters of up to four dimensions. No two stores share a target."""

from math import prod

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import Span, whole
from benchmarks.generators.builder import Value, join
from benchmarks.generators.families.rows import FLOATS
from benchmarks.generators.memory import (
    flat,
    gather,
    grid_offsets,
    matrix,
    read,
    read_index,
    read_line,
    scatter,
    write,
)

ELEMENTS = ("f32", "f32", "f16", "bf16", "i32", "i16", "i8")
# A gather sends a message for every 16 elements, so shares are kept smaller than for blocks.
_MOST = 256


def embedding(k: Writer) -> None:
    """Rows of a table, gathered all at once."""
    m, n, _ = k.tile(most=_MOST)
    (rows, columns), element, words = k.corner(m, n), k.pick(*FLOATS), k.pick(32, 50, 64)
    ids = k.bounded(read_line(k, "i32", rows), words)
    offsets = grid_offsets(k, [ids, k.positions(columns)], [columns.extent, 1])
    mask = k.by_row(k.test("ne", ids, 0), offsets) if k.chance(0.35) else None
    x = gather(k, flat(k, element, words, columns.extent), element, offsets, mask)
    if mask:
        x = k.where(mask, x, 0)
    if k.chance(0.5):
        x = k.add(k.mul(k.cast(x, "f32"), 4), read(k, element, rows, columns))
    write(k, x, rows, columns, element)


def embedding_rows(k: Writer) -> None:
    """A loop loads one row or page of a table at a time, and copies it or adds it to a bag."""
    height, trips, element = k.pick(1, 1, 1, 4, 8), k.pick(2, 3), k.pick(*FLOATS)
    columns = whole(k.team * k.pick(16, 32, 48, 64))
    tokens, table = k.owned(trips), matrix(k, element, Span(0, height, 24 * height), columns)

    def lookup(trip: str) -> Value:
        word = read_index(k, tokens._replace(start=k.plus(tokens.start, trip)), 24)
        return table.load(k.times(word, height), 0)

    if k.chance(0.35):
        zero = k.splat(0, table.shape, "f32")
        [bag] = k.loop(trips, 1, [zero], lambda i, s: [k.add(s, k.cast(lookup(i), "f32"))])
        write(k, bag, k.owned(height), columns)
        return
    target = matrix(k, element, Span(0, height, tokens.extent * height), columns)

    def copy(trip: str) -> None:
        row = k.times(k.arith("addi", tokens.start, trip), height)
        target.store(k.mul(lookup(trip), 32), row, 0)

    k.loop(trips, 1, [], copy)


def scatter_rows(k: Writer) -> None:
    """Each row of a tile goes to one of its token's slots, as into a cache of keys."""
    m, n, _ = k.tile(most=_MOST)
    (rows, columns), element = k.corner(m, n), k.pick(*ELEMENTS[:-1])
    x = matrix(k, element, rows, columns).load()
    slot = k.bounded(read_line(k, "i32", rows), 4)
    lines = k.add(k.mul(k.positions(rows), 4), slot)
    offsets = grid_offsets(k, [lines, k.positions(columns)], [columns.extent, 1])
    target = flat(k, element, 4 * rows.extent, columns.extent)
    mask = k.by_row(k.test("ne", slot, 3), x) if k.chance(0.5) else None
    if k.chance(0.3):
        x = k.add(x, gather(k, target, element, offsets, mask))
    scatter(k, x, target, offsets, mask)


def _mask(k: Writer, positions: list[Value], shape: tuple[int, ...]) -> Value | None:
    """The tail of the last dimension is left out, and perhaps that of the one before."""
    bounds = [*shape[:-1], shape[-1] - k.rng.randint(1, 7)]
    last = len(shape) - 1
    match k.pick("none", "none", "compare", "compare", "both", "create", "constant"):
        case "create":
            return k.value(f"vector.create_mask {join(map(k.index, bounds))} :", shape, "i1")
        case "constant":
            return k.value(f"vector.constant_mask {bounds} :", shape, "i1")
        case "both" if last > 0:
            across = k.test("slt", k.expand(positions[-1], shape, last), bounds[-1])
            down = k.test("ne", positions[-2], 1)
            return k.binary("andi", across, k.expand(down, shape, last - 1))
        case "compare" | "both":
            return k.expand(k.test("ult", k.step(shape[-1]), bounds[-1]), shape, last)
    return None


def _strides(extents: list[int]) -> list[int]:
    return [prod(extents[d + 1 :]) for d in range(len(extents))]


def gather_nd(k: Writer) -> None:
    """What front ends make of a tile that is no block: strided, transposed or broadcast reads."""
    m, n, _ = k.tile((1, 2, 4, 8), (16, 16, 32, 48, 64), most=_MOST)
    outer = k.rng.choice([d for d in range(1, 9) if m % d == 0])
    shape = k.pick((m, n), (m, n), (outer, m // outer, n), (1, m, n), (outer, 1, m // outer, n))
    spans = [k.owned(shape[0]), *map(whole, shape[1:])]
    positions, extents = [k.positions(span) for span in spans], [span.extent for span in spans]
    element, mask = k.pick(*ELEMENTS), _mask(k, positions, shape)
    dense = None

    def source() -> Value:
        strides = _strides(extents)
        style = k.pick("dense", "dense", "padded", "strided", "transposed")
        if style == "padded":
            strides = _strides([*extents[:-1], n + 3])
        elif style == "strided":
            strides = [2 * stride for stride in strides]
        elif style == "transposed":
            strides = _strides(extents[::-1])[::-1]
        offsets = dense if style == "dense" and dense else grid_offsets(k, positions, strides)
        size = max(extent * stride for extent, stride in zip(extents, strides, strict=True))
        return gather(k, flat(k, element, size), element, offsets, mask)

    if "f" in element and k.chance(0.35):
        x = k.cast(source(), "f32")
        total = k.fold("add", k.where(mask, x, 0) if mask else x, len(shape) - 1)
        offsets = grid_offsets(k, positions[:-1], _strides(extents[:-1]))
        scatter(k, total, flat(k, "f32", *extents[:-1]), offsets, None)
        return
    dense = grid_offsets(k, positions, _strides(extents))
    x = source()
    x = k.add(x, source()) if k.chance(0.6) else k.mul(x, x)
    scatter(k, x, flat(k, element, *extents), dense, mask)


def gather_1d(k: Writer) -> None:
    n, element = k.team * k.pick(16, 16, 32, 48, 64, 128), k.pick(*ELEMENTS)
    span = k.owned(n)
    steps = k.positions(span)
    mask, stride = _mask(k, [steps], (n,)), k.pick(2, 3, 4)
    match k.pick("strided", "reversed", "indirect"):
        case "strided":
            offsets = k.mul(steps, stride)
        case "reversed":
            offsets = k.sub(k.like(steps, span.extent - 1), steps)
        case _:
            offsets = k.bounded(read_line(k, "i32", span), span.extent)
    x = gather(k, flat(k, element, span.extent * stride), element, offsets, mask)
    if k.chance(0.7):
        scatter(k, k.mul(x, x), flat(k, element, span.extent), steps, mask)
        return
    pairs, even = flat(k, element, 2 * span.extent), k.mul(steps, 2)
    scatter(k, x, pairs, even, mask)
    scatter(k, k.add(x, x), pairs, k.add(even, 1), mask)


def take_along_rows(k: Writer) -> None:
    """A tile of indices, loaded as a block, picks from each row of a table."""
    m, n, _ = k.tile(most=_MOST)
    rows, width, element = k.owned(m), k.pick(20, 32, 64), k.pick(*FLOATS)
    picks = k.bounded(matrix(k, "i32", rows, whole(n)).load(), width)
    offsets = k.add(k.by_row(k.mul(k.positions(rows), width), picks), picks)
    x = gather(k, flat(k, element, rows.extent, width), element, offsets, None)
    write(k, x, rows, whole(n))

"""Work on tiles without a reduction: elementwise ops, RoPE, transposes and shared constants."""

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import COLUMNS, Span, Tile, whole
from benchmarks.generators.builder import BITS, Value
from benchmarks.generators.families.gathers import ELEMENTS
from benchmarks.generators.families.rows import FLOATS
from benchmarks.generators.memory import (
    matrix,
    read,
    read_line,
    read_per_column,
    write,
    write_line,
)


def _tile_of(k: Writer, *elements: str) -> Tile:
    """Bytes come 32 to a row of a block."""
    narrow = any(BITS[element] == 8 for element in elements)
    return k.tile(columns=(32, 32, 64, 96, 128) if narrow else COLUMNS)


def elementwise(k: Writer) -> None:
    element = k.pick(*ELEMENTS)
    m, n, _ = _tile_of(k, element)
    rows, columns = k.corner(m, n)
    source = matrix(k, element, rows, columns)
    x = source.load()
    ops = ("addf", "subf", "mulf", "maximumf") if "f" in element else ("addi", "xori", "maxsi")
    for _ in range(k.rng.randint(1, 3)):
        match k.pick("tile", "tile", "column", "row", "table" if n <= 128 else "tile"):
            case "tile":
                other = matrix(k, element, rows, columns).load()
            case "column":
                other = read_per_column(k, element, columns, x)
            case "row":
                other = k.by_row(read_line(k, element, rows), x)
            case _:
                other = k.by_column(k.table(n, element), x)
        x = k.binary(k.pick(*ops), x, other)
    target = source if k.chance(0.3) else matrix(k, element, rows, columns)
    target.store(x)


def convert(k: Writer) -> None:
    """Between types of 8, 16 and 32 bits."""
    source, target = k.pick(
        *(("f32", "f16"), ("f32", "bf16"), ("f16", "f32"), ("bf16", "f32"), ("i8", "i32")),
        *(("i8", "i16"), ("i32", "i8"), ("i16", "i8"), ("i16", "i32"), ("i8", "f32")),
        *(("i8", "f16"), ("f8E5M2", "f16"), ("f8E4M3FN", "bf16"), ("f8E4M3FN", "f32")),
    )
    m, n, _ = _tile_of(k, source, target)
    rows, columns = k.corner(m, n)
    x = k.cast(matrix(k, source, rows, columns).load(), target)
    if "f" in target and k.chance(0.5):
        x = k.mul(x, read_per_column(k, target, columns, x))
    write(k, x, rows, columns)


def one_dimensional(k: Writer) -> None:
    """y = a x + y on flat buffers, once or in a loop."""
    element = k.pick(*ELEMENTS)
    n = k.team * k.pick(32, 64, 96, 128, 256, 16 if BITS[element] > 8 else 32)
    trips = k.pick(1, 1, 2, 3)
    span = k.owned(n * trips)

    def trip(at: int | str) -> None:
        part = Span(k.plus(span.start, at), n, span.extent)
        x, y = read_line(k, element, part), read_line(k, element, part)
        write_line(k, k.add(k.mul(x, 3), y), part)

    if trips == 1:
        trip(0)
    else:
        k.loop(n * trips, n, [], trip)


def _angles(k: Writer, rows: Span, half: int) -> list[Value]:
    """Cosines and sines: from tables, or from each token's position."""
    if k.chance(0.75):
        element = k.pick("f32", "f32", "f16")
        return [read(k, element, rows, whole(half)) for _ in range(2)]
    shape = rows.size, half
    tokens = k.expand(k.mul(k.to_float(k.positions(rows)), 1 / 64), shape, 0)
    angles = k.mul(tokens, k.expand(read_line(k, "f32", whole(half)), shape, 1))
    return [k.apply(op, angles) for op in ("math.cos", "math.sin")]


def _rotated(k: Writer, a: Value, b: Value, cos: Value, sin: Value) -> tuple[Value, Value]:
    return k.sub(k.mul(a, cos), k.mul(b, sin)), k.fma(a, sin, k.mul(b, cos))


def rope_halves(k: Writer) -> None:
    """The halves of one head, or of each head in a loop, mostly in place."""
    m, half, _ = k.tile(columns=(16, 32, 48, 64), by_rows=0.6, most=512)
    rows, heads, element = k.owned(m), k.pick(1, 1, 2, 3), k.pick("f16", "bf16", "f32")
    columns, angles = Span(0, half, 2 * half * heads), _angles(k, rows, half)
    source = matrix(k, element, rows, columns)
    target = source if k.chance(0.6) else matrix(k, element, rows, columns)

    def rotate(at: int | str) -> None:
        starts = at, k.plus(at, half)
        low, high = (source.load_f32(0, start) for start in starts)
        for y, start in zip(_rotated(k, low, high, *angles), starts, strict=True):
            target.store(y, 0, start)

    if heads == 1:
        rotate(0)
    else:
        k.loop(columns.extent, 2 * half, [], rotate)


def rope_pairs(k: Writer) -> None:
    m, half, _ = k.tile(columns=(16, 32), by_rows=0.6, most=256)
    rows, columns, element = k.owned(m), whole(2 * half), k.pick("f16", "bf16", "f32")
    x = read(k, element, rows, columns)
    even, odd = (Value(f"{x}_{part}", (m, half), "f32") for part in ("even", "odd"))
    k.line(f"{even}, {odd} = vector.deinterleave {x} : {x.type} -> {even.type}")
    a, b = _rotated(k, even, odd, *_angles(k, rows, half))
    y = k.value(f"vector.interleave {a}, {b} : {a.type} ->", x.shape, "f32")
    write(k, y, rows, columns, element)


def transpose(k: Writer) -> None:
    m, n, _ = k.tile((16, 16, 32, 48), (16, 16, 32, 48))
    (rows, columns), element = k.corner(m, n), k.pick("f32", "f32", "f16", "bf16", "i32", "i16")
    x = matrix(k, element, rows, columns).load()
    if k.chance(0.4):
        x = k.mul(x, matrix(k, element, rows, columns).load())
    if k.chance(0.25):
        write(k, x, rows, columns)
    if "f" in element and k.chance(0.3):
        x = k.cast(x, "f32")
    y = k.transpose(x)
    if m == n and k.chance(0.5):
        y = k.add(y, x)
    elif k.chance(0.4):
        y = k.add(y, matrix(k, y.element, columns, rows).load())
    write(k, y, columns, rows, element)


def equal_constants(k: Writer) -> None:
    """Equal constants start a sum, a sum of transposes and a product, each with its own needs."""
    m, n, _ = k.tile((16, 16, 32), (16, 32), most=512)
    rows, columns = k.corner(m, n)
    kinds = k.rng.sample(("plain", "turned", "product", "rows"), k.pick(2, 2, 3))

    def term(kind: str, trip: str, total: Value) -> Value:
        if kind == "product":
            depth = Span(k.times(trip, 16), 16, 32)
            a, b = matrix(k, "f16", rows, depth), matrix(k, "f16", depth, columns)
            return k.dpas(a.load(), b.load(), total)
        if kind == "turned":
            return k.add(total, k.transpose(read(k, "f32", Span(k.times(trip, n), n, 2 * n), rows)))
        x = read(k, k.pick(*FLOATS), rows, Span(k.times(trip, n), n, 2 * n))
        return k.add(total, k.folded_back(k.maximum, x, 1) if kind == "rows" else x)

    def body(trip: str, *totals: Value) -> list[Value]:
        return [term(kind, trip, total) for kind, total in zip(kinds, totals, strict=True)]

    start = k.pick(0, 0, 1)
    for total in k.loop(2, 1, [k.splat(start, (m, n), "f32") for _ in kinds], body):
        write(k, k.binary("maximumf", total, start) if k.chance(0.3) else total, rows, columns)


def shared_step(k: Writer) -> None:
    """One `vector.step` numbers the rows and the columns of a square tile, and perhaps a line."""
    k.at_most(16)
    n = k.rng.choice([n for n in (16, 32, 48, 64, 96) if n * n <= 768 * k.team])
    rows, columns = k.owned(n), whole(n)
    x, steps = read(k, k.pick(*FLOATS), rows, columns), k.step(n)
    down, across = k.by_row(steps, x), k.by_column(steps, x)
    match k.pick("triangle", "diagonal", "distance"):
        case "triangle":
            x = k.where(k.test(k.pick("sge", "ule"), down, across), x, 0)
        case "diagonal":
            x = k.select(k.test("eq", down, across), k.add(x, 1), x)
        case _:
            x = k.add(x, k.mul(k.to_float(k.sub(down, across)), 1 / n))
    write(k, x, rows, columns)
    if k.chance(0.5):
        sums = k.fold("add", x, k.pick(0, 1))
        target = k.argument((rows.extent,), "f32")
        k.scatter(sums, target, k.add(steps, rows.start), k.everywhere((n,)))

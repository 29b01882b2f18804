"""Reductions of rows, columns, groups and whole tiles."""

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import Span, whole
from benchmarks.generators.builder import Value
from benchmarks.generators.families.rows import FLOATS
from benchmarks.generators.memory import (
    flat,
    grid_offsets,
    matrix,
    read,
    read_line,
    scatter,
    write,
    write_line,
    write_scalar,
)


def _kind_and_type(k: Writer) -> tuple[str, str, str]:
    """The kind, the type in memory and the type that is reduced. Sums of floats are in f32."""
    if k.chance(0.2):
        return k.pick("add", "maxsi", "minsi"), k.pick("i32", "i32", "i16", "i8"), "i32"
    kind, stored = k.pick("add", "add", "add", k.maximum, "minimumf"), k.pick(*FLOATS)
    return kind, stored, "f32" if kind == "add" else k.pick("f32", stored)


def _reduced(k: Writer, *axes: int) -> tuple[Value, Span, Span]:
    """One tile reduced, or several by a loop."""
    kind, stored, element = _kind_and_type(k)
    m, n, _ = k.tile(columns=(32, 64, 96)) if stored == "i8" else k.tile()
    rows, columns = k.owned(m), k.swept(n) if k.chance(0.35) else whole(n)
    source = matrix(k, stored, rows, columns)
    squares = element == "f32" and (len(axes) == 2 or k.chance(0.3))

    def term(at: int | str) -> Value:
        x = k.cast(source.load(0, at), element)
        return k.mul(x, x) if squares and kind == "add" else x

    if columns.extent == n:
        return k.fold(kind, term(0), *axes), rows, columns
    start = k.neutral(kind, tuple(s for d, s in enumerate((m, n)) if d not in axes), element)
    [total] = k.sweep(columns, [start], lambda at, t: [k.fold(kind, term(at), *axes, into=t)])
    return total, rows, columns


def row_reduction(k: Writer) -> None:
    total, rows, _ = _reduced(k, 1)
    if "f" in total.element and k.chance(0.3):
        total = k.add(total, read_line(k, total.element, rows))
    write_line(k, total, rows)


def column_reduction(k: Writer) -> None:
    total, _, columns = _reduced(k, 0)
    if k.chance(0.3):
        write(k, k.reshape(total, (1, columns.size)), k.owned(1), whole(columns.size))
    else:
        write_line(k, total, k.owned(columns.size))


def scalar_reduction(k: Writer) -> None:
    """A whole tile to one number, which is stored or scales the tile."""
    if k.chance(0.4):
        write_scalar(k, _reduced(k, 0, 1)[0])
        return
    m, n, _ = k.tile(most=512)
    rows, columns, kind = k.owned(m), whole(n), k.pick("add", k.maximum)
    x = read(k, k.pick(*FLOATS), rows, columns)
    sizes = k.apply("math.absf", x)
    if k.chance(0.5):
        total = k.fold(kind, sizes, 0, 1)
    else:
        total = k.fold(kind, k.fold(kind, sizes, k.pick(0, 1)), 0)
    if k.chance(0.6):
        mean = k.mul(total, 1 / (m * n)) if kind == "add" else total
        write(k, k.div(x, mean), rows, columns)
    else:
        write_scalar(k, total)


def both_ways(k: Writer) -> None:
    """Statistics of the rows and of the columns of one tile, as in Sinkhorn's scaling."""
    m, n, _ = k.tile((2, 4, 8, 12, 16), most=512)
    rows, columns = k.owned(m), whole(n)
    x = k.exp(read(k, k.pick(*FLOATS), rows, columns))

    def balanced(x: Value) -> Value:
        for axis in k.pick((0, 1), (1, 0)):
            x = k.div(x, k.folded_back(k.pick("add", "add", k.maximum), x, axis))
        return x

    style = k.pick("once", "loop", "stored")
    if style == "once":
        write(k, balanced(x), rows, columns)
    elif style == "loop":
        write(k, k.loop(2, 1, [x], lambda _, y: [balanced(y)])[0], rows, columns)
    else:
        write_line(k, k.fold("add", x, 1), rows)
        write_line(k, k.fold(k.pick("add", k.maximum), x, 0), k.owned(n))


def grouped_statistics(k: Writer) -> None:
    """Rows are cut into groups, or gathered into groups, by a cast to three dimensions."""
    along_rows = k.chance(0.75)
    if along_rows:
        size = k.pick(16, 16, 32, 32, 64)
        m, n, _ = k.tile((1, 2, 4, 8), [size * count for count in (1, 2, 3, 4, 6)], by_rows=0.6)
        shape, axis = (m, n // size, size), 2
    else:
        size = k.pick(2, 4, 8)
        m, n, _ = k.tile((8, 16), (16, 32, 64))
        shape, axis = (m // size, size, n), 1
    rows, columns, element = k.owned(m), whole(n), k.pick(*FLOATS)
    groups = k.reshape(read(k, element, rows, columns), shape)
    kept = [d for d in range(3) if d != axis]
    if k.chance(0.5):
        scale = k.add(k.fold(k.maximum, k.apply("math.absf", groups), axis), 0.125)
    else:
        mean = k.mul(k.fold("add", k.mul(groups, groups), axis), 1 / size)
        scale = k.apply("math.sqrt", k.add(mean, 1e-2))
    outputs = k.pick(("tile",), ("tile",), ("tile", "scales"), ("scales",))
    if "tile" in outputs:
        scaled = k.div(groups, k.expand(scale, shape, *kept))
        write(k, k.reshape(scaled, (m, n)), rows, columns, element)
    if "scales" not in outputs:
        return
    down, count = k.owned(scale.shape[0]), scale.shape[1]
    if count % 16 == 0:
        write(k, scale, down, whole(count))
    else:
        offsets = grid_offsets(k, [k.positions(down), k.step(count)], [count, 1])
        scatter(k, scale, flat(k, "f32", down.extent, count), offsets, None)

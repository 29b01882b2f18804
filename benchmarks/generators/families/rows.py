"""Statistics of rows: softmax, norms, cross-entropy and quantisation."""

from collections.abc import Callable

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import Span, whole
from benchmarks.generators.builder import Index, Value
from benchmarks.generators.families.attention import online_step
from benchmarks.generators.memory import (
    flat,
    gather,
    matrix,
    read,
    read_line,
    read_per_column,
    write,
    write_line,
)

FLOATS = ("f32", "f32", "f16", "bf16")


def _rows(k: Writer, looped: bool) -> tuple[Span, Span]:
    m, n, _ = k.tile(by_rows=0.55)
    return k.owned(m), k.swept(n) if looped else whole(n)


def softmax(k: Writer) -> None:
    m, n, _ = k.tile(by_rows=0.55)
    rows, columns, element = k.owned(m), whole(n), k.pick(*FLOATS)
    axis = 0 if m > 1 and k.chance(0.25) else 1
    source = matrix(k, element, rows, columns)
    x = source.load_f32()
    if k.chance(0.3):
        x = k.mul(x, k.parameter("f32"))
    if axis == 1 and k.chance(0.25):
        x = k.where(k.by_column(k.test("ult", k.step(n), n - 5), x), x, -1e30)
        logarithm = False
    else:
        logarithm = k.chance(0.25)
    if k.chance(0.85):
        x = k.sub(x, k.folded_back(k.maximum, x, axis))
    powers = k.exp(x)
    total = k.fold("add", powers, axis)
    if logarithm:
        y = k.sub(x, k.expand(k.apply("math.log", total), x.shape, 1 - axis))
    else:
        y = k.div(powers, k.expand(total, x.shape, 1 - axis))
    target = source if k.chance(0.2) else matrix(k, element, rows, columns)
    target.store(y)


def online_softmax(k: Writer) -> None:
    """One pass carries maxima and sums, and a second divides."""
    rows, columns = _rows(k, looped=True)
    source = matrix(k, k.pick(*FLOATS), rows, columns)
    starts = [k.neutral(kind, (rows.size,)) for kind in ("max", "add")]

    def first(at: str, peak: Value, total: Value) -> tuple[Value, ...]:
        return online_step(k, source.load_f32(0, at), peak, total)[:2]

    peak, total = k.sweep(columns, starts, first)
    target = source if k.chance(0.2) else matrix(k, source.element, rows, columns)

    def second(at: str) -> None:
        x = source.load_f32(0, at)
        target.store(k.div(k.exp(k.sub(x, k.by_row(peak, x))), k.by_row(total, x)), 0, at)

    k.sweep(columns, [], second)


def softmax_backward(k: Writer) -> None:
    rows, columns = _rows(k, looped=False)
    y, dy = (read(k, k.pick(*FLOATS), rows, columns) for _ in range(2))
    dx = k.mul(y, k.sub(dy, k.folded_back("add", k.mul(y, dy), 1)))
    write(k, dx, rows, columns, k.pick(*FLOATS))
    if k.chance(0.4):
        write_line(k, k.fold("add", dy, 0), k.owned(columns.size))


def _row_means(k: Writer, rows: Span, columns: Span, term: Callable[[Index], Value]) -> Value:
    """A loop carries either the sums of rows, or a whole tile that is reduced afterwards."""
    if columns.size == columns.extent:
        total = k.fold("add", term(0), 1)
    elif k.chance(0.5):
        start = k.neutral("add", (rows.size,))
        [total] = k.sweep(columns, [start], lambda at, s: [k.fold("add", term(at), 1, into=s)])
    else:
        start = k.neutral("add", (rows.size, columns.size))
        total = k.fold("add", k.sweep(columns, [start], lambda at, s: [k.add(s, term(at))])[0], 1)
    return k.mul(total, 1 / columns.extent) if k.chance(0.7) else k.div(total, columns.extent)


def _norm(k: Writer, centred: bool) -> None:
    looped, element = k.chance(0.4), k.pick(*FLOATS)
    rows, columns = _rows(k, looped)
    source = matrix(k, element, rows, columns)
    kept = None if looped else source.load_f32()
    if kept and k.chance(0.3):
        residual = matrix(k, element, rows, columns)
        kept = k.add(kept, residual.load_f32())
        residual.store(kept)

    def tile(at: Index) -> Value:
        return kept or source.load_f32(0, at)

    mean = _row_means(k, rows, columns, tile) if centred else None

    def deviation(at: Index) -> Value:
        x = tile(at)
        return k.sub(x, k.by_row(mean, x)) if mean else x

    def square(at: Index) -> Value:
        x = deviation(at)
        return k.mul(x, x)

    variance = k.add(_row_means(k, rows, columns, square), 1e-5)
    divides = k.chance(0.25)
    scale = k.apply("math.sqrt" if divides else "math.rsqrt", variance)
    if k.chance(0.2):
        write_line(k, scale, rows)
    target = source if k.chance(0.15) else matrix(k, element, rows, columns)

    def finish(at: Index) -> None:
        x, part = deviation(at), columns._replace(start=at)
        x = (k.div if divides else k.mul)(x, k.by_row(scale, x))
        if k.chance(0.85):
            x = k.mul(x, read_per_column(k, element, part, x))
        if centred and k.chance(0.7):
            x = k.add(x, read_per_column(k, element, part, x))
        target.store(x, 0, at)

    if looped:
        k.sweep(columns, [], finish)
    else:
        finish(0)


def rms_norm(k: Writer) -> None:
    _norm(k, centred=False)


def layer_norm(k: Writer) -> None:
    _norm(k, centred=True)


def cross_entropy(k: Writer) -> None:
    """The label's logit is picked by a comparison in each trip, or by one gather."""
    rows, words = _rows(k, looped=True)
    m, element = rows.size, k.pick(*FLOATS)
    labels = k.bounded(read_line(k, "i32", rows), words.extent)
    logits, compares = matrix(k, element, rows, words), k.chance(0.7)

    def trip(at: str, peak: Value, total: Value, *picked: Value) -> list[Value]:
        x = logits.load_f32(0, at)
        carried = list(online_step(k, x, peak, total)[:2])
        if compares:
            hit = k.test("eq", k.by_column(k.positions(words, at), x), k.by_row(labels, x))
            carried.append(k.fold("add", k.where(hit, x, 0), 1, into=picked[0]))
        return carried

    kinds = ("max", "add", "add") if compares else ("max", "add")
    peak, total, *picked = k.sweep(words, [k.neutral(kind, (m,)) for kind in kinds], trip)
    if not compares:
        offsets = k.add(k.mul(k.positions(rows), words.extent), labels)
        source = flat(k, element, rows.extent, words.extent)
        picked = [k.cast(gather(k, source, element, offsets, None), "f32")]
    loss = k.sub(k.add(k.apply("math.log", total), peak), picked[0])
    if k.chance(0.3):
        loss = k.where(k.test("ne", labels, 0), loss, 0)
    write_line(k, loss, rows)


def quantise(k: Writer) -> None:
    """Bytes and a scale for each row. A maximum is exact, so every order rounds alike."""
    m, n, _ = k.tile(columns=(32, 32, 64, 96, 128), by_rows=0.55)
    rows, columns = k.owned(m), whole(n)
    x = read(k, k.pick(*FLOATS), rows, columns)
    largest = k.binary("maximumf", k.fold(k.maximum, k.apply("math.absf", x), 1), 1e-3)
    scale = k.mul(largest, 1 / 120)
    y = k.div(x, k.by_row(scale, x))
    write(k, k.convert("fptosi", y, "i8"), rows, columns)
    write_line(k, scale, rows)

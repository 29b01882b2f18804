"""Attention with an online softmax: prefill, grouped queries and decode."""

from collections.abc import Callable

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import Span, whole
from benchmarks.generators.builder import Index, Value
from benchmarks.generators.memory import matrix, read_index, read_line, write_line

# Takes the scores of a block of keys and the block's start, and returns new scores.
Adjust = Callable[[Value, Index], Value]

_HIDDEN = -1e30


def online_step(k: Writer, scores: Value, peak: Value, total: Value) -> tuple[Value, ...]:
    """The new row maxima and sums, the powers, and the decay of what was summed before."""
    new_peak = k.fold(k.maximum, scores, 1, into=peak)
    powers = k.exp(k.sub(scores, k.by_row(new_peak, scores)))
    decay = k.exp(k.sub(peak, new_peak))
    return new_peak, k.fold("add", powers, 1, into=k.mul(total, decay)), powers, decay


def _query_positions(k: Writer, rows: Span, keys: Span) -> Value:
    """Queries are the last tokens. Where rows outnumber tokens, they hold several heads."""
    if rows.extent > keys.extent:
        return k.binary("remui", k.positions(rows), keys.extent)
    return k.positions(rows, keys.extent - rows.extent)


def _adjustment(k: Writer, kind: str, rows: Span, keys: Span) -> Adjust:
    """Every row keeps at least one key."""
    shape = rows.size, keys.size
    if kind == "softcap":
        return lambda scores, _: k.mul(k.apply("math.tanh", k.mul(scores, 0.5)), 2)
    if kind == "bias":
        bias = matrix(k, k.pick("f32", "f16"), rows, keys)
        return lambda scores, at: k.add(scores, bias.load_f32(0, at))
    if kind == "padding":
        length = k.arith("addi", read_index(k, k.owned(1), keys.extent), 1)

        def padding(scores: Value, at: Index) -> Value:
            if k.chance(0.5):
                seen = k.by_column(k.test("ult", k.positions(keys, at), length), scores)
            else:
                seen = k.test("ult", k.by_column(k.positions(keys, at), scores), length)
            return k.where(seen, scores, _HIDDEN)

        return padding
    element = k.pick("index", "index", "i32")

    def numbered(positions: Value, dim: int) -> Value:
        if element != "index":
            positions = k.convert("index_cast", positions, element)
        return k.expand(positions, shape, dim)

    queries = numbered(_query_positions(k, rows, keys), 0)

    def causal(scores: Value, at: Index) -> Value:
        columns = numbered(k.positions(keys, at), 1)
        seen = k.test("sle", columns, queries)
        if kind == "window":
            near = k.test("slt", k.sub(queries, columns), k.pick(8, 20, 32))
            seen = k.binary("andi", seen, near)
        if kind == "alibi":
            distance = k.sub(columns, queries)
            slope = k.to_float(distance) if element == "index" else k.cast(distance, "f32")
            scores = k.add(scores, k.mul(slope, 1 / 32))
        return k.where(seen, scores, _HIDDEN)

    return causal


def _flash(k: Writer, m: int, block: int, head: int, mask: str, grouped: bool = False) -> None:
    element, rows, keys = k.pick("f16", "f16", "bf16"), k.owned(m), k.swept(block)
    depth = whole(head)
    width = depth if k.chance(0.8) else whole(k.pick(16, 32))
    own = shared = None
    if grouped:
        own = k.owned(1, "z")
        shared = Span(k.arith("divui", own.start, 2), 1, own.extent // 2)
    q = matrix(k, element, rows, depth, plane=own).load()
    turned, prefetch = k.chance(0.8), k.chance(0.2)
    key_spans = (keys, depth) if turned else (depth, keys)
    key_tiles = matrix(k, element, *key_spans, plane=shared)
    value_tiles = matrix(k, element, keys, width, plane=shared, overrun=prefetch)
    adjust = _adjustment(k, mask, rows, keys) if mask else None
    scales_q = k.chance(0.2)
    if scales_q:
        q = k.mul(q, 0.25)

    def trip(at: str, out: Value, peak: Value, total: Value) -> list[Value]:
        if prefetch:
            value_tiles.prefetch(k.plus(at, block), 0)
        key = k.transpose(key_tiles.load(at, 0)) if turned else key_tiles.load(0, at)
        scores = k.dpas(q, key, k.splat(0, (m, block), "f32") if k.chance(0.7) else None)
        if not scales_q:
            scores = k.mul(scores, head**-0.5)
        if adjust:
            scores = adjust(scores, at)
        peak, total, powers, decay = online_step(k, scores, peak, total)
        out = k.mul(out, k.by_row(decay, out))
        factors = k.cast(powers, element), value_tiles.load(at, 0)
        out = k.dpas(*factors, out) if k.chance(0.8) else k.add(out, k.dpas(*factors))
        return [out, peak, total]

    starts = [k.splat(0, (m, width.size), "f32"), k.neutral("max", (m,)), k.neutral("add", (m,))]
    out, peak, total = k.sweep(keys, starts, trip)
    if k.chance(0.7):
        out = k.div(out, k.by_row(total, out))
    else:
        out = k.mul(out, k.by_row(k.div(k.like(total, 1), total), out))
    matrix(k, k.pick(element, element, "f32"), rows, width, plane=own).store(out)
    if not grouped and k.chance(0.25):
        write_line(k, k.add(peak, k.apply("math.log", total)), rows)


def _prefill_sizes(k: Writer) -> tuple[int, int, int]:
    """Every subgroup needs a whole block of keys, so blocks stay small."""
    block, head = k.pick(
        (16, 16), (16, 32), (32, 16), (32, 32), (32, 32), (16, 48), (48, 16), (16, 64)
    )
    return k.team * k.pick(8, 8, 8, 16), block, head


def attention(k: Writer) -> None:
    _flash(k, *_prefill_sizes(k), k.pick("", "", "bias", "softcap", "padding"))


def causal_attention(k: Writer) -> None:
    _flash(k, *_prefill_sizes(k), k.pick("causal", "causal", "causal", "window", "alibi"))


def grouped_attention(k: Writer) -> None:
    """Two heads of queries share each head of keys and values."""
    _flash(k, *_prefill_sizes(k), k.pick("", "causal", "padding"), grouped=True)


def decode_attention(k: Writer) -> None:
    """A few queries, so that subgroups must share out the keys."""
    k.at_most(4)
    m, head = k.pick(1, 2, 4, 8, 8, 8, 16), k.pick(16 * k.team, 16 * k.team, 32, 64)
    _flash(k, m, 16 * k.team, head, k.pick("", "", "padding"), grouped=k.chance(0.25))


def single_query(k: Writer) -> None:
    """Decode without `dpas`: both products are reductions, and the softmax carries scalars."""
    block, head, _ = k.tile((4, 8, 16), (16, 32, 64), by_rows=0.7, most=512)
    element, keys, depth = k.pick("f16", "bf16", "f32"), k.swept(block), whole(head)
    key_tiles, value_tiles = (matrix(k, element, keys, depth) for _ in range(2))
    q = k.mul(k.cast(read_line(k, element, k.owned(head)), "f32"), head**-0.5)

    def trip(at: str, out: Value, peak: Value, total: Value) -> list[Value]:
        key, value = key_tiles.load_f32(at, 0), value_tiles.load_f32(at, 0)
        scores = k.fold("add", k.mul(key, k.by_column(q, key)), 1)
        new_peak = k.fold(k.maximum, scores, 0, into=peak)
        powers, decay = k.exp(k.sub(scores, new_peak)), k.exp(k.sub(peak, new_peak))
        out = k.fold("add", k.mul(value, k.by_row(powers, value)), 0, into=k.mul(out, decay))
        return [out, new_peak, k.fold("add", powers, 0, into=k.mul(total, decay))]

    starts = [k.neutral("add", (head,)), k.neutral("max", ()), k.neutral("add", ())]
    out, _, total = k.sweep(keys, starts, trip)
    write_line(k, k.div(out, total), k.owned(head))

"""What the ragged kernels compute."""

from benchmarks.generators.author import Span, whole
from benchmarks.generators.builder import Value, join, types
from benchmarks.generators.ragged.launch import Ragged
from benchmarks.generators.ragged.tensors import Tensor


def _combined(k: Ragged, spans: list[Span]) -> None:
    result = Tensor(k, spans, k.element()).read(pad=k.pick(0, 0, 0.5))
    for _ in range(k.pick(0, 1, 1, 2)):
        result = k.pick(k.add, k.mul)(result, Tensor(k, spans, k.element()).read())
    Tensor(k, spans, k.element()).write(k.activation(result) if k.chance(0.5) else result)


def elementwise(k: Ragged) -> None:
    _combined(k, [*k.planes(thick=True), *k.matrix(*k.sizes())])


def line(k: Ragged) -> None:
    _combined(k, [k.cut(k.owned(k.team * k.pick(4, 8, 16, 16, 24, 32, 48, 64, 128)))])


def bias(k: Ragged) -> None:
    spans = [*k.planes(), *k.matrix(*k.sizes())]
    result = Tensor(k, spans, k.element()).read()
    for dim in k.pick((0,), (1,), (1,), (0, 1)):
        term = Tensor(k, [spans[dim - 2]], k.element()).read()
        result = k.pick(k.add, k.mul)(result, k.expand(term, result.shape, dim))
    Tensor(k, spans, k.element()).write(result)


def transpose(k: Ragged) -> None:
    planes, element, on_read = k.planes(), k.element(), k.chance(0.5)
    rows, columns = k.matrix(*k.tile((8, 16, 16), (16, 16, 32), most=512)[:2])
    value = Tensor(k, [*planes, rows, columns], element).raw(transposed=on_read)
    Tensor(k, [*planes, columns, rows], element).write(value, transposed=not on_read)


def stencil(k: Ragged) -> None:
    """A sum of neighbours. The source has a margin, so that each tile starts inside it."""
    planes, inner = k.planes(), k.matrix(*k.sizes())
    outer = [span._replace(extent=span.extent + 2) for span in inner]
    source = Tensor(k, [*planes, *outer], k.element())
    result = source.read()
    for _ in range(k.pick(1, 2)):
        shifted = source.raw({-1: k.pick(1, 1, 2), -2: k.pick(0, 1, 2)}, loose=True)
        result = k.add(result, k.mul(k.cast(shifted, "f32"), 0.5))
    Tensor(k, [*planes, *inner], k.element()).write(result)


def in_place(k: Ragged) -> None:
    m, n = k.sizes()
    rows, columns = k.cut(k.owned(m)), k.cut(k.swept(n))
    data = Tensor(k, [*k.planes(), rows, columns], k.element())

    def update(at: str) -> None:
        data.write(k.add(k.mul(data.read({-1: at}), 0.5), 1), {-1: at})

    k.loop(columns.extent, n, [], update)


def halves(k: Ragged) -> None:
    """A gate: one half of a tile times the other."""
    m, n = k.sizes(by_rows=0.6)
    planes, rows = k.planes(), k.cut(k.owned(m))
    tile = Tensor(k, [*planes, rows, whole(2 * n)], k.element()).raw()
    left, right = (k.cast(k.slice(tile, (0, at), (m, n)), "f32") for at in (0, n))
    Tensor(k, [*planes, rows, whole(n)], k.element()).write(k.mul(k.activation(left), right))


def reduction(k: Ragged) -> None:
    sizes, axis, kind = k.sizes(by_rows=0.5), k.pick(0, 1, 1), k.pick("add", "add", "maximumf")
    kept, swept = k.cut(k.owned(sizes[1 - axis])), k.cut(k.swept(sizes[axis]))
    spans = [kept, swept] if axis else [swept, kept]
    source, pad = Tensor(k, spans, k.element(), unsized=False), 0 if kind == "add" else -4

    def step(at: str, total: Value) -> list[Value]:
        return [k.fold(kind, source.read({axis - 2: at}, pad), axis, into=total)]

    [result] = k.loop(swept.extent, swept.size, [k.neutral(kind, (kept.size,))], step)
    Tensor(k, [kept], k.element()).write(result)


def softmax(k: Ragged) -> None:
    m, n = k.sizes(by_rows=0.7)
    spans = [*k.planes(), k.cut(k.owned(m)), k.cut(whole(n))]
    x = Tensor(k, spans, k.element(), unsized=False).read(pad=-1e4)
    weights = k.exp(k.sub(x, k.folded_back(k.maximum, x, 1)))
    Tensor(k, spans, k.element()).write(k.div(weights, k.folded_back("add", weights, 1)))


def _contract(k: Ragged, formula: tuple[str, str, str], a: Value, b: Value, start: Value) -> Value:
    dims = list(dict.fromkeys(formula[2] + formula[0] + formula[1]))
    maps = join(f"affine_map<({join(dims)}) -> ({join(used)})>" for used in formula)
    loops = join('"parallel"' if d in formula[2] else '"reduction"' for d in dims)
    if k.chance(0.3):
        a, b = k.cast(a, "f32"), k.cast(b, "f32")
    trait = f"indexing_maps = [{maps}], iterator_types = [{loops}], kind = #vector.kind<add>"
    text = f"vector.contract {{{trait}}} {a}, {b}, {start} : {types([a, b])} into"
    return k.value(text, start.shape, start.element)


def gemm(k: Ragged) -> None:
    contracts = k.in_vector_dialect()
    element = "f32" if contracts and k.chance(0.15) else k.pick("f16", "f16", "bf16")
    m, n = k.tile((4, 8, 8, 16), (16, 16, 32), most=128 if element == "f32" else 256)[:2]
    planes, (rows, columns) = k.planes(), k.matrix(m, n)
    depth = k.cut(k.swept(k.pick(8, 16) if element == "f32" else k.pick(16, 32)))
    turn_a, turn_b, in_maps = k.chance(0.15), k.chance(0.35), contracts and k.chance(0.6)
    a_spans = [depth, rows] if turn_a else [rows, depth]
    b_spans = [columns, depth] if turn_b else [depth, columns]
    left = Tensor(k, [*planes, *a_spans], element, unsized=False)
    right = Tensor(k, [*k.pick(planes, []), *b_spans], element, unsized=False)

    def step(at: str, total: Value) -> list[Value]:
        a = left.raw({-2 if turn_a else -1: at}, transposed=turn_a and not in_maps)
        b = right.raw({-1 if turn_b else -2: at}, transposed=turn_b and not in_maps)
        if not contracts:
            return [k.dpas(a, b, total)]
        formula = ("km" if turn_a and in_maps else "mk", "nk" if turn_b and in_maps else "kn", "mn")
        return [_contract(k, formula, a, b, total)]

    [result] = k.loop(depth.extent, depth.size, [k.splat(0, (m, n), "f32")], step)
    if k.chance(0.4):
        result = k.add(result, k.by_column(Tensor(k, [columns], k.element()).read(), result))
    Tensor(k, [*planes, rows, columns], k.pick("f32", "f32", element)).write(result)


def gemv(k: Ragged) -> None:
    sizes, axis, element = k.sizes(by_rows=0.6), k.pick(0, 1, 1), k.element()
    kept, depth = k.cut(k.owned(sizes[1 - axis])), k.cut(k.swept(sizes[axis]))
    matrix = Tensor(k, [kept, depth] if axis else [depth, kept], element, unsized=False)
    weights, contracts = Tensor(k, [depth], element, unsized=False), k.in_vector_dialect()

    def step(at: str, total: Value) -> list[Value]:
        a, x = matrix.raw({axis - 2: at}), weights.raw({-1: at})
        if contracts:
            return [_contract(k, ("mk" if axis else "km", "k", "m"), a, x, total)]
        products = k.mul(k.cast(a, "f32"), k.expand(k.cast(x, "f32"), a.shape, axis))
        return [k.fold("add", products, axis, into=total)]

    [result] = k.loop(depth.extent, depth.size, [k.splat(0, (kept.size,), "f32")], step)
    Tensor(k, [kept], "f32").write(result)


def lookup(k: Ragged) -> None:
    """Rows of a table of odd size, chosen by numbers from memory."""
    m, n = k.sizes()
    rows, columns, count, element = k.cut(k.owned(m)), k.cut(whole(n)), k.pick(7, 37), k.element()
    chosen = k.bounded(Tensor(k, [rows], "i32", unsized=False).raw(), count)
    starts = k.expand(k.mul(chosen, columns.extent), (m, n), 0)
    offsets = k.add(starts, k.expand(k.step(n), (m, n), 1))
    mask = k.value(f"vector.create_mask {k.index(m)}, {k.index(columns.extent)} :", (m, n), "i1")
    table = k.argument((count * columns.extent,), element)
    if k.in_vector_dialect():
        other = k.splat(0.25, (m, n), element)
        text = f"vector.gather {table}[{k.index(0)}] [{offsets}], {mask}, {other} :"
        found = k.value(f"{text} {types([table, offsets, mask, other])} into", (m, n), element)
    else:
        found = k.where(mask, k.gather(table, offsets, mask), 0.25)
    Tensor(k, [rows, columns], element).write(found)

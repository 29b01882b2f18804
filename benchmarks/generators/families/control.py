"""Branches, nested loops, updates in place, and exchanges through shared local memory."""

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import Span, whole
from benchmarks.generators.builder import Value
from benchmarks.generators.families.products import HALVES, Factor, product_sizes
from benchmarks.generators.families.rows import FLOATS
from benchmarks.generators.memory import matrix, read, read_index, write, write_line
from benchmarks.generators.slm import Shared


def condition(k: Writer) -> str:
    """The same in all subgroups of a workgroup."""
    match k.pick("workgroup", "workgroup", "argument", "loaded"):
        case "workgroup":
            return k.arith(f"cmpi {k.pick('eq', 'ne')},", k.block_id("x"), 0)
        case "argument":
            return k.arith(f"cmpi {k.pick('sgt', 'sle')},", k.parameter("index").name, 0)
    return k.arith("cmpi eq,", read_index(k, k.workgroup(), 2), 0)


def branches(k: Writer) -> None:
    m, n, _ = k.tile((8, 16, 16), (16, 32, 48))
    rows, columns = k.corner(m, n)
    x = read(k, k.pick(*FLOATS), rows, columns)

    def arm() -> Value:
        match k.pick("same", "activation", "loaded", "constant", "centred", "product"):
            case "activation":
                return k.activation(x)
            case "loaded":
                return k.add(x, read(k, k.pick(*FLOATS), rows, columns))
            case "constant":
                return k.like(x, 0.5)
            case "centred":
                return k.sub(x, k.folded_back(k.maximum, x, k.pick(0, 1)))
            case "product":
                a = Factor(k, "f16", rows, whole(16), True)
                return k.dpas(a.load(0), Factor(k, "f16", columns, whole(16), False).load(0), x)
        return x

    match k.pick("result", "result", "pair", "store", "nested"):
        case "result":
            [y] = k.when(condition(k), lambda: [arm()], lambda: [arm()])
        case "pair":
            y = k.mul(*k.when(condition(k), lambda: [arm(), arm()], lambda: [x, arm()]))
        case "store":
            k.when(condition(k), lambda: write(k, arm(), rows, columns))
            y = arm()
        case _:

            def inner() -> list[Value]:
                return k.when(condition(k), lambda: [arm()], lambda: [arm()])

            [y] = k.when(condition(k), inner, lambda: [arm()])
    write(k, k.add(y, x), rows, columns, k.pick(*FLOATS))


def nested_loops(k: Writer) -> None:
    """A persistent product: the outer loop visits tiles of the output, and may carry row maxima."""
    m, n, step = product_sizes(k, (16, 32))
    rows, columns, depth = k.owned(m), Span(0, n, 2 * n), Span(0, step, 2 * step)
    element, skips = k.pick(*HALVES), k.chance(0.25)
    a, b = matrix(k, element, rows, depth), matrix(k, element, depth, columns)
    target = matrix(k, k.pick("f32", element), rows, columns)

    def outer(column: str, *peaks: Value) -> list[Value]:
        def inner(at: str, total: Value) -> list[Value]:
            def add() -> list[Value]:
                return [k.dpas(a.load(0, at), b.load(at, column), total)]

            if skips:
                return k.when(k.arith("cmpi ule,", at, column), add, lambda: [total])
            return add()

        [tile] = k.sweep(depth, [k.splat(0, (m, n), "f32")], inner)
        target.store(tile, 0, column)
        return [k.fold(k.maximum, tile, 1, into=peak) for peak in peaks]

    starts = [k.neutral("max", (m,))] if k.chance(0.4) else []
    for peak in k.sweep(columns, starts, outer):
        write_line(k, peak, rows)


def recurrence(k: Writer) -> None:
    """A state that decays and takes in a tile in each trip. The loop may carry its offset."""
    m, n, _ = k.tile(most=512)
    rows, columns = k.owned(m), k.swept(n)
    source, target = (matrix(k, k.pick(*FLOATS), rows, columns) for _ in range(2))
    first = read(k, "f32", rows, whole(n)) if k.chance(0.5) else k.splat(0, (m, n), "f32")

    def advance(at: str, state: Value, older: Value) -> Value:
        state = k.add(k.mul(k.add(state, older), 0.25), source.load_f32(0, at))
        target.store(state, 0, at)
        return state

    def counted(_: str, state: Value, at: Value) -> list[Value]:
        return [advance(at.name, state, first), k.add(at, n)]

    if k.chance(0.4):
        k.loop(columns.extent // n, 1, [first, k.splat(0, (), "index")], counted)
    else:
        k.sweep(columns, [first, first], lambda at, new, old: [advance(at, new, old), new])


def in_place(k: Writer) -> None:
    """Read in order on whole tiles these have no race, though a plan may need barriers."""
    kind = k.pick("momentum", "repeat", "shift", "read_back", "swap")
    m, n, _ = k.tile((8, 16), (16, 32)) if kind == "read_back" else k.tile(most=512)
    rows, element = k.owned(m), k.pick(*FLOATS)
    tiles = matrix(k, element, rows, Span(0, n, 2 * n))
    if kind == "momentum":
        moments = matrix(k, "f32", rows, whole(n))
        moment = k.add(k.mul(moments.load(), 0.875), read(k, element, rows, whole(n)))
        moments.store(moment)
        tiles.store(k.sub(tiles.load_f32(), k.mul(moment, 0.25)))
    elif kind == "repeat":
        k.loop(k.pick(2, 3), 1, [], lambda _: tiles.store(k.add(tiles.load(), tiles.load(0, n))))
    elif kind == "shift":
        tiles.store(k.add(tiles.load(), tiles.load(0, k.pick(2, 8, 16))))
    elif kind == "swap":
        left, right = tiles.load(), tiles.load(0, n)
        tiles.store(right)
        tiles.store(left, 0, n)
    else:
        tiles.store(k.mul(tiles.load(0, n), 2))
        if k.chance(0.5):
            k.line("gpu.barrier")
        write_line(k, k.fold("add", tiles.load_f32(0, k.pick(0, 16)), 0), k.owned(n))


def slm_exchange(k: Writer) -> None:
    """A tile passes through shared memory, and comes back whole, in halves or transposed."""
    k.at_most(16)
    m, n, _ = k.tile((8, 16), (16, 32))
    rows, element = k.owned(m), k.pick("f32", "f32", "f16", "bf16", "i32")
    shared, kind = Shared(k, (m, n), element), k.pick("whole", "halves", "turned", "loop")
    columns = k.swept(n) if kind == "loop" else whole(n)
    source = matrix(k, element, rows, columns)
    if kind == "loop":
        zero = k.splat(0, (m, n), element)
        [x] = k.sweep(
            columns, [zero], lambda at, s: [k.add(s, shared.exchange(source.load(0, at)))]
        )
        write(k, x, rows, whole(n))
        return
    shared.store(source.load())
    k.line("gpu.barrier")
    if kind == "halves":
        upper, lower = (shared.load((m // 2, n), row) for row in (0, m // 2))
        write(k, k.add(upper, lower), k.owned(m // 2), columns)
    elif kind == "turned" and m % 16 == 0:
        write(k, k.transpose(shared.load((m, n))), columns, rows)
    else:
        write(k, shared.load((m, n)), rows, columns)


def slm_gemm(k: Writer) -> None:
    """A product that stages one factor or both in shared memory."""
    k.at_most(8)
    m, n, _ = k.tile((8, 16), (16, 32))
    (rows, columns), element, depth = k.corner(m, n), k.pick(*HALVES), k.swept(k.pick(16, 32))
    a, b = matrix(k, element, rows, depth), matrix(k, element, depth, columns)
    staged = {side: Shared(k, (a, b)[side].shape, element) for side in k.pick((0,), (1,), (0, 1))}

    def trip(at: str, total: Value) -> list[Value]:
        factors = [a.load(0, at), b.load(at, 0)]
        for side, shared in staged.items():
            shared.store(factors[side])
        k.line("gpu.barrier")
        for side, shared in staged.items():
            factors[side] = shared.load(factors[side].shape)
        total = k.dpas(factors[0], factors[1], total)
        k.line("gpu.barrier")
        return [total]

    write(k, k.sweep(depth, [k.splat(0, (m, n), "f32")], trip)[0], rows, columns)

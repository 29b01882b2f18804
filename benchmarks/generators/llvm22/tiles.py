"""Kernels without a product: elementwise work, reductions, transposes, gathers and SLM."""

from benchmarks.generators.builder import Builder, Generated, Value


def _start(
    name: str, m: int, n: int, subgroups: int, element: str = "f32"
) -> tuple[Builder, Value, tuple[str, str]]:
    k = Builder(name, subgroups)
    at = k.origin("x", m), k.origin("y", n)
    return k, k.input((m, n), element, *at), at


def elementwise(
    m: int,
    n: int,
    subgroups: int,
    *,
    element: str = "f16",
    in_place: bool = False,
    two_outputs: bool = False,
) -> Generated:
    k, x, at = _start("elementwise", m, n, subgroups, element)
    suffix = "f" if "f" in element else "i"
    y_tiles = k.tiles((m, n), element)
    y = k.load(y_tiles, *at)
    total = k.apply(f"arith.add{suffix}", x, y)
    k.store(total, y_tiles if in_place else k.tiles((m, n), element), *at)
    if two_outputs:
        k.output(k.apply(f"arith.mul{suffix}", x, y), *at)
    return k.finish()


def convert(m: int, n: int, subgroups: int, source: str, target: str) -> Generated:
    k, x, at = _start("convert", m, n, subgroups, source)
    k.output(k.cast(x, target), *at)
    return k.finish()


def transpose(m: int, n: int, subgroups: int, *, add: bool = False) -> Generated:
    """An m x n result, to which a plainly loaded tile is added if `add`."""
    k, x, (column, row) = _start("transpose", n, m, subgroups)
    y = k.transpose(x)
    k.output(
        k.apply("arith.addf", y, k.input((m, n), "f32", row, column)) if add else y, row, column
    )
    return k.finish()


def branch(
    m: int,
    n: int,
    subgroups: int,
    *,
    element: str = "f32",
    results: bool = True,
    taken: bool = True,
) -> Generated:
    k, x, at = _start("branch", m, n, subgroups, element)
    if results:
        arms = (lambda: [k.apply("arith.mulf", x, x)]), (lambda: [k.apply("arith.negf", x)])
        k.output(k.branch(taken, *arms)[0], *at)
    else:
        k.branch(taken, lambda: k.output(k.apply("arith.mulf", x, x), *at))
        k.output(x, *at)
    return k.finish()


def running_sum(m: int, n: int, subgroups: int, *, loaded: bool = True) -> Generated:
    """Tiles summed by a loop, which starts from a loaded tile or from zero."""
    k = Builder("running_sum", subgroups)
    row, tiles = k.origin("x", m), k.tiles((m, n), "f32", (2, 3))
    start = k.input((m, n), "f32", row, 0) if loaded else k.splat(0, (m, n), "f32")
    [total] = k.loop(
        3 * n, n, [start], lambda at, part: [k.apply("arith.addf", part, k.load(tiles, row, at))]
    )
    k.output(total, row, 0)
    return k.finish()


def column_sum(m: int, n: int, subgroups: int, *, stored: bool = False) -> Generated:
    """Column sums, stored as a 1-D vector or subtracted from the tile."""
    k, x, at = _start("column_sum", m, n, subgroups)
    if stored:
        k.output(k.reduce("add", x, 0), at[1])
    else:
        k.output(k.apply("arith.subf", x, k.statistic("add", x, 0)), *at)
    return k.finish()


def softmax(m: int, n: int, subgroups: int, *, element: str = "f32") -> Generated:
    k, x, at = _start("softmax", m, n, subgroups, element)
    x = k.cast(x, "f32")
    powers = k.apply("math.exp", k.apply("arith.subf", x, k.statistic("maximumf", x, 1)))
    k.output(k.cast(k.apply("arith.divf", powers, k.statistic("add", powers, 1)), element), *at)
    return k.finish()


def layer_norm(
    m: int, n: int, subgroups: int, *, element: str = "f32", centred: bool = True
) -> Generated:
    """Without `centred`, this is RMS normalisation."""
    k, x, at = _start("layer_norm", m, n, subgroups, element)
    x = k.cast(x, "f32")
    share = k.like(x, 1 / n)

    def mean(tile: Value) -> Value:
        return k.apply("arith.mulf", k.statistic("add", tile, 1), share)

    x = k.apply("arith.subf", x, mean(x)) if centred else x
    variance = k.apply("arith.addf", mean(k.apply("arith.mulf", x, x)), k.like(x, 1e-5))
    x = k.apply("arith.mulf", x, k.apply("math.rsqrt", variance))
    gamma = k.broadcast(k.input((1, n), "f32", 0, 0), x.shape)
    k.output(k.cast(k.apply("arith.mulf", x, gamma), element), *at)
    return k.finish()


def gather_scatter(
    length: int, subgroups: int, *, element: str = "f32", stride: int = 3, masked: bool = False
) -> Generated:
    k = Builder("gather_scatter", subgroups)
    source, target = k.buffer((length * stride,), element), k.buffer((length,), element)
    steps = k.value("vector.step :", (length,), "index")
    if masked:
        mask = k.compare("arith.cmpi ult", steps, k.like(steps, length - 5))
    else:
        mask = k.splat("true", (length,), "i1")
    x = k.gather(source, k.apply("arith.muli", steps, k.like(steps, stride)), mask)
    k.scatter(k.apply("arith.mulf" if "f" in element else "arith.muli", x, x), target, steps, mask)
    return k.finish()


def slm_exchange(m: int, n: int, subgroups: int, *, element: str = "f32") -> Generated:
    k, x, at = _start("slm_exchange", m, n, subgroups, element)
    k.output(k.through_slm(x), *at)
    return k.finish()

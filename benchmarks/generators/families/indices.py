"""Arithmetic on positions, in which the compiler finds much to fold and to merge."""

from math import prod

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import whole
from benchmarks.generators.builder import Shape, Value
from benchmarks.generators.memory import flat, gather, grid_offsets, read, scatter, write


def _line(k: Writer, length: int) -> Value:
    """There are few numbers to choose from, so that lines have equal parts."""
    match k.pick("step", "step", "step", "step", "spaced", "splat", "table"):
        case "step":
            line = k.step(length)
        case "spaced":
            line = k.splat(str(list(range(0, 2 * length, 2))), (length,), "index")
        case "splat":
            line = k.splat(32, (length,), "index")
        case _:
            line = k.table(length, "index")
    for _ in range(k.pick(0, 1, 1, 2, 3)):
        match k.pick("scaled", "scaled", "shifted", "placed", "wrapped"):
            case "scaled":
                line = k.mul(line, k.pick(32, 32, 2))
            case "shifted":
                line = k.add(line, k.pick(32, 16, 1))
            case "placed":
                line = k.add(line, k.block_id("x"))
            case _:
                line = k.binary("andi", line, 7)
    return line


def _grid(k: Writer, shape: Shape, lines: dict[int, Value]) -> Value:
    terms = []
    for d in k.rng.sample(range(len(shape)), 2):
        if shape[d] not in lines or k.chance(0.6):
            lines[shape[d]] = _line(k, shape[d])
        term = k.expand(lines[shape[d]], shape, d)
        terms.append(k.mul(term, 32) if k.chance(0.2) else term)
    return k.pick(k.add, k.sub)(*terms)


def _with_grid(k: Writer, x: Value, lines: dict[int, Value]) -> Value:
    grid = _grid(k, x.shape, lines)
    if k.chance(0.3):
        return k.where(k.test("sge", grid, 32), x, k.add(x, 1))
    return k.add(x, k.to_float(grid))


def index_grids(k: Writer) -> None:
    """Equal lines of indices lie along the rows and the columns of a tile, or of its transpose."""
    k.at_most(4)
    m, n = k.pick((16, 16), (16, 16), (32, 32), (32, 16), (16, 32))
    lines: dict[int, Value] = {}
    if k.chance(0.6):
        rows, columns = k.owned(m), whole(n)
        x = _with_grid(k, read(k, "f32", rows, columns), lines)
        if k.chance(0.5):
            x, rows, columns = _with_grid(k, k.transpose(x), lines), columns, rows
        write(k, x, rows, columns)
        return
    spans = [k.owned(k.pick(1, 2)), whole(m), whole(n)]
    positions, size = [k.positions(span) for span in spans], prod(span.extent for span in spans)
    offsets = grid_offsets(k, positions, (m * n, n, 1))
    x = _with_grid(k, gather(k, flat(k, "f32", size), "f32", offsets, None), lines)
    scatter(k, x, flat(k, "f32", size), offsets, None)

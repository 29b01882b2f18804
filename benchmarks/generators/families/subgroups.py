"""What only subgroup-level kernels do. Any other family is at that level for some seeds too."""

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import Span, whole
from benchmarks.generators.builder import Value
from benchmarks.generators.families.products import HALVES
from benchmarks.generators.memory import matrix, read, write
from benchmarks.generators.slm import Shared


def subgroup_gemm(k: Writer) -> None:
    """Large loads are cut by hand into the operands of single instructions."""
    k.per_subgroup()
    m, n, step = k.pick(8, 16), k.pick(16, 32), k.pick(16, 32)
    (rows, columns), element, depth = k.corner(m, n), k.pick(*HALVES), k.swept(step)
    a_tiles, b_tiles = matrix(k, element, rows, depth), matrix(k, element, depth, columns)
    corners = [(row, column) for row in range(0, m, 8) for column in range(0, n, 16)]

    def part(tile: Value, corner: tuple[int, int], shape: tuple[int, int]) -> Value:
        return tile if tile.shape == shape else k.slice(tile, corner, shape)

    def trip(at: str, *totals: Value) -> list[Value]:
        a, b, sums = a_tiles.load(0, at), b_tiles.load(at, 0), list(totals)
        for inner in range(0, step, 16):
            for i, (row, column) in enumerate(corners):
                left, right = part(a, (row, inner), (8, 16)), part(b, (inner, column), (16, 16))
                sums[i] = k.dpas(left, right, sums[i])
        return sums

    totals = k.sweep(depth, [k.splat(0, (8, 16), "f32") for _ in corners], trip)
    spans = Span(0, 8, rows.extent), columns._replace(size=16)
    target = matrix(k, k.pick("f32", element), *spans)
    for total, (row, column) in zip(totals, corners, strict=True):
        target.store(total, k.plus(rows.start, row), column)


def subgroup_slices(k: Writer) -> None:
    """Slices of one load are combined or stored."""
    k.per_subgroup()
    m, n, element = k.pick(8, 16, 32), k.pick(32, 32, 64), k.pick("f16", "bf16", "f32")
    m = min(m, 1024 // n)
    tile = matrix(k, element, k.owned(m), whole(n)).load()
    for _ in range(k.pick(1, 2)):
        height, width = k.pick(m // 2, 8), k.pick(16, 16, n // 2)

        def piece(height: int = height, width: int = width) -> Value:
            corner = k.rng.randrange(0, m, height), k.rng.randrange(0, n - width + 1, 16)
            return k.slice(tile, corner, (height, width))

        part = k.mul(piece(), piece()) if k.chance(0.5) else piece()
        write(k, part, k.owned(height), whole(width))


def subgroup_neighbours(k: Writer) -> None:
    """Each subgroup reads its neighbour's tile from shared memory. Perhaps only some store."""
    k.per_subgroup()
    k.subgroups = max(k.subgroups, 2)
    m, n = k.pick(4, 8, 16), k.pick(16, 32)
    rows, columns, shared = k.owned(m), whole(n), Shared(k, (m, n), "f32")
    x = read(k, k.pick("f32", "f16"), rows, columns)
    shared.store(x)
    k.line("gpu.barrier")
    neighbour = k.arith("remui", k.arith("addi", k.subgroup_id(), 1), k.subgroups)
    y = k.add(x, shared.load((m, n), owner=neighbour))
    if k.chance(0.4):
        k.when(k.arith("cmpi eq,", k.subgroup_id(), 0), lambda: write(k, y, rows, columns))
    else:
        write(k, y, rows, columns)

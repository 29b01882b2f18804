"""Indices and views, against running the arithmetic."""

import random
from collections import Counter
from itertools import product

import numpy as np
import pytest

from tests.planner.analysis.programs import Program, kernel_of, named, read, type_of
from xeplan.planner.analysis.addresses import Addresses
from xeplan.planner.analysis.symbolic.evaluation import elements
from xeplan.planner.analysis.symbolic.index import Index
from xeplan.planner.analysis.symbolic.proofs import Limit, Verdict, at_point

LEGAL, ILLEGAL, RUN_TIME = Verdict
GRID = (4, 1)


def divisible(addresses, value, n, at):
    return addresses.keeps(addresses.index(value), Limit(multiple=n), at).verdict


def analysed(arguments, lines, grid=None):
    kernel = read(kernel_of(arguments, lines, grid))
    return kernel, Addresses(kernel, 4)


def random_program(seed):
    program, pool = Program(random.Random(seed)), ["%n", "%bx", "%bx"]
    program.lines.append("%bx = gpu.block_id x")
    program.scalars(pool, 7)
    return program, pool


def point_of(kernel, addresses, bx, n, trips=()):
    point = {addresses.index(named(kernel, x)).symbol: v for x, v in (("%bx", bx), ("%n", n))}
    return point | {
        addresses.values.trips[loop]: trip
        for name, trip in trips
        if (loop := named(kernel, f"{name}#0").op) in addresses.values.trips
    }


def holds(known, number):
    on_grid = number == known.residue or (number - known.residue) % known.modulus == 0
    return known.low <= number <= known.high and on_grid


@pytest.mark.parametrize("seeds", [range(40), range(40, 80)])
def test_indices_and_verdicts_agree_with_running_the_kernel(seeds):
    counts = Counter()
    for seed in seeds:
        program, _ = random_program(seed)
        kernel, addresses = analysed("%n: index", program.lines, GRID)
        values, taken = {value.name: value for value in kernel.values}, {}
        for bx, n in product(range(GRID[0]), (-3, 5)):
            for name, trips, number in program.run(bx=bx, n=n):
                taken.setdefault(name, []).append(int(number))
                index = addresses.index(values[name])
                there = at_point(index, point_of(kernel, addresses, bx, n, trips))
                if abs(number) < 2**30 and max(map(abs, taken[name])) < 2**30:
                    assert holds(index.known, number) and holds(there.known, number), (seed, name)
                    counts["exact" if there.value is not None else "vague"] += 1
        for name, numbers in taken.items():
            value = values[name]
            at = value.block.ops[-1] if value.block else value.op
            verdict = divisible(addresses, value, 2, at)
            counts[verdict] += 1
            if verdict is LEGAL:
                assert not any(number % 2 for number in numbers), (seed, name)
            if verdict is ILLEGAL and not any("%n" in line for line in program.lines):
                assert any(number % 2 for number in numbers), (seed, name)
    assert counts["exact"] > 10 * counts["vague"]
    assert min(counts[verdict] for verdict in Verdict) > 20


def test_vectors_of_offsets_agree_with_running_the_kernel():
    even = 0
    for seed in range(120):
        program = Program(random.Random(seed))
        program.lines.append("%bx = gpu.block_id x")
        name, shape = program.vectors("%bx", 6)
        types = f"memref<?xf32>, {type_of(shape)}, {type_of(shape, 'i1')}"
        program.lines += [
            f"%all = arith.constant dense<true> : {type_of(shape, 'i1')}",
            f"%x = xegpu.load %A[{name}], %all : {types} -> {type_of(shape, 'f32')}",
        ]
        kernel, addresses = analysed("%A: memref<?xf32>, %n: index", program.lines)
        offsets = addresses.offsets(named(kernel, name))
        for bx in (0, 5):
            point, (*_, (_, _, expected)) = point_of(kernel, addresses, bx, 0), program.run(bx=bx)
            found = elements(at_point(offsets.start + offsets.spread, point), shape)
            assert found is None or np.array_equal(found, expected), seed
            even += found is not None
            for d, step in enumerate(offsets.steps):
                distance = step and at_point(step, point).value
                assert distance is None or set(np.diff(expected, axis=d).flat) <= {distance}, seed
    assert even > 220


ROWS = """
%bx = gpu.block_id x
%i = vector.step : vector<8xindex>
%j = vector.step : vector<32xindex>
%ids = xegpu.load %I[%i], %some : memref<8xindex>, vector<8xindex>, vector<8xi1> -> vector<8xindex>
%first = vector.broadcast %bx : index to vector<8xindex>
%next = arith.addi %first, %i : vector<8xindex>
%pitch = vector.broadcast %n : index to vector<8xindex>
%starts = arith.muli {rows}, %pitch : vector<8xindex>
%column = vector.shape_cast %starts : vector<8xindex> to vector<8x1xindex>
%rows = vector.broadcast %column : vector<8x1xindex> to vector<8x32xindex>
%columns = vector.broadcast %j : vector<32xindex> to vector<8x32xindex>
%o = arith.addi %rows, %columns : vector<8x32xindex>
%x = xegpu.load %A[%o], %m : memref<?xf32>, vector<8x32xindex>, vector<8x32xi1> -> vector<8x32xf32>
"""


def test_a_dense_tile_shows_its_pitch_and_rows_from_a_table_do_not():
    arguments = "%A: memref<?xf32>, %I: memref<8xindex>, %n: index, "
    arguments += "%some: vector<8xi1>, %m: vector<8x32xi1>"
    kernel, addresses = analysed(arguments, ROWS.format(rows="%next"))
    offsets = addresses.offsets(named(kernel, "%o"))
    bx, n = (addresses.index(named(kernel, name)) for name in ("%bx", "%n"))
    assert (offsets.steps, offsets.start, offsets.pattern) == ((n, Index(1)), bx * n, None)
    assert addresses.offsets(named(kernel, "%columns")).pattern.tolist() == [[*range(32)]] * 8
    kernel, addresses = analysed(arguments, ROWS.format(rows="%ids"))
    offsets = addresses.offsets(named(kernel, "%o"))
    assert offsets.steps == (None, Index(1))


WHOLE = np.arange(4 * 6 * 32).reshape(4, 6, 32)
ANY = {n: f"memref<{'?x' * n}f16, strided<{'[' + ', '.join('?' * n)}], offset: ?>>" for n in (2, 3)}
PART = "memref<?x?x?xf16, strided<[?, ?, ?], offset: ?>>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"memref.cast %A : $ to {PART}", WHOLE),
        (f"memref.subview %A[1, 2, 4] [2, 2, 8] [2, 1, 3] : $ to {PART}", WHOLE[1::2, 2:4, 4:28:3]),
        (f"memref.subview %A[1, 2, 4] [2, 1, 8] [1, 1, 1] : $ to {ANY[2]}", WHOLE[1:3, 2, 4:12]),
        (f"memref.transpose %A (i, j, k) -> (k, i, j) : $ to {PART}", WHOLE.transpose(2, 0, 1)),
        (f"memref.collapse_shape %A [[0, 1], [2]] : $ into {ANY[2]}", WHOLE.reshape(24, 32)),
        (
            "memref.expand_shape %A [[0], [1], [2, 3]] output_shape [4, 6, 2, 16] : $ into "
            "memref<4x6x2x16xf16, strided<[?, ?, ?, ?]>>",
            WHOLE.reshape(4, 6, 2, 16),
        ),
        (
            "memref.reinterpret_cast %A to offset: [8], sizes: [3, 4], strides: [10, 2] : $ to "
            + ANY[2],
            np.arange(8, 38).reshape(3, 10)[:, :8:2],
        ),
    ],
)
def test_a_view_has_the_elements_that_numpy_gives_it(text, expected):
    whole = "memref<4x6x32xf16>"
    kernel, addresses = analysed(f"%A: {whole}", "%v = " + text.replace("$", whole))
    view, root = (addresses.view(named(kernel, name)) for name in ("%v", "%A"))
    places = np.indices([size.value for size in view.sizes])
    found = np.tensordot([stride.value for stride in view.strides], places, 1)
    assert np.array_equal(found + (view.start - root.start).value // 16, expected)
    assert addresses.buffers(named(kernel, "%v")) == [named(kernel, "%A")]


IN_A_LOOP = """
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c32 = arith.constant 32 : index
%c96 = arith.constant 96 : index
%width = memref.dim %A, %c1 : memref<64x{size}xf16>
%rest = arith.remui %width, %c32 : index
%whole = arith.subi %width, %rest : index
%bx = gpu.block_id x
%row = arith.muli %bx, %c32 : index
scf.for %k = %c0 to {end} step %c32 {{
  %here = arith.addi %k, %c1 : index
}}
"""


@pytest.mark.parametrize(
    ("size", "end", "grid", "rows", "columns"),
    [
        (96, "%c96", (2, 1), LEGAL, LEGAL),
        (80, "%width", (3, 1), ILLEGAL, ILLEGAL),
        ("?", "%width", None, ILLEGAL, RUN_TIME),
        ("?", "%whole", (1, 1), LEGAL, LEGAL),
    ],
)
def test_a_tile_that_is_not_there_yet_can_be_asked_about(size, end, grid, rows, columns):
    text = IN_A_LOOP.format(size=size, end=end)
    kernel, addresses = analysed(f"%A: memref<64x{size}xf16>", text, grid)
    memref, row, k, here = (named(kernel, name) for name in ("%A", "%row", "%k", "%here"))
    tile = addresses.tile(memref, (row, k), (32, 32))
    room = [size - start - 32 for size, start in zip(tile.view.sizes, tile.offsets, strict=True)]
    assert [addresses.keeps(x, Limit(least=0), here.op).verdict for x in room] == [rows, columns]
    assert [divisible(addresses, x, 32, here.op) for x in (k, here)] == [LEGAL, ILLEGAL]


def test_arithmetic_that_would_grow_without_end_is_given_up():
    lines = ["%v0 = gpu.block_id x"]
    for n in range(300):
        name = ("muli", "addi", "minsi")[n % 3]
        lines.append(f"%v{n + 1} = arith.{name} %v{n}, %v{max(n - n % 3, 0)} : index")
    kernel, addresses = analysed("", lines)
    assert max(addresses.index(value).size for value in kernel.values) <= 300

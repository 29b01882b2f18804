"""Block messages that the hardware leaves undefined, on every target."""

import random
from itertools import product

import pytest

from tests.planner.checker.kernels import Kernel, layout
from xeplan.planner.checker import check_kernel

TILE, HOW, MATRIX = "8x16xf16", layout(inst=[8, 16]), "memref<256x256xf16>"
COLUMN = "error...first column"


def kernel(memref=MATRIX, **options):
    k = Kernel(**options)
    k.arguments |= {"%x": memref, "%n": "index"}
    k.add("%c2 = arith.constant 2 : index\n%c33 = arith.constant 33 : index\n%b = gpu.block_id x")
    return k


@pytest.mark.parametrize("llvm", ["24", "22", "main"])
@pytest.mark.parametrize(
    ("memref", "at", "outcome"),
    [
        ("64x64xf16", "0, 0", None),
        ("64x64xf16", "0, 3", f"{COLUMN} is at byte 6"),
        ("64x8xf16", "0, 0", "error...width of 16 bytes"),
        ("64x33xf16, strided<[64, 1]>", "0, 0", "error...width of 66 bytes"),
        ("32x16777216xf16", "0, 0", "error...width of 33554432 bytes"),
        ("33554432x32xf16", "0, 0", "error...33554432 rows"),
        ("64x1002xf16", "0, 0", "error...pitch of 2004 bytes"),
        ("64x64xf16, strided<[32, 1]>", "0, 0", "error...64 bytes less than its width"),
        ("64x64xf16, strided<[128, 2]>", "0, 0", "error...lie 2 apart"),
        ("64x64xf16, strided<[128, 1], offset: 8>", "0, 0", "error...base is at byte 16"),
        ("64x64xf16, strided<[128, 1], offset: 32>", "0, 0", None),
        ("64x64xf16, strided<[128, 1], offset: ?>", "0, %n", None),
    ],
)
def test_surfaces(memref, at, outcome, llvm):
    k = kernel(f"memref<{memref}>", llvm=llvm)
    k.load(TILE, HOW, "%x", at)
    k.expect(outcome)


def test_each_chip_has_its_own_limits():
    k = kernel("memref<64x10xf16, strided<[18, 1], offset: 2>>", chip="cri")
    k.load(TILE, HOW, "%x")
    k.expect(None)


ODD = "%o = arith.muli %b, %c33 : index"


@pytest.mark.parametrize(
    ("before", "after", "grid", "outcome"),
    [
        (ODD, "", None, f"{COLUMN} is at byte 66 in workgroup x = 1"),
        (ODD, "", 2, COLUMN),
        (ODD, "", 1, None),
        (f"{ODD}\n%z = arith.cmpi eq, %b, %c2 : index\nscf.if %z {{", "}", 4, None),
        ("scf.for %o = %c0 to %n step %c33 {", "}", 1, f"{COLUMN}...in trip 1 of the loop"),
        ("scf.for %o = %c0 to %c8 step %c33 {", "}", 1, None),
        ("scf.for %o = %n to %c33 step %c2 {", "}", 1, None),
        ("scf.for %o = %n to %c33 step %c1 {", "}", 1, f"{COLUMN}...plus a run-time amount"),
        ("%o = arith.addi %n, %c1 : index", "", 1, None),
        ("%d = arith.muli %n, %c2 : index\n%o = arith.addi %d, %c1 : index", "", 1, COLUMN),
        ("%d = arith.divui %b, %c2 : index\n%o = arith.muli %d, %c2 : index", "", None, None),
        ("%o = arith.minsi %b, %c0 : index", "", None, None),
        (
            "%z = arith.cmpi eq, %n, %c2 : index\n%o = arith.select %z, %c1, %c33 : index",
            "",
            1,
            COLUMN,
        ),
        (
            "%r = scf.for %i = %c0 to %c8 step %c2 iter_args(%o = %c0) -> index {",
            "%next = arith.addi %o, %c33 : index\nscf.yield %next : index\n}",
            1,
            COLUMN,
        ),
    ],
)
def test_columns(before, after, grid, outcome):
    k = kernel(grid=grid)
    k.add(before)
    k.load(TILE, HOW, "%x", "0, %o")
    k.add(after)
    k.expect(outcome)


def view(op, kind):
    return f"%v = memref.{op} : {MATRIX} {'into' if 'shape' in op else 'to'} {kind}", f"%v : {kind}"


def pointer(shift, pitch):
    return (
        f"%p = memref.extract_aligned_pointer_as_index %x : {MATRIX} -> index\n"
        f"%d = arith.constant {shift} : index\n%e = arith.muli %d, %b : index\n"
        "%q = arith.addi %p, %e : index\n%r = arith.index_cast %q : index to i64",
        f"%r, shape: [64, 64], strides: [{pitch}, 1] : i64",
    )


ANYWHERE = "memref<64x64xf16, strided<[256, 1], offset: ?>>"


@pytest.mark.parametrize(
    ("made", "outcome"),
    [
        (view("subview %x[%b, 32] [64, 64] [1, 1]", ANYWHERE), None),
        (view("subview %x[%n, 16] [64, 64] [1, 1]", ANYWHERE), "error...base is at byte 32 plus"),
        (view("subview %x[0, %n] [64, 64] [1, 1]", ANYWHERE), None),
        (view("subview %x[0, %b] [64, 64] [1, 1]", ANYWHERE), "error...byte 2 in workgroup x = 1"),
        (
            view(
                "reinterpret_cast %x to offset: [%c8], sizes: [64, 64], strides: [256, 1]", ANYWHERE
            ),
            "error...base is at byte 16",
        ),
        (
            view("transpose %x (i, j) -> (j, i)", "memref<256x256xf16, strided<[1, 256]>>"),
            "error...lie 256 apart",
        ),
        (pointer(128, 64), None),
        (pointer(128, "%n"), None),
        (pointer(96, 64), "error...base is at byte 96"),
        (pointer(128, 100), "error...pitch of 200 bytes"),
    ],
)
def test_views_and_pointers(made, outcome):
    k = kernel()
    k.add(made[0])
    k.load(TILE, HOW, source=made[1])
    k.expect(outcome)


def test_a_cast_hides_nothing():
    k = kernel("memref<64x100xf16>")
    k.add("%v = memref.cast %x : memref<64x100xf16> to memref<?x?xf16>")
    k.load(TILE, HOW, source="%v : memref<?x?xf16>")
    k.expect("error...pitch of 200 bytes")


@pytest.mark.parametrize(
    ("stores", "at", "grid", "outcome"),
    [
        (False, "2", 1, None),
        (False, "1", 1, "error...byte 2...multiple of 4"),
        (True, "8", 1, None),
        (True, "2", 1, "error...byte 4...multiple of 16"),
        (False, "%o", 3, None),
        (False, "%o", None, None),
        (False, "%o", 4, "error...32 elements where 4 are left in workgroup x = 3"),
    ],
)
def test_one_dimensional_blocks(stores, at, grid, outcome):
    k, how = kernel("memref<100xf16>", grid=grid), layout(inst=[32])
    k.add("%c32 = arith.constant 32 : index\n%o = arith.muli %b, %c32 : index")
    if stores:
        k.store(k.splat("32xf16"), how, "%x", at)
    else:
        k.load("32xf16", how, "%x", at)
    k.expect(outcome)


OPERATIONS = {
    "addi": lambda a, b: a + b,
    "muli": lambda a, b: a * b,
    "divui": lambda a, b: a // b,
    "remui": lambda a, b: a % b,
    "minsi": min,
    "maxsi": max,
    "andi": lambda a, b: a & b,
    "shli": lambda a, b: a << b,
}


def test_columns_agree_with_running_every_workgroup_and_trip():
    verdicts = []
    for seed in range(200):
        rng, k = random.Random(seed), kernel(grid=5)
        k.add("scf.for %i = %c0 to %c33 step %c8 {")
        runs = [{"%b": b, "%i": i} for b, i in product(range(5), range(0, 33, 8))]
        for step in range(rng.randint(2, 5)):
            name, left = rng.choice(list(OPERATIONS)), rng.choice(list(runs[0]))
            number = rng.choice((1, 2, 3, 4, 6, 16))
            right = rng.choice([None, *runs[0]]) if name in ("addi", "muli", "minsi") else None
            k.add(f"%k{step} = arith.constant {number} : index")
            k.add(f"%s{step} = arith.{name} {left}, {right or f'%k{step}'} : index")
            for run in runs:
                run[f"%s{step}"] = OPERATIONS[name](run[left], run.get(right, number))
        k.load(TILE, HOW, "%x", f"0, %s{step}")
        k.add("}")
        verdicts.append(any(run[f"%s{step}"] % 2 for run in runs))
        assert bool(check_kernel(k.read(), k.setting)) == verdicts[-1], k.text()
    assert 40 < sum(verdicts) < 160

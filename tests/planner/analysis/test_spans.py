"""Loops whose bounds move with the workgroup, as in split-K."""

import pytest

from tests.planner.transforms.accesses.kernels import kernel, load, right, store

MATRIX, TILE = "memref<512x32xf32>", "16x32xf32"


@pytest.mark.parametrize(
    ("end", "trips", "exact"),
    [
        ("%end = arith.addi %b64, %c64 : index", 4, True),
        ("%next = arith.addi %b, %c1 : index\n%end = arith.muli %next, %c64 : index", 4, True),
        ("%far = arith.addi %c64, %b64 : index\n%end = arith.subi %far, %c8 : index", 4, True),
        ("%end = arith.addi %b32, %c64 : index", 16, False),
    ],
)
def test_bounds_that_lie_a_constant_apart_give_the_trips(end, trips, exact):
    copy = load(TILE, MATRIX, "%k, %c0") + store(TILE, MATRIX, "%k, %c0")
    body = f"{end}\nscf.for %k = %b64 to %end step %c16 {{{copy}\n}}"
    [report] = right(kernel(f"%X: {MATRIX}, %Y: {MATRIX}", body)).report.kernels
    for counted in (report, report.verification):
        assert (counted.messages.block_store, counted.counts_exact) == (2 * trips, exact)

"""Kernels on both sides of a rule: the checker passes just those that LLVM 24 gets right."""

import pytest

from benchmarks.campaign import generated
from tests.planner.checker.kernels import Kernel, layout, sliced
from tests.support.verifying import planned_right, verdict

ROWS = layout(inst=[1, 16])
COLUMNS = layout(inst=[16, 8], lanes=[16, 1], order=[0, 1])
LINE = layout(inst=[16])
SHARED = layout([1, 4], [8, 16], [1, 16])


def agree(k, fault):
    k.expect(fault and f"error...{fault}")
    found = verdict(k.text())
    assert (found.verdict == "right") == (fault is None), found.detail


@pytest.mark.parametrize(
    ("tile", "how", "dim", "stored", "start", "fault"),
    [
        ("8x16", ROWS, 0, sliced(ROWS, 0), "itself", "block argument `%sum`"),
        ("8x16", ROWS, 0, sliced(ROWS, 0), "converted", "block argument `%sum`"),
        ("16x8", COLUMNS, 1, LINE, "itself", "block argument `%sum`"),
        ("8x16", ROWS, 0, sliced(ROWS, 0), "doubled", None),
        ("16x16", ROWS, 1, sliced(ROWS, 1), "itself", None),
        ("8x64", SHARED, 0, sliced(SHARED, 0), "itself", None),
    ],
    ids=["columns", "converted", "rows in a lane", "computed", "across lanes", "workgroup"],
)
def test_a_reduction_from_what_a_loop_carries(tile, how, dim, stored, start, fault):
    k, length = Kernel(4 if how == SHARED else 1, llvm="24"), tile.split("x")[1 - dim]
    k.types["%sum"] = k.types["%all"] = kind = f"vector<{length}xf32>"
    zeros = k.splat(f"{length}xf32")
    k.add(f"%all = scf.for %i = %c0 to %c8 step %c1 iter_args(%sum = {zeros}) -> ({kind}) {{")
    first = "%sum"
    if start != "itself":
        first = k.plus(first, first) if start == "doubled" else k.convert(first, LINE, stored)
    value = k.load(f"{tile}xf32", how)
    reduction = f"vector.multi_reduction <add>, {value}, {first} [{dim}] : {k.types[value]}"
    k.add(f"%next = {reduction} to {kind}\nscf.yield %next : {kind} }}")
    steps = k.op(f"vector.step : vector<{length}xindex>", f"{length}xindex")
    k.scatter("%all", stored, offsets=steps)
    agree(k, fault)


def test_a_plan_keeps_a_carried_start_out_of_a_reduction_of_rows():
    planned_right(generated("24", "gemv", 62).text)


UNREAD = {
    "sum": lambda k, v: k.plus(v, v),
    "transpose": lambda k, v: k.unary("transpose", v, "64x8xf32", ", [1, 0]"),
    "splat": lambda k, v: k.reduce(k.splat("8x64xf32"), [0], "64xf32"),
    "reduction": lambda k, v: k.reduce(v, [0], "64xf32"),
    "bitcast": lambda k, v: k.unary("bitcast", v, "8x128xf16"),
}


@pytest.mark.parametrize("op", UNREAD)
@pytest.mark.parametrize(
    ("how", "users", "failing"),
    [
        (ROWS, 0, "reduction bitcast"),
        (SHARED, 0, ""),
        (SHARED, 1, "sum transpose reduction bitcast"),
    ],
    ids=["subgroup", "alone", "chain"],
)
def test_an_op_that_nothing_reads(op, how, users, failing):
    k = Kernel(4 if how == SHARED else 1, llvm="24")
    value = k.load("8x64xf32", how)
    last = UNREAD[op](k, value)
    for _ in range(users):
        last = k.plus(last, last)
    k.store(value, how)
    agree(k, "finds no layout" if op in failing else None)
    planned_right(k.text())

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
        ("8x16", ROWS, 0, sliced(ROWS, 0), "converted", "a layout that is no slice"),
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


@pytest.mark.parametrize(("order", "fault"), [([1, 0], "drops the conversion"), ([0, 1], None)])
def test_a_conversion_between_blocks_that_start_alike(order, fault):
    """The compiler compares where blocks start, and only for the ids of the input's grid."""
    k = Kernel(4, llvm="24")
    whole, halves = layout([1, 2], [16, 16], [1, 16]), layout([2, 2], [8, 16], [1, 16], order=order)
    k.store(k.convert(k.load("16x32xf32", whole), whole, halves), halves)
    agree(k, fault)


@pytest.mark.parametrize(
    ("inner", "fault"), [("read too", "hand `%first` on"), ("only yielded", None), ("alike", None)]
)
def test_a_result_that_a_second_branch_yields_in_other_tiles(inner, fault):
    k, high, kind = Kernel(llvm="24"), layout(inst=[8, 16]), "vector<8x16xf32>"
    low = high if inner == "alike" else layout(inst=[4, 16])
    k.arguments["%flag"] = "i1"
    k.types["%first"] = k.types["%second"] = kind

    def branch(result, one, other):
        k.add(f"{result} = scf.if %flag -> ({kind}) {{ scf.yield {one} : {kind} }}")
        k.add(f"else {{ scf.yield {other} : {kind} }}")

    branch("%first", k.load("8x16xf32", high), k.load("8x16xf32", high))
    other = k.load("8x16xf32", low) if inner == "only yielded" else k.plus("%first", "%first")
    branch("%second", other, "%first")
    k.store("%second", low)
    agree(k, fault)


@pytest.mark.parametrize(("depths", "fault"), [((1, 0), "copies"), ((0, 1), None), ((1, 1), None)])
def test_offsets_that_are_wanted_in_two_spellings(depths, fault):
    """The demand that is heard first stays on the ops behind a broadcast."""
    k = Kernel(2, llvm="24")
    step = k.op("vector.step : vector<2xindex>", "2xindex")
    pitch = k.op("arith.constant dense<16> : vector<2xindex>", "2xindex")
    rows = k.op(f"arith.muli {step}, {pitch} : vector<2xindex>", "2xindex")
    rows = k.unary("broadcast", k.unary("shape_cast", rows, "2x1xindex"), "2x16xindex")
    columns = k.unary("broadcast", k.op("vector.step : vector<16xindex>", "16xindex"), "2x16xindex")
    offsets = k.op(f"arith.addi {rows}, {columns} : vector<2x16xindex>", "2x16xindex")
    for depth, order in zip(depths, (None, [0, 1]), strict=True):
        for level in range(depth):
            k.add(f"scf.for %i{level} = %c0 to %c8 step %c1 {{")
        how = layout([2, 1], [1, 16], [1, 16], order=order)
        k.scatter(k.splat("2x16xf32"), how, offsets=offsets)
        k.add("}" * depth)
    agree(k, fault)


@pytest.mark.parametrize(("rows", "fault"), [(8, "wholly off"), (9, None), (0, None)])
def test_a_constant_mask_in_tiles(rows, fault):
    k, how = Kernel(llvm="24"), layout(inst=[8, 16])
    mask = k.op(f"vector.constant_mask {[rows, rows and 16]} : vector<16x16xi1>", "16x16xi1")
    tile = "16x16xf32"
    operands = f"{mask}, {k.load(tile, how)}, {k.load(tile, how)}"
    k.store(k.op(f"arith.select {operands} : vector<16x16xi1>, vector<{tile}>", tile), how)
    agree(k, fault)

"""What LLVM 24 folds between its layout runs: the checker passes just what it then gets right."""

import pytest

from tests.planner.checker.kernels import Kernel, layout
from tests.planner.checker.test_beside_the_compiler import agree
from tests.support.tile_kernels import around
from tests.support.verifying import planned_right, verdict
from xeplan.planner.checker import check_kernel

HOW, ROW = layout([1, 2], [2, 16], [1, 16]), layout([1, 2], [1, 16], [1, 16])
TILE, V = "2x32xi32", "vector<2x32xi32>"


def constant(k, number, tile=TILE):
    return k.op(f"arith.constant dense<{number}> : vector<{tile}>", tile)


def binary(k, name, one, other):
    return k.op(f"arith.{name} {one}, {other} : {V}", TILE)


def unselected(k, x, other):
    condition = constant(k, "true", "2x32xi1")
    return k.op(f"arith.select {condition}, {other}, {x} : vector<2x32xi1>, {V}", TILE)


def absorbed(k, x, _):
    reduction = f"vector.multi_reduction <and>, {x}, {constant(k, 0, '32xi32')} [0]"
    return k.unary("broadcast", k.op(f"{reduction} : {V} to vector<32xi32>", "32xi32"), TILE)


FOLDS = {
    "times 0": lambda k, x, _: binary(k, "muli", x, constant(k, 0)),
    "times 2": lambda k, x, _: binary(k, "muli", x, constant(k, 2)),
    "or -1": lambda k, x, _: binary(k, "ori", constant(k, -1), x),
    "undone": lambda k, x, other: binary(k, "subi", binary(k, "addi", other, x), x),
    "select": unselected,
    "reduction": absorbed,
}


@pytest.mark.parametrize(
    ("fold", "depth", "fault"),
    [
        ("times 0", 1, None),
        ("times 0", 2, "once the arith.muli at line...no layout for vector.broadcast"),
        ("times 2", 2, None),
        ("or -1", 0, "into a constant"),
        ("undone", 0, None),
        ("undone", 1, "once the arith.subi"),
        ("select", 2, "once the arith.select"),
        ("reduction", 1, "once the vector.multi_reduction"),
    ],
)
def test_two_runs_of_cse_drop_two_ops_of_what_a_fold_ignores(fold, depth, fault):
    k = Kernel(2, llvm="24")
    x, other = k.unary("broadcast", k.load("1x32xi32", ROW), TILE), k.load(TILE, HOW)
    for _ in range(depth):
        x = binary(k, "maxsi", x, other)
    k.store(FOLDS[fold](k, x, other), HOW)
    agree(k, fault)


@pytest.mark.parametrize(("stores", "fault"), [(False, None), (True, "no store that runs")])
def test_an_ignored_loop_goes_unless_it_has_an_effect(stores, fault):
    k = Kernel(2, llvm="24")
    first = k.load(TILE, HOW)
    k.add(f"%all = scf.for %i = %c0 to %c8 step %c1 iter_args(%x = {first}) -> ({V}) {{")
    if stores:
        k.store(first, HOW)
    k.add(f"scf.yield {binary(k, 'addi', '%x', '%x')} : {V} }}")
    k.store(FOLDS["times 0"](k, "%all", first), HOW)
    agree(k, fault)


@pytest.mark.parametrize(
    ("subgroups", "end", "row", "fault"),
    [
        (2, "%columns", "0", "this scf.for, as it depends on `%columns`"),
        (1, "%c8", "%pitch", "this scf.for, as it depends on `%pitch`"),
        (2, "%rows", "0", None),
    ],
    ids=["bound", "start", "dynamic"],
)
def test_a_loop_behind_a_memrefs_metadata(subgroups, end, row, fault):
    k, how = Kernel(subgroups, llvm="24"), HOW if subgroups > 1 else layout(inst=[1, 16])
    k.add("%own = memref.alloca(%c8) : memref<?x2xf32>")
    k.add("%base, %offset, %rows, %columns, %pitch, %one = memref.extract_strided_metadata %own")
    k.add(": memref<?x2xf32> -> memref<f32>, index, index, index, index, index")
    first = k.load(TILE, how, at=f"{row}, 0")
    k.add(f"%all = scf.for %i = %c0 to {end} step %c1 iter_args(%x = {first}) -> ({V}) {{")
    k.add(f"scf.yield {binary(k, 'addi', '%x', '%x')} : {V} }}")
    k.types["%all"] = V
    k.store("%all", how)
    agree(k, fault)


def test_blocking_drops_a_transpose_of_one_element():
    """The lanes that are asked of its result are then asked of its operand."""
    k = Kernel(llvm="24")
    whole = layout(inst=[1, 2], lanes=[1, 1], per=[1, 2], order=[0, 1])
    turned = layout(inst=[1, 1], lanes=[2, 1], order=[0, 1])
    single = layout(inst=[1, 1], lanes=[1, 1])
    row = k.convert(k.convert(k.gather("1x2xf32", single), single, whole), whole, turned)
    column = k.unary("transpose", row, "2x1xf32", ", [1, 0]")
    k.scatter(k.unary("broadcast", column, "2x2xf32"), layout(inst=[1, 2], lanes=[1, 2]))
    assert any("in other lanes" in found.message for found in check_kernel(k.read(), k.setting))
    assert verdict(k.text()).verdict == "not_lowered"


def test_a_cast_and_a_transpose_that_cancel_keep_the_cheapest_plan():
    body = """%row = vector.shape_cast %a : vector<16x1xf32> to vector<1x16xf32>
        %column = vector.transpose %row, [1, 0] : vector<1x16xf32> to vector<16x1xf32>
        %wide = vector.broadcast %column : vector<16x1xf32> to vector<16x2xf32>
        %y = arith.addf %wide, %b : vector<16x2xf32>"""
    text = around(body, {"a": "16x1xf32", "b": "16x2xf32"}, {"y": "16x2xf32"})
    assert planned_right(text).report.kernels[0].status == "optimal"


def test_casts_that_cancel_leave_their_broadcast_unread():
    k = Kernel(2, llvm="24")
    value = k.unary("broadcast", k.load(TILE, HOW), "1x2x32xi32")
    value = k.unary("shape_cast", value, "2x1x32xi32")
    value = k.unary("transpose", value, "1x2x32xi32", ", [1, 0, 2]")
    k.store(k.unary("shape_cast", value, TILE), HOW)
    agree(k, "once the vector.shape_cast")

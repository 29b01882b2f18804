"""Loads behind a branch or a mask that the compiler decides: predicted as it emits them."""

import pytest

from tests.planner.checker.kernels import Kernel, layout
from tests.support.verifying import planned_right

TILE, FLAGS = "16x16xf32", "16x16xi1"


def block_loads(k):
    [report] = planned_right(k.text()).report.kernels
    assert report.messages.block_load == report.verification.messages.block_load
    return report.messages.block_load


@pytest.mark.parametrize(
    ("inner", "loads"), [("%yes", 2), ("%again", 2), ("%first", 2), ("%second", 3)]
)
def test_an_arm_that_is_ruled_out(inner, loads):
    k, how = Kernel(llvm="24"), layout(inst=[8, 16])
    k.add("%id = gpu.block_id x")
    for name, number in (("%first", "%c0"), ("%again", "%c0"), ("%second", "%c1")):
        k.add(f"{name} = arith.cmpi eq, %id, {number} : index")
    k.add(f"scf.if %first {{ scf.if {inner} {{")
    k.store(k.plus(k.load("8x16xf32", how), k.load("8x16xf32", how)), how)
    k.add("} else {")
    k.store(k.load("8x16xf32", how), how)
    k.add("} }")
    assert block_loads(k) == loads


def first_rows(k, kind):
    if kind == "create_mask":
        return k.op(f"vector.create_mask %c8, %width : vector<{FLAGS}>", FLAGS)
    if kind == "constant_mask":
        return k.op(f"vector.constant_mask [8, 16] : vector<{FLAGS}>", FLAGS)
    step = k.op("vector.step : vector<16xindex>", "16xindex")
    end = k.op("arith.constant dense<8> : vector<16xindex>", "16xindex")
    rows = k.op(f"arith.cmpi slt, {step}, {end} : vector<16xindex>", "16xi1")
    return k.unary("broadcast", k.unary("shape_cast", rows, "16x1xi1"), FLAGS)


@pytest.mark.parametrize("kind", ["create_mask", "constant_mask", "step"])
@pytest.mark.parametrize(("grid", "data"), [(None, None), ([1, 2], [16, 16]), ([2, 1], [8, 16])])
def test_rows_that_a_mask_turns_off(kind, grid, data):
    """Of four loads, two are left: the others are masked, or else another subgroup's."""
    k, how = Kernel(2 if grid else 1, llvm="24"), layout(grid, data, [4, 16])
    k.arguments["%width"] = "index"
    operands = f"{first_rows(k, kind)}, {k.load(TILE, how)}, {k.splat(TILE)}"
    k.store(k.op(f"arith.select {operands} : vector<{FLAGS}>, vector<{TILE}>", TILE), how)
    assert block_loads(k) == 2

"""Ops that each plan alone, and that LLVM 24 gets wrong or cannot lay out behind another."""

import pytest

from tests.planner.transforms.accesses.kernels import computing, kinds, right

LEVELS = {"workgroup": 2, "subgroup": 1}


def right_at(level, tiles, body, tile, more=()):
    return right(computing(tiles, body, tile, more, subgroups=LEVELS[level]), level=level)


@pytest.mark.parametrize(
    ("source", "result"),
    [("1x64", "4x16"), ("1x4x32", "1x4x2x16"), ("4x32", "1x4x2x16"), ("1x4x32", "4x2x16")],
)
def test_a_split_beside_a_unit_dimension(source, result):
    body = f"""%y = arith.negf %a : vector<{source}xf32>
        %z = vector.shape_cast %y : vector<{source}xf32> to vector<{result}xf32>
        %x = arith.negf %z : vector<{result}xf32>"""
    right_at("workgroup", {"%a": f"{source}xf32"}, body, f"{result}xf32")


def test_a_merge_and_a_split_of_one_tile():
    body = """%y = vector.shape_cast %a : vector<3x2xf32> to vector<2x3xf32>
        %x = vector.bitcast %y : vector<2x3xf32> to vector<2x6xi16>"""
    right_at("subgroup", {"%a": "3x2xf32"}, body, "2x6xi16")


@pytest.mark.parametrize("level", LEVELS)
def test_a_loop_reduces_its_argument_to_a_scalar(level):
    body = """%one = arith.constant 1.0 : f32
        %x = scf.for %i = %c0 to %c2 step %c1 iter_args(%v = %a) -> vector<2x16xf32> {
          %sum = vector.multi_reduction <add>, %v, %one [0, 1] : vector<2x16xf32> to f32
          %each = vector.broadcast %sum : f32 to vector<2x16xf32>
          %next = arith.addf %v, %each : vector<2x16xf32>
          scf.yield %next : vector<2x16xf32>
        }"""
    right_at(level, {"%a": "2x16xf32"}, body, "2x16xf32")


def test_a_subgroup_reduces_a_leading_unit_dimension():
    body = """%y = vector.shape_cast %a : vector<2x16xf32> to vector<1x2x16xf32>
        %x = vector.multi_reduction <add>, %y, %a [0] : vector<1x2x16xf32> to vector<2x16xf32>"""
    right_at("subgroup", {"%a": "2x16xf32"}, body, "2x16xf32")


def test_part_of_a_branch_is_overwritten():
    body = """%first = arith.cmpi eq, %b, %c0 : index
        %y = scf.if %first -> vector<32xf32> {
          scf.yield %a : vector<32xf32>
        } else {
          %two = arith.constant dense<2.0> : vector<32xf32>
          scf.yield %two : vector<32xf32>
        }
        %x = vector.insert_strided_slice %w, %y {offsets = [16], strides = [1]}
          : vector<16xf32> into vector<32xf32>"""
    right_at("subgroup", {"%a": "32xf32", "%w": "16xf32"}, body, "32xf32")


def test_an_element_of_a_ragged_row():
    body = """%y = arith.negf %a : vector<24xf32>
        %e = vector.extract %y[5] : f32 from vector<24xf32>
        %x = vector.broadcast %e : f32 to vector<32xf32>"""
    right_at("workgroup", {"%a": "24xf32"}, body, "32xf32")


def test_a_slice_without_a_plan_goes_through_slm():
    body = """%seven = arith.constant dense<7.0> : vector<1x1xf32>
        %x = vector.insert_strided_slice %seven, %a {offsets = [2, 0], strides = [1, 1]}
          : vector<1x1xf32> into vector<3x1xf32>"""
    assert "slice" in kinds(right_at("subgroup", {"%a": "3x1xf32"}, body, "3x1xf32"))


def test_a_masked_column_of_three():
    body = """%pad = arith.constant 1.0 : f32
        %m = vector.create_mask %c2, %b : vector<3x1xi1>
        %x = vector.transfer_read %T[%c0, %c0], %pad, %m : memref<3x1xf32>, vector<3x1xf32>"""
    right_at("workgroup", {}, body, "3x1xf32", ["%T: memref<3x1xf32>"])


def test_a_matrix_of_rank_three_reads_what_a_view_was_given():
    view, matrix = "memref<2x4x16xf32, 3>", "!xegpu.mem_desc<2x4x16xf32>"
    body = f"""%slm = memref.alloca() : memref<512xi8, 3>
        %view = memref.view %slm[%c0][] : memref<512xi8, 3> to {view}
        vector.store %a, %view[%c0, %c0, %c0] : {view}, vector<2x4x16xf32>
        %m = xegpu.create_mem_desc %slm : memref<512xi8, 3> -> {matrix}
        %x = xegpu.load_matrix %m[0, 0, 0] : {matrix} -> vector<2x4x16xf32>"""
    result = right_at("workgroup", {"%a": "2x4x16xf32"}, body, "2x4x16xf32")
    assert "stride = [64, 16, 1]" in result.text


def test_a_unit_dimension_is_added_and_moved():
    body = """%row = vector.shape_cast %a : vector<32xf32> to vector<1x32xf32>
        %column = vector.shape_cast %row : vector<1x32xf32> to vector<32x1x1xf32>
        %x = arith.negf %column : vector<32x1x1xf32>"""
    assert "shape_cast" in kinds(right_at("workgroup", {"%a": "32xf32"}, body, "32x1x1xf32"))


def test_statistics_of_groups_are_spread_again():
    body = """%kept = vector.shape_cast %w : vector<1x2xf32> to vector<1x2x1x1xf32>
        %each = vector.broadcast %kept : vector<1x2x1x1xf32> to vector<1x2x2x16xf32>
        %x = arith.subf %a, %each : vector<1x2x2x16xf32>"""
    right_at("subgroup", {"%a": "1x2x2x16xf32", "%w": "1x2xf32"}, body, "1x2x2x16xf32")


def test_a_row_is_read_with_a_leading_unit_dimension():
    body = """%pad = arith.constant 1.0 : f16
        %row = vector.transfer_read %T[%c0], %pad {permutation_map = affine_map<(d) -> (0, d)>}
          : memref<32xf16>, vector<1x32xf16>
        %x = vector.broadcast %row : vector<1x32xf16> to vector<4x32xf16>"""
    right_at("subgroup", {}, body, "4x32xf16", ["%T: memref<32xf16>"])

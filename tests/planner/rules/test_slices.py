"""Extracts and inserts, strided or not."""

import pytest

from tests.planner.rules.sketch import Sketch, as_written, counts, field, moves, refused


def test_a_slice_has_the_lanes_of_its_source():
    k = Sketch(1)
    k.store(k.slice(k.load("32x16xf32"), [8, 0], [8, 16]))
    report, text = as_written(k)
    assert counts(report) == {"block_load": 1, "block_store": 1}
    assert "inst_data" not in text


def test_a_slice_cannot_start_between_lanes():
    k = Sketch(1)
    k.store(k.slice(k.load("8x32xf32"), [0, 4], [8, 16]))
    assert "slice.aligned" in refused(k)


def test_a_strided_insert():
    k = Sketch(1)
    part, whole = k.load("4x16xf32"), k.splat("8x16xf32")
    where = "offsets = [4, 0], strides = [1, 1] : vector<4x16xf32> into $"
    k.store(k.op("8x16xf32", f"vector.insert_strided_slice {part}, {whole} {where}", "%y"))
    report, _ = as_written(k)
    assert (field(report, "%y", "lane_layout"), moves(report)) == ((1, 16), [])


def test_a_row_is_extracted_and_inserted_in_registers():
    k = Sketch(1)
    tile = k.load("8x16xf32")
    row = k.op("16xf32", f"vector.extract {tile}[2] : $ from vector<8x16xf32>", "%row")
    k.scatter(row)
    other = k.gather("16xf32")
    k.store(k.op("8x16xf32", f"vector.insert {other}, {tile}[5] : vector<16xf32> into $"))
    report, _ = as_written(k)
    assert (field(report, "%row", "lane_layout"), moves(report)) == ((16,), [])


def test_a_single_element_cannot_be_extracted():
    k = Sketch(1)
    one = k.op("f32", f"vector.extract {k.load('8x16xf32')}[2, 3] : f32 from vector<8x16xf32>")
    k.store(k.cast("vector.broadcast", one, "16xf32"))
    assert refused(k) == {"slice.scalar": k.line_of("vector.extract")}


@pytest.mark.parametrize("subgroups", [2, 8])
def test_slices_are_refused_at_workgroup_level(subgroups):
    k = Sketch(subgroups)
    k.store(k.slice(k.load("32x64xf32"), [0, 32], [32, 32]))
    assert refused(k) == {"target.no_pattern": k.line_of("strided_slice")}

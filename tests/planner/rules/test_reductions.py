"""Reductions in registers, across lanes and across subgroups."""

import pytest

from tests.planner.rules.sketch import Sketch, field, layout, planned, refused, warnings

GRID = "sg_layout = [8, 4], sg_data = [32, 32]"
SLICE = f"#xegpu.slice<{layout(GRID)}, dims = [1]>"


def sums(kind, dims, subgroups, gather=False):
    k = Sketch(subgroups)
    total = k.reduce((k.gather if gather else k.load)(kind, "%x"), dims, name="%sum")
    k.scatter(total if k.shape(total) else k.cast("vector.broadcast", total, "1xf32"))
    return k


@pytest.mark.parametrize("place", ["load", "grid alone", "result", "store"])
def test_rows_reduced_on_an_8_by_4_grid_take_a_256_by_4_buffer(place):
    k = sums("256x128xf32", [1], 32)
    pins = {
        "load": {"%x": GRID},
        "grid alone": {"%x": "sg_layout = [8, 4]"},
        "result": {"%sum": SLICE},
        "store": {f"line:{k.line_of('xegpu.store ')}": SLICE},
    }
    report, _ = planned(k, pins=pins[place], forbid={"slm"})
    (found,) = report.reductions
    assert (found.across, found.slm_shape, found.slm_bytes) == ("subgroups", (256, 4), 4096)
    assert (report.slm_bytes, report.messages.barrier) == (4096, 1)


def test_columns_are_reduced_in_registers():
    report, _ = planned(sums("32x64xf32", [0], 4))
    assert (report.reductions[0].across, report.messages.shuffle) == ("registers", 0)


def test_a_row_takes_four_shuffles():
    report, _ = planned(sums("8x64xf32", [1], 4))
    assert (report.reductions[0].across, report.messages.shuffle) == ("lanes", 2 * 4)


@pytest.mark.parametrize(("kind", "lanes"), [("5x12xf32", 4), ("6x40xf32", 8), ("8x3xf32", 1)])
@pytest.mark.parametrize("subgroups", [1, 6])
def test_main_reduces_columns_of_any_number(kind, lanes, subgroups):
    report, _ = planned(sums(kind, [0], subgroups, gather=True), forbid=["slm"], llvm="main")
    assert field(report, "%sum", "lane_layout")[0] <= lanes
    assert report.messages.shuffle == 0


@pytest.mark.parametrize(("kind", "subgroups"), [("3x20xf32", 3), ("5x12xf32", 4)])
def test_rows_that_no_lanes_fit_are_refused(kind, subgroups):
    """Blocks of four dealt round-robin would fit, but a subgroup gets the whole row."""
    conflict = refused(sums(kind, [1], subgroups, gather=True))
    assert {"target.reduction_lanes", "target.default_lanes"} & conflict.keys()


def test_a_round_robin_source_is_converted_first():
    pins = {"%x": "sg_layout = [1, 4], sg_data = [8, 16]"}
    report, _ = planned(sums("8x128xf32", [1], 4), pins=pins)
    assert [c.kind for c in report.conversions if c.value == "%x"].count("slm") == 1


def test_one_lane_reduces_a_ragged_row_except_on_main():
    k = sums("16x24xf32", [1], 2)
    assert field(planned(k)[0], "%x", "lane_layout") == (16, 1)
    assert refused(k, llvm="main")["target.reduction_run"] == k.line_of("multi_reduction")


@pytest.mark.parametrize(
    ("kind", "dims", "subgroups", "buffer"),
    [
        ("32x32xf32", [0, 1], 8, (8, 1)),
        ("4x256xf32", [0, 1], 8, (4, 2)),
        ("64xf32", [0], 8, (8,)),  # eight lanes each
        ("3x32xf32", [0, 1], 8, (3, 2)),  # two subgroups repeat
    ],
)
def test_a_scalar_is_reduced_on_the_grid_that_the_compiler_picks(kind, dims, subgroups, buffer):
    report, _ = planned(sums(kind, dims, subgroups, gather=True))
    assert (report.reductions[0].slm_shape, warnings(report)) == (buffer, [])


def test_a_scalar_whose_source_does_not_divide_is_refused():
    assert list(refused(sums("12x32xf32", [0, 1], 8))) == ["target.scalar_reduction"]


def test_six_subgroups_reduce_to_a_scalar_except_on_main():
    k = sums("12x32xf32", [0, 1], 6)
    assert planned(k)[0].reductions[0].slm_shape == (6, 1)
    assert refused(k, llvm="main") == {"target.scalar_reduction_size": k.line_of("multi_reduction")}


def test_a_kernel_that_reduces_to_a_scalar_is_given_its_size():
    size = "known_block_size = array<i32: 128, 1, 1>"
    bare = sums("32x32xf32", [0, 1], 8).text.replace(f" attributes {{{size}}}", "")
    assert size in planned(bare, subgroups=8)[1]


def flat(length, subgroups):
    k = Sketch(subgroups)
    row = k.gather(f"{length}xf32")
    total = k.op("f32", f"vector.reduction <add>, {row} : {k.type(row)} into f32")
    k.scatter(k.cast("vector.broadcast", total, "16xf32"))
    return k


def test_vector_reduction_lowers_on_16_lanes_of_one_subgroup():
    assert planned(flat(16, 1), rewrite=False)[0].messages.shuffle == 4
    assert "target.reduction_width" in refused(flat(8, 1))
    assert "target.reduction" in refused(flat(64, 4))


def test_a_reduction_does_not_take_its_grid_from_a_broadcast_that_follows():
    """Propagation would slice the broadcast's [4, 1] grid, and reduce across subgroups."""
    k = Sketch(4)
    total = k.reduce(k.load("16x16xf32", pin="sg_layout = [1, 1]"), [0])
    row = k.cast("vector.shape_cast", total, "1x16xf32")
    k.store(k.cast("vector.broadcast", row, "16x16xf32"), "sg_layout = [4, 1], sg_data = [4, 16]")
    report, text = planned(k)
    assert (report.slm_bytes, f"convert_layout {total} " in text) == (0, True)

"""Kernels after public bug reports. Each file's header gives the right outcome."""

from tests.planner.rules.sketch import field, moves, planned, warnings
from tests.support import files
from xeplan.planner import plan


def trap(name):
    return files.kernel(f"traps/{name}")


def test_four_blocks_of_bytes_give_a_lane_single_ones():
    report, _ = planned(trap("byte_load_widened"))
    assert (field(report, "%bytes", "inst_data")[1], moves(report)) == (64, [])


def test_a_narrower_byte_load_is_converted_before_its_words_are_stored():
    report, _ = planned(trap("byte_load_widened").replace("32x64x", "32x32x"))
    assert field(report, "%bytes", "lane_data") in ((1, 2), (4, 1))
    assert "lane_data = [1, 1]" in report.anchors[-1].layouts["layout"]
    assert {c.value for c in report.conversions} & {"%bytes", "%words"}


def test_a_depth_of_48_is_not_split():
    report, _ = planned(trap("matmul_depth_48"))
    assert field(report, "%lhs", "sg_data")[1] == field(report, "%rhs", "sg_data")[0] == 48
    assert report.messages.mma == (96 // 8) * (64 // 16) * (48 // 16) // 8


def test_the_filter_gets_both_its_layouts_before_the_loop():
    report, text = planned(trap("near_store_far_dpas"))
    layouts = {anchor.op: anchor.layouts for anchor in reversed(report.anchors)}
    assert "lane_data = [1, 1]" in layouts["xegpu.store_nd"]["layout"]
    assert "lane_data = [2, 1]" in layouts["xegpu.dpas"]["layout_b"]
    loop = text[text.index("scf.for") :]
    assert "convert_layout %filter" not in loop
    assert "%taps_d" not in loop
    assert all(executions == 1 for _, _, executions in moves(report))


def test_a_width_of_40_is_named_at_its_line():
    text = trap("no_block_fits")
    result = plan(text, rewrite=False)
    (error,) = (d for d in result.report.kernels[0].diagnostics if d.severity == "error")
    op = "load_nd" if "load_nd" in error.message else "store_nd"
    assert (result.text, result.report.exit_status) == (None, 1)
    assert op in text.splitlines()[error.line - 1]
    assert "24x40" in error.message
    assert "16" in error.message


def test_row_minima_are_reduced_in_the_lane_that_stores_them():
    report, _ = planned(trap("row_min_to_lanes"))
    layouts = {value.name: value.layout for value in report.values}
    assert layouts["%lowest"].startswith("#xegpu.slice<")
    assert field(report, "%tile", "lane_layout") == (16, 1)
    assert (moves(report), warnings(report)) == ([], [])


def test_a_slice_across_array_blocks_is_not_half_remapped():
    report, text = planned(trap("slice_across_array_blocks"), rewrite=False)
    # The descriptor and both slices stay as they are. Blocking cuts the tile up later.
    assert "block_tdesc_attr" not in text
    assert "offsets = [0, 16], sizes = [8, 16]" in text
    assert "offsets = [8, 0], sizes = [8, 32]" in text
    assert report.messages.block_store == 3

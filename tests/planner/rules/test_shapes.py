"""Ops that give elements new coordinates: none of them should cost a move.

Pairs of bytes are planned for main, as LLVM 24 has no block access that gives a lane two.
"""

import pytest

from tests.planner.rules.sketch import Sketch, field, moves, planned, refused

ROWS = "sg_layout = [4, 1], sg_data = [8, 64]"


def test_a_transpose_swaps_the_grid():
    k = Sketch(4)
    k.store(k.transpose(k.load("32x128xf32", "%x")), "sg_layout = [4, 1], sg_data = [32, 32]")
    report, _ = planned(k)
    assert (field(report, "%x", "sg_layout"), moves(report)) == ((1, 4), [])
    assert field(report, "%x", "lane_layout") == (16, 1)


def test_a_row_that_is_broadcast_is_loaded_by_all_who_need_it():
    k = Sketch(4)
    k.store(k.cast("vector.broadcast", k.load("1x64xf32", "%row"), "32x64xf32"), ROWS)
    report, _ = planned(k)
    assert (field(report, "%row", "sg_data"), moves(report)) == ((1, 64), [])


@pytest.mark.parametrize(
    ("source", "block"),
    [
        ("2048xf32", (512,)),
        ("4x8x64xf32", (1, 8, 64)),
        ("32x2x32xf32", (8, 2, 32)),
        ("32x1x64xf32", (8, 1, 64)),
    ],
)
def test_a_shape_cast_splits_or_merges_blocks(source, block):
    k = Sketch(4)
    k.store(k.cast("vector.shape_cast", k.gather(source, "%x"), "32x64xf32"), ROWS)
    report, _ = planned(k)
    assert (field(report, "%x", "sg_data"), moves(report)) == (block, [])


def test_a_shape_cast_that_splits_and_merges_is_refused():
    k = Sketch(4)
    k.store(k.cast("vector.shape_cast", k.load("32x64xf32"), "64x32xf32"))
    assert refused(k) == {"shape_cast.split_or_merge": k.line_of("shape_cast")}


def test_a_bitcast_stays_within_a_lane():
    k = Sketch(4)
    k.store(k.cast("vector.bitcast", k.load("32x128xi8", "%x"), "32x64xi16"), ROWS)
    report, _ = planned(k, llvm="main")
    assert (field(report, "%x", "lane_data"), moves(report)) == ((1, 2), [])
    assert field(report, "%x", "sg_data") == (8, 128)


def test_an_interleave_pairs_elements_in_a_lane():
    k = Sketch(4)
    even, odd = (k.cast("arith.trunci", k.load("32x32xi16"), "32x32xi8") for _ in range(2))
    k.store(k.op("32x64xi8", f"vector.interleave {even}, {odd} : vector<32x32xi8> -> $", "%y"))
    report, _ = planned(k, llvm="main")
    assert (field(report, "%y", "lane_data"), moves(report)) == ((1, 2), [])


def test_both_results_of_a_deinterleave_share_a_layout():
    k = Sketch(4)
    pairs = k.load("32x64xi8", "%x")
    k.kinds |= dict.fromkeys(("%even", "%odd"), "32x32xi8")
    k.lines.append(
        f"%even, %odd = vector.deinterleave {pairs} : {k.type(pairs)} -> vector<32x32xi8>"
    )
    k.store("%even")
    k.store("%odd")
    report, _ = planned(k, llvm="main", forbid=["lane"])
    assert (field(report, "%x", "lane_data"), moves(report)) == ((1, 2), [])
    assert field(report, "%even", "sg_data") == field(report, "%odd", "sg_data")

"""Ops with one layout: arithmetic, constants, loops, branches and conversions in the file."""

import pytest

from tests.planner.rules.sketch import Sketch, counts, field, moves, planned, refused

ROWS = "sg_layout = [4, 1], sg_data = [8, 64]"
COLUMNS = "sg_layout = [1, 4], sg_data = [32, 16]"


def test_a_layout_runs_through_casts_comparisons_and_selects():
    k = Sketch(4)
    wide = k.cast("arith.extf", k.load("32x64xf16", "%x"), "32x64xf32")
    one = k.splat("32x64xf32")
    less = k.op("32x64xi1", f"arith.cmpf olt, {wide}, {one} : vector<32x64xf32>")
    k.store(k.op("32x64xf32", f"arith.select {less}, {wide}, {one} : {k.type(less)}, $"), ROWS)
    report, _ = planned(k)
    assert (field(report, "%x", "sg_data"), moves(report)) == ((8, 64), [])


@pytest.mark.parametrize(
    ("numbers", "block"), [(range(0, 128, 2), 16), ([n * n for n in range(64)], 64)]
)
def test_only_evenly_spaced_indices_are_split(numbers, block):
    k = Sketch(4)
    offsets = k.op("64xindex", f"arith.constant dense<{list(numbers)}> : $", "%at")
    k.scatter(k.splat("64xf32"), at=(offsets, k.splat("64xi1")))
    assert field(planned(k)[0], "%at", "sg_data") == (block,)


def test_a_constant_may_be_returned():
    text = """gpu.module @m {
      gpu.func @k(%d: !xegpu.tensor_desc<8x16xf32>) -> vector<8x16xf32> {
        %c = arith.constant dense<1.0> : vector<8x16xf32>
        %unstored = arith.addf %c, %c : vector<8x16xf32>
        xegpu.store_nd %c, %d[0, 0] : vector<8x16xf32>, !xegpu.tensor_desc<8x16xf32>
        gpu.return %unstored : vector<8x16xf32>
      }
    }"""
    report, planned_text = planned(text, subgroups=1)
    assert counts(report) == {"block_store": 1}
    assert "%unstored = arith.addf %c, %c" in planned_text


def test_a_while_loop_carries_one_layout():
    k, tile = Sketch(4), "vector<32x64xf32>"
    first, flag = k.load("32x64xf32", "%x"), k.argument("i1")
    k.kinds |= dict.fromkeys(("%body", "%last"), "32x64xf32")
    k.lines += [f"%last = scf.while (%head = {first}) : ({tile}) -> {tile} {{"]
    k.lines += [f"scf.condition({flag}) %head : {tile}", "} do {", f"^bb0(%body: {tile}):"]
    k.give(k.map("arith.addf", "%body", k.load("32x64xf32")))
    k.lines.append("}")
    k.store("%last", COLUMNS)
    report, _ = planned(k)
    assert (field(report, "%x", "sg_data"), moves(report)) == ((32, 16), [])
    assert not report.counts_exact


def test_both_arms_of_a_branch_yield_one_layout():
    k = Sketch(4)
    k.kinds["%either"] = "32x64xf32"
    k.lines.append(f"%either = scf.if {k.argument('i1')} -> (vector<32x64xf32>) {{")
    for name, end in (("%x", "} else {"), ("%y", "}")):
        k.give(k.load("32x64xf32", name))
        k.lines.append(end)
    k.store("%either", COLUMNS)
    report, _ = planned(k)
    assert [field(report, name, "sg_data") for name in ("%x", "%y")] == [(32, 16)] * 2


def test_a_range_of_subgroups_shares_its_tile_among_itself():
    k = Sketch(8)
    with k.branch([2, 5]):
        k.store(k.load("24x16xf32", "%x"))
    assert field(planned(k)[0], "%x", "sg_layout") == (3, 1)


def test_a_range_cannot_go_past_the_workgroup():
    k = Sketch(4)
    with k.branch([2, 6]):
        k.store(k.load("32x16xf32"))
    assert "range.subgroups" in refused(k)


def test_a_conversion_in_the_file_is_kept_until_replan():
    k = Sketch(4)
    k.store(k.convert(k.load("32x64xf32", "%x"), COLUMNS, ROWS))
    assert moves(planned(k)[0]) == [("%x", "slm", 1)]
    assert moves(planned(k, replan=True)[0]) == []


def test_a_conversion_without_an_input_layout_pins_its_value():
    k = Sketch(4)
    k.store(k.convert(k.load("32x64xf32", "%x"), ROWS))
    report, _ = planned(k)
    assert (field(report, "%x", "sg_data"), moves(report)) == ((8, 64), [])

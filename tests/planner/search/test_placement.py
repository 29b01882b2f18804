"""Where conversions go, and what is done in their place."""

import re
from pathlib import Path

import pytest

from tests.planner.rules.sketch import Sketch, counts, field, moves, planned, refused
from tests.support.tile_kernels import around
from xeplan.planner import plan
from xeplan.solvers.conflicts import Conflicts, Undecided

ROWS = "sg_layout = [4, 1], sg_data = [8, 64]"
COLUMNS = "sg_layout = [1, 4], sg_data = [32, 16]"
TILE = "32x64xf32"


def test_users_that_want_one_layout_share_a_conversion():
    k = Sketch(4)
    x = k.load(TILE, "%x", ROWS)
    for _ in range(3):
        k.store(x, COLUMNS)
    report, _ = planned(k)
    assert moves(report) == [("%x", "slm", 1)]
    assert report.slm_bytes == 32 * 64 * 4


def test_an_invariant_value_is_converted_outside_the_loop():
    k = Sketch(4)
    x = k.load(TILE, "%x", ROWS)
    with k.loop(10, step=32):
        k.store(k.map("arith.addf", x, k.load(TILE, pin=COLUMNS, at="%i, 0")), COLUMNS, at="%i, 0")
    report, text = planned(k)
    assert moves(report) == [("%x", "slm", 1)]
    assert text.index("convert_layout %x") < text.index("scf.for")


@pytest.mark.parametrize(
    ("cast", "before", "after", "narrow"),
    [("arith.extf", "f16", "f32", "%x"), ("arith.truncf", "f32", "f16", "%y")],
)
def test_the_narrower_side_of_a_cast_is_converted(cast, before, after, narrow):
    k = Sketch(4)
    k.store(k.cast(cast, k.load(f"32x64x{before}", "%x", ROWS), f"32x64x{after}", "%y"), COLUMNS)
    report, _ = planned(k)
    assert (moves(report), report.slm_bytes) == ([(narrow, "slm", 1)], 32 * 64 * 2)


def test_the_start_of_a_loop_is_converted_once():
    k = Sketch(4)
    with k.loop(10, k.load(TILE, "%x", ROWS)) as total:
        k.give(k.map("arith.addf", total, k.load(TILE, pin=COLUMNS)))
    k.store("%result", COLUMNS)
    assert moves(planned(k)[0]) == [("%x", "slm", 1)]


def test_a_yield_is_converted_on_each_trip():
    k = Sketch(4)
    with k.loop(10, k.splat(TILE)) as before:
        k.store(before, COLUMNS)
        k.give(k.load(TILE, "%next", ROWS))
    report, _ = planned(k, pins={"%carried": COLUMNS})
    assert moves(report) == [("%next", "slm", 10)]


def test_cheap_values_are_computed_again():
    k = Sketch(4)
    steps = k.cast("arith.index_cast", k.op("64xindex", "vector.step : $"), "64xi32")
    rows = k.cast("vector.broadcast", k.map("arith.muli", steps, k.splat("64xi32")), "32x64xi32")
    k.store(rows, ROWS)
    k.store(rows, COLUMNS)
    report, text = planned(k)
    assert (moves(report), text.count("vector.step"), text.count("arith.muli")) == ([], 2, 2)


def two_stores(**load):
    k = Sketch(4)
    x = k.load(TILE, "%x", **load)
    k.store(x, ROWS)
    k.store(x, COLUMNS)
    return k


def test_a_load_is_repeated_where_that_is_cheaper():
    report, text = planned(two_stores())
    assert (moves(report), text.count("xegpu.load_nd")) == ([], 2)


def test_a_pinned_load_is_not_repeated():
    report, text = planned(two_stores(pin=ROWS))
    assert (moves(report), text.count("xegpu.load_nd")) == ([("%x", "slm", 1)], 1)


def test_no_write_comes_between_a_load_and_its_repeat():
    k = Sketch(4)
    x = k.load(TILE, buffer="%a")
    k.store(k.splat(TILE), buffer="%a", at="8, 0")
    k.store(x, ROWS)
    k.store(x, COLUMNS)
    _, text = planned(k)
    assert text.count("xegpu.load_nd") == 2
    assert text.rindex("xegpu.load_nd") < text.index("gpu.barrier") < text.index("xegpu.store_nd")


def test_slm_delivers_rows_and_a_second_conversion_makes_dpas_tiles():
    k = Sketch(4)
    b = k.load("32x64xf16", "%b", ROWS)
    k.store(k.dpas(k.load("32x32xf16"), b), COLUMNS)
    report, _ = planned(k)
    chain = [c for c in report.conversions if c.value == "%b"]
    through = [c.kind for c in chain].index("slm")
    assert "inst_data = [1, 16]" in chain[through].target_layout
    assert {c.kind for c in chain[through + 1 :]} == {"regroup"}
    assert (
        "inst_data = [16, 16], lane_layout = [1, 16], lane_data = [2, 1]" in chain[-1].target_layout
    )


def test_slm_can_be_forbidden():
    assert any(rule.startswith("forbid") for rule in refused(two_stores(pin=ROWS), forbid=["slm"]))


def test_lane_conversions_can_be_forbidden():
    k = Sketch(1)
    k.store(k.cast("arith.extui", k.load("8x32xi8", "%x"), "8x32xi32"))
    assert [kind for _, kind, _ in moves(planned(k, llvm="main", rewrite=False)[0])] == ["lane"]
    assert any(rule.startswith("forbid") for rule in refused(k, llvm="main", forbid=["lane"]))


def test_conversions_and_reductions_share_the_slm_budget():
    k = two_stores(pin=ROWS)
    k.reduce(k.load("4x256xf32"), [0, 1])
    needed = 32 * 64 * 4 + 4 * 4
    assert planned(k, slm_bytes=needed, rewrite=False)[0].slm_bytes == needed
    assert "budget.slm" in refused(k, slm_bytes=needed - 1, rewrite=False)


def test_an_undecided_request_says_by_how_much_slm_ran_out(monkeypatch):
    def out_of_time(*_):
        raise Undecided

    monkeypatch.setattr(Conflicts, "core", out_of_time)
    k = two_stores(pin=ROWS)
    k.reduce(k.load("4x256xf32"), [0, 1])
    [report] = plan(k.text, slm_bytes=32 * 64 * 4 + 1, rewrite=False).report.kernels
    assert report.status == "unknown"
    assert "SLM budget of 8,193 bytes, the leanest by 15" in report.diagnostics[-1].message


def test_a_tight_budget_buys_a_dearer_plan():
    k = Sketch(16)
    k.scatter(k.reduce(k.load("1x4096xf32"), [1]))
    free, tight = (planned(k, slm_bytes=limit)[0] for limit in (1024, 8))
    assert (free.slm_bytes, tight.slm_bytes) == (16 * 4, 2 * 4)
    assert counts(tight)["block_load"] == 8 * counts(free)["block_load"]


def test_copies_differ_in_an_attribute_so_that_cse_keeps_them():
    k = Sketch(4)
    offsets = k.cast("vector.broadcast", k.op("64xindex", "vector.step : $"), "32x64xindex")
    at = offsets, k.op("32x64xi1", "vector.constant_mask [20, 50] : $")
    k.scatter(k.splat(TILE), ROWS, at=at)
    k.scatter(k.splat(TILE), COLUMNS, at=at)
    _, text = planned(k)
    for op in ("vector.constant_mask", "vector.step"):
        lines = [line for line in text.splitlines() if op in line]
        assert len({re.search(r"layout_result_0 = (#\w+)", line)[1] for line in lines}) == 2


def test_a_regroup_in_the_file_takes_no_more_registers_than_a_new_one():
    k = Sketch(4)
    k.store(k.dpas(k.load("64x32xf16"), k.load("32x64xf16")))
    report, text = planned(k)
    assert "regroup" in {conversion.kind for conversion in report.conversions}
    assert plan(text).report.kernels[0].register_bytes == report.register_bytes


def test_no_round_robin_pin_beats_the_optimum_of_stored_sums():
    text = (Path(__file__).parents[2] / "kernels/llm/gemv.mlir").read_text()
    free, _ = planned(text, llvm="main", rewrite=False)
    pinned, _ = planned(text, llvm="main", rewrite=False, pins={"%y": "sg_data = [1]"})
    assert free.cost <= pinned.cost


def test_a_narrow_tile_in_slm_gets_a_grid_of_lanes():
    matrix, tile = "!xegpu.mem_desc<8x4xf64>", "vector<4x4xf64>"
    body = f"""%raw = memref.alloca() : memref<256xi8, 3>
        %m = xegpu.create_mem_desc %raw : memref<256xi8, 3> -> {matrix}
        %x = xegpu.load_matrix %m[0, 0] : {matrix} -> {tile}
        %y = math.absf %x : {tile}
        xegpu.store_matrix %y, %m[4, 0] : {tile}, {matrix}"""
    report, _ = planned(around(body, {}, {}, subgroups=1))
    assert field(report, "%y", "lane_layout") == (4, 4)

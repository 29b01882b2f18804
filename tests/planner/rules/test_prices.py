"""Of two plans, the cheaper is the one that IGC 1.0.17537 compiles to fewer instructions."""

from pathlib import Path

import pytest

from benchmarks.generators import generate
from tests.planner.rules.sketch import Sketch, planned
from xeplan.planner import plan

ROWS = "sg_layout = [8, 1], sg_data = [8, 128], inst_data = [1, 16]"
COLUMNS = "sg_layout = [1, 8], sg_data = [64, 16], inst_data = [1, 16]"


def cost_at(report, op):
    return sum(entry.cost for entry in report.costs if entry.op == op)


def slm_load_cost(pin, trips=None):
    k = Sketch(8)
    matrix = k.slm("64x128xf32")
    if trips is None:
        k.store(k.load_slm("64x128xf32", matrix, pin=pin))
    else:
        with k.loop(trips):
            k.store(k.load_slm("64x128xf32", matrix, pin=pin))
    return cost_at(planned(k)[0], "xegpu.load_matrix")


def test_slm_addresses_are_dearer_where_subgroups_have_wide_rows_of_their_own():
    assert slm_load_cost(ROWS) == slm_load_cost(COLUMNS) + 2 * 64


def test_slm_addresses_are_found_before_a_loop():
    assert slm_load_cost(ROWS, trips=2) == slm_load_cost(COLUMNS, trips=2) == 2 * 64 * (4 + 1)


def test_a_conversion_pays_for_its_addresses_in_slm():
    def cost(target):
        k = Sketch(8)
        k.store(k.load("64x128xf32", pin="sg_layout = [4, 2], sg_data = [16, 64]"), target)
        return sum(moved.cost for moved in planned(k, rewrite=False)[0].conversions)

    assert cost(ROWS) == cost(COLUMNS) + 2 * 64


def test_gathers_of_adjacent_elements_share_their_cache_line():
    k = Sketch(1)
    k.scatter(k.gather("16xf32", "%x"))
    replicated = "#xegpu.slice<#xegpu.layout<lane_layout = [1, 16], lane_data = [1, 1]>, dims=[1]>"
    report, _ = planned(k, pins={"%x": replicated}, rewrite=False)
    assert report.messages.gather == 16
    # The messages, one line, the step, and nothing for the constant mask.
    assert cost_at(report, "xegpu.load") == 16 * 4 + 1 + 1


@pytest.mark.parametrize(("side", "moves"), [("a", 0), ("b", 16)])
def test_only_a_computed_b_is_packed_by_moves(side, moves):
    k = Sketch(1)
    factors = {"a": k.load("8x16xf16"), "b": k.load("16x16xf16")}
    factors[side] = k.map("arith.negf", factors[side])
    k.store(k.dpas(factors["a"], factors["b"]))
    assert cost_at(planned(k)[0], "xegpu.dpas") == 8 + moves


def test_factors_that_a_loop_carries_are_loaded_a_product_at_a_time():
    """With 32 by 32 messages, IGC takes 379 instructions for this kernel, and else 198."""
    made = generate("fused_gemm", 1002)
    report, _ = planned(made.text, subgroups=made.subgroups)
    loads = [anchor.layouts["layout"] for anchor in report.anchors if "load" in anchor.op]
    tiles = sorted(load.partition("inst_data = ")[2].partition("]")[0] for load in loads)
    assert tiles == ["[16, 16", "[16, 16", "[8, 16", "[8, 16"]


def test_a_gemm_that_widens_both_factors_takes_more_of_a_than_of_b():
    path = Path(__file__).parents[2] / "kernels/llm/fp8_gemm.mlir"
    [report] = plan(path.read_text()).report.kernels
    [product] = [anchor for anchor in report.anchors if anchor.op == "xegpu.dpas"]
    assert "sg_data = [64, 32]" in product.layouts["layout_cd"]

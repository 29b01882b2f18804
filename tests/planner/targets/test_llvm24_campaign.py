"""A seeded few of the campaign's kernels, judged by LLVM 24 and the simulator."""

import pytest

from benchmarks import campaign, generators
from benchmarks.judging import judge
from tests.support import needs

needs.llvm()


@pytest.mark.parametrize(
    ("family", "seed"),
    [
        ("attention", 8),  # exchanges of several sizes share one buffer
        ("both_ways", 60),
        ("cross_entropy", 1),  # a reduction across lanes feeds another
        ("convert", 5),  # 8-bit floats from an array of blocks
        ("gather_nd", 0),  # a rewrite leaves offsets unread
        ("random_graph", 3),
        ("small_graph", 804),  # a loop starts from a tile at a subview's static offset
        ("random_graph", 805),  # a loop's start equals a smaller splat in other lanes
        ("random_graph", 303),  # a split in a loop asks a transpose for a slice
        ("scalar_reduction", 2),  # the compiler's own grid does not fit
        ("single_query", 4),  # a split that goes through SLM is written once
        ("single_query", 117),  # a cast drops a dimension, and its user wants a slice
        ("rms_norm", 1005),  # two gathers spell the layout of their shared offsets differently
        ("fused_gemm", 1011),  # a cast drops the dimension along which an exchange makes copies
        ("slm_exchange", 0),
        ("small_graph", 410),  # a gather from a pointer becomes a block load, in a call in place
        ("small_graph", 2039),  # a branch's result goes through SLM
        ("softmax", 0),
    ],
)
def test_the_plan_is_right_stable_and_counted_exactly(family, seed):
    verdict = judge(generators.kernel(family, seed))
    assert verdict.outcome == "right", verdict.detail


@pytest.mark.parametrize(
    ("family", "seed"),
    [
        ("causal_attention", 3),  # a pinned reduction starts from a loop's argument
        ("causal_attention", 5),  # steps that differ only in lane_data
        ("convert", 5),  # a cast of 8-bit floats goes through SLM
        ("grouped_statistics", 5),  # the plan must record the pins
        ("subgroup_slices", 3),
        ("attention", 22),  # lanes wrap on a column that is loaded from SLM
        ("index_grids", 241),  # a regroup of lane_data ends in tiles of one, before a cast
        ("fused_gemm", 705),  # a regroup of lane_data comes before a cast that drops a dimension
        ("subgroup_gemm", 704),  # a regroup joins tiles in zeros of another shape than a loop's
        ("layer_norm", 20),  # it spills, and tiles of one cost still meet without a regroup
    ],
)
def test_so_is_one_with_pins(family, seed):
    case = campaign.generated("24", family, seed, pinned=True)
    verdict = judge(case.text, **case.options)
    assert verdict.outcome == "right", verdict.detail


@pytest.mark.parametrize(
    ("family", "seed"),
    [
        ("ragged_halves", 183),  # slices of one row read a stacked array
        ("ragged_transpose", 165),  # a scatter's mask leaves one load unread
    ],
)
def test_so_is_one_that_is_rewritten(family, seed):
    verdict = judge(campaign.generated("24", family, seed).text)
    assert verdict.outcome == "right", verdict.detail


def test_the_command_prints_a_row_for_each_family(capsys):
    assert campaign.main(["--seeds", "0", "2", "--family", "in_place"]) == 0
    assert "| in_place | 2 | 0 | 0 |" in capsys.readouterr().out

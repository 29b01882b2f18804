"""Other people's kernels, which are not in this repository: Intel's and LLVM's."""

import pytest

from benchmarks.corpus import reports
from tests.planner.rules.sketch import field, planned, refused
from tests.support.needs import shared
from xeplan.planner import check, plan

ROOT = shared()
IMEX = sorted((ROOT / "corpus" / "imex").glob("*/*.mlir"))
LLVM = sorted((ROOT / "corpus" / "llvm-main").glob("*.mlir"))
# The others are whole kernels, which targets/test_llvm24_corpus.py has the compiler judge.
CASES = [path for path in LLVM if not path.name.startswith(("simple_", "load_store_"))]

# Why a case has no plan at all, or none under its own layouts.
NO_PLAN = {
    "dpas_mx_f8e5m2": "target.byte_pairs",
    "dpas_mx_f4e2m1": "target.four_bit",
    "dpas_i8": "target.integer_dpas",
    "load_with_transpose_effect": "block.lane_level",
    "broadcast_slice_expanded_dim": "target.narrow_cast",
}
NOT_AS_PINNED = {
    "insert_strided_slice_inst_data_with_packing": "block.width",
    "shape_cast_collapse_dims_with_order": "gather.one_row",
    "bitcast_ui8_to_f4": "target.byte_pairs",
    "vector_row_reduction": "block.width",
    "transpose_3d_order_remap": "target.batch",
    "prefetch_1d": "target.no_pattern",
    "broadcast_slice_expanded_dim": "pin",
}


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def test_nothing_is_missing():
    assert (len(IMEX), len(LLVM)) == (24, 14)


@pytest.mark.parametrize("path", IMEX, ids=name_of)
def test_intels_kernels_cost_no_more_than_with_their_authors_layouts(path):
    result = plan(path, replan=True)
    level = {"WG": "workgroup", "SG": "subgroup"}[path.parent.name]
    assert {(k.status, k.level) for k in result.report.kernels} == {("optimal", level)}
    assert check(result.text).report.exit_status == 0
    assert plan(result.text).text == result.text
    if path.stem == "simple_gemm_4kx4kx4k_f16_f16_f16":
        # Its A is split by `id mod 2`, and the rows of its result by `id div 4`.
        assert "dpas.a_follows_result" in refused(path.read_text())
        return
    for ours in result.report.kernels:
        if "#xegpu.layout" in path.read_text():
            assert ours.cost <= ours.original_cost


@pytest.mark.parametrize("path", CASES, ids=name_of)
@pytest.mark.parametrize("replan", [True, False], ids=["replan", "pinned"])
def test_llvms_cases_are_planned_or_refused_for_a_known_reason(path, replan):
    reasons = NO_PLAN if replan else NO_PLAN | NOT_AS_PINNED
    lines = path.read_text().splitlines()
    for report in reports(path, replan):
        if report.status == "error":
            assert '"some_' in lines[report.diagnostics[0].line - 1]
        elif rule := reasons.get(report.name):
            assert rule in {cause.rule for cause in report.conflict}, report.name
        else:
            assert report.status == "optimal", report.name


def test_llvms_bytes_are_bitcast_to_nibbles_in_fours():
    cases = (ROOT / "corpus" / "llvm-main" / "propagate-layout-inst-data.mlir").read_text()
    case = next(text for text in cases.split("// -----") if "@bitcast_ui8_to_f4" in text)
    report, _ = planned(case, chip="cri", llvm="main")
    load, cast = (value.name for value in report.values[:2])
    assert (field(report, load, "lane_data"), field(report, cast, "lane_data")) == ((1, 2), (1, 4))

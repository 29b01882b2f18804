"""Other people's kernels on LLVM 22."""

import pytest

from benchmarks.judging import FAULTS, judge_file
from tests.support import needs
from tests.support.lowering import lower
from xeplan.planner import plan

SHARED = needs.shared()
WHOLE_FILES = sorted(SHARED.glob("corpus/imex/*/*.mlir"))
OPTIONS = {"llvm": "22", "replan": True, "long_vectors": True}
# By the start of the name. All others lower, so a new limit that is too broad fails here.
REFUSED = {
    "non_exec_": "llvm22.gather",
    "reduction_2D_1D_cross_sg_cross_lane": "llvm22.view",
    "reduction_2D_1D_cross_sg_sub_size_cross_lane": "llvm22.view",
    "reduction_": "llvm22.gather",
    "gemm_4kx4kx4k_transpose_a": "block.variant",
    "simple_gemm_4kx4kx4k_f16_f16_f16": "llvm22.narrow_accumulator",
}


@pytest.mark.parametrize("path", WHOLE_FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_corpus_kernels_lower_or_name_the_rule(path):
    refusal = next((rule for name, rule in REFUSED.items() if path.stem.startswith(name)), "")
    result = plan(path, **OPTIONS)
    report = result.report.kernels[0]
    if refusal:
        assert refusal in {cause.rule for cause in report.conflict}
    else:
        assert lower(result.mlir(), report.level).error is None


def test_functions_that_are_not_kernels_get_no_plan_that_fails():
    text = (SHARED / "corpus" / "llvm-main" / "array-len-op-unit.mlir").read_text()
    assert not {v.outcome for v in judge_file(text, needs.mlir_opt(), **OPTIONS)} & {*FAULTS}

"""Other people's whole kernels, judged by LLVM 24 and the simulator."""

import pytest

from benchmarks.judging import judge_file
from tests.planner.rules.sketch import refused
from tests.support import needs

needs.llvm()
CORPUS = needs.shared() / "corpus"


@pytest.mark.parametrize(
    "name",
    [
        *("llvm-main/load_store_matrix", "llvm-main/simple_gemm", "llvm-main/simple_3d_gemm"),
        *("imex/SG/row_reduce_16x16xf16", "imex/SG/simple_gemm_transpose_b"),
    ],
)
def test_the_plan_is_right(name):
    verdicts = judge_file((CORPUS / f"{name}.mlir").read_text("utf-8"), replan=True)
    assert {(verdict.outcome, verdict.detail) for verdict in verdicts} == {("right", "")}


def test_a_product_of_eight_bit_floats_is_refused_for_its_pairs_of_bytes():
    text = (CORPUS / "llvm-main" / "simple_mxfp_gemm_F8.mlir").read_text("utf-8")
    assert "target.byte_pairs" in refused(text, replan=True, chip="cri")

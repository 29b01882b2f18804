"""Other people's kernels on LLVM 22."""

import pytest

from tests.support import needs
from tests.support.lowering import lower
from tests.support.simulator_verdict import FAULTS, judge, judge_file
from xeplan.planner import check

SHARED = needs.shared()
REFERENCES = sorted((SHARED / "kernels").glob("*.ref.mlir"))
WHOLE_FILES = [
    *sorted(SHARED.glob("corpus/imex/*/*.mlir")),
    SHARED / "traps/near_store_far_dpas.mlir",
]
# By the start of the name. All others lower, so a new limit that is too broad fails here.
REFUSED = {
    "non_exec_": "llvm22.gather",
    "reduction_": "llvm22.gather",
    "gemm_4kx4kx4k_transpose_a": "block.variant",
    "simple_gemm_4kx4kx4k_f16_f16_f16": "llvm22.narrow_accumulator",
}


def level_of(path):
    return "subgroup" if path.name.startswith("sg_") else "workgroup"


@pytest.mark.parametrize("path", REFERENCES, ids=lambda path: path.stem)
def test_references_pass_the_check(path):
    report = check(path, llvm="22", long_vectors=True, level=level_of(path)).report
    assert not [d for kernel in report.kernels for d in kernel.diagnostics if d.severity == "error"]


@pytest.mark.parametrize("name", ["softmax", "slm_exchange", "gemm_transposed_b", "column_sum"])
def test_a_reference_as_pins_is_left_as_it_is(name):
    text = (SHARED / "kernels" / f"{name}.ref.mlir").read_text()
    verdict = judge(text, long_vectors=True)
    assert (verdict.outcome, verdict.text) == ("planned", text)


@pytest.mark.parametrize("path", WHOLE_FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_corpus_kernels_lower_or_name_the_rule(path):
    refusal = next((rule for name, rule in REFUSED.items() if path.stem.startswith(name)), "")
    verdicts = judge_file(path.read_text(), replan=True)
    assert {(v.outcome, v.detail) for v in verdicts} == {
        ("refused" if refusal else "planned", refusal)
    }


def test_functions_that_are_not_kernels_get_no_plan_that_fails():
    text = (SHARED / "corpus" / "llvm-main" / "array-len-op-unit.mlir").read_text()
    assert not [verdict for verdict in judge_file(text, replan=True) if verdict.outcome in FAULTS]


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("[32, 64], inst_data = [8, 16]", "[32, 64], inst_data = [8, 16], LANES", "carries to a"),
        ("[32, 32], inst_data = [32, 16]", "[32, 32], inst_data = [32, 16], LANES", "one side"),
    ],
)
def test_the_checker_and_the_compiler_agree_on_written_lanes(old, new, fault):
    text = (SHARED / "kernels" / "gemm_f16.ref.mlir").read_text()
    text = text.replace(old, new.replace("LANES", "lane_layout = [1, 16], lane_data = [1, 1]"))
    [report] = check(text, llvm="22", long_vectors=True).report.kernels
    assert any(fault in d.message for d in report.diagnostics if d.severity == "error")
    assert lower(text, "workgroup").error

"""The model-written layouts of the reference kernels, on LLVM 22."""

import pytest

from tests.support import files
from tests.support.lowering import judge, lower
from xeplan.planner import check

REFERENCES = sorted((files.KERNELS / "reference").glob("*.ref.mlir"))


def level_of(path):
    return "subgroup" if path.name.startswith("sg_") else "workgroup"


@pytest.mark.parametrize("path", REFERENCES, ids=lambda path: path.stem)
def test_references_pass_the_check(path):
    report = check(path, llvm="22", long_vectors=True, level=level_of(path)).report
    assert not [d for kernel in report.kernels for d in kernel.diagnostics if d.severity == "error"]


@pytest.mark.parametrize("name", ["softmax", "slm_exchange", "gemm_transposed_b", "column_sum"])
def test_a_reference_as_pins_is_left_as_it_is(name):
    text = files.kernel(f"reference/{name}.ref")
    verdict = judge(text, long_vectors=True)
    assert (verdict.outcome, verdict.text) == ("right", text)


def test_a_filter_that_is_wanted_in_two_layouts_lowers():
    assert judge(files.kernel("traps/near_store_far_dpas"), replan=True).outcome == "right"


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("[32, 64], inst_data = [8, 16]", "[32, 64], inst_data = [8, 16], LANES", "carries to a"),
        ("[32, 32], inst_data = [32, 16]", "[32, 32], inst_data = [32, 16], LANES", "one side"),
    ],
)
def test_the_checker_and_the_compiler_agree_on_written_lanes(old, new, fault):
    text = files.kernel("reference/gemm_f16.ref")
    text = text.replace(old, new.replace("LANES", "lane_layout = [1, 16], lane_data = [1, 1]"))
    [report] = check(text, llvm="22", long_vectors=True).report.kernels
    assert any(fault in d.message for d in report.diagnostics if d.severity == "error")
    assert lower(text, "workgroup").error

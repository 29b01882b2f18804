"""Kernels of tests/kernels/other, each as its header says.

`softmax_96_wide` is in targets/test_llvm22_scalars.py, and the chips' are in emit/test_launch.py.
"""

import re
import subprocess

import pytest

from tests.planner.rules.sketch import refused
from tests.support import files, needs
from xeplan.planner import check, plan

BRACES, BARE = "{alignment = 64 : i64}", "alignment = 64"


def aligned(spelling):
    return files.kernel("other/alloca_alignment").replace(BRACES, spelling)


@pytest.mark.parametrize("spelling", [BRACES, BARE])
def test_llvm_22_takes_either_spelling_of_an_alignment(spelling):
    # It stores only to SLM that is a global, so the buffer is left unused.
    assert "llvm22.matrix" in refused(aligned(spelling), llvm="22")
    text = re.sub(r".*mem_desc.*\n", "", aligned(spelling))
    written = plan(text, llvm="22").mlir()
    parsed = subprocess.run([needs.mlir_opt()], input=written, capture_output=True, text=True)
    assert BRACES in parsed.stdout, parsed.stderr


@pytest.mark.parametrize("llvm", ["24", "main"])
@pytest.mark.parametrize("spelling", [BRACES, BARE])
def test_later_compilers_get_an_alignment_in_generic_form(spelling, llvm):
    text = plan(aligned(spelling), llvm=llvm).mlir()
    assert '"memref.alloca"() <{alignment = 64 : i64, ' in text


@pytest.mark.parametrize("llvm", ["24", "22", "main"])
def test_a_transpose_in_rounds_is_never_a_last_resort(llvm):
    text = files.kernel("other/transpose_in_rounds")
    rules = refused(text, llvm=llvm, forbid=["slm"])
    assert any(rule.endswith(".round_robin") for rule in rules)
    assert check(text, llvm=llvm, forbid=["slm"]).report.exit_status == 1

"""What the user must know of a plan reaches them, by whichever way the plan is made."""

from pathlib import Path

import pytest

from tests.planner.explaining.test_golden import negate
from tests.support import files
from xeplan.planner import cli, explore, plan
from xeplan.planner.emit import recheck


def finding(monkeypatch, severity, applies):
    """Have the checker find something at each op that `applies`."""

    def check_kernel(kernel, setting):
        return [op.diagnostic(severity, "found") for op in kernel.ops if applies(op, setting)]

    monkeypatch.setattr(recheck, "check_kernel", check_kernel)


def test_the_checkers_warning_stands_beside_the_planners(monkeypatch):
    finding(monkeypatch, "warning", lambda op, _: op.name == "xegpu.store_nd")
    [report] = plan(negate("128x128xf32", 1), llvm="22").report.kernels
    spills, found = (one for one in report.diagnostics if one.severity == "warning")
    assert (spills.line, found.message) == (found.line, "found")
    assert "expect spills" in spills.message


def test_explore_says_that_the_checker_rejected_an_alternative(monkeypatch):
    finding(monkeypatch, "error", lambda op, setting: setting.subgroups == 2)
    result = explore(negate("64x64xf32"), llvm="22", sweep=[2, 8])
    assert {other.subgroups for other in result.report.kernels[0].alternatives} == {8}
    assert "an alternative is left out" in result.summary


def test_a_batch_prints_what_each_plan_needs(tmp_path, capfd):
    paths = [str(files.KERNELS / "reference" / f"{name}.mlir") for name in ("sg_gemm", "add_f16")]
    assert cli.run(["plan", *paths, "--llvm", "22", "-j", "1", "--out-dir", str(tmp_path)]) == 0
    printed = capfd.readouterr().err
    assert "xegpu-blocking" in printed
    assert "igc-cmd-options=-ze-opt-large-register-file" in printed


def test_a_picked_alternative_comes_with_its_own_warnings(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("k.mlir").write_text(negate("128x128xf32"))
    assert cli.run(["explore", "k.mlir", "--llvm", "22", "--sweep", "2", "-o", "out.mlir"]) == 0
    printed = capfd.readouterr().err
    assert "must now be launched with 32 work-items" in printed
    assert "expect spills" in printed


def test_a_flag_that_does_nothing_is_named():
    assert "does nothing" in plan(negate("64x64xf32"), llvm="22", donor_scheme=True).summary


@pytest.mark.parametrize("command", ["plan", "explain"])
def test_a_refutation_without_a_file_is_told_and_does_no_harm(command, tmp_path, capfd):
    (path := tmp_path / "k.mlir").write_text(negate("64x64xf32"))
    for dump in ([], ["--dump-smt2", str(tmp_path / "k.smt2")]):
        assert cli.run([command, str(path), "--refutation", *dump]) == 0
        assert ("does nothing without `--dump-smt2" in capfd.readouterr().err) == (not dump)

"""`xeplan verify` and `plan --verify`: what they print and write, and their exit statuses."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import needs
from xeplan.planner import cli
from xeplan.planner.toolchain import finding

needs.llvm()

BARE = """gpu.module @m [#xevm.target<chip = "bmg">] {
  gpu.func @k(%in: memref<256x256xf16>, %out: memref<128x256xf16>, %count: memref<4xi32>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = xegpu.create_nd_tdesc %in : memref<256x256xf16> -> !xegpu.tensor_desc<128x32xf16>
    %u = xegpu.create_nd_tdesc %out : memref<128x256xf16> -> !xegpu.tensor_desc<128x32xf16>
    %v = xegpu.load_nd %t[0, 0] : !xegpu.tensor_desc<128x32xf16> -> vector<128x32xf16>
    xegpu.store_nd %v, %u[0, 0] : vector<128x32xf16>, !xegpu.tensor_desc<128x32xf16>
    gpu.return
  }
}
"""
ONE_ROW = (
    "#xegpu.layout<sg_layout = [4, 1], sg_data = [32, 32], inst_data = [1, 16], "
    "lane_layout = [1, 16], lane_data = [1, 1]>"
)
SLOW = BARE.replace("[0, 0]", f"[0, 0] <{{layout = {ONE_ROW}}}>")
# It lowers, and the simulator has no model of it.
CLOCK = '%now = llvm.call_intrinsic "llvm.readcyclecounter"() : () -> i64\n    gpu.return'


@pytest.fixture
def xeplan(tmp_path, monkeypatch, capfd):
    """Runs a command on `k.mlir`, and gives its status and all that it prints."""
    monkeypatch.chdir(tmp_path)

    def run(text, command, *flags, worker=False):
        Path("k.mlir").write_text(text)
        with monkeypatch.context() as patch:
            if not worker:  # each worker would start the compiler anew
                patch.setattr("xeplan.planner.cli.verify.prepare", lambda *_: 0)
            return cli.run([command, "k.mlir", *flags]), "".join(capfd.readouterr())

    return run


def compiler_that(script):
    Path("opt").write_text(f"#!{sys.executable}\nimport os, sys\n{script}\n")
    Path("opt").chmod(0o755)
    return "./opt"


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        (SLOW, 0, "@m::@k: right (workgroup level, 4 subgroups, bmg, LLVM 24)"),
        (SLOW.replace("i32: 64", "i32: 32"), 1, "`@m::@k` is wrong: `%out[64, 0]` is"),
        (SLOW.replace("[32, 32]", "[24, 32]"), 1, "`@m::@k` does not lower"),
        (SLOW.replace("load_nd %t", "load_nd %x"), 2, "k.mlir:6:24: error: use of undefined"),
        ("", 2, "no kernel here"),
        (SLOW.replace("gpu.return", CLOCK), 3, "llvm.call_intrinsic"),
    ],
    ids=["right", "wrong", "not lowered", "bad input", "empty", "not simulated"],
)
def test_exit_statuses(xeplan, text, status, said):
    found, printed = xeplan(text, "verify")
    assert found == status and said in printed, printed


def test_the_report_has_the_verdict_and_the_counts(xeplan):
    report, _ = json.JSONDecoder().raw_decode(xeplan(SLOW, "verify", "--json")[1])
    (kernel,) = report["kernels"]
    found = kernel["verification"]
    assert (found["verdict"], found["messages"]["block_load"]) == ("right", 64)


def test_only_the_named_kernel_is_verified(xeplan):
    both = SLOW + SLOW.replace("@m", "@other").replace("i32: 64", "i32: 32")
    assert xeplan(both, "verify")[0] == 1
    assert xeplan(both, "verify", "--kernel", "@m::@k")[0] == 0
    assert xeplan(both, "verify", "--kernel", "@absent")[0] == 2


def test_plan_prints_both_counts(xeplan):
    status, printed = xeplan(SLOW, "plan", "--replan", "--verify", "-o", "out.mlir", worker=True)
    assert status == 0 and Path("out.mlir").exists()
    assert "the compiler sends: 1 block_load, 8 block_store" in printed
    assert "for the input as it stands, it sends: 64 block_load, 64 block_store" in printed


def test_a_plan_that_is_not_simulated_is_written_with_a_warning(xeplan):
    status, printed = xeplan(BARE.replace("gpu.return", CLOCK), "plan", "--verify", "-o", "out")
    assert status == 0 and "sg_layout" in Path("out").read_text()
    assert "warning: " in printed and "could not be simulated" in printed


@pytest.mark.parametrize("command", [("verify",), ("plan", "--verify", "-o", "out.mlir")])
def test_no_compiler_is_not_the_fault_of_the_kernel(xeplan, monkeypatch, command):
    monkeypatch.setattr(finding, "find_spec", lambda package: None)
    monkeypatch.setattr(shutil, "which", lambda program: None)
    status, printed = xeplan(SLOW, *command, worker=True)
    assert status == 2 and "install xeplan's extra `llvm`" in printed
    assert not Path("out.mlir").exists()


@pytest.mark.parametrize("command", [("verify",), ("plan", "-o", "out.mlir")])
def test_a_rejected_flag_is_not_the_fault_of_the_kernel(xeplan, command):
    tool = compiler_that("sys.exit('Unknown command line argument')")
    status, printed = xeplan(SLOW, *command, "--verify-with", tool, worker=True)
    assert status == 2 and "Unknown command line argument" in printed
    assert not Path("out.mlir").exists()


def test_verify_with_runs_that_mlir_opt(xeplan):
    flags = ("--llvm", "22", "--verify-with", needs.mlir_opt())
    assert xeplan(BARE, "plan", *flags, "-o", "out.mlir")[0] == 0
    planned = Path("out.mlir").read_text()
    assert xeplan(planned, "verify", *flags)[0] == 0
    assert xeplan(planned.replace("i32: 64", "i32: 32"), "verify", *flags)[0] == 1


def test_a_plan_on_which_the_compiler_crashes_is_not_written(xeplan):
    real = needs.mlir_opt()
    tool = compiler_that(
        "import subprocess\ntext = sys.stdin.read()\n"
        "if 'xegpu' in text and 'xegpu-blocking' in str(sys.argv): os.kill(os.getpid(), 9)\n"
        f"sys.exit(subprocess.run([{real!r}, *sys.argv[1:]], input=text, text=True).returncode)"
    )
    status, printed = xeplan(BARE, "plan", "--llvm", "22", "--verify-with", tool, "-o", "out.mlir")
    assert status == 1 and "the compiler crashed (signal 9)" in printed
    assert not Path("out.mlir").exists()

"""A plan can be launched: its registers fit, and the file's launch has the planned size."""

import re
import subprocess

import pytest
import z3

from tests.planner.rules.sketch import Sketch, planned, refused, warnings
from tests.support import files, needs
from xeplan.planner import check, explore, plan
from xeplan.planner.api.formulas import formulas

HOST = """func.func @main(%n: index, %out: memref<256xindex>) {
  %one = arith.constant 1 : index
  %x = arith.constant 32 : index
  %y = arith.constant 2 : index
  %a = memref.alloc() : memref<64x64xf32>
  LAUNCHES
  memref.store %x, %out[%y] : memref<256xindex>
  return
}
"""
LAUNCH = (
    "gpu.launch_func @m::@k blocks in (%x, %y, %one) threads in ({}) args(%a : memref<64x64xf32>)"
)
KERNEL = """gpu.module @m [#xevm.target<chip = "bmg">] {
  gpu.func @k(%A: memref<64x64xf32>) kernel SIZE {
    %row = ROW : index
    %t = xegpu.create_nd_tdesc %A : memref<64x64xf32> -> !xegpu.tensor_desc<64x64xf32>
    %v = arith.constant dense<1.0> : vector<64x64xf32>
    xegpu.store_nd %v, %t[%row, 0] : vector<64x64xf32>, !xegpu.tensor_desc<64x64xf32>
    gpu.return
  }
}
"""


def program(*threads, stated=None, row="arith.constant 0"):
    size = f"attributes {{known_block_size = array<i32: {stated}>}}" if stated else ""
    host = HOST.replace("LAUNCHES", "\n  ".join(map(LAUNCH.format, threads)))
    kernel = KERNEL.replace("SIZE", size).replace("ROW", row)
    return f"module attributes {{gpu.container_module}} {{\n{kernel}{host}}}\n"


def compiled(text, *flags):
    done = subprocess.run([needs.mlir_opt(), *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def launched(text):
    """Each launch's six sizes, as the compiler reads them. It names a constant by its value."""
    clauses = re.findall(r"blocks in \((.*?)\) threads in \((.*?)\)", compiled(text))
    return [[int(n) for n in re.findall(r"%c(\d+)", " ".join(pair))] for pair in clauses]


@pytest.mark.parametrize("stated", [None, "32, 2, 1"])
@pytest.mark.parametrize("form", [str, lambda text: compiled(text, "--mlir-print-op-generic")])
def test_a_constant_launch_follows_the_request_and_its_constants_stay(stated, form):
    text = form(program("%x, %y, %one", "%x, %y, %one", stated=stated))
    report, written = planned(text, llvm="22", subgroups=8)
    assert launched(written) == 2 * [[32, 2, 1, 128, 1, 1]]
    assert re.search(r"memref.store %c32, %\w+\[%c2\]", compiled(written))
    assert ("array<i32: 128, 1, 1>" in written) == bool(stated)
    assert sum("now has 128 work-items" in note.message for note in report.diagnostics) == 2
    assert plan(written, llvm="22").report.kernels[0].subgroups == 8


@pytest.mark.parametrize("form", [str, lambda text: compiled(text, "--mlir-print-op-generic")])
def test_new_thread_counts_have_the_type_of_the_old(form):
    text = program("%x, %y, %one").replace(") args(", ") : i32 args(")
    text = re.sub(r"(%(one|x|y) = .*): index", r"\1: i32", text).replace("memref.store", "//")
    assert launched(planned(form(text), llvm="22", subgroups=2)[1]) == [[32, 2, 1, 32, 1, 1]]


def test_a_launch_of_the_planned_size_is_left_alone():
    report, written = planned(program("%x, %y, %one"), llvm="22", subgroups=4)
    assert HOST.replace("LAUNCHES", LAUNCH.format("%x, %y, %one")) in written
    assert not report.diagnostics


def test_a_launch_of_a_namesake_in_another_module_is_not_touched():
    second = program("%x, %one, %one").replace("xegpu.store_nd", "//").replace("%t = ", "//")
    written = planned(program("%x, %y, %one") + second, llvm="22", subgroups=8)[1]
    assert [sizes[3:] for sizes in launched(written)] == [[128, 1, 1], [32, 1, 1]]


def test_a_subgroup_kernel_keeps_launches_of_several_sizes():
    text = program("%x, %y, %one", "%x, %one, %one", row="gpu.subgroup_id")
    written = planned(text, llvm="22")[1]
    assert [sizes[3:] for sizes in launched(written)] == [[32, 2, 1], [32, 1, 1]]


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (program("%n, %one, %one", stated="64, 1, 1"), "launch.dynamic"),
        (program("%x, %y, %one", row="gpu.subgroup_id"), "launch.observed"),
        (program("%x, %y, %one", row="gpu.num_subgroups"), "launch.observed"),
        (program(stated="64, 1, 1", row="gpu.subgroup_id"), "launch.observed"),
    ],
)
def test_a_launch_that_cannot_follow_is_refused_and_left_out_of_a_sweep(text, rule):
    assert list(refused(text, llvm="22", subgroups=8)) == [rule]
    [fix] = plan(text, llvm="22", subgroups=8).report.kernels[0].fixes
    assert plan(text, llvm="22", **fix.request).report.kernels[0].subgroups == 4
    swept = explore(text, llvm="22", sweep=[2, 4]).report.kernels[0].alternatives
    assert {other.subgroups for other in swept} == {4}


def test_a_launch_of_unknown_size_is_told_what_it_must_be():
    report, _ = planned(program("%n, %one, %one"), llvm="22", subgroups=8)
    assert "must be 128 work-items" in warnings(report)[0][1]


def test_check_finds_a_launch_of_another_size():
    written = planned(program("%x, %y, %one", stated="32, 2, 1"), llvm="22")[1]
    assert check(written, llvm="22", subgroups=8).report.exit_status == 1
    halved = check(written.replace("threads in (%x, %y", "threads in (%x, %one"), llvm="22")
    assert halved.report.exit_status == 1
    assert re.search(r"the launch on line \d+ has 32", halved.summary)


def test_each_plan_of_a_sweep_has_its_own_launch():
    result = explore(program("%x, %y, %one"), llvm="22", sweep=[2, 8])
    counts = [other.subgroups for other in result.report.kernels[0].alternatives]
    assert [launched(text)[0][3] for text in result.alternatives] == [16 * n for n in counts]
    assert set(counts) == {2, 8}


def copy(subgroups, tile="64x256xf32", chip="bmg"):
    k = Sketch(subgroups, chip)
    k.store(k.load(tile))
    return k.text


def test_64_subgroups_cannot_have_256_registers():
    report, written = planned(copy(64), llvm="22")
    assert report.grf == 128
    assert list(refused(copy(64), llvm="22", grf=256)) == ["launch.registers"]
    assert check(written, llvm="22", grf=256).report.exit_status == 1
    script = formulas(copy(64, "16x16xf32"), llvm="22", grf=256)
    assert z3.Z3_eval_smtlib2_string(z3.Context().ref(), script).strip() == "unsat"
    fixes = plan(copy(64), llvm="22", grf=256).report.kernels[0].fixes
    assert [fix.request for fix in fixes] == [{"grf": 128}, {"subgroups": 32}]


@pytest.mark.parametrize(
    ("tile", "grf", "option"),
    [
        ("24x64xf32", 256, None),
        ("64x64xf32", 128, None),
        ("48x64xf32", None, "-ze-opt-large-register-file"),
        ("48x64xf32", 512, "-ze-opt-large-register-file"),
        ("96x64xf32", 512, "-cl-intel-512-GRF-per-thread"),
    ],
)
def test_the_summary_names_the_option_that_a_plan_counts_on(tile, grf, option):
    result = plan(copy(1, tile, "cri"), llvm="22", grf=grf)
    assert result.report.kernels[0].igc_option == option
    assert re.findall(r"igc-cmd-options=([\w-]+)", result.summary) == ([option] if option else [])
    assert ("expect spills" in result.summary) == (grf == 128)


def test_only_cri_has_512_registers():
    result = plan(copy(4), llvm="22", grf=512)
    assert (result.report.exit_status, "no mode of 512" in result.summary) == (2, True)
    for chip, modes in (("bmg", {128, 256}), ("cri", {128, 256, 512})):
        swept = explore(copy(4, "32x32xf32", chip), llvm="22", sweep=[4]).report.kernels[0]
        assert {other.grf for other in swept.alternatives} == modes


def test_cri_has_three_times_the_slm():
    text = files.kernel("other/cri_slm")
    assert planned(text, llvm="main")[0].slm_bytes == 192 * 1024
    assert "budget.slm" in refused(text, llvm="main", chip="bmg")


@pytest.mark.parametrize("command", [plan, check])
def test_pvc_ignores_a_prefetch_without_hints(command):
    def told(text, chip):
        return warnings(command(text, llvm="22", chip=chip).report.kernels[0])

    bare = plan(files.kernel("other/pvc_prefetch"), llvm="22").text
    hinted = bare.replace("{layout =", "{l1_hint = #xegpu.cache_hint<cached>, layout =")
    assert ["cache hints" in message for _, message in told(bare, "pvc")] == [True]
    assert told(hinted, "pvc") == told(bare, "bmg") == []

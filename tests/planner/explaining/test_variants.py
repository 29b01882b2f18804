"""Each alternative is a whole file, though only its own kernel is written and checked again."""

import re

from benchmarks.many_kernels import gemms
from tests.planner.explaining.test_golden import negate
from xeplan.models.errors import Diagnostic
from xeplan.planner import check, explore, plan
from xeplan.planner.emit import recheck

LAUNCH = """  gpu.launch_func @{0}::@k blocks in (%c1, %c1, %c1) threads in (%c128, %c1, %c1)
    args(%X : memref<512x512xf32>, %Y : memref<512x512xf32>)
"""
LAUNCHED = (
    "".join(negate("64x64xf32").replace("@m ", f"@{name} ") for name in "ab")
    + "func.func @host(%X: memref<512x512xf32>, %Y: memref<512x512xf32>) {\n"
    + "  %c1 = arith.constant 1 : index\n  %c128 = arith.constant 128 : index\n"
    + "".join(map(LAUNCH.format, "ab"))
    + "  return\n}\n"
)


def test_an_alternative_changes_one_kernel_and_defines_just_the_aliases_that_it_uses():
    result = explore(gemms(2, alike=True) + negate("64x64xf32"), top=2)
    best = [kernel.cost for kernel in result.report.kernels]
    expected = [
        [*best[:at], other.cost, *best[at + 1 :]]
        for at, kernel in enumerate(result.report.kernels)
        for other in kernel.alternatives
    ]
    assert len(set(result.alternatives)) > 3
    for text, costs in zip(result.alternatives, expected, strict=True):
        assert check(text).report.exit_status == 0
        assert [kernel.cost for kernel in plan(text).report.kernels] == costs
        defined = re.findall(r"^(#\w+) = (.*)", text, re.MULTILINE)
        assert len(dict(defined)) == len({layout for _, layout in defined}) == len(defined)
        assert all(len(re.findall(rf"{name}\b", text)) > 1 for name, _ in defined)


def test_launches_of_one_host_function_follow_their_own_kernels():
    result = explore(LAUNCHED, subgroups=4, sweep=[2], grf=128)
    counts = [[k.subgroups for k in check(text).report.kernels] for text in result.alternatives]
    assert sorted(set(map(tuple, counts))) == [(2, 4), (4, 2)]
    assert all(check(text).report.exit_status == 0 for text in result.alternatives)


def test_the_checker_reads_each_alternative_once_and_can_reject_it(monkeypatch):
    checked, real = [], recheck.check_kernel

    def rejecting(kernel, setting):
        checked.append(kernel.name)
        fault = Diagnostic(severity="error", line=kernel.function.line, column=1, message="no")
        return [fault] if len(checked) == 7 else real(kernel, setting)

    monkeypatch.setattr(recheck, "check_kernel", rejecting)
    result = explore(gemms(3, alike=True), top=2)
    assert checked == [f"gemm{n}" for n in (0, 1, 2, 0, 0, 1, 1, 2, 2)]
    assert [len(kernel.alternatives) for kernel in result.report.kernels] == [2, 1, 2]
    assert len(result.alternatives) == 5
    assert "an alternative is left out" in result.summary

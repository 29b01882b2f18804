"""A plan that the checker rejects is never written, and the next one is tried."""

from tests.support import files
from xeplan.planner import plan
from xeplan.planner.emit import recheck

GEMM = files.kernel("reference/gemm_f16")


def rejecting(monkeypatch, dislikes):
    check_kernel = recheck.check_kernel

    def stricter(kernel, setting):
        layouts = [layout for op in kernel.ops for layout in op.layouts().values()]
        if any(dislikes(layout.effective("sg_layout")) for layout in layouts):
            return [kernel.function.diagnostic("error", "not this grid")]
        return check_kernel(kernel, setting)

    monkeypatch.setattr(recheck, "check_kernel", stricter)


def test_the_next_plan_is_written_and_is_not_called_optimal(monkeypatch):
    [best] = plan(GEMM).report.kernels
    rejecting(monkeypatch, lambda grid: grid in ((8, 4), (4, 8)))
    result = plan(GEMM)
    [report] = result.report.kernels
    assert (report.status, report.lower_bound) == ("feasible", best.cost)
    assert report.cost > best.cost and "sg_layout = [8, 4]" not in result.text
    assert any(d.severity == "warning" and "not this grid" in d.message for d in report.diagnostics)


def test_if_none_passes_nothing_is_written(monkeypatch):
    rejecting(monkeypatch, lambda grid: True)
    result = plan(GEMM)
    assert (result.report.kernels[0].status, result.text) == ("unknown", None)

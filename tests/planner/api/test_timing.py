"""What a time limit does to verdicts and lists. How long things take is for `benchmarks.scale`."""

import gc
import re
from itertools import count
from math import inf

import pytest

from benchmarks.generators.graphs import chain
from tests.support import files
from xeplan.planner import InputError, explore, plan
from xeplan.planner.api import commands, timing
from xeplan.planner.formulate import encoding
from xeplan.solvers.deadline import Deadline

GEMM = files.kernel("reference/gemm_f16")


def test_a_limit_too_short_for_any_plan_names_one_that_is_long_enough(monkeypatch):
    monkeypatch.setattr(timing, "_QUICKEST", 0.1)
    [short] = plan(chain(30, 1), time_limit=0.5).report.kernels
    assert short.status == "unknown"
    enough = float(
        re.search(r"time limit of at least ([\d.]+) s", short.diagnostics[-1].message)[1]
    )
    assert plan(chain(30, 1), time_limit=enough).text
    assert not plan(chain(30, 1), time_limit=enough - 0.1).text


def test_a_search_that_is_overdue_ends_without_a_verdict(monkeypatch):
    monkeypatch.setattr(commands, "search_deadline", lambda job: Deadline(0, at_most=0))
    [report] = plan(GEMM).report.kernels
    assert report.status == "unknown"
    assert "time limit" in report.diagnostics[-1].message


def test_a_formula_that_is_too_large_is_not_taken_for_a_conflict(monkeypatch):
    pins = {"%a": "lane_layout = [2, 8]"}
    assert plan(GEMM, pins=pins).report.kernels[0].status == "unsatisfiable"
    monkeypatch.setattr(encoding, "_MOST_LINES", 10)
    result = plan(GEMM, pins=pins)
    assert result.report.kernels[0].status == "unknown"
    assert "too large to prove" in result.summary


def test_a_small_kernel_gets_its_plan_under_any_limit():
    [report] = plan(GEMM, time_limit=1e-6).report.kernels
    assert report.status == "feasible"
    assert report.lower_bound <= plan(GEMM).report.kernels[0].cost <= report.cost


@pytest.mark.parametrize("name", ["llm/gemv", "other/gather_dense", "llm/rope_interleaved"])
def test_no_limit_gives_a_bound_above_the_optimum(name, monkeypatch):
    """Time runs out at one look at the clock after another, through the choice of rewrites."""
    looks, stop = count(), inf
    monkeypatch.setattr(Deadline, "left", property(lambda _: 60.0 * (next(looks) < stop)))
    optimum, statuses = plan(files.kernel(name)).report.kernels[0].cost, set()
    total = next(looks)
    for tenth in range(10):
        looks, stop = count(), total * tenth // 10
        [report] = plan(files.kernel(name)).report.kernels
        statuses.add(report.status)
        assert not report.planned or report.lower_bound <= optimum <= report.cost, tenth
        assert report.status != "optimal" or report.cost == optimum, tenth
    assert "feasible" in statuses


@pytest.mark.parametrize("options", [{"top": 3}, {"sweep": [16, 32]}])
def test_a_list_that_is_cut_short_says_so(options, monkeypatch):
    assert "time ran out" not in explore(GEMM, **options).summary
    monkeypatch.setattr(commands, "second_deadline", lambda one: Deadline(0))
    result = explore(GEMM, **options)
    assert "time ran out" in result.summary
    assert "no plan was found" not in result.summary
    assert [one.subgroups for one in result.report.kernels[0].alternatives] == [32]


@pytest.mark.parametrize("threshold", [0, 123])
def test_the_callers_collector_is_left_as_it_was(threshold):
    before = gc.get_threshold()
    gc.set_threshold(threshold)
    try:
        plan(GEMM)
        with pytest.raises(InputError):
            plan("not MLIR")
        assert gc.get_threshold() == (threshold, *before[1:])
    finally:
        gc.set_threshold(*before)

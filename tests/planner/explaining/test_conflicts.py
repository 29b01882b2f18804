"""Conflicts and fixes of random requests, judged by a fresh Z3 and through the public API."""

import re
from functools import cache
from itertools import chain, combinations
from pathlib import Path

import pytest
import z3

from tests.support.pins import tiny_request
from xeplan.planner import check, plan
from xeplan.planner.api.formulas import formulas

EXAMPLES = Path(__file__).parents[3] / "examples"
SEEDS = (1, 2, 6, 8, 11, 23, 40, 55)


@cache
def asked(seed):
    text, request = tiny_request(seed, pins=(1, 2, 3, 4))
    return text, request, plan(text, request).report.kernels[0]


class Statement:
    """The dumped constraints, each behind a switch, in a solver of the test's own."""

    def __init__(self, text, request):
        self.context, self.switches, lines = z3.Context(), {}, []
        for line in formulas(text, request).splitlines()[1:-1]:
            if named := re.fullmatch(
                r"\(assert \(! (.*) :named \|(\S+) at (\d+):\d+ #(\d+)\|\)\)", line
            ):
                formula, rule, at, number = named.groups()
                key = (rule, int(at), lines[-1].removeprefix("; "))
                self.switches.setdefault(key, []).append(z3.Bool(f"on{number}", self.context))
                line = f"(declare-const on{number} Bool) (assert (=> on{number} {formula}))"
            lines.append(line)
        self.solver = z3.SolverFor("QF_FD", ctx=self.context)
        self.solver.from_string("\n".join(lines))

    def verdict(self, causes):
        keys = [(cause.rule, cause.line, ascii(cause.message)[1:-1]) for cause in causes]
        return self.solver.check([switch for key in keys for switch in self.switches[key]])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_conflict_is_unsatisfiable_and_needs_every_member(seed):
    text, request, report = asked(seed)
    assert report.status == "unsatisfiable"
    statement = Statement(text, request)
    assert statement.verdict(report.conflict) == z3.unsat
    for rest in combinations(report.conflict, len(report.conflict) - 1):
        assert statement.verdict(rest) == z3.sat, set(report.conflict) - set(rest)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_fix_gives_a_checked_plan_at_its_cost(seed):
    text, request, report = asked(seed)
    assert report.fixes
    costs = [fix.cost for fix in report.fixes if fix.tested]
    assert costs == sorted(costs)
    for fix in report.fixes:
        result = plan(fix.kernel or text, request, **fix.request)
        assert result.report.kernels[0].cost == fix.cost, fix.message
        checked = check(result.mlir(), request, **{**fix.request, "pins": {}, "unpin": ()})
        assert checked.report.exit_status == 0, fix.message


@pytest.mark.parametrize("seed", SEEDS)
def test_no_fewer_pins_can_be_dropped(seed):
    text, request, report = asked(seed)
    [kept] = [fix.request["pins"] for fix in report.fixes if fix.kind == "pins"]
    assert len(kept) < len(request.pins)
    for more in combinations(request.pins.items(), len(kept) + 1):
        if len(more) < len(request.pins):
            statement = Statement(text, request.model_copy(update={"pins": dict(more)}))
            assert statement.solver.check(*chain(*statement.switches.values())) == z3.unsat


@pytest.mark.parametrize("seed", range(2, 8))
def test_a_time_limit_is_never_reported_as_unsatisfiable(seed):
    text, request = tiny_request(seed, pins=(0, 1))
    [full], [hurried] = (plan(text, request, time_limit=t).report.kernels for t in (600, 1e-6))
    assert hurried.status in (full.status, "feasible", "unknown")
    if hurried.planned:
        assert hurried.lower_bound <= full.cost <= hurried.cost


def test_a_planned_file_is_offered_a_replan_where_that_is_cheaper():
    planned = plan(EXAMPLES / "gemm.mlir", llvm="main").text
    fixes = {fix.kind: fix for fix in plan(planned, llvm="22").report.kernels[0].fixes}
    fresh = plan(EXAMPLES / "gemm.mlir", llvm="22").report.kernels[0]
    assert fixes["replan"].cost == fresh.cost < fixes["pins"].cost
    assert "may fail" in fixes["pins"].message


def test_the_nearest_layout_of_a_shared_load_does_not_count_on_repeating_it():
    pins = {"%x": "sg_layout = [2, 4], sg_data = [64, 16]"}
    [report] = plan(EXAMPLES / "softmax.mlir", llvm="22", pins=pins).report.kernels
    assert "layout" in {fix.kind for fix in report.fixes}

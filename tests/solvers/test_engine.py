"""Every solver leaves Ctrl-C to Python, and `unknown` is never an answer."""

import re
import signal
import threading

import pytest
import z3

from tests.support import files
from xeplan.models.layout import Layout
from xeplan.planner import plan
from xeplan.solvers import engine
from xeplan.solvers.conflicts import Undecided, least_hitting_set
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.donor import _search, solve_donor
from xeplan.solvers.watchdog import in_time


def pigeons(holes):
    seats = [[f"p{p}_{h}" for h in range(holes)] for p in range(holes + 1)]
    lines = [f"(declare-const {seat} Bool)" for row in seats for seat in row]
    lines += [f"(assert (or {' '.join(row)}))" for row in seats]
    for hole in zip(*seats, strict=True):
        lines += [f"(assert (not (and {a} {b})))" for at, a in enumerate(hole) for b in hole[:at]]
    return "".join(lines)


@pytest.mark.parametrize("make", [engine.finite_solver, engine.integer_solver, engine.optimizer])
def test_ctrl_c_during_a_check_reaches_python(make):
    solver, heard = make(), []
    solver.from_string(pigeons(20))
    before = signal.signal(signal.SIGINT, lambda number, frame: heard.append(number))
    press = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    try:
        press.start()
        verdict = in_time(solver.check, solver.ctx, Deadline(0.25))
        press.join()
    finally:
        signal.signal(signal.SIGINT, before)
    assert (verdict, heard) == (None, [signal.SIGINT])


def test_no_other_module_makes_a_solver():
    makes = re.compile(r"z3\.(\w*Solver\w*|Optimize|Context|Tactic)\(")
    sources = (
        p for part in ("models", "solvers", "planner") for p in (files.ROOT / part).rglob("*.py")
    )
    assert [path.name for path in sources if makes.search(path.read_text())] == ["engine.py"]


@pytest.fixture
def giving_up(monkeypatch):
    for kind in (z3.Solver, z3.Optimize):
        monkeypatch.setattr(kind, "check", lambda self: z3.unknown)


def test_unknown_is_not_taken_for_a_verdict(giving_up):
    with pytest.raises(Undecided):
        least_hitting_set([{1, 2}, {2, 3}])
    _search.cache_clear()
    rows, pairs = (Layout(lane_layout=(n, 1), lane_data=(1, 1)) for n in (8, 2))
    with pytest.raises(Undecided):
        solve_donor.__wrapped__((8, 2), 16, rows, pairs)


def test_a_plan_that_z3_cannot_confirm_is_not_optimal(giving_up):
    [report] = plan(files.kernel("reference/add_f16"), llvm="22").report.kernels
    assert report.status == "feasible"

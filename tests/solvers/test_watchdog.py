"""Z3 is stopped at the deadline, and a stopped check says nothing."""

from threading import Semaphore
from types import SimpleNamespace

import z3

from tests.support.problems import ample
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.watchdog import in_time


def pigeons(count, holes):
    solver = z3.SolverFor("QF_FD", ctx=z3.Context())
    sits = [[z3.Bool(f"p{p}_{h}", solver.ctx) for h in range(holes)] for p in range(count)]
    solver.add([z3.Or(row) for row in sits])
    for hole in zip(*sits, strict=True):
        solver.add([z3.Not(z3.And(a, b)) for at, a in enumerate(hole) for b in hole[:at]])
    return solver


def test_a_check_that_ends_in_time_gives_its_verdict():
    for count, verdict in ((3, z3.sat), (4, z3.unsat)):
        solver = pigeons(count, 3)
        assert in_time(solver.check, solver.ctx, ample()) == verdict


def test_a_check_that_would_take_years_is_stopped():
    solver = pigeons(21, 20)
    assert in_time(solver.check, solver.ctx, Deadline(0.05)) is None


def test_a_check_that_shrugs_off_an_interrupt_gets_more():
    interrupts = Semaphore(0)
    heard = []

    def stubborn():
        heard.extend(interrupts.acquire(timeout=30) for _ in range(3))
        return z3.sat

    assert in_time(stubborn, SimpleNamespace(interrupt=interrupts.release), Deadline(0)) is None
    assert heard == [True] * 3

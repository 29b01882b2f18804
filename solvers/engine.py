"""The one place where a Z3 solver is made.

A context of its own makes a solver safe in threads, and independent of earlier calls.
None takes over Ctrl-C: Z3 swaps the process's handler around each check, and Z3 4.13 crashes when
two threads do that at once.
"""

import threading

import z3

_thread = threading.local()


def context() -> z3.Context:
    """For several solvers in turn, which is quicker than a context for each."""
    return z3.Context()


def shared_context() -> z3.Context:
    """This thread's, for questions whose answer cannot depend on earlier ones."""
    if getattr(_thread, "context", None) is None:
        _thread.context = z3.Context()
    return _thread.context


def drop_shared_context() -> None:
    _thread.context = None


def finite_solver(context: z3.Context | None = None, conflicts: int | None = None) -> z3.Solver:
    """For Booleans and pseudo-Boolean sums. A check gives up after so many `conflicts`."""
    limits = {"max_conflicts": conflicts} if conflicts else {}
    return _without_signals(z3.SolverFor("QF_FD", ctx=context or z3.Context()), **limits)


def integer_solver() -> z3.Solver:
    """For linear integer arithmetic."""
    return _without_signals(z3.SimpleSolver(ctx=z3.Context()))


def optimizer() -> z3.Optimize:
    """For weighted soft constraints."""
    return _without_signals(z3.Optimize(ctx=z3.Context()))


def _without_signals(solver: z3.Solver | z3.Optimize, **options: int) -> z3.Solver | z3.Optimize:
    solver.set(ctrl_c=False, **options)
    return solver

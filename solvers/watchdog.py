"""Hold Z3 to a deadline.

Its own `timeout` cancels once. MaxSAT can clear that between two cores, and run on for minutes.
"""

from collections.abc import Callable
from threading import Event, Thread
from typing import TypeVar

import z3

from xeplan.solvers.problem import Deadline

_AGAIN_SECONDS = 0.01

Verdict = TypeVar("Verdict")


def in_time(
    check: Callable[[], Verdict], context: z3.Context, deadline: Deadline
) -> Verdict | None:
    """What `check` says; None if it had to be interrupted, which also spoils the context."""
    done, late = Event(), Event()

    def watch(seconds: float) -> None:
        while not done.wait(_AGAIN_SECONDS if late.is_set() else seconds):
            late.set()
            context.interrupt()

    watcher = Thread(target=watch, args=(deadline.left,), daemon=True)
    watcher.start()
    try:
        verdict = check()
    finally:
        done.set()
        watcher.join()
    return None if late.is_set() else verdict

"""Hold Z3 to a deadline. Its own `timeout` counts wall time, and cancels only once."""

import time
from collections.abc import Callable
from threading import Event, Thread
from typing import TypeVar

import z3

from xeplan.solvers.deadline import Deadline

_POLL_SECONDS = 0.02

Verdict = TypeVar("Verdict")


def in_time(
    check: Callable[[], Verdict], context: z3.Context, deadline: Deadline
) -> Verdict | None:
    """What `check` says; None if it had to be interrupted, which also spoils the context."""
    done, late = Event(), Event()
    # No portable clock gives another thread's CPU time, so the watcher counts the process's.
    cpu_end = time.process_time() + deadline.left

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            if time.process_time() > cpu_end or time.monotonic() > deadline.wall_end:
                late.set()
                context.interrupt()

    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    try:
        verdict = check()
    finally:
        done.set()
        watcher.join()
    return None if late.is_set() else verdict

"""Time limits, in the planner's own CPU time, so that a busy machine does not change a verdict."""

from __future__ import annotations

import time
from math import inf

# Wall time is the backstop, at this many times the limit.
WALL_FACTOR = 4


class OutOfTime(Exception):
    """A step that has no use when half done was given up."""


class Overdue(Exception):
    """Even the steps that a first plan needs must stop."""


class Deadline:
    """It counts the CPU time of the thread that made it, and only that thread may ask it.

    A search that has no plan yet goes on past `seconds`, for up to `at_most` in all.
    """

    def __init__(
        self, seconds: float, wall_seconds: float | None = None, at_most: float = inf
    ) -> None:
        now = time.thread_time()
        self._cpu_end, self._last_end = now + seconds, now + at_most
        self.wall_end = time.monotonic() + (wall_seconds or WALL_FACTOR * seconds)

    @property
    def left(self) -> float:
        cpu, wall = self._cpu_end - time.thread_time(), self.wall_end - time.monotonic()
        return max(min(cpu, wall), 0.0)

    @property
    def overdue(self) -> bool:
        return time.thread_time() > self._last_end

    def check_overdue(self) -> None:
        if self.overdue:
            raise Overdue

    def check(self) -> None:
        if not self.left:
            raise OutOfTime

    def share(self, part: float, at_least: float = 0.0) -> Deadline:
        wall = max((self.wall_end - time.monotonic()) * part, WALL_FACTOR * at_least, 1e-9)
        share = Deadline(max(self.left * part, at_least), wall)
        share._last_end = self._last_end
        return share

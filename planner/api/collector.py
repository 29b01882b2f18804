"""Keep Python's garbage collector out of a command.

A command's objects live until it ends. Collections on the way find nothing, and move them to the
oldest generation, so that every few commands pay for a pass over all of the caller's objects.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

# More objects than a kernel of 5,000 ops takes.
ALLOCATIONS = 2_000_000

_lock = Lock()
# The caller's threshold, once for each command that is running.
_saved: list[int] = []


@contextmanager
def rare_collections() -> Iterator[None]:
    with _lock:
        _saved.append(_saved[0] if _saved else gc.get_threshold()[0])
        if 0 < _saved[0] < ALLOCATIONS:
            gc.set_threshold(ALLOCATIONS)
    try:
        yield
    finally:
        with _lock:
            threshold = _saved.pop()
            if not _saved:
                gc.set_threshold(threshold)

"""The caches that hold candidate tables and what is computed from them.

They keep each other's entries alive, so a limit on each would not limit memory. Instead all are
emptied together, between kernels, once enough rows have been made. Results never depend on them.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., object])
_MOST_ROWS = 600_000
_clearers: list[Callable[[], None]] = []
_rows: list[int] = []


def remembered(function: _Function) -> _Function:
    cached = cache(function)
    _clearers.append(cached.cache_clear)
    return cast(_Function, cached)


def count_rows(number: int) -> None:
    _rows.append(number)


def forget_if_large() -> None:
    if sum(_rows) > _MOST_ROWS:
        _rows.clear()
        for clear in _clearers:
            clear()

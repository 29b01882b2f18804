"""An owner for results that are dear to compute and often asked for again."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, TypeVarTuple

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")
_MISSING: Any = object()


class Memo:
    """`memo(function, *arguments)` calls a pure function once for each set of arguments."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def __call__(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        key = (function, arguments)
        result: Result = self._results.get(key, _MISSING)
        if result is _MISSING:
            self._results[key] = result = function(*arguments)
        return result

    def clear(self) -> None:
        """Results refer to their memo, so this frees them sooner than the collector would."""
        self._results.clear()

    def keep_under(self, results: int) -> None:
        """Forget all, if there are more. Results keep each other alive, so less would not help."""
        if len(self._results) > results:
            self.clear()

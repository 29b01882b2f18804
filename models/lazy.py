"""`functools.cached_property` without the lock that it has until Python 3.11.

That lock is one for all objects of a class, so it costs time, and makes threads take turns.
"""

import functools
from typing import Any, Self, TypeVar, overload

Result = TypeVar("Result")


class cached_property(functools.cached_property[Result]):
    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> Result: ...

    def __get__(self, instance: object, owner: type[Any] | None = None) -> Self | Result:
        if instance is None:
            return self
        result = instance.__dict__[self.attrname or ""] = self.func(instance)
        return result

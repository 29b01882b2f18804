"""Small phrases for messages."""

from collections.abc import Iterable


def either(values: Iterable[object]) -> str:
    """`1, 2 or 4`."""
    *most, last = map(str, values)
    return f"{', '.join(most)} or {last}" if most else last

"""The trip counts that a request gives for single loops."""

from xeplan.models.errors import Diagnostic
from xeplan.models.kernel import Kernel, Op, is_named, split_name
from xeplan.models.request import Request
from xeplan.planner.analysis.control import LOOPS


def loops_named(kernel: Kernel, name: str) -> list[Op]:
    """The loops at `line:12`, or with this counter or result."""
    owner, name = split_name(name)
    if owner and not is_named(kernel.symbol, owner):
        return []
    return [op for op in kernel.ops if op.name in LOOPS and name in _names(op)]


def _names(loop: Op) -> set[str]:
    values = [*loop.results, *(value for block in loop.regions for value in block.arguments)]
    places = {f"line:{loop.line}", f"line:{loop.line}:{loop.column}"}
    return places | {value.name.partition("#")[0] for value in values}


def given_trips(
    kernel: Kernel, request: Request, notes: list[Diagnostic]
) -> tuple[tuple[tuple[int, int], int], ...]:
    """Each count by the line and column of its loop, which transforms keep."""
    given = {}
    for name, count in request.trips.items():
        for loop in loops_named(kernel, name):
            known = loop.attrs.get("trip_count")
            if known is None:
                given[loop.line, loop.column] = count
            elif known != count:
                message = f"this loop runs {known:,} times, so `--trips {name}={count}` is ignored"
                notes.append(loop.diagnostic("warning", message))
    return tuple(given.items())

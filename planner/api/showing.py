"""`show`: who holds each element, in the terminal or on a page."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from xeplan.models.errors import InputError
from xeplan.models.layout import Grid
from xeplan.models.report import KernelReport
from xeplan.models.request import Request
from xeplan.planner.api import commands
from xeplan.planner.attempt import Attempt, second_deadline
from xeplan.planner.explaining import exploring
from xeplan.planner.explaining.differences import short
from xeplan.planner.explaining.variants import Variants
from xeplan.planner.mlir.program import Program
from xeplan.planner.mlir.shorthand import layout_from, vector_from
from xeplan.planner.report.grid import grids
from xeplan.planner.report.shown import chosen, names, require_value, shown_values
from xeplan.planner.report.text import printable

_ALTERNATIVES = 5


def show_html(source: commands.Input, request: Request | None = None, **options: Any) -> str:
    """One self-contained page on the plans of `source`, or on why a kernel has none.

    `options` are fields of `Request`. InputError is raised if the file or request cannot be read.
    """
    return page_of(commands.program_of(source), commands.request_with(request, options))[0]


def page_of(
    program: Program, request: Request, value: str | None = None
) -> tuple[str, list[KernelReport]]:
    """The page, opened at `value`, and the reports that it shows."""
    from xeplan.planner.report.page import page

    attempts, failures = _planned(program, request, value)
    variants = Variants(attempts)
    for one in attempts:
        if one.report.planned:
            deadline = second_deadline(one)
            exploring.record(one, exploring.top(one, _ALTERNATIVES, None, None, deadline), variants)
            one.seconds_left = deadline.left  # the page solves again, for its reasons
    return page(program, attempts, failures, value), _reports(attempts, failures)


def _planned(
    program: Program, request: Request, value: str | None
) -> tuple[list[Attempt], list[KernelReport]]:
    _, attempts, failures, _ = commands.plan_all(program, request, {})
    if not failures:  # the value may be in a kernel that could not be read
        require_value(attempts, value)
    return attempts, failures


def _reports(attempts: list[Attempt], failures: list[KernelReport]) -> list[KernelReport]:
    return sorted([*(one.report for one in attempts), *failures], key=lambda report: report.line)


def layout_lines(
    type: str, layout: str, subgroups: int | None, by: Grid | None, width: int
) -> list[Text]:
    """The layout of `--layout`. With more `subgroups` than its grid has, the rest hold replicas."""
    vector = vector_from(type)
    given = layout_from(layout, vector.shape)
    needed = given.owners("sg")
    if needed > (subgroups or needed):
        raise InputError(f"the layout needs {needed} subgroups, but there are {subgroups}")
    ids = range(subgroups or needed)
    return [
        Text(str(vector), "bold"),
        Text(short(given)),
        *grids(given, vector.shape, ids, by, width),
    ]


def value_lines(
    program: Program, request: Request, name: str | None, by: Grid | None, width: int
) -> tuple[list[Text], list[KernelReport]]:
    """The values called `name`, or else one value of each kernel and the names of the others."""
    attempts, failures = _planned(program, request, name)
    return list(_lines(attempts, name, by, width)), _reports(attempts, failures)


def _lines(
    attempts: list[Attempt], name: str | None, by: Grid | None, width: int
) -> Iterator[Text]:
    gap: list[Text] = []
    for attempt in attempts:
        report, values = attempt.report, shown_values(attempt)
        for one in chosen(values, name):
            planned = one.planned
            yield from gap
            yield Text.assemble(
                (f"{planned.name}: {planned.type}", "bold"),
                printable(f", from {planned.op} at line {planned.line} of {report.symbol}"),
            )
            yield Text(short(one.layout))
            yield from grids(one.layout, one.value.type.shape, one.ids, by, width)
            gap = [Text()]
        if name is None and len(values) > 1:
            yield from (Text(), Text(f"choose with --value: {names(values)}"))
        elif report.planned and not values and name is None:
            yield Text(printable(f"{report.symbol} has no vectors"))

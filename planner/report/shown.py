"""A report's values with their types and layouts read back, for the views that draw them."""

from __future__ import annotations

from dataclasses import dataclass

from xeplan.models.errors import InputError
from xeplan.models.kernel import Kernel, Value
from xeplan.models.layout import AnyLayout
from xeplan.models.report import KernelReport, PlannedValue
from xeplan.planner.mlir.attributes import parse_layout
from xeplan.planner.mlir.program import Program, source_of


@dataclass(frozen=True)
class Shown:
    planned: PlannedValue
    value: Value
    layout: AnyLayout
    # The subgroups that compute it. A grid numbers them from the first.
    ids: range


def kernel_of(program: Program, report: KernelReport) -> Kernel | None:
    """The kernel as written, unless it could not be read."""
    kernels = source_of(program).kernels
    return next(
        (k for k in kernels if (k.name, k.function.line) == (report.name, report.line)), None
    )


def shown_values(program: Program, report: KernelReport) -> list[Shown]:
    """In the order of the text. Names alone do not tell values apart: regions may repeat them."""
    kernel, found = kernel_of(program, report), []
    if kernel is None or not report.subgroups:
        return []
    planned: dict[tuple[str, int], list[PlannedValue]] = {}
    for entry in report.values:
        planned.setdefault((entry.name, entry.line), []).append(entry)
    for value in kernel.values:
        op = value.op or kernel.function
        entries = planned.get((value.name, op.line), [])
        if match := next((entry for entry in entries if entry.type == str(value.type)), None):
            entries.remove(match)
            ranges = (outer.attrs.get("sg_id_range") for outer in op.ancestors())
            first, end = next(filter(None, ranges), (0, report.subgroups))
            found.append(Shown(match, value, parse_layout(match.layout), range(first, end)))
    return found


def named(values: list[Shown], name: str) -> list[Shown]:
    """`%r` also stands for `%r#0` and `%r#1`, and the `%` may be left out."""
    name = f"%{name.removeprefix('%')}"
    return [one for one in values if name in (one.value.name, one.value.name.partition("#")[0])]


def default_value(values: list[Shown]) -> Shown:
    """The first product, else the first load, else the first value."""
    for prefix in ("xegpu.dpas", "xegpu.load"):
        for one in values:
            if one.planned.op.startswith(prefix):
                return one
    return values[0]


def require_value(program: Program, reports: list[KernelReport], name: str | None) -> None:
    """Raises InputError if every kernel has a plan and none has a vector of this name."""
    if name is None or not all(report.planned for report in reports):
        return
    values = [one for report in reports for one in shown_values(program, report)]
    if not named(values, name):
        raise InputError(f"no planned vector is named `{name}`; there are {names(values)}")


def names(values: list[Shown], most: int = 60) -> str:
    listed = list(dict.fromkeys(one.value.name for one in values))
    more = f" and {len(listed) - most:,} more" * (len(listed) > most)
    return (" ".join(listed[:most]) or "none") + more

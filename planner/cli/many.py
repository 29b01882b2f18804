"""Run `plan`, `check` or `verify` on one file or many, and print what came of it."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import inf

from xeplan.models.errors import Diagnostic, InputError
from xeplan.models.report import KernelReport, Result
from xeplan.models.request import Request
from xeplan.planner.api.batch import Action, Task, failure, run_tasks
from xeplan.planner.cli.files import echo, write_atomically
from xeplan.planner.cli.interrupts import interruptibly
from xeplan.planner.cli.output import print_report, status_of, with_warning
from xeplan.planner.cli.paths import stale_output
from xeplan.planner.report.text import printable, remarks


def run_files(
    args: Namespace,
    tasks: Mapping[str, Task | Result],
    action: Action,
    request: Request,
    outputs: Mapping[str, str],
    tool_seconds: float = 0,
) -> int:
    """`tool_seconds` is the time that `action` may spend in another program."""
    names, results = list(tasks), {}

    def finish(index: int, result: Result) -> None:
        name = names[index]
        if result.text is not None and name in outputs:
            try:
                write_atomically(outputs[name], result.text, make_folders=bool(args.out_dir))
            except InputError as error:
                result = failure(name, error)
        if result.text is None and name in outputs:
            result = with_warning(result, stale_output(name, outputs[name]))
        results[name] = result

    only = tasks[names[0]]
    if len(tasks) == 1 and isinstance(only, Task) and not tool_seconds:
        finish(0, interruptibly(only.run, action, request))
    else:
        with _progress(len(tasks), args.quiet) as advance:

            def on_result(index: int, result: Result) -> None:
                finish(index, result)
                advance()

            run_tasks(
                list(tasks.values()),
                action,
                request,
                jobs=args.jobs,
                on_result=on_result,
                extra_seconds=tool_seconds,
            )
    return _conclude(args, [results[name] for name in names])


def _conclude(args: Namespace, results: Sequence[Result]) -> int:
    ranked = getattr(args, "sort", None)
    if ranked:
        results = sorted(results, key=partial(_total, ranked))
    if args.json:
        print_report(results)
    for result in results:
        if status_of(result) or (len(results) == 1 and not args.quiet):
            echo(result.summary, err=True)
        elif not args.quiet:
            echo("".join(map(remarks, result.report.kernels)), err=True)
    if len(results) > 1 and not args.quiet:
        kernels = [kernel for result in results for kernel in result.report.kernels]
        echo(_table(kernels, args.command == "check"), err=True)
    if ranked == "launch_cost" and not args.quiet:
        echo(_unknown_grids(results), err=True)
    return max(map(status_of, results))


def _total(key: str, result: Result) -> float:
    """A file's kernels run one after the other. A file without a plan comes last."""
    costs = [getattr(kernel, key) for kernel in result.report.kernels]
    return inf if None in costs or status_of(result) else float(sum(costs))


def _unknown_grids(results: Sequence[Result]) -> str:
    message = (
        "the grid is not known, so the launch cost cannot be compared with that of another tile "
        "size; give the kernel a `known_grid_size`"
    )
    return "".join(
        printable(
            Diagnostic(severity="note", line=k.line, column=1, message=message).render(k.file)
        )
        + "\n"
        for result in results
        for k in result.report.kernels
        if k.launch_cost is not None and k.workgroups is None
    )


@contextmanager
def _progress(total: int, quiet: bool) -> Iterator[Callable[[], None]]:
    if quiet or total == 1 or not (sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (BarColumn(), MofNCompleteColumn(), "files", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        bar = progress.add_task("", total=total)
        yield lambda: progress.advance(bar)


def _verdict(kernel: KernelReport, checking: bool) -> str:
    if kernel.verification and (kernel.cost is None or kernel.verification.verdict != "right"):
        return kernel.verification.verdict.replace("_", " ")
    if checking and kernel.status not in ("error", "unknown"):
        return "right" if kernel.planned else "wrong"
    return kernel.status


def _table(kernels: Sequence[KernelReport], checking: bool) -> str:
    """Plain columns: a path is never cut or wrapped, so the table can be searched."""
    head = ("file", "kernel", "status", "level", "subgroups", "cost", "launch cost")
    rows: list[tuple[str, ...]] = [head]
    for kernel in kernels:
        costs = ("-" if n is None else f"{n:,}" for n in (kernel.cost, kernel.launch_cost))
        name = kernel.symbol or "-"
        setting = (kernel.level or "-", str(kernel.subgroups or "-"))
        rows.append((kernel.file, name, _verdict(kernel, checking), *setting, *costs))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(f"{c:{side}{w}}" for c, side, w in zip(row, "<<<<>>>", widths, strict=True))
        for row in rows
    ]
    counts = Counter(_verdict(kernel, checking) for kernel in kernels)
    total = ", ".join(f"{number} {verdict}" for verdict, number in counts.most_common())
    return printable("\n".join([*lines, total]))

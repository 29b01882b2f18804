"""What the commands print: summaries, errors and the JSON report."""

from __future__ import annotations

import json
import re
import sys
from argparse import Namespace
from collections.abc import Iterable

from pydantic_core import to_jsonable_python

from xeplan.models.errors import Diagnostic, InputError
from xeplan.models.report import Report, Result
from xeplan.planner.api.batch import as_input_error, failure
from xeplan.planner.cli.files import STDIN, echo
from xeplan.planner.cli.paths import stale_outputs
from xeplan.planner.report.text import printable

_NOT_UTF8 = re.compile("[\ud800-\udfff]")


def print_report(results: Iterable[Result]) -> None:
    report = Report(kernels=[kernel for result in results for kernel in result.report.kernels])
    text = json.dumps(report.model_dump(), indent=2, ensure_ascii=False, default=to_jsonable_python)
    # JSON has no way to write bytes that are not UTF-8.
    echo(_NOT_UTF8.sub("\ufffd", text))


def _errors_of(result: Result) -> str:
    return "".join(
        printable(diagnostic.render(kernel.file)) + "\n"
        for kernel in result.report.kernels
        for diagnostic in kernel.diagnostics
        if diagnostic.severity == "error"
    )


def status_of(result: Result) -> int:
    """A plan that `--verify` rejects keeps its status in the report, but is a fault."""
    return max(result.report.exit_status, 1 if _errors_of(result) else 0)


def with_warning(result: Result, message: str | None) -> Result:
    """The result with a warning about its whole file, if there is one."""
    if message is None:
        return result
    *others, last = result.report.kernels
    warning = Diagnostic(severity="warning", line=1, column=1, message=message)
    last = last.model_copy(update={"diagnostics": [*last.diagnostics, warning]})
    summary = result.summary + printable(warning.render(last.file)) + "\n"
    return result.model_copy(update={"report": Report(kernels=[*others, last]), "summary": summary})


def print_answer(args: Namespace, result: Result, stdout_taken: bool) -> int:
    """For commands whose text is the answer, and so belongs on standard output."""
    if args.json:
        print_report([result])
    aside = args.json or stdout_taken
    if not args.quiet:
        echo(result.summary, err=aside)
    # On one terminal, errors would show twice.
    if args.quiet or not (aside or (sys.stdout.isatty() and sys.stderr.isatty())):
        echo(_errors_of(result), err=True)
    return status_of(result)


def refuse(args: Namespace, error: Exception) -> int:
    """Report an error that stops a whole command."""
    names = getattr(args, "files", None) or [getattr(args, "file", None) or ""]
    name = STDIN if names[0] == "-" else names[0]
    if isinstance(error, OSError):
        error = InputError(error.strerror or str(error), str(error.filename or ""))
    located = error if isinstance(error, InputError) else as_input_error(error, name)
    echo(printable(str(located) if located.file else f"xeplan: {located}"), err=True)
    # The input of `probe` is the compiler.
    if located.file == name and (name or args.command == "probe"):
        for message in stale_outputs(args, names[0]):
            echo(printable(f"xeplan: warning: {message}"), err=True)
    if getattr(args, "reports", False) and args.json:
        print_report([failure(name, located)])
    return 2

"""`verify`, and `plan` with `verify=True`: the verdicts of `toolchain/` as reports."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from xeplan.models.errors import Diagnostic, InputError, Severity
from xeplan.models.kernel import is_named
from xeplan.models.report import KernelReport, Report, Result, Status, Verdict, Verification
from xeplan.planner.mlir.program import Program, parse, source_of
from xeplan.planner.report.text import render
from xeplan.planner.toolchain.errors import NotLowered, ToolError
from xeplan.planner.toolchain.judge import Judge, Launched
from xeplan.planner.toolchain.kernels import CompiledKernel, sections

_STATUSES: dict[Verdict, Status] = {
    "right": "feasible",
    "wrong": "unsatisfiable",
    "not_lowered": "unsatisfiable",
    "not_simulated": "unknown",
}
_REMARKS: dict[Verdict, tuple[Severity, str]] = {
    "wrong": ("error", "is wrong"),
    "not_lowered": ("error", "does not lower"),
    "not_simulated": ("warning", "lowers, but could not be simulated"),
}


def verify_text(text: str, name: str, judge: Judge) -> Result:
    """It is the compiler that reads the kernels, so they may have ops that the planner lacks."""
    reports = [report for section in sections(text) for report in _section(section, name, judge)]
    symbols = dict.fromkeys(report.symbol for report in reports)
    for wanted in judge.request.kernel:
        if not any(is_named(symbol, wanted) for symbol in symbols):
            raise InputError(f"no kernel is named `{wanted}`", name)
    if not reports:
        parse(text, name)  # its error says more
        raise InputError("no kernel here: no `gpu.func` works on tiles", name)
    return Result(report=Report(kernels=reports), summary=render(reports, None))


def _is_wanted(symbol: str, judge: Judge) -> bool:
    names = judge.request.kernel
    return not names or any(is_named(symbol, name) for name in names)


def _section(section: str, name: str, judge: Judge) -> Iterator[KernelReport]:
    try:
        kernels = judge.read(section)
    except NotLowered as error:
        # What xeplan cannot read either is bad input, and raises InputError here.
        for read in parse(section, name).kernels:
            if _is_wanted(read.symbol, judge):
                entry = _entry(name, read.symbol, read.function.line)
                yield _judged(entry, judge.verdict("not_lowered", str(error)))
        return
    for kernel in kernels:
        if _is_wanted(kernel.symbol, judge):
            yield _kernel(kernel, _entry(name, kernel.symbol, kernel.function.line or 1), judge)


def _entry(file: str, symbol: str, line: int) -> KernelReport:
    name = symbol.rpartition("::@")[2].removeprefix("@")
    return KernelReport(file=file, name=name, symbol=symbol, line=line, status="error")


def _kernel(kernel: CompiledKernel, entry: KernelReport, judge: Judge) -> KernelReport:
    try:
        launched = judge.launched(kernel)
    except InputError as error:
        return _told(entry, "error", error.diagnostic.message)
    keys = {"target": judge.request.compiler.name, "chip": launched.chip.name}
    keys |= {"level": launched.level}
    entry = entry.model_copy(update={**keys, "subgroups": launched.subgroups})
    return _judged(entry, judge.verify(launched))


def _judged(entry: KernelReport, verification: Verification) -> KernelReport:
    keys = {"status": _STATUSES[verification.verdict], "counts_exact": verification.counts_exact}
    entry = entry.model_copy(update={**keys, "messages": verification.messages or entry.messages})
    return _with(entry, verification, f"`{entry.symbol}`")


def _with(entry: KernelReport, verification: Verification, subject: str) -> KernelReport:
    entry = entry.model_copy(update={"verification": verification})
    if verification.verdict == "right":
        return entry
    severity, remark = _REMARKS[verification.verdict]
    message = f"with `{verification.compiler}`, {subject} {remark}: {verification.detail}"
    return _told(entry, severity, message)


def _told(entry: KernelReport, severity: Severity, message: str) -> KernelReport:
    said = Diagnostic(severity=severity, line=entry.line, column=1, message=message)
    return entry.model_copy(update={"diagnostics": [*entry.diagnostics, said]})


def right_by_itself(text: str, judge: Judge) -> bool:
    """Whether the compiler, with no plan of ours, gets every kernel of `text` right."""
    try:
        kernels = judge.kernels(text)
        verdicts = {judge.verify(judge.launched(kernel)).verdict for kernel in kernels}
    except ToolError:
        raise
    except (NotLowered, InputError):
        return False
    return verdicts == {"right"}


def verify_plan(program: Program, result: Result, judge: Judge, original: bool = True) -> Result:
    """Hold each plan against the input. With `original`, count the input's own messages too."""
    if result.text is None:
        return result
    reports: list[KernelReport] = []
    first = 1
    for given, planned in zip(sections(program.text), sections(result.text), strict=True):
        last = given.count("\n") + 1
        here = [report for report in result.report.kernels if first <= report.line <= last]
        reports += _plans(given, planned, here, judge, original) if here else ()
        first = last + 1
    report = Report(kernels=reports)
    text = None if report.exit_status else result.text
    return Result(report=report, summary=render(reports, source_of(program).text), text=text)


def _plans(
    given: str, planned: str, reports: list[KernelReport], judge: Judge, original: bool
) -> Iterator[KernelReport]:
    try:
        kernels = judge.read(planned, {report.symbol for report in reports})
    except NotLowered as error:
        verification = judge.verdict("not_lowered", str(error))
        yield from (_with(report, verification, "the plan") for report in reports)
        return
    references, unread = [], "the compiler finds no such kernel in the input"
    try:
        references = judge.references(given)
    except NotLowered as error:
        unread = f"the compiler cannot read the input: {error}"
    for report in reports:
        kernel, reference = _taken(kernels, report.symbol), _taken(references, report.symbol)
        if not kernel:
            verification = judge.verdict("not_lowered", "the compiler finds no such kernel")
        else:
            launched = judge.launched(kernel, report.level, report.subgroups)
            verification = judge.verify(launched, reference or unread)
            if original and reference and reference.section.text == given:
                verification = _with_original(
                    verification, judge, replace(launched, kernel=reference)
                )
        yield _with(report, verification, "the plan")


def _taken(kernels: list[CompiledKernel], symbol: str) -> CompiledKernel | None:
    """Nested modules can repeat a symbol, so each kernel is given out once."""
    found = next((kernel for kernel in kernels if kernel.symbol == symbol), None)
    if found:
        kernels.remove(found)
    return found


def _with_original(verification: Verification, judge: Judge, given: Launched) -> Verification:
    with suppress(NotLowered, ToolError):
        return verification.model_copy(update={"original_messages": judge.lower(given).messages})
    return verification

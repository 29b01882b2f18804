"""`--verify-with`: a plan counts only if the user's mlir-opt lowers it."""

from __future__ import annotations

from xeplan.models.chips import CHIPS
from xeplan.models.errors import Diagnostic, InputError, Severity
from xeplan.models.report import KernelReport, Report, Result
from xeplan.models.request import Request
from xeplan.planner.api.commands import plan
from xeplan.planner.mlir.program import Program, source_of
from xeplan.planner.report.text import render
from xeplan.planner.toolchain.verify import verify

TIMEOUT = 120


def plan_and_verify(tool: str, program: Program, request: Request) -> Result:
    result = plan(program, request)
    if result.text is None:
        return result
    kernels = result.report.kernels
    level, chip = kernels[0].level, kernels[0].chip
    if not level or any(kernel.level != level for kernel in kernels):
        raise InputError("`--verify-with` lowers a file at one level, and this one has both")
    # The compiler does not know a chip that came from a data file.
    known = chip if chip and chip in CHIPS else "bmg"
    try:
        # mlir-opt stops at a byte order mark, which says nothing of the plan.
        text = result.text.removeprefix("\ufeff")
        reason = verify(text, tool, llvm=request.llvm, level=level, chip=known, timeout=TIMEOUT)
    except OSError as error:
        raise InputError(f"cannot run `{tool}`: {error.strerror}") from None
    if reason:
        message = f"`{tool}` does not lower the file as planned for `--llvm {request.llvm}`"
        kernels = [_with(kernel, "error", f"{message}: {reason}") for kernel in kernels]
    else:
        kernels = [_with(kernel, "note", f"`{tool}` lowers the plan") for kernel in kernels]
    return Result(
        report=Report(kernels=kernels),
        summary=render(kernels, source_of(program).text),
        text=None if reason else result.text,
    )


def _with(kernel: KernelReport, severity: Severity, message: str) -> KernelReport:
    said = Diagnostic(severity=severity, line=kernel.line, column=1, message=message)
    return kernel.model_copy(update={"diagnostics": [*kernel.diagnostics, said]})

"""Read the planned text again, and have the independent checker judge it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

from xeplan.models.errors import Diagnostic
from xeplan.models.kernel import Kernel
from xeplan.planner.analysis.launch import Resize
from xeplan.planner.checker import check_kernel
from xeplan.planner.mlir.edits import Marks, input_offset
from xeplan.planner.mlir.reader import Source, read_source
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.network.plan import Plan


def recheck(
    source: Source, plans: list[Plan], text: str, marks: Marks
) -> Iterator[list[Diagnostic]]:
    """For each plan, what the checker finds, at the places of the input."""
    written = read_source(text, source.text.file, source.functions)
    assert len(written.kernels) == len(source.kernels), written.failures
    for kernel in written.kernels:
        _drop_syntax(kernel)
    planned = dict(zip(source.kernels, written.kernels, strict=True))
    for plan in plans:
        original, setting = plan.network.kernel.as_read, plan.mode.setting
        kernel, ops = planned[original], [original.function, *original.ops]
        starts = [syntax_of(op).statement.start for op in ops]
        mismatches = Resize(kernel, setting, written.launches[kernel]).mismatches()
        found = []
        for finding in (*check_kernel(kernel, setting), *mismatches):
            at = input_offset(marks, written.text.offset(finding.line, finding.column))
            op, message = ops[max(bisect_right(starts, at) - 1, 0)], finding.message
            if finding.severity == "error":
                message = f"the checker rejects the plan, which is a bug in xeplan: {message}"
            found.append(op.diagnostic(finding.severity, message))
        yield found


def _drop_syntax(kernel: Kernel) -> None:
    """The checker needs no tokens. Ops lie in cycles, and would leave them to the collector."""
    for op in (kernel.function, *kernel.ops):
        op.syntax = None

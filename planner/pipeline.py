"""From a file and a request to planned text: settle, solve, write, and check what was written."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from xeplan.models.errors import Diagnostic, InputError
from xeplan.models.kernel import Kernel
from xeplan.models.report import Cause, KernelReport
from xeplan.models.request import Request, Setting
from xeplan.planner.analysis.launch import Resize
from xeplan.planner.analysis.launch_cost import with_launch_cost
from xeplan.planner.analysis.setting import settle
from xeplan.planner.checker import check_kernel
from xeplan.planner.choosing.rounds import choose
from xeplan.planner.emit.spelled import Spelled
from xeplan.planner.emit.tally import tally
from xeplan.planner.emit.writer import write
from xeplan.planner.formulate.naming import require_places, shared_names
from xeplan.planner.formulate.pins import Requested
from xeplan.planner.mlir.edits import input_offset
from xeplan.planner.mlir.launches import Launch
from xeplan.planner.mlir.program import Program, selected, source_of
from xeplan.planner.mlir.reader import Failure, Source, read_source
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.search.search import Found
from xeplan.planner.search.solve import Solved, solve
from xeplan.planner.transforms.accesses.forms import Choice, choices_of
from xeplan.planner.transforms.accesses.rewriting import Picks, first_picks
from xeplan.planner.transforms.masks import without_masks
from xeplan.planner.transforms.prepare import prepare
from xeplan.planner.transforms.strip import as_given
from xeplan.solvers.conflicts import Undecided
from xeplan.solvers.problem import Deadline


@dataclass(frozen=True, eq=False)
class Job:
    """One kernel of a program, under one request."""

    program: Program
    index: int
    request: Request
    # What the user must be told of the request.
    warnings: tuple[Diagnostic, ...] = ()
    # The form of each access, once that is chosen.
    picks: Picks | None = None

    @property
    def source(self) -> Source:
        return source_of(self.program)

    @property
    def given(self) -> Kernel:
        """The kernel with the layouts that are to be kept."""
        kernel = as_given(self.original, self.request.replan)
        return kernel.analysis(without_masks) if self.request.rewrite else kernel

    @cached_property
    def kernel(self) -> Kernel:
        """The kernel after the transforms that it needs whatever its layouts."""
        picks = first_picks(self.choices) if self.picks is None else self.picks
        return prepare(self.given, self.setting, picks, self.requested(self.given).holds)

    @cached_property
    def choices(self) -> list[Choice]:
        """The accesses that may be rewritten."""
        if not self.setting.rewrite:
            return []
        return choices_of(self.given, self.setting, self.requested(self.given).holds)

    @property
    def original(self) -> Kernel:
        """The kernel as the file has it."""
        return source_of(self.program).kernels[self.index]

    @property
    def launches(self) -> list[Launch]:
        return source_of(self.program).launches[self.original]

    @property
    def resize(self) -> Resize:
        return Resize(self.original, self.setting, self.launches)

    def requested(self, kernel: Kernel | None = None) -> Requested:
        return Requested(
            kernel or self.kernel, self.request, syntax_of(self.original.function).scope
        )

    @cached_property
    def settled(self) -> tuple[Setting, list[Diagnostic]]:
        # The level is found from the layouts before `--replan` drops them.
        return settle(
            self.original, self.request, self.requested(self.given).layouts, self.launches
        )

    @property
    def setting(self) -> Setting:
        return self.settled[0]

    def asking(self, **changes: Any) -> Job:
        """The same kernel, at the same level and subgroup count unless these change too."""
        kept = {"level": self.setting.level, "subgroups": self.setting.subgroups}
        return Job(self.program, self.index, self.request.model_copy(update=kept | changes))

    def report(self, **keys: Any) -> KernelReport:
        setting, kernel = self.setting, self.original
        notes = [*self.warnings, *self.settled[1], *keys.pop("diagnostics", ())]
        return KernelReport(
            file=kernel.file,
            name=kernel.name,
            symbol=kernel.symbol,
            line=kernel.function.line,
            target=setting.compiler.name,
            chip=setting.chip.name,
            level=setting.level,
            subgroups=setting.subgroups,
            grf=setting.grf,
            diagnostics=notes,
            **keys,
        )


@dataclass(eq=False)
class Attempt:
    job: Job
    solved: Solved
    report: KernelReport
    plan: Spelled | None = None

    @property
    def kernel(self) -> Kernel:
        return self.job.kernel


def jobs_of(program: Program, request: Request) -> tuple[list[Job], list[KernelReport]]:
    """A job for each kernel that can be planned at all, and a report for each that cannot."""
    whole, program = program, selected(program, request.kernel)
    require_places(whole, program, request)
    source = source_of(program)
    kernels = [as_given(kernel, request.replan) for kernel in source.kernels]
    failures, shared = list(source.failures), shared_names(kernels, request)
    jobs = []
    for index, kernel in enumerate(source.kernels):
        try:
            job = Job(program, index, request, tuple(shared.get(index, ())))
            _ = job.setting  # raises InputError
            jobs.append(job)
        except InputError as error:
            if not error.file:
                raise InputError(error.diagnostic.message, program.name) from None
            failures.append(Failure(kernel.name, error, kernel.symbol))
    return jobs, [failed(program.name, failure) for failure in failures]


def failed(file: str, failure: Failure) -> KernelReport:
    name, symbol, fault = failure.name, failure.symbol, failure.error.diagnostic
    return KernelReport(
        file=file, name=name, symbol=symbol, line=fault.line, status="error", diagnostics=[fault]
    )


def attempt(
    job: Job, deadline: Deadline, prove: bool = True, requested: Requested | None = None
) -> Attempt:
    """The job of the attempt has its accesses in the chosen forms, and keeps them from then on."""
    if causes := job.resize.obstacles():
        return Attempt(job, Solved([], "unsatisfiable"), unlaunchable(job, causes))
    if requested or job.picks is not None or not job.choices:
        return _solved(job, deadline, prove, requested)

    def solve_with(picks: Picks, prove: bool) -> Attempt:
        return _solved(replace(job, picks=picks), deadline, prove)

    return choose(job.given, job.choices, solve_with, deadline, prove)


def _solved(
    job: Job, deadline: Deadline, prove: bool, requested: Requested | None = None
) -> Attempt:
    try:
        solved = solve(job.kernel, job.setting, requested or job.requested(), deadline, prove)
    except Undecided as error:
        solved = Solved([], "unknown", reason=str(error))
    if solved.found:
        return attempt_of(job, solved, solved.found)
    if solved.status == "unknown":
        fault = job.kernel.function.diagnostic("error", solved.reason)
        return Attempt(job, solved, job.report(status="unknown", diagnostics=[fault]))
    # A way round a conversion is no help where an op's own rule knows why it is needed.
    specific = any(fact.advice and not fact.use for fact in solved.conflict)
    causes = [
        Cause(
            rule=fact.rule,
            line=fact.op.line,
            column=fact.op.column,
            message=fact.message,
            advice="" if specific and fact.use else fact.advice,
        )
        for fact in solved.conflict
    ]
    report = job.report(status="unsatisfiable", conflict=causes, diagnostics=[solved.headline()])
    return Attempt(job, solved, report)


def unlaunchable(job: Job, causes: list[Cause]) -> KernelReport:
    first = causes[0]
    message = f"`{job.kernel.symbol}` cannot be launched: {first.message}"
    fault = Diagnostic(severity="error", line=first.line, column=first.column, message=message)
    return job.report(status="unsatisfiable", conflict=causes, diagnostics=[fault])


def attempt_of(job: Job, solved: Solved, found: Found) -> Attempt:
    plan = Spelled(found)
    keys = tally(plan)
    keys["diagnostics"] = [*job.resize.notes(), *keys["diagnostics"]]
    report = job.report(status=solved.status, lower_bound=max(keys["cost"] - solved.gap, 0), **keys)
    return Attempt(job, solved, with_launch_cost(report, job.kernel, job.setting), plan)


def write_checked(attempts: list[Attempt]) -> str | None:
    """The text with these plans in it, if the independent checker passes it.

    The checker's findings go into the attempts' reports, at the lines of the input.
    """
    plans = [attempt.plan for attempt in attempts if attempt.plan]
    if not plans:
        return None
    source = attempts[0].job.source
    text, marks = write(source, plans)
    written, passed = read_source(text, source.text.file, source.functions), True
    assert len(written.kernels) == len(source.kernels), written.failures
    for one in (attempt for attempt in attempts if attempt.plan):
        ops = [one.job.original.function, *one.job.original.ops]
        starts = [syntax_of(op).statement.start for op in ops]
        found, faults = [], []
        kernel, setting = written.kernels[one.job.index], one.job.setting
        mismatches = Resize(kernel, setting, written.launches[kernel]).mismatches()
        for finding in (*check_kernel(kernel, setting), *mismatches):
            at = input_offset(marks, written.text.offset(finding.line, finding.column))
            op = ops[max(bisect_right(starts, at) - 1, 0)]
            if finding.severity == "error":
                message = (
                    f"the checker rejects the plan, which is a bug in xeplan: {finding.message}"
                )
                faults.append(op.diagnostic("error", message))
            else:
                found.append(op.diagnostic(finding.severity, finding.message))
        if faults:
            one.report, passed = one.job.report(status="unknown", diagnostics=faults), False
        else:
            diagnostics = sorted(
                dict.fromkeys([*one.report.diagnostics, *found]), key=lambda d: d.line
            )
            one.report = one.report.model_copy(update={"diagnostics": diagnostics})
    return text if passed else None

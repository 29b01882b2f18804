"""`plan`, `check`, `verify`, `explain` and `explore`. The command line is a thin layer on these.

What a plain plan does not need is imported where it is used, as start-up is most of a small job.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from xeplan.models import limits
from xeplan.models.base import first_fault
from xeplan.models.errors import Diagnostic, InputError
from xeplan.models.report import KernelReport, Report, Result
from xeplan.models.request import Request
from xeplan.planner.analysis.setting import layouts_in
from xeplan.planner.api.collector import rare_collections
from xeplan.planner.api.config import load_chip, load_compiler
from xeplan.planner.api.modules.bindings import Module
from xeplan.planner.api.modules.printed import Printed
from xeplan.planner.api.modules.sources import taking_modules
from xeplan.planner.api.timing import search_deadline, too_large
from xeplan.planner.api.unread import Unread, text_of
from xeplan.planner.attempt import Attempt, second_deadline
from xeplan.planner.checker import check_kernel, is_complete, written_races
from xeplan.planner.explaining.spills import advise_on_spills, spills
from xeplan.planner.formulate.naming import unknown_place
from xeplan.planner.formulate.pins import places_named
from xeplan.planner.job import Job, jobs_of
from xeplan.planner.mlir.program import Program, parse, selected, source_of, symbols_of
from xeplan.planner.pipeline import attempt, write_checked
from xeplan.planner.report.text import render
from xeplan.solvers.deadline import Deadline

if TYPE_CHECKING:
    from xeplan.planner.explaining.alternatives import Differ

# A kernel leaves a few hundred tables and prices, of some tens of kilobytes each.
_MOST_RESULTS = 10_000

# A program, the path of a file, or MLIR text with or without the name of its file.
Input = Program | os.PathLike[str] | Unread | str


def request_with(request: Request | None, options: dict[str, Any]) -> Request:
    for key, load in (("chip", load_chip), ("llvm", load_compiler)):
        given = options.get(key)
        if isinstance(given, os.PathLike) or (isinstance(given, str) and given.endswith(".toml")):
            options = options | {key: load(given)}
    try:
        return Request(**{**dict(request or ()), **options})
    except ValidationError as error:
        raise InputError(f"invalid request: {first_fault(error)}") from None


def program_of(source: Input | Module) -> Program:
    # Asking a protocol is slow, so the usual sources come first.
    if not isinstance(source, str | os.PathLike) and isinstance(source, Module):
        return Printed(source).program()
    if isinstance(source, Program):
        return source
    given = text_of(source)
    return parse(given.text, given.name)


def _result(
    program: Program, kernels: list[KernelReport], text: str | None = None, **more: Any
) -> Result:
    kernels = sorted(kernels, key=lambda kernel: kernel.line)
    summary = render(kernels, source_of(program).text)
    whole = text if all(kernel.planned for kernel in kernels) else None
    return Result(report=Report(kernels=kernels), summary=summary, text=whole, **more)


def _planned(job: Job) -> Attempt:
    """The best plan with the price of the file's own, or the conflict with its fixes."""
    job.memo.keep_under(_MOST_RESULTS)
    if refusal := too_large(job):
        return refusal
    deadline = search_deadline(job)
    best = attempt(job, deadline)
    original = job.original
    if best.plan and spills(best):
        advise_on_spills(best, deadline)
    if best.report.status == "unsatisfiable":
        from xeplan.planner.explaining.fixes import fixes_for

        best.update(fixes=fixes_for(best, Deadline(deadline.left)))
    elif best.plan and job.request.replan and layouts_in(original):
        own = attempt(job.asking(replan=False, pins={}, unpin=()), deadline, explain=False).report
        if own.planned:
            best.update(original_cost=own.cost, original_messages=own.messages)
        else:
            message = "no plan was found under the file's own layouts; `xeplan explain` says why"
            best.tell(original.function.diagnostic("note", message))
    best.seconds_left = deadline.left
    return best


def plan_all(
    source: Input | Module,
    request: Request | None,
    options: dict[str, Any],
    names: Sequence[str] = (),
) -> tuple[Program, list[Attempt], list[KernelReport], str | None]:
    program = program_of(source)
    jobs, failures = jobs_of(program, request_with(request, options))
    for name in names:
        # The name may be in a kernel that could not be read.
        if not failures and not any(places_named(job.kernel, name) for job in jobs):
            raise unknown_place(program, name)
    attempts = [_planned(job) for job in jobs]
    text = write_checked(attempts)
    if any(one.rejected for one in attempts):
        from xeplan.planner.explaining.runner_up import runner_up

        attempts = [
            runner_up(one, second_deadline(one)) if one.rejected else one for one in attempts
        ]
        text = write_checked(attempts)
    return program, attempts, failures, text


@taking_modules
@rare_collections()
def plan(
    source: Input | Module,
    request: Request | None = None,
    *,
    verify: bool = False,
    verify_with: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Lay out every kernel of `source`, keeping the layouts that it has unless `replan` is set.

    `options` are fields of `Request`, and take precedence over it. A kernel without a plan is
    reported in the result. InputError is raised if the file or the request cannot be read.
    With `verify` or `verify_with`, a real compiler must confirm each plan, as in `verify`.
    """
    if verify or verify_with:
        from xeplan.planner.api.verifying import verify_plan
        from xeplan.planner.toolchain.judge import Judge

        judge, program = Judge(request_with(request, options), verify_with), program_of(source)
        return verify_plan(program, plan(program, request, **options), judge)
    program, attempts, failures, text = plan_all(source, request, options)
    if attempts:  # they share one memo
        attempts[0].job.memo.clear()
    return _result(program, [*(one.report for one in attempts), *failures], text)


@taking_modules
def verify(
    source: Input | Module,
    request: Request | None = None,
    *,
    verify_with: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Lower each kernel with a real compiler, and compare it with its reading on whole tiles.

    The compiler is the `mlir-opt` at `verify_with`, or else MLIR's Python bindings. InputError is
    raised if there is none.
    """
    from xeplan.planner.api.verifying import verify_text
    from xeplan.planner.toolchain.judge import Judge

    request = request_with(request, options)
    if isinstance(source, Program | Module):  # it may be one gpu.module of several
        source = selected(program_of(source), request.kernel)
        request = request.model_copy(update={"kernel": tuple(symbols_of(source))})
    given = text_of(source)
    return verify_text(given.text, given.name, Judge(request, verify_with))


@taking_modules
@rare_collections()
def explain(
    source: Input | Module,
    request: Request | None = None,
    *,
    why: Sequence[str] = (),
    **options: Any,
) -> Result:
    """Like `plan`, and for a kernel that has a plan, the reasons for it.

    Each of `why` is `%value`, or `%value=LAYOUT` to ask what that layout would cost or break.
    """
    from xeplan.planner.explaining.reasons import reasons

    why = [why] if isinstance(why, str) else why
    names = [question.partition("=")[0] for question in why]
    program, attempts, failures, text = plan_all(source, request, options, names)
    for one in attempts:
        if one.report.planned:
            one.update(reasons=reasons(one, why, second_deadline(one)))
    return _result(program, [*(one.report for one in attempts), *failures], text)


@taking_modules
@rare_collections()
def explore(
    source: Input | Module,
    request: Request | None = None,
    *,
    top: int = 5,
    at: str | None = None,
    differ: Differ | None = None,
    sweep: bool | Sequence[int] = False,
    **options: Any,
) -> Result:
    """The `top` cheapest plans that differ in a subgroup grid, or with `differ="any"` in any field.

    `at` compares them at one value or anchor only. `sweep` gives the best plan for each register
    mode and subgroup count instead: those listed, or with True the common ones.
    """
    from xeplan.planner.explaining import exploring
    from xeplan.planner.explaining.variants import Variants

    counts = () if isinstance(sweep, bool) else tuple(sweep)
    if top < 1 or differ not in (None, "grid", "any"):
        raise InputError("`top` must be at least 1, and `differ` either `grid` or `any`")
    if not all(1 <= count <= limits.SUBGROUPS for count in counts):
        raise InputError(f"a workgroup has between 1 and {limits.SUBGROUPS} subgroups")
    program, attempts, failures, text = plan_all(source, request, options, [at] if at else ())
    texts, variants = [], Variants(attempts)
    for one in attempts:
        deadline = second_deadline(one)
        if sweep:
            found = exploring.sweep(one, counts, deadline)
        else:
            found = exploring.top(one, top, at, differ, deadline) if one.report.planned else []
        texts += exploring.record(one, found, variants)
    return _result(
        program, [*(one.report for one in attempts), *failures], text, alternatives=texts
    )


@taking_modules
@rare_collections()
def check(source: Input | Module, request: Request | None = None, **options: Any) -> Result:
    """Judge the layouts that `source` has; where some are missing, whether they can be completed.

    A kernel that passes is `feasible` or `optimal`, and one with a fault is `unsatisfiable`.
    """
    program = program_of(source)
    jobs, reports = jobs_of(program, request_with(request, options | {"rewrite": False}))
    for job in jobs:
        kernel = job.given
        asked = job.requested()
        as_it_is = not (asked.pins or asked.dropped or job.obstacles)
        if as_it_is and is_complete(kernel, job.setting):
            found = [*job.resize.mismatches(), *check_kernel(kernel, job.setting)]
            faulty = any(diagnostic.severity == "error" for diagnostic in found)
            reports.append(
                job.report(status="unsatisfiable" if faulty else "feasible", diagnostics=found)
            )
            continue
        if as_it_is and (races := written_races(kernel, job.setting)):
            reports.append(job.report(status="unsatisfiable", diagnostics=races))
            continue
        completed = _planned(job)
        if write_checked([completed]):
            completed.tell(*_still_needed(completed))
        reports.append(completed.report)
    return _result(program, reports)


def _still_needed(completed: Attempt) -> list[Diagnostic]:
    """A conversion is held against the file only if no completion does without one."""
    assert completed.plan
    job, function = completed.job, completed.job.kernel.function
    message = "some layouts are missing; the figures are for those that `xeplan plan` would add"
    found = [function.diagnostic("note", message)]
    moves = [one for one in completed.plan.converted if one.step.kind != "regroup"]
    added = [one for one in moves if not one.written]
    if not added:
        return found
    requested = job.requested()
    requested.unmoved = set(job.kernel.values) - {one.value for one in moves if one.written}
    unmoved = attempt(job, second_deadline(completed), requested=requested)
    if unmoved.report.status != "unsatisfiable":
        return found
    for converted in added:
        kind = "an SLM" if converted.step.kind == "slm" else "a lane"
        message = (
            "these layouts cannot be completed without moving data; the cheapest way is "
            f"{kind} conversion of `{converted.value.name}`"
        )
        found.append((converted.value.op or function).diagnostic("warning", message))
    return found

"""Many files at once, where a failure costs only the file that it happens in."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from xeplan.models.errors import InputError
from xeplan.models.report import KernelReport, Report, Result, Status
from xeplan.models.request import Request
from xeplan.planner.api.commands import Input, plan, request_with
from xeplan.planner.api.unread import TEXT_NAME, Unread, text_of
from xeplan.planner.api.workers import WorkerLost, Workers
from xeplan.planner.mlir.program import Program
from xeplan.planner.report.text import render
from xeplan.solvers.deadline import WALL_FACTOR

Action = Callable[[Unread, Request], Result]
# Starting, reading, writing and checking are outside a kernel's time limit.
_GRACE_SECONDS = 30
_SLOWEST_BYTES_PER_SECOND = 10_000


@runtime_checkable
class _HasExecutor(Protocol):
    """A Dask `Client`. Its own futures are not those of `concurrent.futures`."""

    def get_executor(self) -> Executor: ...


class Task(Unread):
    """One file. It carries the text, as a worker on another machine cannot open the path."""

    def run(self, action: Action, request: Request) -> Result:
        try:
            return action(self, request)
        except Exception as error:
            return failure(self.name, error)

    def time_limit(self, request: Request) -> float:
        """Seconds after which a worker counts as hung."""
        kernels = max(self.text.count("gpu.func") + self.text.count("func.func"), 1)
        reading = len(self.text) / _SLOWEST_BYTES_PER_SECOND
        # On a busy machine a kernel may rightly run until its deadline's backstop.
        return (WALL_FACTOR + 1) * request.time_limit * kernels + reading + _GRACE_SECONDS


def as_input_error(error: Exception, name: str) -> InputError:
    """Any exception as one line, placed in the file `name` unless it has a place of its own."""
    if isinstance(error, InputError):
        return error if error.file else InputError(error.diagnostic.message, name)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    said = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return InputError(f"internal error{place}, which is a bug in xeplan: {said}", name)


def failure(name: str, error: Exception, status: Status = "error") -> Result:
    """The result for a file of which no kernel was planned."""
    located = as_input_error(error, name)
    fault = located.diagnostic
    entry = KernelReport(
        file=located.file, name="", line=fault.line, status=status, diagnostics=[fault]
    )
    return Result(report=Report(kernels=[entry]), summary=render([entry], None))


def task_of(source: Input) -> Task | Result:
    """The task for a source, or the result that says why it cannot be read."""
    if not isinstance(source, Program | os.PathLike | str):
        raise InputError(
            f"a source must be a path, MLIR text or a `Program`, not {type(source).__name__}; "
            "a module of the bindings cannot go to a worker, so pass `str(module)`"
        )
    try:
        given = text_of(source)
    except InputError as error:
        return failure(TEXT_NAME, error)
    return Task(given.name, given.text)


def run_tasks(
    tasks: Sequence[Task | Result],
    action: Action,
    request: Request,
    *,
    executor: Executor | None = None,
    jobs: int | None = None,
    on_result: Callable[[int, Result], object] | None = None,
    extra_seconds: float = 0,
) -> list[Result]:
    results: dict[int, Result] = {}
    pending: dict[Future[Result], tuple[int, str]] = {}
    workers = Workers(jobs or _cores())

    def finish(index: int, result: Result) -> None:
        results[index] = result
        if on_result:
            on_result(index, result)

    def submit(task: Task) -> Future[Result]:
        if executor:
            return executor.submit(Task.run, task, action, request)
        call = partial(task.run, action, request)
        return workers.submit(call, task.time_limit(request) + extra_seconds)

    try:
        for index, task in enumerate(tasks):
            if isinstance(task, Result):
                finish(index, task)
                continue
            try:
                pending[submit(task)] = (index, task.name)
            except BrokenExecutor as error:
                finish(index, _lost(task.name, error))
        for future in as_completed(pending):
            index, name = pending[future]
            try:
                result = future.result()
            except Exception as error:
                result = _lost(name, error)
            finish(index, result)
    finally:
        for future in pending:
            future.cancel()
        workers.close()
    return [results[index] for index in range(len(tasks))]


def _lost(name: str, error: Exception) -> Result:
    cause = str(error) if isinstance(error, WorkerLost) else f"{type(error).__name__}: {error}"
    message = f"the worker for this file was lost: {' '.join(cause.split())}"
    return failure(name, InputError(message), "unknown")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def plan_many(
    sources: Iterable[Input],
    request: Request | None = None,
    *,
    executor: Executor | _HasExecutor | None = None,
    jobs: int | None = None,
    on_result: Callable[[int, Result], object] | None = None,
    **options: Any,
) -> list[Result]:
    """`plan` for each source, with the results in the same order.

    The work goes to `executor`, or else to `jobs` processes, by default one a core. A file that
    cannot be read has a result with status `error`, and one whose worker is lost, `unknown`.
    `on_result(index, result)` is called in the calling thread as each file is finished.
    """
    if isinstance(sources, str | os.PathLike | Program):
        raise InputError("`sources` must be a list of sources; for a single one, call `plan`")
    if jobs is not None and (executor or jobs < 1):
        raise InputError("`jobs` must be at least 1, and cannot be given with an `executor`")
    if isinstance(executor, _HasExecutor):
        executor = executor.get_executor()
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise InputError("`executor` must be a `concurrent.futures.Executor` or a Dask `Client`")
    request = request_with(request, options)
    tasks = [task_of(source) for source in sources]
    return run_tasks(tasks, plan, request, executor=executor, jobs=jobs, on_result=on_result)

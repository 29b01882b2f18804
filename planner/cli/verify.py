"""`xeplan verify`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from xeplan.planner.cli import options
from xeplan.planner.cli.files import task_from

if TYPE_CHECKING:
    from xeplan.models.report import Result
    from xeplan.models.request import Request
    from xeplan.planner.api.batch import Task

HELP = "lower laid-out kernels with a real compiler, and simulate them"
_STATUSES = (
    "exit status: 0 right; 1 wrong or not lowered; 2 no compiler, or bad input or usage; "
    "3 not simulated"
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "xeplan verify FILE... [options]"
    parser.epilog = _STATUSES
    options.add_files(parser)
    add_compiler_flag(parser)
    options.add_jobs_flag(parser)
    options.add_report_flags(parser)
    options.add_request_flags(parser)


def add_compiler_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--verify-with",
        type=options.path,
        metavar="PATH",
        help="verify with this mlir-opt, in place of MLIR's Python bindings",
    )


def prepare(args: Namespace, request: Request, tasks: Mapping[str, Task | Result]) -> float:
    """Fail before any work if there is no compiler. Returns the seconds that a file may take."""
    from xeplan.planner.api.batch import Task
    from xeplan.planner.toolchain.finding import find_tool
    from xeplan.planner.toolchain.tool import TIMEOUT

    find_tool(request.compiler, args.verify_with).close()
    counts = [task.text.count(".func") for task in tasks.values() if isinstance(task, Task)]
    # Two readings, two lowerings and a simulation.
    return 5 * TIMEOUT * max([1, *counts])


def run(args: Namespace) -> int:
    from xeplan.planner.api import commands
    from xeplan.planner.cli.many import run_files
    from xeplan.planner.cli.paths import inputs

    request = options.request_from(args)
    tasks = {name: task_from(name) for name in inputs(args.files)}
    action = partial(commands.verify, verify_with=args.verify_with)
    return run_files(args, tasks, action, request, {}, prepare(args, request, tasks))

"""The command line.

A command is a module with `HELP`, `add_arguments` and `run`. Each imports the planner only once
it runs, so that `--help` is quick.
"""

from __future__ import annotations

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from xeplan.planner import __version__
from xeplan.planner.api.collector import ALLOCATIONS
from xeplan.planner.cli.files import WRITING
from xeplan.planner.cli.interrupts import interruptibly

COMMANDS = ("plan", "check", "verify", "explain", "explore", "show", "convert", "probe")
# These wait for worker processes, which they must live to stop.
_BATCHES = ("plan", "check", "verify")
_STATUSES = (
    "exit status: 0 done; 1 no plan exists, or a fault was found; 2 bad input or usage; "
    "3 a limit was reached before any plan was found"
)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="xeplan",
        description="Choose the layouts of kernels in MLIR's XeGPU dialect.",
        epilog=_STATUSES,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"xeplan {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    named = argv[0] if argv and argv[0] in COMMANDS else None
    for name in [named] if named else COMMANDS:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(
            name, help=module.HELP, description=module.HELP, epilog=_STATUSES, allow_abbrev=False
        )
        command.set_defaults(command=name, run=module.run)
        module.add_arguments(command)
        # Mixed parsing uses this as a format string, and some flags have a % in theirs.
        usage = command.usage or command.format_usage().removeprefix("usage: ").rstrip()
        command.usage = usage.replace("%", "%%")
    if named:
        # Only a parser without subcommands lets files and flags come in any order.
        chosen = commands.choices[named]
        return (chosen.parse_args if "--" in argv else chosen.parse_intermixed_args)(argv[1:])
    return parser.parse_args(argv)


def run(argv: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        args = _parse(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        return int(args.run(args) if args.command in _BATCHES else interruptibly(args.run, args))
    except BrokenPipeError:
        raise
    except Exception as error:
        from xeplan.planner.cli.output import refuse

        return refuse(args, error)


def main(argv: Sequence[str] | None = None) -> NoReturn:
    stopped_by = [signal.SIGINT]

    def terminate(*_: object) -> None:
        stopped_by[0] = signal.SIGTERM
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, terminate)
    # Nothing here multiplies matrices, and BLAS threads burn CPU while they wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and op graphs are long-lived, so frequent collections would find little.
    gc.set_threshold(ALLOCATIONS)
    try:
        status = run(sys.argv[1:] if argv is None else argv)
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
    except KeyboardInterrupt:
        with suppress(KeyboardInterrupt):
            WRITING.acquire(timeout=5)
        # A normal exit would tear the interpreter down under a thread that is still in Z3.
        os._exit(128 + stopped_by[0])
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except OSError:  # a standard stream cannot be written
        os._exit(2)
    # The last collection would go through every module, only to free what the system frees anyway.
    gc.freeze()
    sys.exit(status)

"""`xeplan check`."""

from argparse import ArgumentParser, Namespace

from xeplan.planner.cli import options
from xeplan.planner.cli.files import task_from

HELP = "judge the layouts that a kernel already has"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "xeplan check FILE... [options]"
    options.add_files(parser)
    options.add_jobs_flag(parser)
    options.add_report_flags(parser)
    options.add_request_flags(parser)


def run(args: Namespace) -> int:
    from xeplan.planner.api import commands
    from xeplan.planner.cli.many import run_files
    from xeplan.planner.cli.paths import inputs

    request = options.request_from(args)
    tasks = {name: task_from(name) for name in inputs(args.files)}
    return run_files(args, tasks, commands.check, request, outputs={})

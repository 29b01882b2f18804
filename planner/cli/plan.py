"""`xeplan plan`."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from functools import partial

from xeplan.models.errors import InputError
from xeplan.planner.cli import options, verify
from xeplan.planner.cli.files import STDOUT_PATHS, task_from, write_atomically
from xeplan.planner.cli.interrupts import interruptibly

HELP = "choose every layout, and write the kernel back"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "xeplan plan FILE... [-o FILE | --out-dir DIR] [options]"
    options.add_files(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    add("-o", "--output", type=options.path, metavar="FILE", help="default: standard output")
    add("--out-dir", type=options.path, metavar="DIR", help="write each planned file under DIR")
    options.add_jobs_flag(parser)
    parser.add_argument(
        "--sort", choices=("launch_cost", "cost"), help="list the files cheapest first"
    )
    parser.add_argument(
        "--verify", action="store_true", help="write a plan only if a real compiler confirms it"
    )
    verify.add_compiler_flag(parser)
    options.add_dump_flag(parser)
    options.add_report_flags(parser)
    options.add_request_flags(parser)


def run(args: Namespace) -> int:
    from xeplan.planner.api import commands
    from xeplan.planner.api.batch import Task
    from xeplan.planner.cli import paths
    from xeplan.planner.cli.many import run_files
    from xeplan.planner.mlir.program import parse

    request = options.request_from(args)
    options.warn_of_lone_refutation(args)
    inputs = paths.inputs(args.files, args.out_dir)
    outputs = _outputs(args, inputs)
    dump = [(None, args.dump_smt2)] if args.dump_smt2 else []
    paths.refuse_overwrites(args, inputs, [*outputs.items(), *dump])
    tasks = {name: task_from(name) for name in inputs}
    for task in tasks.values():
        if dump and isinstance(task, Task):
            from xeplan.planner.api.formulas import formulas

            script = interruptibly(formulas, parse(task.text, task.name), request, args.refutation)
            write_atomically(args.dump_smt2, script)
    if not args.verify and not args.verify_with:
        return run_files(args, tasks, commands.plan, request, outputs)
    action = partial(commands.plan, verify=True, verify_with=args.verify_with)
    return run_files(args, tasks, action, request, outputs, verify.prepare(args, request, tasks))


def _outputs(args: Namespace, inputs: dict[str, str]) -> dict[str, str]:
    from xeplan.planner.cli import paths

    if len(inputs) > 1 and args.dump_smt2:
        raise InputError("`--dump-smt2` takes one input file")
    if args.out_dir:
        return paths.outputs(inputs, args.out_dir)
    if len(inputs) > 1 and (args.output or not args.json):
        raise InputError("several files need `--out-dir DIR`, or `--json` for the report alone")
    if args.output and (os.path.isdir(args.output) or args.output.endswith(os.sep)):
        raise InputError("`-o` takes a file; for a folder, use `--out-dir`", args.output)
    if not args.output and (args.json or args.dump_smt2 in STDOUT_PATHS):
        return {}
    return dict.fromkeys(inputs, args.output or "-")

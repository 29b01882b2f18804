"""`xeplan explain`."""

from argparse import ArgumentParser, Namespace

from xeplan.planner.cli import options
from xeplan.planner.cli.files import STDOUT_PATHS, program_from, write_atomically

HELP = "say why a kernel has no plan, or why its plan is as it is"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "xeplan explain FILE [options]"
    parser.add_argument("file", type=options.path, metavar="FILE", help="a file or -")
    parser.add_argument(
        "--why",
        action="append",
        metavar="'%v[=LAYOUT]'",
        help="why this value has its layout, or what another would cost; may be repeated",
    )
    options.add_dump_flag(parser)
    options.add_report_flags(parser)
    options.add_request_flags(parser)


def run(args: Namespace) -> int:
    from xeplan.planner.api import commands
    from xeplan.planner.api.formulas import formulas
    from xeplan.planner.cli.output import print_answer
    from xeplan.planner.cli.paths import refuse_overwrites

    request = options.request_from(args)
    options.warn_of_lone_refutation(args)
    program = program_from(args.file)
    if args.dump_smt2:
        refuse_overwrites(args, [args.file], [(None, args.dump_smt2)])
    result = commands.explain(program, request, why=args.why or ())
    if args.dump_smt2 and any(kernel.status != "error" for kernel in result.report.kernels):
        write_atomically(args.dump_smt2, formulas(program, request, args.refutation))
    return print_answer(args, result, stdout_taken=args.dump_smt2 in STDOUT_PATHS)

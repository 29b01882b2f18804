"""`xeplan probe`."""

from argparse import ArgumentParser, Namespace

from xeplan.planner.cli import options
from xeplan.planner.cli.files import STDOUT_PATHS, echo, write_atomically

HELP = "measure what your own build of LLVM lowers, and write its record for --llvm"
_STATUSES = "exit status: 0 done; 2 no compiler, one that cannot be probed, or bad usage"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "xeplan probe [-o FILE.toml] [--verify-with PATH]"
    parser.epilog = _STATUSES
    add = parser.add_argument
    add("-o", "--output", type=options.path, metavar="FILE.toml", help="default: standard output")
    add(
        "--verify-with",
        type=options.path,
        metavar="PATH",
        help="probe this mlir-opt, in place of MLIR's Python bindings",
    )


def run(args: Namespace) -> int:
    from xeplan.planner.probing.measuring import probe

    output = args.output or "-"
    probed = probe(args.verify_with)
    write_atomically(output, probed.text)
    echo(probed.summary, err=output in STDOUT_PATHS)
    return 0

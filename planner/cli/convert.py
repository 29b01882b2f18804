"""`xeplan convert`."""

import argparse

from xeplan.planner.cli.files import echo
from xeplan.planner.cli.options import add_request_flags, request_from

HELP = "say what a conversion between two layouts takes, and which compilers lower it"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--type", required=True, help="the vector, such as 8x2xbf16")
    parser.add_argument(
        "--from",
        dest="source",
        required=True,
        metavar="LAYOUT",
        help="the layout that it has; [4, 1] is short for lane_layout = [4, 1]",
    )
    parser.add_argument(
        "--to", dest="target", required=True, metavar="LAYOUT", help="the layout that it needs"
    )
    parser.add_argument("--emit", action="store_true", help="print the lane-level MLIR")
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")
    add_request_flags(parser)


def run(args: argparse.Namespace) -> int:
    from xeplan.planner.converting.transfer import convert
    from xeplan.planner.report.transfer import render

    transfer = convert(args.type, args.source, args.target, request_from(args), emit=args.emit)
    if args.json:
        echo(transfer.model_dump_json(indent=2) + "\n")
    else:
        echo((transfer.mlir or "") if args.emit else render(transfer))
    if args.emit and transfer.mlir is None:
        why = "the data goes through SLM" if transfer.kind == "slm" else "a side has no lane_layout"
        echo(f"note: there is no lane-level code, as {why}\n", err=True)
    return 0

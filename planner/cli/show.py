"""`xeplan show`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from xeplan.models.errors import InputError
from xeplan.planner.cli.files import echo, program_from, write_atomically
from xeplan.planner.cli.options import add_request_flags, path, request_from

if TYPE_CHECKING:
    from xeplan.models.layout import Grid

HELP = "draw which subgroup and lane holds each element, in the terminal or as a page"
_GRIDS: dict[str, Grid] = {"subgroup": "sg", "lane": "lane"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=path, metavar="FILE", help="a kernel to plan, or - for stdin")
    add("--value", metavar="%NAME", help="the vector to draw (default: the first product or load)")
    add("--by", choices=tuple(_GRIDS), help="draw only this grid (default: both)")
    add("--html", type=path, metavar="FILE", help="write a self-contained page instead")
    add("--type", help="in place of a file: a vector, such as 256x256xf32")
    add("--layout", help="in place of a file: the layout of --type")
    add_request_flags(parser)


def _check_usage(args: argparse.Namespace) -> None:
    given = [flag for flag in (args.type, args.layout) if flag is not None]
    if len(given) != (0 if args.file else 2):
        raise InputError("give either a file, or both `--type` and `--layout`")
    for flag in ("value", "kernel", "html"):
        if not args.file and getattr(args, flag) is not None:
            raise InputError(f"`--{flag}` needs a file")
    if args.html and args.by:
        raise InputError("`--by` is for the terminal; the page has both grids")


def run(args: argparse.Namespace) -> int:
    _check_usage(args)
    from rich.console import Console

    from xeplan.models.report import KernelReport, Report
    from xeplan.planner.api import showing
    from xeplan.planner.cli.paths import refuse_overwrites
    from xeplan.planner.mlir.program import source_of
    from xeplan.planner.report.text import render

    request, console, by = request_from(args), Console(), _GRIDS.get(args.by)
    lines = []
    reports: list[KernelReport] = []
    if not args.file:
        lines = showing.layout_lines(args.type, args.layout, request.subgroups, by, console.width)
    else:
        program = program_from(args.file)
        if args.html:
            refuse_overwrites(args, [args.file], [(None, args.html)])
            page, reports = showing.page_of(program, request, args.value)
            write_atomically(args.html, page)
        else:
            lines, reports = showing.value_lines(program, request, args.value, by, console.width)
        summaries = [report.model_copy(update={"alternatives": []}) for report in reports]
        echo(render(summaries, source_of(program).text), err=True)
    with console.capture() as drawn:
        for line in lines:
            console.print(line, soft_wrap=True)
    echo(drawn.get())
    return Report(kernels=reports).exit_status

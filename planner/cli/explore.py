"""`xeplan explore`."""

from __future__ import annotations

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Container
from typing import TYPE_CHECKING

from xeplan.models.errors import InputError
from xeplan.planner.cli import options
from xeplan.planner.cli.files import STDOUT_PATHS, echo, program_from, write_atomically
from xeplan.planner.cli.paths import refuse_overwrites, stale_output, stale_plans, stem_of

if TYPE_CHECKING:
    from xeplan.models.report import Result

HELP = "list the cheapest plans that differ, and write any of them"
_TOP = 5


def _counts_or_file(text: str) -> list[int] | str:
    """The counts are optional, so in `--sweep FILE` argparse hands the file to the flag."""
    if not re.fullmatch(r"[\d\s,]*", text):
        return text
    return [options.positive(count.strip()) for count in text.split(",")]


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "xeplan explore FILE [--top K | --sweep [COUNTS]] [options]"
    add = parser.add_argument
    add("file", nargs="?", type=options.path, metavar="FILE", help="a file or -")
    add("--top", type=options.positive, metavar="K", help=f"how many plans (default: {_TOP})")
    add("--at", metavar="NAME", help="compare plans at this value or anchor only")
    add("--differ", choices=("grid", "any"), help="in a subgroup grid, or in any field")
    add(
        "--sweep",
        nargs="?",
        const=True,
        default=False,
        type=_counts_or_file,
        metavar="COUNTS",
        help="the best plan for each register mode and subgroup count, such as 8,16,32",
    )
    add("--out-dir", type=options.path, metavar="DIR", help="write plan N as DIR/NAME.N.mlir")
    add("--pick", type=options.positive, metavar="N", help="write plan N")
    add("-o", "--output", type=options.path, metavar="FILE", help="where the picked plan goes")
    options.add_report_flags(parser)
    options.add_request_flags(parser)


def _find_file(args: Namespace) -> None:
    if isinstance(args.sweep, str):
        if args.file:
            raise InputError(f"`--sweep` takes counts such as 8,16,32, not {args.sweep!r}")
        args.file, args.sweep = args.sweep, True
    if not args.file:
        raise InputError("`explore` needs a file")


def run(args: Namespace) -> int:
    from xeplan.planner.api import commands
    from xeplan.planner.cli.output import print_answer, with_warning

    _find_file(args)
    if args.sweep and (args.top or args.at or args.differ):
        raise InputError("`--sweep` cannot be combined with `--top`, `--at` or `--differ`")
    request = options.request_from(args)
    pick = args.pick or (1 if args.output else 0)
    result = commands.explore(
        program_from(args.file),
        request,
        top=args.top or max(_TOP, pick),
        at=args.at,
        differ=args.differ,
        sweep=args.sweep,
    )
    # Each alternative is a whole file, so the other kernels in it need their plans.
    whole = result.text is not None or len(result.report.kernels) == 1
    texts = result.alternatives if whole else []
    if texts and pick > len(texts):
        raise InputError(f"`--pick {pick}`: the last plan found is number {len(texts)}")
    written = list(zip(_names(args, result), texts, strict=True)) if texts and args.out_dir else []
    picked = [(args.output or "-", texts[pick - 1])] if texts and pick else []
    targets = [*((None, path) for path, _ in written), *((args.file, path) for path, _ in picked)]
    refuse_overwrites(args, [args.file], targets)
    for path, text in written:
        write_atomically(path, text, make_folders=True)
    for path, text in picked:
        write_atomically(path, text)
    if args.output and not picked:
        result = with_warning(result, stale_output(args.file, args.output))
    if args.out_dir:
        result = with_warning(result, stale_plans(args.file, args.out_dir, dict(written)))
    if written and not args.quiet:
        _remark(result, range(1, len(texts) + 1))
    elif picked and not args.quiet:
        _remark(result, [pick])
    return print_answer(args, result, any(path in STDOUT_PATHS for path, _ in picked))


def _remark(result: Result, numbers: Container[int]) -> None:
    """The summary has only the best plan's warnings, and a plan that is written may have others."""
    from xeplan.planner.report.text import remarks

    plans = [(kernel, other) for kernel in result.report.kernels for other in kernel.alternatives]
    for number, (kernel, other) in enumerate(plans, 1):
        own = {
            "diagnostics": [one for one in other.diagnostics if one not in kernel.diagnostics],
            "igc_option": other.igc_option if other.igc_option != kernel.igc_option else None,
        }
        if number in numbers and (text := remarks(kernel.model_copy(update=own))):
            echo(f"plan {number}:\n{text}", err=True)


def _names(args: Namespace, result: Result) -> list[str]:
    """NAME.N.mlir, or NAME.K.N.mlir for plan N of the Kth kernel where there are several."""
    stem, kernels, names = stem_of(args.file), result.report.kernels, []
    for k, kernel in enumerate(kernels, 1):
        lead = f"{stem}.{k}" if len(kernels) > 1 else stem
        names += [f"{lead}.{n}.mlir" for n in range(1, len(kernel.alternatives) + 1)]
    return [os.path.join(args.out_dir, name) for name in names]

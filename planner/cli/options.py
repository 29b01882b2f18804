"""The flags that commands share, and the request that they make."""

from __future__ import annotations

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xeplan.models.chips import Chip
    from xeplan.models.request import Request


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def path(text: str) -> str:
    if not text:
        raise ArgumentTypeError("the path is empty")
    return text


def _pin(text: str) -> tuple[str, str]:
    name, _, layout = (part.strip() for part in text.partition("="))
    if not name or not layout:
        raise ArgumentTypeError(f"expected '%name=LAYOUT', not {text!r}")
    return name, layout


def _moves(text: str) -> list[str]:
    moves = [move.strip() for move in text.split(",") if move.strip()]
    if not {*moves} <= {"lane", "slm"}:
        raise ArgumentTypeError(f"expected lane, slm or lane,slm, not {text!r}")
    return moves


def add_request_flags(parser: ArgumentParser) -> None:
    """One flag for each key of `Request`. None stands for a flag that was not given."""
    add = parser.add_argument_group("target").add_argument
    add("--llvm", choices=("24", "22", "main"), help="the compiler to plan for (default: 24)")
    add(
        "--long-vectors",
        action="store_true",
        default=None,
        help="LLVM 22 is patched to take more than 16 elements per lane",
    )
    add(
        "--donor-scheme",
        action="store_true",
        default=None,
        help="LLVM main is patched to lower every conversion that the donor scheme solves",
    )
    add("--chip", help="pvc, bmg, cri or a chip file (default: the kernel's, else bmg)")
    add("--subgroups", type=int, metavar="N", help="per workgroup (default: the kernel's)")
    add("--level", choices=("workgroup", "subgroup"), help="whose tiles the kernel works on")
    add("--grf", type=int, choices=(128, 256, 512), help="registers (default: 256 where it fits)")
    add("--slm-bytes", type=int, metavar="N", help="the SLM budget (default: the chip's)")

    add = parser.add_argument_group("request").add_argument
    add("--kernel", action="append", metavar="@module::@func", help="only this kernel")
    add(
        "--pin",
        type=_pin,
        action="append",
        metavar="'%name=LAYOUT'",
        help="keep these fields at %%value, %%dpas.a or line:12; may be repeated",
    )
    add("--unpin", action="append", metavar="NAME", help="drop the file's layout at this place")
    add("--replan", action="store_true", default=None, help="drop all of the file's layouts")
    add("--forbid", type=_moves, action="extend", metavar="lane,slm", help="conversions to avoid")
    add("--trip-count", type=int, metavar="N", help="of a loop with dynamic bounds (default: 16)")
    add("--time-limit", type=float, metavar="SECONDS", help="for each kernel (default: 60)")
    add("--request", type=path, metavar="FILE.toml", help="a request, which flags override")
    add("--costs", type=path, metavar="FILE.toml", help="weights for the cost model")


def add_report_flags(parser: ArgumentParser) -> None:
    parser.set_defaults(reports=True)
    parser.add_argument("--json", action="store_true", help="print the report on standard output")
    parser.add_argument("-q", "--quiet", action="store_true", help="print no summary, only errors")


def add_jobs_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-j", "--jobs", type=positive, metavar="N", help="files at a time (default: one a core)"
    )


def add_dump_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--dump-smt2", type=path, metavar="FILE", help="write the named constraints as SMT-LIB"
    )


def request_from(args: Namespace) -> Request:
    """The request file, with the flags on top. Pins and weights are overridden one by one."""
    from pydantic import ValidationError

    from xeplan.models.base import first_fault
    from xeplan.models.errors import InputError
    from xeplan.models.request import Request
    from xeplan.planner.api.config import load_request, load_weights

    base = load_request(args.request) if args.request else Request()
    flags: dict[str, Any] = {key: getattr(args, key, None) for key in Request.model_fields}
    pins: dict[str, str] = {}
    for name, layout in args.pin or ():
        if name in pins:
            raise InputError(f"`--pin` names `{name}` twice; write its fields in one layout")
        pins[name] = layout
    unpinned = args.unpin or ()
    flags["pins"] = {name: pin for name, pin in base.pins.items() if name not in unpinned} | pins
    flags["unpin"] = (*base.unpin, *unpinned)
    if args.chip is not None:
        flags["chip"] = chip_from(args.chip)
    if args.costs:
        weights = load_weights(args.costs).model_dump(exclude_unset=True)
        flags["weights"] = base.weights.model_copy(update=weights)
    try:
        return Request(**dict(base) | {k: v for k, v in flags.items() if v is not None})
    except ValidationError as error:
        key, _, fault = first_fault(error).partition(": ")
        raise InputError(f"`--{key[1:].replace('_', '-')}: {fault}") from None


def chip_from(name: str) -> str | Chip:
    from xeplan.models.chips import CHIPS
    from xeplan.models.errors import InputError
    from xeplan.planner.api.config import load_chip

    if name.lower() in CHIPS:
        return name
    if name.endswith(".toml") or os.path.exists(name):
        return load_chip(name)
    raise InputError(f"unknown chip `{name}`; `--chip` takes {', '.join(CHIPS)} or a chip file")

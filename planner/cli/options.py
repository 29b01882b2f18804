"""The flags that commands share, and the request that they make."""

from __future__ import annotations

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Annotated, Any, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from xeplan.models.base import first_fault
from xeplan.models.chips import CHIPS, Chip
from xeplan.models.compilers import COMPILERS
from xeplan.models.errors import InputError
from xeplan.models.request import Move, Request
from xeplan.planner.cli.files import echo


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


def _trips(text: str) -> tuple[str, int]:
    name, equals, count = (part.strip() for part in text.partition("="))
    if not name or not equals:
        raise ArgumentTypeError(f"expected '%counter=N' or 'line:12=N', not {text!r}")
    return name, positive(count)


def _moves(text: str) -> list[str]:
    moves = [move.strip() for move in text.split(",") if move.strip()]
    if not {*moves} <= {*get_args(Move)}:
        raise ArgumentTypeError(f"expected {', '.join(get_args(Move))} or both, not {text!r}")
    return moves


# The flags whose name or syntax does not follow from their field.
_NAMES = {"pins": "pin", "weights": "costs"}
_SYNTAX: dict[str, dict[str, Any]] = {
    "llvm": {"type": path, "metavar": "|".join([*COMPILERS, "FILE.toml"])},
    "pins": {"type": _pin, "action": "append", "metavar": "'NAME=LAYOUT'"},
    "trips": {"type": _trips, "action": "append", "metavar": "'LOOP=N'"},
    "forbid": {"type": _moves, "action": "extend", "metavar": ",".join(get_args(Move))},
    "weights": {"type": path, "metavar": "FILE.toml"},
}


def add_request_flags(parser: ArgumentParser) -> None:
    """One flag for each field of `Request`. None stands for a flag that was not given."""
    add = parser.add_argument_group("request").add_argument
    for key, field in Request.model_fields.items():
        syntax, about = _SYNTAX.get(key) or _syntax(field), field.description or ""
        if syntax.get("action") == "append":
            about += " (repeatable)"
        elif type(field.default) in (int, float, str):
            about += f" (default: {field.default})"
        add(_flag(key), dest=key, default=None, help=about.replace("%", "%%"), **syntax)
    add("--request", type=path, metavar="FILE.toml", help="a request, which flags override")


def _flag(key: str) -> str:
    name = _NAMES.get(key, key).replace("_", "-")
    return f"--no-{name}" if Request.model_fields[key].default is True else f"--{name}"


def _syntax(field: FieldInfo) -> dict[str, Any]:
    if field.annotation is bool:
        return {"action": "store_const", "const": not field.default}
    if get_origin(field.annotation) is tuple:
        return {"action": "append", "metavar": "NAME"}
    allowed = _alternatives(field.annotation)
    if all(isinstance(one, int | str) for one in allowed):
        return {"type": type(allowed[0]), "choices": allowed}
    if allowed in ([int], [float]):
        return {"type": allowed[0], "metavar": "N"}
    return {}


def _alternatives(annotation: Any) -> list[Any]:
    """The types and literal values that an annotation allows, without None."""
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        return _alternatives(parts[0])
    if parts:
        return [one for part in parts for one in _alternatives(part)]
    return [] if annotation is type(None) else [annotation]


def add_files(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=path, metavar="FILE", help="a file, a folder or -")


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
    parser.add_argument(
        "--refutation",
        action="store_true",
        help="let --dump-smt2 write the proof that no plan is cheaper, as it does with --prove",
    )


def warn_of_lone_refutation(args: Namespace) -> None:
    if args.refutation and not args.dump_smt2:
        echo("xeplan: warning: `--refutation` does nothing without `--dump-smt2 FILE`", err=True)


def request_from(args: Namespace) -> Request:
    """The request file, with the flags on top. Pins and weights are overridden one by one."""
    from xeplan.planner.api.config import load_compiler, load_request, load_weights

    base = load_request(args.request) if args.request else Request()
    flags: dict[str, Any] = {key: getattr(args, key) for key in Request.model_fields}
    pins: dict[str, str] = {}
    for name, layout in args.pins or ():
        if name in pins:
            raise InputError(f"`--pin` names `{name}` twice; write its fields in one layout")
        pins[name] = layout
    unpinned = args.unpin or ()
    flags["pins"] = {name: pin for name, pin in base.pins.items() if name not in unpinned} | pins
    flags["unpin"] = (*base.unpin, *unpinned)
    flags["trips"] = base.trips | dict(args.trips or ())
    if args.chip is not None:
        flags["chip"] = _chip_from(args.chip)
    if args.llvm not in (None, *COMPILERS) and _is_file(args.llvm):
        flags["llvm"] = load_compiler(args.llvm)
    if args.weights:
        weights = load_weights(args.weights).model_dump(exclude_unset=True)
        flags["weights"] = base.weights.model_copy(update=weights)
    try:
        return Request(**dict(base) | {k: v for k, v in flags.items() if v is not None})
    except ValidationError as error:
        key, fault = str(error.errors()[0]["loc"][0]), first_fault(error).partition(": ")[2]
        raise InputError(f"`{_flag(key)}`: {fault}") from None


def _is_file(name: str) -> bool:
    return name.endswith(".toml") or os.path.exists(name)


def _chip_from(name: str) -> str | Chip:
    from xeplan.planner.api.config import load_chip

    if name.lower() in CHIPS:
        return name
    if _is_file(name):
        return load_chip(name)
    raise InputError(f"unknown chip `{name}`; `--chip` takes {', '.join(CHIPS)} or a chip file")

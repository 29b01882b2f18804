"""The page of `show --html`. It loads nothing, and its policy lets only its own script run."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from importlib.resources import files
from math import ceil

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from xeplan.models.kernel import Op
from xeplan.models.report import KernelReport
from xeplan.planner.attempt import Attempt
from xeplan.planner.emit.writer import write
from xeplan.planner.explaining.differences import anchor_changes, changes, short
from xeplan.planner.mlir.program import Program, source_of
from xeplan.planner.report import graph
from xeplan.planner.report.listing import Row, lines_of, listing
from xeplan.planner.report.sheet import Sheet
from xeplan.planner.report.text import counted, printable

_PACKAGE = "xeplan.planner.report"
_SCRIPTS = ("owners", "dom", "grids", "graph", "profile", "listing", "search", "page")


def page(
    program: Program, attempts: list[Attempt], failures: list[KernelReport], value: str | None
) -> str:
    """The page opens at the first vector called `value`."""
    environment = Environment(
        loader=PackageLoader(_PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "short": short,
        "digest": _digest,
        "coded": _coded,
        "outline": _outline,
    }
    environment.globals |= {
        "graph": graph,
        "counted": counted,
        "changes": changes,
        "anchor_changes": anchor_changes,
        "band_title": _band_title,
    }
    sheets = [Sheet(one.report, one) for one in attempts] + [Sheet(one, None) for one in failures]
    sheets.sort(key=lambda sheet: sheet.report.line)
    html = environment.get_template("page.html").render(
        name=program.name,
        source=lines_of(program.text),
        rows=_rows(program, attempts),
        sheets=sheets,
        data=[sheet.data(value) for sheet in sheets],
        style=_asset("page.css"),
        script="".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )
    return printable(html)


def _rows(program: Program, attempts: list[Attempt]) -> list[Row]:
    plans = [one.plan for one in attempts if one.plan and one.report.planned]
    if not plans:
        return listing(source_of(program).text, program.text, [(0, 0)])
    source = attempts[0].job.source
    return listing(source.text, *write(source, plans))


def _asset(name: str) -> str:
    return (files(_PACKAGE) / "templates" / name).read_text("utf-8")


def _digest(text: str) -> str:
    return b64encode(sha256(text.encode()).digest()).decode()


def _coded(message: str) -> Markup:
    """What a message has in backticks is set as code."""
    return Markup(re.sub("`([^`]*)`", r"<code>\1</code>", str(escape(message))))


def _outline(amounts: Iterable[int], top: int, gap: float = 0) -> str:
    """The SVG path of bars one unit wide, less a gap on either side. `top` is 1,000 high."""
    bars = ((at, ceil(1000 * amount / top)) for at, amount in enumerate(amounts) if amount)
    return "".join(f"M{at + gap} 0V-{height}H{at + 1 - gap}V0z" for at, height in bars)


def _band_title(op: Op, region: int) -> str:
    if op.name == "scf.for":
        trips = op.attrs.get("trip_count")
        detail = "dynamic bounds"
        if trips is not None:
            detail = "1 trip" if trips == 1 else f"{trips:,} trips"
    elif op.name == "scf.if" and not region and "sg_id_range" in op.attrs:
        first, end = op.attrs["sg_id_range"]
        detail = f"subgroups {first} to {end - 1}"
    else:
        detail = (("then", "else") if op.name == "scf.if" else ("before", "after"))[region > 0]
    return f"{op.name}, {detail}, line {op.line}"

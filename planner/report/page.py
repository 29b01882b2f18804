"""The page of `show --html`. It loads nothing, and its policy lets only its own script run."""

from __future__ import annotations

import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import AnyLayout, Shape, dimensions
from xeplan.models.report import Conversion, KernelReport
from xeplan.models.tiling import tiling_of
from xeplan.planner.explaining.differences import anchor_changes, changes, short
from xeplan.planner.mlir.attributes import parse_layout
from xeplan.planner.mlir.program import Program
from xeplan.planner.report import graph
from xeplan.planner.report.shown import Shown, default_value, kernel_of, named, shown_values
from xeplan.planner.report.text import counted, printable

_PACKAGE = "xeplan.planner.report"


def page(program: Program, reports: list[KernelReport], value: str | None = None) -> str:
    """The page opens at the first vector called `value`."""
    environment = Environment(
        loader=PackageLoader(_PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"number": "{:,}".format, "short": short, "digest": _digest}
    environment.globals |= {
        "graph": graph,
        "counted": counted,
        "changes": changes,
        "anchor_changes": anchor_changes,
    }
    kernels = [_kernel(program, report, value) for report in reports]
    html = environment.get_template("page.html").render(
        name=program.name,
        source=re.split(r"\r\n?|\n", program.text.removeprefix("\ufeff").rstrip()),
        kernels=kernels,
        data={
            "kernels": [kernel["data"] for kernel in kernels],
            "first": next((n for n, kernel in enumerate(kernels) if kernel["asked"]), 0),
        },
        style=_asset("page.css"),
        script=_asset("owners.js") + _asset("page.js"),
    )
    return printable(html)


def _asset(name: str) -> str:
    return (files(_PACKAGE) / "templates" / name).read_text("utf-8")


def _digest(text: str) -> str:
    return b64encode(sha256(text.encode()).digest()).decode()


def _kernel(program: Program, report: KernelReport, name: str | None) -> dict[str, Any]:
    kernel, values = kernel_of(program, report), shown_values(program, report)
    number = {one.value: at for at, one in enumerate(values)}
    places = {(one.value.name, one.planned.line): one for one in values}
    converted: dict[Value, list[Conversion]] = {one.value: [] for one in values}
    # A written conversion has its own line, and the name of its operand.
    written = {
        (op.operands[0].name, op.line): op.operands[0]
        for op in (kernel.ops if kernel else ())
        if op.name == "xegpu.convert_layout"
    }
    owners = written | {place: one.value for place, one in places.items()}
    for conversion in report.conversions:
        if (owner := owners.get((conversion.value, conversion.line))) in converted:
            converted[owner].append(conversion)
    captions = {one.value: _captions(one, converted[one.value]) for one in values}
    drawing = kernel and graph.Drawing(kernel, {v: len(lines) for v, lines in captions.items()})
    asked = named(values, name) if name is not None else []
    costs = [(entry.cost, entry.op, entry.value, entry.line) for entry in report.costs]
    costs += [
        (c.cost, f"{c.kind} conversion", c.value, c.line) for c in report.conversions if c.cost
    ]
    return {
        "report": report,
        "asked": asked,
        "drawing": drawing,
        "number": number,
        "at": {place: number[value] for place, value in owners.items() if value in number},
        "captions": captions,
        "titles": [_band_title(band.op, band.region) for band in drawing.bands] if drawing else [],
        "faulty": {cause.line for cause in report.conflict},
        "costs": sorted(costs, key=lambda entry: (-entry[0], entry[3])),
        "data": {
            "values": [_value(one, converted[one.value]) for one in values],
            "selected": number[(asked[0] if asked else default_value(values)).value]
            if values
            else None,
            "line": report.line,
            "faulty": sorted({cause.line for cause in report.conflict}),
        },
    }


def _band_title(op: Op, region: int) -> str:
    if op.name == "scf.for":
        trips = op.attrs.get("trip_count")
        detail = "dynamic bounds" if trips is None else f"{trips:,} trip{'s' * (trips != 1)}"
    elif op.name == "scf.if" and not region and "sg_id_range" in op.attrs:
        first, end = op.attrs["sg_id_range"]
        detail = f"subgroups {first} to {end - 1}"
    else:
        detail = (("then", "else") if op.name == "scf.if" else ("before", "after"))[region > 0]
    return f"{op.name}, {detail}, line {op.line}"


def _brief(layout: AnyLayout, *fields: str) -> str:
    labels = {"sg_layout": "sg", "inst_data": "inst", "lane_layout": "lanes"}
    sizes: list[tuple[str, Shape | None]] = [(labels[f], layout.effective(f)) for f in fields]
    return ", ".join([f"{label} {dimensions(size)}" for label, size in sizes if size][:2])


def _captions(one: Shown, conversions: list[Conversion]) -> list[tuple[str, str, str]]:
    """What stands on the edge below a value: a kind, a few words, and the whole layout."""
    found = [
        ("layout", _brief(one.layout, "sg_layout", "inst_data", "lane_layout"), one.planned.layout)
    ]
    for conversion in conversions:
        field = {"regroup": "inst_data", "lane": "lane_layout", "slm": "sg_layout"}[conversion.kind]
        size = parse_layout(conversion.target_layout).effective(field)
        words = conversion.kind + (f" to {dimensions(size)}" if size else "")
        found.append((conversion.kind, words, conversion.target_layout))
    return found


def _value(one: Shown, conversions: list[Conversion]) -> dict[str, Any]:
    """What the script needs to work out owners."""
    shape = one.value.type.shape

    def view(label: str, layout: AnyLayout) -> dict[str, Any]:
        return {
            "label": label,
            "layout": short(layout),
            "axes": [axis._asdict() for axis in tiling_of(layout, shape)],
            "workgroup": layout.effective("sg_layout") is not None,
            "lanes": layout.effective("lane_layout") is not None,
        }

    return {
        **one.planned.model_dump(exclude={"layout"}),
        "shape": shape,
        "ids": [one.ids.start, one.ids.stop],
        "views": [
            view("as computed", one.layout),
            *(view(f"after {c.kind}", parse_layout(c.target_layout)) for c in conversions),
        ],
    }

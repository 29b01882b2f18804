"""`convert`: what it takes to bring a vector from one layout to another."""

from __future__ import annotations

from collections.abc import Iterable
from math import lcm, prod
from typing import Any

from xeplan.models.chips import CHIPS, Chip
from xeplan.models.compilers import COMPILERS, Compiler
from xeplan.models.errors import InputError
from xeplan.models.layout import AnyLayout, Shape
from xeplan.models.request import Request, Setting
from xeplan.models.tiling import instructions, per_subgroup, tiling_of, with_tile
from xeplan.models.transfer import Build, Lowering, Scheduled, Transfer
from xeplan.models.types import Type, vector
from xeplan.models.wording import either
from xeplan.planner.api.commands import request_with
from xeplan.planner.conversions.costs import cost_of
from xeplan.planner.conversions.routes import lane_layout
from xeplan.planner.converting import lane_code
from xeplan.planner.converting.lowerings import build_of, has_field, kind_of, lowering, tilings
from xeplan.planner.mlir.shorthand import layout_from, vector_from
from xeplan.planner.rules.base import cache_lines
from xeplan.solvers.donor import MAX_ELEMENTS, solve_donor
from xeplan.solvers.schedule import schedule


def convert(
    type: Type | str,
    source: AnyLayout | str,
    target: AnyLayout | str,
    request: Request | None = None,
    *,
    emit: bool = False,
    **options: Any,
) -> Transfer:
    """Describe the conversion of a vector such as `8x2xbf16` from `source` to `target`.

    The answer covers every known compiler, and the request's. The chip, subgroup count, SLM
    budget, forbidden conversions and weights count. `emit` adds any lane-level MLIR.
    Raises InputError for a layout that does not fit the type.
    """
    value = vector_from(type)
    source = layout_from(source, value.shape, "the source layout")
    target = layout_from(target, value.shape, "the target layout")
    request = request_with(request, options)
    setting, targets = _setting(request, source, target), {}
    for name, compiler in _builds(request).items():
        built = setting.model_copy(update={"compiler": compiler})
        targets[name] = lowering(value, source, target, built)
    kind = kind_of(value.shape, source, target)
    found: dict[str, Any]
    if kind == "slm":
        found = _through_slm(value, source, target, targets.values())
    elif has_field(source, "lane_layout") and has_field(target, "lane_layout"):
        found = _by_lanes(value, source, target, emit)
    else:
        note = "a side has no lane_layout, so its lanes are taken to be those of the other"
        found = {"work": {}, "notes": [note]}
    return Transfer(
        type=str(value),
        input_layout=str(source),
        target_layout=str(target),
        kind=kind,
        cost=int(cost_of(found["work"], setting.weights)),
        targets=targets,
        **found,
    )


def _builds(request: Request) -> dict[Build, Compiler]:
    """Every known compiler and the request's own, the default first.

    One that has some of the donor scheme's cases is also listed with all of them.
    """
    asked = [Request(llvm=name) for name in COMPILERS]
    asked += [Request(llvm=c, donor_scheme=True) for c in COMPILERS.values() if c.lane_patterns]
    builds: dict[Build, Compiler] = {}
    for compiler in (one.compiler for one in (*asked, request)):
        builds.setdefault(build_of(compiler), compiler)
    return builds


def _setting(request: Request, source: AnyLayout, target: AnyLayout) -> Setting:
    if has_field(source, "sg_layout") != has_field(target, "sg_layout"):
        raise InputError("only one layout has an sg_layout; a conversion needs both or neither")
    needed = max(source.owners("sg"), target.owners("sg"))
    if needed > (request.subgroups or needed):
        raise InputError(f"the layouts need {needed} subgroups, but there are {request.subgroups}")
    name = request.chip or "bmg"
    chip = name if isinstance(name, Chip) else CHIPS.get(name.lower())
    if chip is None:
        raise InputError(f"unknown chip `{name}`; xeplan knows {either(CHIPS)}")
    return Setting(
        chip=chip,
        level="workgroup" if has_field(source, "sg_layout") else "subgroup",
        subgroups=request.subgroups or needed,
        slm_bytes=chip.slm_bytes if request.slm_bytes is None else request.slm_bytes,
        forbid=request.forbid,
        weights=request.weights,
    )


def _through_slm(
    value: Type, source: AnyLayout, target: AnyLayout, lowerings: Iterable[Lowering]
) -> dict[str, Any]:
    for found in lowerings:
        if found.work is not None:
            return {"work": found.work}
    held = (per_subgroup(side, value.shape) for side in tilings(value.shape, source, target))
    work = {
        "slm_line": sum(cache_lines(elements, value.bits) for elements in held),
        "barrier": 1,
        "slm_bytes": -(-value.size * value.bits // 8),
    }
    note = "the planner has no route, so the cost counts the traffic and no messages"
    return {"work": work, "notes": [note]}


def _by_lanes(value: Type, source: AnyLayout, target: AnyLayout, emit: bool) -> dict[str, Any]:
    start, end = tilings(value.shape, source, target)
    tile = tuple(lcm(x.inst, y.inst) for x, y in zip(start, end, strict=True))
    if prod(tile) > MAX_ELEMENTS:
        tile = tuple(lcm(x.lane_unit, y.lane_unit) for x, y in zip(start, end, strict=True))
    sides = _on_tile(source, value.shape, tile), _on_tile(target, value.shape, tile)
    tiles, steps = (
        instructions(with_tile(start, tile), value.shape),
        schedule(tile, value.bits, *sides),
    )
    work = {"shuffle": steps.words, "arithmetic": steps.extracts + steps.selects}
    return {
        "work": {name: number * tiles for name, number in work.items() if number},
        "tile": tile,
        "tiles": tiles,
        "donor": solve_donor(tile, value.bits, *sides),
        "schedule": Scheduled(
            extracts=steps.extracts,
            shuffles=steps.shuffles,
            words=steps.words,
            selects=steps.selects,
            steps=steps,
        ),
        "mlir": lane_code.emit(vector(tile, value.element), *sides) if emit else None,
    }


def _on_tile(layout: AnyLayout, shape: Shape, tile: Shape) -> AnyLayout:
    """The layout's lanes on `tile`: as written, unless they wrap around on a tile of their own."""
    lanes = layout.with_fields(sg_layout=None, sg_data=None, inst_data=None)
    meaning = with_tile(tiling_of(layout, shape), tile)
    same = all(x[3:] == y[3:] for x, y in zip(tiling_of(lanes, tile), meaning, strict=True))
    return lanes if same else lane_layout(meaning, False).with_fields(inst_data=None)

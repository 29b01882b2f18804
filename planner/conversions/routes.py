"""The cheapest way between two concrete layouts, as the conversions to write and their work."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import prod

from xeplan.models.layout import AnyLayout
from xeplan.models.logic import Term
from xeplan.models.report import Kind
from xeplan.models.spelling import spell
from xeplan.models.tiling import (
    Axis,
    Tiling,
    common_tile,
    instructions,
    per_subgroup,
    same_lanes,
    same_subgroups,
    with_tile,
)
from xeplan.planner.conversions.costs import cost_of, repacks
from xeplan.planner.conversions.ways import (
    Way,
    in_fragment_order,
    look,
    slm_takes,
    ways_from_slm,
    ways_to_slm,
    ways_within,
)
from xeplan.planner.rules.base import cache_lines
from xeplan.planner.targets import target_of
from xeplan.planner.targets.base import Edge, LaneCase
from xeplan.solvers.donor import MAX_ELEMENTS, solve_donor


@dataclass(frozen=True)
class Step:
    """One `convert_layout`."""

    kind: Kind
    start: Tiling
    end: Tiling
    work: tuple[tuple[str, int], ...] = ()
    case: LaneCase | None = None


def lane_layout(tiling: Tiling, sliced: bool) -> AnyLayout:
    """The lanes of one tile, spelled."""
    tile = tuple(Axis(1, 1, x.inst, *x[3:]) for x in tiling)
    return spell(tile, tuple(x.inst for x in tile), False, sliced)


@lru_cache(maxsize=16384)
def lane_step(edge: Edge, case: LaneCase, before: Tiling, after: Tiling) -> Step | None:
    """The donor solution where there is one, plus whatever more the pattern emits."""
    tile = tuple(axis.inst for axis in before)
    shuffles, extracts, solved = case.shuffles(edge, before, after), 0, False
    if prod(tile) <= MAX_ELEMENTS:
        layouts = (lane_layout(t, s) for t, s in zip((before, after), case.slices, strict=True))
        donor = solve_donor(tile, edge.bits, *layouts)
        shuffles, extracts, solved = (
            max(shuffles, donor.shuffles),
            donor.extracts,
            not donor.declined,
        )
    if case.by_donor and not solved:
        return None
    tiles = instructions(before, edge.shape)
    work = (("shuffle", shuffles * tiles), ("arithmetic", extracts * tiles))
    return Step("lane", before, after, work, case)


def slm_size(edge: Edge) -> int:
    return prod(edge.shape) * edge.bits // 8


def slm_lines(edge: Edge, tiling: Tiling) -> Term:
    return cache_lines(per_subgroup(tiling, edge.shape), edge.bits)


def allowed(edge: Edge, case: LaneCase | None) -> bool:
    return case is None or "lane" not in edge.forbid


def slm_allowed(edge: Edge) -> bool:
    setting = edge.mode.setting
    fits = slm_size(edge) <= setting.slm_bytes
    return slm_takes(edge) and fits and not edge.divergent and "slm" not in edge.forbid


def _free_steps(edge: Edge, start: Tiling, end: Tiling) -> list[Step]:
    """One conversion if upstream folds it on the larger tile; else via the common tile."""
    larger = max((tuple(x.inst for x in t) for t in (start, end)), key=prod)
    nested = all(big % x.inst == 0 for t in (start, end) for big, x in zip(larger, t, strict=True))
    stops = [start, end]
    if not same_lanes(start, end) and not (
        nested and in_fragment_order(start, larger) and in_fragment_order(end, larger)
    ):
        tile = common_tile(start, end)
        stops[1:1] = [with_tile(start, tile), with_tile(end, tile)]
    return [_regroup(edge, a, b) for a, b in pairwise(stops) if a != b]


def _regroup(edge: Edge, start: Tiling, end: Tiling) -> Step:
    moves = repacks(start, end, edge.shape)
    return Step("regroup", start, end, (("arithmetic", moves),) if moves else ())


def _steps(edge: Edge, way: Way) -> list[Step] | None:
    if not way.holds or not allowed(edge, way.case):
        return None
    if way.case is None:
        return _free_steps(edge, way.start, way.end)
    step = lane_step(edge, way.case, way.before, way.after)
    if step is None:
        return None
    return [*_free_steps(edge, way.start, way.before), step, *_free_steps(edge, way.after, way.end)]


def total_work(steps: list[Step] | tuple[Step, ...]) -> Counter[str]:
    return sum((Counter(dict(step.work)) for step in steps), Counter[str]())


def _cheapest(edge: Edge, options: list[list[Step] | None]) -> list[Step] | None:
    def price(steps: list[Step]) -> float:
        return float(cost_of(total_work(steps), edge.mode.setting.weights))

    return min((steps for steps in options if steps is not None), key=price, default=None)


def _through_slm(edge: Edge, start: Tiling, end: Tiling) -> list[Step] | None:
    exits = ways_to_slm(edge, start)
    stored = exits[0].end
    first = _cheapest(edge, [_steps(edge, way) for way in exits])
    if first is None or look(start, edge) == look(end, edge):
        return None
    # The stores take any tile, so a last regroup that changes nothing else is not written.
    if first and first[-1].kind == "regroup" and same_lanes(first[-1].start, stored):
        first.pop()
    options: list[list[Step] | None] = []
    for way in ways_from_slm(edge, end):
        work = (
            ("slm_store", instructions(stored, edge.shape)),
            ("slm_load", instructions(way.start, edge.shape)),
            ("slm_line", slm_lines(edge, stored) + slm_lines(edge, end)),
            ("barrier", 1 + edge.needs_barrier),
            ("slm_bytes", slm_size(edge)),
        )
        step = Step("slm", first[-1].end if first else start, way.start, work)
        rest = _steps(edge, way)
        options.append(None if rest is None else [*first, step, *rest])
    return _cheapest(edge, options)


@lru_cache(maxsize=16384)
def route(edge: Edge, start: Tiling, end: Tiling) -> tuple[Step, ...] | None:
    """The conversions from `start` to `end`, or None if the target has no way."""
    target = target_of(edge.mode.setting.compiler)
    narrow = target.first_step(edge, start)
    if same_subgroups(start, end):
        ways = ways_within(edge, narrow, end)
        steps = _cheapest(edge, [_steps(edge, way) for way in ways])
    else:
        steps = _through_slm(edge, narrow, end) if slm_allowed(edge) else None
    if steps is None:
        return None
    if narrow != start:
        onward = steps[0].end if steps and steps[0].kind == "regroup" else None
        if onward and same_lanes(start, onward) and target.first_step(edge, onward) == onward:
            narrow = steps.pop(0).end
        steps.insert(0, Step("regroup", start, narrow))
    return tuple(steps) if target.writes_regroups(edge) else ()

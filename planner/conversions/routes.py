"""The cheapest path between two concrete layouts, as the conversions to write and their work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from math import prod

from xeplan.models.layout import LANES, AnyLayout
from xeplan.models.logic import Term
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
from xeplan.planner.conversions.paths import (
    Path,
    compared_fields,
    in_fragment_order,
    paths_from_slm,
    paths_to_slm,
    paths_within,
    slm_takes,
)
from xeplan.planner.network.edge import Edge, LaneCase, Step
from xeplan.planner.rules.base import Work, cache_lines, slm_addressing
from xeplan.planner.targets import target_of
from xeplan.solvers.donor import MAX_ELEMENTS, solve_donor


def lane_layout(tiling: Tiling, sliced: bool) -> AnyLayout:
    """The lanes of one tile, spelled."""
    tile = tuple(Axis(1, 1, x.inst, *x[3:]) for x in tiling)
    return spell(tile, tuple(x.inst for x in tile), False, sliced)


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
    return prod(edge.shape) * max(edge.bits // 8, 1)


def slm_taken(edge: Edge) -> int:
    """What a trip takes of the budget. The compiler gives each its own buffer."""
    return 0 if edge.exchangeable else slm_size(edge)


def store_work(edge: Edge, stored: Tiling) -> Work:
    """The first half of a trip through SLM, with its barriers."""
    return {
        "slm_store": instructions(stored, edge.shape),
        "slm_line": cache_lines(per_subgroup(stored, edge.shape), edge.bits),
        "barrier": 1 + edge.needs_barrier,
        "arithmetic": slm_addressing(stored, edge.shape, edge.in_loop),
    }


def load_work(edge: Edge, loaded: Tiling) -> Work:
    return {
        "slm_load": instructions(loaded, edge.shape),
        "slm_line": cache_lines(per_subgroup(loaded, edge.shape), edge.bits),
        "arithmetic": slm_addressing(loaded, edge.shape, edge.in_loop),
    }


def least_slm_price(edge: Edge) -> float:
    """No trip through SLM costs less: all subgroups share the value, and fill every message."""
    setting = edge.mode.setting
    elements = prod(edge.shape) // setting.subgroups
    longest = max(setting.chip.gather_bytes * 8 // edge.bits, 1)
    work = {
        "slm_store": elements // (LANES * (longest if edge.exchangeable else 1)),
        "slm_load": elements // (LANES * longest),
        "slm_line": 2 * cache_lines(elements, edge.bits),
        "barrier": 1 + edge.needs_barrier,
    }
    return float(price(edge, work))


def price(edge: Edge, work: Mapping[str, Term]) -> Term:
    """The one price of a conversion's work, over all its executions."""
    return cost_of(work, edge.mode.setting.weights) * edge.executions


def allowed(edge: Edge, case: LaneCase | None) -> bool:
    return case is None or "lane" not in edge.forbid


def slm_allowed(edge: Edge) -> bool:
    setting = edge.mode.setting
    fits = slm_taken(edge) <= setting.slm_bytes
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


def _steps(edge: Edge, path: Path) -> list[Step] | None:
    if not path.holds or not allowed(edge, path.case):
        return None
    if path.case is None:
        return _free_steps(edge, path.start, path.end)
    step = edge.mode.memo(lane_step, edge, path.case, path.before, path.after)
    if step is None:
        return None
    return [
        *_free_steps(edge, path.start, path.before),
        step,
        *_free_steps(edge, path.after, path.end),
    ]


def total_work(steps: list[Step] | tuple[Step, ...]) -> Counter[str]:
    return sum((Counter(dict(step.work)) for step in steps), Counter[str]())


def _cheapest(edge: Edge, options: list[list[Step] | None]) -> list[Step] | None:
    possible = [steps for steps in options if steps is not None]
    if len(possible) == 1:
        return possible[0]
    return min(possible, key=lambda steps: price(edge, total_work(steps)), default=None)


def _through_slm(edge: Edge, made: Tiling, end: Tiling) -> list[Step] | None:
    exits = paths_to_slm(edge, made)
    start, stored = exits[0].start, exits[0].end
    first = _cheapest(edge, [_steps(edge, path) for path in exits])
    if first is None or compared_fields(start, edge.shape) == compared_fields(end, edge.shape):
        return None
    # The stores take any tile, so a last regroup that changes nothing else is not written.
    if first and first[-1].kind == "regroup" and same_lanes(first[-1].start, stored):
        first.pop()
    options: list[list[Step] | None] = []
    for path in paths_from_slm(edge, end):
        work = Counter(store_work(edge, stored)) + Counter(load_work(edge, path.start))
        work["slm_bytes"] = slm_size(edge)
        step = Step("slm", first[-1].end if first else start, path.start, tuple(work.items()))
        rest = _steps(edge, path)
        options.append(None if rest is None else [*first, step, *rest])
    return _cheapest(edge, options)


def route(edge: Edge, start: Tiling, end: Tiling) -> tuple[Step, ...] | None:
    """The conversions from `start` to `end`, or None if the target has no path."""
    target = target_of(edge.mode.setting.compiler)
    narrow = target.first_step(edge, start)
    if same_subgroups(start, end):
        paths = paths_within(edge, start, end)
        steps = _cheapest(edge, [_steps(edge, path) for path in paths])
    else:
        steps = _through_slm(edge, start, end) if slm_allowed(edge) else None
    if steps is None:
        return None
    if narrow != start:
        onward = steps[0].end if steps and steps[0].kind == "regroup" else None
        if onward and same_lanes(start, onward) and target.first_step(edge, onward) == onward:
            narrow = steps.pop(0).end
        steps.insert(0, Step("regroup", start, narrow))
    return tuple(steps) if target.writes_regroups(edge) else ()

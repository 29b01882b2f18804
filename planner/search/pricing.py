"""The price of converting between every two keys: `conversions`, on columns."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto
from functools import reduce
from typing import cast

import numpy as np

from xeplan.models.layout import Shape
from xeplan.models.logic import Term, negate, pick, product
from xeplan.models.memo import Memo
from xeplan.models.tiling import (
    LANE_FIELDS,
    SG_FIELDS,
    Tiling,
    instructions,
    same,
    same_lanes,
    unpacked,
)
from xeplan.planner.conversions.costs import repacks
from xeplan.planner.conversions.paths import (
    Path,
    compared_fields,
    may_meet,
    path_in_place,
    paths_from_slm,
    paths_to_slm,
    paths_within,
)
from xeplan.planner.conversions.routes import (
    allowed,
    lane_step,
    least_slm_price,
    load_work,
    price,
    route,
    slm_allowed,
    slm_size,
    store_work,
)
from xeplan.planner.network.edge import Edge
from xeplan.planner.search.columns import (
    Matrix,
    concrete,
    distinct,
    equal_rows,
    filled,
    join,
    matrix_of,
    numbered,
    rows_where,
    take,
)
from xeplan.planner.search.keys import Keys
from xeplan.planner.search.table import Table
from xeplan.planner.targets import target_of
from xeplan.solvers.problem import INF, Costs, Indices, Price

# To break ties: a unit of cost outweighs conversions, and a conversion outweighs `tie_break`.
COST_UNIT, _CONVERSION = 2.0**18, 256.0


class Slm(Enum):
    """How to price the way through SLM."""

    EXACT = auto()
    # At the least that any trip costs, which is quicker and gives a relaxation.
    FLOOR = auto()
    NEVER = auto()


def _repack_costs(edge: Edge, start: Tiling, end: Tiling) -> Term:
    return price(edge, {"arithmetic": repacks(start, end, edge.shape)})


def _path_costs(edge: Edge, path: Path, size: int) -> Costs:
    """The cost of a path for each row, over all executions."""
    if not allowed(edge, path.case):
        return filled(INF, size)
    if path.case is None:
        return filled(pick(path.holds, _repack_costs(edge, path.start, path.end), INF), size)
    costs, rows = filled(INF, size), rows_where(path.holds, size)
    if not len(rows):
        return costs
    # A pattern's work depends on the lanes and on how many tiles there are, not on their owners.
    before, after = take(path.before, rows), take(path.after, rows)
    fields = [instructions(before, edge.shape), *(f for axis in before + after for f in axis[3:])]
    first, numbers = distinct(matrix_of(fields, len(rows)))
    steps = (
        edge.mode.memo(lane_step, edge, path.case, concrete(before, row), concrete(after, row))
        for row in first.tolist()
    )
    costs[rows] = np.array([price(edge, dict(x.work)) if x else INF for x in steps])[numbers]
    costs[rows] += _repack_costs(edge, take(path.start, rows), before)
    costs[rows] += _repack_costs(edge, after, take(path.end, rows))
    return costs


def _cheapest(edge: Edge, paths: list[Path], size: int) -> Costs:
    return reduce(np.minimum, (_path_costs(edge, path, size) for path in paths))


def _leave(edge: Edge, keys: Keys) -> Costs:
    """The cost of getting each key into SLM."""
    options = (
        price(edge, store_work(edge, path.end)) * _pieces(edge) + _path_costs(edge, path, len(keys))
        for path in paths_to_slm(edge, keys.columns)
    )
    return cast(Costs, reduce(np.minimum, options))


def _pieces(edge: Edge) -> int:
    return -(-slm_size(edge) // edge.mode.setting.slm_bytes)


def _enter(edge: Edge, keys: Keys) -> Costs:
    """The cost of getting each key out of SLM."""
    options = (
        price(edge, load_work(edge, path.start)) * _pieces(edge)
        + _path_costs(edge, path, len(keys))
        for path in paths_from_slm(edge, keys.columns)
    )
    return cast(Costs, reduce(np.minimum, options))


def _repeats(edge: Edge, load: Table, wanted: Tiling, size: int) -> tuple[Indices, Indices, Costs]:
    """Each row of a load's table that gives a wanted layout without moving data, with its cost."""
    made, asked = (
        [f for axis in side for f in axis[SG_FIELDS]] for side in (load.ports[0], wanted)
    )
    rows, targets = equal_rows(made, asked, len(load), size)
    path = path_in_place(edge, take(load.ports[0], rows), take(wanted, targets))
    free = rows_where(path.holds, len(rows))
    rows, targets = rows[free], targets[free]
    repacking = _repack_costs(edge, take(load.ports[0], rows), take(wanted, targets))
    return rows, targets, load.costs[rows] + repacking


def repeated_load(edge: Edge, load: Table, wanted: Tiling) -> list[Tiling]:
    """The cheapest repeat of a load that gives `wanted`, with the fewest regroups after it."""
    rows, _, costs = _repeats(edge, load, wanted, 1)
    options = map(load.row, rows[costs == costs.min()].tolist())
    return min(options, key=lambda ports: len(route(edge, ports[0], wanted) or ()))


def _pairs(edge: Edge, source: Keys, target: Keys) -> tuple[Indices, Indices]:
    """The keys between which there may be a path within the subgroups."""
    patterns, memo = bool(target_of(edge.mode.setting.compiler).lane_cases(edge)), edge.mode.memo
    kept = (memo(_kept, source, patterns), memo(_kept, target, patterns))
    sources, targets = equal_rows(*kept, len(source), len(target))
    if not patterns:
        return sources, targets
    worth = may_meet(take(source.columns, sources), take(target.columns, targets))
    worth = rows_where(worth, len(sources))
    return sources[worth], targets[worth]


def _kept(keys: Keys, patterns: bool) -> list[Term]:
    """The fields that no path within the subgroups changes."""
    fields = [field for axis in keys.columns for field in axis[SG_FIELDS]]
    if not patterns:  # each element stays with its lane
        fields += [field for axis in unpacked(keys.columns) for field in axis[LANE_FIELDS]]
    return fields


def _hub(
    edge: Edge, source: Keys, target: Keys, slm: bool
) -> tuple[Indices, Indices, Costs, Costs]:
    """The groups of both sides, and the costs of leaving and entering."""
    groups, memo = (np.zeros(len(source), np.intp), np.ones(len(target), np.intp)), edge.mode.memo
    if not (slm and slm_allowed(edge)):
        return *groups, filled(INF, len(source)), filled(INF, len(target))
    if not edge.exchangeable:
        # The compiler drops a conversion through SLM between two layouts that look the same.
        groups = memo(_groups, memo, edge.shape, source, target)
    return *groups, memo(_leave, edge, source), memo(_enter, edge, target)


def _groups(memo: Memo, shape: Shape, source: Keys, target: Keys) -> tuple[Indices, Indices]:
    return numbered(*(memo(_compared, shape, keys) for keys in (source, target)))


def _compared(shape: Shape, keys: Keys) -> Matrix:
    return matrix_of(compared_fields(keys.columns, shape), len(keys))


def conversion_price(
    edge: Edge, source: Keys, target: Keys, load: Table | None, barriers: float, slm: Slm
) -> Price:
    """`load` is the table of a producer that may be repeated, at the price of these `barriers`.

    SLM is the price's hub. Its floor, which depends on no source, counts as a remake.
    """
    # Edges that differ only in how often they run share the work of pricing.
    memo = edge.mode.memo
    once, anywhere = memo(_once, edge)
    sources, targets, listed = memo(_listed, anywhere, source, target)
    floored = slm is Slm.FLOOR and slm_allowed(edge)
    remake = filled(least_slm_price(edge) if floored else INF, len(target))
    if load is not None:
        _, wanted, costs = _repeats(edge, load, target.columns, len(target))
        np.minimum.at(remake, wanted, costs + barriers)
    source_groups, target_groups, leave, enter = _hub(once, source, target, slm is Slm.EXACT)
    if edge.executions != 1:
        listed, leave, enter = (costs * edge.executions for costs in (listed, leave, enter))
    return Price(sources, targets, listed, source_groups, target_groups, leave, enter, remake)


def _once(edge: Edge) -> tuple[Edge, Edge]:
    """The edge if it ran once; and that without what only SLM cares about."""
    once = edge._replace(executions=1)
    return once, once._replace(needs_barrier=False, in_loop=False)


def _listed(edge: Edge, source: Keys, target: Keys) -> tuple[Indices, Indices, Costs]:
    """The pairs with a path within the subgroups, and the cost of each."""
    sources, targets = _pairs(edge, source, target)
    paths = paths_within(edge, take(source.columns, sources), take(target.columns, targets))
    costs = _cheapest(edge, paths, len(sources))
    finite = costs < INF
    return sources[finite], targets[finite], costs[finite]


def breaking_ties(plain: Price, edge: Edge, source: Keys, target: Keys) -> Price:
    """Scaled up, so that among equal costs the fewest conversions win."""
    compiler = target_of(edge.mode.setting.compiler)
    start, end = take(source.columns, plain.sources), take(target.columns, plain.targets)
    stays = same(start, end) & same(start, compiler.first_step(edge, start))
    steps = 1.0 * negate(stays) + negate(same_lanes(start, end))
    return replace(
        plain,
        listed=plain.listed * COST_UNIT + steps * _CONVERSION * compiler.writes_regroups(edge),
        leave=plain.leave * COST_UNIT,
        enter=plain.enter * COST_UNIT + _CONVERSION,
        remake=plain.remake * COST_UNIT + _CONVERSION,
    )


def agreement_price(
    first: Keys, second: Keys, subgroups_only: bool, owners: int | None, barrier: float
) -> Price:
    """Free where two anchors agree. Otherwise they pay for a barrier, which is the hub."""
    fields = SG_FIELDS if subgroups_only else slice(None)
    groups = numbered(
        *(
            matrix_of([f for axis in x.columns for f in axis[fields]], len(x))
            for x in (first, second)
        )
    )
    if owners:
        # A layout that repeats elements where it must not agrees with none of the other side.
        for keys, numbers in zip((first, second), groups, strict=True):
            repeats = product(axis.sg_count for axis in keys.columns) != owners
            numbers[rows_where(repeats, len(keys))] = -1 - (numbers is groups[1])
    sources, targets = join(*groups)
    leave, enter = np.zeros(len(first)), np.full(len(second), barrier)
    never = np.full(len(second), INF)
    return Price(sources, targets, np.zeros(len(sources)), *groups, leave, enter, never)

"""The paths in which a value can get from one layout to another on a target.

Every function here works on integers, columns and Z3 terms alike (see `models.logic`). A path
within a subgroup is: regroup and fold, at most one lane pattern, then regroup and fold again.
A path through SLM has one such path before the stores and one after the loads.
"""

from __future__ import annotations

from typing import NamedTuple

from xeplan.models.layout import LANES, Shape
from xeplan.models.logic import (
    Term,
    Truth,
    among,
    certain,
    count,
    divides,
    every,
    negate,
    pick,
    smaller,
    some,
)
from xeplan.models.tiling import (
    Axis,
    Tiling,
    common_tile,
    same,
    same_lanes,
    same_subgroups,
    same_tile,
    unpacked,
    with_tile,
)
from xeplan.models.types import adjacent_dimension
from xeplan.planner.network.edge import Edge, LaneCase
from xeplan.planner.targets import target_of


class Path(NamedTuple):
    """If `holds`, the value goes from `start` to `end` inside its subgroups."""

    holds: Truth
    start: Tiling
    end: Tiling
    # The lane pattern on the path, with its input and its output.
    case: LaneCase | None = None
    before: Tiling = ()
    after: Tiling = ()


def in_fragment_order(tiling: Tiling, tile: tuple[Term, ...]) -> Truth:
    """Whether the lanes fill the tile, and each one's blocks in turn list its elements row-major.

    Upstream folds a change of `lane_data` only if both sides list the same elements.
    """
    # Whether the later dimensions have just one block.
    conditions, single = [], True
    for d in reversed(range(len(tiling))):
        unit = tiling[d].lane_unit
        conditions.append(divides(unit, tile[d]))
        conditions.append(single is True or single | (tiling[d].lane_data == 1))
        single = every((single, tile[d] == unit)) if d else single
    return every(conditions)


def moves_nothing(edge: Edge, a: Tiling, b: Tiling) -> Truth:
    """Whether regroups and folds lead from `a` to `b`, given that their subgroups agree."""
    target = target_of(edge.mode.setting.compiler)
    regroups = same_tile(a, b)
    if edge.mode.blocked and not certain(regroups):
        regroups = regroups | target.regroups(edge, a, b)
    if not edge.mode.setting.compiler.folds_lane_data:
        return same_lanes(a, b) & regroups
    alike = same_lanes(a, b)
    if certain(alike):
        return regroups
    tile = common_tile(a, b) if edge.mode.blocked else tuple(axis.inst for axis in a)
    folds = (
        same_lanes(unpacked(a), unpacked(b))
        & in_fragment_order(a, tile)
        & in_fragment_order(b, tile)
    )
    if edge.mode.blocked:
        folds &= target.regroups_freely(a)
    return (alike | folds) & regroups


def path_in_place(edge: Edge, made: Tiling, end: Tiling) -> Path:
    """The path from a producer that moves no data. It starts after the first step."""
    target = target_of(edge.mode.setting.compiler)
    start = target.first_step(edge, made)
    return Path(moves_nothing(edge, start, end) & target.second_step(edge, made, end), start, end)


def paths_within(edge: Edge, made: Tiling, end: Tiling) -> list[Path]:
    """The paths from a producer that need no SLM, given that the subgroups agree."""
    target, in_place = target_of(edge.mode.setting.compiler), path_in_place(edge, made, end)
    by_lanes = (
        path._replace(holds=path.holds & target.second_step(edge, made, path.before))
        for path in _by_lanes(edge, in_place.start, end)
    )
    return [in_place, *by_lanes]


def _by_lanes(edge: Edge, start: Tiling, end: Tiling) -> list[Path]:
    paths = []
    for case in target_of(edge.mode.setting.compiler).lane_cases(edge):
        a, b = (start, end) if case.packed else (unpacked(start), unpacked(end))
        holds = negate(same_lanes(a, b))
        if edge.mode.blocked:
            tile = case.tile(edge, a, b)
            a, b = with_tile(a, tile), with_tile(b, tile)
            holds &= every(divides(x.inst, x.sg_data) & divides(x.lane_unit, x.inst) for x in a + b)
        holds &= case.applies(edge, a, b)
        if holds is not False:
            holds &= moves_nothing(edge, start, a) & moves_nothing(edge, b, end)
            paths.append(Path(holds, start, end, case, a, b))
    return paths


def may_meet(a: Tiling, b: Tiling) -> Truth:
    """A quick test that rules out most pairs for which `paths_within` has no path.

    Packed lanes can only stay as they are, or be unpacked over the same lanes.
    """
    packed = [some((x.lane_count > 1) & (x.lane_data > 1) for x in tiling) for tiling in (a, b)]
    same_grid = every(x.lane_count == y.lane_count for x, y in zip(a, b, strict=True))
    unpacks = same_grid & negate(packed[0] & packed[1])
    stays = same_lanes(unpacked(a), unpacked(b))
    return stays | unpacks | negate(packed[0] | packed[1])


def slm_takes(edge: Edge) -> bool:
    """Whether the target sends values of this type through SLM at all."""
    whole_bytes = edge.bits % 8 == 0 and edge.element != "index"
    converts = edge.mode.workgroup and edge.mode.setting.compiler.converts_through_slm
    return edge.exchangeable or (converts and whole_bytes)


def can_exchange(edge: Edge) -> bool:
    """Integers that are narrower than a byte can be extended on the way, and such floats cannot."""
    return bool(edge.shape) and (edge.bits % 8 == 0 or edge.element.startswith("i"))


def _by_rows(tiling: Tiling) -> tuple[Tiling, Truth]:
    """The lanes that upstream gives a `store_matrix` without a layout, and whether they fit."""
    last = tiling[-1]
    lanes = smaller(last.sg_data, LANES)
    leading = (Axis(x.sg_count, x.sg_stride, x.sg_data) for x in tiling[:-1])
    row = Axis(last.sg_count, last.sg_stride, last.sg_data, lanes, lanes)
    return (*leading, row), divides(LANES, last.sg_data) | among(last.sg_data, (1, 2, 4, 8))


def _restricted(paths: list[Path], condition: Truth) -> list[Path]:
    return [path._replace(holds=path.holds & condition) for path in paths]


def _by_runs(edge: Edge, tiling: Tiling) -> tuple[Tiling, Truth]:
    """The same owners with one contiguous run for each lane, and whether a message takes that."""
    own = (*unpacked(tiling)[:-1], tiling[-1])
    own = with_tile(own, tuple(axis.lane_unit for axis in own))
    longest = edge.mode.setting.chip.gather_bytes * 8 // edge.bits
    by_rows = adjacent_dimension(edge.shape) == len(edge.shape) - 1
    if not (by_rows and target_of(edge.mode.setting.compiler).loads_runs(edge)):
        longest = 1
    return own, every(x.lane_data == 1 for x in own[:-1]) & (own[-1].lane_data <= longest)


def paths_to_slm(edge: Edge, made: Tiling) -> list[Path]:
    """Each path ends in the layout that is stored."""
    stored, fits = _by_rows(made)
    paths = _restricted(paths_within(edge, made, stored), fits)
    if edge.exchangeable:
        own, contiguous = _by_runs(edge, made)
        paths += _restricted([path_in_place(edge, made, own)], contiguous)
    return paths


def paths_from_slm(edge: Edge, end: Tiling) -> list[Path]:
    """Each path starts in the layout that is loaded."""
    own, contiguous = _by_runs(edge, end)
    rows, fits = _by_rows(end)
    direct = Path(moves_nothing(edge, own, end) & contiguous, own, end)
    return [direct, *_restricted(_by_lanes(edge, rows, end), fits)]


def compared_fields(tiling: Tiling, shape: Shape) -> tuple[Term, ...]:
    """What upstream compares to decide that two subgroup layouts are the same.

    It loses the strides of sliced dimensions, and drops a conversion between two slices with
    the same fields even if their owners differ. A dimension that can wrap keeps them visible.
    """
    wraps = some(x.sg_data == extent for x, extent in zip(tiling, shape, strict=True))
    place = [
        count(
            (y.sg_count > 1) & (y.sg_stride < x.sg_stride) for y in (*tiling[:d], *tiling[d + 1 :])
        )
        for d, x in enumerate(tiling)
    ]
    return tuple(
        term
        for x, rank in zip(tiling, place, strict=True)
        for term in (x.sg_count, x.sg_data, pick(wraps, x.sg_stride, rank))
    )


def reachable(edge: Edge, start: Tiling, end: Tiling, by_lanes: Truth, by_slm: Truth) -> Truth:
    """Whether any path exists, with these kinds of conversion allowed."""

    def any_path(paths: list[Path]) -> Truth:
        return some(path.holds & (path.case is None or by_lanes) for path in paths)

    first = target_of(edge.mode.setting.compiler).first_step(edge, start)
    together = same_subgroups(start, end)
    holds = same(first, end) | (together & any_path(paths_within(edge, start, end)))
    if slm_takes(edge):
        through = any_path(paths_to_slm(edge, start)) & any_path(paths_from_slm(edge, end))
        compared = zip(
            compared_fields(start, edge.shape), compared_fields(end, edge.shape), strict=True
        )
        holds |= by_slm & (edge.exchangeable or some(a != b for a, b in compared)) & through
    return holds

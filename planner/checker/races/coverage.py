"""A subgroup stores only its share, so those that store one tile must hold all of it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from xeplan.models.kernel import Op, Value
from xeplan.planner.checker.context import Context, id_range
from xeplan.planner.checker.owners import first_true, name_ids, owners_of, table
from xeplan.planner.checker.polynomials import Atom, Kind, Poly, poly_of
from xeplan.planner.checker.races.barriers import trusted_guards
from xeplan.planner.checker.races.ids import controls, divergent_values
from xeplan.planner.checker.runs import holding, samples
from xeplan.planner.checker.scattered import access_form
from xeplan.planner.checker.views import Views

_RUNS = 32


def check_coverage(cx: Context, views: Views) -> None:
    divergent = cx.kernel.analysis(divergent_values)
    for op in cx.kernel.ops if divergent else ():
        if not op.name.startswith("xegpu.store") or not op.operands[0].type.is_vector:
            continue
        deciding = [*op.operands[1:], *(v for outer in op.ancestors() for v in controls(outer))]
        grid = None if divergent.isdisjoint(deciding) else access_form(cx, op).sg
        if grid is None:
            continue
        owners = table(owners_of(grid, op.operands[0].type.shape, range(cx.setting.subgroups)))
        for team in _teams(cx, views, op, divergent):
            if (element := first_true(owners & np.uint64(team) == 0)) is not None:
                cx.error(
                    op,
                    f"element {list(element)} of a tile is never stored: ids leave that tile to "
                    f"{name_ids(team, 'subgroup')}, and the element is in "
                    f"{name_ids(int(owners[element]), 'subgroup')}",
                )
                break


def _teams(cx: Context, views: Views, op: Op, divergent: set[Value]) -> Iterator[int]:
    """In some runs, each set of subgroups that store to one place, as a mask."""
    scalars = views.scalars
    trusted = trusted_guards(scalars, op)
    guards = [guard for guard in scalars.guards(op) if guard not in trusted]
    repeating = [
        v for outer in op.ancestors() if outer.name == "scf.while" for v in controls(outer)
    ]
    place = [x for v in (*op.operands[1:], *repeating) if v in divergent for x in _parts(views, v)]
    variables = {v for poly in (*guards, *place) for v in poly.variables} - {scalars.thread}
    # What has no formula and depends on an id may be anything in each subgroup.
    atoms = (scalars.known[v].atoms for v in divergent if v in scalars.known)
    own = {x for found in atoms if len(found) == 1 for x in found if x.kind is Kind.UNKNOWN}
    alone, shared = not own.isdisjoint(variables), sorted(variables - own)
    ids = cx.ids(op) if id_range(op) and trusted else range(cx.setting.subgroups)
    for row in samples(shared, _RUNS):
        teams: dict[Hashable, int] = {}
        for subgroup in ids:
            values: dict[Atom, Any] = dict(zip(shared, row, strict=True))
            values[scalars.thread] = 16 * subgroup
            if np.any(holding(guards, values)):
                key = subgroup if alone else tuple(x.value(values).tobytes() for x in place)
                teams[key] = teams.get(key, 0) | 1 << subgroup
        yield from teams.values()


def _parts(views: Views, value: Value) -> list[Poly]:
    if value.type.kind in ("scalar", "vector"):
        return [views.scalars.of(value)]
    found = views.of(value)
    if len(found) > 1:  # a branch chooses
        return [poly_of(views.scalars.thread)]
    return [x for view in found for x in (view.offset, *view.sizes, *view.strides)]

"""Which subgroups run an op together, in a workgroup-level kernel that reads their ids.

A team is the subgroups that no condition, trip count or address tells apart. Only within a team
can a tile be shared out: whatever else may run, may not, or works on another tile.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable

from xeplan.models.kernel import Op, Value
from xeplan.planner.analysis.control import steering
from xeplan.planner.analysis.lanes import as_seen
from xeplan.planner.analysis.symbolic.index import ONE, ZERO, Index
from xeplan.planner.analysis.values import Values

# The ids of each team, by what its members agree on.
Teams = dict[Hashable, list[int]]


def teams_at(op: Op, values: Values, agreeing: Iterable[Value] = ()) -> Teams:
    """The subgroups that may run it. Those of a team also get the same for each of `agreeing`."""
    assert values.subgroups
    asked = [*agreeing]
    asked += (v for outer in op.ancestors() if outer.name == "scf.while" for v in steering(outer))
    parts = [
        part for value in asked if value in values.varying for part in values.view(value).parts
    ]
    teams: Teams = {}
    for subgroup in range(values.subgroups):
        conditions = [_condition(inner, values, subgroup) for inner in (op, *op.ancestors())]
        if ZERO not in conditions:
            seen = (as_seen(part, values, Index(subgroup)) for part in parts)
            teams.setdefault((*(x for x in conditions if x != ONE), *seen), []).append(subgroup)
    return teams


def _condition(op: Op, values: Values, subgroup: int) -> Index:
    """When a subgroup enters the op's block; 1 if that is the same for all subgroups."""
    block, outer = values.blocks[op], op.parent
    ids = outer.attrs.get("sg_id_range") if outer else None
    if not outer or (not ids and values.varying.isdisjoint(steering(outer))):
        return ONE
    condition = as_seen(values.conditions[block], values, Index(subgroup))
    if ids and condition.value is None:  # the range is taken at its word
        return Index(int((subgroup in range(*ids)) == (block is outer.regions[0])))
    return condition


def members(*teams: Teams) -> set[int]:
    return {subgroup for some in teams for team in some.values() for subgroup in team}


def longest_run(team: list[int]) -> int:
    """The most ids in it that follow each other."""
    return max(Counter(subgroup - at for at, subgroup in enumerate(team)).values())

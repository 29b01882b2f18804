"""Concrete workgroups, trips and run-time values at which to try an address."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf, prod
from typing import Any

import numpy as np

from xeplan.planner.checker.polynomials import Atom, Kind, Numbers, Poly

# What is tried for a value that is known only at run time.
_GUESSES = (0, 1, 2, 3, 16, 64, 100, 1024)


def samples(variables: Sequence[Atom], most: int) -> Numbers:
    """A row for each run, earliest first. These are all the runs, if there are at most `most`."""
    counts = [
        variable.bounds[1] + 1 if variable.is_known else len(_GUESSES) for variable in variables
    ]
    share, left, columns = {}, float(most), []
    for place, d in enumerate(sorted(range(len(counts)), key=counts.__getitem__)):
        share[d] = int(min(counts[d], max(left ** (1 / (len(counts) - place)) + 1e-6, 3)))
        left /= share[d]
    for d, variable in enumerate(variables):
        low, high = variable.bounds
        if variable.is_known:
            last = [int(high)] if share[d] <= high < inf else []
            columns.append([*range(share[d] - len(last)), *last])
        else:
            columns.append([n for n in _GUESSES[: share[d]] if low <= n <= high] or [0])
    if prod(map(len, columns)) > most:
        random = np.random.default_rng(0)
        rows = np.stack([random.choice(column, most) for column in columns], axis=1)
        return np.concatenate([rows[:1] * 0, rows])
    grids = np.meshgrid(*columns, indexing="ij")
    rows = np.stack([grid.ravel() for grid in grids], axis=1) if columns else np.zeros((1, 0))
    return rows.astype(np.int64)


def is_exhaustive(variables: Sequence[Atom], most: int) -> bool:
    """Whether `samples` covers all workgroups and trips."""
    return prod(x.bounds[1] + 1 if x.is_known else len(_GUESSES) for x in variables) <= most


def holding(conditions: Iterable[Poly], values: dict[Atom, Any]) -> Any:
    """Where all conditions hold. One on a variable that has no value may hold."""
    result: Any = np.True_
    for condition in conditions:
        if all(variable in values for variable in condition.variables):
            result = result & (condition.value(values) != 0)
    return result


def describe(run: Mapping[Atom, int]) -> str:
    """` in workgroup x = 1 and trip 2 of the loop at line 7`. Both count from 0."""
    parts = []
    for variable, number in sorted(run.items()):
        if variable.kind is Kind.THREAD:
            parts.append(f"subgroup {number // 16}")
        elif variable.kind is Kind.COUNTER and variable.loop:
            parts.append(f"trip {number} of the loop at line {variable.loop.line}")
        elif variable.kind is Kind.COUNTER:
            parts.append(f"workgroup {variable.name} = {number}")
    given = [f"`{v.name}` is {n}" for v, n in sorted(run.items()) if not v.is_known and v.name]
    place = f" in {' and '.join(parts)}" if parts else ""
    return f"{place} if {' and '.join(given)}" if given else place

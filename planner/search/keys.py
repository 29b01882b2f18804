"""Number the distinct tilings in columns of candidates. Conversions are priced between those."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from xeplan.models.logic import Term
from xeplan.models.memo import Memo
from xeplan.models.tiling import Axis, Tiling
from xeplan.planner.search.candidates import Table
from xeplan.solvers.problem import Indices

_FIELDS = len(Axis._fields)
Matrix = NDArray[np.int32]


def matrix_of(terms: Sequence[Term], size: int) -> Matrix:
    """A row for each term, and a column for each candidate."""
    matrix = np.empty((len(terms), size), np.int32)
    for row, term in zip(matrix, terms, strict=True):
        row[:] = term
    return matrix


def distinct(matrix: Matrix) -> tuple[Indices, Indices]:
    """The first of each distinct column, in sorted order; and the number of each column."""
    code, span = np.zeros(matrix.shape[1], np.int64), 1
    bounds = (matrix.min(axis=1, initial=2**30).tolist(), matrix.max(axis=1, initial=0).tolist())
    for row, least, most in zip(matrix, *bounds, strict=True):
        if least < most:
            if span * (most + 1) >= 2**62:
                code, span = np.unique(code, return_inverse=True)[1], len(code)
            code, span = code * (most + 1) + row, span * (most + 1)
    return np.unique(code, return_index=True, return_inverse=True)[1:]


def numbered(left: Matrix, right: Matrix) -> tuple[Indices, Indices]:
    """Equal numbers for equal columns, on either side."""
    numbers = distinct(np.concatenate((left, right), axis=1))[1]
    return numbers[: left.shape[1]], numbers[left.shape[1] :]


def join(left: Indices, right: Indices) -> tuple[Indices, Indices]:
    """Every pair of positions that hold the same number."""
    order = np.argsort(right, kind="stable")
    first, end = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    lefts = np.repeat(np.arange(len(left)), end - first)
    offsets = np.arange(len(lefts)) - np.repeat(np.cumsum(end - first) - (end - first), end - first)
    return lefts, order[first[lefts] + offsets]


@dataclass(frozen=True, eq=False)
class Keys:
    """Distinct tilings, in sorted order. Equal sets are one object."""

    data: bytes
    fields: int

    @cached_property
    def matrix(self) -> Matrix:
        return np.frombuffer(self.data, np.int32).reshape(self.fields, -1)

    @cached_property
    def columns(self) -> Tiling:
        return tuple(Axis(*self.matrix[at : at + _FIELDS]) for at in range(0, self.fields, _FIELDS))

    def __len__(self) -> int:
        return int(self.matrix.shape[1])


def _keys(memo: Memo, matrix: Matrix) -> tuple[Keys, Indices]:
    first, numbers = distinct(matrix)
    return memo(Keys, matrix[:, first].tobytes(), len(matrix)), numbers


def shown(table: Table, port: int) -> tuple[Keys, Indices]:
    """The tilings that a port can have, and the one that each row gives it."""
    fields = [field for axis in table.ports[port] for field in axis]
    return _keys(table.site.mode.memo, matrix_of(fields, len(table)))


def union(memo: Memo, parts: tuple[Keys, ...]) -> tuple[Keys, dict[Keys, Indices]]:
    """All the keys, and where those of each part are among them."""
    if len(parts) == 1:
        return parts[0], {parts[0]: np.arange(len(parts[0]))}
    keys, numbers = _keys(memo, np.concatenate([part.matrix for part in parts], axis=1))
    ends = np.cumsum([len(part) for part in parts])
    return keys, dict(zip(parts, np.split(numbers, ends[:-1]), strict=True))

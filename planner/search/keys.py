"""Number the distinct tilings in columns of candidates. Conversions are priced between those."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xeplan.models.memo import Memo
from xeplan.models.tiling import Axis, Tiling
from xeplan.planner.search.columns import Matrix, distinct, matrix_of, terms_of
from xeplan.planner.search.table import Tilings
from xeplan.solvers.problem import Indices

_FIELDS = len(Axis._fields)


@dataclass(frozen=True, eq=False)
class Keys:
    """Distinct tilings. Equal sets are mostly one object, and then share their prices."""

    columns: Tiling
    size: int

    def __len__(self) -> int:
        return self.size


def _matrix(tiling: Tiling, size: int) -> Matrix:
    return matrix_of([field for axis in tiling for field in axis], size)


def _from_bytes(data: bytes, fields: int) -> Keys:
    matrix = np.frombuffer(data, np.int32).reshape(fields, -1)
    terms = terms_of(matrix)
    axes = (Axis(*terms[at : at + _FIELDS]) for at in range(0, fields, _FIELDS))
    return Keys(tuple(axes), matrix.shape[1])


def _keys(memo: Memo, matrix: Matrix) -> tuple[Keys, Indices]:
    first, numbers = distinct(matrix)
    return memo(_from_bytes, matrix[:, first].tobytes(), len(matrix)), numbers


def shown(memo: Memo, tilings: Tilings, port: int) -> tuple[Keys, Indices]:
    """The tilings that a port can have, and the one that each row gives it."""
    if tilings.differ_at(port):
        return Keys(tilings.ports[port], len(tilings)), np.arange(len(tilings))
    return _keys(memo, _matrix(tilings.ports[port], len(tilings)))


def union(memo: Memo, parts: tuple[Keys, ...]) -> tuple[Keys, dict[Keys, Indices]]:
    """All the keys, and where those of each part are among them."""
    if len(parts) == 1:
        return parts[0], {parts[0]: np.arange(len(parts[0]))}
    keys, numbers = _keys(memo, np.concatenate([_matrix(x.columns, len(x)) for x in parts], axis=1))
    ends = np.cumsum([len(part) for part in parts])
    return keys, dict(zip(parts, np.split(numbers, ends[:-1]), strict=True))

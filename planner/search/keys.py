"""Number the distinct tilings in columns of candidates. Conversions are priced between those."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xeplan.models.memo import Memo
from xeplan.models.tiling import Axis, Tiling
from xeplan.planner.search.columns import Matrix, distinct, matrix_of, terms_of
from xeplan.planner.search.table import Tilings
from xeplan.solvers.problem import Indices

_FIELDS = len(Axis._fields)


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
        terms = terms_of(self.matrix)
        return tuple(Axis(*terms[at : at + _FIELDS]) for at in range(0, self.fields, _FIELDS))

    def __len__(self) -> int:
        return int(self.matrix.shape[1])


def _keys(memo: Memo, matrix: Matrix) -> tuple[Keys, Indices]:
    first, numbers = distinct(matrix)
    return memo(Keys, matrix[:, first].tobytes(), len(matrix)), numbers


def shown(memo: Memo, tilings: Tilings, port: int) -> tuple[Keys, Indices]:
    """The tilings that a port can have, and the one that each row gives it."""
    fields = [field for axis in tilings.ports[port] for field in axis]
    return _keys(memo, matrix_of(fields, len(tilings)))


def union(memo: Memo, parts: tuple[Keys, ...]) -> tuple[Keys, dict[Keys, Indices]]:
    """All the keys, and where those of each part are among them."""
    if len(parts) == 1:
        return parts[0], {parts[0]: np.arange(len(parts[0]))}
    keys, numbers = _keys(memo, np.concatenate([part.matrix for part in parts], axis=1))
    ends = np.cumsum([len(part) for part in parts])
    return keys, dict(zip(parts, np.split(numbers, ends[:-1]), strict=True))

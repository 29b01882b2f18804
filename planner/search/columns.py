"""Many tilings at once. Each field is a column, or a plain integer where all rows agree.

Most tables are short, so numpy's time goes by the number of calls, and an integer saves them.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xeplan.models.logic import Term, Truth
from xeplan.models.tiling import Axis, Tiling
from xeplan.solvers.problem import Costs, Indices

# A line for each field, and an entry in it for each row of a table.
Matrix = NDArray[np.int32]
# Up to so many pairs of rows, comparing them all is quicker than sorting.
_MOST_COMPARED = 8192


def matrix_of(terms: Sequence[Term], size: int) -> Matrix:
    matrix = np.empty((len(terms), size), np.int32)
    for at, term in enumerate(terms):
        matrix[at] = term
    return matrix


def terms_of(matrix: Matrix) -> list[Term]:
    if matrix.shape[1] <= 1:
        return matrix[:, 0].tolist() if matrix.shape[1] else list(matrix)
    varies = np.logical_or.reduce(matrix != matrix[:, :1], axis=1).tolist()
    return [matrix[at] if varies[at] else first for at, first in enumerate(matrix[:, 0].tolist())]


def filled(term: Term, size: int) -> Costs:
    column = np.empty(size)
    column[:] = term
    return column


def rows_where(truth: Truth, size: int) -> Indices:
    if isinstance(truth, np.ndarray):
        return truth.nonzero()[0]
    return np.arange(size if truth else 0)


def take(tiling: Tiling, rows: Any) -> Tiling:
    return tuple([Axis(*[x[rows] if type(x) is np.ndarray else x for x in a]) for a in tiling])


def concrete(tiling: Tiling, row: int) -> Tiling:
    return tuple([Axis(*[x.item(row) if type(x) is np.ndarray else x for x in a]) for a in tiling])


def run_starts(numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which entries differ from the one before."""
    starts = np.empty(len(numbers), bool)
    starts[:1] = True
    np.not_equal(numbers[1:], numbers[:-1], out=starts[1:])
    return starts


def distinct(matrix: Matrix) -> tuple[Indices, Indices]:
    """The first of each distinct row of the table, in sorted order; and the number of each row."""
    return _ranks(_codes(matrix))


def _codes(matrix: Matrix) -> NDArray[np.int64]:
    """Each field is a digit. Where that would overflow, the digits so far are ranked first."""
    code: Indices | None = None
    span, radices = 1, list[int]()
    for at, most in enumerate(np.maximum.reduce(matrix, axis=1, initial=0).tolist()):
        if span * (most + 1) >= 2**62:
            code = _ranks(_digits(code, matrix[at - len(radices) : at], radices))[1]
            span, radices = matrix.shape[1], []
        radices.append(most + 1)
        span *= most + 1
    return _digits(code, matrix[len(matrix) - len(radices) :], radices)


def _digits(code: Indices | None, digits: Matrix, radices: list[int]) -> NDArray[np.int64]:
    places = list(accumulate(reversed(radices), mul, initial=1))
    low: NDArray[np.int64] = np.array(places[-2::-1], np.int64) @ digits
    return low if code is None else code * places[-1] + low


def _ranks(code: NDArray[np.int64]) -> tuple[Indices, Indices]:
    order = code.argsort(kind="stable")
    starts, ranks = run_starts(code[order]), np.empty(len(code), np.intp)
    ranks[order] = starts.cumsum() - 1
    return order[starts], ranks


def numbered(left: Matrix, right: Matrix) -> tuple[Indices, Indices]:
    """Equal numbers for equal rows, on either side. None is negative."""
    numbers = _codes(np.concatenate((left, right), axis=1))
    return numbers[: left.shape[1]], numbers[left.shape[1] :]


def join(left: Indices, right: Indices) -> tuple[Indices, Indices]:
    """Every pair of positions that hold the same number."""
    order = right.argsort(kind="stable")
    right = right[order]
    first = right.searchsorted(left)
    counts = right.searchsorted(left, "right") - first
    lefts = np.arange(len(left)).repeat(counts)
    return lefts, order[np.arange(len(lefts)) + (first + counts - counts.cumsum())[lefts]]


def equal_rows(
    left: Sequence[Term], right: Sequence[Term], lefts: int, rights: int
) -> tuple[Indices, Indices]:
    """Every pair of equal rows, in order, from two tables of these lengths."""
    fields = zip(left, right, strict=True)
    differing = [(x, y) for x, y in fields if not (type(x) is type(y) is int and x == y)]
    own = matrix_of([x for x, _ in differing], lefts)
    other = matrix_of([y for _, y in differing], rights)
    if differing and lefts * rights > _MOST_COMPARED:
        return join(*numbered(own, other))
    rows, others = np.logical_and.reduce(own[:, :, None] == other[:, None, :]).nonzero()
    return rows, others

"""Numbering and joining rows, and the tables' shortcuts, against plain Python."""

import random

import numpy as np
import pytest

from tests.support import files
from xeplan.planner import Request, parse
from xeplan.planner.job import jobs_of
from xeplan.planner.search.columns import concrete, distinct, equal_rows, join, numbered
from xeplan.planner.search.domains import domains_of
from xeplan.planner.search.keys import shown
from xeplan.planner.search.modes import build_networks
from xeplan.planner.search.search import Search


def matrix(rng, fields, largest):
    """Few values in each field, and few rows to choose from, so that many are equal."""
    pool = [[rng.choice((0, 1, largest)) for _ in range(fields)] for _ in range(12)]
    return np.array(rng.choices(pool, k=30), np.int32).T


@pytest.mark.parametrize(("fields", "largest"), [(1, 3), (14, 4), (42, 2**20)])
def test_rows_are_numbered_in_sorted_order_however_many_digits_they_take(fields, largest):
    for seed in range(10):
        table = matrix(random.Random(seed), fields, largest)
        rows = list(map(tuple, table.T.tolist()))
        first, numbers = distinct(table)
        assert first.tolist() == [rows.index(row) for row in sorted(set(rows))]
        assert numbers.tolist() == [sorted(set(rows)).index(row) for row in rows]
        pairs = zip(*join(*numbered(table[:, :10], table[:, 10:])), strict=True)
        equal = [(a, b) for a in range(10) for b in range(20) if rows[a] == rows[10 + b]]
        assert list(pairs) == equal
        found = equal_rows([3, *table[:, :10]], [3, *table[:, 10:]], 10, 20)
        assert list(zip(*found, strict=True)) == equal


@pytest.mark.parametrize("llvm", ["24", "22"])
@pytest.mark.parametrize("name", ["gemm_transposed_b", "column_sum", "sg_sliced"])
def test_each_row_shows_its_own_key_and_no_key_comes_twice(name, llvm):
    [job], _ = jobs_of(parse(files.kernel(f"reference/{name}")), Request(llvm=llvm))
    search = Search(domains_of(build_networks(job.kernel, job.setting, job.requested())[-1], False))
    for table in {side for fine in search.domains.tables for side in (fine, fine.coarse)}:
        for port, columns in enumerate(table.ports):
            keys, numbers = shown(search.network.mode.memo, table.tilings, port)
            listed = [concrete(keys.columns, key) for key in range(len(keys))]
            assert len(set(listed)) == len(listed)
            assert [listed[n] for n in numbers] == [concrete(columns, n) for n in range(len(table))]

"""The masks of owners agree with listing each id's coordinates."""

from itertools import product

import numpy as np

from xeplan.planner.checker.forms import Grid, GridAxis
from xeplan.planner.checker.owners import coordinates, owners_of, table


def test_masks_agree_with_the_coordinates_of_each_id():
    sizes = product((1, 2, 3, 8), (1, 4), (1, 2, 8, 24), (8, 24, 48), (1, 2))
    for (count, stride, data, tile, tiles), base, ids in product(
        sizes, (0, 3), (range(64), range(3, 7), (5, 12))
    ):
        axis, wanted = GridAxis(count, stride, data), np.zeros(tile, np.uint64)
        for owner in ids:
            wanted[coordinates(axis, tile, owner - base)] |= np.uint64(1 << owner)
        found = owners_of(Grid((axis,), base=base), (tile * tiles,), ids, (tile,))
        assert table(found).tolist() == wanted.tolist() * tiles, (axis, tile, base, ids)

"""Tilings against the elements that layouts give to each subgroup and lane."""

import random
from collections import defaultdict
from math import prod

import pytest

from tests.support.brute_force import divisors, owners
from xeplan.models.layout import Layout, Slice
from xeplan.models.tiling import instructions, per_lane, per_subgroup, tiling_of


def random_layout(rng, shape):
    """Any order and sizes, with wrap-around, rounds, and perhaps a sliced dimension."""
    hidden = rng.randint(0, len(shape)) if rng.random() < 0.4 else None
    extents = shape if hidden is None else (*shape[:hidden], 4, *shape[hidden:])
    columns = []
    for extent in extents:
        block = rng.choice(divisors(extent)[-3:])
        inst = rng.choice(divisors(block)[-2:])
        run = rng.choice((1, 1, inst, divisors(inst)[:2][-1]))
        count = rng.choice(divisors(extent // block) if block < extent else (1, 2, 3))
        lanes = rng.choice([n for n in (1, 2, 4) if inst == run or inst % (n * run) == 0])
        columns.append((count, block, inst, lanes, run))
    fields = ("sg_layout", "sg_data", "inst_data", "lane_layout", "lane_data")
    order = tuple(rng.sample(range(len(extents)), len(extents)))
    root = Layout(**dict(zip(fields, zip(*columns, strict=True), strict=True)), order=order)
    if root.owners("lane") > 16 or root.owners("sg") > 12:
        return random_layout(rng, shape)
    return root if hidden is None else Slice(parent=root, dims=(hidden,))


@pytest.mark.parametrize("shape", [(12,), (4, 6), (3, 8), (1, 4), (2, 2, 4)])
def test_tilings_are_equal_exactly_when_the_owners_are(shape):
    rng, spellings, meanings = random.Random(0), defaultdict(set), defaultdict(set)
    for _ in range(100):
        layout = random_layout(rng, shape)
        tiling, tile = tiling_of(layout, shape), layout.effective("inst_data")
        subgroups = tuple(frozenset(layout.elements("sg", at, shape)) for at in range(24))
        lanes = tuple(frozenset(layout.elements("lane", at, tile)) for at in range(16))
        assert subgroups == owners(tiling, shape, "sg", 24), layout
        assert lanes == owners(tiling, tile, "lane", 16), layout
        assert per_subgroup(tiling, shape) == len(subgroups[0])
        assert instructions(tiling, shape) * prod(tile) == len(subgroups[0])
        assert per_lane(tiling, shape) == len(lanes[0]) * instructions(tiling, shape)
        # Block sizes count too: they decide which instructions there are, and the register order.
        sizes = tuple(layout.effective(f"{level}_data") for level in ("sg", "inst", "lane"))
        meanings[subgroups, lanes, sizes].add(tiling)
        spellings[tiling].add(layout)
    assert all(len(tilings) == 1 for tilings in meanings.values())
    assert sum(len(layouts) > 1 for layouts in spellings.values()) >= 2

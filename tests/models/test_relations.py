"""Each relation against what its op does to the elements that a lane holds."""

import random
from itertools import product
from math import prod

import numpy as np
import pytest

from tests.support.brute_force import sample, tilings
from xeplan.models.relations import Factor, Mergeable, Merged, Picked, Resized, Scaled
from xeplan.models.spelling import spell
from xeplan.models.tiling import tiling_of

SUBGROUPS = 6


def held(tiling, shape):
    """Whether each subgroup's each lane holds each element."""
    mask = np.ones((SUBGROUPS, 16, *shape), bool)
    subgroup, lane, *coordinates = np.indices(mask.shape, sparse=True)
    for x, at in zip(tiling, coordinates, strict=True):
        mask &= at // x.sg_data % x.sg_count == subgroup // x.sg_stride % x.sg_count
        mask &= at % x.inst // x.lane_data % x.lane_count == lane // x.lane_stride % x.lane_count
    return mask


def tiles(tiling, shape):
    """Whether each two elements, in row-major order, are in one instruction."""
    numbers = np.indices(shape).reshape(len(shape), -1).T // [x.inst for x in tiling]
    return (numbers[:, None] == numbers).all(axis=2)


def some(shape, number=200):
    return sample(random.Random(0), shape, SUBGROUPS, number)


@pytest.mark.parametrize(
    ("dims", "op"),
    [
        ((2, 0, 1), lambda mask: mask.transpose(0, 1, 4, 2, 3)),
        ((0, 2), lambda mask: mask.any(axis=3)),
        ((None, 1, 2), lambda mask: mask.any(axis=2, keepdims=True)),
    ],
)
def test_picked_is_a_transpose_a_reduction_or_a_broadcast(dims, op):
    shape, relation = (2, 3, 4), Picked(dims=dims)
    for tiling in some(shape):
        expected, derived = op(held(tiling, shape)), relation.derive(tiling)
        assert np.array_equal(held(derived, expected.shape[2:]), expected)
        layout = relation.respell(spell(tiling, shape, True))
        assert tiling_of(layout, expected.shape[2:]) == derived


def test_scaled_splits_each_element_in_its_lane():
    for tiling, factor in product(some((6, 8)), (2, 3)):
        derived = Scaled(factor=factor).derive(tiling)
        assert np.array_equal(
            held(derived, (6, 8 * factor)), held(tiling, (6, 8)).repeat(factor, -1)
        )


def test_resized_keeps_the_lanes_of_a_slice_of_whole_tiles():
    for tiling in tilings((6, 8), 1, True, False, (2, 4, 8), True):
        large = held(Resized(shape=(2, 12, 24)).derive(tiling), (2, 12, 24))
        assert np.array_equal(large[:, :, 1, 6:, 8:16], held(tiling, (6, 8)))


@pytest.mark.parametrize("side", ["a", "b"])
def test_a_subgroup_holds_the_rows_or_columns_that_its_product_needs(side):
    relation = Factor(side=side, depth=16, tile_depth=16, lane_layout=(1, 1), lane_data=(1, 1))
    for tiling in some((6, 8)):
        needed = held(tiling, (6, 8)).any(axis=1).any(axis=2 if side == "a" else 1, keepdims=True)
        operand = held(relation.derive(tiling), (6, 16) if side == "a" else (16, 8)).any(axis=1)
        assert (operand == needed).all()


@pytest.mark.parametrize(
    ("shape", "groups"),
    [
        ((6, 8), ((0, 1),)),
        ((4, 4), ((0, 1),)),
        ((2, 3, 4), ((0, 1), (2,))),
        ((2, 2, 4), ((0, 1, 2),)),
    ],
)
def test_what_is_mergeable_keeps_its_owners_and_tiles(shape, groups):
    flat, verdicts = tuple(prod(shape[d] for d in group) for group in groups), []
    for tiling in some(shape, 1500):
        verdicts.append(Mergeable(groups=groups, shape=shape).of(tiling))
        if verdicts[-1]:
            merged = Merged(groups=groups).derive(tiling)
            assert np.array_equal(held(merged, flat).ravel(), held(tiling, shape).ravel()), tiling
            assert np.array_equal(tiles(merged, flat), tiles(tiling, shape)), tiling
    assert 20 < sum(verdicts) < len(verdicts) - 20

"""A spelled layout gives each subgroup and lane the elements that its tiling does."""

import random

import pytest

from tests.support.brute_force import owners, sample
from xeplan.models.claims import Matches
from xeplan.models.layout import Layout, Slice
from xeplan.models.spelling import complete, spell, widened

CASES = [((24,), 12), ((6, 8), 12), ((4, 16), 8), ((1, 16), 4), ((2, 2, 4), 8)]
NUMBER = 80


def assert_means(layout, tiling, shape, subgroups):
    tile = tuple(axis.inst for axis in tiling)
    assert layout.effective("inst_data") == tile
    assert layout.owners("sg") <= subgroups and layout.owners("lane") <= 16, layout
    for grid, whole, ids in (("sg", shape, subgroups), ("lane", tile, 16)):
        held = tuple(frozenset(layout.elements(grid, at, whole)) for at in range(ids))
        assert held == owners(tiling, whole, grid, ids), layout


@pytest.mark.parametrize(("shape", "subgroups"), CASES)
def test_every_tiling_of_the_grammar_is_spelled(shape, subgroups):
    kinds = set()
    for tiling in sample(random.Random(0), shape, subgroups, NUMBER):
        plainest, sliced = spell(tiling, shape, True), spell(tiling, shape, True, True)
        assert isinstance(sliced, Slice)
        for layout in (plainest, sliced, widened(plainest, shape, subgroups)):
            assert_means(layout, tiling, shape, subgroups)
        kinds.add(type(plainest))
    assert kinds == {Layout, Slice} or 1 in shape


@pytest.mark.parametrize(("shape", "subgroups"), CASES)
def test_a_pin_is_completed_without_changing_its_fields(shape, subgroups):
    rng, completed = random.Random(1), 0
    for tiling in sample(rng, shape, subgroups, NUMBER):
        whole = spell(tiling, shape, True)
        fields = list(whole.flatten()[0].written())
        pin = whole.with_fields(**dict.fromkeys(rng.sample(fields, rng.randrange(len(fields)))))
        assert Matches(pin=whole, shape=shape).of(tiling), whole
        if Matches(pin=pin, shape=shape).of(tiling):
            layout = complete(pin, tiling, shape, True)
            assert layout, (pin, tiling)
            assert_means(layout, tiling, shape, subgroups)
            assert pin.flatten()[0].written().items() <= layout.flatten()[0].written().items()
            completed += 1
    assert completed > 10

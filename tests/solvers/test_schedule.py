"""How short schedules are. That they are right is tested by running their code in lockstep."""

import pytest

from benchmarks.lane_pairs import ALL, HALVES, lanes, owned, pairs
from xeplan.models.errors import InputError
from xeplan.models.layout import Layout
from xeplan.solvers.donor import solve_donor
from xeplan.solvers.schedule import schedule


def receiver_bound(tile, source, target):
    """Without relays, a lane takes at least one word for each wordful that one donor owes it."""
    per_word = max(32 // tile.bits, 1)
    held = [frozenset(owned(source, tile.shape, lane)) for lane in range(16)]
    wanted = [set(owned(target, tile.shape, lane)) for lane in range(16)]
    return max(
        sum(-(-len(wanted[lane] & other) // per_word) for other in set(held) - {held[lane]})
        for lane in range(16)
    )


@pytest.mark.parametrize(
    ("shape", "bits", "source", "target", "shuffles"),
    [
        ((8, 2), 8, ALL, lanes(4, 1), 0),
        ((4, 4), 8, ALL, lanes(4, 4, order=(0, 1)), 0),
        # The two halves swap, so one shuffle serves all 16 lanes.
        ((8, 2), 8, HALVES, lanes(8, 1), 1),
        # Three other rows of two elements, which share a word if they fit in one.
        ((8, 2), 32, lanes(8, 1), lanes(2, 1), 6),
        ((8, 2), 16, lanes(8, 1), lanes(2, 1), 3),
        ((8, 2), 8, lanes(8, 1), HALVES, 7),
        # A transpose: each lane keeps one element and takes one from each of the others.
        ((16, 16), 32, lanes(1, 16), lanes(16, 1), 15),
        ((16, 128), 4, lanes(1, 16), lanes(16, 1), 15),
        ((16, 128), 64, lanes(1, 16), lanes(16, 1), 120),
    ],
)
def test_shuffle_counts(shape, bits, source, target, shuffles):
    plan = schedule(shape, bits, source, target)
    assert (plan.shuffles, plan.selects) == (shuffles, 0)
    assert plan.words == shuffles * (2 if bits == 64 else 1)


def test_schedules_are_short():
    moving = at_bound = 0
    for tile, source, target in pairs(seed=2, count=600):
        shuffles = schedule(tile.shape, tile.bits, source, target).shuffles
        bound = receiver_bound(tile, source, target)
        assert bound <= shuffles <= 2 * bound, (tile, str(source), str(target))
        moving += bound > 0
        at_bound += 0 < bound == shuffles
    assert at_bound >= 0.9 * moving > 200


def test_it_matches_or_beats_the_donor_scheme():
    beaten = 0
    for tile, source, target in pairs(seed=5, count=2000):
        donor = solve_donor(tile.shape, tile.bits, source, target)
        if donor.declined:
            continue
        shuffles = schedule(tile.shape, tile.bits, source, target).shuffles
        assert shuffles <= len(donor.sources)
        # The donor's count is a fair rival only where its local elements are local in all lanes.
        local = [at for at, found in enumerate(donor.sources) if not found.delta]
        fragments = ([owned(side, tile.shape, n) for side in (source, target)] for n in range(16))
        if all({wanted[at] for at in local} <= set(held) for held, wanted in fragments):
            assert shuffles <= donor.shuffles
        beaten += shuffles < donor.shuffles
    assert beaten >= 10


def test_equal_fragments_need_nothing():
    plan = schedule((4, 32), 16, lanes(1, 16), lanes(1, 16, data=(2, 1)))
    assert plan.is_identity
    assert (plan.shuffles, plan.extracts, plan.selects) == (0, 0, 0)


@pytest.mark.parametrize(
    ("shape", "bits", "source", "message"),
    [
        ((512, 256), 16, lanes(16, 1), "512x256 tile is too large"),
        ((32, 16), 16, lanes(32, 1), "source layout has 32 lanes"),
        ((8, 16), 16, lanes(16, 1), "source layout does not distribute 8x16: 8 is neither"),
        ((8, 16), 16, lanes(16), "rank 1 does not fit 8x16"),
        ((8, 16), 16, Layout(inst_data=(8, 16)), "needs both lane_layout and lane_data"),
        ((8, 8), 16, lanes(8, 1), "target layout does not distribute"),
        ((8, 16), 0, lanes(8, 1), "elements that are numbers"),
    ],
)
def test_bad_input_is_refused(shape, bits, source, message):
    with pytest.raises(InputError, match=message):
        schedule(shape, bits, source, lanes(1, 16))

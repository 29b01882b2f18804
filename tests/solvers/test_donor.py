"""The donor-index search, against the patch's own cases and a direct fit without Z3."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.lane_pairs import ALL, HALVES, lanes, layout, owned
from xeplan.models.donor import DECLINES
from xeplan.models.errors import InputError
from xeplan.models.layout import Slice
from xeplan.solvers import donor as donor_module
from xeplan.solvers.donor import solve_donor

NESTED = Slice(parent=Slice(parent=lanes(8, 1, 1, 2, order=(0, 3, 2, 1)), dims=(2,)), dims=(0,))
PAIRED = lanes(1, 16, data=(2, 1))
DECLINED = {
    "LaneDataDiffers": ((8, 16), 16, lanes(1, 16), PAIRED),
    "LanePeriodNotDivisor": ((6, 2), 16, ALL, lanes(3, 1)),
    "SubByteElement": ((8, 2), 4, ALL, lanes(8, 1)),
    "LaneDataNotUnit": ((8, 16), 16, PAIRED, lanes(2, 8, data=(2, 1))),
    "FragmentSizeMismatch": ((8, 2), 16, ALL, lanes(16, 1)),
    "NoDonorDelta": ((8, 2), 8, lanes(8, 1), HALVES),
    "IndexNotLaneAffine": ((4, 4), 8, ALL, lanes(4, 4, order=(0, 1))),
}


def plain(donor):
    return donor.declined or [
        (s.delta, s.index.stride, s.index.dim_stride, s.index.dim_size, s.index.offset)
        for s in donor.sources
    ]


def fit(table):
    """Read the expression off the table's first change, then check it against the rest."""
    offset = table[0]
    step = next((slot for slot, at in enumerate(table) if at != offset), None)
    if step is None:
        return 0, 1, 1, offset
    stride = table[step] - offset
    size = (max(table) - offset) // stride + 1
    if stride < 0 or len(table) % step:
        return None
    fits = table == [stride * (slot // step % size) + offset for slot in range(len(table))]
    return (stride, step, size, offset) if fits else None


def direct_fit(shape, source, target):
    period = target.owners("lane")
    held = [owned(source, shape, lane) for lane in range(16)]
    answer = []
    for wanted in zip(*(owned(target, shape, slot) for slot in range(period)), strict=True):
        fits = [
            (delta, fit([held[slot + delta].index(e) for slot, e in enumerate(wanted)]))
            for delta in range(0, 16, period)
            if all(e in held[slot + delta] for slot, e in enumerate(wanted))
        ]
        found = [(delta, *index) for delta, index in fits if index]
        if not found:
            return "IndexNotLaneAffine" if fits else "NoDonorDelta"
        answer.append(found[0])
    return answer


def in_scope(seed, count):
    """Pairs that reach the search: unit lane_data, and a target period that divides 16."""
    rng = random.Random(seed)
    while count:
        shape = tuple(rng.choice([1, 2, 4, 6, 8, 16]) for _ in range(rng.choice([1, 2, 2])))
        source, target = layout(rng, shape), layout(rng, shape)
        data = {*source.effective("lane_data"), *target.effective("lane_data")}
        if data == {1} and 16 % target.owners("lane") == 0:
            count -= 1
            yield shape, 16, source, target


@pytest.mark.parametrize(
    ("source", "target", "extracts", "shuffles", "period"),
    [
        (ALL, lanes(4, 1), 4, 0, 4),
        (ALL, lanes(8, 1), 2, 0, 8),
        (HALVES, lanes(8, 1), 1, 1, 8),
        (NESTED, lanes(8, 1), 1, 1, 8),
        (ALL, HALVES, 8, 0, 16),
        (lanes(8, 1), lanes(2, 1), 2, 6, 2),
    ],
)
def test_the_cases_of_the_patch(source, target, extracts, shuffles, period):
    donor = solve_donor((8, 2), 8, source, target)
    assert donor.declined is None
    assert (donor.extracts, donor.shuffles, donor.period) == (extracts, shuffles, period)


def test_the_indices_of_the_patch():
    assert plain(solve_donor((8, 2), 8, NESTED, lanes(8, 1))) == [(0, 1, 1, 8, 0), (8, 1, 1, 8, 0)]
    assert plain(solve_donor((8, 2), 8, ALL, lanes(4, 1))) == [
        (0, 2, 1, 4, offset) for offset in (0, 1, 8, 9)
    ]
    assert plain(solve_donor((8, 2), 16, ALL, HALVES)) == [(0, 1, 8, 2, 2 * r) for r in range(8)]


@pytest.mark.parametrize("reason", DECLINES)
def test_each_reason_to_decline(reason):
    donor = solve_donor(*DECLINED[reason])
    assert (donor.declined, donor.sources) == (reason, ())
    assert reason in str(donor)


def test_z3_agrees_with_the_direct_fit():
    seen = Counter()
    for shape, bits, source, target in in_scope(seed=3, count=1500):
        donor = solve_donor(shape, bits, source, target)
        expected = direct_fit(shape, source, target)
        assert plain(donor) == expected, (shape, str(source), str(target))
        if not donor.declined:
            assert donor.extracts == len({entry[1:] for entry in expected})
            assert donor.shuffles == sum(entry[0] > 0 for entry in expected)
        seen[donor.declined or bool(donor.shuffles)] += 1
    assert all(seen[kind] >= 20 for kind in (True, False, "NoDonorDelta", "IndexNotLaneAffine"))


def test_threads_get_the_same_answers():
    cases = list(in_scope(seed=4, count=60))
    solve_donor.cache_clear()
    donor_module._search.cache_clear()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda case: plain(solve_donor(*case)), cases))
    assert answers == [direct_fit(shape, a, b) for shape, _, a, b in cases]


def test_only_lane_fields_count():
    dressed = HALVES.with_fields(sg_layout=(1, 4, 2), sg_data=(1, 8, 2), inst_data=(1, 8, 2))
    assert solve_donor((8, 2), 8, dressed, lanes(8, 1)) == solve_donor(
        (8, 2), 8, HALVES, lanes(8, 1)
    )


def test_it_prints_each_donor_and_index():
    assert str(solve_donor((8, 2), 8, HALVES, lanes(8, 1))).splitlines() == [
        "extracts: 1, shuffles: 1, period: 8",
        "element 0: own lane, index slot mod 8",
        "element 1: lane slot + 8, index slot mod 8",
    ]


def test_a_huge_tile_is_refused():
    with pytest.raises(InputError, match="65,536"):
        solve_donor((512, 256), 16, lanes(1, 16), lanes(16, 1))

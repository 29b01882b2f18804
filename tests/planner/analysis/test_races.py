"""Subgroups run side by side, and the plan must keep the order that the kernel's text has."""

import re

import pytest

from tests.planner.rules.sketch import Sketch, field, moves, planned, refused

ROWS = "sg_layout = [4, 1], sg_data = [8, 64]"
COLUMNS = "sg_layout = [1, 4], sg_data = [32, 16]"
TILE = "32x64xf32"


def order(text):
    """The accesses and barriers of a kernel."""
    found = re.findall(r"xegpu\.(load|store)|gpu\.(barrier)|memref\.(load|store|copy)", text)
    return " ".join(tile or barrier or f"scalar_{scalar}" for tile, barrier, scalar in found)


def test_an_update_in_place_is_shared_out_or_waits_at_a_barrier():
    k = Sketch(4)
    k.store(k.map("math.exp", k.load(TILE, buffer="%a"), name="%y"), buffer="%a")
    report, text = planned(k)
    rows, columns = field(report, "%y", "sg_data")
    assert (rows * columns, order(text)) == (32 * 64 // 4, "load store")
    pins = {f"line:{k.line_of('store_nd')}": "sg_layout = [2, 1]"}
    assert order(planned(k, pins=pins)[1]) == "load barrier store"


def test_an_update_too_small_for_its_subgroups_waits_at_a_barrier():
    k = Sketch(32)
    k.store(k.map("math.exp", k.load("8x16xf32", buffer="%a")), buffer="%a")
    assert order(planned(k, rewrite=False)[1]) == "load barrier store"


def test_a_repeated_update_is_refused_where_no_barrier_can_stand():
    k = Sketch(32)
    with k.branch(by_id=24):
        k.store(k.map("math.exp", k.load("8x16xf32", buffer="%a")), buffer="%a")
    assert refused(k)["race.replicated_store"] == k.line_of("store_nd")


def stored_and_loaded(barrier=False, at=None):
    k = Sketch(4)
    k.store(k.splat(TILE), ROWS, buffer="%a")
    k.lines += ["gpu.barrier"] * barrier
    k.store(k.load(TILE, "%x", buffer="%a", at=at), COLUMNS)
    return k


def test_a_barrier_is_cheaper_than_keeping_stored_data_with_its_subgroup():
    report, text = planned(stored_and_loaded())
    assert (field(report, "%x", "sg_data"), moves(report)) == ((32, 16), [])
    assert order(text) == "store barrier load store"


def test_a_barrier_sets_the_load_free():
    report, _ = planned(stored_and_loaded(barrier=True))
    assert (field(report, "%x", "sg_data"), moves(report)) == ((32, 16), [])


@pytest.mark.parametrize(
    ("at", "expected"), [("8, 0", "store barrier load store"), ("32, 0", "store load store")]
)
def test_only_tiles_that_overlap_need_a_barrier(at, expected):
    report, text = planned(stored_and_loaded(at=at))
    assert (order(text), report.messages.barrier) == (expected, expected.count("barrier"))


def test_a_store_waits_for_other_subgroups_to_read():
    k = Sketch(4)
    k.store(k.load(TILE, pin=ROWS, buffer="%a"), ROWS)
    k.store(k.splat(TILE), COLUMNS, buffer="%a")
    assert order(planned(k)[1]) == "load store barrier store"


def test_a_trip_waits_for_the_one_before():
    k = Sketch(4)
    with k.loop(5, step=8):
        k.store(k.map("math.exp", k.load(TILE, buffer="%a", at="%i, 0")), buffer="%a", at="%i, 0")
    report, text = planned(k)
    assert (order(text), report.messages.barrier) == ("barrier load store", 5)


def scalar(k, verb):
    at = f"%a[{k.index(0)}, {k.index(0)}] : memref<1024x1024xf32>"
    if verb == "load":
        k.op("f32", f"memref.load {at}")
    else:
        k.lines.append(f"memref.store {k.splat('f32')}, {at}")


@pytest.mark.parametrize(
    "expected",
    [
        "store barrier scalar_load",
        "scalar_load barrier store",
        "load barrier scalar_store",
        "scalar_store load",
    ],
)
def test_scalar_accesses_are_made_by_every_subgroup(expected):
    k = Sketch(4)
    for access in expected.replace("barrier", "").split():
        if access == "store":
            k.store(k.splat(TILE), buffer="%a")
        elif access == "load":
            k.load(TILE, buffer="%a")
        else:
            scalar(k, access.removeprefix("scalar_"))
    assert order(planned(k)[1]) == expected


def test_a_copy_waits_for_the_whole_buffer():
    k, memref = Sketch(4), "memref<1024x1024xf32>"
    k.store(k.splat(TILE), buffer="%a")
    k.lines.append(f"memref.copy %a, {k.argument(memref)} : {memref} to {memref}")
    assert order(planned(k)[1]) == "store barrier scalar_copy"


def exchange(k):
    k.store(k.load(TILE, pin=ROWS), COLUMNS, at="32, 0")


def reduction(k):
    pin = "#xegpu.slice<#xegpu.layout<sg_layout = [4, 1], sg_data = [8, 64]>, dims = [0]>"
    k.scatter(k.reduce(k.load(TILE, pin=ROWS), [0]), pin)


@pytest.mark.parametrize("through_slm", [exchange, reduction])
def test_slm_in_a_loop_is_followed_by_a_barrier(through_slm):
    k = Sketch(4)
    with k.loop(5):
        through_slm(k)
    report, text = planned(k)
    # The compiler adds the first of each trip's two.
    assert (order(text), report.messages.barrier) == ("load barrier store", 10)


@pytest.mark.parametrize("through_slm", [exchange, reduction])
@pytest.mark.parametrize("branch", [{"by_id": 1}, {"subgroups": [0, 4]}])
def test_slm_is_not_used_where_only_some_subgroups_go(through_slm, branch):
    k = Sketch(8)
    with k.branch(**branch):
        through_slm(k)
    assert any(rule.startswith("race.") for rule in refused(k))


def test_slm_may_be_used_under_a_uniform_branch():
    k = Sketch(4)
    with k.branch():
        exchange(k)
    assert planned(k)[0].messages.barrier == 1


def test_an_overlap_that_no_barrier_can_guard_is_refused():
    k = Sketch(8)
    with k.branch(by_id=4):
        k.store(k.splat(TILE), ROWS, buffer="%a")
        k.load(TILE, "%x", buffer="%a", at=f"{k.argument('index')}, 0")
    assert refused(k) == {"race.no_barrier": k.line_of("%x =")}

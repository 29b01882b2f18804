"""Values that go through SLM by ops of their own, judged by LLVM 24 and the simulator."""

import pytest

from tests.support.tile_kernels import around
from tests.support.verifying import planned_right
from xeplan.planner import plan

ROWS = "sg_layout = [2, 1], sg_data = [16, 32]"
COLUMNS = "sg_layout = [1, 2], sg_data = [32, 16]"


def exchanged(result):
    [report] = result.report.kernels
    return [x.message.split("`")[1] for x in report.rewrites if x.kind == "exchange"]


def symmetric():
    """Each subgroup takes `x - transpose(x)`, which wants the lanes along both dimensions."""
    kind = "vector<16x16xf32>"
    body = f"""%x = math.exp %a : {kind}
        %t = vector.transpose %x, [1, 0] : {kind} to {kind}
        %y = arith.subf %x, %t : {kind}"""
    text = around(body, {"a": "16x16xf32"}, {"y": "16x16xf32"})
    own = "%id = gpu.subgroup_id : index\n%c16 = arith.constant 16 : index\n"
    own += "%row = arith.muli %id, %c16 : index\n%c0 ="
    return text.replace("%c0 =", own).replace("[0, 0]", "[%row, 0]").replace("16x32x", "32x32x")


def zigzag(turns):
    """Each value is pinned across the one before."""
    lines = [f"%v{n + 1} = arith.addf %v{n}, %v{n} : vector<32x32xf32>" for n in range(turns)]
    pins = {f"%v{n}": (ROWS, COLUMNS)[n % 2] for n in range(turns + 1)}
    return around("\n".join(lines), {"v0": "32x32xf32"}, {f"v{turns}": "32x32xf32"}), pins


def test_lanes_turn_within_their_subgroups():
    pins = {"%a": ROWS + ", lane_layout = [1, 16]", "%t": ROWS, "%x": ROWS}
    text = around(
        "%x = math.absf %a : vector<32x32xf32>\n%t = arith.negf %x : vector<32x32xf32>",
        {"a": "32x32xf32"},
        {"t": "32x32xf32"},
    )
    pins["%x"] += ", lane_layout = [16, 1]"
    result = planned_right(text, pins=pins)
    assert "%a" in exchanged(result)
    assert plan(text, pins=pins, rewrite=False).report.kernels[0].status == "unsatisfiable"
    assert plan(text, pins=pins, forbid=["slm"]).report.kernels[0].status == "unsatisfiable"


def test_a_subgroup_that_works_alone_has_its_own_part():
    result = planned_right(symmetric())
    assert exchanged(result)
    assert result.report.kernels[0].slm_bytes == 2 * 16 * 16 * 4


def test_exchanges_share_one_buffer_where_conversions_would_not_fit():
    text, pins = zigzag(3)
    assert exchanged(plan(text, pins=pins)) == []
    result = planned_right(text, pins=pins, slm_bytes=5000)
    assert exchanged(result) == ["%v0", "%v1", "%v2"]
    assert result.report.kernels[0].slm_bytes == 32 * 32 * 4
    assert plan(result.text, slm_bytes=5000).text == result.text


@pytest.mark.parametrize("slm_bytes", [2048, 1500])
def test_a_value_that_is_larger_than_the_budget_goes_in_pieces(slm_bytes):
    text, pins = zigzag(2)
    [report] = planned_right(text, pins=pins, slm_bytes=slm_bytes).report.kernels
    assert 0 < report.slm_bytes <= slm_bytes


def test_lanes_turn_in_pieces():
    assert exchanged(planned_right(symmetric(), slm_bytes=1024))


def test_a_mask_is_widened_on_the_way():
    kind, mask = "vector<32x32xf32>", "vector<32x32xi1>"
    body = f"%m = arith.cmpf olt, %a, %b : {kind}\n%y = arith.select %m, %c, %d : {mask}, {kind}"
    text = around(body, dict.fromkeys("abcd", "32x32xf32"), {"y": "32x32xf32"})
    assert exchanged(planned_right(text, pins={"%m": ROWS, "%y": COLUMNS})) == ["%m"]


def test_a_tile_of_three_dimensions():
    kind = "vector<2x16x32xf32>"
    text = around(
        f"%x = math.absf %a : {kind}\n%y = arith.negf %x : {kind}",
        {"a": "2x16x32xf32"},
        {"y": "2x16x32xf32"},
    )
    grid = "sg_layout = [2, 1, 1], sg_data = [1, 16, 32]"
    pins = {"%x": grid + ", lane_layout = [1, 16, 1]", "%y": grid + ", lane_layout = [1, 1, 16]"}
    for slm_bytes in (8192, 2048):
        assert "%x" in exchanged(planned_right(text, pins=pins, slm_bytes=slm_bytes))


def test_the_next_trip_waits_for_the_loads():
    kind = "vector<32x32xf32>"
    body = f"""%c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %a) -> ({kind}) {{
        %u = arith.addf %x, %x : {kind}
        %v = arith.negf %u : {kind}
        scf.yield %v : {kind}
        }}"""
    text = around(body, {"a": "32x32xf32"}, {"y": "32x32xf32"})
    result = planned_right(text, pins={"%u": ROWS, "%v": COLUMNS}, slm_bytes=4096)
    assert "%u" in exchanged(result)


def test_no_exchange_takes_what_the_kernel_has_no_room_for():
    text, pins = zigzag(1)
    [report] = plan(text, pins=pins, slm_bytes=16).report.kernels
    assert not report.planned

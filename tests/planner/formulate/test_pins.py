"""What is written stays; the rest is chosen."""

import pytest

from tests.planner.rules.sketch import Sketch, field, layout, planned, refused
from tests.support.tile_kernels import around
from tests.support.verifying import planned_right
from xeplan.models.errors import InputError
from xeplan.planner import plan


def copy(pin=None):
    k = Sketch(4)
    k.store(k.load("64x64xf32", "%x", pin))
    return k


@pytest.mark.parametrize(
    ("name", "value"),
    [("sg_layout", (2, 1)), ("sg_data", (8, 16)), ("inst_data", (2, 16)), ("order", (0, 1))],
)
def test_one_field_is_kept_from_the_file_or_the_request(name, value):
    pin = f"{name} = {list(value)}"
    for report, _ in (planned(copy(pin)), planned(copy(), pins={"%x": pin})):
        assert field(report, "%x", name) == value


def test_replan_drops_the_files_pins_and_prices_them():
    k = copy("inst_data = [2, 16]")
    own, fresh, free = planned(k)[0], planned(k, replan=True)[0], planned(copy())[0]
    assert (fresh.cost, fresh.original_cost) == (free.cost, own.cost)
    assert (fresh.messages.block_load, fresh.original_messages.block_load) == (2, 32)


def test_a_whole_pin_keeps_its_spelling():
    """Its user's `order` means the same here, and must not be added to it."""
    whole = "sg_layout = [4, 1], sg_data = [16, 64], inst_data = [8, 16], "
    whole += "lane_layout = [1, 16], lane_data = [1, 1]"
    k = Sketch(4)
    k.store(k.load("64x64xf32", "%x", whole), whole + ", order = [1, 0]")
    report, _ = planned(k)
    assert report.anchors[0].layouts == {"layout": layout(whole)}


def test_an_op_without_a_result_is_named_by_its_line():
    k = copy()
    report, _ = planned(k, pins={f"line:{k.line_of('store_nd')}": "inst_data = [2, 16]"})
    assert report.messages.block_store == 32


@pytest.mark.parametrize(
    "pin", ["sg_layout = [4, 2]", "sg_layout = [4]", "lane_layout = [2, 16]", "sg_data = [48, 64]"]
)
def test_a_pin_that_cannot_be_kept_is_in_the_conflict(pin):
    k = copy()
    assert refused(k, pins={"%x": pin})["pin"] == k.line_of("%x =")


def test_the_request_does_not_override_the_file_silently():
    k, pins = copy("sg_layout = [4, 1], sg_data = [16, 64]"), {"%x": "sg_data = [64, 16]"}
    assert list(refused(k, pins=pins)) == ["pin"]
    assert field(planned(k, pins=pins, replan=True)[0], "%x", "sg_data") == (64, 16)


def test_a_pin_on_nothing_is_bad_input():
    with pytest.raises(InputError, match="`%nothing` names no vector"):
        plan(copy().text, pins={"%nothing": "sg_layout = [4, 1]"})


@pytest.mark.parametrize(
    "pin", ["sg_layout = [2, 2], sg_data = [7, 7]", "sg_layout = [64, 64]", "lane_layout = [9, 9]"]
)
def test_an_impossible_pin_on_a_constant_is_a_conflict(pin):
    k = Sketch(4)
    k.store(k.splat("32x64xf32", "%one"))
    assert "pin" in refused(k, pins={"%one": pin})


def test_a_pinned_constant_that_no_user_wants_keeps_its_layout_on_llvm_22():
    k = Sketch(4)
    k.store(k.splat("32x64xf32", "%one"), "sg_layout = [4, 1], sg_data = [8, 64]")
    _, text = planned(k, llvm="22", pins={"%one": "sg_layout = [1, 4], sg_data = [32, 16]"})
    assert "sg_layout = [1, 4], sg_data = [32, 16]" in text and "%one_again" in text


def test_a_tile_larger_than_a_unit_dimension_is_a_conflict():
    k = Sketch(4)
    column = k.cast("vector.shape_cast", k.reduce(k.load("32x64xf32"), [1]), "32x1xf32", "%column")
    k.store(k.cast("vector.broadcast", column, "32x64xf32"))
    assert "pin" in refused(k, pins={"%column": "inst_data = [1, 32]"})


def test_a_pinned_cheap_op_is_not_left_without_users():
    kind = "vector<32x32xf32>"
    body = f"""%s = vector.step : vector<32xindex>
        %i = arith.index_cast %s : vector<32xindex> to vector<32xi32>
        %f = arith.sitofp %i : vector<32xi32> to vector<32xf32>
        %b = vector.broadcast %f : vector<32xf32> to {kind}
        %y = arith.addf %a, %b : {kind}"""
    text = around(body, {"a": "32x32xf32"}, {"y": "32x32xf32"})
    pins = {"%b": "sg_layout = [2, 1], sg_data = [16, 32]", "%y": "sg_layout = [1, 2]"}
    [report] = planned_right(text, pins=pins).report.kernels
    assert field(report, "%b", "sg_layout") == (2, 1)


def test_a_pinned_grid_does_not_turn_a_subgroups_kernel_into_a_workgroups():
    text = around("%y = math.absf %a : vector<16x32xf32>", {"a": "16x32xf32"}, {"y": "16x32xf32"})
    text = text.replace("%c0 =", "%id = gpu.subgroup_id : index\n%c0 =").replace(
        "[0, 0]", "[%id, 0]"
    )
    result = plan(text, pins={"%y": "sg_layout = [2, 1], sg_data = [8, 32]"})
    [report] = result.report.kernels
    assert (report.level, report.status, result.text) == ("subgroup", "unsatisfiable", None)

"""Layouts that a user has written, where LLVM 24 minds how they are spelled."""

import re

import pytest

from tests.support import verifying
from tests.support.tile_kernels import around
from xeplan.planner import check, plan

TILE, DESCRIPTOR = "vector<16x32xf32>", "!xegpu.tensor_desc<16x32xf32>"
LANES = "inst_data = [8, 16], lane_layout = [1, 16], lane_data = [1, 1]"
WHOLE = f"#xegpu.layout<sg_layout = [2, 1], sg_data = [8, 32], {LANES}>"
GRID = "#xegpu.layout<sg_layout = [2, 1]>"
SLICE = "#xegpu.slice<#xegpu.layout<sg_layout = [1, 2, 1], sg_data = [1, 8, 32]>, dims = [0]>"
DOUBLED = f"%y = arith.addf %a, %a : {TILE}"
LOOP = f"""%n = gpu.block_id x
    %one = arith.constant 1 : index
    %y = scf.for %k = %c0 to %n step %one iter_args(%x = %a) -> ({TILE}) {{
      %sum = arith.addf %x, %a : {TILE}
      scf.yield %sum : {TILE}
    }} // end
    xegpu.prefetch_nd %a_tile[0, 0] : {DESCRIPTOR}"""


def kernel(body):
    return around(body, {"a": "16x32xf32"}, {"y": "16x32xf32"}, 2)


def after(text, place, attribute):
    assert text.count(place) == 1
    return text.replace(place, f"{place} {attribute}")


def right_and_stable(text, **options):
    planned = verifying.planned_right(text, **options)
    assert planned.report.kernels[0].status == "optimal"
    assert plan(planned.text).text == planned.text
    return planned.text


@pytest.mark.parametrize(
    ("place", "key", "fields"),
    [
        ("arith.addf %x, %a", "layout_result_0", "sg_layout = [1, 2]"),
        ("arith.addf %x, %a", "layout_result_0", "sg_data = [16, 16]"),
        ("arith.addf %x, %a", "layout_result_0", "inst_data = [4, 16], order = [1, 0]"),
        ("arith.addf %x, %a", "layout_operand_1", "lane_layout = [1, 16]"),
        ("load_nd %a_tile[0, 0]", "layout_result_0", "sg_layout = [1, 2]"),
    ],
)
def test_half_a_pair_beside_an_op_is_kept_and_completed(place, key, fields):
    text = after(kernel(LOOP), place, f"{{{key} = #xegpu.layout<{fields}>}}")
    planned = right_and_stable(text)
    [alias] = re.findall(rf"{key} = (#\w+)", planned)
    [definition] = re.findall(rf"^{alias} = .*", planned, re.MULTILINE)
    assert all(field in definition for field in re.findall(r"\w+ = \[.*?\]", fields))


@pytest.mark.parametrize(
    ("place", "key"),
    [("scf.yield", "layout_operand_0"), ("create_nd_tdesc %a_at", "layout_result_0")],
)
def test_one_that_pins_nothing_is_dropped(place, key):
    assert key not in right_and_stable(after(kernel(LOOP), place, f"{{{key} = {GRID}}}"))


def test_check_does_not_take_half_a_pair_for_a_whole_layout():
    planned = plan(kernel(DOUBLED), pins={"%a": WHOLE}).text
    text = after(planned, "arith.addf %a, %a", f"{{layout_result_0 = {GRID}}}")
    assert "some layouts are missing" in check(text).summary
    assert "some layouts are missing" not in check(planned).summary


@pytest.mark.parametrize("op", ["load_nd %a_tile", "prefetch_nd %a_tile", "store_nd %y, %y_tile"])
@pytest.mark.parametrize("subgroups", [1, 2])
def test_a_slice_on_a_block_access_is_a_conflict(op, subgroups):
    alone = "#xegpu.slice<#xegpu.layout<inst_data = [1, 8, 16]>, dims = [0]>"
    text = around(LOOP, {"a": "16x32xf32"}, {"y": "16x32xf32"}, subgroups)
    text = after(text, f"{op}[0, 0]", f"<{{layout = {SLICE if subgroups > 1 else alone}}}>")
    [report] = plan(text).report.kernels
    assert report.status == "unsatisfiable"
    assert "takes only a plain layout" in report.conflict[0].message


def test_check_refuses_a_slice_on_a_prefetch():
    fields = "sg_layout = [1, 2, 1], sg_data = [1, 8, 32], inst_data = [1, 8, 16]"
    lanes = "lane_layout = [1, 1, 16], lane_data = [1, 1, 1]"
    sliced = f"#xegpu.slice<#xegpu.layout<{fields}, {lanes}>, dims = [0]>"
    text = re.sub(r"(prefetch_nd .*layout = )#\w+", rf"\1{sliced}", plan(kernel(LOOP)).text)
    assert verifying.verdict(text).verdict != "right"
    assert "is a slice" in check(text).summary


def test_a_conversion_keeps_the_input_grid_that_makes_it_visible():
    """The load's grid numbers only subgroup 0, whose block starts at the origin on both sides."""
    single = f"#xegpu.layout<sg_layout = [1, 1], sg_data = [16, 32], {LANES}>"
    both = f"#xegpu.layout<sg_layout = [2, 1], sg_data = [16, 32], {LANES}>"
    sides = f"input_layout = {both}, target_layout = {WHOLE}"
    text = kernel(f"%y = xegpu.convert_layout %a <{{{sides}}}> : {TILE}")
    right_and_stable(after(text, "load_nd %a_tile[0, 0]", f"<{{layout = {single}}}>"))


@pytest.mark.parametrize("element", ["f32", "f16"])
@pytest.mark.parametrize("subgroups", [1, 2])
def test_single_blocks_are_joined_into_a_wider_tile(element, subgroups):
    kind = f"16x32x{element}"
    text = around(f"%y = arith.addf %a, %a : vector<{kind}>", {"a": kind}, {"y": kind}, subgroups)
    pins = {"%a": "inst_data = [8, 16]", "%y": "inst_data = [8, 32]"}
    right_and_stable(text, pins=pins, rewrite=False)


def test_half_a_pair_on_the_conversion_of_a_scalar():
    sliced = f"#xegpu.slice<{GRID}, dims = [0, 1]>"
    body = f"""%zero = arith.constant 0.0 : f32
        %sum = vector.multi_reduction <add>, %a, %zero [0, 1] : {TILE} to f32
        %s = xegpu.convert_layout %sum <{{target_layout = {sliced}}}> : f32
        %y = vector.broadcast %s : f32 to {TILE}"""
    right_and_stable(kernel(body))


@pytest.mark.parametrize(
    "largest",
    [
        f"%m = vector.multi_reduction <maximumf>, %size, %zero [0, 1] : {TILE} to f32",
        f"""%zeros = arith.constant dense<0.0> : vector<16xf32>
        %rows = vector.multi_reduction <maximumf>, %size, %zeros [1] : {TILE} to vector<16xf32>
        %m = vector.reduction <maximumf>, %rows : vector<16xf32> into f32""",
    ],
    ids=["at once", "by rows"],
)
def test_a_loop_that_runs_until_its_tile_settles(largest):
    body = f"""%zero = arith.constant 0.0 : f32
        %small = arith.constant 0.1 : f32
        %half = arith.constant dense<0.5> : {TILE}
        %one = arith.constant 1.0 : f32
        %y = scf.while (%x = %a, %change = %one) : ({TILE}, f32) -> {TILE} {{
          %go = arith.cmpf ogt, %change, %small : f32
          scf.condition(%go) %x : {TILE}
        }} do {{
        ^bb0(%u: {TILE}):
          %next = arith.mulf %u, %half : {TILE}
          %step = arith.subf %next, %u : {TILE}
          %size = math.absf %step : {TILE}
          {largest}
          scf.yield %next, %m : {TILE}, f32
        }}"""
    right_and_stable(around(body, {"a": "16x32xf32"}, {"y": "16x32xf32"}, 4))


@pytest.mark.xfail(reason="the checker rightly rejects the cheapest plan's lanes", strict=True)
def test_a_row_that_is_turned_and_repeated_over_few_lanes():
    body = """%column = vector.transpose %a, [1, 0] : vector<1x32xf16> to vector<32x1xf16>
        %both = vector.broadcast %column : vector<32x1xf16> to vector<32x2xf16>
        %y = arith.addf %both, %b : vector<32x2xf16>"""
    right_and_stable(around(body, {"a": "1x32xf16", "b": "32x2xf16"}, {"y": "32x2xf16"}, 1))

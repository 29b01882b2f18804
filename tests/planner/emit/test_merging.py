"""Cheap ops that LLVM 24 would fold or merge, and so lose the layout of."""

import re

import pytest

from tests.support import verifying
from tests.support.tile_kernels import around
from xeplan.planner import check, plan
from xeplan.planner.emit import llvm24_merging

LINE, COLUMN = "vector<16xindex>", "vector<16x1xindex>"
TILE, NUMBERS = "vector<16x16xindex>", "vector<16x16xi32>"
BY_ROWS = {"%y": "sg_layout = [2, 1], sg_data = [8, 16]"}
SOURCES = {
    "step": f"vector.step : {LINE}",
    "splat": f"arith.constant dense<3> : {LINE}",
    "table": f"arith.constant dense<{list(range(0, 32, 2))}> : {LINE}",
}


def rows_and_columns(source, subgroups=2):
    """One line, times 32, lies along both dimensions of a tile."""
    body = f"""%s = {SOURCES[source]}
        %k = arith.constant dense<32> : {LINE}
        %far = arith.muli %s, %k : {LINE}
        %column = vector.shape_cast %far : {LINE} to {COLUMN}
        %down = vector.broadcast %column : {COLUMN} to {TILE}
        %across = vector.broadcast %far : {LINE} to {TILE}
        %sum = arith.addi %down, %across : {TILE}
        %i = arith.index_cast %sum : {TILE} to {NUMBERS}
        %y = arith.addi %a, %i : {NUMBERS}"""
    return around(body, {"a": "16x16xi32"}, {"y": "16x16xi32"}, subgroups)


def assert_right_and_stable(text, **options):
    planned = verifying.planned_right(text, **options).text
    assert plan(planned).text == planned


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("subgroups", "pins"), [(1, {}), (2, BY_ROWS)])
def test_one_line_in_rows_and_in_columns(source, subgroups, pins):
    assert_right_and_stable(rows_and_columns(source, subgroups), pins=pins)


@pytest.mark.parametrize(
    ("literal", "element", "cast"),
    [("1.5", "f16", "extf"), ("0x40000000", "f32", "bitcast"), ("true", "i1", "uitofp")],
)
def test_a_splat_that_folds_over_several_ops(literal, element, cast):
    row, tile = f"vector<1x16x{element}>", f"vector<16x16x{element}>"
    body = f"""%k = arith.constant dense<{literal}> : vector<16x{element}>
        %row = vector.shape_cast %k : vector<16x{element}> to {row}
        %all = vector.broadcast %row : {row} to {tile}
        %wide = arith.{cast} %all : {tile} to vector<16x16xf32>
        %y = arith.addf %a, %wide : vector<16x16xf32>"""
    assert_right_and_stable(around(body, {"a": "16x16xf32"}, {"y": "16x16xf32"}), pins=BY_ROWS)


def test_the_checker_finds_a_held_splat_that_merges_with_one_in_other_lanes():
    first = f"""%t = vector.step : {LINE}
    %m = arith.constant dense<32> : {LINE}
    %along = arith.muli %t, %m : {LINE}
    %across = vector.broadcast %along : {LINE} to {TILE}
    %s ="""
    text = re.sub("%across = .*", "", rows_and_columns("step")).replace("%s =", first)
    pins = {"%y": "sg_layout = [1, 1], sg_data = [16, 16], inst_data = [1, 16]"}
    result = verifying.planned_right(text, pins=pins)
    [layout] = (value.layout for value in result.report.kernels[0].values if value.name == "%far")
    sides = f"<{{input_layout = {layout}, target_layout = {layout}}}>"
    hold = f"%held = xegpu.convert_layout %k {sides} : {LINE}"
    held = re.sub(r"(%far = arith.muli %s, )%k", rf"{hold}\n    \1%held", result.text)
    assert verifying.verdict(held).verdict == "not_lowered"
    assert "does not lower" in check(held).summary


def test_only_ops_that_would_merge_carry_their_layout():
    text = plan(rows_and_columns("step"), pins={"%a": BY_ROWS["%y"]}).text
    assert set(re.findall(r"= ([\w.]+) .*layout_result_0", text)) == {"vector.step"}


def test_pinned_offsets_go_with_the_gather_that_a_block_load_replaces():
    text = around("%y = arith.negf %a : vector<2x16x16xf32>", *({x: "2x16x16xf32"} for x in "ay"))
    result = verifying.planned_right(text, pins={"%a_0_far": "sg_layout = [2], sg_data = [1]"})
    assert "`%a_0_far` is removed with its pin" in result.summary


def test_a_pinned_op_on_a_step_that_nothing_reads_is_removed():
    dead = f"""%d = arith.muli %s, %s : {LINE}
    %e = arith.addi %d, %s : {LINE}
    %f = arith.addi %e, %e : {LINE}
    %k ="""
    text = rows_and_columns("step").replace("%k =", dead)
    assert "%e =" not in verifying.planned_right(text, pins={"%e": "lane_data = [1]"}).text


MASK = "vector<16x16xi1>"
CONSTANT_AFTER_ALL = {
    "difference": f"%z = arith.subi %a, %a : {NUMBERS}",
    "after CSE": f"""%p = math.absi %a : {NUMBERS}
        %q = math.absi %a : {NUMBERS}
        %z = arith.xori %p, %q : {NUMBERS}""",
    "comparison": f"""%m = arith.cmpi sle, %a, %a : {NUMBERS}
        %z = arith.extui %m : {MASK} to {NUMBERS}""",
    "full mask": f"""%m = vector.constant_mask [16, 16] : {MASK}
        %z = arith.extui %m : {MASK} to {NUMBERS}""",
    "constants": f"""%k = arith.constant dense<3> : {NUMBERS}
        %z = arith.muli %k, %k : {NUMBERS}""",
}


@pytest.mark.parametrize("case", CONSTANT_AFTER_ALL)
def test_an_op_that_folds_into_a_constant_needs_its_disguise(case, monkeypatch):
    body = f"""{CONSTANT_AFTER_ALL[case]}
        %y = arith.addi %z, %a : {NUMBERS}"""
    text = around(body, {"a": "16x16xi32"}, {"y": "16x16xi32"})
    assert_right_and_stable(text, pins=BY_ROWS)
    monkeypatch.setattr(llvm24_merging, "_disguise_constants", lambda plan: None)
    assert "into a constant" in plan(text, pins=BY_ROWS).summary


def test_two_spellings_of_one_number_start_a_loop_in_two_layouts():
    kind = "vector<16x16xf32>"
    body = f"""%c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %p = arith.constant dense<0.0> : {kind}
        %q = arith.constant dense<0.000000e+00> : {kind}
        %x, %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%u = %p, %v = %q) -> ({kind}, {kind}) {{
        %s = arith.addf %u, %a : {kind}
        %t = arith.addf %v, %b : {kind}
        scf.yield %s, %t : {kind}, {kind}
        }}"""
    text = around(body, *(dict.fromkeys(names, "16x16xf32") for names in ("ab", "xy")))
    pins = {"%s": BY_ROWS["%y"], "%t": "sg_layout = [1, 1], sg_data = [16, 16]"}
    assert_right_and_stable(text, pins=pins)

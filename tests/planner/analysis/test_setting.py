"""Chip, subgroup count and level come from the request, else from the file."""

import re

import pytest

from tests.planner.rules.sketch import Sketch, planned, warnings
from xeplan.planner import plan


def copy(subgroups=4, pin=None, by_id=False):
    k = Sketch(subgroups, "pvc")
    row = k.op("index", "gpu.subgroup_id : index") if by_id else "0"
    k.store(k.load("32x32xf32", pin=pin, at=f"{row}, 0"))
    return k.text


def without_size(text):
    return re.sub(r" attributes \{known_block_size.*?\}", "", text)


def settled(text, **options):
    report, _ = planned(text, **options)
    return report.chip, report.level, report.subgroups


def test_the_file_settles_everything():
    assert settled(copy()) == ("pvc", "workgroup", 4)


def test_the_request_comes_first():
    report, text = planned(copy(), chip="cri", subgroups=8)
    assert (report.chip, report.subgroups) == ("cri", 8)
    assert "array<i32: 128, 1, 1>" in text
    assert "128 work-items" in warnings(report)[0][1]


def test_the_chip_falls_back_to_bmg_with_a_note():
    report, _ = planned(re.sub(r"\[#xevm.*?\]", "", copy()))
    assert report.chip == "bmg"
    assert any("--chip" in d.message for d in report.diagnostics if d.severity == "note")


def test_the_layouts_give_the_count():
    assert settled(without_size(copy(pin="sg_layout = [2, 1]")))[1:] == ("workgroup", 2)


def test_the_launch_gives_the_count():
    host = """func.func @main() {
      %one = arith.constant 1 : index
      %x = arith.constant 16 : index
      %y = arith.constant 8 : index
      gpu.launch_func @m::@k blocks in (%one, %one, %one) threads in (%x, %y, %one)
      return
    }"""
    assert settled(without_size(copy()) + host)[1:] == ("workgroup", 8)


@pytest.mark.parametrize("text", [copy(1), copy(4, by_id=True)])
def test_one_subgroup_or_offsets_by_id_mean_subgroup_level(text):
    report, output = planned(text)
    assert (report.level, "sg_layout" in output) == ("subgroup", False)


def test_the_level_is_found_before_replan_drops_the_layouts():
    assert settled(copy(1, "sg_layout = [1, 1]"), replan=True)[1] == "workgroup"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (without_size(copy()), "--subgroups"),
        (copy().replace("i32: 64", "i32: 24"), "whole subgroups"),
        (copy(65), "at most 64"),
        (copy().replace("pvc", "dg2"), "unknown chip `dg2`"),
    ],
)
def test_a_setting_that_cannot_be_found_is_bad_input(text, words):
    report = plan(text).report
    assert (report.exit_status, words in report.kernels[0].diagnostics[0].message) == (2, True)


def test_one_subgroup_in_place_of_several_changes_the_launch():
    report, text = planned(copy(4), subgroups=1)
    assert report.level == "subgroup" and "array<i32: 16, 1, 1>" in text
    assert any("launched with 16 work-items" in note.message for note in report.diagnostics)

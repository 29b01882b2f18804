"""Ops that a compiler folds, after which the ops that made an operand have no user."""

import pytest

from tests.support import verifying
from tests.support.tile_kernels import around
from xeplan.planner import plan

V, MASK, ROW = "vector<16x32xi32>", "vector<16x32xi1>", "vector<32xi32>"
COMPUTED = f"""%zeros = arith.constant dense<0> : {V}
    %ones = arith.constant dense<-1> : {V}
    %off = arith.constant dense<false> : {MASK}
    %on = arith.constant true
    %start = arith.constant dense<0> : {ROW}
    %sums = vector.multi_reduction <add>, %a, %start [0] : {V} to {ROW}
    %rows = vector.broadcast %sums : {ROW} to {V}
    %x = arith.subi %a, %rows : {V}
"""
STORED = f"\n%y = arith.addi %r, %w : {V}"


def reduced(kind, start):
    return f"""%from = arith.constant dense<{start}> : {ROW}
        %row = vector.multi_reduction <{kind}>, %x, %from [0] : {V} to {ROW}
        %r = vector.broadcast %row : {ROW} to {V}"""


def planned(body):
    text = around(COMPUTED + body + STORED, dict.fromkeys("aw", "16x32xi32"), {"y": "16x32xi32"}, 2)
    result = verifying.planned_right(text)
    assert plan(result.text).text == result.text
    return result.text


@pytest.mark.parametrize(
    "body",
    [
        f"%r = arith.muli %zeros, %x : {V}",
        f"%r = arith.ori %x, %ones : {V}",
        f"%r = arith.xori %x, %x : {V}",
        f"%r = arith.select %off, %x, %a : {MASK}, {V}",
        f"%r = arith.select %on, %a, %x : {V}",
        f"%none = arith.andi %a, %zeros : {V}\n%r = arith.muli %x, %none : {V}",
        reduced("and", 0),
        reduced("or", -1),
        f"%r = arith.maxui %x, %ones : {V}",
        f"%r = arith.shli %zeros, %x : {V}",
        pytest.param(
            f"%more = arith.addi %a, %x : {V}\n%r = arith.subi %more, %x : {V}",
            marks=pytest.mark.xfail(reason="only the checker sees this fold", strict=True),
        ),
    ],
)
def test_an_ignored_tile_is_not_computed(body):
    assert "%x =" not in planned(body)


@pytest.mark.parametrize(
    "body",
    [
        f"%r = arith.andi %x, %ones : {V}",
        f"%r = arith.select %off, %a, %x : {MASK}, {V}",
        reduced("or", 1),
    ],
)
def test_a_tile_that_counts_stays(body):
    assert "%x =" in planned(body)

"""Values that cross loops and branches: the checker passes just what LLVM 24 gets right."""

import re

import pytest

from benchmarks import generators
from tests.planner.checker.kernels import Kernel
from tests.planner.checker.nests import IN_A_SUBGROUP, TILE, Nest
from tests.support.verifying import planned_right, verdict
from xeplan.planner import check, plan
from xeplan.planner.checker import check_kernel

SHORT = [(seed, False) for seed in range(50) if len(Nest(seed).k.lines) <= 30]
IDLE = [(seed, True) for seed in range(100, 130) if len(Nest(seed, True).k.lines) <= 24]


@pytest.mark.parametrize(("seed", "idle"), SHORT + IDLE)
def test_a_seeded_nest(seed, idle):
    k = Nest(seed, idle).k
    errors = [d.message for d in check_kernel(k.read(), k.setting) if d.severity == "error"]
    found = verdict(k.text())
    assert found.verdict in (("wrong", "not_lowered") if errors else ("right",)), errors or found


def test_a_loop_that_starts_from_another_is_heard_after_it():
    """The first loop has settled by then, and hands a slice of a slice back to a transpose."""
    text = plan(generators.kernel("random_graph", 303)).text
    name = re.search(r"(%\w+) = vector.transpose", text)[1]
    bare = re.sub(rf"{name}_\w+", name, re.sub(rf"(?m)^ *{name}_\w+ = .*\n", "", text))
    assert bare != text
    assert verdict(bare).verdict == "not_lowered"
    assert "vector.transpose needs" in check(bare).summary


@pytest.mark.parametrize(
    ("seed", "idle"),
    [
        *((51, False), (152, False)),  # an `scf.while` computes before its condition
        *((42, False), (140, False), (159, False)),  # nothing reads what a loop carries
        *((11, True), (24, True)),  # nothing reads what it starts from
        *((120, True), (123, True)),  # it never runs
    ],
)
def test_the_plan_of_a_nest_is_right_and_stable(seed, idle):
    text = planned_right(Nest(seed, idle).k.text(), replan=True).text
    assert plan(text).text == text


@pytest.mark.parametrize("condition", ["%yes", "%no"])
def test_an_arm_that_a_constant_rules_out(condition):
    k, how = Kernel(llvm="24"), IN_A_SUBGROUP[0]
    k.add("%no = arith.cmpi slt, %c8, %c1 : index")
    k.add(f"scf.if {condition} {{")
    for end in ("} else {", "}"):
        k.store(k.unary("bitcast", k.load(TILE, how), "8x32xi32"), how)
        k.add(end)
    k.expect("error...finds no layout for vector.bitcast")
    assert verdict(k.text()).verdict == "not_lowered"
    result = planned_right(k.text())
    [report] = result.report.kernels
    assert report.messages.block_load == report.verification.messages.block_load == 2
    assert plan(result.text).text == result.text

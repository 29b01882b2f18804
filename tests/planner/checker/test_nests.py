"""Values that cross loops and branches: the checker passes just what LLVM 24 gets right."""

import re

import pytest

from benchmarks import generators
from tests.planner.checker.nests import Nest
from tests.support.verifying import planned_right, verdict
from xeplan.planner import check, plan
from xeplan.planner.checker import check_kernel

SHORT = [seed for seed in range(60) if len(Nest(seed).k.lines) <= 30]


@pytest.mark.parametrize("seed", SHORT)
def test_a_seeded_nest(seed):
    k = Nest(seed).k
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
    "seed",
    [
        *(51, 152),  # an `scf.while` computes before its condition
        *(42, 140, 159),  # a loop carries a value that nothing reads
    ],
)
def test_the_plan_of_a_nest_is_right_and_stable(seed):
    text = planned_right(Nest(seed).k.text(), replan=True).text
    assert plan(text).text == text

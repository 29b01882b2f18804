"""Each limit of LLVM 24 is needed: the plan that it forbids fails on the real compiler."""

import re
from pathlib import Path

import pytest

from tests.planner.rules.sketch import refused
from tests.planner.targets.limit_cases import CASES
from tests.support import verifying
from xeplan.planner import pipeline, plan, targets
from xeplan.planner.rules.base import Rule

EACH = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
AS_WRITTEN = {"rewrite": False, "forbid": ["slm"]}
# No fact of LLVM 24 turns these on.
OF_OTHER_COMPILERS = {
    f"target.{name}"
    for name in (
        "batch_rank",
        "dpas_mx",
        "reduction_run",
        "scalar_reduction_size",
        "within_subgroup",
    )
}


def lift(monkeypatch, *rules):
    """Plan as if these limits did not exist, and keep the checker from stopping the result."""
    require = Rule.require

    def unless_lifted(self, rule, *claim, **keys):
        if rule not in rules:
            require(self, rule, *claim, **keys)

    monkeypatch.setattr(Rule, "require", unless_lifted)
    monkeypatch.setattr(pipeline, "recheck", lambda source, plans, *_: [[] for _ in plans])


def exchanges(messages):
    return messages.slm_store, messages.slm_load, messages.shuffle


@EACH
def test_a_kernel_within_the_limit_is_right(case):
    kernel, pins = case.make(case.within)
    [report] = verifying.planned_right(kernel.text, pins=pins, **AS_WRITTEN).report.kernels
    assert exchanges(report.messages) == exchanges(report.verification.messages)


@EACH
def test_a_kernel_beyond_the_limit_is_refused(case):
    kernel, pins = case.make(case.beyond)
    assert case.rule in refused(kernel, pins=pins, **AS_WRITTEN)


@EACH
def test_the_compiler_fails_without_the_limit(case, monkeypatch):
    kernel, pins = case.make(case.beyond)
    lift(monkeypatch, case.rule, *case.also)
    result = plan(kernel.text, pins=pins, **AS_WRITTEN)
    assert result.text, result.summary
    found = verifying.verdict(result.text, kernel.text)
    if found.verdict == "right":  # it ran other layouts than the plan's, and moved data to them
        assert exchanges(found.messages) > exchanges(result.report.kernels[0].messages)
    else:
        assert found.verdict in ("wrong", "not_lowered"), found.detail


def test_every_limit_has_a_kernel():
    sources = (path.read_text("utf-8") for path in Path(targets.__file__).parent.glob("llvm24*.py"))
    limits = {rule for text in sources for rule in re.findall(r'"(target\.\w+)"', text)}
    assert limits - OF_OTHER_COMPILERS == {case.rule for case in CASES}

"""The planner's optimum against a brute force that has its own candidates and its own sums."""

from collections import Counter
from functools import cache
from math import inf

import pytest

from benchmarks.generators.graphs import Graph
from tests.support.brute_force import cheapest
from tests.support.pins import loop, tiny_request
from xeplan.planner import Request, parse
from xeplan.planner.job import jobs_of
from xeplan.planner.pipeline import attempt, write_checked
from xeplan.solvers.deadline import Deadline

SEEDS = (0, 1, 2, 3, 4, 6, 10, 11, 13, 37, 39, 52, 57, 67, 76, 89, 101, 118)


@cache
def planned(seed):
    text, request = tiny_request(seed)
    weights = request.weights.model_copy(update={"spill": 0})  # the brute force has no peak
    [job], _ = jobs_of(parse(text), request.model_copy(update={"weights": weights}))
    return attempt(job, Deadline(600))


def features(best):
    """What makes a case worth having."""
    report, plan = best.report, best.plan
    found = {report.status, report.target, report.level, *(c.kind for c in report.conversions)}
    if plan:
        readers = Counter(feed.by for placed in plan.placed for feed in placed.feeds.values())
        moves = [c for c in plan.converted if c.step.kind != "regroup"]
        for converted in reversed(plan.converted):
            readers[converted.source.by] += readers[converted]
        facts = {
            "shared": any(readers[c] > 1 for c in moves),
            "in a loop": any(c.executions > 1 for c in moves),
            "second load": any(p.copy and p.node.op.name == "xegpu.load_nd" for p in plan.placed),
            "full budget": report.slm_bytes == best.job.setting.slm_bytes,
            "forbid": bool(best.job.request.forbid),
        }
        found |= {name for name, holds in facts.items() if holds}
    return found


def space_around(found):
    """The brute force's usual candidates, and all those of any rarer kind that the plan uses."""
    axes = [
        pair
        for node, ports in zip(found.domains.network.nodes, found.ports, strict=True)
        for pair in zip(ports[0], node.rule.shapes[0], strict=True)
    ]
    counts = {axis.lane_count for axis, _ in axes} | {1, 16}
    return {
        "rounds": any(axis.sg_unit < extent for axis, extent in axes),
        "lane_counts": frozenset(counts),
        "few_lanes": len(counts) > 2,
        "runs": frozenset({axis.lane_data for axis, _ in axes} | {1, 2}),
    }


def assert_optimal(best, **space):
    report, found = best.report, best.solved.found
    if found is None:
        assert report.status == "unsatisfiable"
        assert cheapest(best.job, inf, last_resort=True, runs=(1, 2, 4), **space) == {}
        return
    assert report.status == "optimal"
    resorts, cost = found.domains.last_resort, report.cost
    assert cost == found.cost
    assert cheapest(best.job, cost, resorts, **space_around(found), **space) == {(): cost}
    assert report.cost == sum(part.cost for part in (*report.costs, *report.conversions))
    assert report.lower_bound == report.cost
    assert write_checked([best]), best.report.diagnostics


@pytest.mark.parametrize("seed", SEEDS)
def test_the_optimum_equals_brute_force(seed):
    assert_optimal(planned(seed))


def test_the_sample_needs_every_kind_of_conversion():
    assert set().union(*(features(planned(seed)) for seed in SEEDS)) >= {
        *("optimal", "unsatisfiable", "main", "22", "workgroup", "subgroup", "forbid"),
        *("regroup", "lane", "slm", "shared", "second load", "full budget"),
    }


def test_a_conversion_in_a_loop_is_paid_on_every_trip_with_its_barrier():
    graph, pins = Graph(16, 2), {}

    def pinned_load():
        pins[value := graph.load()] = "sg_layout = [2, 1], sg_data = [8, 16]"
        return value

    graph.store(result := loop(graph, graph.load(), pinned_load))
    pins[result] = "sg_layout = [1, 1]"
    [job], _ = jobs_of(parse(graph.text()), Request(pins=pins))
    best = attempt(job, Deadline(600))
    assert {"slm", "in a loop"} <= features(best)
    assert_optimal(best)

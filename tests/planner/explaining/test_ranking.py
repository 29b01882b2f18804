"""`explore` against brute force, and against GEMMs that were tuned on a GPU."""

import json
import operator
import re

import pytest

from benchmarks.generators import llvm22 as kernels
from benchmarks.generators.graphs import Graph
from tests.support import files, needs
from tests.support.brute_force import cheapest
from tests.support.pins import tiny_request
from xeplan.planner import explore, parse
from xeplan.planner.explaining import alternatives, differences
from xeplan.planner.job import jobs_of

SEEDS = (1, 13, 14, 15)
TOP = 4


def _trait(differ, line):
    """What tells plans apart, on every anchor or on the op at one line."""

    def trait(node, ports):
        if not node.rule.attributes or line not in (None, node.op.line):
            return ()
        if differ == "grid":
            return tuple(x.sg_count for x in ports[0])
        return tuple((x.sg_count, x.sg_data, x.inst, x.lane_count, x.lane_data) for x in ports[0])

    return trait


@pytest.mark.parametrize("at_one", [False, True])
@pytest.mark.parametrize("differ", ["grid", "any"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_top_plans_equal_brute_force(seed, differ, at_one):
    text, request = tiny_request(seed, pins=(0,), steps=(1, 2))
    [job], _ = jobs_of(parse(text), request)
    line = [op.line for op in job.kernel.ops if op.name == "xegpu.store_nd"][-1] if at_one else None
    result = explore(text, request, top=TOP, differ=differ, at=line and f"line:{line}")
    listed = result.report.kernels[0].alternatives
    assert listed and {one.status for one in listed} == {"optimal"}
    # A short list claims that there is no other plan, so look well beyond its end.
    ceiling = listed[-1].cost * (1 if len(listed) == TOP else 2)
    every, loaded_once = (
        cheapest(job, ceiling, trait=_trait(differ, line), second_loads=again)
        for again in (True, False)
    )
    costs = [one.cost for one in listed]
    assert costs == sorted(costs) and costs[0] == min(every.values())
    # A plan whose load all users repeat does not count. Without second loads, both sides are equal.
    least, most = sorted(every.values()), sorted(loaded_once.values())[:TOP]
    assert len(most) <= len(costs) <= len(least)
    assert all(map(operator.le, least, costs)) and all(map(operator.le, costs, most))
    assert set(costs) <= {*every.values(), *loaded_once.values()}
    assert len(set(result.alternatives)) == len(listed)


def test_plans_that_leave_a_load_unused_are_not_gone_through(monkeypatch):
    unused, real = [], alternatives._unused_loads

    def noting(found):
        unused.append(real(found))
        return unused[-1]

    monkeypatch.setattr(alternatives, "_unused_loads", noting)
    [report] = explore(files.KERNELS / "llm/rope_half.mlir", top=8).report.kernels
    assert [one.status for one in report.alternatives] == ["optimal"] * 8
    assert 0 < sum(map(bool, unused)) <= 16


def test_a_plan_with_a_repeated_load_does_not_differ_from_itself():
    graph = Graph(64, 8)
    tile, kinds = graph.load("f16"), f"{graph.type('f16')}, {graph.type('f16')}, {graph.type()}"
    graph.store(graph.op(f"xegpu.dpas {tile}, {tile}, %zero : {kinds} -> {graph.type()}"))
    [report] = explore(graph.text(), top=1).report.kernels
    loads = [anchor.line for anchor in report.anchors if anchor.op == "xegpu.load_nd"]
    assert len(set(loads)) < len(loads)
    assert not list(differences.anchor_changes(report, report))


def _field(layout, name):
    return tuple(json.loads(re.search(rf"{name} = (\[.*?\])", layout)[1]))


def test_plans_compared_at_an_operand_differ_at_that_operand():
    graph = Graph(64, 8)
    graph.store(product := graph.product(graph.load()))
    report = explore(graph.text(), at=f"{product}.a", top=8).report.kernels[0]
    products = [a for one in report.alternatives for a in one.anchors if a.op == "xegpu.dpas"]
    heights = [_field(anchor.layouts["layout_a"], "sg_data")[0] for anchor in products]
    assert sorted(heights) == [8, 16, 32, 64]


def tuned_ranks(**options):
    """For each tuned GEMM, its subgroup tile's place in our list, and whether it ties for first."""
    tuned = json.loads((needs.shared() / "corpus/lighthouse_matmul_params.json").read_text())
    lists, ranks = {}, []
    for row in tuned:
        m, n, tile = row["wg_m"], row["wg_n"], (row["sg_m"], row["sg_n"])
        sizes = (m, n, row["k_tile"], m // tile[0] * (n // tile[1]))
        if sizes not in lists:
            kernel = kernels.gemm(*sizes, steps=32, **options)
            lists[sizes] = explore(kernel.text, top=3).report.kernels[0].alternatives
        places = (
            (at + 1, one.cost == lists[sizes][0].cost)
            for at, one in enumerate(lists[sizes])
            for anchor in one.anchors
            if anchor.op == "xegpu.dpas" and _field(anchor.layouts["layout_cd"], "sg_data") == tile
        )
        ranks.append(next(places, None))
    return ranks


@pytest.mark.parametrize("options", [{}, {"accumulator": "loaded", "prefetch": True}])
def test_each_tuned_subgroup_tile_is_among_the_top_three(options):
    ranks = tuned_ranks(**options)
    assert len(ranks) == 14 and all(ranks), ranks

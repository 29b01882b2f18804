"""The floor on trips through SLM, against their exact prices."""

import pytest

from tests.planner.search.test_proof import converting
from tests.support import files
from xeplan.planner import Request, parse
from xeplan.planner.conversions.routes import least_slm_price
from xeplan.planner.job import jobs_of
from xeplan.planner.search.domains import domains_of
from xeplan.planner.search.modes import build_networks
from xeplan.planner.search.search import Search, quick_search
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import INF

KERNELS = [
    *(f"reference/{name}" for name in ("gather_scatter", "gemm_transposed_b", "transpose_f32")),
    *(f"llm/{name}" for name in ("embedding", "fp8_gemm", "gemv", "rope_half")),
]


def domains_in(text, exchanging=False, **options):
    [job], _ = jobs_of(parse(text), Request(**options))
    requested = job.requested()
    requested.exchanging = exchanging
    return domains_of(build_networks(job.kernel, job.setting, requested)[0], False)


@pytest.mark.parametrize("options", [{}, {"llvm": "main"}, {"exchanging": True}], ids=str)
@pytest.mark.parametrize("name", KERNELS)
def test_no_trip_costs_less_than_its_floor(name, options):
    domains = domains_in(files.kernel(name), **options)
    links = zip(domains.network.flows, domains.fine(domains.tables).links, strict=False)
    trips = [(flow.edge, link.price) for flow, link in links if link.price.has_hub]
    assert trips
    for edge, price in trips:
        assert 0 < least_slm_price(edge) <= price.leave.min() + price.enter.min()


@pytest.mark.parametrize("text", [*map(files.kernel, KERNELS), converting()], ids=[*KERNELS, "slm"])
def test_the_quick_search_promises_what_the_exact_one_does(text):
    domains, deadline = domains_in(text), Deadline(60)
    assert quick_search(domains, deadline, INF).bound(deadline) == Search(domains).bound(deadline)


def test_trips_are_priced_only_where_one_could_pay():
    def priced(text):
        search = quick_search(domains_in(text), Deadline(60), INF)
        return any(link.price.has_hub for link in search.coarse.links)

    assert priced(converting())
    assert not priced(files.kernel("reference/transpose_f32"))

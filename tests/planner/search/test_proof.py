"""A fault in the search must lose the status `optimal`, and Z3 alone must agree with it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.planner.rules.sketch import Sketch
from tests.support.pins import tiny_request
from tests.support.smt import z3_prints
from xeplan.planner import plan
from xeplan.planner.api import formulas
from xeplan.planner.search import problem
from xeplan.solvers.bound import Dual

EXAMPLES = Path(__file__).parents[3] / "examples"
GEMM = (EXAMPLES / "gemm.mlir").read_text()


def report(text, *request, **options):
    [kernel] = plan(text, *request, rewrite=False, **options).report.kernels
    return kernel


def converting():
    k = Sketch(4)
    x = k.load("32x64xf32", "%x", "sg_layout = [4, 1], sg_data = [8, 64]")
    k.store(x, "sg_layout = [1, 4], sg_data = [32, 16]")
    return k.text


def test_a_bound_that_is_too_high_loses_the_proof(monkeypatch):
    honest, converge = report(GEMM), Dual.converge

    def inflated(dual, *arguments):
        converge(dual, *arguments)
        dual.value += 500

    monkeypatch.setattr(Dual, "converge", inflated)
    faulty = report(GEMM)
    assert (honest.status, faulty.status) == ("optimal", "feasible")
    assert faulty.lower_bound <= honest.cost


def test_a_candidate_that_is_wrongly_pruned_loses_the_proof(monkeypatch):
    honest, start = report(GEMM), Dual.__init__

    def without_the_cheapest(dual, one):
        start(dual, one)
        dearest = max(dual.beliefs, key=min)
        if dearest.max() > dearest.min():
            dearest[dearest == dearest.min()] = np.inf

    monkeypatch.setattr(Dual, "__init__", without_the_cheapest)
    faulty = report(GEMM)
    assert faulty.cost > honest.cost >= faulty.lower_bound
    assert faulty.status == "feasible"


def test_a_conversion_that_is_priced_too_low_loses_the_proof(monkeypatch):
    honest, price = report(converting()), problem.conversion_price

    def bargain(*arguments):
        found = price(*arguments)
        return replace(found, leave=np.floor(found.leave / 2))

    monkeypatch.setattr(problem, "conversion_price", bargain)
    assert (honest.status, report(converting()).status) == ("optimal", "feasible")


@pytest.mark.parametrize("seed", range(8))
def test_z3_alone_agrees_with_the_search(seed):
    text, request = tiny_request(seed)
    searched, alone = (report(text, request, prove=prove) for prove in (False, True))
    assert searched.status in ("optimal", "unsatisfiable")
    assert (alone.status, alone.cost) == (searched.status, searched.cost)


@pytest.mark.parametrize("name", ["gemm", "softmax"])
def test_another_solver_can_repeat_the_refutation(name):
    script = formulas.formulas(EXAMPLES / f"{name}.mlir", refutation=True)
    assert "pble" not in script
    assert set(z3_prints(script)) == {"unsat"}

"""Z3's choice, the certificate and the proof, against enumeration."""

import random
from dataclasses import replace

import numpy as np
import pytest

from tests.support.problems import ample, assert_genuine, crowded, optimum, plans, problem
from tests.support.smt import z3_prints
from xeplan.solvers import certificate, proof
from xeplan.solvers.certificate import Moved, PruningRound
from xeplan.solvers.choice import Chooser
from xeplan.solvers.optimise import minimise
from xeplan.solvers.problem import INF, Problem

SEEDS = range(24)
MAKERS = [problem, lambda seed: problem(seed, True), crowded]


def searched(one):
    outcome, relaxation = minimise(one, Chooser(), ample())
    return outcome.best, relaxation


@pytest.mark.parametrize("make", MAKERS)
def test_z3_alone_finds_and_proves_the_optimum(make):
    for seed in SEEDS:
        one = make(seed)
        best, shown = proof.prove_alone(one, Chooser(), ample())
        assert (best.cost if best else INF) == optimum(one), seed
        if best:
            assert_genuine(one, best)
            assert shown.shows(best.cost), seed


def test_costs_past_32_bits_do_not_wrap_around():
    for seed in range(10):
        rng = random.Random(seed)
        costs = [np.array([rng.randrange(2**36) for _ in range(3)], float) for _ in range(5)]
        one, keep = Problem(costs, []), [np.arange(3)] * 5
        for ceiling in rng.sample(sorted(plans(one).values()), 3):
            found = Chooser().cheapest(one, keep, ample(), ceiling, enough=INF).best
            assert found.cost <= ceiling, seed
        assert Chooser().cheapest(one, keep, ample()).best.cost == optimum(one), seed


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("part_nodes", [2, 40])
def test_the_proof_is_of_the_optimum_whole_or_in_parts(make, part_nodes, monkeypatch):
    monkeypatch.setattr(proof, "_PART_NODES", part_nodes)
    for seed in SEEDS:
        one = make(seed)
        best, relaxation = searched(one)
        if best:
            pruning, _ = relaxation.prune(best.cost, ample())
            chosen, shown = proof.prove(one, pruning, best, Chooser(), ample())
            assert_genuine(one, chosen)
            assert shown.shows(optimum(one)), seed


def test_a_written_refutation_is_unsat_and_one_unit_more_is_sat():
    def answer(refutation):
        return z3_prints(refutation.smtlib())

    for seed in SEEDS:
        best, shown = proof.prove_alone(crowded(seed), Chooser(), ample())
        if best:
            [refutation] = shown.refutations
            assert answer(refutation) == ["unsat"], seed
            assert answer(replace(refutation, limit=best.cost)) == ["sat"], seed


@pytest.mark.parametrize("make", MAKERS)
def test_no_multipliers_however_wrong_certify_a_false_claim(make):
    refused = 0
    for seed in SEEDS:
        one, rng = make(seed), np.random.default_rng(seed)
        best, relaxation = searched(one)
        if not best:
            continue
        pruning, _ = relaxation.prune(best.cost + 10, ample())
        multipliers, survivors = pruning.rounds[0]
        noisy = [
            Moved(link, users, [amount + rng.normal(0, 9, len(amount)) for amount in amounts])
            for link, users, amounts in multipliers
        ]
        fewer = [rows[rng.random(len(rows)) < 0.9] for rows in survivors]
        for claim in (
            PruningRound(noisy, survivors),
            PruningRound(multipliers, fewer),
            PruningRound(noisy, None),
        ):
            holds, least = certificate.check(one, replace(pruning, rounds=[claim]), ample())
            assert least <= optimum(one), seed
            refused += not holds
            cheap = (plan for plan, cost in plans(one).items() if cost <= pruning.ceiling)
            for plan in cheap if holds else ():
                assert all(x in rows for x, rows in zip(plan, claim.survivors, strict=True)), seed
    assert refused > len(SEEDS)

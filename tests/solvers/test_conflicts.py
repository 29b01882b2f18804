"""Minimal conflicts and hitting sets against truth tables."""

import random
from itertools import combinations, product

import pytest
import z3

from tests.support.problems import Countdown, ample
from xeplan.models.logic import some
from xeplan.solvers.conflicts import Conflicts, Undecided, least_hitting_set, smtlib
from xeplan.solvers.formula import Script


def holds(clause, values):
    return some(values[at] == value for at, value in clause)


def test_a_conflict_has_no_solution_and_needs_every_member():
    sizes = []
    for seed in range(30):
        rng, script = random.Random(seed), Script()
        terms = [script.integer(f"x{at}", range(3)) for at in range(4)]
        clauses = {
            f"rule |{at}": [(rng.randrange(4), rng.randrange(3)) for _ in range(3)]
            for at in range(14)
        }

        def solvable(names, clauses=clauses):
            table = product(range(3), repeat=4)
            return any(all(holds(clauses[name], row) for name in names) for row in table)

        named = {name: holds(clause, terms) for name, clause in clauses.items()}
        conflicts = Conflicts(script, named, ample())
        core = conflicts.minimal(list(named))
        context, dump = z3.Context(), smtlib(script, named, dict.fromkeys(named, "a\n(exit)"))
        verdict = z3.Z3_eval_smtlib2_string(context.ref(), dump).strip()
        assert verdict == ("sat" if solvable(clauses) else "unsat")
        if core is None:
            assert all(holds(clause, conflicts.values(terms)) for clause in clauses.values())
        else:
            assert not solvable(core)
            assert all(solvable(rest) for rest in combinations(core, len(core) - 1))
        sizes.append(len(core or ()))
    assert min(sizes) == 0 and max(sizes) >= 4


def test_running_out_of_time_is_no_verdict():
    script = Script()
    pigeons = [script.integer(f"x{at}", range(19)) for at in range(20)]
    named = {f"{i} {j}": pigeons[i] != pigeons[j] for i, j in combinations(range(20), 2)}
    with pytest.raises(Undecided):
        Conflicts(script, named, Countdown(0)).minimal(list(named))


def test_no_smaller_set_meets_them_all():
    for seed in range(20):
        rng = random.Random(seed)
        sets = [set(rng.sample(range(8), rng.randint(1, 3))) for _ in range(7)]
        found = least_hitting_set(sets)
        assert all(one.intersection(found) for one in sets)
        for fewer in combinations(range(8), len(found) - 1):
            assert not all(one.intersection(fewer) for one in sets)

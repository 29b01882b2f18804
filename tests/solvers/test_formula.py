"""Finite-domain terms against Python's own arithmetic."""

import operator
import random
from itertools import product

import z3

from xeplan.models.logic import negate, pick
from xeplan.solvers.formula import Script, symbol, text_of

ARITHMETIC = (operator.add, operator.mul, operator.floordiv, operator.mod)
TESTS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
DOMAINS = ((1, 2, 3), (1, 4, 6), (2, 16))


def number(rng, leaves, depth):
    """The same seed builds the same expression, on integers or on terms."""
    leaf, kind = rng.choice([*leaves, 3, 4]), rng.randrange(5)
    if depth == 0:
        return leaf
    if kind == 4:
        return pick(truth(rng, leaves, depth - 1), number(rng, leaves, depth - 1), leaf)
    return ARITHMETIC[kind](number(rng, leaves, depth - 1), leaf)


def truth(rng, leaves, depth):
    test = rng.choice(TESTS)(number(rng, leaves, depth), number(rng, leaves, depth))
    if depth == 0:
        return test
    return rng.choice((operator.and_, operator.or_))(negate(test), truth(rng, leaves, depth - 1))


def solutions(build):
    script = Script()
    terms = [script.integer(f"x{at}", domain) for at, domain in enumerate(DOMAINS)]
    script.require(build(script, terms))
    solver = z3.SolverFor("QF_FD")
    solver.from_string("\n".join(script.lines))
    return {
        values
        for values in product(*DOMAINS)
        if solver.check([z3.Bool(f"x{at} = {value}") for at, value in enumerate(values)]) == z3.sat
    }


def test_a_formula_holds_for_the_values_that_python_says():
    partial = 0
    for seed in range(40):
        expected = {values for values in product(*DOMAINS) if truth(random.Random(seed), values, 2)}
        assert solutions(lambda _, x, seed=seed: truth(random.Random(seed), x, 2)) == expected, seed
        partial += 0 < len(expected) < 18
    assert partial > 15


def test_at_most_bounds_a_sum():
    for limit in (-1, 0, 8, 9, 14, 30):
        expected = {values for values in product(*DOMAINS) if sum(values) + 5 <= limit}
        assert solutions(lambda script, x, n=limit: script.at_most(n, [*x, 5, 0])) == expected


def test_any_name_is_one_symbol():
    names = ["a|b", "a\\b", "a\nb", "é", "|) (assert false) (", "%x", '"', ";"]
    assert len(set(map(symbol, names))) == len(names)
    script = Script()
    for name in names:
        script.require(script.boolean(name))
    assert len(z3.parse_smt2_string("\n".join(script.lines))) == len(names)
    assert (text_of(True), text_of(False)) == ("true", "false")

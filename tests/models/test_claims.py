"""A claim says the same on integers, on numpy columns and as a Z3 formula."""

import random
from functools import cache
from itertools import chain

import numpy as np
import z3

from benchmarks.generators import llvm22 as kernels
from tests.support.brute_force import divisors, tilings
from tests.support.smt import z3_prints
from xeplan.models import claims, relations
from xeplan.models.spelling import spell
from xeplan.models.tiling import Axis
from xeplan.planner import Request, parse
from xeplan.planner.job import jobs_of
from xeplan.planner.search.domains import domains_of
from xeplan.planner.search.modes import build_networks
from xeplan.planner.search.search import Search
from xeplan.solvers.formula import Script, text_of
from xeplan.solvers.rows import Rows

FAMILIES = ("attention", "gemm_prefetch", "gather_scatter", "subgroup_slices", "column_sum")
ROWS = 8


def bent(rng, ports):
    """The same layouts with a field or two changed, so that they just miss."""
    ports = [[list(axis) for axis in tiling] for tiling in ports]
    for _ in range(rng.choice((0, 1, 1, 2))):
        axis, field = rng.choice(rng.choice(ports)), rng.randrange(7)
        axis[field] = rng.choice([*divisors(axis[field]), 2 * axis[field], 3, 16])
    return [tuple(Axis(*axis) for axis in tiling) for tiling in ports]


def gathered(rows, make):
    """Ports in which each field is what `make` makes of its values in all rows."""
    return [
        tuple(Axis(*map(make, zip(*axes, strict=True))) for axes in zip(*port, strict=True))
        for port in zip(*rows, strict=True)
    ]


def verdicts(listed, rows):
    """Each claim's truth on each row, once all four ways have agreed."""
    script, fields = Script(), []

    def variable(values):
        fields.append((script.integer(f"x{len(fields)}", values), values))
        return fields[-1][0]

    columns, terms = gathered(rows, np.array), gathered(rows, variable)
    expected = np.array([[bool(claim.holds(row)) for row in rows] for claim in listed])
    for claim, truths in zip(listed, expected, strict=True):
        assert (claim.holds(columns) == truths).all(), claim
    formulas = [text_of(claim.holds(terms)) for claim in listed]
    cases = []
    for at in range(len(rows)):
        chosen = " ".join(text_of(term == values[at]) for term, values in fields)
        agree = " ".join(
            f"(= {f} {text_of(t)})" for f, t in zip(formulas, expected[:, at], strict=True)
        )
        cases.append(f"(and {chosen} (not (and true {agree})))")
    solver = z3.SolverFor("QF_FD", ctx=z3.Context())
    solver.from_string("\n".join(script.lines))
    assert solver.check() == z3.sat
    solver = z3.SolverFor("QF_FD", ctx=z3.Context())
    solver.from_string("\n".join([*script.lines, f"(assert (or {' '.join(cases)}))"]))
    assert solver.check() == z3.unsat, listed
    assert_same_row_by_row(listed, rows, expected)
    return expected


def assert_same_row_by_row(listed, rows, expected):
    choice = Rows(tuple(range(len(rows))))
    terms, lines, cases = gathered(rows, choice.term), [], []
    for number, (claim, truths) in enumerate(zip(listed, expected, strict=True)):
        lines.append(choice.function(f"claim{number}", claim.holds(terms)))
        for at, truth in enumerate(truths):
            one_hot = " ".join(text_of(row == at) for row in range(len(rows)))
            cases.append(f"(distinct (claim{number} {one_hot}) {text_of(truth)})")
    assert z3_prints(f"{''.join(lines)}(assert (or {' '.join(cases)}))(check-sat)") == ["unsat"]


@cache
def tables(family, llvm):
    kernel = kernels.generate(family, 0)
    [job], _ = jobs_of(parse(kernel.text), Request(llvm=llvm, level=kernel.level))
    searches = [
        Search(domains_of(n, True))
        for n in build_networks(job.kernel, job.setting, job.requested())
    ]
    return {
        table: [constraint.claim for constraint in (*node.rule.constraints, *node.extras)]
        for search in searches
        for node, table in zip(search.network.nodes, search.domains.tables, strict=True)
        if len(table)
    }


def test_the_constraints_of_rules_and_targets():
    rng, outcomes = random.Random(0), []
    for family in FAMILIES:
        for table, listed in (*tables(family, "main").items(), *tables(family, "22").items()):
            legal = (rng.randrange(len(table)) for _ in range(ROWS))
            rows = [bent(rng, table.row(row)) for row in legal]
            outcomes += verdicts(listed, rows).ravel().tolist()
    assert outcomes.count(False) > 200 and outcomes.count(True) > 200


def test_every_class_of_claim():
    rng, shape = random.Random(0), (6, 8)
    every = tilings(shape, 12, True, True, (2, 4, 8), True)
    one = claims.one_of("lane_rounds", 1, 1, 2)
    pin = spell((Axis(2, 2, 3, 3), Axis(2, 1, 4, 4, 2)), shape, True)
    listed = [
        *(one, claims.Not(claim=one), claims.all_of(one), claims.any_of(one)),
        claims.Divides(quantity="fragment", dim=1, multiple=2),
        claims.Total(quantity="tiles", values=(1, 4)),
        claims.Nested(inner="sg_count", outer="inst"),
        *(claims.Numbered(grid="sg", ids=6, evenly=evenly) for evenly in (False, True)),
        *(claims.Repeats(ids=12), claims.OneOrder(), claims.Plain(shape=shape)),
        claims.Ordered(grid="sg", order=(1, 0), wrap=shape),
        claims.Matches(
            pin=pin.with_fields(sg_layout=None, sg_data=None, inst_data=None, lane_data=None),
            shape=shape,
        ),
        relations.Mergeable(groups=((0, 1),), shape=shape),
        relations.RoundsKeepOrder(pairs=((0, 1),), shape=shape),
        relations.WrapsEvenly(shape=shape),
    ]
    derived = [
        relations.Picked(dims=(1, None)),
        relations.Scaled(factor=2, blocked=False),
        relations.Resized(shape=(12, 8)),
        relations.Merged(groups=((0, 1),)),
        relations.Factor(side="a", depth=8, tile_depth=4, lane_layout=(1, 2), lane_data=(1, 2)),
    ]
    tried = [verdicts(listed, [[tiling] for tiling in rng.sample(every, 500)])]
    for relation in derived:
        rows = [bent(rng, [first, relation.derive(first)]) for first in rng.sample(every, 30)]
        tried.append(verdicts([relation], rows))
    for claim, truths in zip(listed + derived, chain(*tried), strict=True):
        assert truths.any() and not truths.all(), claim
    known = {*claims.Claim.__subclasses__(), *relations.Relation.__subclasses__()}
    known = {kind for kind in known if kind.__module__.startswith("xeplan.models")}
    assert {type(claim) for claim in listed + derived} == known - {relations.Relation}

"""Let Z3 choose among the survivors of a search, and prove that no plan costs less.

The proof takes nothing from the search on trust. `certificate` checks the pruning, and Z3 refutes
a cheaper plan among what is left. A search that errs can so only lose the proof.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from xeplan.solvers import certificate, small
from xeplan.solvers.certificate import Pruning
from xeplan.solvers.choice import Chooser, Refutation
from xeplan.solvers.deadline import Deadline, OutOfTime
from xeplan.solvers.parts import SCALE, around, cuts, parts
from xeplan.solvers.problem import INF, Indices, Problem, Solution, Tax

# The nodes with a choice in one formula. Z3's time grows much faster than their number.
_PART_NODES = 40
# Among ties, Z3 must hit one sum of large weights exactly, which is harder still.
_TIE_NODES, _TIE_CONFLICTS = 12, 2000


@dataclass(frozen=True)
class Proof:
    """No plan costs less than `bound`."""

    bound: float
    # What Z3 refuted for it: none where no candidate survived, and None if Z3 did not finish.
    refutations: tuple[Refutation, ...] | None = None

    def shows(self, cost: float) -> bool:
        """Whether a plan of this cost is optimal. One under the bound was priced wrongly."""
        return self.refutations is not None and self.bound == cost


def joined(proofs: list[Proof], cost: float) -> Proof:
    """For the plans of several problems together, of which the best costs `cost`."""
    bound = min(proof.bound for proof in proofs)
    # Where the multipliers alone put a problem above that cost, Z3 has nothing to refute.
    if any(proof.refutations is None and proof.bound <= cost for proof in proofs):
        return Proof(bound)
    return Proof(bound, tuple(one for proof in proofs for one in proof.refutations or ()))


def prove_alone(
    problem: Problem, chooser: Chooser, deadline: Deadline
) -> tuple[Solution | None, Proof]:
    """With no bound and no pruning: Z3 over all candidates."""
    answer = chooser.cheapest(problem, [np.arange(len(c)) for c in problem.costs], deadline)
    if answer.refutation is None:
        return answer.best, Proof(0)
    return answer.best, Proof(answer.refutation.limit + 1, (answer.refutation,))


def prove(
    problem: Problem, pruning: Pruning, known: Solution | None, chooser: Chooser, deadline: Deadline
) -> tuple[Solution | None, Proof]:
    """Z3's choice under the pruning's ceiling, or else `known`; and what is proven of all plans."""
    try:
        holds, least = certificate.check(problem, pruning, deadline)
    except OutOfTime:
        return known, Proof(0)
    keep = pruning.survivors
    if not holds:
        return known, Proof(max(least, _nodes_alone(problem)))
    if keep is None or least > pruning.ceiling:
        if known and known.cost <= pruning.ceiling:  # which cannot be
            return known, Proof(_nodes_alone(problem))
        return known, Proof(least, ())
    if known and known.cost <= pruning.ceiling and small.is_small(keep):
        refutation = small.refute_cheaper(problem, keep, known, chooser.rules, deadline)
        if refutation:
            return known, Proof(max(least, known.cost), (refutation,))
    size = _PART_NODES
    while known and len(runs := cuts(problem, keep, size)) > 1:
        if not _pays_its_tax(problem, pruning.tax, known):
            break
        proof = _by_parts(problem, pruning, known, runs, chooser, deadline)
        if proof is None:
            return known, Proof(least)
        if proof.bound >= known.cost:
            return known, proof
        size *= 4
    answer = chooser.cheapest(problem, keep, deadline, pruning.ceiling)
    # A formula that rules out even the known plan is at odds with the search, and proves nothing.
    at_odds = answer.best is None and known is not None and known.cost <= pruning.ceiling
    if answer.refutation is None or at_odds:
        return answer.best or known, Proof(least)
    return answer.best or known, Proof(
        max(least, answer.refutation.limit + 1), (answer.refutation,)
    )


def _nodes_alone(problem: Problem) -> float:
    """A bound that owes nothing to the search, for when the search is found at fault."""
    return problem.fixed + sum(float(costs.min()) for costs in problem.costs)


def _pays_its_tax(problem: Problem, tax: Tax, known: Solution) -> bool:
    """If its rebate is more than its tax, the parts cannot add up to its cost."""
    taxed = problem.taxed(tax).evaluate(known.choice).cost
    return taxed - problem.rebate(tax) > known.cost - 1


def _by_parts(
    problem: Problem,
    pruning: Pruning,
    known: Solution,
    runs: list[range],
    chooser: Chooser,
    deadline: Deadline,
) -> Proof | None:
    """The sum of the parts' least costs; None if time runs out."""
    multipliers, keep = pruning.rounds[-1]
    assert keep
    total, refutations = round((problem.fixed - problem.rebate(pruning.tax)) * SCALE), []
    # Costs are whole, so all the parts together may fall short by less than one.
    slack = (SCALE - 1) // len(runs)
    for part in parts(problem.taxed(pruning.tax), runs, multipliers):
        share = part.problem.evaluate(tuple(known.choice[node] for node in part.nodes)).cost
        rows = [keep[node] for node in part.nodes]
        answer = chooser.cheapest(part.problem, rows, deadline, share, slack=slack)
        if answer.best is None or answer.refutation is None or answer.interrupted:
            return None
        total += int(answer.refutation.limit) + 1
        refutations.append(answer.refutation)
    return Proof(min(-(-total // SCALE), pruning.ceiling + 1), tuple(refutations))


def choose(
    problem: Problem, keep: list[Indices], known: Solution, chooser: Chooser, deadline: Deadline
) -> Solution:
    """Z3's choice among `keep` of a plan as cheap as `known`, which stands if Z3 gives up.

    In a large problem it chooses one part at a time, with the others as they are.
    """
    if all(len(rows) == 1 for rows in keep):
        return known

    def any_under(part: Problem, rows: list[Indices], cost: float) -> Solution | None:
        return chooser.cheapest(
            part, rows, deadline, cost, enough=INF, conflicts=_TIE_CONFLICTS
        ).best

    runs = cuts(problem, keep, _TIE_NODES)
    if len(runs) == 1 and small.is_small(keep):
        first = small.first_choice(problem, keep, known.cost, deadline)
        return _unless_worse(problem, first, known) if first else known
    if len(runs) == 1:
        return any_under(problem, keep, known.cost) or known
    choice, touching = list(known.choice), list[set[int]](set() for _ in keep)
    for number, link in enumerate(problem.links):
        for node, _ in link.terminals:
            touching[node].add(number)
    for run in takewhile(lambda _: deadline.left, runs):
        part = around(problem, run, sorted(set[int]().union(*touching[run.start : run.stop])))
        rows = [keep[node] if node in run else np.array([choice[node]]) for node in part.nodes]
        share = part.problem.evaluate(tuple(choice[node] for node in part.nodes)).cost
        if best := any_under(part.problem, rows, share):
            choice[run.start : run.stop] = best.choice[: len(run)]
    return _unless_worse(problem, tuple(choice), known)


def _unless_worse(problem: Problem, choice: tuple[int, ...], known: Solution) -> Solution:
    """For a choice that was made without the peak, or without the budget."""
    chosen = problem.evaluate(choice)
    return chosen if chosen.cost <= known.cost and chosen.used <= problem.budget else known

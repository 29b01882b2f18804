"""From coarse rows to a whole plan: put `inst_data` back, and choose among equal costs."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from xeplan.models.tiling import Tiling
from xeplan.planner.search.domains import Domains
from xeplan.planner.search.pricing import repeated_load
from xeplan.planner.search.problem import problem_of, users_of, with_ties
from xeplan.planner.search.table import Table
from xeplan.solvers.choice import Chooser
from xeplan.solvers.deadline import Deadline, OutOfTime
from xeplan.solvers.optimise import minimise
from xeplan.solvers.problem import INF, Indices, Problem, Solution
from xeplan.solvers.proof import choose, prove_alone

# A plan that exists is finished even when time is up.
_GRACE_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class Found:
    domains: Domains
    # For each node: the tiling of each port, and its row in the coarse search.
    ports: list[list[Tiling]]
    coarse: list[int]
    # By a flow's number and a layout wanted of it: the repeated load that gives that layout.
    repeated: dict[tuple[int, Tiling], list[Tiling]]
    # Likewise, the layouts that are reached through SLM.
    through_slm: frozenset[tuple[int, Tiling]]
    cost: float
    # The SLM that conversions and reductions take.
    slm_bytes: int


def break_ties(
    domains: Domains,
    keep: list[Indices],
    chooser: Chooser,
    deadline: Deadline,
    *,
    alone: bool = False,
    chosen_by_z3: bool = True,
    like: Solution | None = None,
) -> Found | None:
    """Z3 chooses the tiles, array lengths and conversions, for these coarse rows.

    With `like`, it has only what can cost as little as that coarse solution, and SLM only
    where that has it.
    """
    if (tables := domains.expanded(keep, cheapest=like is not None)) is None:
        return None
    slm = {link for link, _ in like.hub} if like else None
    fine = problem_of(domains.network, tables, domains.loads, through_slm=slm)
    if all(len(table) == 1 for table in tables):
        only = fine.evaluate((0,) * len(tables))
        if only.cost < INF and only.used <= fine.budget:
            return found_in(domains, fine, tables, only)
    ties = with_ties(domains.network, tables, fine)
    grace = deadline.share(0.5, _GRACE_SECONDS + len(tables) / 1000)
    if alone:
        best, _ = prove_alone(ties, chooser, grace)
    else:
        outcome, relaxation = minimise(ties, chooser, deadline.share(0.5), rounds=2)
        if outcome.best is None and outcome.bound < INF:
            outcome, relaxation = minimise(ties, chooser, grace, rounds=2)
        best = outcome.best
        if best and chosen_by_z3 and outcome.closed and deadline.left:
            with suppress(OutOfTime):
                if survivors := relaxation.prune(best.cost, deadline)[0].survivors:
                    best = choose(ties, survivors, best, chooser, deadline)
    return found_in(domains, fine, tables, fine.evaluate(best.choice, best.hub)) if best else None


def found_in(domains: Domains, fine: Problem, tables: list[Table], solution: Solution) -> Found:
    choice, network, memo = solution.choice, domains.network, domains.network.mode.memo
    ports = [memo(Table.row, table, row) for table, row in zip(tables, choice, strict=True)]
    coarse = [
        memo(_coarse_row, table, narrow, row)
        for table, narrow, row in zip(domains.tables, tables, choice, strict=True)
    ]
    repeated, through_slm = {}, set()
    with_hub = {at for at, _ in solution.hub}
    for at, (flow, link) in enumerate(zip(network.flows, fine.links, strict=False)):
        if not flow.repeatable and at not in with_hub:
            continue
        source = int(link.source.keys[choice[link.source.node]])
        for (node, port), (_, keys) in zip(users_of(network, flow), link.users, strict=True):
            key, wanted = int(keys[choice[node]]), ports[node][port]
            if (at, key) in solution.hub:
                through_slm.add((at, wanted))
            elif link.price.remake[key] < link.price.pair(source, key):
                load = domains.loads[link.source.node]
                repeated[at, wanted] = memo(repeated_load, flow.edge, load, wanted)
    return Found(
        domains, ports, coarse, repeated, frozenset(through_slm), solution.cost, solution.used
    )


def _coarse_row(table: Table, narrow: Table, row: int) -> int:
    """`narrow` has some of the rows of `table`."""
    own = table.tilings.numbers.searchsorted(narrow.tilings.numbers[[row]])
    return int(table.coarse_rows(own)[0])

"""Plan again with SLM exchanges, where the compiler's own conversions do not lower or do not fit.

A draft plan, in which any value may go through SLM, says where. The kernel is rewritten there, and
solved like any other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile

from xeplan.models.request import Setting
from xeplan.models.tiling import Tiling
from xeplan.planner.attempt import Attempt, refused
from xeplan.planner.conversions.routes import route, slm_size
from xeplan.planner.job import Job
from xeplan.planner.network.network import Flow
from xeplan.planner.search.search import Found
from xeplan.planner.search.solve import Goal, Solved
from xeplan.planner.search.solve import solve as search
from xeplan.planner.transforms.exchanges import Exchange, Exchanges, Readers
from xeplan.planner.transforms.scratch import private_copies
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.problem import INF

Solve = Callable[[Job, Deadline, Goal], Attempt]

_MENDED = ("conversion.lowers", "budget.slm")
# Past so many, the pieces of one value would be a kernel of their own.
_MOST_PIECES = 64


def may_exchange(setting: Setting) -> bool:
    permitted = setting.rewrite and "slm" not in setting.forbid and setting.slm_bytes > 0
    return permitted and setting.compiler.converts_through_slm


def with_any_exchanges(
    best: Attempt, tried: list[Attempt], solve: Solve, deadline: Deadline, explain: bool
) -> Attempt:
    """`tried` has the solves in order. Exchanges may be cheaper than the forms that gave a plan."""
    unplanned = takewhile(lambda one: one.plan is None, tried)
    first = next((one for one in unplanned if _could_help(one.solved)), None)
    if first and first is not best and first.job.picks != best.job.picks and deadline.left:
        other = _exchanged(first, solve, deadline.share(0.5), explain=False)
        if other.plan and (other.report.cost or 0) < (best.report.cost or INF):
            return other
    return _exchanged(best, solve, deadline, explain) if _could_help(best.solved) else best


def _could_help(solved: Solved) -> bool:
    """A minimal conflict that names no conversion and no budget would stand."""
    rules = {fact.rule for fact in solved.conflict}
    return solved.found is None and (not rules or not rules.isdisjoint(_MENDED))


def _exchanged(plain: Attempt, solve: Solve, deadline: Deadline, explain: bool) -> Attempt:
    """`plain` has no plan. It stands if exchanges do not help."""
    job, requested = plain.job, plain.job.requested()
    requested.exchanging = True
    requested.uncopied = {node.op for node in plain.solved.networks[0].nodes}
    goal = Goal(explain and bool(plain.solved.conflict), draft=True)
    draft = search(job.kernel, job.setting, requested, deadline.share(0.35), goal, job.memo)
    if draft.conflict:
        return refused(job, draft)
    best, overdrawn = None, plain.solved.overdrawn
    if draft.found and (exchanges := _exchanges_in(draft.found)):
        share = deadline.share(0.6 if overdrawn else 1)
        best = solve(replace(job, exchanges=exchanges), share, Goal(explain=False))
    cost = best.report.cost if best else None
    if overdrawn and (deadline.left or not cost):
        plain = solve(job, deadline, Goal(explain and not cost, cost + 1 if cost else INF))
    if plain.plan or not (best and cost):
        return plain
    # A search that was cut short leaves room for other exchanges, or for none.
    assert draft.found
    bounds = [draft.bound] if draft.bound < draft.found.cost else []
    if overdrawn and (without := max(plain.solved.bound, draft.bound)) < cost:
        bounds.append(without)
    if bounds:
        best.update(status="feasible", lower_bound=int(min(*bounds, best.report.lower_bound or 0)))
    return best


def _exchanges_in(draft: Found) -> Exchanges | None:
    """Those that the compiler cannot make; or all, if its buffers would not fit beside theirs."""
    network, setting = draft.search.network, draft.search.network.mode.setting
    trips = list(_trips(draft))
    room = setting.slm_bytes - network.own_slm - draft.slm_bytes
    copies = private_copies(network.kernel, setting)
    needed = [trip for trip in trips if not _lowers(*trip)]
    sizes = [slm_size(trip[0].edge) for trip in trips if trip not in needed]
    if sum(sizes) + max((slm_size(flow.edge) * copies for flow, _, _ in needed), default=0) > room:
        needed = trips
    least = max((slm_size(flow.edge) // _MOST_PIECES + 8 for flow, _, _ in needed), default=0)
    if not needed or room < least * copies:
        return None
    number = {op: at for at, op in enumerate(network.kernel.ops)}
    found: dict[object, Exchange] = {}
    for flow, start, end in needed:
        ports = (draft.ports[network.number[use.node]][use.port] for use in flow.uses)
        uses = [use for use, port in zip(flow.uses, ports, strict=True) if port == end]
        readers = Readers(tuple((number[use.op], use.operand) for use in uses), _lanes_along(end))
        reason = f"{setting.compiler.title} lowers no conversion to the layout that is wanted"
        if _lowers(flow, start, end) or slm_size(flow.edge) > room:
            reason = "the compiler's own conversions share no buffers, and would not fit"
        known = found.get(flow.value, Exchange((), _lanes_along(start), reason))
        found[flow.value] = replace(known, readers=(*known.readers, readers))
    return Exchanges(tuple(found.values()), room)


def _trips(draft: Found) -> Iterator[tuple[Flow, Tiling, Tiling]]:
    network = draft.search.network
    for at, wanted in sorted(draft.through_slm):
        flow = network.flows[at]
        if flow.edge.exchangeable:
            yield flow, draft.ports[network.number[flow.node]][flow.port], wanted


def _lowers(flow: Flow, start: Tiling, end: Tiling) -> bool:
    edge = replace(flow.edge, exchangeable=False)
    return edge.mode.memo(route, edge, start, end) is not None


def _lanes_along(tiling: Tiling) -> int:
    return max(range(len(tiling)), key=lambda d: (tiling[d].lane_count, d))

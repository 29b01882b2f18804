"""Changes that give an unsatisfiable request a plan. Each is planned and checked first."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from xeplan.models.errors import InputError
from xeplan.models.report import Fix
from xeplan.planner.attempt import Attempt
from xeplan.planner.explaining import proposals
from xeplan.planner.explaining.proposals import Proposal
from xeplan.planner.explaining.spills import spills
from xeplan.planner.job import Job
from xeplan.planner.mlir.program import parse, selected
from xeplan.planner.pipeline import attempt, write_checked
from xeplan.solvers.deadline import Deadline

# How many proposals of one kind are tried before giving it up.
_TRIES = 6


def fixes_for(failed: Attempt, deadline: Deadline) -> list[Fix]:
    """Cheapest first, but those that rely on a compiler that nobody has run come last."""
    job = failed.job

    def working(groups: Iterable[Iterable[Proposal]]) -> list[Fix]:
        return [fix for group in groups for fix in _first(job, group, deadline)]

    if not failed.solved.conflict:
        return _cheapest_first(working(proposals.for_obstacles(job, failed.report.conflict)))
    fixes = working(proposals.for_conflict(failed, deadline))
    replanned = working([proposals.replan(failed)])
    fixes += [fix for fix in replanned if _beats_unpinning(job, fix, fixes)]
    fixes = fixes or working([proposals.start_over(job, tested=True)])
    fixes += working(proposals.for_untested(failed))
    return _cheapest_first(fixes or working([proposals.start_over(job, tested=False)]))


def _cheapest_first(fixes: list[Fix]) -> list[Fix]:
    return sorted(fixes, key=lambda fix: (not fix.tested, fix.cost or 0))


def _beats_unpinning(job: Job, replanned: Fix, fixes: list[Fix]) -> bool:
    """Whether it is cheaper than keeping more of the file's layouts, and all the request's."""
    rivals = [f for f in fixes if f.kind == "pins" and f.request["pins"] == job.request.pins]
    return all((replanned.cost or 0) < (rival.cost or 0) for rival in rivals)


def _first(job: Job, group: Iterable[Proposal], deadline: Deadline) -> list[Fix]:
    for proposal in islice(group, _TRIES):
        if not deadline.left:
            break
        if fix := _prove(job, proposal, deadline):
            return [fix]
    return []


def _prove(job: Job, proposal: Proposal, deadline: Deadline) -> Fix | None:
    try:
        proposal = _self_contained(job, proposal)
        program = job.program
        if proposal.kernel is not None:
            program = selected(parse(proposal.kernel, program.name), job.request.kernel)
        asked = job.request.model_copy(update=proposal.changes)
        changed = replace(job, program=program, request=asked, picks=None)
        if len(changed.source.kernels) != len(job.source.kernels):
            return None
        # Dropping pins was shown to work by a full solve, perhaps outside the usual candidates.
        result = attempt(changed, deadline.share(0.5), explain=proposal.kind == "pins")
    except InputError:
        return None
    if write_checked([result]) is None:
        return None
    request = {
        k: sorted(v) if isinstance(v, frozenset | tuple) else v for k, v in proposal.changes.items()
    }
    return Fix(
        message=f"{proposal.message} ({_price(result)})",
        kind=proposal.kind,
        cost=result.report.cost,
        request=request,
        kernel=proposal.kernel,
        tested=proposal.tested,
    )


def _self_contained(job: Job, proposal: Proposal) -> Proposal:
    """With the flags that keep level and subgroup count, where a changed pin had given them."""
    if proposal.changes.get("pins", job.request.pins) == job.request.pins:
        return proposal
    kept = {"subgroups": job.setting.subgroups, "level": job.setting.level}
    added: dict[str, object] = {}
    for key, value in kept.items():
        request = job.request.model_copy(update=proposal.changes | added)
        try:
            found = getattr(Job(job.program, job.index, request).setting, key)
        except InputError:
            found = None
        if found != value:
            added[key] = value
    if not added:
        return proposal
    flags = " ".join(f"--{key} {value}" for key, value in added.items())
    message = f"{proposal.message}, and pass `{flags}`"
    return replace(proposal, message=message, changes=proposal.changes | added)


def _price(result: Attempt) -> str:
    if result.report.needs_last_resort:
        return "with a lowering that may fail"
    return f"cost {result.report.cost:,}{'; expect spills' if spills(result) else ''}"

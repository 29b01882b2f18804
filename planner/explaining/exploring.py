"""`explore`: the best few plans, or the best for each subgroup count and register mode."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import log

from xeplan.models.chips import GRF_OPTIONS
from xeplan.models.errors import Diagnostic
from xeplan.models.report import Alternative, KernelReport
from xeplan.models.wording import either
from xeplan.planner.attempt import Attempt, planned
from xeplan.planner.emit.placing import plan_of
from xeplan.planner.explaining.alternatives import Differ, ranked
from xeplan.planner.explaining.variants import Variants
from xeplan.planner.formulate.pins import places_named
from xeplan.planner.job import Job
from xeplan.planner.pipeline import attempt
from xeplan.planner.search.domains import domains_of
from xeplan.planner.search.search import Search
from xeplan.solvers.deadline import Deadline

_SWEPT_COUNTS = (1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64)


def top(
    best: Attempt, number: int, at: str | None, differ: Differ | None, deadline: Deadline
) -> list[Attempt]:
    found = list(islice(cheapest_first(best, at, differ, deadline), number)) or [best]
    if len(found) < number and not deadline.left:
        best.tell(_cut_short(best))
    return found


def _cut_short(best: Attempt) -> Diagnostic:
    message = "time ran out before the list of alternatives was complete; raise `--time-limit`"
    return best.job.original.function.diagnostic("note", message)


def cheapest_first(
    best: Attempt, at: str | None, differ: Differ | None, deadline: Deadline
) -> Iterator[Attempt]:
    job, found = best.job, best.solved.found
    assert found
    last_resort, hints = found.domains.last_resort, found.domains.hints
    searches = [Search(domains_of(network, last_resort, hints)) for network in best.solved.networks]
    differ = differ or ("grid" if job.setting.level == "workgroup" else "any")
    places = places_named(found.domains.network.kernel, at) if at else []
    for other in ranked(searches, places, differ, deadline):
        assert other.found
        plan = plan_of(other.found)
        if not plan.stranded():
            yield planned(job, other, plan)


def sweep(best: Attempt, counts: Sequence[int], deadline: Deadline) -> list[Attempt]:
    """Tells `best` of the counts that have no plan, or for which there was no time."""
    job, setting = best.job, best.job.setting
    swept = {*(counts or (*_SWEPT_COUNTS, setting.subgroups))}
    if setting.level == "subgroup":
        swept = {setting.subgroups}
    results, untried = [], set()
    # If time runs out, the counts nearest to the kernel's own are the most use.
    for subgroups in sorted(swept, key=lambda n: (abs(log(n / setting.subgroups)), n)):
        for grf in (grf for grf in GRF_OPTIONS if subgroups <= setting.chip.most_subgroups(grf)):
            if (subgroups, grf) == (setting.subgroups, setting.grf):
                results.append(replace(best))
            elif deadline.left:
                results.append(attempt(job.asking(subgroups=subgroups, grf=grf), deadline, False))
            else:
                untried.add(subgroups)
    found = [result for result in results if result.plan]
    best.tell(*_unswept(best, counts, found, untried))
    if untried:
        best.tell(_cut_short(best))
    return sorted(found, key=_rank)


def _rank(one: Attempt) -> tuple[int, ...]:
    setting, report = one.job.setting, one.report
    return report.launch_cost or 0, report.cost or 0, setting.subgroups, setting.grf


def _unswept(
    best: Attempt, counts: Sequence[int], found: list[Attempt], untried: set[int]
) -> list[Diagnostic]:
    """Names the counts that were asked for and have no plan. It is an error if none has one."""
    setting, function = best.job.setting, best.job.kernel.function
    if setting.level == "subgroup" and counts:
        return [function.diagnostic("note", "a subgroup kernel has one plan for every count")]
    found_for = {one.job.setting.subgroups for one in found}
    missing = sorted({*counts} - found_for - untried)
    if not counts:  # of the common counts, name only those that no layout could help
        missing = [n for n in _SWEPT_COUNTS if n not in found_for and _unlaunchable(best.job, n)]
    if not missing:
        return []
    message = (
        f"no plan was found for {either(missing)} subgroups; "
        f"`xeplan explain --subgroups {missing[0]}` says why"
    )
    return [function.diagnostic("note" if found else "error", message)]


def _unlaunchable(job: Job, subgroups: int) -> bool:
    resize = job.asking(subgroups=subgroups, grf=None).resize
    return job.setting.level == "workgroup" and bool(resize.obstacles())


def record(best: Attempt, found: list[Attempt], variants: Variants) -> list[str]:
    """Put into the report those that the checker passes, and return the file with each."""
    texts = [variants.checked(other) for other in found]
    best.tell(*_rejections([other for other in found if other.rejected]))
    best.update(alternatives=_alternatives([one.report for one in found if not one.rejected]))
    return [text for text in texts if text]


def _rejections(rejected: list[Attempt]) -> list[Diagnostic]:
    """What the checker said of alternatives that are therefore left out."""
    return [
        fault.model_copy(
            update={
                "severity": "warning",
                "message": f"an alternative is left out: {fault.message}",
            }
        )
        for one in rejected
        for fault in one.report.diagnostics
        if fault.severity == "error"
    ]


def _alternatives(reports: list[KernelReport]) -> list[Alternative]:
    # Registers are compared for the whole workgroup, or the most subgroups would always win.
    scores = [
        (r.launch_cost or 0, r.register_bytes * (r.subgroups or 1), r.slm_bytes) for r in reports
    ]

    def beaten(score: tuple[int, ...]) -> bool:
        return any(other != score and all(map(int.__le__, other, score)) for other in scores)

    shared = Alternative.model_fields.keys() - {"pareto"}
    return [
        Alternative(**{key: getattr(report, key) for key in shared}, pareto=not beaten(score))
        for report, score in zip(reports, scores, strict=True)
    ]

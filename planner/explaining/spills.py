"""For a plan that spills: a subgroup count or register mode that does not, shown by planning it."""

from __future__ import annotations

from collections.abc import Iterator

from xeplan.models.chips import GRF_OPTIONS
from xeplan.models.errors import Diagnostic
from xeplan.models.report import KernelReport
from xeplan.planner.attempt import Attempt
from xeplan.planner.formulate.registers import room
from xeplan.planner.pipeline import solved_once
from xeplan.planner.search.solve import Goal
from xeplan.solvers.deadline import Deadline

_MOST_TRIALS = 2


def spills(one: Attempt) -> bool:
    setting = one.job.setting
    return one.report.register_bytes > room(setting.grf) * setting.chip.register_bytes


def advise_on_spills(best: Attempt, deadline: Deadline) -> None:
    """Add to the warning."""
    setting = best.job.setting
    for subgroups, grf in list(_promising(best))[:_MOST_TRIALS]:
        job = best.job.asking(subgroups=subgroups, grf=grf)
        if job.resize.obstacles():
            continue
        other = solved_once(job, deadline, Goal(explain=False, draft=True))
        if other.plan and not spills(other):
            flags = [f"--subgroups {subgroups}"] if subgroups != setting.subgroups else []
            if grf != setting.grf:
                flags.append(f"--grf {grf}")
            advised = [_advised(x, " ".join(flags), other.report) for x in best.report.diagnostics]
            best.update(diagnostics=advised)
            return


def _promising(best: Attempt) -> Iterator[tuple[int, int]]:
    """Those that could fit if all values were shared out evenly, the least change first."""
    setting = best.job.setting
    held = best.report.register_bytes * setting.subgroups // setting.chip.register_bytes
    for factor in (1, 2, 4, 8, 16, 32, 64) if setting.level == "workgroup" else (1,):
        subgroups = setting.subgroups * factor
        for grf in sorted(GRF_OPTIONS):
            launches = grf >= setting.grf and subgroups <= setting.chip.most_subgroups(grf)
            if launches and held <= room(grf) * subgroups:
                yield subgroups, grf


def _advised(diagnostic: Diagnostic, flags: str, other: KernelReport) -> Diagnostic:
    if not diagnostic.message.endswith("expect spills"):
        return diagnostic
    advice = f", or use `{flags}`, for which there is a plan that holds {other.register_bytes:,}"
    return diagnostic.model_copy(update={"message": diagnostic.message + advice})

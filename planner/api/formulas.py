"""`--dump-smt2`: a kernel's constraints, or the proof of its plan, for any SMT solver."""

from __future__ import annotations

from typing import Any

from xeplan.models.errors import InputError
from xeplan.models.request import Request
from xeplan.planner.api.commands import Input, program_of, request_with
from xeplan.planner.formulate.encoding import Encoding
from xeplan.planner.job import Job, jobs_of
from xeplan.planner.pipeline import attempt
from xeplan.planner.search.modes import build_networks
from xeplan.solvers.conflicts import smtlib
from xeplan.solvers.deadline import Deadline


def formulas(
    source: Input, request: Request | None = None, refutation: bool = False, **options: Any
) -> str:
    """SMT-LIB for each kernel. With `refutation` or `prove`, every check in it is `unsat`."""
    request = request_with(request, options)
    jobs, _ = jobs_of(program_of(source), request)
    write = _refutation if refutation or request.prove else _constraints
    return "(reset)\n".join(map(write, jobs))


def _constraints(job: Job) -> str:
    """The named constraints, which are `unsat` exactly when `plan` says so."""
    best = attempt(job, Deadline(job.request.time_limit))
    job = best.job
    networks = best.solved.networks or build_networks(job.kernel, job.setting, job.requested())
    encoding = Encoding(networks)
    notes = {name: fact.message for name, fact in encoding.facts.items()}
    named = encoding.named
    for cause in job.obstacles:
        name = f"{cause.rule} at {cause.line}:{cause.column} #{len(named)}"
        named[name], notes[name] = False, cause.message
    return smtlib(encoding.script, named, notes)


def _refutation(job: Job) -> str:
    """That no plan is cheaper than the one found; or, if there is none, that there can be none."""
    best, function = attempt(job, Deadline(job.request.time_limit)), job.original.function
    if best.report.status == "unsatisfiable":
        return _constraints(job)
    if best.report.status != "optimal":
        message = (
            f"`{job.original.symbol}` has no refutation, as no plan was proven optimal in time"
        )
        raise InputError(message, job.program.name, function.line, function.column)
    parts = best.solved.proof.refutations or ()
    title = f"; no plan for {job.original.symbol!a} costs less than {best.report.cost}\n"
    return title + "(reset)\n".join(part.smtlib() for part in parts)

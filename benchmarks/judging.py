"""Plan a kernel, and let a real compiler and the simulator judge the plan or the refusal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from xeplan.models.errors import InputError
from xeplan.models.report import KernelReport, Result
from xeplan.planner import Request, parse, plan
from xeplan.planner.api.verifying import right_by_itself, verify_plan
from xeplan.planner.toolchain.judge import Judge
from xeplan.planner.toolchain.kernels import sections

EXACT = ("block_load", "block_store", "prefetch", "mma")
# The search chooses by these too, so they are held against the default compiler.
EXCHANGES = ("shuffle", "slm_load", "slm_store")
# What must never happen. The other outcomes are "right" and "refused".
FAULTS = (
    *("wrong", "not_lowered", "not_simulated"),
    # The predicted messages are not those that the compiler sends.
    "miscounted",
    # Planning the plan changes it.
    "unstable",
    # A limit or an error of xeplan's own ended the planning.
    "undecided",
    # It is refused, and the compiler gets it right by itself.
    "needless",
)


@dataclass(frozen=True)
class Verdict:
    outcome: str
    # The rule behind a refusal, or what went wrong.
    detail: str = ""
    # The plan, if there is one.
    text: str = ""


def judge(text: str, verify_with: str | None = None, **options: Any) -> Verdict:
    """`options` are those of `plan`. An unpatched LLVM 22 must reach SPIR-V, unless warned."""
    request, program = Request(**options), parse(text)
    result = plan(program, request)
    kernels = result.report.kernels
    if result.text is None:
        verdict = _without_plan(next(kernel for kernel in kernels if not kernel.planned))
        unasked = verdict.outcome == "refused" and not request.pins
        if unasked and right_by_itself(text, Judge(request, verify_with)):
            return Verdict("needless", verdict.detail)
        return verdict
    notes = [note.message for kernel in kernels for note in kernel.diagnostics]
    if rejected := next((note for note in notes if "the checker rejects" in note), None):
        return Verdict("undecided", rejected, result.text)
    warned = any("SPIR-V" in note for note in notes)
    spirv = not warned and not request.compiler.long_vectors
    verified = verify_plan(program, result, Judge(request, verify_with, spirv=spirv), False)
    kinds = EXACT if request.compiler.warp_distribution else (*EXACT, *EXCHANGES)
    if fault := next(_faults(verified, kinds), None):
        return Verdict(*fault, result.text)
    if plan(result.text, request, replan=False, pins={}).text != result.text:
        return Verdict("unstable", "planning the plan changed it", result.text)
    return Verdict("right", "beyond SPIR-V" if warned else "", result.text)


def _faults(result: Result, kinds: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for kernel in result.report.kernels:
        found = kernel.verification
        assert found
        if found.verdict != "right":
            yield found.verdict, found.detail
        for kind in kinds if found.messages and found.counts_exact else ():
            said, seen = getattr(kernel.messages, kind), getattr(found.messages, kind)
            if said != seen:
                yield "miscounted", f"{kind}: predicted {said}, emitted {seen}"


def _without_plan(report: KernelReport) -> Verdict:
    errors = "; ".join(fault.message for fault in report.diagnostics if fault.severity == "error")
    if report.conflict:
        rules = [cause.rule for cause in report.conflict]
        return Verdict("refused", next((r for r in rules if r.startswith("llvm")), rules[0]))
    return Verdict("undecided" if report.status == "unknown" else "refused", errors)


def judge_file(text: str, verify_with: str | None = None, **options: Any) -> Iterator[Verdict]:
    """A verdict on each `// -----` section of somebody else's file."""
    for section in sections(text):
        try:
            verdict = judge(section, verify_with, **options)
            if "--subgroups" in verdict.detail:
                count = 32 if "sg_layout" in section else 1
                verdict = judge(section, verify_with, **options, subgroups=count)
        except InputError as error:
            verdict = Verdict("refused", str(error))
        yield verdict

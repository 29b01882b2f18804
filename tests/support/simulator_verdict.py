"""Plan a kernel for LLVM 22, and let the real compiler and the simulator judge the plan."""

import re
from dataclasses import dataclass

from tests.support.lowering import lower
from tests.support.simulator import mismatch
from xeplan.models.errors import InputError
from xeplan.planner import plan
from xeplan.planner.toolchain.verify import NotLowered

EXACT = ("block_load", "block_store", "prefetch", "mma")
# What must never happen. The other outcomes are "planned" and "refused".
FAULTS = ("wrong", "rejected", "miscounted", "unstable", "undecided")


@dataclass(frozen=True)
class Verdict:
    outcome: str
    # The rule behind a refusal, or what went wrong.
    detail: str = ""
    text: str = ""


def judge(text, bare=None, **options) -> Verdict:
    """Results are compared with those of `bare`, if it is given."""
    result = plan(text, llvm="22", **options)
    kernels = result.report.kernels
    if result.text is None:
        return _without_plan(next(kernel for kernel in kernels if not kernel.planned))
    level, notes = kernels[0].level, [note for kernel in kernels for note in kernel.diagnostics]
    warned = any("SPIR-V" in note.message for note in notes)
    lowered = lower(result.text, level, spirv=not (warned or options.get("long_vectors")))
    if lowered.error:
        return Verdict("rejected", lowered.error, result.text)
    if bare and (share := mismatch(bare, result.text, level, kernels[0].subgroups)):
        return Verdict("wrong", f"{share:.1%} of a buffer", result.text)
    for kind in EXACT if lowered.exact else ():
        said, seen = sum(getattr(k.messages, kind) for k in kernels), lowered.messages[kind]
        if said != seen:
            return Verdict("miscounted", f"{kind}: predicted {said}, emitted {seen}", result.text)
    again = plan(result.text, llvm="22", **{**options, "replan": False, "pins": {}})
    if again.text != result.text:
        return Verdict("unstable", "planning the plan changed it", result.text)
    return Verdict("planned", "beyond SPIR-V" * warned, result.text)


def _without_plan(report) -> Verdict:
    errors = "; ".join(fault.message for fault in report.diagnostics if fault.severity == "error")
    if report.status == "unsatisfiable":
        rules = [cause.rule for cause in report.conflict]
        return Verdict("refused", next((r for r in rules if r.startswith("llvm22")), rules[0]))
    return Verdict("refused" if report.status == "error" else "undecided", errors)


def judge_file(text, replan, simulate=False):
    """A verdict on each `// -----` section of somebody else's file."""
    for section in re.split(r"(?m)^// -----$", text):
        options = {"replan": replan, "long_vectors": True}
        try:
            verdict = judge(section, **options)
            if "--subgroups" in verdict.detail:
                verdict = judge(section, **options, subgroups=32 if "sg_layout" in section else 1)
        except InputError as error:
            verdict = Verdict("refused", str(error))
        yield _simulated(section, verdict) if simulate and verdict.outcome == "planned" else verdict


def _simulated(section, verdict) -> Verdict:
    """The reference is the file without layouts, where LLVM 22 parses it and the simulator can."""
    report = plan(verdict.text, llvm="22", long_vectors=True).report.kernels[0]
    bare = section
    try:
        share = mismatch(bare, verdict.text, report.level, report.subgroups)
    except (NotLowered, NotImplementedError, ValueError, IndexError) as reason:
        return Verdict("planned", f"not simulated ({reason})", verdict.text)
    if share:
        return Verdict("wrong", f"{share:.1%} of a buffer", verdict.text)
    return Verdict("planned", "simulated", verdict.text)

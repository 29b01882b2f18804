"""Plan a kernel for LLVM 22, and let the real compiler and the simulator judge the plan."""

from dataclasses import dataclass

from tests.support.lowering import lower
from tests.support.simulator import mismatch
from xeplan.planner import plan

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
    report = result.report.kernels[0]
    if report.status == "unsatisfiable":
        rules = [cause.rule for cause in report.conflict]
        return Verdict("refused", next((r for r in rules if r.startswith("llvm22")), rules[0]))
    if result.text is None:
        return Verdict("undecided", "; ".join(fault.message for fault in report.diagnostics))
    warned = any("SPIR-V" in note.message for note in report.diagnostics)
    lowered = lower(result.text, report.level, spirv=not (warned or options.get("long_vectors")))
    if lowered.error:
        return Verdict("rejected", lowered.error, result.text)
    if bare and (share := mismatch(bare, result.text, report.level, report.subgroups)):
        return Verdict("wrong", f"{share:.1%} of a buffer", result.text)
    for kind in EXACT if lowered.exact else ():
        said, seen = getattr(report.messages, kind), lowered.messages[kind]
        if said != seen:
            return Verdict("miscounted", f"{kind}: predicted {said}, emitted {seen}", result.text)
    again = plan(result.text, llvm="22", **{**options, "replan": False, "pins": {}})
    if again.text != result.text:
        return Verdict("unstable", "planning the plan changed it", result.text)
    return Verdict("planned", "beyond SPIR-V" * warned, result.text)

"""Reports as text for a person: summaries, diagnostics, conflicts and alternatives."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from xeplan.models.chips import GRF_OPTIONS
from xeplan.models.errors import Diagnostic
from xeplan.models.layout import dimensions
from xeplan.models.report import Alternative, Cause, KernelReport, Messages, Verification
from xeplan.planner.explaining.differences import anchor_changes, changes
from xeplan.planner.mlir.tokens import Text

_EXCERPT_WIDTH = 100
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")
_OP_HEAD = re.compile(r'(?:%[^=]*=\s*)?"?[\w.]+"?')
_WITHOUT_COST = {
    "feasible": "layouts are right",
    "unsatisfiable": "no plan",
    "unknown": "no answer",
}
_ASSUMED = " (a trip count was assumed)"


def printable(text: str) -> str:
    """Users' text cannot steer the terminal."""
    return _CONTROL.sub("?", text)


def render(
    kernels: list[KernelReport], source: Text | None, origins: dict[int, str] | None = None
) -> str:
    """`origins` says where lines of `source` came from, if that is a printed module."""
    lines = (line for kernel in kernels for line in _kernel(kernel, source, origins or {}))
    return printable("".join(f"{line}\n" for line in lines))


def _kernel(kernel: KernelReport, source: Text | None, origins: dict[int, str]) -> Iterator[str]:
    yield from (diagnostic.render(kernel.file) for diagnostic in kernel.diagnostics)
    if kernel.conflict:
        yield from _conflict(kernel, source, origins)
    if kernel.level:
        yield from _summary(kernel)
    if kernel.verification:
        yield from _verification(kernel, kernel.verification)
    yield from (reason.render(kernel.file) for reason in kernel.reasons)
    if kernel.alternatives:
        yield from _alternatives(kernel)


def remarks(kernel: KernelReport) -> str:
    """All that the user of a plan must know, for where its summary is not shown."""
    lines = [diagnostic.render(kernel.file) for diagnostic in kernel.diagnostics]
    if kernel.igc_option:
        message = _registers_needed(kernel.igc_option)
        note = Diagnostic(severity="note", line=kernel.line, column=1, message=message)
        lines.append(note.render(kernel.file))
    return printable("".join(f"{line}\n" for line in lines))


def _registers_needed(option: str) -> str:
    grf = next(grf for grf, known in GRF_OPTIONS.items() if known == option)
    return f"counts on {grf} registers: compile with `igc-cmd-options={option}`"


def counted(messages: Messages) -> str:
    return ", ".join(f"{number:,} {kind}" for kind, number in messages if number) or "none"


def _summary(kernel: KernelReport) -> Iterator[str]:
    many = "1 subgroup" if kernel.subgroups == 1 else f"{kernel.subgroups} subgroups"
    where = f"{kernel.level} level, {many}, {kernel.chip}, LLVM {kernel.target}"
    if kernel.cost is None and kernel.verification:
        yield f"{kernel.symbol}: {kernel.verification.verdict.replace('_', ' ')} ({where})"
        return
    if kernel.cost is None:
        verdict = _WITHOUT_COST[kernel.status]
        if kernel.status == "unsatisfiable" and not kernel.conflict:
            verdict = "layouts are wrong"
        yield f"{kernel.symbol}: {verdict} ({where})"
        return
    cost = f"{kernel.status}, cost {kernel.cost:,}"
    if kernel.status == "feasible":
        gap = 1 - (kernel.lower_bound or 0) / max(kernel.cost, 1)
        cost += f", lower bound {kernel.lower_bound:,}, gap {gap:.2%}"
    yield f"{kernel.symbol}: {cost} ({where})"
    assumed = "" if kernel.counts_exact else _ASSUMED
    yield f"  per subgroup: {counted(kernel.messages)}{assumed}"
    kinds = Counter(conversion.kind for conversion in kernel.conversions)
    conversions = ", ".join(f"{number} {kind}" for kind, number in kinds.items()) or "none"
    yield (
        f"  conversions: {conversions}; registers {kernel.register_bytes:,} B; SLM "
        f"{kernel.slm_bytes:,} B"
    )
    if kernel.launch_cost is not None and kernel.workgroups:
        yield f"  launch cost {kernel.launch_cost:,} on a grid of {kernel.workgroups:,}"
    if kernel.igc_option:
        yield f"  {_registers_needed(kernel.igc_option)}"
    for reduction in kernel.reductions:
        if reduction.slm_shape:
            shape = dimensions(tuple(reduction.slm_shape))
            yield (
                f"  line {reduction.line}: `{reduction.value}` is reduced across subgroups "
                f"through {shape} elements of SLM ({reduction.slm_bytes:,} bytes)"
            )
    if kernel.original_cost is not None and kernel.original_messages:
        yield (
            f"  xeplan's best completion of the file's own layouts: cost {kernel.original_cost:,}; "
            f"{counted(kernel.original_messages)} (our model; `plan --verify` prints what the "
            "compiler sends for them)"
        )


def _verification(kernel: KernelReport, found: Verification) -> Iterator[str]:
    if found.verdict == "right":
        yield f"  verified: {found.detail}"
    if found.messages:
        assumed = "" if found.counts_exact else _ASSUMED
        yield f"  the compiler sends: {counted(found.messages)}{assumed}"
    if found.original_messages:
        yield f"  for the input as it stands, it sends: {counted(found.original_messages)}"
    elif found.messages and kernel.cost is not None:
        yield "  it does not lower the input as it stands"


def _conflict(kernel: KernelReport, source: Text | None, origins: dict[int, str]) -> Iterator[str]:
    """The members of a conflict in the order in which data flows, each under its line."""
    width = len(str(max(cause.line for cause in kernel.conflict)))
    margin = " " * (width + 1)

    def order(cause: Cause) -> tuple[bool, int, int, int]:
        family = cause.rule.partition(".")[0]
        rank = {"conversion": 0, "forbid": 1, "pin": 2, "layout": 4}.get(family, 3)
        of_whole_kernel = family in ("budget", "forbid")
        return of_whole_kernel, cause.line, cause.column, rank

    if len(kernel.conflict) > 1:
        yield f"{margin}| these cannot all hold, and without any one of them the rest can:"
    for (line, column), causes in groupby(
        sorted(kernel.conflict, key=order), lambda c: (c.line, c.column)
    ):
        yield f"{margin}|"
        if line in origins:
            yield f"{margin[1:]}--> {origins[line]}"
        if source:
            rest = source.line(line)[column - 1 :].replace("\t", " ")
            shown = rest if len(rest) <= _EXCERPT_WIDTH else rest[: _EXCERPT_WIDTH - 4] + " ..."
            head = _OP_HEAD.match(shown)
            yield f"{line:>{width}} | {shown}"
            yield f"{margin}| {'^' * (head.end() if head else 1)}"
        for cause in causes:
            yield f"{margin}| {cause.message} [{cause.rule}]"
    yield f"{margin}|"
    yield from (f"{margin}= help: {step}" for step in _next_steps(kernel))


def _next_steps(kernel: KernelReport) -> list[str]:
    """Tested fixes; advice, unless one works on the user's own target; then untested fixes."""
    steps = [fix.message for fix in kernel.fixes if fix.tested]
    if all(fix.kind == "target" for fix in kernel.fixes):
        by_rule = {cause.rule: cause.advice for cause in kernel.conflict if cause.advice}
        steps += dict.fromkeys(by_rule.values())
    if not kernel.fixes:
        lead = "no change of pins, subgroups, tile or target was found to work"
        steps[:1] = [f"{lead}; {steps[0] if steps else 'rewrite the ops above'}"]
    return steps + [fix.message for fix in kernel.fixes if not fix.tested]


def _alternatives(kernel: KernelReport) -> Iterator[str]:
    best = kernel.alternatives[0]
    if any((x.subgroups, x.grf) != (kernel.subgroups, kernel.grf) for x in kernel.alternatives):
        yield from _sweep(kernel.alternatives)
        return
    for number, other in enumerate(kernel.alternatives, 1):
        extra = f" (+{other.cost - best.cost:,})" if number > 1 else " (the best)"
        unproven = "" if other.status == "optimal" else ", not proven to be next"
        headline = f"#{number}: cost {other.cost:,}{extra}{unproven}"
        yield "; ".join([headline, *changes(best, other)])
        yield from (f"    {line}" for line in anchor_changes(best, other))


def _sweep(alternatives: list[Alternative]) -> Iterator[str]:
    yield "   # subgroups  grf  launch cost        cost  registers     SLM  grid"
    for number, other in enumerate(alternatives, 1):
        # The grid of the first product, or else of the last anchor.
        products = [a.layouts["layout_cd"] for a in other.anchors if "layout_cd" in a.layouts]
        shown = products[:1] or [a.layouts["layout"] for a in other.anchors[-1:]]
        grid = "".join(re.findall(r"sg_layout = (\[.*?\])", "".join(shown)))
        yield (
            f"{'*' if other.pareto else ' '}{number:>3} {other.subgroups:>9} {other.grf:>4} "
            f"{other.launch_cost or 0:>12,} {other.cost:>11,} "
            f"{other.register_bytes:>10,} {other.slm_bytes:>7,}  {grid}"
        )
    yield "* no other plan beats this one on launch cost, total registers and SLM together"

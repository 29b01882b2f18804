"""Run the probes through a compiler, and make its record of their verdicts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from xeplan.models.chips import CHIPS
from xeplan.models.compilers import CAUTIOUS, FAMILY, Compiler
from xeplan.models.report import Verification
from xeplan.models.request import Request
from xeplan.planner.probing import accesses, arithmetic, conversions, products, vectors
from xeplan.planner.probing.probes import Probe
from xeplan.planner.probing.record import Finding, Probed
from xeplan.planner.probing.sample import Sample
from xeplan.planner.toolchain.errors import NotLowered, ToolError
from xeplan.planner.toolchain.judge import Judge
from xeplan.planner.toolchain.lowering import lower
from xeplan.planner.toolchain.passes import STOCK
from xeplan.planner.toolchain.tool import timed_out

PROBES = (*accesses.PROBES, *conversions.PROBES, *products.PROBES, *vectors.PROBES)
# No kernel here takes a second, and a build that hangs may do so on many.
_SECONDS = 30
_WARP_DISTRIBUTION = "xegpu-subgroup-distribute"


def probe(verify_with: str | os.PathLike[str] | None = None) -> Probed:
    """Measure what the `mlir-opt` at `verify_with`, or else MLIR's Python bindings, lower right.

    Pass the result's `compiler` as `llvm` to plan for that build. Raises InputError if there is no
    compiler, or if it is not of LLVM 24's family.
    """
    return measure(Judge(Request(), verify_with, timeout=_SECONDS))


def measure(judge: Judge, probes: Sequence[Probe] = PROBES) -> Probed:
    _require_family(judge)
    findings = [_finding(judge, one) for one in probes]
    for one in findings:
        if one.fact in FAMILY and one.value not in (None, one.in_record(Compiler())):
            raise ToolError(
                f"`{judge.tool.name}` is too old to probe, as it has LLVM 22's `{one.fact}`; "
                "use `--llvm 22`"
            )
    return Probed(judge.tool.name, (*findings, _long_vectors(judge), *_ops(judge)))


def _require_family(judge: Judge) -> None:
    """The pipeline must be LLVM 24's, and take a plan from the anchors alone."""
    name = judge.tool.name
    try:
        passes = judge.tool.expand(STOCK)
    except ToolError:
        judge.tool.expand("cse")  # raises if it is no working compiler at all
        raise ToolError(
            f"`{name}` has no `{STOCK}`: it was built without XeGPU, or is too old to probe; "
            "for LLVM 22, use `--llvm 22`"
        ) from None
    if _WARP_DISTRIBUTION in passes:
        raise ToolError(
            f"`{name}` is too old to probe, as its pipeline still has `{_WARP_DISTRIBUTION}`; "
            "use `--llvm 22`"
        )
    found = _verify(judge, accesses.plain_copy())
    if found.verdict != "right":
        raise ToolError(f"`{name}` cannot be probed, as even a plain copy {_told(found)}")


def _verify(judge: Judge, sample: Sample) -> Verification:
    try:
        [kernel] = judge.read(sample.text)
    except NotLowered as error:
        return judge.verdict("not_lowered", str(error))
    return judge.verify(judge.launched(kernel, sample.level, sample.subgroups))


def _told(found: Verification) -> str:
    outcome = {"wrong": "is wrong", "not_lowered": "does not lower"}
    return f"{outcome.get(found.verdict, 'could not be simulated')}: {found.detail}"


def _finding(judge: Judge, one: Probe) -> Finding:
    def finding(value: bool | None, why: str) -> Finding:
        return Finding(one.fact, one.pattern, value, why)

    doubt = None
    for sample in one.kernels:
        found = _verify(judge, sample)
        if found.verdict == "not_simulated" or found.detail == timed_out(_SECONDS):
            doubt = found
        elif found.verdict != "right":
            control = _verify(judge, one.control)
            if control.verdict != "right":
                return finding(None, f"its control kernel {_told(control)}")
            return finding(not one.means, f"its kernel {_told(found)}")
    if doubt:
        return finding(None, f"its kernel {_told(doubt)}")
    return finding(one.means, "its kernel lowers, and is right")


def _refusal(judge: Judge, sample: Sample, spirv: bool = False) -> str | None:
    """Why a kernel does not lower. This is for facts whose absence is never silent."""
    try:
        [kernel] = judge.read(sample.text)
        route = (judge.tool, Compiler(), sample.level, CHIPS[sample.chip])
        lower(kernel, *route, spirv=spirv, timeout=_SECONDS)
    except (NotLowered, ToolError) as error:
        return str(error)
    return None


def _long_vectors(judge: Judge) -> Finding:
    """It is the SPIR-V back end that may refuse them, and many builds leave that to another."""
    short, long = accesses.long_rows(16), accesses.long_rows(32)
    spirv = _refusal(judge, short, spirv=True) is None
    if not spirv and (refusal := _refusal(judge, short)):
        return Finding("long_vectors", None, None, f"its control kernel does not lower: {refusal}")
    if refusal := _refusal(judge, long, spirv):
        return Finding("long_vectors", None, False, f"its kernel does not lower: {refusal}")
    return Finding("long_vectors", None, True, "its kernel lowers")


def _ops(judge: Judge) -> Iterator[Finding]:
    if refusal := _refusal(judge, arithmetic.with_ops(())):
        yield Finding("unlowered_ops", None, None, f"its control kernel does not lower: {refusal}")
        return
    doubted = CAUTIOUS.unlowered_ops
    yield from _in_halves(judge, [name for name in arithmetic.OPS if name not in doubted])
    for name in sorted(doubted):
        yield from _in_halves(judge, [name])


def _in_halves(judge: Judge, names: list[str]) -> Iterator[Finding]:
    """Most ops lower, so they share a kernel until one fails."""
    refusal = _refusal(judge, arithmetic.with_ops(names))
    if refusal is None:
        yield from (Finding("unlowered_ops", name, False, "its kernel lowers") for name in names)
    elif len(names) == 1:
        yield Finding("unlowered_ops", names[0], True, f"its kernel does not lower: {refusal}")
    else:
        yield from _in_halves(judge, names[: len(names) // 2])
        yield from _in_halves(judge, names[len(names) // 2 :])

"""Whether the cheapest plan is the best machine code: `python -m benchmarks.machine.choices`.

On kernels that no fit has seen, the plan is compared with xeplan's next best plans, and with the
layouts that LLVM 24 gives the bare kernel. `verify` says whether those are right.
"""

from argparse import ArgumentParser
from collections import Counter
from math import exp, inf, log

from benchmarks.machine.igc import Igc
from benchmarks.machine.kernels import Source, unseen
from benchmarks.measure import table
from xeplan.planner import explore, verify

_TOP = 8


def _is_wrong(source: Source) -> bool:
    """Whether the simulator finds wrong numbers or a race with LLVM's own layouts."""
    [report] = verify(source.text).report.kernels
    return report.verification is not None and report.verification.verdict == "wrong"


def _judge(
    igc: Igc, source: Source, within: float, counts: Counter[str], ratios: list[float]
) -> str:
    result = explore(source.text, top=_TOP, subgroups=source.subgroups, time_limit=15)
    [report] = result.report.kernels
    if not (report.cost and report.level and report.grf and result.text):
        return f"no plan: {report.status}"
    ours = igc.compile(result.text, report.level, report.grf)
    if ours.instructions is None:
        return f"not counted: {ours.error or 'IGC changed its loops'}"
    rivals = [
        igc.compile(text, report.level, report.grf)
        for other, text in zip(report.alternatives, result.alternatives, strict=True)
        if other.cost <= within * report.cost
    ]
    counted = [(one.instructions, one.spill_bytes) for one in (ours, *rivals) if one.instructions]
    fewest = min(instructions for instructions, _ in counted)
    own = igc.compile(source.text, report.level, report.grf).instructions
    behind = bool(own and own < ours.instructions)
    if behind and _is_wrong(source):
        counts["behind layouts of LLVM's own that are wrong"] += 1
        own, behind = None, False
    misses = {
        "over 5% behind the best of its top 8": ours.instructions > 1.05 * fewest,
        "spills where one of those does not": ours.spill_bytes and not all(n for _, n in counted),
        "behind LLVM's own layouts": behind,
    }
    missed = [name for name, holds in misses.items() if holds]
    counts.update(["kernels", *missed])
    if own:
        counts["with layouts of LLVM's own that compile"] += 1
        ratios.append(own / ours.instructions)
    counts["rivals that were compiled"] += len(counted) - 2
    said = f"{ours.instructions}, fewest {fewest} of {len(counted) - 1}, LLVM {own}"
    return "; ".join([said, *missed])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only kernels with one of these in their names")
    parser.add_argument(
        "--within",
        type=float,
        default=inf,
        help="compile rivals of at most this many times the cost; IGC takes minutes over the worst",
    )
    arguments = parser.parse_args()
    igc, counts, ratios = Igc(), Counter[str](), list[float]()
    for source in unseen():
        if any(name in source.name for name in arguments.names or [""]):
            said = _judge(igc, source, arguments.within, counts, ratios)
            print(f"{source.name}: {said}", flush=True)
    table("What|Kernels", [*counts.items()])
    if ratios:
        mean = exp(sum(map(log, ratios)) / len(ratios))
        print(f"LLVM's own layouts take {mean:.2f} times the instructions, in the geometric mean")


if __name__ == "__main__":
    main()

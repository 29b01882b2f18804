"""Long chains, dense graphs and the time limit: `python -m benchmarks.scale`."""

import json
from typing import Any

from benchmarks.generators.graphs import chain, dense
from benchmarks.measure import XEPLAN, Run, run, table

_DENSE_LIMIT = 10
_SPARE = ("--slm-bytes", str(2**30))


def _plan(text: str, *flags: str) -> tuple[Run, dict[str, Any]]:
    done = run(*XEPLAN, "plan", "-", "--json", *flags, text=text)
    return done, json.loads(done.output)["kernels"][0]


def _gap(report: dict[str, Any]) -> float | None:
    return None if report["cost"] is None else 1 - report["lower_bound"] / report["cost"]


def main() -> None:
    rows: list[tuple[object, ...]] = []
    for name, ops, text, limit in (
        ("chain", 1000, chain(1000, 1), 60),
        ("chain", 10000, chain(10000, 1), 120),
        ("chain with turns, SLM to spare", 1000, chain(1000, 1, turns=True), 60),
        ("chain with turns, SLM runs out", 1000, chain(1000, 1, turns=True), 20),
        ("chain with turns, SLM runs out", 1000, chain(1000, 1, turns=True), 5),
        ("chain", 10000, chain(10000, 1), 10),
    ):
        spare = _SPARE if "spare" in name else ()
        done, report = _plan(text, "--time-limit", str(limit), *spare)
        gap = "" if _gap(report) is None else f"{_gap(report):.1%}"
        cpu = (f"{done.cpu:.1f}", f"{1000 * done.cpu / ops:.1f}", f"{done.wall:.1f}")
        rows.append((name, f"{ops:,}", limit, report["status"], gap, *cpu, round(done.megabytes)))
    table("Graph|Ops|Limit s|Status|Gap|CPU s|ms per op|Wall s|MB", rows)

    rows = []
    for ops, slm in ((30, "the chip's"), (100, "to spare"), (100, "the chip's")):
        flags = ("--time-limit", str(_DENSE_LIMIT), *(_SPARE if slm == "to spare" else ()))
        runs = [_plan(dense(ops, seed), *flags) for seed in range(16)]
        statuses = [report["status"] for _, report in runs]
        counts = [statuses.count(s) for s in ("optimal", "unsatisfiable", "feasible", "unknown")]
        worst = max((_gap(report) or 0 for _, report in runs), default=0)
        longest = max(done.wall for done, _ in runs)
        rows.append((ops, slm, *counts, f"{worst:.1%}", f"{longest:.1f}"))
    table("Ops|SLM|Optimal|Unsatisfiable|Feasible|Unknown|Worst gap|Longest wall s", rows)


if __name__ == "__main__":
    main()

"""Long chains, dense graphs and the time limit: `python -m benchmarks.scale [limits|dense]`."""

import json
import sys
from typing import Any

from benchmarks.generators.graphs import chain, dense, fan, in_place
from benchmarks.measure import XEPLAN, Run, run, table

_DENSE_LIMIT = 10


def _plan(text: str, *flags: str) -> tuple[Run, dict[str, Any]]:
    done = run(*XEPLAN, "plan", "-", "--json", *flags, text=text)
    return done, json.loads(done.output)["kernels"][0]


def _gap(report: dict[str, Any]) -> float | None:
    return None if report["cost"] is None else 1 - report["lower_bound"] / report["cost"]


def limits() -> None:
    rows: list[tuple[object, ...]] = []
    for name, text, limit in (
        ("Chain of 1,000 ops", chain(1000, 1), 60),
        ("Chain of 10,000 ops", chain(10000, 1), 60),
        ("Chain of 5,000 ops", chain(5000, 1), 2),
        ("Chain of 5,000 ops", chain(5000, 1), 6),
        ("Chain of 100 ops, 192x192 on 48 subgroups", chain(100, 1, 48, 192), 60),
        ("Chain of 1,000 ops that runs out of SLM", chain(1000, 1, turns=True), 20),
        ("1,600 tiles updated in place", in_place(1600), 2),
        ("1,600 tiles updated in place", in_place(1600), 6),
        ("One value with 1,000 users", fan(1000), 60),
        ("One value with 1,000 users", fan(1000), 2),
    ):
        done, report = _plan(text, "--time-limit", str(limit))
        gap = "" if _gap(report) is None else f"{_gap(report):.1%}"
        rows.append((name, limit, report["status"], gap, f"{done.cpu:.1f}", round(done.megabytes)))
    table("Kernel|Limit s|Status|Gap|CPU s|MB", rows)


def dense_graphs() -> None:
    rows: list[tuple[object, ...]] = []
    for ops in (30, 100):
        runs = [_plan(dense(ops, seed), "--time-limit", str(_DENSE_LIMIT)) for seed in range(16)]
        statuses = [report["status"] for _, report in runs]
        counts = [statuses.count(s) for s in ("optimal", "feasible", "unsatisfiable", "unknown")]
        worst = max((_gap(report) or 0 for _, report in runs), default=0)
        longest = max(done.cpu for done, _ in runs)
        rows.append((ops, *counts, f"{worst:.1%}", f"{longest:.1f}"))
    table("Ops|Optimal|Feasible|Unsatisfiable|Unknown|Worst gap|Longest CPU s", rows)


if __name__ == "__main__":
    parts = {"limits": limits, "dense": dense_graphs}
    for name in sys.argv[1:] or parts:
        parts[name]()

"""For each kernel of a corpus: the cost and messages under its authors' layouts, beside ours.

    python -m benchmarks.corpus [FOLDER]

Each file is planned from scratch in a fresh process, whose CPU time includes imports, and then
again with its own layouts as pins. The output is Markdown.
"""

import argparse
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from xeplan.models.report import KernelReport
from xeplan.planner import plan, read


def assumed(path: Path) -> dict[str, Any]:
    """Upstream names the chip on a test's command line, and only one has these types."""
    return {"chip": "cri"} if "f8E8M0FNU" in path.read_text() else {}


def reports(path: Path, replan: bool) -> list[KernelReport]:
    """Kernels that give no subgroup count are tests of one subgroup's code."""
    options = {"replan": replan, **assumed(path)}
    found = plan(read(path), **options).report.kernels
    uncounted = [any("--subgroups" in d.message for d in k.diagnostics) for k in found]
    if not any(uncounted):
        return found
    alone = plan(read(path), subgroups=1, **options).report.kernels
    return [b if lacks else a for a, b, lacks in zip(found, alone, uncounted, strict=True)]


def measure(path: Path) -> tuple[list[KernelReport], float, list[KernelReport]]:
    return reports(path, replan=True), time.process_time(), reports(path, replan=False)


def cells(report: KernelReport) -> str:
    if not report.planned:
        return "refused | "
    proven = "" if report.status == "optimal" else " (not proven)"
    return f"{report.cost:,}{proven} | {sum(number for _, number in report.messages):,}"


def rows(folder: Path) -> Iterator[tuple[str, KernelReport, KernelReport, float]]:
    paths, spawn = sorted(folder.rglob("*.mlir")), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for path, (ours, seconds, theirs) in zip(paths, pool.map(measure, paths), strict=True):
            for one, other in zip(ours, theirs, strict=True):
                name = path.relative_to(folder).with_suffix("").as_posix()
                yield name + f" @{one.name}" * (len(ours) > 1), one, other, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("../shared/corpus"))
    folder = parser.parse_args().folder
    if not any(folder.rglob("*.mlir")):
        parser.error(f"no .mlir files under {folder}")
    print("| Kernel | Level | Authors' cost | Messages | Our cost | Messages | CPU s |")
    print("|---|---|--:|--:|--:|--:|--:|")
    refusals = []
    for name, ours, theirs, seconds in rows(folder):
        level = f"{ours.level}, {ours.subgroups}" if ours.level else ""
        print(f"| {name} | {level} | {cells(theirs)} | {cells(ours)} | {seconds:.1f} |", flush=True)
        if failed := next((report for report in (ours, theirs) if not report.planned), None):
            error = next(d for d in failed.diagnostics if d.severity == "error")
            refusals.append(f"- {name}, line {error.line}: {error.message}")
    print("", *refusals, sep="\n")


if __name__ == "__main__":
    main()

"""Planning beside lowering, in CPU time: `python -m benchmarks.speed`.

The kernels are the workgroup kernels of tests/kernels/reference that LLVM 24 lowers bare. Lowering
is a parse and the stock pipeline up to the LLVM dialect, through the bindings and in one thread.
No call keeps a table or a plan for the next, so each kernel is new to the warm process.
"""

import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.measure import ROOT, median_of, table

_REPEATS = 5
_NOT_LOWERED_BARE = ("gemm_i8",)
KERNELS = [
    path
    for path in sorted((ROOT / "tests/kernels/reference").glob("*.mlir"))
    if not (path.name.startswith("sg_") or ".ref" in path.name or path.stem in _NOT_LOWERED_BARE)
]


def plan(path: Path) -> None:
    from xeplan import planner

    assert planner.plan(path).report.kernels[0].status == "optimal"


def lower(path: Path) -> None:
    from torch_mlir import ir, passmanager

    with ir.Context() as context:
        context.enable_multithreading(False)
        stock = "gpu-lower-to-xevm-pipeline{xegpu-op-level=workgroup zebin-chip=bmg}"
        passes = str(passmanager.PassManager.parse(f"builtin.module({stock})"))
        passes = passes[: passes.index(",gpu-module-to-binary")] + ")"
        passes = re.sub(r"xevm-attach-target\{[^}]*\},|func\.func\(gpu-async-region\),", "", passes)
        module = ir.Module.parse(path.read_text())
        passmanager.PassManager.parse(passes).run(module.operation)


def _seconds(step: Callable[[Path], None], path: Path) -> float:
    start = time.process_time()
    step(path)
    return time.process_time() - start


def main() -> None:
    steps = {"plan": plan, "lower": lower}
    if sys.argv[1:]:
        for path in KERNELS:
            steps[sys.argv[1]](path)
        return
    rows, ratios = [], []
    for path in KERNELS:
        pairs = [[_seconds(step, path) for step in steps.values()] for _ in range(_REPEATS)]
        planning, lowering = map(median, zip(*pairs, strict=True))
        ratios.append(planning / lowering)
        milliseconds = (round(1000 * planning), round(1000 * lowering))
        rows.append((path.stem, *milliseconds, f"{ratios[-1]:.1f}"))
    table("Kernel|Planning ms|Lowering ms|Ratio", rows)
    fresh = [median_of(3, sys.executable, "-m", "benchmarks.speed", step) for step in steps]
    assert not any(done.status for done in fresh)
    table(
        "Planning over lowering|Ratio",
        [
            ("The median kernel, in a warm process", f"{median(ratios):.2f}"),
            ("The worst kernel", f"{max(ratios):.2f}"),
            (f"All {len(KERNELS)} in a fresh process", f"{fresh[0].cpu / fresh[1].cpu:.2f}"),
        ],
    )


if __name__ == "__main__":
    main()

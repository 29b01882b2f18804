"""Planning beside lowering, in CPU time: `python -m benchmarks.speed`.

The kernels are the workgroup kernels of tests/kernels/reference that LLVM 24 lowers bare. Lowering
is a parse and the stock pipeline up to the LLVM dialect, through the bindings and in one thread.
A warm process has planned and lowered other kernels, and then sees each of these once.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.measure import ROOT, median_of, run, table

_REPEATS = 5
_NOT_LOWERED_BARE = ("gemm_i8",)
KERNELS = [
    path
    for path in sorted((ROOT / "tests/kernels/reference").glob("*.mlir"))
    if not (path.name.startswith("sg_") or ".ref" in path.name or path.stem in _NOT_LOWERED_BARE)
]
_OTHERS = [
    ROOT / f"tests/kernels/llm/{name}.mlir"
    for name in ("swiglu_gemm", "cross_entropy", "embedding", "moe_grouped_gemm")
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


def _in_warm_process() -> None:
    for path in _OTHERS:
        plan(path)
    lower(_OTHERS[0])
    print(json.dumps([[_seconds(step, path) for step in (plan, lower)] for path in KERNELS]))


def _in_fresh_process(step: Callable[[Path], None]) -> None:
    for path in KERNELS:
        step(path)


def main() -> None:
    command = (sys.executable, "-m", "benchmarks.speed")
    runs = [json.loads(run(*command, "warm").output) for _ in range(_REPEATS)]
    rows, ratios = [], []
    for path, *pairs in zip(KERNELS, *runs, strict=True):
        planning, lowering = map(median, zip(*pairs, strict=True))
        ratios.append(planning / lowering)
        milliseconds = (round(1000 * planning), round(1000 * lowering))
        rows.append((path.stem, *milliseconds, f"{ratios[-1]:.2f}"))
    table("Kernel|Planning ms|Lowering ms|Ratio", rows)
    fresh = [median_of(3, *command, step) for step in ("plan", "lower")]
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
    match sys.argv[1:]:
        case ["warm"]:
            _in_warm_process()
        case [step]:
            _in_fresh_process({"plan": plan, "lower": lower}[step])
        case _:
            main()

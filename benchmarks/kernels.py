"""Time per kernel, and planning beside lowering: `python -m benchmarks.kernels [SHARED]`.

SHARED holds `kernels/` with NAME.mlir and NAME.ref.mlir, and `tools/lower22.py`.
"""

import json
import sys
from pathlib import Path

from benchmarks.measure import ROOT, XEPLAN, median_of, table

_PLAN_ALL = """
import sys
from pathlib import Path
from xeplan.planner import plan
for name in sys.argv[2:]:
    assert plan(Path(name), llvm=sys.argv[1], long_vectors=True).text
"""
_LOWER_ALL = """
import sys
from pathlib import Path
sys.path.insert(0, sys.argv[1])
import lower22
for path in map(Path, sys.argv[2:]):
    level = "subgroup" if path.name.startswith("sg_") else "workgroup"
    assert lower22.lower(path.read_text(), level, bare=False).lowered
"""


def main() -> None:
    shared = Path(sys.argv[1] if sys.argv[1:] else ROOT.parent / "shared").resolve()
    references = sorted((shared / "kernels").glob("*.ref.mlir"))
    kernels = [path.with_name(path.name.replace(".ref", "")) for path in references]
    rows: list[tuple[object, ...]] = []
    for path in kernels:
        row: list[object] = [path.stem]
        for flags in ((), ("--llvm", "22", "--long-vectors")):
            done = median_of(3, *XEPLAN, "plan", path, "--json", *flags)
            (report,) = json.loads(done.output)["kernels"]
            assert report["status"] == "optimal", path
            row += [report["messages"]["block_load"], f"{done.cpu:.2f}", round(done.megabytes)]
        rows.append(tuple(row))
    table("Kernel|Loads, main|CPU s|MB|Loads, 22|CPU s|MB", rows)

    jobs: dict[str, tuple[str | Path, ...]] = {
        "plan for main": (sys.executable, "-c", _PLAN_ALL, "main", *kernels),
        "plan for LLVM 22": (sys.executable, "-c", _PLAN_ALL, "22", *kernels),
        "lower the references": (sys.executable, "-c", _LOWER_ALL, shared / "tools", *references),
        "`xeplan --help`": (*XEPLAN, "--help"),
    }
    runs = {name: median_of(3, *command) for name, command in jobs.items()}
    assert not any(done.status for done in runs.values())
    table("In one process|CPU s", [(name, f"{done.cpu:.2f}") for name, done in runs.items()])

    attention = shared / "kernels" / "attention.mlir"
    apart = (
        "--pin",
        "%s=sg_layout=[8,1],sg_data=[16,64]",
        "--pin",
        "%acc_next=sg_layout=[4,2],sg_data=[32,32]",
    )
    questions = {
        "a pin outside the block table, with fixes": ("explain", "--pin", "%v=inst_data=[64,16]"),
        "two pins and `--forbid slm`, with fixes": ("explain", *apart, "--forbid", "slm"),
        "the same two pins on LLVM 22, with fixes": ("explain", *apart, "--llvm", "22"),
        "top 10": ("explore", "--top", "10"),
    }
    rows = []
    for name, (command, *rest) in questions.items():
        done = median_of(3, *XEPLAN, command, attention, "--json", *rest)
        (report,) = json.loads(done.output)["kernels"]
        rows.append((name, len(report["fixes"] or report["alternatives"]), f"{done.cpu:.2f}"))
    table("On attention|Fixes or plans|CPU s", rows)


if __name__ == "__main__":
    main()

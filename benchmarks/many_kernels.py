"""How `explore` grows with the kernels of a file: `python -m benchmarks.many_kernels`."""

import json
import sys
from itertools import cycle, islice, product

from benchmarks.measure import ROOT, XEPLAN, run, table

_FEW, _MANY, _MOST_GROWTH = 6, 60, 10


def gemms(count: int, alike: bool) -> str:
    """The example GEMM so many times. Unless they are `alike`, no two have the same sizes."""
    text = (ROOT / "examples/gemm.mlir").read_text()
    # The tile varies fastest, so that a short file has the same mix as a long one.
    sizes = product(range(1024, 11264, 1024), (32, 64), (64, 128, 256))
    modules = []
    for number, (size, step, tile) in enumerate(islice(cycle(sizes), count)):
        module = text.replace("@gemm", f"@gemm{number}")
        if not alike:
            module = module.replace("x32xf16", f"x{step}xf16").replace("<32x", f"<{step}x")
            module = module.replace("constant 32 ", f"constant {step} ")
            module = module.replace("256", str(tile)).replace("1024", str(size))
        modules.append(module)
    return "".join(modules)


def _cpu(count: int, alike: bool) -> float:
    done = run(*XEPLAN, "explore", "-", "--top", "3", "--json", text=gemms(count, alike))
    found = [len(kernel["alternatives"]) for kernel in json.loads(done.output)["kernels"]]
    if found != [3] * count:
        sys.exit(f"not every kernel has three plans: {found}")
    return done.cpu


def main() -> int:
    rows: list[tuple[object, ...]] = []
    worst = 0.0
    for name, alike in (("alike", True), ("all different", False)):
        few, many = _cpu(_FEW, alike), _cpu(_MANY, alike)
        rows.append((name, f"{few:.1f}", f"{many:.1f}", f"{many / few:.1f}"))
        worst = max(worst, many / few)
    table(f"GEMMs|CPU s for {_FEW}|CPU s for {_MANY}|Ratio", rows)
    return int(worst > _MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())

"""Fit the weights to IGC's instruction counts: `python -m benchmarks.machine.weights`.

Each of the best plans of each kernel is priced with one weight at a time, which gives how much
of that work it does. Least squares, on relative errors, then gives what each takes.
"""

import numpy as np

from benchmarks.machine.igc import Igc
from benchmarks.machine.kernels import fitted
from benchmarks.measure import table
from xeplan.planner import Weights, explore, plan

# The weights that no count of `messages` gives.
_PRICED = ("arithmetic", "cache_line", "slm_line")


def _work(text: str, subgroups: int | None) -> dict[str, int]:
    """A planned text has one plan. Doubling a weight adds its work, times the weight."""
    [report] = plan(text, subgroups=subgroups).report.kernels
    work, defaults = report.messages.model_dump(), Weights()
    for name in _PRICED:
        weight = getattr(defaults, name)
        doubled = defaults.model_copy(update={name: 2 * weight})
        [dearer] = plan(text, subgroups=subgroups, weights=doubled).report.kernels
        work[name] = ((dearer.cost or 0) - (report.cost or 0)) // weight
    return work


def main() -> None:
    igc, works, counts = Igc(), [], []
    for source in fitted():
        result = explore(source.text, top=6, subgroups=source.subgroups, time_limit=20)
        [report] = result.report.kernels
        for other, text in zip(report.alternatives, result.alternatives, strict=True):
            if other.cost > 2 * (report.cost or 0):
                break
            compiled = igc.compile(text, report.level or "workgroup", other.grf)
            if compiled.instructions and not compiled.spill_bytes:
                works.append(_work(text, source.subgroups) | {"prologue": 1})
                counts.append(compiled.instructions)
    relative = np.array([list(work.values()) for work in works]) / np.array(counts)[:, None]
    fit = np.linalg.lstsq(relative, np.ones(len(counts)))[0]
    defaults = Weights().model_dump()
    rows = [
        (name, f"{x:.1f}", defaults.get(name, "")) for name, x in zip(works[0], fit, strict=True)
    ]
    table("Work|Instructions|Weight", [*rows])
    error = np.median(np.abs(relative @ fit - 1))
    print(f"{len(counts)} plans; the fit's median error is {error:.0%}")


if __name__ == "__main__":
    main()

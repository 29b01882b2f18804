"""Whether the warning of spills agrees with IGC: `python -m benchmarks.machine.spills`.

Kernels are planned for ever fewer subgroups, in both register modes, and compiled where their live
values come near the size of the register file. The model was tuned on generated kernels of earlier
seeds, and on the GEMMs in `tuned_on.txt`. The rule for exchanges in a loop comes from its misses on
the attention kernels among the files.

IGC's own counts of live registers show how well any such count can do. Each gets the threshold that
suits these very compiles best.
"""

import random
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice, product
from math import inf
from pathlib import Path

from benchmarks.machine.igc import Igc
from benchmarks.machine.kernels import Source, generated, language_models, reference
from benchmarks.measure import table
from benchmarks.tuned_gemms import Variant, gemm
from xeplan.planner import KernelReport, Request, plan

_REGISTER_BYTES = 64
# Plans outside these shares of the file are too easy, or take IGC too long.
_LEAST, _MOST = 0.55, 1.6
_GEMMS, _SHUFFLE = 40, 2000
_MOST_SUBGROUPS = 64
_FIRST_SEED = 5000


@dataclass(frozen=True)
class Case:
    group: str
    source: Source
    request: Request
    report: KernelReport
    text: str

    @property
    def share(self) -> float:
        return _share(self.report)


def _share(report: KernelReport) -> float:
    return report.register_bytes / (_REGISTER_BYTES * (report.grf or 0))


def _gemms() -> Iterator[Case]:
    """Each subgroup's part is pinned, as the planner would avoid most of these."""
    tuned_on = Path(__file__).with_name("tuned_on.txt").read_text().splitlines()
    heights = (8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 96, 112, 128)
    shapes = list(product(heights, range(16, 144, 16), (16, 32, 64), (128, 256)))
    random.Random(_SHUFFLE).shuffle(shapes)
    for rows, columns, step, grf in shapes:
        held = 4 * rows * columns + 2 * step * (rows + columns)
        name = f"gemm-{rows}x{columns}x{step}"
        if _LEAST <= held / (_REGISTER_BYTES * grf) <= _MOST and f"{name} {grf}" not in tuned_on:
            text = gemm(1024, 1024, 512, Variant(2 * rows, 2 * columns, step, 4))
            request = Request(grf=grf, pins={"%next": f"sg_data = [{rows}, {columns}]"})
            result = plan(text, request)
            [report] = result.report.kernels
            yield Case("GEMM", Source(name, text), request, report, result.mlir())


def _near_the_limit(group: str, source: Source) -> Iterator[Case]:
    subgroups = source.subgroups or _MOST_SUBGROUPS
    # What all subgroups held together, in the last plan. Fewer subgroups hold no more than that.
    together = inf
    while subgroups:
        for grf in (128, 256):
            if together < _LEAST * _REGISTER_BYTES * grf * subgroups:
                continue
            request = Request(subgroups=subgroups, grf=grf, time_limit=5)
            result = plan(source.text, request)
            [report] = result.report.kernels
            if result.text is None:
                continue
            if _LEAST <= _share(report) <= _MOST:
                yield Case(group, source, request, report, result.text)
            if grf == 256 and _share(report) > _MOST / 2:
                return
            together = report.register_bytes * subgroups
        subgroups //= 2


def cases() -> Iterator[Case]:
    for source in (*language_models(), *reference()):
        yield from _near_the_limit(source.name.partition("/")[0], source)
    yield from islice(_gemms(), _GEMMS)
    for seed in count(_FIRST_SEED):
        for source in generated(seed):
            yield from _near_the_limit("generated", source)


def _most_right(verdicts: list[tuple[float, bool]]) -> int:
    """Of shares of the file, each with whether it spills: how many the best threshold parts."""
    limits = [share for share, _ in verdicts]
    return max(sum((share > x) == spills for share, spills in verdicts) for x in limits)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--compiles", type=int, default=200)
    wanted, igc = parser.parse_args().compiles, Igc()
    counts, seen = Counter[tuple[bool, bool, bool]](), set[Path | None]()
    groups, kernels = Counter[tuple[str, bool]](), set[str]()
    own: dict[str, list[tuple[float, bool]]] = {"scheduler": [], "register allocator": []}
    for case in cases():
        report, name = case.report, f"{case.source.name} on {case.report.subgroups}"
        compiled = igc.compile(case.text, report.level or "workgroup", report.grf or 0)
        if compiled.error:
            print(f"{name} is not compiled: {compiled.error}")
        if compiled.error or compiled.assembly in seen:
            continue
        seen.add(compiled.assembly)
        warned = any("expect spills" in found.message for found in report.diagnostics)
        counts[abs(case.share - 1) <= 0.25, warned, compiled.spill_bytes > 0] += 1
        groups[case.group, warned == (compiled.spill_bytes > 0)] += 1
        kernels.add(case.source.name)
        for verdicts, live in zip(own.values(), compiled.estimates, strict=True):
            verdicts.append((live / (report.grf or 0), compiled.spill_bytes > 0))
        if warned != (compiled.spill_bytes > 0):
            print(f"{name}: {case.share:.0%} of {report.grf}, and spills {compiled.spill_bytes} B")
        if counts.total() == wanted:
            break
    rows = [
        (near, warned, counts[near, warned, True], counts[near, warned, False])
        for near, warned in product((True, False), repeat=2)
    ]
    table("Within a quarter of the file|Warned|Spills|Does not", [*rows])
    names = dict.fromkeys(name for name, _ in groups)
    table("Kernels|Right|Wrong", [(x, groups[x, True], groups[x, False]) for x in names])
    table("IGC's own count, in its|Right", [(x, _most_right(own[x])) for x in own])
    print(f"{counts.total()} compiles of {len(kernels)} kernels")


if __name__ == "__main__":
    main()

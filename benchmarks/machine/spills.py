"""Whether the warning of spills agrees with IGC: `python -m benchmarks.machine.spills`.

Generated kernels are planned for fewer subgroups, or for 128 registers, until their live values
come near the size of the register file. The model was tuned on seeds below 100.
"""

import random
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from benchmarks.machine.igc import Igc
from benchmarks.machine.kernels import FRESH, Source, generated
from benchmarks.measure import table
from benchmarks.tuned_gemms import Variant, gemm
from xeplan.planner import KernelReport, Request, plan

_REGISTER_BYTES = 64
# Plans outside these shares of the file are too easy, or take IGC too long.
_LEAST, _MOST = 0.6, 1.8


@dataclass(frozen=True)
class Case:
    source: Source
    request: Request
    report: KernelReport
    text: str

    @property
    def share(self) -> float:
        return _share(self.report)


def _share(report: KernelReport) -> float:
    return report.register_bytes / (_REGISTER_BYTES * (report.grf or 0))


def _gemms(seed: int) -> Iterator[Source]:
    rng = random.Random(seed)
    for _ in range(4):
        rows, columns = (32 * rng.randint(1, 8) for _ in range(2))
        variant = Variant(rows, columns, rng.choice((16, 32, 64)), rng.choice((4, 8, 16)))
        name = "gemm-" + "-".join(map(str, variant))
        yield Source(name, gemm(4 * rows, 4 * columns, 512, variant), variant.subgroups)


def _near_the_limit(source: Source) -> Iterator[Case]:
    subgroups = source.subgroups or 0
    while subgroups:
        for grf in (128, 256):
            request = Request(subgroups=subgroups, grf=grf, time_limit=5)
            result = plan(source.text, request)
            [report] = result.report.kernels
            if result.text is None:
                return
            if _LEAST <= _share(report) <= _MOST:
                yield Case(source, request, report, result.text)
            if _share(report) < 2 * _LEAST:
                break
        # Half as many subgroups hold at most twice as much.
        if (grf == 256 and _share(report) > _MOST / 2) or _share(report) * subgroups < _LEAST:
            return
        subgroups //= 2
        while subgroups > 1 and _share(report) * report.subgroups / subgroups < _LEAST:
            subgroups //= 2


def cases(first_seed: int) -> Iterator[Case]:
    for seed in count(first_seed):
        for source in (*generated(seed), *_gemms(seed)):
            yield from _near_the_limit(source)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--compiles", type=int, default=200)
    wanted, igc = parser.parse_args().compiles, Igc()
    counts, near = Counter[tuple[bool, bool]](), 0
    for case in cases(FRESH):
        report, name = case.report, f"{case.source.name} on {case.report.subgroups}"
        compiled = igc.compile(case.text, report.level or "workgroup", report.grf or 0)
        if compiled.error:
            print(f"{name} is not compiled: {compiled.error}")
            continue
        warned = any("expect spills" in found.message for found in report.diagnostics)
        counts[warned, compiled.spill_bytes > 0] += 1
        near += abs(case.share - 1) <= 0.25
        if warned != (compiled.spill_bytes > 0):
            print(f"{name}: {case.share:.0%} of {report.grf}, and spills {compiled.spill_bytes} B")
        if counts.total() == wanted:
            break
    rows = [(warned, counts[warned, True], counts[warned, False]) for warned in (True, False)]
    table("Warned|Spills|Does not", [*rows])
    print(f"{near} of {wanted} are within a quarter of the file's size")


if __name__ == "__main__":
    main()

"""Plan many kernels for LLVM 22, and let `mlir-opt-22` and the lane simulator judge every plan.

    python -m benchmarks.campaign [--seeds 0 8] [--family NAME]... [--pins] [--keep DIR]
    python -m benchmarks.campaign --corpus FILE... [--keep-layouts] [--simulate]

Each plan is lowered, simulated, compared with its predicted counts, and planned again. Half are
made without `long_vectors`, and must reach SPIR-V unless they warn. Exits 1 on any fault.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.generators.llvm22 import CORNERS, FAMILIES, generate
from benchmarks.generators.llvm22.pins import KINDS, pins_for
from tests.support.simulator_verdict import FAULTS, Verdict, judge, judge_file

OUTCOMES = ("planned", "refused", *FAULTS)
NAMES = [*FAMILIES, *CORNERS]
# The row of the table, the kernel's name, and its verdict.
Run = tuple[str, str, Verdict]


def generated(seeds: range, families: list[str], pinned: bool) -> Iterator[Run]:
    for seed in seeds:
        for family in families:
            kernel, turn = generate(family, seed), seed + NAMES.index(family)
            long_vectors = turn % 2 == 1
            kind = KINDS[turn // 2 % len(KINDS)] if pinned else ""
            pins = pins_for(kernel, kind, long_vectors=long_vectors) if pinned else {}
            options = {"level": kernel.level, "long_vectors": long_vectors, "pins": pins}
            yield (
                family,
                kernel.name + f"-{kind}" * pinned,
                judge(kernel.text, kernel.text, **options),
            )


def corpus(files: list[Path], replan: bool, simulate: bool) -> Iterator[Run]:
    for file in files:
        for number, verdict in enumerate(judge_file(file.read_text(), replan, simulate), start=1):
            yield f"{file.parent.name}/{file.stem}", f"{file.stem}-{number}", verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 8), metavar=("FIRST", "END"))
    parser.add_argument("--family", action="append", choices=NAMES)
    parser.add_argument("--pins", action="store_true", help="add seeded pins to each kernel")
    parser.add_argument("--corpus", type=Path, nargs="+", help="judge these files instead")
    parser.add_argument("--keep-layouts", action="store_true", help="take theirs as pins")
    parser.add_argument("--simulate", action="store_true", help="simulate those files too")
    parser.add_argument("--keep", type=Path, help="a folder for the plans that fail")
    args = parser.parse_args()
    if args.corpus:
        runs = corpus(args.corpus, not args.keep_layouts, args.simulate)
    else:
        runs = generated(range(*args.seeds), args.family or NAMES, args.pins)
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    details: dict[str, Counter[str]] = defaultdict(Counter)
    for row, name, verdict in runs:
        outcomes[row][verdict.outcome] += 1
        if verdict.outcome in FAULTS:
            print(f"{name}: {verdict.outcome}: {verdict.detail}", file=sys.stderr, flush=True)
            if args.keep:
                args.keep.mkdir(parents=True, exist_ok=True)
                (args.keep / f"{name}.mlir").write_text(verdict.text)
        elif verdict.detail:
            details[row][verdict.detail] += 1
    total = sum(outcomes.values(), Counter[str]())
    print(f"| Kernels | {' | '.join(OUTCOMES)} | Remarks |\n|{'---|' * (len(OUTCOMES) + 2)}")
    for row, counts in (*outcomes.items(), ("all", total)):
        remarks = ", ".join(f"{count} {detail}" for detail, count in details[row].items())
        print(f"| {row} | {' | '.join(str(counts[key]) for key in OUTCOMES)} | {remarks} |")
    return any(total[fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main())

"""Plan many kernels, and let a real compiler and the simulator judge every plan and refusal.

    python -m benchmarks.campaign [--llvm 24] [--seeds 0 2] [--family NAME]... [--jobs N]
    python -m benchmarks.campaign [--llvm 22] --pins
    python -m benchmarks.campaign --rewrites
    python -m benchmarks.campaign --corpus FILE... [--keep-layouts]

Each plan is lowered, simulated against the input, compared with its predicted counts, and planned
again. A refusal is a fault if the compiler gets the bare kernel right by itself. For LLVM 22, half
of the plans are made without `long_vectors`. Prints a line for each fault, then totals, and exits
1 on any fault. `--keep DIR` saves the kernels at fault, and their plans.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import generators
from benchmarks.corpus import assumed
from benchmarks.generators import llvm22, ragged
from benchmarks.generators.llvm22.pins import KINDS, pins_for
from benchmarks.generators.pins import pins_on
from benchmarks.judging import FAULTS, Verdict, judge_file

OUTCOMES = ("right", "refused", *FAULTS)
FAMILIES = {"24": list(generators.FAMILIES), "22": [*llvm22.FAMILIES, *llvm22.CORNERS]}


@dataclass(frozen=True)
class Case:
    row: str
    name: str
    text: str
    options: dict[str, Any]


def generated(llvm: str, family: str, seed: int, pinned: bool = False) -> Case:
    if family in ragged.FAMILIES:
        kernel = ragged.generate(family, seed)
        return Case(family, kernel.name, kernel.text, {"llvm": llvm})
    if llvm == "24":
        kernel = generators.generate(family, seed)
        pins = pins_on(kernel.text, kernel.name) if pinned else {}
        return Case(family, kernel.name, kernel.text, {"llvm": llvm, "pins": pins})
    kernel, turn = llvm22.generate(family, seed), seed + FAMILIES[llvm].index(family)
    long_vectors = turn % 2 == 1
    options = {"llvm": llvm, "level": kernel.level, "long_vectors": long_vectors}
    if not pinned:
        return Case(family, kernel.name, kernel.text, options)
    kind = KINDS[turn // 2 % len(KINDS)]
    pins = pins_for(kernel, kind, long_vectors=long_vectors)
    return Case(family, f"{kernel.name}-{kind}", kernel.text, options | {"pins": pins})


def families(args: argparse.Namespace) -> list[str]:
    return list(ragged.FAMILIES) if args.rewrites else FAMILIES[args.llvm]


def cases(args: argparse.Namespace) -> Iterator[Case]:
    for file in args.corpus:
        options = {"llvm": args.llvm, "replan": not args.keep_layouts, "long_vectors": True}
        options |= assumed(file)
        yield Case(f"{file.parent.name}/{file.stem}", file.stem, file.read_text("utf-8"), options)
    for seed in range(*args.seeds) if not args.corpus else ():
        for family in args.family or families(args):
            yield generated(args.llvm, family, seed, args.pins)


def verdicts(case: Case) -> list[Verdict]:
    try:
        return list(judge_file(case.text, **case.options))
    except Exception as error:  # one kernel must not end the campaign
        return [Verdict("undecided", repr(error))]


def arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--llvm", choices=FAMILIES, default="24")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 2), metavar=("FIRST", "END"))
    parser.add_argument("--family", action="append", default=[])
    parser.add_argument("--pins", action="store_true", help="add seeded pins")
    parser.add_argument("--rewrites", action="store_true", help="kernels that need rewriting")
    parser.add_argument("--corpus", type=Path, nargs="+", default=[], help="judge these instead")
    parser.add_argument("--keep-layouts", action="store_true", help="take theirs as pins")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a folder for what fails")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="kernels at a time")
    args = parser.parse_args(argv)
    if unknown := set(args.family) - set(families(args)):
        parser.error(f"no family {min(unknown)}; there are {', '.join(families(args))}")
    return args


def keep(folder: Path, case: Case, verdict: Verdict) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{case.name}.mlir").write_text(case.text, "utf-8")
    if verdict.text:
        (folder / f"{case.name}.plan.mlir").write_text(verdict.text, "utf-8")


def main(argv: list[str] | None = None) -> int:
    args = arguments(argv)
    todo = list(cases(args))
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    details: dict[str, Counter[str]] = defaultdict(Counter)
    with ProcessPoolExecutor(args.jobs) as pool:
        results = pool.map(verdicts, todo) if args.jobs > 1 else map(verdicts, todo)
        for case, found in zip(todo, results, strict=True):
            for verdict in found:
                outcomes[case.row][verdict.outcome] += 1
                if verdict.outcome in FAULTS:
                    print(f"{case.name}: {verdict.outcome}: {verdict.detail}", flush=True)
                    if pins := case.options.get("pins"):
                        print(f"  with the pins {pins}")
                    if args.keep:
                        keep(args.keep, case, verdict)
                elif verdict.detail:
                    details[case.row][verdict.detail] += 1
    total = sum(outcomes.values(), Counter[str]())
    print(f"| Kernels | {' | '.join(OUTCOMES)} | Remarks |\n|{'---|' * (len(OUTCOMES) + 2)}")
    for row, counts in (*outcomes.items(), ("all", total)):
        remarks = ", ".join(f"{count} {detail}" for detail, count in details[row].items())
        print(f"| {row} | {' | '.join(str(counts[key]) for key in OUTCOMES)} | {remarks} |")
    return int(any(total[fault] for fault in FAULTS))


if __name__ == "__main__":
    sys.exit(main())

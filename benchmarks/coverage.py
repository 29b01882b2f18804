"""The share of seeded lane-layout pairs that LLVM, the donor scheme and xeplan each cover.

    python -m benchmarks.coverage [--pairs 500] [--seed 1]

`benchmarks/lane_pairs.py` describes how the pairs are drawn.
"""

import argparse
from collections import Counter

from benchmarks import lockstep
from benchmarks.lane_pairs import owned, pairs
from xeplan.models.layout import LANES, AnyLayout
from xeplan.models.types import Type
from xeplan.planner.converting.transfer import convert

ROWS = {
    "24": "LLVM 24, as one op or a chain",
    "main": "LLVM main, as one op",
    "chain": "LLVM main, as one op or a chain",
    "donor": "The donor scheme",
    "schedule": "xeplan's schedule",
}


def delivers(tile: Type, source: AnyLayout, target: AnyLayout, code: str) -> bool:
    """Run the code in lockstep on each element's number, as many bits at a time as fit."""
    held, wanted = ([owned(x, tile.shape, lane) for lane in range(LANES)] for x in (source, target))
    numbers = {element: n for n, element in enumerate(sorted(set().union(*held)))}
    for shift in range(0, len(numbers).bit_length(), tile.bits):
        given, expected = (
            [tuple((numbers[e] >> shift) % 2**tile.bits for e in lane) for lane in side]
            for side in (held, wanted)
        )
        if lockstep.run(code, given) != expected:
            return False
    return True


def measure(seed: int, count: int) -> dict[str, Counter[str]]:
    """For each kind of pair, how many there are and how many each row covers."""
    counts = {"lane": Counter[str](), "regroup": Counter[str]()}
    for tile, source, target in pairs(seed, count):
        found = convert(tile, source, target, emit=True)
        assert found.donor and found.mlir
        tested, main = found.targets["24"], found.targets["main"]
        covered = {
            "all": True,
            "24": tested.lowers != "no",
            "main": main.lowers == "one op",
            "chain": main.lowers != "no",
            "donor": not found.donor.declined,
            "schedule": delivers(tile, source, target, found.mlir),
        }
        counts[found.kind].update(name for name, holds in covered.items() if holds)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    moving, free = measure(args.seed, args.pairs).values()
    print(f"| | {moving['all']:,} pairs that need code | {free['all']:,} pairs that need none |")
    print("|---|---:|---:|")
    for name, label in ROWS.items():
        shares = (f"{c[name]:,} ({c[name] / max(c['all'], 1):.1%})" for c in (moving, free))
        print(f"| {label} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()

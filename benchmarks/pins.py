"""Look for a pin that beats an optimum, which would show candidates that the search lacks.

    python -m benchmarks.pins [--pins 2000] [--seed 0] [--llvm 24] [--no-rewrite] FILE...

Each pin is a value's planned layout with another grid, round-robin blocks, or another grid of
lanes. Prints those that give a lower cost, and exits 1 if there is one.
"""

import argparse
import random
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from xeplan.models.layout import LANES, Shape
from xeplan.models.numbers import divisors
from xeplan.models.tiling import Tiling
from xeplan.planner import Request, read
from xeplan.planner.attempt import Attempt
from xeplan.planner.job import jobs_of
from xeplan.planner.pipeline import attempt, solved_once
from xeplan.planner.search.solve import Goal
from xeplan.solvers.deadline import Deadline

KINDS = ("grid", "rounds", "lane grid", "lane data")


def _factors(rng: random.Random, total: int, shape: Shape) -> list[int]:
    counts = [1] * len(shape)
    for d in rng.sample(range(len(shape)), len(shape)):
        fitting = [n for n in divisors(shape[d]) if n <= total]
        counts[d] = rng.choice((fitting[-1], rng.choice(fitting)))
        total //= counts[d]
    return counts


def random_pin(rng: random.Random, kind: str, shape: Shape, now: Tiling, subgroups: int) -> str:
    fields = {}
    if kind in ("grid", "rounds"):
        grid = [axis.sg_count for axis in now]
        if kind == "grid" or rng.random() < 0.3:
            grid = _factors(rng, subgroups, shape)
        blocks = [extent // count for extent, count in zip(shape, grid, strict=True)]
        if kind == "rounds":
            d = rng.randrange(len(shape))
            blocks[d] = rng.choice(divisors(blocks[d])[:-1] or [1])
        fields = {"sg_layout": grid, "sg_data": blocks}
    elif kind == "lane grid":
        fields["lane_layout"] = _factors(rng, LANES, shape)
    else:
        fields["lane_data"] = _factors(rng, rng.choice((2, 4, 8)), shape)
    if len(shape) == 2 and rng.random() < 0.2:
        fields["order"] = [0, 1]
    return ", ".join(f"{name} = {sizes}" for name, sizes in fields.items())


def cheaper_with(best: Attempt, pins: dict[str, str]) -> int | None:
    job = replace(best.job, request=best.job.request.model_copy(update={"pins": pins}))
    goal = Goal(explain=False, below=best.report.cost or 0, draft=True)
    return solved_once(job, Deadline(60), goal).report.cost


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--pins", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--llvm", default="24")
    parser.add_argument("--no-rewrite", dest="rewrite", action="store_false")
    args = parser.parse_args()
    request, tried, beaten = Request(llvm=args.llvm, rewrite=args.rewrite), Counter[str](), 0
    for path in args.files:
        rng = random.Random(f"{args.seed} {path.stem}")
        for job in jobs_of(read(path), request)[0][:1]:
            best = attempt(job, Deadline(60), explain=False)
            if not best.plan or best.report.status != "optimal":
                continue
            values = [
                (value, placed.tilings[port])
                for node, placed in best.plan.originals.items()
                for value, port in node.defines.items()
            ]
            for _ in range(-(-args.pins // len(args.files)) if values else 0):
                kind = rng.choice(KINDS if job.setting.level == "workgroup" else KINDS[2:])
                value, tiling = rng.choice(values)
                pin = random_pin(rng, kind, value.type.shape, tiling, job.setting.subgroups)
                tried[kind] += 1
                if cost := cheaper_with(best, {value.name: pin}):
                    beaten += 1
                    print(f"{path} --pin '{value.name}={pin}': {cost} < {best.report.cost}")
    print(f"{beaten} of {tried.total()} pins beat the optimum; tried {dict(tried)}")
    return int(beaten > 0)


if __name__ == "__main__":
    sys.exit(main())

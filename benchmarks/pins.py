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

from benchmarks.generators.pins import KINDS, random_pin
from xeplan.planner import Request, read
from xeplan.planner.attempt import Attempt
from xeplan.planner.job import jobs_of
from xeplan.planner.pipeline import attempt, solved_once
from xeplan.planner.search.solve import Goal
from xeplan.solvers.deadline import Deadline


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
                grid = tuple(axis.sg_count for axis in tiling)
                pin = random_pin(rng, kind, value.type.shape, job.setting.subgroups, grid)
                tried[kind] += 1
                if cost := cheaper_with(best, {value.name: pin}):
                    beaten += 1
                    print(f"{path} --pin '{value.name}={pin}': {cost} < {best.report.cost}")
    print(f"{beaten} of {tried.total()} pins beat the optimum; tried {dict(tried)}")
    return int(beaten > 0)


if __name__ == "__main__":
    sys.exit(main())

"""Feed mutated kernels to the reader, and some of those that it reads to `plan` and `check`.

Each must end in a result or a located message. Exits with 1 if any ends otherwise.
"""

import argparse
import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from benchmarks.mutations import mutated, originals, reads, verdicts

_HANG_SECONDS = 20


def _hang(*_: object) -> None:
    raise TimeoutError(f"still running after {_HANG_SECONDS} s of CPU time")


def _run(
    title: str,
    cases: Iterable[tuple[int, str]],
    judge: Callable[[int, str], str],
    keep: Path | None,
) -> int:
    """Print how the cases end, and return how many are faults. Ctrl-C ends the stage early."""
    outcomes, faults, started = Counter[str](), Counter[str](), time.process_time()
    with suppress(KeyboardInterrupt):
        for seed, text in cases:
            signal.setitimer(signal.ITIMER_PROF, _HANG_SECONDS)
            try:
                outcomes[judge(seed, text)] += 1
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                kind = f"{type(error).__name__} in {Path(frame.filename).name}, {frame.name}"
                faults[kind] += 1
                if faults[kind] == 1:
                    print(f"seed {seed}: {kind}: {str(error)[:200]!a}", flush=True)
                    if keep:
                        (keep / f"{seed}.mlir").write_text(text, errors="surrogateescape")
    signal.setitimer(signal.ITIMER_PROF, 0)
    seconds, total = time.process_time() - started, outcomes.total() + faults.total()
    print(f"{title}: {total:,} mutants, {faults.total()} faults, {seconds:.0f} s of CPU time")
    for name, count in (*outcomes.most_common(), *faults.items()):
        print(f"{count:8,} {name}", flush=True)
    return faults.total()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--planned", type=int, default=2_000, help="how many to plan and check")
    parser.add_argument("--time-limit", type=float, default=0.3)
    parser.add_argument("--keep", type=Path, help="a folder for the first input of each fault")
    parser.add_argument("--mlir-opt", default="mlir-opt-22", help="prints the generic forms")
    options = parser.parse_args()
    signal.signal(signal.SIGPROF, _hang)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    texts, readable = originals(options.mlir_opt), list[tuple[int, str]]()

    def read(seed: int, text: str) -> str:
        if not reads(text):
            return "refused"
        if len(readable) < options.planned and text not in texts:
            readable.append((seed, text))
        return "read"

    def planned(seed: int, text: str) -> str:
        return "plan: " + verdicts(text, seed, options.time_limit)[0]

    seeds = range(options.first, options.first + options.count)
    print(f"{len(texts)} kernels to mutate", flush=True)
    faults = _run("reader", ((seed, mutated(texts, seed)) for seed in seeds), read, options.keep)
    return bool(faults + _run("plan and check", readable, planned, options.keep))


if __name__ == "__main__":
    sys.exit(main())

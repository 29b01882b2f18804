"""Plan input at and past the limits, each in a process of its own with capped memory and time.

Exits with 1 if a case does not end as it should. Needs a POSIX system.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import extremes
from xeplan.models import limits
from xeplan.planner import InputError, plan, read

_MEMORY, _SECONDS = 2 * 2**30, 30
_FULL = limits.FILE_BYTES - 4096


def _repeated(piece: str) -> Callable[[], str]:
    return lambda: extremes.kernel(piece * (_FULL // len(piece)))


CASES: dict[str, Callable[[], str]] = {
    **{name: make for name, (make, _) in extremes.REFUSED.items()},
    **{
        f"16 MB of `{piece.encode('unicode_escape').decode()}`": _repeated(piece)
        for piece in (
            ",",
            "a ",
            "a.b ",
            "%a,",
            "1",
            "1x",
            "(",
            "()",
            "\n",
            '"',
            '\\"',
            "//\n",
            "{-#",
        )
    },
    "16 MB shape": lambda: extremes.copy("1x" * (_FULL // 12) + "1"),
    "16 MB of sections": lambda: "// -----\n" * (limits.LINES - 1),
    "bytecode": lambda: "ML\udcefR\1",
}


def _child(path: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (_SECONDS, _SECONDS))
    started = time.process_time()
    try:
        first = plan(read(path)).report.kernels[0]
        outcome = first.diagnostics[0].message if first.status == "error" else first.status
    except InputError as error:
        outcome = error.diagnostic.message
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps([time.process_time() - started, peak, outcome]))


def _measure(name: str, path: Path, planned: bool = False) -> bool:
    command = [sys.executable, "-m", "benchmarks.hard_input", str(path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"| {name} | | | FAILED with {done.returncode}: {done.stderr[-200:]!r} |")
        return False
    seconds, peak, outcome = json.loads(done.stdout)
    print(f"| {name} | {seconds:.2f} | {peak} | {outcome[:70]} |", flush=True)
    return bool((outcome == "optimal") == planned and (planned or seconds < 2))


def main() -> int:
    print("| Input | CPU s | Peak MB | Outcome |\n|---|---|---|---|")
    passed = [_measure("/dev/zero", Path("/dev/zero"))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.mlir")
        with path.open("wb") as stream:
            stream.truncate(2**30)
        passed.append(_measure("1 GB file", path))
        for name, make in CASES.items():
            path.write_text(make(), errors="surrogateescape")
            passed.append(_measure(name, path))
        path.write_text(extremes.nested(limits.NESTING - 4))
        passed.append(_measure("nesting at the limit", path, planned=True))
    return not all(passed)


if __name__ == "__main__":
    sys.exit(_child(sys.argv[1]) if sys.argv[1:] else main())

"""CPU time and peak memory of a fresh process, with everything that it starts."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
XEPLAN = (sys.executable, "-m", "xeplan.planner")


@dataclass(frozen=True)
class Run:
    output: str
    status: int
    cpu: float
    wall: float
    megabytes: float


def run(*command: str | Path, text: str = "") -> Run:
    start = time.monotonic()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as process:  # type: ignore[call-overload]
        process.stdin.write(text)
        process.stdin.close()
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    cpu, wall = usage.ru_utime + usage.ru_stime, time.monotonic() - start
    return Run(output, os.waitstatus_to_exitcode(status), cpu, wall, usage.ru_maxrss / 1024)


def median_of(times: int, *command: str | Path, text: str = "") -> Run:
    return sorted((run(*command, text=text) for _ in range(times)), key=lambda r: r.cpu)[times // 2]


def table(header: str, rows: list[tuple[object, ...]]) -> None:
    """Print Markdown, as the docs hold it."""
    names = header.split("|")
    for row in (names, ["---"] * len(names), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()

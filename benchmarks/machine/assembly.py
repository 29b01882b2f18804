"""Count the instructions of Xe assembly, each as often as its loops run."""

import re
from collections import Counter
from math import prod

_PREDICATE = r"\s*(?:\([^)]*\)\s*)?"


def spill_bytes(assembly: str) -> int:
    return sum(map(int, re.findall(r"//\.spill size (\d+)", assembly)))


def opcodes(assembly: str, trips: list[int]) -> Counter[str] | None:
    """Executions of each opcode but `sync` and `nop`. Both arms of a branch count.

    `trips` has the loops in the order of their heads. None if the assembly has other loops.
    """
    lines = assembly.splitlines()
    loops = _loops(lines)
    if len(loops) != len(trips):
        return None
    counts = Counter[str]()
    for at, line in enumerate(lines):
        found = re.match(rf"{_PREDICATE}([a-z]\w*)[\w.]*\s", line)
        if found and found[1] not in ("sync", "nop"):
            around = zip(loops, trips, strict=True)
            counts[found[1]] += prod(n for (head, end), n in around if head <= at <= end)
    return counts


def _loops(lines: list[str]) -> list[tuple[int, int]]:
    """A loop runs from a label to the last jump back to it."""
    labels = {m[1]: at for at, line in enumerate(lines) if (m := re.match(r"(\w+):", line))}
    ends: dict[int, int] = {}
    for at, line in enumerate(lines):
        if jump := re.match(rf"{_PREDICATE}(?:jmpi|goto|while)\S*\s+(.*)", line):
            targets = jump[1].split("//")[0].split()
            ends |= {labels[name]: at for name in targets if labels.get(name, at) < at}
    return sorted(ends.items())

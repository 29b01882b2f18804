"""Other orders of the same ops, as different front ends emit them."""

import random
import re
from itertools import groupby

_NAME = re.compile(r"%\w+")
_STRUCTURE = re.compile(r"scf\.|^\s*}")
_WRITES = re.compile(r"\.store|gpu\.barrier")
_READS = re.compile(r"\.load")


def shuffled(lines: list[str], rng: random.Random) -> list[str]:
    """Reorder the ops, one to a line, between any two lines that open or close a region."""
    result: list[str] = []
    for fixed, run in groupby(lines, lambda line: bool(_STRUCTURE.search(line))):
        ops = list(run)
        result += ops if fixed else _schedule(ops, rng)
    return result


def _schedule(lines: list[str], rng: random.Random) -> list[str]:
    waiting = dict(enumerate(_predecessors(lines)))
    done: set[int] = set()
    order = []
    while waiting:
        chosen = rng.choice([op for op, before in waiting.items() if before <= done])
        del waiting[chosen]
        done.add(chosen)
        order.append(lines[chosen])
    return order


def _predecessors(lines: list[str]) -> list[set[int]]:
    """An op follows the makers of its operands, and nothing that touches memory passes a write."""
    makers: dict[str, int] = {}
    reads: set[int] = set()
    writes: set[int] = set()
    result = []
    for op, line in enumerate(lines):
        before = {makers[name] for name in _NAME.findall(line) if name in makers}
        if _WRITES.search(line):
            before |= reads | writes
            writes.add(op)
        elif _READS.search(line):
            before |= writes
            reads.add(op)
        if line.lstrip().startswith("%"):
            makers |= dict.fromkeys(_NAME.findall(line.partition(" = ")[0]), op)
        result.append(before)
    return result

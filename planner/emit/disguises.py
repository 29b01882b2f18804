"""Keep broadcasts and masks of one scalar apart, where they are wanted in different lanes.

Distribution and blocking drop the layouts that told them apart, CSE merges them, and LLVM 24 then
needs a conversion between lanes. So all but one read `(x + k) + -k`, which CSE does not see
through. Canonicalisation does, but it runs only after the lanes are settled.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations

from xeplan.models.kernel import Value
from xeplan.models.tiling import LANE_FIELDS, Tiling
from xeplan.planner.mlir.printing import fresh
from xeplan.planner.network.plan import Placed

_OF_SCALARS = ("vector.broadcast", "vector.create_mask")


def choose_disguises(ops: Iterable[Placed]) -> None:
    numbers = _Numbering()
    alike: dict[tuple[object, ...], list[Placed]] = {}
    for placed in ops:
        op = placed.node.op
        if op.name in _OF_SCALARS and not op.operands[0].type.is_vector:
            alike.setdefault((op.name, *map(numbers.of, op.operands)), []).append(placed)
    for group in alike.values():
        tilings = list(dict.fromkeys(placed.tilings[0] for placed in group))
        lanes = list(dict.fromkeys(map(_lanes, tilings)))
        if any(_clash(a, b) for a, b in combinations(tilings, 2)):
            for placed in group:
                placed.disguise = lanes.index(_lanes(placed.tilings[0]))


def _lanes(tiling: Tiling) -> tuple[object, ...]:
    return tuple(axis[LANE_FIELDS] for axis in tiling)


def _clash(a: Tiling, b: Tiling) -> bool:
    """Whether they have one type after distribution or after blocking, and other lanes."""
    if len(a) != len(b) or _lanes(a) == _lanes(b):
        return False
    pairs = list(zip(a, b, strict=True))
    return all(x.sg_data == y.sg_data for x, y in pairs) or all(x.inst == y.inst for x, y in pairs)


class _Numbering:
    """Gives one number to the scalars that CSE may merge."""

    def __init__(self) -> None:
        self.numbers: dict[object, int] = {}

    def of(self, value: Value) -> int:
        pending = [value]
        while pending:
            top = pending[-1]
            op = None if top.block else top.op
            if op and (unknown := [x for x in op.operands if x not in self.numbers]):
                pending += unknown
                continue
            key: object = (top,)
            if op and not op.regions:
                operands = sorted(self.numbers[x] for x in op.operands)
                key = (op.name, top.index, top.type, top.constant, *operands)
            self.numbers[pending.pop()] = self.numbers.setdefault(key, len(self.numbers))
        return self.numbers[value]


def disguised(scalar: Value, number: int, taken: set[str]) -> tuple[list[str], str]:
    """The lines that compute the scalar again, and the name of their result."""
    lines: list[str] = []

    def add(suffix: str, text: str) -> str:
        name = fresh(taken, "%", scalar.name, suffix)
        lines.append(f"{name} = {text}")
        return name

    name, own = scalar.name, scalar.type.element
    kind, there, back = own, "", ""
    if "f" in own:
        kind, there, back = f"i{scalar.type.bits}", "arith.bitcast", "arith.bitcast"
    elif own == "i1":
        kind, there, back = "i32", "arith.extui", "arith.trunci"
    if there:
        name = add("bits", f"{there} {name} : {own} to {kind}")
    for step in (number, -number):
        constant = add("step", f"arith.constant {step} : {kind}")
        name = add("apart", f"arith.addi {name}, {constant} : {kind}")
    if back:
        name = add("apart", f"{back} {name} : {kind} to {own}")
    return lines, name

"""The values that a loop advances by the same amount in each trip, or hands round."""

from typing import NamedTuple

from xeplan.models.kernel import Op, Value

LOOPS = ("scf.for", "scf.while")
_SIGNS = {"arith.addi": 1, "index.add": 1, "arith.subi": -1, "index.sub": -1}
_PURE = ("arith.", "index.", "affine.", "vector.broadcast")


class Induction(NamedTuple):
    start: Value
    # What each trip adds, with its sign.
    increments: list[tuple[int, Value]]


def enclosing_loop(value: Value) -> Op | None:
    """The innermost loop that defines a value anew in each trip."""
    op = value.op
    around = [] if op is None else [op, *op.ancestors()][value.block is None :]
    return next((outer for outer in around if outer.name in LOOPS), None)


def rotation(value: Value) -> list[Value]:
    """What an argument of an `scf.for` is in turn, if it only changes places with others."""
    loop, block = value.op, value.block
    if loop is None or block is None or loop.name != "scf.for":
        return []
    starts, holder = list[Value](), value
    while holder.block is block and holder.index and len(starts) < len(block.yielded):
        starts.append(loop.operands[2 + holder.index])
        holder = block.yielded[holder.index - 1]
        if holder is value:
            return starts
    return []


class Inductions:
    def __init__(self) -> None:
        self._varying: dict[Op, set[Value]] = {}

    def of(self, value: Value) -> Induction | None:
        """For a loop's argument or result."""
        loop, index = value.op, value.index
        assert loop
        if loop.name == "scf.for":
            if value.block and index == 0:
                return Induction(loop.operands[0], [(1, loop.operands[2])])
            index -= value.block is not None
            argument = loop.regions[0].arguments[index + 1]
            start = loop.operands[3 + index]
        elif value.block is loop.regions[0]:
            argument, start = value, loop.operands[index]
        else:
            handed = loop.regions[0].yielded[index : index + 1]
            return Induction(handed[0], []) if handed and value.block else None
        yielded = loop.regions[-1].yielded[index : index + 1]
        increments = self._increments(loop, yielded[0], argument) if yielded else None
        return None if increments is None else Induction(start, increments)

    def _increments(
        self, loop: Op, value: Value, argument: Value
    ) -> list[tuple[int, Value]] | None:
        varying, found = self._varying_in(loop), []
        while value is not argument:
            op = value.op
            if op is loop and loop.name == "scf.while" and value.block is loop.regions[1]:
                value = loop.regions[0].yielded[value.index]
            elif op is not None and op.name == "xegpu.convert_layout":
                value = op.operands[0]
            elif op is None or op.name not in _SIGNS or len(op.operands) != 2:
                return None
            else:
                sign, (value, other) = _SIGNS[op.name], op.operands
                if sign > 0 and other in varying:
                    value, other = other, value
                if other in varying:
                    return None
                found.append((sign, other))
        return found

    def _varying_in(self, loop: Op) -> set[Value]:
        if loop not in self._varying:
            varying = self._varying[loop] = {v for block in loop.regions for v in block.arguments}
            for op in (op for block in loop.regions for op in block.walk()):
                if not op.name.startswith(_PURE) or not varying.isdisjoint(op.operands):
                    varying.update(op.results, *(block.arguments for block in op.regions))
        return self._varying[loop]

"""Integers and buffer shapes that follow from constants, in a kernel or in its host code."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable

from xeplan.planner.toolchain.ir import DYNAMIC, IrBlock, IrOp, IrValue

_FOLDS: dict[str, Callable[[int, int], int]] = {
    name: function
    for names, function in (
        ("add addi", operator.add),
        ("sub subi", operator.sub),
        ("mul muli", operator.mul),
        ("divu divs divui divsi floordivs floordivsi", operator.floordiv),
        ("ceildivu ceildivs ceildivui ceildivsi", lambda a, b: -(-a // b)),
        ("remu rems remui remsi", operator.mod),
        ("minu mins minui minsi", min),
        ("maxu maxs maxui maxsi", max),
        ("shl shli", operator.lshift),
        ("shru shrs shrui shrsi", operator.rshift),
    )
    for name in names.split()
}
_CASTS = {"index_cast", "index_castui", "casts", "castu", "extsi", "unrealized_conversion_cast"}
_SAME_BUFFER = ("memref.cast", "memref.memory_space_cast")
_ALLOCATIONS = ("gpu.alloc", "memref.alloc", "memref.alloca")


class Constants:
    """An argument of a function that is called in one place is what is passed there."""

    def __init__(self, top: IrBlock) -> None:
        self._top = top
        self._integers: dict[IrValue, int | None] = {}
        self._calls: dict[IrOp | None, list[IrOp]] | None = None

    def integer(self, value: IrValue) -> int | None:
        if value not in self._integers:
            self._integers[value] = None  # ends the search in a recursive function
            self._integers[value] = self._fold(self.origin(value))
        return self._integers[value]

    def shape(self, value: IrValue) -> list[int | None]:
        origin = self.origin(value)
        given = origin.op.operands if origin.op and origin.op.name in _ALLOCATIONS else []
        sizes = (self.integer(size) for size in given if size.type.text == "index")
        found = [next(sizes, None) if n == DYNAMIC else n for n in origin.type.shape]
        return found if len(found) == len(value.type.shape) else [None] * len(value.type.shape)

    def trips(self, loop: IrOp) -> int | None:
        """Its bounds may differ from call to call, as long as their distance does not."""
        (start, stop), step = map(self._terms, loop.operands[:2]), self.integer(loop.operands[2])
        stop.subtract(start)
        distance = stop.pop(None, 0)
        if any(stop.values()) or step is None or step <= 0:
            return None
        return max(-(-distance // step), 0)

    def _terms(self, value: IrValue, depth: int = 8) -> Counter[IrValue | None]:
        """A sum of multiples of values. None stands for 1."""
        number, op = self.integer(value), value.op
        if number is not None:
            return Counter({None: number})
        if op and depth and op.name in ("arith.addi", "arith.subi", "arith.muli"):
            a, b = (self._terms(operand, depth - 1) for operand in op.operands)
            if op.name != "arith.muli":
                (a.update if op.name == "arith.addi" else a.subtract)(b)
                return a
            for terms, scale in ((a, b), (b, a)):
                if list(scale) == [None]:
                    return Counter({term: n * scale[None] for term, n in terms.items()})
        return Counter({value: 1})

    def origin(self, value: IrValue) -> IrValue:
        """The value that this one is, behind casts of a buffer and calls."""
        seen = set()
        while value not in seen:
            seen.add(value)
            if value.op and value.op.name in _SAME_BUFFER:
                value = value.op.operands[0]
            elif not value.op and len(calls := self._callers(value.block.owner)) == 1:
                value = calls[0].operands[value.index]
        return value

    def _callers(self, function: IrOp | None) -> list[IrOp]:
        if not function or function.name != "func.func":
            return []
        if self._calls is None:
            self._calls = {}
            for op in self._top.walk():
                if op.name == "func.call":
                    self._calls.setdefault(op.lookup("callee"), []).append(op)
        return self._calls.get(function, [])

    def _fold(self, value: IrValue) -> int | None:
        op = value.op
        if not op or value.type.kind != "scalar" or not value.type.text.startswith(("i", "ui")):
            return None
        name = op.name.rpartition(".")[2]
        if name == "constant":
            return int(op.flag("value")) if value.type.text == "i1" else op.integer("value")
        if name in _CASTS:
            return self.integer(op.operands[0])
        if op.name == "memref.dim":
            axis, shape = self.integer(op.operands[1]), self.shape(op.operands[0])
            return shape[axis] if axis is not None and 0 <= axis < len(shape) else None
        if name not in _FOLDS:
            return None
        a, b = (self.integer(operand) for operand in op.operands)
        # Signed and unsigned ops agree on these, and nothing wraps around.
        if a is None or b is None or min(a, b) < 0 or (name.startswith("sh") and b > 62):
            return None
        if b == 0 and ("div" in name or "rem" in name):
            return None
        return _FOLDS[name](a, b)

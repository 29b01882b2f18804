"""Write a value so that CSE and folding do not recognise it, at no cost in the final code.

A scalar becomes `(x + k) + -k`. Canonicalisation sees through that, but it runs only after the
lanes are settled. A splat is a broadcast of such a scalar, and any other tile is combined with
such a splat of the neutral element.
"""

from xeplan.models.types import Type
from xeplan.planner.mlir.printing import fresh


class Disguise:
    """The lines that compute a value again. Each method returns the name or text of the result."""

    def __init__(self, stem: str, number: int, taken: set[str]) -> None:
        self.stem, self.number, self.taken = stem, number, taken
        self.lines: list[str] = []

    def _add(self, suffix: str, text: str) -> str:
        name = fresh(self.taken, "%", self.stem, suffix)
        self.lines.append(f"{name} = {text}")
        return name

    def scalar(self, name: str, own: Type) -> str:
        kind, there, back = own.element, "", ""
        if "f" in kind:
            kind, there, back = f"i{own.bits}", "arith.bitcast", "arith.bitcast"
        elif kind == "i1":
            kind, there, back = "i32", "arith.extui", "arith.trunci"
        if there:
            name = self._add("bits", f"{there} {name} : {own.element} to {kind}")
        for step in (self.number, -self.number):
            constant = self._add("step", f"arith.constant {step} : {kind}")
            name = self._add("apart", f"arith.addi {name}, {constant} : {kind}")
        if back:
            name = self._add("apart", f"{back} {name} : {kind} to {own.element}")
        return name

    def splat(self, literal: str, kind: Type, marks: str = "") -> str:
        """The text of an op that stands for the constant. `marks` is its attribute dictionary."""
        typed = "" if literal in ("true", "false") else f" : {kind.element}"
        scalar = self.scalar(self._add("scalar", f"arith.constant {literal}{typed}"), kind)
        return f"vector.broadcast {scalar} {marks}: {kind.element} to {kind}"

    def tile(self, name: str, kind: Type) -> str:
        combine, neutral = ("arith.mulf", "1.0") if "f" in kind.element else ("arith.addi", "0")
        splat = self._add("neutral", self.splat(neutral, kind))
        return self._add("apart", f"{combine} {name}, {splat} : {kind}")

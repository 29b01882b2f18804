"""Write the scalar ops of a loop's body again, for another value of its counter."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xeplan.models.kernel import Block, Op, Value
from xeplan.planner.analysis.foresight import Foresight
from xeplan.planner.mlir.copies import copy_text
from xeplan.planner.transforms.rewriter import Rewriter


class BlockScript:
    """Statements for one block. An op that it or a block around it already has is not repeated."""

    def __init__(self, rewriter: Rewriter, outer: BlockScript | None = None) -> None:
        self.rewriter = rewriter
        self.statements: list[str] = []
        self._made: dict[str, list[str]] = dict(outer._made) if outer else {}

    def values(self, text: str, stem: object, count: int) -> list[str]:
        if text not in self._made:
            name = self.rewriter.name(str(stem), "ahead")
            self.statements.append(f"{name if count == 1 else f'{name}:{count}'} = {text}")
            self._made[text] = [name] if count == 1 else [f"{name}#{n}" for n in range(count)]
        return self._made[text]

    def value(self, text: str, stem: object) -> str:
        return self.values(text, stem, 1)[0]

    def region(self) -> str:
        lines = [f"  {line}" for statement in self.statements for line in statement.split("\n")]
        return "\n".join(["{", *lines, "}"])


class Trip:
    """The values of one trip, of which `counter` names the counter."""

    def __init__(self, sight: Foresight, counter: str, needed: set[Op]) -> None:
        self.sight, self.needed = sight, needed
        self._names: dict[Value, str] = {sight.counter: counter}

    def write(
        self, script: BlockScript, block: Block, visit: Callable[[BlockScript, Op], None]
    ) -> None:
        """Repeat the needed ops of the block, and `visit` every other."""
        for op in block.ops:
            if op not in self.needed:
                visit(script, op)
            elif op.regions:
                arms = [BlockScript(script.rewriter, script) for _ in op.regions]
                for arm, region in zip(arms, op.regions, strict=True):
                    self.write(arm, region, visit)
                text = " else ".join(
                    arm.region() for arm in arms if arm is arms[0] or arm.statements
                )
                script.statements.append(f"scf.if {self.name(script, op.operands[0])} {text}")
            else:
                text = copy_text(op, self.names(script, op.operands))
                made = script.values(text, op.results[0], len(op.results))
                self._names.update(zip(op.results, made, strict=True))

    def names(self, script: BlockScript, values: Sequence[Value | int]) -> list[str]:
        return [str(x) if isinstance(x, int) else self.name(script, x) for x in values]

    def name(self, script: BlockScript, value: Value) -> str:
        sight = self.sight
        if value not in sight.carried:
            return self._names.get(value, value.name)
        (first, added), (lower, _, step) = sight.carried[value], sight.loop.operands[:3]
        if added is None:
            return first.name
        text = self._names[sight.counter]
        for name, operand in (("subi", lower), ("divui", step), ("muli", added), ("addi", first)):
            text = script.value(f"arith.{name} {text}, {operand} : {value.type}", value)
        return text

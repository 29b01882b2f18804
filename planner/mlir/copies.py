"""The text of an op, for a copy of it on other operands."""

from collections.abc import Sequence

from xeplan.models.kernel import Op
from xeplan.planner.mlir.edits import Edit, apply
from xeplan.planner.mlir.syntax import syntax_of


def copy_text(op: Op, operands: Sequence[str], descriptor: str | None = None) -> str:
    """What follows the `=`. `descriptor` is another type for the descriptor that the op makes."""
    syntax = syntax_of(op)
    uses = zip(syntax.operands, operands, strict=True)
    edits = [*syntax.edits, *(Edit(token.start, token.end, name) for token, name in uses)]
    if descriptor:
        edits += [Edit(kind[0].start, kind[-1].end, descriptor) for kind, _ in syntax.descriptors]
    statement = syntax.statement
    end = (statement.body or [statement.name])[-1].end
    text, _ = apply(syntax.text, edits, statement.name.start, end)
    return "\n".join(line.strip() for line in text.splitlines())

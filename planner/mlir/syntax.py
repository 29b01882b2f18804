"""Where the parts of an op stand in the text, which is all that the writer needs to edit it."""

from __future__ import annotations

from dataclasses import dataclass, field

from xeplan.models.kernel import Op, Value
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.edits import Edit
from xeplan.planner.mlir.statements import Statement
from xeplan.planner.mlir.tokens import Text, Token


@dataclass(slots=True, eq=False)
class Syntax:
    statement: Statement
    # Its text is the user's file, or for an op that a transform made, a text of its own.
    scope: Scope
    # The op as this text has it. Transforms may have given its copies other operands since.
    read: Op
    # One token for each operand.
    operands: list[Token] = field(default_factory=list)
    # `<{...}>` and `{...}`, and where they would go if the op has none.
    properties: Token | None = None
    dictionary: Token | None = None
    attributes_at: int = 0
    # The tokens of a custom form between the op's name and its types.
    head: list[Token] = field(default_factory=list)
    # Every type that the op writes, outside its regions.
    types: list[list[Token]] = field(default_factory=list)
    # Those of them that are the types of descriptors.
    descriptors: list[tuple[list[Token], Value]] = field(default_factory=list)
    # Where each region's first op could be inserted.
    entries: list[int] = field(default_factory=list)
    # What transforms have changed in the statement.
    edits: tuple[Edit, ...] = ()
    # For an op that a transform made: the ops, as read, for which it stands, the nearest first.
    origins: tuple[Op, ...] = ()

    @property
    def text(self) -> Text:
        return self.scope.source

    @property
    def location(self) -> str:
        """Its trailing `loc(...)`, if it has one."""
        return self.text.of(self.statement.items[len(self.statement.body) :])


def syntax_of(op: Op) -> Syntax:
    assert isinstance(op.syntax, Syntax)
    return op.syntax

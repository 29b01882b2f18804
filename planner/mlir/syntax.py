"""Where the parts of an op stand in the text, which is all that the writer needs to edit it."""

from dataclasses import dataclass, field

from xeplan.models.kernel import Value
from xeplan.planner.mlir.statements import Statement
from xeplan.planner.mlir.tokens import Token


@dataclass(slots=True, eq=False)
class Syntax:
    statement: Statement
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

"""What the writer wants changed in the text of one op."""

from __future__ import annotations

from dataclasses import dataclass, field

from xeplan.models.kernel import Op
from xeplan.planner.mlir.edits import Edit


@dataclass(eq=False)
class OpDraft:
    """What is to change in one op, or in a copy of it."""

    op: Op
    # The copy's result, if this is a copy.
    name: str | None = None
    operands: dict[int, str] = field(default_factory=dict)
    # None removes an attribute.
    attributes: dict[str, str | None] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    # Lines to write before the op, after it, and at the top of each of its regions.
    before: list[str | OpDraft] = field(default_factory=list)
    after: list[str | OpDraft] = field(default_factory=list)
    entering: dict[int, list[str | OpDraft]] = field(default_factory=dict)
    # Text for the whole op.
    replacement: str | None = None
    # The edits turn the op into generic form.
    generic: bool = False

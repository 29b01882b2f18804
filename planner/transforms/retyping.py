"""Give values other types, and respell those wherever an op writes them."""

from collections.abc import Callable, Iterator

from xeplan.models.kernel import Op
from xeplan.models.types import Type
from xeplan.planner.mlir.edits import Edit
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.mlir.tokens import Token, kinds
from xeplan.planner.transforms.rewriter import Rewriter

# The new type, or None for one that stays.
Change = Callable[[Type], Type | None]


def retype(rewriter: Rewriter, name: str, change: Change) -> None:
    """`name` is the first word of the types that may change, such as `memref`."""
    for value in rewriter.kernel.values:
        if changed := change(value.type):
            rewriter.retype(value, changed)
    for op in rewriter.kernel.ops:
        if edits := [*_edits(op, syntax_of(op).statement.items, name, change)]:
            rewriter.edit(op, *edits)


def _edits(op: Op, items: list[Token], name: str, change: Change) -> Iterator[Edit]:
    """For the op and the arguments of its blocks. The ops in its regions have their own."""
    syntax = syntax_of(op)
    regions = syntax.statement.regions() if op.regions else []
    for at, item in enumerate(items):
        tokens = items[at : at + (2 if item.text == name else 1)]
        if item.kind in "w!" and syntax.scope.resolve(tokens)[0].text == name:
            if changed := change(syntax.scope.type(tokens)):
                yield Edit(item.start, tokens[-1].end, type_text(changed))
        elif not any(item is region for region in regions):
            yield from _edits(op, item.items, name, change)
        elif kinds(item.items[:2]) == "^(":
            yield from _edits(op, item.items[1].items, name, change)

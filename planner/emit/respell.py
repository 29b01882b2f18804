"""Ops that the target would not parse, or not lower, as the user wrote them."""

from xeplan.planner.mlir.edits import Draft, Edit, Editor
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import split

_SLICE_KEYS = ("offsets", "sizes", "strides")


def respell_slice(draft: Draft, syntax: Syntax, editor: Editor) -> None:
    """LLVM main writes `offsets = [...]` bare, and LLVM 22 in braces."""
    if syntax.statement.generic or draft.replacement is not None:
        return
    text, end = editor.source.text, syntax.operands[-1].end
    bare = [item for item in syntax.head if item.start >= end and item.kind != "{"]
    if editor.strict and not bare and syntax.dictionary:
        entries = {entry[0].text: text.of(entry) for entry in split(syntax.dictionary.items)}
        draft.attributes |= dict.fromkeys(_SLICE_KEYS)
        listed = ", ".join(entries[key] for key in _SLICE_KEYS if key in entries)
        draft.edits.append(Edit(end, end, f" {listed}"))
    elif bare and not editor.strict:
        draft.edits.append(Edit(end, bare[-1].end, ""))
        listed_first = {part[0].text: text.of(part[2:]) for part in split(bare)}
        draft.attributes = {**listed_first, **draft.attributes}


def add_accumulator(draft: Draft, syntax: Syntax, zero: str) -> None:
    kind = draft.op.results[0].type
    value = "0" if kind.element.lstrip("su").startswith("i") else "0.0"
    draft.before.append(f"{zero} = arith.constant dense<{value}> : {kind}")
    operand, written = syntax.operands[1].end, syntax.types[1][-1].end
    draft.edits += [Edit(operand, operand, f", {zero}"), Edit(written, written, f", {kind}")]
    if segments := draft.op.attrs.get("operandSegmentSizes"):
        sizes = ", ".join(map(str, (*segments[:2], 1, *segments[3:])))
        draft.attributes["operandSegmentSizes"] = f"array<i32: {sizes}>"

"""Ops that the target would not parse, or not lower, as the user wrote them.

The custom forms of these ops changed in August 2026. Their generic form parses on every build.
"""

from __future__ import annotations

from itertools import pairwise

from xeplan.planner.mlir.drafts import OpDraft
from xeplan.planner.mlir.edits import Edit
from xeplan.planner.mlir.syntax import Syntax, syntax_of
from xeplan.planner.mlir.tokens import Text, Token, split

_PRODUCT_ROLES = ("a", "b", "acc", "a_scale", "b_scale")


def respell(draft: OpDraft, generic: bool) -> None:
    name, syntax = draft.op.name, syntax_of(draft.op)
    text = syntax.text
    if syntax.statement.generic or draft.replacement is not None:
        return
    if name.endswith("_strided_slice"):
        _slice(draft, syntax, text, generic)
    elif name in ("xegpu.dpas", "xegpu.dpas_mx") and generic:
        _product(draft, syntax)
    elif name in ("memref.alloca", "memref.alloc"):
        _allocation(draft, syntax, text, generic)


def _operands_in_brackets(draft: OpDraft, syntax: Syntax) -> None:
    name, operands = syntax.statement.name, syntax.operands
    draft.generic = True
    draft.edits.append(Edit(name.start, operands[0].start, f'"{name.text}"('))
    for before, after in pairwise(operands):
        between = [token for token in syntax.head if before.end <= token.start < after.start]
        if [token.kind for token in between] != [","]:
            draft.edits.append(Edit(before.end, after.start, ", "))
    draft.edits.append(Edit(operands[-1].end, operands[-1].end, ")"))


def _types_as_function(draft: OpDraft, first: Token, last: Token, result: Token) -> None:
    draft.edits.append(Edit(first.start, first.start, "("))
    draft.edits.append(Edit(last.end, result.start, ") -> "))


def _product(draft: OpDraft, syntax: Syntax) -> None:
    _operands_in_brackets(draft, syntax)
    *operands, result = syntax.types
    if not any(item.kind == "(" for item in syntax.statement.body):
        _types_as_function(draft, operands[0][0], operands[-1][-1], result[0])
    if draft.op.name == "xegpu.dpas_mx":
        roles = {"acc", *draft.op.attrs["roles"]}
        sizes = ", ".join(str(int(role in roles)) for role in _PRODUCT_ROLES)
        draft.attributes["operandSegmentSizes"] = f"array<i32: {sizes}>"


def _slice(draft: OpDraft, syntax: Syntax, text: Text, generic: bool) -> None:
    """LLVM main writes `offsets = [...]` bare, and earlier builds in braces."""
    end = syntax.operands[-1].end
    bare = [item for item in syntax.head if item.start >= end and item.kind != "{"]
    if generic:
        _operands_in_brackets(draft, syntax)
        source, result = syntax.types
        _types_as_function(draft, source[0], source[-1], result[0])
        if draft.op.name == "vector.insert_strided_slice":
            draft.edits[-1] = Edit(source[-1].end, result[0].start, f", {text.of(result)}) -> ")
    if bare:
        draft.edits.append(Edit(end, bare[-1].end, ""))
        listed_first = {part[0].text: text.of(part[2:]) for part in split(bare)}
        draft.attributes = {**listed_first, **draft.attributes}


def _allocation(draft: OpDraft, syntax: Syntax, text: Text, generic: bool) -> None:
    """LLVM main writes `alignment = 64` bare, and earlier builds in braces."""
    items = syntax.statement.body
    colon = next(at for at, item in enumerate(items) if item.kind == ":")
    head, kind = items[:colon], text.of(items[colon + 1 :])
    entries = [text.of(entry) for item in head if item.kind == "{" for entry in split(item.items)]
    bare = [head[at + 2].text for at, item in enumerate(head[:-2]) if item.text == "alignment"]
    own = [entry for entry in entries if entry.startswith("alignment")]
    if not bare and not (own and generic):
        return
    lists = {item.kind: [t.text for t in item.items if t.kind == "%"] for item in head}
    sizes, symbols = lists.get("(", []), lists.get("[", [])
    properties = own or [f"alignment = {bare[0]} : i64"]
    segments = f"operandSegmentSizes = array<i32: {len(sizes)}, {len(symbols)}>"
    words = [f'"{draft.op.name}"({", ".join(sizes + symbols)})']
    words.append(f"<{{{properties[0]}, {segments}}}>")
    if others := [entry for entry in entries if entry not in own]:
        words.append(f"{{{', '.join(others)}}}")
    words.append(f": ({', '.join(['index'] * len(sizes + symbols))}) -> {kind}")
    draft.edits.append(Edit(syntax.statement.name.start, items[-1].end, " ".join(words)))

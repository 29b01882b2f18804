"""Change the entries of an op's `<{...}>` and `{...}`, and keep the others as they are spelled."""

from __future__ import annotations

import re

from xeplan.models.kernel import Op
from xeplan.planner.mlir.drafts import OpDraft
from xeplan.planner.mlir.edits import Edit, space_before
from xeplan.planner.mlir.syntax import Syntax, syntax_of
from xeplan.planner.mlir.tokens import Text, Token, split

# What an XeGPU op declares as its own. LLVM main parses these only inside `<{...}>`.
_INHERENT = re.compile(
    r"layout(_(a|b|cd|a_scale|b_scale))?|(input|target)_layout|l[123]_hint"
    r"|packed|transpose|contiguity|subgroup_block_io"
)
_OWN_IN_GENERIC_FORM = ("offsets", "sizes", "strides", "operandSegmentSizes")
_LAYOUT_ORDER = ("layout_a", "layout_b", "layout_cd", "layout_a_scale", "layout_b_scale")


def attribute_edits(draft: OpDraft, strict: bool) -> list[Edit]:
    """With `strict`, an XeGPU op's own attributes all go into `<{...}>`."""
    syntax = syntax_of(draft.op)
    groups = {True: syntax.properties and syntax.properties.items[0], False: syntax.dictionary}
    entries = {
        entry[0].text.strip('"'): (is_property, entry)
        for is_property, group in groups.items()
        for entry in (split(group.items) if group else [])
    }
    edits: list[Edit] = []
    added: dict[bool, dict[str, str]] = {True: {}, False: {}}
    gone: set[str] = set()
    for name in _in_order([*dict.fromkeys([*entries, *draft.attributes])]):
        was, entry = entries.get(name, (None, []))
        goes = _is_property(draft, name, was, strict)
        value = draft.attributes.get(name, "")
        if value is None or (entry and goes != was):
            gone.add(name)
        if value is not None and goes != was:
            added[goes][name] = f"{name} = {value}" if value else syntax.text.of(entry)
        elif value:
            edits.append(Edit(entry[2].start, entry[-1].end, value))
    # New properties go before the dictionary, and a new dictionary after them.
    at = syntax.attributes_at
    if syntax.dictionary and not syntax.properties and not syntax.statement.generic:
        at = space_before(syntax.text, syntax.dictionary.start)
    keyword = _has_keyword(draft.op, syntax)
    for is_property, group in groups.items():
        outer = syntax.properties if is_property else group
        listed = ", ".join(added[is_property].values())
        if group and outer:
            start = outer.start
            if keyword:
                items = syntax.statement.items
                start = items[items.index(outer) - 1].start
            edits += _change_group(syntax.text, start, outer, group, gone, added[is_property])
        elif listed and is_property:
            place = syntax.statement.items[0].end if syntax.statement.generic else at
            edits.append(Edit(place, place, " <{" + listed + "}>"))
        elif listed:
            opening = " attributes {" if keyword else " {"
            edits.append(Edit(at, at, opening + listed + "}"))
    return edits


def _is_property(draft: OpDraft, name: str, was: bool | None, strict: bool) -> bool:
    op, syntax = draft.op, syntax_of(draft.op)
    if draft.generic and name in _OWN_IN_GENERIC_FORM:
        return True
    if name == "chunk_size" and strict:  # no longer a property
        return False
    if not op.name.startswith("xegpu.") or not _INHERENT.fullmatch(name):
        return bool(was)
    if strict or op.name == "xegpu.convert_layout":
        return True
    if op.name in ("xegpu.dpas", "xegpu.atomic_rmw") and not syntax.statement.generic:
        return False
    return syntax.properties is not None if was is None else was


def _change_group(
    text: Text, start: int, outer: Token, group: Token, gone: set[str], added: dict[str, str]
) -> list[Edit]:
    entries = {entry[0].text.strip('"'): entry for entry in split(group.items)}
    kept = [name for name in entries if name not in gone]
    if len(kept) == len(entries) and not added:
        return []
    if not kept and not added:
        return [Edit(space_before(text, start), outer.end, "")]
    if not kept:
        return [Edit(group.start + 1, group.end - 1, ", ".join(added.values()))]
    edits, waiting = [], dict(added)
    names, spans = list(entries), list(entries.values())
    for at, name in enumerate(names[: names.index(kept[-1]) + 1]):
        here = spans[at][0].start
        if name in gone:
            edits.append(Edit(here, spans[at + 1][0].start, ""))
        elif name in _LAYOUT_ORDER:
            earlier = _LAYOUT_ORDER[: _LAYOUT_ORDER.index(name)]
            edits += [Edit(here, here, f"{waiting.pop(k)}, ") for k in earlier if k in waiting]
    tail = "".join(f", {entry}" for entry in waiting.values())
    return [*edits, Edit(entries[kept[-1]][-1].end, spans[-1][-1].end, tail)]


def _has_keyword(op: Op, syntax: Syntax) -> bool:
    """Whether the op's dictionary follows the word `attributes`."""
    return op.name.endswith((".func", "scf.while")) and not syntax.statement.generic


def _in_order(names: list[str]) -> list[str]:
    """With the layouts of a dpas as a, b, cd."""
    layouts = (name for name in _LAYOUT_ORDER if name in names)
    return [next(layouts) if name in _LAYOUT_ORDER else name for name in names]

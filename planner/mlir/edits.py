"""Edits to MLIR text that leave every other byte as it was."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

from xeplan.models.kernel import Op
from xeplan.planner.mlir.reader import Section, Source
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import Token, comments, split

# What an XeGPU op declares as its own. LLVM main parses these only inside `<{...}>`.
_INHERENT = re.compile(
    r"layout(_(a|b|cd|a_scale|b_scale))?|(input|target)_layout|l[123]_hint"
    r"|packed|transpose|contiguity|subgroup_block_io"
)
_OWN_IN_GENERIC_FORM = ("offsets", "sizes", "strides", "operandSegmentSizes")
_LAYOUT_ORDER = ("layout_a", "layout_b", "layout_cd", "layout_a_scale", "layout_b_scale")
_INDENT = re.compile(r"[ \t]{0,200}")
_REST_OF_LINE = re.compile(r"[ \t]*+(//[^\r\n]*+)?(?=[\r\n]|\Z)")
_LINE_END = re.compile(r"\r\n?|\n")


class Edit(NamedTuple):
    start: int
    end: int
    text: str


@dataclass(eq=False)
class Draft:
    """What is to change in one op, or in a copy of it."""

    op: Op
    # The copy's result, if this is a copy.
    name: str | None = None
    operands: dict[int, str] = field(default_factory=dict)
    # None removes an attribute.
    attributes: dict[str, str | None] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    # Lines to write before the op, after it, and at the top of each of its regions.
    before: list[str | Draft] = field(default_factory=list)
    after: list[str | Draft] = field(default_factory=list)
    entering: dict[int, list[str | Draft]] = field(default_factory=dict)
    # Text for the whole op; empty to remove it.
    replacement: str | None = None
    # The edits turn the op into generic form.
    generic: bool = False


class Editor:
    """Collects drafts for a whole file, and writes it out."""

    def __init__(self, source: Source, strict_properties: bool | None) -> None:
        """With `strict_properties` None, attributes stay in the brackets that they are in."""
        self.source, self.text = source, source.text.text
        self.strict = strict_properties
        self.newline = match[0] if (match := _LINE_END.search(self.text)) else "\n"
        self.drafts: dict[Op, Draft] = {}
        self.loose: list[Edit] = []

    def draft(self, op: Op) -> Draft:
        if op not in self.drafts:
            self.drafts[op] = Draft(op)
        return self.drafts[op]

    def render(self) -> tuple[str, list[tuple[int, int]]]:
        """The new text, and pairs of an offset in it and the offset in the input that it is at."""
        edits = list(self.loose)
        # Insertions at one offset keep their order, which must be that of their ops.
        for op in sorted(self.drafts, key=lambda op: self.source.syntax[op].statement.start):
            edits += self._around(self.drafts[op])
        return _apply(self.text, list(map(self._with_comments, edits)), 0, len(self.text))

    def define(self, section: Section, lines: list[str]) -> None:
        """Add aliases: after those at the top of the section, or else just before its first op."""
        ends = [items[-1].end for items in section.scope.aliases.values()]
        if last := max((end for end in ends if end <= section.start), default=None):
            self.loose.append(self._lines_after(last, lines, ""))
        else:
            self.loose.append(self.lines_before(section.start, lines))

    def lines_before(self, at: int, lines: list[str]) -> Edit:
        gap = self.newline + self._indent_at(at) if self._starts_line(at) else " "
        return Edit(at, at, "".join(line + gap for line in lines))

    def _with_comments(self, edit: Edit) -> Edit:
        """The comments in text that is replaced follow what replaces it."""
        if self.text.find("//", edit.start, edit.end) < 0:
            return edit
        old = self.text[edit.start : edit.end]
        gap = self.newline + ("" if old.endswith(("\r", "\n")) else self._indent_at(edit.end))
        kept = comments(edit.text)
        lost = (comment for comment in comments(old) if comment not in kept)
        return edit._replace(text=edit.text + "".join(f" {comment}{gap}" for comment in lost))

    def _indent_at(self, at: int) -> str:
        found = _INDENT.match(self.text, self.source.text.line_start(at))
        return found[0] if found else ""

    def _starts_line(self, at: int) -> bool:
        return self.source.text.line_start(at) + len(self._indent_at(at)) == at

    def _lines_after(self, at: int, lines: list[str], indent: str) -> Edit:
        """After the line's comment, if nothing else follows on it."""
        rest = _REST_OF_LINE.match(self.text, at)
        at, gap = (rest.end(), self.newline + indent) if rest else (at, " ")
        return Edit(at, at, "".join(gap + line for line in lines))

    def _indent(self, op: Op) -> str:
        return self._indent_at(self.source.syntax[op].statement.start)

    def _written(self, lines: list[str | Draft]) -> list[str]:
        written = []
        # Copies come last, so that each op is followed by its own conversions.
        for line in sorted(lines, key=lambda line: isinstance(line, Draft)):
            if isinstance(line, Draft):
                statement = self.source.syntax[line.op].statement
                copy = _apply(self.text, self._own(line), statement.start, statement.end)[0]
                written += [*self._written(line.before), copy, *self._written(line.after)]
            else:
                written.append(line)
        return written

    def _around(self, draft: Draft) -> list[Edit]:
        syntax = self.source.syntax[draft.op]
        edits = []
        if draft.before:
            edits.append(self.lines_before(syntax.statement.start, self._written(draft.before)))
        edits += self._own(draft)
        for region, lines in draft.entering.items():
            inner = draft.op.regions[region].ops
            indent = self._indent(inner[0]) if inner else self._indent(draft.op) + "  "
            edits.append(self._lines_after(syntax.entries[region], self._written(lines), indent))
        if draft.after:
            after = self._written(draft.after)
            edits.append(self._lines_after(syntax.statement.end, after, self._indent(draft.op)))
        return edits

    def _own(self, draft: Draft) -> list[Edit]:
        syntax = self.source.syntax[draft.op]
        statement = syntax.statement
        if draft.replacement == "":
            return [self._removal(statement.start, statement.end)]
        if draft.replacement is not None:
            return [Edit(statement.start, statement.body[-1].end, draft.replacement)]
        edits = list(draft.edits)
        if draft.name and statement.results:
            edits.append(Edit(statement.results[0].start, statement.results[-1].end, draft.name))
        for at, name in draft.operands.items():
            edits.append(Edit(syntax.operands[at].start, syntax.operands[at].end, name))
        return edits + self._attributes(draft, syntax)

    def _removal(self, start: int, end: int) -> Edit:
        line, rest = self.source.text.line_start(start), _REST_OF_LINE.match(self.text, end)
        if not self._starts_line(start) or not rest or rest[1]:
            return Edit(start, end + (self.text[end : end + 1] == " "), "")
        ending = _LINE_END.match(self.text, rest.end())
        return Edit(line, (ending or rest).end(), "")

    def _attributes(self, draft: Draft, syntax: Syntax) -> list[Edit]:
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
            goes = self._is_property(draft, syntax, name, was)
            value = draft.attributes.get(name, "")
            if value is None or (entry and goes != was):
                gone.add(name)
            if value is not None and goes != was:
                added[goes][name] = f"{name} = {value}" if value else self.source.text.of(entry)
            elif value:
                edits.append(Edit(entry[2].start, entry[-1].end, value))
        # New properties go before the dictionary, and a new dictionary after them.
        at = syntax.attributes_at
        if syntax.dictionary and not syntax.properties and not syntax.statement.generic:
            at = self._space_before(syntax.dictionary.start)
        keyword = _has_keyword(draft.op, syntax)
        for is_property, group in groups.items():
            outer = syntax.properties if is_property else group
            listed = ", ".join(added[is_property].values())
            if group and outer:
                start = outer.start
                if keyword:
                    items = syntax.statement.items
                    start = items[items.index(outer) - 1].start
                edits += self._change_group(start, outer, group, gone, added[is_property])
            elif listed and is_property:
                place = syntax.statement.items[0].end if syntax.statement.generic else at
                edits.append(Edit(place, place, " <{" + listed + "}>"))
            elif listed:
                edits.append(Edit(at, at, " attributes" * keyword + " {" + listed + "}"))
        return edits

    def _is_property(self, draft: Draft, syntax: Syntax, name: str, was: bool | None) -> bool:
        op = draft.op
        if draft.generic and name in _OWN_IN_GENERIC_FORM:
            return True
        if name == "chunk_size" and self.strict:  # no longer a property
            return False
        if not op.name.startswith("xegpu.") or not _INHERENT.fullmatch(name) or self.strict is None:
            return bool(was)
        if self.strict or op.name == "xegpu.convert_layout":
            return True
        if op.name in ("xegpu.dpas", "xegpu.atomic_rmw") and not syntax.statement.generic:
            return False
        return syntax.properties is not None if was is None else was

    def _change_group(
        self, start: int, outer: Token, group: Token, gone: set[str], added: dict[str, str]
    ) -> list[Edit]:
        entries = {entry[0].text.strip('"'): entry for entry in split(group.items)}
        kept = [name for name in entries if name not in gone]
        if len(kept) == len(entries) and not added:
            return []
        if not kept and not added:
            return [Edit(self._space_before(start), outer.end, "")]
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

    def _space_before(self, at: int) -> int:
        """Where the blanks before `at` start; on an earlier line unless that ends in a comment."""
        start = at
        while self.text[start - 1] in " \t\r\n":
            start -= 1
        line = self.source.text.line_start(start)
        wrapped = line != self.source.text.line_start(at)
        return at if wrapped and "//" in self.text[line:start] else start


def _has_keyword(op: Op, syntax: Syntax) -> bool:
    """Whether the op's dictionary follows the word `attributes`."""
    return op.name.endswith((".func", "scf.while")) and not syntax.statement.generic


def _in_order(names: list[str]) -> list[str]:
    """With the layouts of a dpas as a, b, cd."""
    layouts = (name for name in _LAYOUT_ORDER if name in names)
    return [next(layouts) if name in _LAYOUT_ORDER else name for name in names]


def _apply(text: str, edits: list[Edit], start: int, end: int) -> tuple[str, list[tuple[int, int]]]:
    pieces, marks, length = [], [(0, start)], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        assert edit.start >= start, "edits overlap"
        pieces += [text[start : edit.start], edit.text]
        length += edit.start - start + len(edit.text)
        start = edit.end
        marks.append((length, start))
    return "".join(pieces) + text[start:end], marks


def input_offset(marks: list[tuple[int, int]], offset: int) -> int:
    """Where a place in the output was in the input. Inserted text maps to just before itself."""
    at = bisect_right(marks, (offset, float("inf")))
    out, source = marks[at - 1]
    return min(source + offset - out, marks[at][1]) if at < len(marks) else source + offset - out

"""Edits to MLIR text that leave every other byte as it was."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from xeplan.planner.mlir.tokens import Text, comments

_INDENT = re.compile(r"[ \t]{0,200}")
_REST_OF_LINE = re.compile(r"[ \t]*+(//[^\r\n]*+)?(?=[\r\n]|\Z)")
_LINE_END = re.compile(r"\r\n?|\n")

# Pairs of an offset in the new text, and the offset in the old one that it is at.
Marks = list[tuple[int, int]]


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def indent_at(text: Text, at: int) -> str:
    found = _INDENT.match(text.text, text.line_start(at))
    return found[0] if found else ""


def _starts_line(text: Text, at: int) -> bool:
    return text.line_start(at) + len(indent_at(text, at)) == at


def gap_at(text: Text, at: int) -> str:
    """What to put between a new op and the one that starts at `at`."""
    return text.newline + indent_at(text, at) if _starts_line(text, at) else " "


def lines_before(text: Text, at: int, lines: list[str]) -> Edit:
    gap = gap_at(text, at)
    return Edit(at, at, "".join(line + gap for line in lines))


def lines_after(text: Text, at: int, lines: list[str], indent: str) -> Edit:
    """After the line's comment, if nothing else follows on it."""
    rest = _REST_OF_LINE.match(text.text, at)
    at, gap = (rest.end(), text.newline + indent) if rest else (at, " ")
    return Edit(at, at, "".join(gap + line for line in lines))


def removal(text: Text, start: int, end: int) -> Edit:
    """With its line, if nothing else stands on it."""
    rest = _REST_OF_LINE.match(text.text, end)
    if not _starts_line(text, start) or not rest or rest[1]:
        return Edit(start, end + (text.text[end : end + 1] == " "), "")
    ending = _LINE_END.match(text.text, rest.end())
    return Edit(text.line_start(start), (ending or rest).end(), "")


def space_before(text: Text, at: int) -> int:
    """Where the blanks before `at` start; on an earlier line unless that ends in a comment."""
    start = at
    while text.text[start - 1] in " \t\r\n":
        start -= 1
    line = text.line_start(start)
    wrapped = line != text.line_start(at)
    return at if wrapped and "//" in text.text[line:start] else start


def with_comments(text: Text, edit: Edit) -> Edit:
    """The comments in text that is replaced follow what replaces it."""
    if text.text.find("//", edit.start, edit.end) < 0:
        return edit
    old = text.text[edit.start : edit.end]
    gap = text.newline + ("" if old.endswith(("\r", "\n")) else indent_at(text, edit.end))
    kept = comments(edit.text)
    lost = (comment for comment in comments(old) if comment not in kept)
    return edit._replace(text=edit.text + "".join(f" {comment}{gap}" for comment in lost))


def apply(
    text: Text, edits: Iterable[Edit], start: int = 0, end: int | None = None
) -> tuple[str, Marks]:
    """The edited text from `start` to `end`. Insertions at one offset keep their order."""
    pieces, marks, length = [], [(0, start)], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        assert edit.start >= start, "edits overlap"
        pieces += [text.text[start : edit.start], edit.text]
        length += edit.start - start + len(edit.text)
        start = edit.end
        marks.append((length, start))
    return "".join(pieces) + text.text[start:end], marks


def input_offset(marks: Marks, offset: int) -> int:
    """Where a place in the output was in the input. Inserted text maps to just before itself."""
    at = bisect_right(marks, (offset, float("inf")))
    out, source = marks[at - 1]
    return min(source + offset - out, marks[at][1]) if at < len(marks) else source + offset - out

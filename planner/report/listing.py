"""The user's text beside the planned text, line by line."""

from __future__ import annotations

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from xeplan.planner.mlir.edits import Marks, input_offset
from xeplan.planner.mlir.tokens import Text

_WORD = re.compile(r"[%#!@]?[\w$.]+|\s+|.")
# Matching is quadratic, so a longer line is marked from its first change to its last.
_MOST_WORDS = 400

# Text in pieces, each with whether the other side lacks it.
Pieces = list[tuple[str, bool]]


@dataclass(frozen=True)
class ListedLine:
    indent: str
    pieces: Pieces


@dataclass(frozen=True)
class Row:
    # The line of the input that it belongs to.
    line: int
    # A line that the plan adds has no `given`, and one that it removes has no `planned`.
    given: ListedLine | None
    planned: ListedLine | None


def lines_of(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text.removeprefix("\ufeff").rstrip("\r\n"))


def listing(source: Text, text: str, marks: Marks) -> list[Row]:
    """`marks` says where each part of the planned `text` was in the source."""
    given, planned = lines_of(source.text), Text(text, source.file)
    became: list[list[str]] = [[] for _ in given]
    for number, line in enumerate(lines_of(text), 1):
        origin, _ = source.place(input_offset(marks, planned.offset(number, 1)))
        became[min(origin, len(given)) - 1].append(line)
    rows = []
    for number, (old, lines) in enumerate(zip(given, became, strict=True), 1):
        if not lines:
            rows.append(Row(number, _line(old), None))
            continue
        heir = _heir(old, lines)
        for at, new in enumerate(lines):
            if at == heir:
                before, after = _compared(old.lstrip(), new.lstrip())
                rows.append(Row(number, _line(old, before), _line(new, after)))
            else:
                rows.append(Row(number, None, _line(new)))
    return rows


def _line(text: str, pieces: Pieces | None = None) -> ListedLine:
    """Without `pieces`, the other side lacks all of it."""
    words = text.lstrip()
    return ListedLine(
        text.removesuffix(words), [one for one in pieces or [(words, True)] if one[0]]
    )


def _heir(old: str, lines: list[str]) -> int:
    """Which of the lines is the old one, edited: it starts as that does, and shares most words."""
    words = old.split()
    likeness = [(new.split()[:1] == words[:1], len({*words} & {*new.split()})) for new in lines]
    return likeness.index(max(likeness))


def _compared(old: str, new: str) -> tuple[Pieces, Pieces]:
    if old == new:
        return [(old, False)], [(new, False)]
    a, b = _WORD.findall(old), _WORD.findall(new)
    start = _common(a, b)
    end = _common(a[start:][::-1], b[start:][::-1])
    inner_a, inner_b = a[start : len(a) - end], b[start : len(b) - end]
    spans = [(True, 0, len(inner_a), 0, len(inner_b))]
    if max(len(inner_a), len(inner_b)) <= _MOST_WORDS:
        codes = SequenceMatcher(None, inner_a, inner_b, autojunk=False).get_opcodes()
        spans = [(tag != "equal", i, j, k, m) for tag, i, j, k, m in codes]
    head, tail = ("".join(a[:start]), False), ("".join(a[len(a) - end :]), False)
    return (
        [head, *(("".join(inner_a[i:j]), changed) for changed, i, j, _, _ in spans), tail],
        [head, *(("".join(inner_b[k:m]), changed) for changed, _, _, k, m in spans), tail],
    )


def _common(a: list[str], b: list[str]) -> int:
    differing = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))

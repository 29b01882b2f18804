"""MLIR text to a tree of tokens, in which brackets are already matched."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

from xeplan.models import limits
from xeplan.models.errors import InputError

# A token's kind is one character: % ^ # ! @ for the sigils, w for a word, n for a number,
# s for a string, > for the arrow, the opening bracket for a group, else the mark itself.
_TOKEN = re.compile(
    r"""[ \t\r\n\ufeff]*(?:
        (?P<mark>[,=:?*+|]|-(?![>\d])|\#(?=-)|<=)
      | (?P<open>[(\[{<]) | (?P<close>[)\]}>])
      | (?P<sigil>%[\w$.-]+(?:\#\d+)?|[\^\#!@][\w$.]+|@"(?:[^"\\\n]|\\.)*")
      | (?P<w>[A-Za-z_][\w$.]*)
      | (?P<n>-?\d+\.\d*(?:[eE][-+]?\d+)?|-?\d\w*)
      | (?P<arrow>->)
      | (?P<s>"(?:[^"\\\n]|\\.)*")
      | (?P<comment>//[^\r\n]*)
      | (?P<end>\Z) | (?P<bad>.))""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_CLOSER = {"(": ")", "[": "]", "{": "}", "<": ">"}
_SEPARATOR = "// -----"


@dataclass(slots=True, eq=False)
class Token:
    kind: str
    text: str
    start: int
    end: int
    items: list[Token] = field(default_factory=list)

    def leaves(self) -> Iterator[Token]:
        yield self
        for item in self.items:
            yield from item.leaves()


class Text:
    """The input, and positions in it."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text, file
        first = int(text.startswith("\ufeff"))
        self._lines = [first, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]

    def place(self, offset: int) -> tuple[int, int]:
        line = max(bisect_right(self._lines, offset), 1)
        return line, max(offset - self._lines[line - 1], 0) + 1

    def offset(self, line: int, column: int) -> int:
        return self._lines[line - 1] + column - 1

    def line_start(self, offset: int) -> int:
        return self._lines[self.place(offset)[0] - 1]

    def line(self, number: int) -> str:
        end = self._lines[number] if number < len(self._lines) else None
        return self.text[self._lines[number - 1] : end].rstrip("\r\n")

    def error(self, offset: int, message: str) -> InputError:
        return InputError(message, self.file, *self.place(offset))

    def of(self, tokens: list[Token]) -> str:
        return self.text[tokens[0].start : tokens[-1].end] if tokens else ""


def tokenize(source: Text, limited: bool = True) -> list[list[Token]]:
    """The top-level tokens of each `// -----` section."""
    sections: list[list[Token]] = [[]]
    items = sections[0]
    open_groups: list[Token] = []
    names = 0
    for match in _TOKEN.finditer(source.text):
        kind = match.lastgroup or "end"
        text, start, end = match[kind], match.start(kind), match.end()
        if kind in ("mark", "sigil"):
            items.append(Token(text[0] if text != "<=" else "=", text, start, end))
        elif kind in ("w", "n", "s"):
            items.append(Token(kind, text, start, end))
            names += "." in text and kind != "n"
            if names > limits.OPS and limited:
                raise source.error(start, f"the file has more than {limits.OPS:,} ops, the limit")
        elif kind == "open":
            if len(open_groups) == limits.NESTING:
                raise source.error(start, f"nesting is deeper than {limits.NESTING}, the limit")
            open_groups.append(Token(text, text, start, end))
            items.append(open_groups[-1])
            items = open_groups[-1].items
        elif kind == "close":
            if open_groups and _CLOSER[open_groups[-1].kind] == text:
                open_groups.pop().end = end
                items = open_groups[-1].items if open_groups else sections[-1]
            elif not source.text.startswith(">=", start):  # a comparison in an affine set
                raise _unmatched(source, open_groups, text, start)
        elif kind == "arrow":
            items.append(Token(">", text, start, end))
        elif kind == "comment" and not open_groups and text.rstrip() == _SEPARATOR:
            items = []
            sections.append(items)
        elif kind == "bad":
            what = "a string that is never closed" if text == '"' else f"character {text!a}"
            raise source.error(start, f"unexpected {what}")
    if open_groups:
        raise source.error(open_groups[-1].start, f"this `{open_groups[-1].kind}` is never closed")
    return sections


def _unmatched(source: Text, open_groups: list[Token], closer: str, at: int) -> InputError:
    if not open_groups:
        return source.error(at, f"unexpected `{closer}`")
    group = open_groups[-1]
    line, column = source.place(at)
    message = f"this `{group.kind}` is never closed: found `{closer}` at {line}:{column}"
    return source.error(group.start, message)


def split(items: list[Token], kind: str = ",") -> list[list[Token]]:
    """The runs of tokens between separators; none if there are no tokens."""
    parts: list[list[Token]] = [[]]
    for item in items:
        if item.kind == kind:
            parts.append([])
        else:
            parts[-1].append(item)
    return parts if items else []


def kinds(items: list[Token]) -> str:
    return "".join(item.kind for item in items)

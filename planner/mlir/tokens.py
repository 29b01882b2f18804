"""MLIR text to a tree of tokens, in which brackets are already matched."""

from __future__ import annotations

import re
import string
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from xeplan.models import limits
from xeplan.models.errors import InputError
from xeplan.models.lazy import cached_property

# A token's kind is one character: % ^ # ! @ for the sigils, w for a word, n for a number,
# s for a string, > for the arrow, the opening bracket for a group, else the mark itself.
# Repeats are possessive, and what cannot be read takes the rest of the text: all is linear.
_STRING = r'"(?:[^"\\\r\n]++|\\.)*+"'
# The groups are the space before a token; the token; and else what is skipped, or cannot be read.
_TOKEN = re.compile(
    rf"""([ \t\r\n\ufeff]*+)(?:(
        [A-Za-z_][\w$.]*+ | [,=:?*+|(\[)\]}}>] | %[\w$.-]++(?:\s*+\#\d++)?
      | -?\d++(?:\.\d*+(?:[eE][-+]?\d++)?|\w*+) | <=? | ->? | \{{(?!-\#) | \.\.\.
      | [\^\#!](?:[\w$.]++|-(?!>))++ | @[\w$.]++ | @?{_STRING})
      | (//[^\r\n]*+|\{{-\#.*?(?:\#-\}}|\Z)|.*))""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
# By a token's first character. `-` and `<` also start others.
_KINDS = {
    **dict.fromkeys(string.ascii_letters + "_", "w"),
    **dict.fromkeys(string.digits, "n"),
    **{mark: mark for mark in ",=:?*+|.%^#!@"},
    '"': "s",
}
_MARKS = {"->": ">", "<=": "=", "-": "-"}
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*)")
_CLOSER = {"(": ")", "[": "]", "{": "}", "<": ">"}
_KIND = attrgetter("kind")
_SEPARATOR = "// -----"
_INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]{1,32}|\d{1,40})")


@dataclass(slots=True, eq=False)
class Token:
    kind: str
    text: str
    start: int
    end: int
    items: list[Token]

    def leaves(self) -> Iterator[Token]:
        """This token and all within it, in the order of the text."""
        pending = [self]
        while pending:
            token = pending.pop()
            yield token
            pending += reversed(token.items)


# Shared by all tokens but groups, and never added to.
_NO_ITEMS: list[Token] = []


class Text:
    """The input, and positions in it."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text, file
        first = int(text.startswith("\ufeff"))
        self._lines = [first, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]

    @cached_property
    def newline(self) -> str:
        """The first line end, which new lines copy."""
        found = re.search(r"\r\n?|\n", self.text)
        return found[0] if found else "\n"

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
        return InputError(printable(message), self.file, *self.place(offset))

    def of(self, tokens: list[Token]) -> str:
        return self.text[tokens[0].start : tokens[-1].end] if tokens else ""


def printable(text: str) -> str:
    """Text from the input, fit for a message: short, and without bytes that are not UTF-8."""
    short = text if len(text) <= 500 else f"{text[:250]}...{text[-200:]}"
    return short.encode(errors="backslashreplace").decode()


def symbol_name(token: Token) -> str:
    return printable(token.text.lstrip("@").strip('"'))


def comments(text: str) -> list[str]:
    """The comments in a piece of text that starts between two tokens."""
    return [comment for comment in _STRING_OR_COMMENT.findall(text) if comment]


def check_size(text: str, file: str) -> None:
    """Refuse what is too large, before any memory is spent on it."""
    if len(text) > limits.FILE_BYTES:
        raise InputError(f"the file is larger than {limits.FILE_BYTES >> 20} MiB, the limit", file)
    if text.count("\n") + text.count("\r") - text.count("\r\n") > limits.LINES:
        raise InputError(f"the file has more than {limits.LINES:,} lines, the limit", file)
    if len(text) > limits.TOKENS and _TOKEN.subn("", text, limits.TOKENS + 1)[1] > limits.TOKENS:
        raise InputError(f"the file has more than {limits.TOKENS:,} tokens, the limit", file)


def tokenize(source: Text, limited: bool = True) -> list[list[Token]]:
    """The top-level tokens of each `// -----` section."""
    sections: list[list[Token]] = [[]]
    items = sections[0]
    open_groups: list[Token] = []
    ops = functions = end = 0
    for space, text, other in _TOKEN.findall(source.text):
        start = end + len(space)
        if not text:
            end = start + len(other)
            if not _is_skipped(other):
                raise source.error(start, _unreadable(other))
            if items and not open_groups and other.rstrip() == _SEPARATOR:
                items = []
                sections.append(items)
            continue
        end = start + len(text)
        if kind := _KINDS.get(text[0]):
            items.append(Token(kind, text, start, end, _NO_ITEMS))
            if "." in text and (kind == "w" or (kind == "s" and source.text.startswith("(", end))):
                ops += 1
                functions += text.endswith((".func", '.func"'))
                if limited and (ops > limits.OPS or functions > limits.FUNCTIONS):
                    most = (
                        f"{ops - 1:,} ops" if ops > limits.OPS else f"{functions - 1:,} functions"
                    )
                    raise source.error(start, f"the file has more than {most}, the limit")
        elif text in _CLOSER:
            if len(open_groups) == limits.NESTING and limited:
                raise source.error(start, f"nesting is deeper than {limits.NESTING}, the limit")
            group = Token(text, text, start, end, [])
            open_groups.append(group)
            items.append(group)
            items = group.items
        elif text[0] in "-<":
            items.append(Token(_MARKS.get(text, "n"), text, start, end, _NO_ITEMS))
        elif open_groups and _CLOSER[open_groups[-1].kind] == text:
            open_groups.pop().end = end
            items = open_groups[-1].items if open_groups else sections[-1]
        elif not source.text.startswith(">=", start):  # a comparison in an affine set
            raise _unmatched(source, open_groups, text, start)
    if open_groups:
        raise source.error(open_groups[-1].start, f"this `{open_groups[-1].kind}` is never closed")
    return sections


def _is_skipped(text: str) -> bool:
    """A comment, a block of resources, or the nothing at the end."""
    return not text or text.startswith("//") or (text.startswith("{-#") and text.endswith("#-}"))


def _unreadable(rest: str) -> str:
    if rest.startswith("{-#"):
        return "this `{-#` is never closed"
    if rest.startswith(('"', '@"')):
        return "this string is never closed"
    if "\udc80" <= rest[0] <= "\udcff" or rest[0] == "\0":
        return f"unexpected byte 0x{ord(rest[0]) & 0xFF:02x}: MLIR text must be UTF-8"
    return f"unexpected character {rest[0]!a}"


def _unmatched(source: Text, open_groups: list[Token], closer: str, at: int) -> InputError:
    if not open_groups:
        return source.error(at, f"unexpected `{closer}`")
    group = open_groups[-1]
    line, column = source.place(at)
    message = f"this `{group.kind}` is never closed: found `{closer}` at {line}:{column}"
    return source.error(group.start, message)


def split(items: list[Token], kind: str = ",") -> list[list[Token]]:
    """The runs of tokens between separators; none if there are no tokens."""
    part: list[Token] = []
    parts = [part]
    for item in items:
        if item.kind == kind:
            part = []
            parts.append(part)
        else:
            part.append(item)
    return parts if items else []


def kinds(items: list[Token]) -> str:
    return "".join(map(_KIND, items))


def integer(token: Token) -> int | None:
    if token.kind == "n" and token.text.isdigit() and len(token.text) <= 40:
        return int(token.text)
    if not _INTEGER.fullmatch(token.text):
        return None
    return int(token.text, 16 if "x" in token.text else 10)

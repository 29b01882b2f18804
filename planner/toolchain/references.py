"""The user's text as the reference for its plan, even where the compiler would not read it.

A plan is written in spellings that parse. The input may have layouts that the compiler rejects, or
the spellings of a later build. Neither changes what it computes.
"""

from __future__ import annotations

import re

_BRACKETS = r"<(?:[^<>]|<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>)*>"
_LAYOUT = rf"(?:#xegpu\.(?:layout|slice)\s*{_BRACKETS}|#[\w$-]+(?![\w$.<-]))"
_LIST = r"\s*=\s*\[[^\]]*\]"

_EDITS = (
    (r'("(?:[^"\\\n]|\\.)*")|//.*', r"\1"),
    (r"(xegpu\.dpas(?:_mx)?\s[^<{:]*)<(\{[^}]*\})>", r"\1\2"),
    (
        rf"(_strided_slice\s+%[^\s,]+(?:\s*,\s*%\S+)?\s+)(offsets{_LIST}(?:\s*,\s*\w+{_LIST})+)",
        r"\1{\2}",
    ),
    (r"(memref\.alloca?\s*\([^)]*\)\s*)(alignment\s*=\s*\d+)", r"\1{\2}"),
    (rf"(?m)^#[\w$-]+\s*=\s*#xegpu\.(?:layout|slice)\s*{_BRACKETS}", None),
    (rf"(!xegpu\.tensor_desc<[^,>]*(?:,\s*#xegpu\.\w+_attr<[^>]*>)?)\s*,\s*{_LAYOUT}", r"\1"),
    (rf"\b(?:\w+_)?layout\w*\s*=\s*{_LAYOUT}\s*,?", None),
    (r",(\s*\})", r"\1"),
    (r"<\{\s*\}>", None),
    (
        r"xegpu\.convert_layout(\s+%[^\s:<]+\s*):(\s*)(\S*[^\s}])",
        r"builtin.unrealized_conversion_cast\1:\2\3 to \3",
    ),
    (r'"xegpu\.convert_layout"', '"builtin.unrealized_conversion_cast"'),
)


def without_layouts(text: str) -> str:
    """The text in the older spellings, and with no layout. Lines keep their numbers."""
    for pattern, replacement in _EDITS:
        text = re.sub(pattern, replacement or _line_ends, text)
    return text


def _line_ends(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")

"""Read one op that a transform has written as text, among the values of a kernel."""

from __future__ import annotations

import re
from collections.abc import Callable

from xeplan.models.kernel import Op, Value
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.decode import Decoder
from xeplan.planner.mlir.edits import indent_at
from xeplan.planner.mlir.statements import statements
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.mlir.tokens import Text, tokenize

_ALIAS = re.compile(r"[#!][\w$-]++(?![.<])")
_VALUE = re.compile(r"%[\w$.-]+")


def laid_out(text: str, origin: Op) -> str:
    """The lines of `text`, with the line ends and the indentation of the file at `origin`."""
    syntax = syntax_of(origin)
    gap = syntax.text.newline + indent_at(syntax.text, syntax.statement.start)
    return gap.join(text.split("\n"))


def read_op(
    text: str, origin: Op, parent: Op | None, section: Scope, find: Callable[[str], list[Value]]
) -> Op:
    """`find` gives the values that a name stands for. The op and all in it take `origin`'s place.

    It gets a text of its own, which starts with the definitions of the aliases that it uses.
    """
    place = syntax_of(origin)
    definitions = [f"{name} = {tokens}" for name, tokens in _aliases(text, section).items()]
    indented = indent_at(place.text, place.statement.start) + text
    source = Text(place.text.newline.join([*definitions, "", indented]), place.text.file)
    scope = Scope(source)
    *aliases, statement = statements(source, tokenize(source, limited=False)[0], top_level=True)
    scope.aliases = {alias.op: alias.items[1:] for alias in aliases}
    decoder, defined = Decoder(scope), {token.text for token in statement.results}
    for name in set(_VALUE.findall(text)) - defined:
        if values := find(name):
            decoder.names[name] = values
    op = decoder.op(statement, parent)
    for new in (op, *(inner for block in op.regions for inner in block.walk())):
        new.line, new.column, new.inserted = origin.line, origin.column, True
        syntax_of(new).origins = (place.read, *place.origins)
    return op


def _aliases(text: str, section: Scope) -> dict[str, str]:
    """Those that `text` uses, and those that they use in turn, in the order of the file."""
    found: dict[str, str] = {}
    pending = [text]
    while pending:
        for name in _ALIAS.findall(pending.pop()):
            if name in section.aliases and name not in found:
                found[name] = section.source.of(section.aliases[name])
                pending.append(found[name])
    return dict(sorted(found.items(), key=lambda item: section.aliases[item[0]][0].start))

"""Cut a run of tokens into statements, without knowing each op's own syntax.

Line ends mean nothing in MLIR. A statement starts at a list of results followed by `=` and an
op name, or at an op name, which is a dotted word or a string before an operand list.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

from xeplan.planner.mlir.tokens import Text, Token, kinds

_UNDOTTED = {"module", "return", "call", "call_indirect", "unrealized_conversion_cast"}
# `{ name }` is a dictionary with a unit attribute, unless the name is one of these ops.
_LONE_OPS = ("return", ".yield", ".terminator", ".barrier", ".reduce", ".module_end")


@dataclass(slots=True, eq=False)
class Statement:
    results: list[Token]
    name: Token
    items: list[Token] = field(default_factory=list)

    @property
    def op(self) -> str:
        return self.name.text.strip('"')

    @property
    def generic(self) -> bool:
        return self.name.kind == "s"

    @property
    def start(self) -> int:
        return (self.results[0] if self.results else self.name).start

    @property
    def end(self) -> int:
        return (self.items[-1] if self.items else self.name).end

    @property
    def body(self) -> list[Token]:
        """The items, less a trailing `loc(...)`."""
        return without_location(self.items)

    def regions(self) -> list[Token]:
        """The `{...}` groups that hold ops."""
        if self.generic:
            lists = [item for item in self.items[1:] if item.kind == "("]
            return [region for group in lists[:1] for region in group.items if region.kind == "{"]
        return [
            item
            for before, item in zip([self.name, *self.items], self.items, strict=False)
            if item.kind == "{" and before.text != "attributes" and self._holds_ops(item)
        ]

    def _holds_ops(self, group: Token) -> bool:
        items = group.items
        if not items:
            return self.op.startswith("scf.") or self.op.endswith(("module", ".func"))
        if len(items) == 1:
            return items[0].text.endswith(_LONE_OPS)
        return items[0].kind in "%^" or items[1].kind not in "=,#"


def without_location(items: list[Token]) -> list[Token]:
    located = len(items) > 1 and items[-2].text == "loc" and items[-1].kind == "("
    return items[:-2] if located else items


def statements(source: Text, items: list[Token], top_level: bool = False) -> list[Statement]:
    """Ops and block labels; at top level also alias definitions, named by their alias."""
    # Where each statement starts, and where its name is.
    starts, named = list[tuple[int, int]](), -1
    for at in [at for at, item in enumerate(items) if item.kind in "ws%^#!"]:
        if at > named and (name := _name_position(items, at, top_level)) is not None:
            starts.append((at, named := name))
    if items and not (starts and starts[0][0] == 0):
        raise source.error(items[0].start, f"expected an op, found `{items[0].text[:40]}`")
    return [
        Statement(items[at : max(name - 1, at)], items[name], items[name + 1 : end])
        for (at, name), (end, _) in pairwise([*starts, (len(items), 0)])
    ]


def _name_position(items: list[Token], at: int, top_level: bool) -> int | None:
    """Where the name is, if a statement starts at `at`."""
    kind = items[at].kind
    if kind in "ws":
        return at if _is_name(items, at) else None
    if kind == "^":
        return at if kinds(items[at + 1 : at + 3]).removeprefix("(").startswith(":") else None
    if kind in "#!":
        return at if top_level and kinds(items[at + 1 : at + 2]) == "=" else None
    if at and items[at - 1].kind == ",":
        return None
    while at + 2 < len(items) and items[at].kind == "%":
        at += 3 if items[at + 1].kind == ":" and items[at + 2].kind == "n" else 1
        mark = items[at].kind if at < len(items) else ""
        if mark == "=" and at + 1 < len(items):
            return at + 1 if _is_name(items, at + 1) or items[at + 1].text == "constant" else None
        if mark != ",":
            break
        at += 1
    return None


def _is_name(items: list[Token], at: int) -> bool:
    token = items[at]
    if token.kind == "s":
        return kinds(items[at + 1 : at + 2]) == "("
    return token.kind == "w" and ("." in token.text or token.text in _UNDOTTED)

"""Types and attribute values, with a section's aliases resolved."""

from __future__ import annotations

import re
from typing import Any

from pydantic import ValidationError

from xeplan.models import limits
from xeplan.models.base import first_fault
from xeplan.models.errors import InputError
from xeplan.models.layout import FIELDS, AnyLayout, Layout, Shape, Slice
from xeplan.models.types import DYNAMIC, Type, element_bits
from xeplan.planner.mlir.affine import strided
from xeplan.planner.mlir.statements import Statement
from xeplan.planner.mlir.tokens import Text, Token, integer, kinds, split, tokenize

_SHAPED = {
    "vector": "vector",
    "memref": "memref",
    "!xegpu.tensor_desc": "tensor_desc",
    "!xegpu.mem_desc": "mem_desc",
}
_MEMREF_RANK = 32
_LAYOUTS = ("#xegpu.layout", "#xegpu.slice")
_OTHER_TYPES = ("tensor", "complex", "tuple")
_LAYOUT_NAME = re.compile(r"(input_|target_)?layout|layout_(cd|[ab](_scale)?|(result|operand)_\d+)")
# Over token kinds: a name, and then perhaps one value of any sort, with its type.
_ENTRY = re.compile(r"[ws](=([#!ws]<?|-?n|[\[{]|w\(|w\[<|@(::@)*|\(>(\(|[w!]<?))(:[w!]<?)?)?")
_SEPARATORS = (",", "->", "to", "into", "from")
_SHAPE = re.compile(r"((?:(?:\d++|[?*])x)*+)(.*)")


def _is_element(name: str) -> bool:
    if name.startswith("!"):
        return True
    return name in (*_OTHER_TYPES, "none") or (len(name) < 20 and bool(element_bits(name)))


def _named(entries: list[list[Token]]) -> dict[str, list[Token]]:
    return {x[0].text: x[2:] for x in entries if len(x) > 2 and x[0].kind + x[1].kind == "w="}


def _is_alias(token: Token) -> bool:
    return token.kind in "#!" and "." not in token.text


class Scope:
    """Reads types and attributes in one `// -----` section of a file, with its aliases."""

    def __init__(self, source: Text) -> None:
        self.source = source
        self.aliases: dict[str, list[Token]] = {}
        # Where the first op starts. Only aliases defined before it are sure to be in scope.
        self.start = 0
        # Whether a 0-D vector has been read.
        self.has_points = False
        self._defined: set[str] = set()
        self._types: dict[str | Token, Type] = {}
        self._values: dict[str | Token, Any] = {}
        self._layouts: dict[str | Token, AnyLayout] = {}
        self._lists: dict[str, Shape] = {}

    def resolve(self, items: list[Token]) -> list[Token]:
        """Follow aliases to the tokens that define the value."""
        first = items
        for _ in range(limits.NESTING):
            if len(items) != 1 or not _is_alias(items[0]):
                return items
            items = self._definition(items[0])
        message = f"this alias leads through more than {limits.NESTING} others, the limit"
        raise self._error(first, message)

    def check_aliases(self, tokens: list[Token]) -> None:
        """Every alias within `tokens`, and those that they use in turn, must be defined."""
        pending = [tokens]
        while pending:
            items = pending.pop()
            for at, item in enumerate(items):
                if item.items:
                    pending.append(item.items)
                elif item.kind in "#!" and _is_alias(item) and kinds(items[at + 1 : at + 2]) != "<":
                    definition = self._definition(item)
                    if item.text not in self._defined:
                        self._defined.add(item.text)
                        pending.append(definition)

    def _definition(self, use: Token) -> list[Token]:
        items = self.aliases.get(use.text)
        if items is None:
            self._defined.clear()
            raise self._error([use], f"undefined alias `{use.text}`")
        # Only locations may be used before they are defined.
        if items[-1].end > use.start and items[0].text != "loc":
            self._defined.clear()
            raise self._error([use], f"alias `{use.text}` is used before its definition")
        return items

    def _keyed(self, items: list[Token]) -> tuple[list[Token], str | Token]:
        """The resolved tokens, and what to cache their meaning by."""
        if len(items) != 1 or not _is_alias(items[0]):
            return items, self.source.of(items)
        resolved = self.resolve(items)
        return resolved, resolved[0]

    def dictionary(self, group: Token) -> dict[str, Any]:
        found = {}
        for entry in split(group.items):
            if not _ENTRY.fullmatch(kinds(entry)):
                raise self._error(entry or [group], "expected `name = value`, and then `,` or `}`")
            name = entry[0].text.strip('"')
            if name in found:
                raise self._error(entry, f"`{name}` is given twice")
            found[name] = self.value(entry[2:]) if entry[2:] else True
            if _LAYOUT_NAME.fullmatch(name) and not isinstance(found[name], AnyLayout):
                raise self._error(entry, f"`{name}` must be a #xegpu.layout or a #xegpu.slice")
        return found

    def value(self, items: list[Token]) -> Any:
        """A layout, an integer, a tuple of integers, or else the text."""
        items, key = self._keyed(items)
        if key not in self._values:
            self._values[key] = self._value(items)
        return self._values[key]

    def _value(self, items: list[Token]) -> Any:
        first, shape = items[0], kinds(items)
        if first.text in _LAYOUTS:
            return self.layout(items)
        if shape in ("n", "n:w") and (number := integer(first)) is not None:
            return number
        listed = first.items if shape == "[" else None
        if shape == "w<" and first.text == "array":
            listed = items[1].items[2:]
        if shape == "#<" and first.text == "#xegpu.range" and kinds(items[1].items) == "[":
            listed = items[1].items[0].items
        if listed is not None:
            numbers = tuple(
                integer(part[0]) if kinds(part) in ("n", "n:w") else None for part in split(listed)
            )
            if None not in numbers:
                return numbers
        return self.source.of(items)

    def integers(self, items: list[Token], around: Token) -> Shape:
        key = self.source.of(items)
        if key not in self._lists:
            values = self._value(items) if kinds(items) == "[" else None
            if not isinstance(values, tuple):
                raise self._error(items or [around], "expected a list of integers")
            self._lists[key] = values
        return self._lists[key]

    def parameters(self, group: Token) -> dict[str, list[Token]]:
        """The `name = value` entries of `<...>`."""
        return _named(split(group.items))

    def entries(self, statement: Statement) -> dict[str, list[Token]]:
        """The attributes of an op in generic form, unparsed."""
        groups = [t.items[0] if t.kind == "<" and t.items else t for t in statement.items]
        return {k: v for g in groups if g.kind == "{" for k, v in self.parameters(g).items()}

    def layout(self, items: list[Token], depth: int = 0) -> AnyLayout:
        items, key = self._keyed(items)
        if key not in self._layouts:
            if kinds(items) != "#<" or items[0].text not in _LAYOUTS or depth > 2 * limits.RANK:
                raise self._error(items, "expected #xegpu.layout<...> or #xegpu.slice<...>")
            try:
                self._layouts[key] = self._layout(items[0].text, items[1], depth)
            except ValidationError as error:
                raise self._error(items, f"invalid layout: {first_fault(error)}") from None
        return self._layouts[key]

    def _layout(self, name: str, group: Token, depth: int) -> AnyLayout:
        entries = split(group.items)
        fields = _named(entries)
        if name == "#xegpu.slice":
            if len(entries) != 2 or not entries[0] or set(fields) != {"dims"}:
                raise self._error([group], "expected #xegpu.slice<LAYOUT, dims = [...]>")
            parent = self.layout(entries[0], depth + 1)
            return Slice(parent=parent, dims=self.integers(fields["dims"], group))
        if len(fields) != len(entries) or not set(fields) <= set(FIELDS):
            message = (
                "write a layout's fields as `sg_layout = [8, 4]`, each at most once; "
                f"they are {', '.join(FIELDS)}"
            )
            raise self._error([group], message)
        return Layout(**{key: self.integers(value, group) for key, value in fields.items()})

    def type(self, items: list[Token]) -> Type:
        items, key = self._keyed(items)
        if key not in self._types:
            self._types[key] = self._type(items)
        return self._types[key]

    def type_list(self, items: list[Token], around: Token) -> list[list[Token]]:
        """The types of a list that `,`, `->`, `to`, `into` and `from` separate."""
        parts: list[list[Token]] = [[]]
        for item in items:
            for token in item.items if item.kind == "(" else (item,):
                if token.text not in _SEPARATORS:
                    parts[-1].append(token)
                elif parts[-1]:
                    parts.append([])
                else:
                    raise self._error([token], f"expected a type, found `{token.text}`")
        if parts == [[]] and kinds(items) == "(":
            return []
        if not parts[-1]:
            raise self._error(items[-1:] or [around], "expected a type after this")
        return parts

    def _type(self, items: list[Token]) -> Type:
        name, length = items[0].text, 1 + (kinds(items[1:2]) == "<")
        if items[0].kind not in "w!":
            raise self._error(items, f"expected a type, found `{name}`")
        if name not in _SHAPED and not _is_element(name):
            raise self._error(items, f"unknown type `{name}`")
        if len(items) > length:
            raise self._error(items[length:], f"unexpected `{items[length].text}` after a type")
        if name not in _SHAPED:
            return Type("scalar", name)
        parts = split(items[-1].items)
        if not parts or not all(parts):
            raise self._error(items, f"`{name}` needs a shape and an element type")
        match = _SHAPE.match("".join(token.text for token in parts[0]))
        assert match
        extents, element = match[1].split("x", _MEMREF_RANK + 1)[:-1], match[2]
        if len(extents) > _MEMREF_RANK or any(len(extent) > 18 for extent in extents):
            raise self._error(items, "this shape is above the limits on rank and extent")
        shape = tuple(int(extent) if extent.isdigit() else DYNAMIC for extent in extents)
        if element == parts[0][-1].text:
            element = self.resolve(parts[0][-1:])[0].text
        if not _is_element(element.partition("<")[0]) and not element.startswith("vector<"):
            raise self._error(items, f"expected a shape and an element type, found `{match[0]}`")
        fields: dict[str, Any] = {"kind": _SHAPED[name], "element": element, "shape": shape}
        for part in parts[1:]:
            fields |= self._parameter(self.resolve(part))
            if name == "memref" and self.resolve(part)[0].text not in ("strided", "affine_map"):
                fields["space"] = self.source.of(self.resolve(part))
        if any(len(fields.get(key, shape)) != len(shape) for key in ("strides", "block")):
            raise self._error(items, "expected one stride or block size for each dimension")
        if min(fields.get("block") or (1,)) < 1:
            raise self._error(items, "a block size must be positive")
        found = Type(**fields, written=self.source.of(items))
        if found.is_vector and found.bits and not shape:
            self.has_points = True
            return Type("scalar", str(found))
        if found.kind != "memref":
            self._check_tile(found, items)
        return found

    def _parameter(self, items: list[Token]) -> dict[str, Any]:
        """What one of a type's parameters says about it."""
        name = items[0].text
        if name in _LAYOUTS:
            return {"layout": self.layout(items)}
        words = {leaf.text for item in items for leaf in item.leaves()}
        fields: dict[str, Any] = {}
        if name == "3" or words & {"slm", "workgroup"}:
            fields["in_slm"] = True
        if len(items) != 2:
            return fields
        if name == "affine_map":
            sides = [[leaf.text for leaf in item.leaves()] for item in items[1].items]
            if sides[:1] == sides[-1:]:
                return {}
            if not (found := strided(items[1].items)):
                message = "this layout is no sum of strides, so no LLVM lowers the memref"
                raise self._error(items, f"{message}; run `mlir-opt --normalize-memrefs` first")
            return {"strides": found[0], "offset": found[1]}
        if name == "strided" and kinds(items[1].items[:1]) == "[":
            steps = [integer(part[0]) for part in split(items[1].items[0].items) if part]
            fields["strides"] = tuple(DYNAMIC if step is None else step for step in steps)
            if len(parts := split(items[1].items)) == 2 and kinds(parts[1][:2]) == "w:":
                fields["offset"] = integer(parts[1][-1])
        for key, value in self.parameters(items[1]).items():
            if key == "array_length":
                fields[key] = integer(value[0]) or 0
            elif key in ("stride", "block"):
                fields["strides" if key == "stride" else key] = self.integers(value, items[1])
        return fields

    def _check_tile(self, tile: Type, items: list[Token]) -> None:
        if not tile.bits or not tile.shape or min(*tile.shape, tile.array_length) < 1:
            raise self._error(items, "expected a fixed, non-empty shape and a number type")
        if len(tile.shape) > limits.RANK:
            raise self._error(items, f"rank {len(tile.shape)} is above the limit, {limits.RANK}")
        if max(tile.shape) > limits.EXTENT or tile.size * tile.array_length > limits.TILE_ELEMENTS:
            raise self._error(
                items,
                f"`{tile}` is above the limit of {limits.EXTENT:,} per dimension "
                f"and {limits.TILE_ELEMENTS:,} elements per tile",
            )

    def _error(self, items: list[Token], message: str) -> InputError:
        return self.source.error(items[0].start, message)


def _fragment(text: str, what: str, scope: Scope | None) -> tuple[Scope, list[Token]]:
    """Text from outside a file, as tokens, with the layout aliases of `scope` written out."""
    if scope is not None:
        known = scope
        text = re.sub(
            r"#[\w$-]++(?!\.)",
            lambda m: str(known.layout(known.aliases[m[0]])) if m[0] in known.aliases else m[0],
            text,
        )
    source = Text(text, what)
    items = tokenize(source)[0]
    if not items:
        raise source.error(0, "expected a value, found nothing")
    return Scope(source), items


def parse_layout(text: str, what: str = "layout", aliases: Scope | None = None) -> AnyLayout:
    """A layout as typed by a user: `#xegpu.` may be left out, and so may `layout<...>`."""
    for opening, closing in ("[]", "<>"):
        if text.count(opening) != text.count(closing):
            raise InputError(f"each `{opening}` needs its `{closing}`", what)
    text = re.sub(r"(?<![\w.#])(?:xegpu\.)?(layout|slice)\s*<", r"#xegpu.\1<", text.strip())
    if not text.startswith("#"):
        text = f"#xegpu.layout{text}" if text.startswith("<") else f"#xegpu.layout<{text}>"
    scope, items = _fragment(text, what, aliases)
    layout = scope.layout(items)
    if not layout.flatten()[0].written():
        raise InputError("the layout has no field", what)
    return layout


def parse_vector_type(text: str, what: str = "type") -> Type:
    """`8x2xbf16` or `vector<8x2xbf16>`."""
    text = text.strip()
    scope, items = _fragment(text if text.startswith("vector<") else f"vector<{text}>", what, None)
    return scope.type(items)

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
from xeplan.planner.mlir.tokens import Text, Token, kinds, split, tokenize

_SHAPED = {
    "vector": "vector",
    "memref": "memref",
    "!xegpu.tensor_desc": "tensor_desc",
    "!xegpu.mem_desc": "mem_desc",
}
_LAYOUTS = ("#xegpu.layout", "#xegpu.slice")
_INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]{1,32}|\d{1,40})")


def integer(token: Token) -> int | None:
    if not _INTEGER.fullmatch(token.text):
        return None
    return int(token.text, 16 if "x" in token.text else 10)


class Scope:
    """Reads types and attributes in one section of a file."""

    def __init__(self, source: Text) -> None:
        self.source = source
        self.aliases: dict[str, list[Token]] = {}
        self._types: dict[str, Type] = {}
        self._layouts: dict[str, AnyLayout] = {}

    def resolve(self, items: list[Token]) -> list[Token]:
        """Follow aliases to the tokens that define the value."""
        for _ in range(limits.NESTING):
            if len(items) != 1 or items[0].kind not in "#!" or "." in items[0].text:
                return items
            if items[0].text not in self.aliases:
                raise self._error(items, f"undefined alias `{items[0].text}`")
            items = self.aliases[items[0].text]
        raise self._error(items, "an alias is defined in terms of itself")

    def dictionary(self, group: Token) -> dict[str, Any]:
        found = {}
        for entry in split(group.items):
            if not re.match(r"[ws](=.|$)", kinds(entry)):
                raise self._error(entry or [group], "expected `name = value`")
            found[entry[0].text.strip('"')] = self.value(entry[2:]) if entry[2:] else True
        for name, value in found.items():
            if re.fullmatch(r"(\w+t_)?layout(_\w+)?", name) and not isinstance(value, AnyLayout):
                raise self._error([group], f"`{name}` must be a #xegpu.layout or a #xegpu.slice")
        return found

    def value(self, items: list[Token]) -> Any:
        """A layout, an integer, a tuple of integers, or else the text."""
        items = self.resolve(items)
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
            numbers = tuple(integer(part[0]) if part else None for part in split(listed))
            if None not in numbers:
                return numbers
        return self.source.of(items)

    def integers(self, items: list[Token], around: Token) -> Shape:
        values = self.value(items) if items and items[0].kind == "[" else None
        if not isinstance(values, tuple):
            raise self._error(items or [around], "expected a list of integers")
        return values

    def parameters(self, group: Token) -> dict[str, list[Token]]:
        """The `name = value` entries of `<...>`."""
        entries = [entry for entry in split(group.items) if kinds(entry[:2]) == "w=" and entry[2:]]
        return {entry[0].text: entry[2:] for entry in entries}

    def layout(self, items: list[Token], depth: int = 0) -> AnyLayout:
        items = self.resolve(items)
        text = self.source.of(items)
        if text not in self._layouts:
            if kinds(items) != "#<" or items[0].text not in _LAYOUTS or depth > 2 * limits.RANK:
                raise self._error(items, "expected #xegpu.layout<...> or #xegpu.slice<...>")
            try:
                self._layouts[text] = self._layout(items[0].text, items[1], depth)
            except ValidationError as error:
                raise self._error(items, f"invalid layout: {first_fault(error)}") from None
        return self._layouts[text]

    def _layout(self, name: str, group: Token, depth: int) -> AnyLayout:
        entries, fields = split(group.items), self.parameters(group)
        if name == "#xegpu.slice":
            if len(entries) != 2 or not entries[0] or set(fields) != {"dims"}:
                raise self._error([group], "expected #xegpu.slice<LAYOUT, dims = [...]>")
            parent = self.layout(entries[0], depth + 1)
            return Slice(parent=parent, dims=self.integers(fields["dims"], group))
        if len(fields) != len(entries) or not set(fields) <= set(FIELDS):
            raise self._error([group], f"a layout takes each of {', '.join(FIELDS)} at most once")
        return Layout(**{key: self.integers(value, group) for key, value in fields.items()})

    def type(self, items: list[Token]) -> Type:
        items = self.resolve(items)
        text = self.source.of(items)
        if text not in self._types:
            self._types[text] = self._type(items)
        return self._types[text]

    def _type(self, items: list[Token]) -> Type:
        name = items[0].text
        if kinds(items) not in ("w", "!", "w<", "!<"):
            raise self._error(items, "expected a type")
        if name not in _SHAPED or len(items) == 1:
            if kinds(items) == "w" and name != "none" and element_bits(name) is None:
                raise self._error(items, f"unknown type `{name}`")
            return Type("scalar", name)
        parts = split(items[1].items)
        if not parts or not all(parts):
            raise self._error(items, f"`{name}` needs a shape and an element type")
        spelled = "".join(token.text for token in parts[0])
        match = re.fullmatch(r"((?:(?:\d{1,18}|[?*])x)*)(.+)", spelled)
        assert match
        extents = match[1].split("x")[:-1]
        shape = tuple(int(extent) if extent.isdigit() else DYNAMIC for extent in extents)
        element = self.type(parts[0][-1:]).element if match[2] in self.aliases else match[2]
        fields: dict[str, Any] = {"kind": _SHAPED[name], "element": element, "shape": shape}
        for part in parts[1:]:
            fields |= self._parameter(self.resolve(part))
        found = Type(**fields)
        if found.kind in ("vector", "tensor_desc"):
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
        if name == "strided" and kinds(items[1].items[:1]) == "[":
            steps = [integer(part[0]) for part in split(items[1].items[0].items) if part]
            fields["strides"] = tuple(DYNAMIC if step is None else step for step in steps)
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
            r"#[\w$]+(?![\w$.])",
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

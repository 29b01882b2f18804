"""Text for what a plan adds: names, aliases, and descriptor types."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import count

from xeplan.models.errors import InputError
from xeplan.models.kernel import Kernel
from xeplan.models.layout import AnyLayout, Shape, dimensions
from xeplan.models.types import Type
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.edits import Edit
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.mlir.tokens import Token, split


def _stem(name: str) -> str:
    """A name that can take a suffix: `%12` and `%r#0` cannot."""
    return re.sub(r"^(?=\d)", "v", re.sub(r"\W", "_", name.lstrip("%#")))


def names_in(kernel: Kernel) -> set[str]:
    """The names of its values, those inside ops that we do not read included."""
    syntax = syntax_of(kernel.function)
    written = syntax.text.text[syntax.statement.start : syntax.statement.end]
    read, now = ({v.name.partition("#")[0] for v in k.values} for k in (kernel.as_read, kernel))
    return set(re.findall(r"%[\w$.-]+", written)) - read | now


def type_text(kind: Type) -> str:
    """A type as text. Unlike `str`, it keeps strides, memory spaces and other parameters."""
    return str(kind) if kind.kind in ("scalar", "vector") else kind.written


def base_type_text(memref: Type) -> str:
    """The type of the buffer that `memref.extract_strided_metadata` gives."""
    space = f", {memref.space}" if memref.space else ""
    return f"memref<{memref.element}{space}>"


def fresh(taken: set[str], sigil: str, name: str, suffix: str) -> str:
    stem = f"{sigil}{_stem(name)}_{suffix}"
    found = next(n for n in (f"{stem}{i if i > 1 else ''}" for i in count(1)) if n not in taken)
    taken.add(found)
    return found


@dataclass(frozen=True)
class Alias:
    name: str
    layout: AnyLayout
    definition: str


class Aliases:
    """One section's names for layouts. Those that it already has are used again."""

    def __init__(self, scope: Scope, taken: set[str]) -> None:
        """`taken` is shared by a file's sections, as it may be compiled without splitting it."""
        self._taken = taken
        self._added: dict[str, Alias] = {}
        self._used: dict[str, Alias] = {}
        self._names: dict[AnyLayout, str] = {}
        for name, tokens in scope.aliases.items():
            if (
                tokens[0].text in ("#xegpu.layout", "#xegpu.slice")
                and tokens[0].start < scope.start
            ):
                try:
                    self._names.setdefault(scope.layout(tokens), name)
                except InputError:
                    continue  # nothing uses it, or reading the kernel would have failed

    def adopt(self, alias: Alias) -> None:
        """Use one that was added for another kernel."""
        self._names[alias.layout], self._added[alias.name] = alias.name, alias

    def name(self, layout: AnyLayout, user: str) -> str:
        if layout not in self._names:
            name = fresh(self._taken, "#", user, "layout")
            self.adopt(Alias(name, layout, f"{name} = {layout}"))
        name = self._names[layout]
        if name in self._added:
            self._used[name] = self._added[name]
        return name

    def take_used(self) -> dict[str, Alias]:
        """The added ones that were named since the last call."""
        used, self._used = self._used, {}
        return used


@dataclass(frozen=True)
class Descriptor:
    """What a plan decides of a descriptor's type."""

    shape: Shape
    array_length: int
    layout: AnyLayout | None


def retyped(scope: Scope, tokens: list[Token], wanted: Descriptor, layout: str) -> list[Edit]:
    """Edit a descriptor type, keeping its other parameters. `layout` is the text to use."""
    kind = scope.type(tokens)
    if wanted == Descriptor(kind.shape, kind.array_length, kind.layout):
        return []
    first, *parts = split(scope.resolve(tokens)[1].items)
    same_shape = wanted.shape == kind.shape
    texts = [scope.source.of(first) if same_shape else f"{dimensions(wanted.shape)}x{kind.element}"]
    settings = [f"array_length = {wanted.array_length} : i64"] if wanted.array_length > 1 else []
    for part in parts:
        resolved = scope.resolve(part)
        if resolved[0].text in ("#xegpu.layout", "#xegpu.slice"):
            continue
        if wanted.array_length == kind.array_length:
            texts.append(scope.source.of(part))
        else:
            others = split(resolved[-1].items)
            settings += [scope.source.of(e) for e in others if e and e[0].text != "array_length"]
    if wanted.array_length != kind.array_length and settings:
        texts.append(f"#xegpu.block_tdesc_attr<{', '.join(settings)}>")
    if wanted.layout:
        texts.append(layout)
    text = f"!xegpu.tensor_desc<{', '.join(texts)}>"
    return [Edit(tokens[0].start, tokens[-1].end, text)]

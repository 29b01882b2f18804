"""A kernel under construction: its lines, its names, and the handles that stand for its values."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import count

from xeplan.models import limits
from xeplan.models.errors import InputError
from xeplan.models.layout import AnyLayout, Shape, dimensions
from xeplan.models.types import element_bits

INTEGERS = ("i8", "i16", "i32", "i64")
FLOATS = ("f16", "bf16", "f32", "f64")
# Generated names start with a digit or hold a dot, so they never meet a user's.
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_INDEX_LIMIT = 2**63


@dataclass(eq=False)
class Line:
    """One line of MLIR, cut where its attributes go."""

    head: str
    tail: str = ""
    pins: dict[str, AnyLayout] = field(default_factory=dict)

    def __str__(self) -> str:
        pins = ", ".join(f"{key} = {layout}" for key, layout in self.pins.items())
        return " ".join(filter(None, (self.head.rstrip(), pins and f"{{{pins}}}", self.tail)))


@dataclass(eq=False)
class Scope:
    """The body of the kernel or of a loop. Its values cannot be used once it is closed."""

    draft: Draft
    yielded: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Handle:
    name: str
    _scope: Scope

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"


@dataclass(frozen=True, eq=False, repr=False)
class Buffer(Handle):
    """A memref argument."""

    shape: Shape
    element: str

    @property
    def type(self) -> str:
        return f"memref<{dimensions(self.shape)}x{self.element}>"


@dataclass(frozen=True, eq=False, repr=False)
class Anchor(Handle):
    """Something that can be pinned: a store, a prefetch or a tile."""

    shape: Shape
    _line: Line
    _attribute: str


@dataclass(frozen=True, eq=False, repr=False)
class Tile(Anchor):
    """A vector."""

    element: str

    @property
    def type(self) -> str:
        return f"vector<{dimensions(self.shape)}x{self.element}>"


@dataclass(frozen=True, eq=False, repr=False)
class Index(Handle):
    """An offset. `+`, `-`, `*`, `//` and `%` work on these and on Python's integers."""

    def __add__(self, other: Index | int) -> Index:
        return self._scope.draft.arithmetic("addi", self, other)

    def __mul__(self, other: Index | int) -> Index:
        return self._scope.draft.arithmetic("muli", self, other)

    def __sub__(self, other: Index | int) -> Index:
        return self._scope.draft.arithmetic("subi", self, other)

    def __rsub__(self, other: int) -> Index:
        return self._scope.draft.arithmetic("subi", other, self)

    def __floordiv__(self, other: Index | int) -> Index:
        return self._scope.draft.arithmetic("divui", self, other)

    def __mod__(self, other: Index | int) -> Index:
        return self._scope.draft.arithmetic("remui", self, other)

    __radd__, __rmul__ = __add__, __mul__


class Draft:
    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        # Index constants and descriptors, by name. They come first, so any scope can use them.
        self.prologue: dict[str, str] = {}
        self.lines: list[Line] = []
        self.scopes = [Scope(self)]
        self._taken: set[str] = set()
        self._numbers = count()

    def scope(self) -> Scope:
        if self.scopes[-1].yielded:
            raise InputError("`next` must be the last call in its loop")
        return self.scopes[-1]

    def fresh(self, name: str | None = None) -> str:
        self.scope()
        if name is None:
            return f"%{next(self._numbers)}"
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(f"{name!r} cannot name a value: use letters, digits and `_`")
        if name in self._taken:
            raise InputError(f"the name `{name}` is already taken")
        self._taken.add(name)
        return f"%{name}"

    def add(self, head: str, tail: str = "") -> Line:
        self.scope()
        self.lines.append(Line("  " * (len(self.scopes) + 1) + head, tail))
        return self.lines[-1]

    def require(self, kind: type[Handle], *values: object, in_scope: bool = True) -> None:
        for value in values:
            if not isinstance(value, kind):
                raise InputError(f"expected {kind.__name__}, not {value!r}")
            if value._scope.draft is not self:
                raise InputError(f"`{value.name}` belongs to another kernel")
            if in_scope and value._scope not in self.scopes:
                message = f"`{value.name}` is used after its loop; carry it out through `results`"
                raise InputError(message)

    def index(self, value: Index | int) -> str:
        if not is_integer(value):
            self.require(Index, value)
        if isinstance(value, Index):
            return value.name
        if abs(value) >= _INDEX_LIMIT:
            raise InputError("an index must fit in 64 bits")
        self.prologue[f"%c.{value}"] = f"arith.constant {value} : index"
        return f"%c.{value}"

    def new_index(self, text: str) -> Index:
        result = self.fresh()
        self.add(f"{result} = {text}")
        return Index(result, self.scope())

    def arithmetic(self, op: str, left: Index | int, right: Index | int) -> Index:
        if op in ("divui", "remui") and isinstance(right, int) and right < 1:
            raise InputError("an index can be divided only by a positive number")
        return self.new_index(f"arith.{op} {self.index(left)}, {self.index(right)} : index")

    def descriptor(self, buffer: Buffer, shape: Shape) -> tuple[str, str]:
        """The name and type of the descriptor for tiles of this shape."""
        name = f"{buffer.name}.{dimensions(shape)}"
        kind = f"!xegpu.tensor_desc<{dimensions(shape)}x{buffer.element}>"
        self.prologue[name] = f"xegpu.create_nd_tdesc {buffer.name} : {buffer.type} -> {kind}"
        return name, kind


def is_integer(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def shape_of(values: object, most: int = limits.EXTENT) -> Shape:
    if not isinstance(values, tuple | list) or not all(map(is_integer, values)):
        raise InputError(f"a shape must be a tuple of integers, not {values!r}")
    shape = tuple(values)
    if not 1 <= len(shape) <= limits.RANK or not all(1 <= extent <= most for extent in shape):
        raise InputError(f"a shape has 1 to {limits.RANK} extents from 1 to {most}, unlike {shape}")
    return shape


def bits_of(element: str) -> int:
    if element not in (*INTEGERS, *FLOATS):
        known = ", ".join((*INTEGERS, *FLOATS))
        raise InputError(f"{element!r} is not an element type; the builder has {known}")
    return element_bits(element) or 0


def symbol(name: str) -> str:
    """Any text as a symbol name: quoted, with bytes that could end the quote as hex escapes."""
    if _NAME.fullmatch(name):
        return f"@{name}"
    data = name.encode("utf-8", "replace")
    plain = "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data)
    return f'@"{plain}"'

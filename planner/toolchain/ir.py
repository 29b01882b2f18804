"""A compiler's generic form as a tree.

This reads only what a compiler printed, one op to a line, never a user's text. It shares nothing
with the planner's reader, which it judges.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod

# MLIR's mark for a `?`, and for an entry that an operand gives.
DYNAMIC = -(2**63)

_OP = re.compile(r'(?:(%[^=]*) = )?"([\w.]+)"\(([^)]*)\)(?:\[[^\]]*\])? ?')
_RESULT = re.compile(r"(%\w+)(?::(\d+))?")
_SHAPED = re.compile(r"(?:!xegpu\.)?(vector|memref|tensor_desc|mem_desc)<((?:[\d?]+x)*)([^,>]*)")
_PUNCTUATION = re.compile(r'"(?:[^"\\]|\\.)*"|array<[^>]*>|->|[<>]=|[<({\[>)}\],]')
_PLACE = re.compile(r'"(?:-|<stdin>)":(\d+):(\d+)')
_INTEGER = re.compile(r"(?<!\w)-?\d+")
_IN_SLM = re.compile(r"(?:, 3(?: : i\d+)?|<workgroup>|<slm>|ptr<3)>$")


@dataclass(frozen=True, slots=True)
class IrType:
    text: str
    # "vector", "memref", "tensor_desc", "mem_desc", or else "scalar".
    kind: str
    shape: tuple[int, ...]
    element: str

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def strides(self) -> list[int]:
        """Those of a `strided<...>` layout; none if it has no such layout."""
        found = re.search(r"strided<\[(.*?)\]", self.text)
        return [_size(word) for word in split_list(found[1])] if found else []

    @property
    def offset(self) -> int:
        found = re.search(r"offset: ([-\d?]+)", self.text)
        return _size(found[1]) if found else 0

    @property
    def in_slm(self) -> bool:
        return bool(_IN_SLM.search(self.text))


@dataclass(eq=False, slots=True)
class IrValue:
    type: IrType
    block: IrBlock
    # The op whose result it is; None for an argument of `block`.
    op: IrOp | None
    index: int
    # Where the text that the compiler was given names an argument: line and column.
    place: tuple[int, int] | None = None


@dataclass(eq=False, slots=True)
class IrBlock:
    owner: IrOp | None = None
    arguments: list[IrValue] = field(default_factory=list)
    ops: list[IrOp] = field(default_factory=list)

    def walk(self) -> Iterator[IrOp]:
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


@dataclass(eq=False, slots=True)
class IrOp:
    name: str
    block: IrBlock
    operands: list[IrValue]
    results: list[IrValue] = field(default_factory=list)
    # Properties and attributes, each as it is printed. A unit attribute is empty.
    attributes: dict[str, str] = field(default_factory=dict)
    # Those that `ints` has read. Ops with equal attributes share both.
    lists: dict[str, tuple[int, ...]] = field(default_factory=dict)
    regions: list[IrBlock] = field(default_factory=list)
    location: str = ""
    # The printed lines that it takes, for an op with regions.
    span: range = range(0)

    @property
    def type(self) -> IrType:
        return self.results[0].type

    @property
    def line(self) -> int | None:
        """The line, in the text that the compiler was given, that this op came from."""
        place = _PLACE.search(self.location)
        return int(place[1]) if place else None

    @property
    def title(self) -> str:
        return f"`{self.name}` from line {self.line}" if self.line else f"`{self.name}`"

    @property
    def symbol(self) -> str:
        return self.attributes.get("sym_name", "")[1:-1]

    def ints(self, key: str) -> tuple[int, ...]:
        """The integers of an array attribute; none if it is absent."""
        if key not in self.lists:
            self.lists[key] = tuple(map(int, _INTEGER.findall(self.attributes.get(key, ""))))
        return self.lists[key]

    def integer(self, key: str) -> int:
        return int(self.attributes[key].partition(" ")[0])

    def word(self, key: str) -> str:
        """The case of an enumeration: `xor` from `#gpu<shuffle_mode xor>`."""
        return str(re.findall(r"\w+", self.attributes[key])[-1])

    def flag(self, key: str) -> bool:
        return self.attributes.get(key, "false") != "false"

    def fields(self, key: str) -> dict[str, str]:
        """The parameters of an attribute such as `#xevm.mma_shape<m = 8, n = 16, k = 16>`."""
        return dict(re.findall(r'(\w+) = "?(\w+)', self.attributes.get(key, "")))

    def segments(self) -> list[list[IrValue]]:
        """The operands, in the groups of the op's definition."""
        operands = iter(self.operands)
        return [[next(operands) for _ in range(n)] for n in self.ints("operandSegmentSizes")]

    def referenced(self, key: str) -> list[str]:
        """The names in a symbol reference such as `@module::@function`."""
        names = re.findall(r'@(?:"((?:[^"\\]|\\.)*)"|([\w$.-]+))', self.attributes.get(key, ""))
        return [quoted or bare for quoted, bare in names]

    def lookup(self, key: str) -> IrOp | None:
        """The op that a symbol attribute names, in the nearest module that has it."""
        name, holder = self.referenced(key)[-1:], self.block.owner
        while holder:
            for region in holder.regions if holder.name.endswith(".module") else ():
                for op in region.ops:
                    if [op.symbol] == name:
                        return op
            holder = holder.block.owner
        return None


def split_list(text: str) -> list[str]:
    """Split at the commas that stand outside all brackets."""
    parts, depth, start = [], 0, 0
    for found in _PUNCTUATION.finditer(text):
        mark = found[0]
        if mark in ("<", "(", "{", "["):
            depth += 1
        elif mark in (">", ")", "}", "]"):
            depth -= 1
        elif mark == "," and not depth:
            parts.append(text[start : found.start()].strip())
            start = found.end()
    last = text[start:].strip()
    return [*parts, last] if last else parts


def _size(word: str) -> int:
    return DYNAMIC if word == "?" else int(word)


def parse_type(text: str) -> IrType:
    shaped = _SHAPED.match(text)
    if not shaped:
        return IrType(text, "scalar", (), text)
    shape = tuple(map(_size, shaped[2].split("x")[:-1]))
    return IrType(text, shaped[1], shape, shaped[3])


def parse(printed: str) -> IrBlock:
    top = IrBlock()
    _Parser(printed).read_block(top)
    return top


class _Parser:
    def __init__(self, printed: str) -> None:
        self._lines = enumerate(printed.split("\n"))
        self._values: dict[str, IrValue] = {}
        # Unrolled code repeats a few signatures and attributes thousands of times.
        self._signatures: dict[str, list[IrType]] = {}
        self._attributes: dict[str, dict[str, str]] = {}
        self._lists: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)

    def read_block(self, block: IrBlock) -> tuple[int, str]:
        """Read up to a closing brace, and return that line with its number."""
        for number, indented in self._lines:
            line = indented.strip()
            if line.startswith("}"):
                return number, line
            if line.startswith("^"):
                self._read_arguments(block, line)
            elif found := _OP.match(line):
                block.ops.append(self._read_op(block, found, number))
        return 0, ""

    def _read_arguments(self, block: IrBlock, line: str) -> None:
        for argument in split_list(line.partition("(")[2].rpartition("):")[0]):
            name, _, rest = argument.partition(": ")
            text, _, location = rest.partition(" loc(")
            value = IrValue(parse_type(text), block, None, len(block.arguments))
            if place := _PLACE.match(location):
                value.place = int(place[1]), int(place[2])
            self._values[name] = value
            block.arguments.append(value)

    def _read_op(self, block: IrBlock, found: re.Match[str], first: int) -> IrOp:
        names = found[3].split(", ") if found[3] else ()
        # Only a branch to a later block uses a value before it is printed, and none is modelled.
        op = IrOp(found[2], block, [self._values[name] for name in names if name in self._values])
        rest = found.string[found.end() :]
        if rest.endswith("({"):
            line = rest
            while line.endswith("{"):
                op.regions.append(IrBlock(op))
                last, line = self.read_block(op.regions[-1])
            op.span = range(first, last + 1)
            rest = rest[:-2] + line[3:]
        if (at := rest.rfind(" loc(")) >= 0:
            rest, op.location = rest[:at], rest[at:]
        attributes, _, signature = rest.rpartition(": (")
        op.attributes, op.lists = self._dictionary(attributes), self._lists[attributes]
        if found[1]:
            self._define(op, found[1], self._result_types(signature))
        return op

    def _define(self, op: IrOp, names: str, types: list[IrType]) -> None:
        for name, count in _RESULT.findall(names):
            for each in [f"{name}#{n}" for n in range(int(count))] if count else [name]:
                index = len(op.results)
                self._values[each] = IrValue(types[index], op.block, op, index)
                op.results.append(self._values[each])

    def _result_types(self, signature: str) -> list[IrType]:
        if signature not in self._signatures:
            results = split_list("(" + signature.replace(") -> ", "), "))[1]
            texts = split_list(results[1:-1]) if results.startswith("(") else [results]
            self._signatures[signature] = [parse_type(text) for text in texts]
        return self._signatures[signature]

    def _dictionary(self, text: str) -> dict[str, str]:
        if text not in self._attributes:
            joined = text.replace("}> {", ", ", 1).strip().removeprefix("<").removesuffix(">")
            entries = (entry.partition(" = ") for entry in split_list(joined[1:-1]))
            self._attributes[text] = {key: value for key, _, value in entries}
        return self._attributes[text]

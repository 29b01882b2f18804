"""mlir-opt's generic form as a tree. Shares nothing with the planner's reader, which it judges."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tests.support import needs
from xeplan.planner.toolchain.verify import MlirOpt

DYNAMIC = -(2**63)  # MLIR's mark for "given by an operand"
DYNAMIC_EXTENT = 256  # the size given to a `?` dimension
# numpy has no bf16 or tf32. Both sides of a comparison use the same stand-in.
_DTYPES = {"f16": "f2", "bf16": "f2", "f32": "f4", "tf32": "f4", "f64": "f8", "i1": "?"} | {
    f"{sign}i{8 * size}": f"{'u' if sign == 'u' else 'i'}{size}"
    for sign in ("", "s", "u")
    for size in (1, 2, 4, 8)
}
_OP = re.compile(r'(?:(%[^=]*) = )?"([\w.]+)"\(([^)]*)\)')
_TYPE = re.compile(r"\(?(?:(?:vector|memref|!xegpu\.\w+)<((?:[\d?]+x)*))?([\w!]*)")


@dataclass
class Block:
    arguments: dict[str, str] = field(default_factory=dict)  # name -> type
    ops: list["Op"] = field(default_factory=list)

    def walk(self):
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


@dataclass
class Op:
    name: str
    results: list[str]
    operands: list[str]
    text: str  # everything but the bodies of its regions
    regions: list[Block]

    @cached_property
    def result_type(self):
        return self.text.rsplit(") -> ", 1)[1]

    @cached_property
    def shape(self):
        return shape_and_dtype(self.result_type)[0]

    @cached_property
    def dtype(self):
        return shape_and_dtype(self.result_type)[1]

    def word(self, key):
        """A number, boolean or enum attribute, as text."""
        return re.search(rf"\b{key} = (?:#\w+(?:\.\w+<|<\w+ ))?(\w+)", self.text)[1]

    def ints(self, key):
        """An array attribute; empty if absent."""
        found = re.search(rf"\b{key} = (?:array<i\d+:?|\[)([^\]>]*)", self.text)
        return [int(n) for n in re.findall(r"(?<!\w)-?\d+", found[1])] if found else []

    def mixed(self, key, operands):
        """An array attribute whose dynamic entries are taken from `operands`."""
        operands = iter(operands)
        return [next(operands) if n == DYNAMIC else n for n in self.ints(key)]


def shape_and_dtype(type_text):
    """Scalars have shape (); indices and pointers are 64-bit integers."""
    extents, element = _TYPE.match(type_text).groups("")
    shape = tuple(DYNAMIC_EXTENT if n == "?" else int(n) for n in extents.split("x")[:-1])
    if element not in _DTYPES and element not in ("index", "!llvm", ""):
        raise NotImplementedError(f"the simulator has no type {element}")
    return shape, np.dtype(_DTYPES.get(element, "i8"))


def parse(text: str, *flags: str) -> Block:
    generic = MlirOpt(needs.mlir_opt(), 60).run(text, *flags, "--mlir-print-op-generic").stdout
    return _block(line.strip() for line in generic.splitlines())[0]


def _block(lines):
    """Read up to a closing brace; return the block and that line."""
    block = Block()
    for line in lines:
        if line.startswith("}"):
            return block, line
        if line.startswith("^"):
            block.arguments = dict(re.findall(r"(%\w+): (.*?)(?=, %|\):)", line))
        elif found := _OP.match(line):
            operands = re.findall(r"%[\w#]+", found[3])
            op = Op(found[2], _result_names(found[1] or ""), operands, line, [])
            while line.endswith("{"):
                region, line = _block(lines)
                op.regions.append(region)
                op.text += line
            block.ops.append(op)
    return block, ""


def _result_names(text):
    names = []
    for name, count in re.findall(r"(%\w+)(?::(\d+))?", text):
        names += [f"{name}#{i}" for i in range(int(count))] if count else [name]
    return names

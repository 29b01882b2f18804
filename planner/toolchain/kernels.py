"""The kernels of a file as the compiler reads them, and what the file says of their launch."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

from xeplan.models.layout import LANES
from xeplan.models.lazy import cached_property
from xeplan.models.request import Level
from xeplan.planner.toolchain.constants import Constants
from xeplan.planner.toolchain.flow import addresses_vary
from xeplan.planner.toolchain.ir import IrOp, IrValue, parse, split_list
from xeplan.planner.toolchain.tool import TIMEOUT, Stage, Tool

_SEPARATOR = re.compile(r"^[ \t]*// -----[ \t]*\r?$", re.MULTILINE)
_FUNCTIONS = ("gpu.func", "func.func")
_TILE_OPS = ("xegpu.", "vector.transfer_", "vector.contract")
_VECTOR_ACCESSES = ("load", "store", "maskedload", "maskedstore", "gather", "scatter")


def sections(text: str) -> list[str]:
    """The `// -----` parts of a file, each padded so that its lines keep their numbers."""
    parts, before = [], 0
    for part in _SEPARATOR.split(text.removeprefix("\ufeff")):
        parts.append("\n" * before + part)
        before += part.count("\n")
    return parts


@dataclass(frozen=True)
class KnownLaunch:
    """What is known of a kernel's launch. Arguments go by their position."""

    block: tuple[int, ...] | None = None
    grid: tuple[int, ...] | None = None
    integers: dict[int, int] = field(default_factory=dict)
    shapes: dict[int, tuple[int, ...]] = field(default_factory=dict)
    # From an argument to an earlier one that is the same buffer.
    aliases: dict[int, int] = field(default_factory=dict)


class Section:
    """One part of a file. Raises NotLowered if the compiler cannot read it.

    A function whose symbol is `planned` is a kernel even if rewrites have left it no tile.
    """

    def __init__(
        self, text: str, tool: Tool, timeout: float = TIMEOUT, planned: Container[str] = ()
    ) -> None:
        self.text = text
        printed = tool.run(text, [Stage(locations=True)], timeout)[0]
        self._lines = printed.split("\n")
        self.top = parse(printed)
        self.constants = Constants(self.top)
        ops = list(self.top.walk())
        entries = set(_entry_points(ops))
        functions = (CompiledKernel(self, op) for op in ops if op.name in _FUNCTIONS)
        self.kernels = [x for x in functions if x.function in entries or x.symbol in planned]

    def printed(self, op: IrOp, without: Sequence[IrOp] = ()) -> str:
        """The generic form of a module or a function."""
        left_out = {number for other in without for number in other.span}
        return "\n".join(self._lines[number] for number in op.span if number not in left_out)


@dataclass(eq=False)
class CompiledKernel:
    section: Section
    function: IrOp

    @property
    def module(self) -> IrOp | None:
        owner = self.function.block.owner
        return owner if owner and owner.name == "gpu.module" else None

    @property
    def symbol(self) -> str:
        return "::".join(f"@{op.symbol}" for op in (self.module, self.function) if op)

    @cached_property
    def printed(self) -> str:
        return self.section.printed(self.function)

    def alone(self) -> str:
        """Its module without the other kernels, whose faults are not its own."""
        others = [other.function for other in self.section.kernels if other is not self]
        return self.section.printed(self.module or self.function, without=others)

    @property
    def arguments(self) -> list[IrValue]:
        """What a launch passes. The attributions come after these."""
        signature = split_list(self.function.attributes["function_type"].replace(") -> ", "), "))
        return self.function.regions[0].arguments[: len(split_list(signature[0][1:-1]))]

    @property
    def chip(self) -> str | None:
        """The chip of the module's target, which is not printed where it is the default."""
        if not self.module or "#xevm.target" not in self.module.attributes.get("targets", ""):
            return None
        named = re.search(r'chip = "([^"]*)"', self.module.attributes["targets"])
        return named[1] if named else "bmg"

    def name_of(self, argument: IrValue) -> str:
        """What the text calls an argument, such as `%C`."""
        lines = self.section.text.split("\n")
        line, column = argument.place or (0, 0)
        rest = (
            lines[line - 1].encode("utf-8", "replace")[column - 1 :] if line <= len(lines) else b""
        )
        named = re.match(rb"%[\w$.-]+", rest) if line else None
        return named[0].decode() if named else f"%arg{argument.index}"

    @cached_property
    def launch(self) -> KnownLaunch:
        known = self.section.constants
        call = next((op for op in self.section.top.walk() if self._is_launched_by(op)), None)
        groups = call.segments() if call else []
        sizes = [known.integer(group[0]) or 0 for group in groups[1:7]]
        passed = groups[11] if call else []
        origins = [known.origin(value) for value in passed]
        buffers = [at for at, value in enumerate(passed) if value.type.kind == "memref"]
        integers = {at: known.integer(value) for at, value in enumerate(passed)}
        shapes = {at: tuple(n or 0 for n in known.shape(passed[at])) for at in buffers}
        firsts = {at: origins.index(origins[at]) for at in buffers}
        return KnownLaunch(
            block=self._size("known_block_size", sizes[3:]),
            grid=self._size("known_grid_size", sizes[:3]),
            integers={at: number for at, number in integers.items() if number is not None},
            shapes={at: shape for at, shape in shapes.items() if all(shape)},
            aliases={at: first for at, first in firsts.items() if first != at},
        )

    def block_size(self, subgroups: int | None) -> tuple[int, ...] | None:
        """The file's own launch, else `subgroups`, else what the layouts are made for."""
        if self.launch.block:
            return self.launch.block
        grids = re.findall(r"sg_layout = \[([\d, ]+)\]", self.printed)
        counts = [prod(map(int, grid.split(","))) for grid in grids]
        counts += map(int, re.findall(r"#xegpu\.range<\[\d+, (\d+)\]", self.printed))
        count = subgroups or max(counts, default=None)
        return (count * LANES, 1, 1) if count else None

    def level(self, subgroups: int | None) -> Level:
        if re.search(r"\bsg_(?:layout|data) = ", self.printed):
            return "workgroup"
        block = self.block_size(subgroups)
        alone = prod(block) <= LANES if block else "#xegpu.layout" in self.printed
        return "subgroup" if alone or addresses_vary(self.function) else "workgroup"

    def _is_launched_by(self, op: IrOp) -> bool:
        names = [self.module.symbol if self.module else "", self.function.symbol]
        return op.name == "gpu.launch_func" and op.referenced("kernel")[-2:] == names

    def _size(self, key: str, launched: list[int]) -> tuple[int, ...] | None:
        size = self.function.ints(key) or self.function.ints(f"gpu.{key}") or launched
        return tuple(size) if len(size) == 3 and min(size) > 0 else None


def called_by(function: IrOp) -> list[IrOp]:
    """A function, and all that it calls."""
    found = [function]
    for each in found:
        for op in each.regions[0].walk():
            callee = op.lookup("callee") if op.name == "func.call" else None
            if callee and callee not in found:
                found.append(callee)
    return found


def _entry_points(ops: list[IrOp]) -> Iterator[IrOp]:
    """The functions that work on tiles, other than a kernel's helpers and host code."""
    called = {op.lookup("callee") for op in ops if op.name == "func.call"}
    for function in ops:
        if function.name not in _FUNCTIONS:
            continue
        if function.block.owner and function.block.owner.name == "gpu.module":
            names = {op.name for each in called_by(function) for op in each.regions[0].walk()}
            accesses = {f"vector.{name}" for name in _VECTOR_ACCESSES} & names
            if function not in called and (accesses or any(n.startswith(_TILE_OPS) for n in names)):
                yield function
        elif any(op.name.startswith("xegpu.") for op in function.regions[0].walk()):
            yield function

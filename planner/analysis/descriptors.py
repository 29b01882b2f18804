"""Which accesses share a descriptor, and what array length a load's users allow."""

from __future__ import annotations

from dataclasses import dataclass

import networkx as nx

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.planner.analysis.control import carried


def descriptor_of(op: Op) -> Value | None:
    if op.name not in ("xegpu.load_nd", "xegpu.store_nd", "xegpu.prefetch_nd"):
        return None
    return op.operands[op.name == "xegpu.store_nd"]


@dataclass(frozen=True, eq=False)
class Family:
    """Descriptor values that loops and branches join, and which so must have one type."""

    values: list[Value]
    accesses: list[Op]
    # The one op that makes them all. Only then can an access get a descriptor of its own.
    maker: Op | None

    @property
    def makers(self) -> list[Op]:
        return [value.op for value in self.values if value.op and not value.op.regions]

    @property
    def is_stuck(self) -> bool:
        """Whether a loop or a branch carries it in a way that LLVM 24 does not lower.

        Propagation gives a layout only to the type of a descriptor that it sees made. And nothing
        lowers one that is still carried once those that never change are folded away.
        """
        made = all(value.op for value in self.values)
        folds = self.maker and self.values[0].type.layout
        return made and len(self.values) > 1 and bool(self.accesses and self.makers) and not folds


def families(kernel: Kernel) -> list[Family]:
    return kernel.analysis(_families)


def _families(kernel: Kernel) -> list[Family]:
    values = [value for value in kernel.values if value.type.kind == "tensor_desc"]
    joined = nx.utils.UnionFind(values)
    for op in kernel.ops:
        for feeds, names in carried(op):
            if names[0].type.kind == "tensor_desc":
                joined.union(*names, *(user.operands[at] for user, at in feeds))
    members: dict[Value, list[Value]] = {}
    accesses: dict[Value, list[Op]] = {}
    for value in values:
        members.setdefault(joined[value], []).append(value)
    for op in kernel.ops:
        if descriptor := descriptor_of(op):
            accesses.setdefault(joined[descriptor], []).append(op)
    found = []
    for root, family in members.items():
        origins = [value.op for value in family if value.op is None or not value.op.regions]
        found.append(
            Family(family, accesses.get(root, []), origins[0] if len(origins) == 1 else None)
        )
    return found


@dataclass(frozen=True)
class ArrayPart:
    """Rows of one block of an `array_length` load."""

    block: int
    row: int


def parts_read(kernel: Kernel, load: Op, width: int) -> dict[Op, ArrayPart] | None:
    """What each user takes of blocks `width` wide; None unless all stay within one block."""
    tile, held = load.operands[0].type, load.results[0].type.shape
    if len(tile.shape) != 2:
        return None
    height, parts = tile.shape[0], {}
    for user, _ in kernel.uses(load.results[0]):
        if user.name == "vector.extract" and len(held) == 3:
            block, *deeper = user.attrs["position"] or (None,)
            if deeper or not isinstance(block, int):
                return None
            parts[user] = ArrayPart(block, 0)
        elif user.name == "vector.extract_strided_slice" and len(held) == 2:
            (row, column), (rows, columns) = user.attrs["offsets"], user.attrs["sizes"]
            if column % width or columns != width or row % height + rows > height:
                return None
            # The blocks lie side by side, or are stacked already.
            parts[user] = ArrayPart(column // width + row // height, row % height)
        else:
            return None
    return parts

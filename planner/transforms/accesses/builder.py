"""Write the ops that stand for an access.

Each goes outside the loops that it does not depend on, and accesses share those that are equal.
"""

from __future__ import annotations

import re

from xeplan.models.kernel import Block, Op, Value
from xeplan.models.layout import Shape
from xeplan.models.types import Type, vector
from xeplan.planner.analysis.control import LOOPS
from xeplan.planner.analysis.setting import CACHE_HINTS
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.transforms.accesses.access import REARRANGING, Access
from xeplan.planner.transforms.accesses.numbers import Computed, Field, Number, Pointer, number
from xeplan.planner.transforms.expansion import Expansion
from xeplan.planner.transforms.metadata import Metadata, metadata
from xeplan.planner.transforms.rewriter import Cursor, Rewriter

INDEX = Type("scalar", "index")
_NAME = re.compile(r"%[\w$.-]+")


class Shared:
    """What has been written for the kernel's earlier accesses."""

    def __init__(self, rewriter: Rewriter) -> None:
        self.rewriter = rewriter
        self.values: dict[tuple[Block, str], Value] = {}
        self.metadata: dict[tuple[Block, Value], Metadata] = {}
        self.blocks: dict[Value, Block] = {}


class Builder(Expansion):
    def __init__(self, shared: Shared, access: Access, user: Op) -> None:
        """New values are named after `user`: the access itself, or a slice of it."""
        super().__init__(shared.rewriter, access.op)
        self.shared, self.access = shared, access
        self.stem = access.stored or next(iter(user.results), access.memory)
        self._written: dict[Number, int | Value] = {}
        self._firsts: dict[Value, Value] = {}

    def value(self, text: str, suffix: str) -> Value:
        """An op that touches no memory."""
        cursor = self._outermost(text)
        if (cursor.block, text) not in self.shared.values:
            made = cursor.value(text, self.stem, suffix)
            self.shared.values[cursor.block, text], self.shared.blocks[made] = made, cursor.block
            self._last = (made, text) if cursor is self.cursor else None
        return self.shared.values[cursor.block, text]

    def here(self, text: str, suffix: str) -> Value:
        """An op that stays in the access's place, and is its own."""
        self._last = (self.cursor.value(text, self.stem, suffix), text)
        self.shared.blocks[self._last[0]] = self.cursor.block
        return self._last[0]

    def stand_for(self, op: Op, result: Value, keeps_name: bool) -> None:
        """The op written last takes the name of `op`, so that its users stay as they are."""
        if not self._last or self._last[0] is not result:  # two casts have cancelled
            self.rewriter.erase(op, result)
        elif op is self.op:
            self.cursor.ops.pop()
            self.rewriter.replace(op, self._last[1])
        else:
            self.rewriter.erase(op, self.named(result, op.results[0]) if keeps_name else result)

    def _outermost(self, text: str) -> Cursor:
        names, place = self.rewriter.names, self.op
        used = (names.find(name, self.cursor.block) for name in _NAME.findall(text))
        blocks = {self._block_of(values[0]) for values in used if values}
        while place.parent and place.parent.name in LOOPS and names.block_of[place] not in blocks:
            place = place.parent
        cursor = self.rewriter.before(place)
        cursor.origin = self.op
        return cursor

    def _block_of(self, value: Value) -> Block:
        found = self.shared.blocks.get(value) or value.block
        assert found or value.op
        return found or self.rewriter.names.block_of[value.op or self.op]

    @property
    def hints(self) -> str:
        """The access's cache hints, as properties."""
        found = [f"{name} = {self.op.attrs[name]}" for name in CACHE_HINTS if name in self.op.attrs]
        return f" <{{{', '.join(found)}}}>" if found else ""

    def mixed(self, given: Number) -> int | Value:
        if given.value is not None:
            return given.value
        if given not in self._written:
            self._written[given] = self._write(given)
        return self._written[given]

    def index(self, given: Number | int) -> Value:
        found = self.mixed(number(given))
        if isinstance(found, Value):
            return found
        return self.value(f"arith.constant {found} : index", f"c{found}".replace("-", "m"))

    def listed(self, numbers: list[Number]) -> str:
        return f"[{', '.join(str(self.mixed(one)) for one in numbers)}]"

    def _write(self, given: Number) -> int | Value:
        match given.source:
            case Computed("select", (test, then, otherwise)):
                return self.select(self.holds(test), self.index(then), self.index(otherwise))
            case Computed(name, (a, b)):
                return self.value(f"arith.{name} {self.index(a)}, {self.index(b)} : index", name)
            case Field(memref, position):
                found = self._metadata(memref)
                return (found.offset, *found.sizes, *found.strides)[position]
            case Pointer(memory) if memory.type.kind == "memref":
                text = f"{memory} : {type_text(memory.type)} -> index"
                return self.value(f"memref.extract_aligned_pointer_as_index {text}", "buffer")
            case Pointer(memory):
                name = "arith.index_castui" if memory.type.element[0] == "i" else "index.castu"
                return self.cast(name, memory, "index")
            case Value() as source if source.type.is_vector:
                return self.cast("arith.index_cast", self._first(source), "index")
            case Value() as source:
                return source
        raise AssertionError(given)

    def holds(self, margin: Number) -> Value:
        """Whether a number is at least 0."""
        return self.value(
            f"arith.cmpi sge, {self.index(margin)}, {self.index(0)} : index", "inside"
        )

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        if condition.type.is_vector:
            return super().select(condition, a, b)
        return self.value(f"arith.select {condition}, {a}, {b} : index", "select")

    def _metadata(self, memref: Value) -> Metadata:
        cursor = self._outermost(memref.name)
        if (cursor.block, memref) not in self.shared.metadata:
            self.shared.metadata[cursor.block, memref] = metadata(cursor, memref)
            self.shared.blocks |= dict.fromkeys(cursor.ops[-1].results, cursor.block)
        return self.shared.metadata[cursor.block, memref]

    def _first(self, value: Value) -> Value:
        """A vector's first element, by the same ops on scalars."""
        if not value.type.is_vector:
            return value
        if value not in self._firsts:
            op, kind = value.op, Type("scalar", value.type.element)
            assert op
            operands = [self._first(operand) for operand in op.operands]
            if not operands:
                first = op.attrs.get("splat_value", op.attrs.get("elements", (0,))[0])
                self._firsts[value] = self.value(f"arith.constant {first} : {kind}", "first")
            elif op.name in REARRANGING:
                self._firsts[value] = operands[0]
            elif len(operands) == 1:
                self._firsts[value] = self.cast(op.name, operands[0], kind.element)
            else:
                self._firsts[value] = self.apply(op.name, *operands)
        return self._firsts[value]

    def address(self, given: Number) -> Value:
        """An address in bytes, as XeGPU ops take it."""
        if isinstance(given.source, Pointer) and given.source.memory.type.kind == "scalar":
            return given.source.memory
        return self.value(f"arith.index_cast {self.index(given)} : index to i64", "address")

    def splat(self, given: Number, shape: Shape) -> Value:
        kind = vector(shape, "index")
        if given.value is not None:
            return self.constant(given.value, kind)
        return self.value(f"vector.broadcast {self.index(given)} : index to {kind}", "splat")

"""Make a kernel from another by adding, replacing and removing ops.

A new op is written as MLIR text, in which the kernel's values and aliases go by their names:

    rewriter = Rewriter(kernel)
    half = rewriter.before(op).value(f"arith.mulf {x}, {y} : {x.type}", x, "half")
    rewriter.replace(op, f"math.exp {half} : {x.type}")
    rewriter.note(op, "why this was done", kind="exp")
    kernel = rewriter.finish()

Every new op keeps the line, column and `loc(...)` of the op that it stands for.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

from xeplan.models.kernel import Block, Change, Kernel, Op, Value
from xeplan.models.types import Type
from xeplan.planner.mlir.edits import Edit, apply
from xeplan.planner.mlir.printing import fresh, names_in
from xeplan.planner.mlir.snippets import laid_out, read_op
from xeplan.planner.mlir.syntax import syntax_of


@dataclass(eq=False)
class Cursor:
    """A place in a block. Ops that are added there keep their order."""

    rewriter: Rewriter
    origin: Op
    block: Block
    ops: list[Op] = field(default_factory=list)
    _indices: dict[int, Value] = field(default_factory=dict)

    def op(self, text: str) -> Op:
        """Add a whole statement. Take the names that it defines from `Rewriter.name`."""
        self.ops.append(self.rewriter.read(laid_out(text, self.origin), self.origin, self.block))
        return self.ops[-1]

    def value(self, text: str, stem: Value | str, suffix: str) -> Value:
        """Add an op with one result, which is named after `stem`."""
        return self.op(f"{self.rewriter.name(stem, suffix)} = {text}").results[0]

    def index(self, number: int | Value) -> Value:
        """The value itself, or a constant."""
        if isinstance(number, Value):
            return number
        if number not in self._indices:
            text = f"arith.constant {number} : index"
            self._indices[number] = self.value(text, f"c{number}", "index")
        return self._indices[number]


class Rewriter:
    """Collects changes to the ops of `kernel`, which itself stays as it is."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.changes: list[Change] = []
        self.cursors: dict[tuple[Op | Block, str], Cursor] = {}
        # What stands in an op's place, if anything does; and what is read in a value's place.
        self.replaced: dict[Op, Op | None] = {}
        self.forwarded: dict[Value, Value] = {}
        self.operands: dict[Op, dict[int, Value]] = defaultdict(dict)
        self.types: dict[Value, Type] = {}
        self.edits: dict[Op, list[Edit]] = defaultdict(list)
        self.dropped: dict[Op, set[str]] = defaultdict(set)
        self._names: _Names | None = None

    @property
    def names(self) -> _Names:
        self._names = self._names or _Names(self.kernel)
        return self._names

    def name(self, stem: Value | str, suffix: str) -> str:
        """A name that the kernel does not use, such as `%stem_suffix`."""
        return fresh(self.names.taken, "%", str(stem), suffix)

    def before(self, op: Op) -> Cursor:
        return self._cursor(op, "before", op, self.names.block_of[op])

    def after(self, op: Op) -> Cursor:
        return self._cursor(op, "after", op, self.names.block_of[op])

    def at_start(self, block: Block, origin: Op) -> Cursor:
        return self._cursor(block, "start", origin, block)

    def after_definition(self, value: Value, origin: Op) -> Cursor:
        """The earliest place at which `value` exists."""
        if value.block:
            return self.at_start(value.block, origin)
        assert value.op
        return self.after(value.op)

    def _cursor(self, place: Op | Block, side: str, origin: Op, block: Block) -> Cursor:
        cursor = self.cursors.setdefault((place, side), Cursor(self, origin, block))
        cursor.origin = origin
        return cursor

    def replace(self, op: Op, text: str) -> Op:
        """Put another op in its place, which takes over its results, their names and its pins."""
        syntax = syntax_of(op)
        results = syntax.text.of(syntax.statement.results)
        text = laid_out(text, op)
        return self._replace(op, f"{results} = {text}" if results else text)

    def extend(self, op: Op, edits: list[Edit]) -> Op:
        """Replace an op without regions by its own text with `edits`, such as one more operand."""
        syntax = syntax_of(op)
        uses = zip(syntax.operands, op.operands, strict=True)
        current = [Edit(token.start, token.end, value.name) for token, value in uses]
        start, end = syntax.statement.start, syntax.statement.body[-1].end
        text, _ = apply(syntax.text, [*syntax.edits, *current, *edits], start, end)
        new = self._replace(op, text)
        for name in new.layouts().keys() - op.attrs.keys():
            self.drop(new, name)
        for old, value in zip(op.results, new.results, strict=True):
            self.retype(value, old.type)
        return new

    def _replace(self, op: Op, text: str) -> Op:
        new = self.read(text, op, self.names.block_of[op], op.results)
        new.inserted, self.replaced[op] = op.inserted, new
        self.forwarded.update(zip(op.results, new.results, strict=True))
        return new

    def erase(self, op: Op, *results: Value) -> None:
        """Remove an op. Its users, if it has any, read `results` instead."""
        self.replaced[op] = None
        self.forwarded.update(zip(op.results, results, strict=bool(results)))

    def set_operand(self, op: Op, at: int, value: Value) -> None:
        self.operands[op][at] = value

    def drop(self, op: Op, layout: str) -> None:
        """Remove one of an op's layout attributes."""
        self.dropped[op].add(layout)

    def retype(self, value: Value, kind: Type) -> None:
        """The writer respells descriptors. For any other type, `edit` the ops that write it."""
        self.types[value] = kind

    def edit(self, op: Op, *edits: Edit) -> None:
        self.edits[op] += edits

    def note(self, op: Op, message: str, kind: str | None = None) -> None:
        """Tell the user. With a `kind`, the report lists it as a rewrite."""
        self.changes.append(Change(op.diagnostic("note", message), kind))

    def read(self, text: str, origin: Op, block: Block, hidden: list[Value] | None = None) -> Op:
        names, section = self.names, syntax_of(self.kernel.function).scope
        owner = names.owner[block]
        parent = None if owner is self.kernel.function else owner

        def find(name: str) -> list[Value]:
            return [self._as_retyped(value) for value in names.find(name, block)]

        op = read_op(text, origin, parent, section, find)
        if not hidden:
            names.define(op.results, block)
        return op

    def _as_retyped(self, value: Value) -> Value:
        if value not in self.types:
            return value
        stand_in = Value(value.name, self.types[value])
        self.forwarded[stand_in] = value
        return stand_in

    def finish(self) -> Kernel:
        """The new kernel; or the old one, if nothing was changed."""
        added = any(cursor.ops for cursor in self.cursors.values())
        touched = self.replaced or self.operands or self.types or self.edits or self.dropped
        if not (added or touched):
            return self.kernel.noted(self.changes) if self.changes else self.kernel
        return replace(
            self.kernel,
            function=_Copier(self).op(self.kernel.function, None),
            source=self.kernel.as_read,
            changes=(*self.kernel.changes, *self.changes),
        )


class _Names:
    """Which values a name stands for. Regions that do not hold each other may use one name."""

    def __init__(self, kernel: Kernel) -> None:
        self.taken = names_in(kernel)
        self.block_of: dict[Op, Block] = {}
        self.owner: dict[Block, Op] = {}
        self._values: dict[tuple[str, Block], list[Value]] = defaultdict(list)
        for owner in (kernel.function, *kernel.ops):
            for block in owner.regions:
                self.owner[block] = owner
                self.define(block.arguments, block)
                for op in block.ops:
                    self.block_of[op] = block
                    self.define(op.results, block)

    def define(self, values: list[Value], block: Block) -> None:
        for value in values:
            self._values[value.name.partition("#")[0], block].append(value)

    def find(self, name: str, block: Block | None) -> list[Value]:
        while block and (name, block) not in self._values:
            block = self.block_of.get(self.owner[block])
        return self._values[name, block] if block else []


class _Copier:
    """Builds the new kernel, op by op in the order of the text."""

    def __init__(self, rewriter: Rewriter) -> None:
        self.changes = rewriter
        self.copies: dict[Value, Value] = {}

    def value(self, value: Value) -> Value:
        while value in self.changes.forwarded:
            value = self.changes.forwarded[value]
        return self.copies[value]

    def _define(self, old: Value, op: Op | None, block: Block | None) -> Value:
        kind = self.changes.types.get(old, old.type)
        self.copies[old] = Value(old.name, kind, op, old.index, block, old.constant)
        return self.copies[old]

    def op(self, old: Op, parent: Op | None) -> Op:
        changes = self.changes
        new = Op(old.name, old.line, old.column, parent, inserted=old.inserted)
        chosen = changes.operands.get(old, {})
        new.operands = [self.value(chosen.get(at, value)) for at, value in enumerate(old.operands)]
        operands, dropped = dict(zip(old.operands, new.operands, strict=True)), changes.dropped
        new.attrs = {
            name: _with_values(attribute, operands)
            for name, attribute in old.attrs.items()
            if old not in dropped or name not in dropped[old]
        }
        new.results = [self._define(value, new, None) for value in old.results]
        inner = None if old is changes.kernel.function else new
        new.regions = [self._block(block, inner) for block in old.regions]
        new.syntax = syntax = syntax_of(old)
        if syntax.descriptors or old in changes.edits:
            descriptors = [
                (tokens, operands.get(value) or self.value(value))
                for tokens, value in syntax.descriptors
            ]
            descriptors = [pair for pair in descriptors if pair[1].type.kind == "tensor_desc"]
            # An edit takes the place of an earlier one of the same text.
            added = changes.edits.get(old, ())
            spans = {edit[:2] for edit in added if edit.start < edit.end}
            edits = (*(edit for edit in syntax.edits if edit[:2] not in spans), *added)
            new.syntax = replace(syntax, descriptors=descriptors, edits=edits)
        return new

    def _block(self, old: Block, parent: Op | None) -> Block:
        new = Block()
        new.arguments = [self._define(value, parent, new) for value in old.arguments]
        ops = self._added(old, "start")
        for op in old.ops:
            standing = self.changes.replaced.get(op, op)
            ops += self._added(op, "before")
            ops += [standing] if standing else []
            ops += self._added(op, "after")
        new.ops = [self.op(op, parent) for op in ops]
        return new

    def _added(self, place: Op | Block, side: str) -> list[Op]:
        cursor = self.changes.cursors.get((place, side))
        return list(cursor.ops) if cursor else []


def _with_values(attribute: object, operands: dict[Value, Value]) -> object:
    """Offsets, sizes and strides name some of the op's operands."""
    if operands and isinstance(attribute, tuple):
        return tuple(operands[x] if isinstance(x, Value) else x for x in attribute)
    return attribute

"""Let a loop carry a number in place of a memref, of which LLVM 24 keeps only the address.

scf.for ... iter_args(%a = %A, %b = %B) {           scf.for ... iter_args(%a = %c0, %b = %c1) {
                                             =>       %a_memref = %A if %a is 0, else %B
  scf.yield %b, %a                                    scf.yield %b, %a

The number says which of several memrefs it is; or, for views of one buffer, the offset.
"""

from __future__ import annotations

from collections.abc import Container

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.types import DYNAMIC, Type
from xeplan.planner.analysis.carried_memrefs import CarriedMemrefs, changing_memrefs
from xeplan.planner.mlir.edits import Edit
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.mlir.statements import without_location
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.mlir.tokens import kinds, split
from xeplan.planner.transforms.metadata import listed, metadata, static_strides
from xeplan.planner.transforms.rewriter import Cursor, Rewriter

_VIEWS = (
    *("memref.subview", "memref.reinterpret_cast", "memref.cast"),
    *("memref.expand_shape", "memref.collapse_shape"),
)


def without_carried_memrefs(kernel: Kernel) -> Kernel:
    rewriter = Rewriter(kernel)
    for group in changing_memrefs(kernel):
        if all(_precedes(kernel, source, group) for source in group.sources):
            _carry_number(rewriter, group, None)
        elif buffer := _only_buffer(kernel, group):
            _carry_number(rewriter, group, buffer)
    return rewriter.finish()


def _precedes(kernel: Kernel, value: Value, group: CarriedMemrefs) -> bool:
    """Whether it is in scope wherever one of the group's names is."""
    if value.op is None:
        return True
    blocks = (value.op.parent or kernel.function).regions
    ops = (value.block or next(block for block in blocks if value.op in block.ops)).ops
    later = set(ops if value.block else ops[ops.index(value.op) + 1 :])
    return all(x.op and not later.isdisjoint((x.op, *x.op.ancestors())) for x in group.names)


def _only_buffer(kernel: Kernel, group: CarriedMemrefs) -> Value | None:
    """The memref that all are views of, if they differ in nothing but their offsets."""
    kind, found = group.names[0].type, set()
    for value in group.sources:
        while value.op and value.op.name in _VIEWS:
            value = value.op.operands[0]
        found.add(value)
    found -= set(group.names)
    fixed = DYNAMIC not in (*kind.shape, *static_strides(kind))
    if len(found) != 1 or kind.offset is not None or not fixed:
        return None
    [buffer] = found
    return buffer if _precedes(kernel, buffer, group) else None


def _carry_number(rewriter: Rewriter, group: CarriedMemrefs, buffer: Value | None) -> None:
    kernel, members = rewriter.kernel, {*group.names, *group.sources}
    owners = {name.op for name in group.names}
    joining = [
        op
        for op in kernel.ops
        if op in owners or (op.parent in owners and op.name in ("scf.yield", "scf.condition"))
    ]
    for name in group.names:
        assert name.op
        rewriter.retype(name, Type("scalar", "index"))
        if uses := [(user, at) for user, at in kernel.uses(name) if user not in joining]:
            memref = _memref(rewriter.after_definition(name, name.op), name, group, buffer)
            for user, at in uses:
                rewriter.set_operand(user, at, memref)
    for op in joining:
        for at, value in enumerate(op.operands):
            if value in group.sources:
                cursor = rewriter.before(op)
                number = metadata(cursor, value).offset if buffer else group.sources.index(value)
                rewriter.set_operand(op, at, cursor.index(number))
        retype_written(rewriter, op, members, "index")
    first, what = group.names[0], "an offset" if buffer else "a number for each memref"
    message = f"`{first}` is now {what}, as the compiler lowers few uses of a carried memref"
    rewriter.note(first.op or kernel.function, message, "carried")


def _memref(cursor: Cursor, name: Value, group: CarriedMemrefs, buffer: Value | None) -> Value:
    kind = name.type
    if buffer:
        window = f"[{name}], sizes: {listed(kind.shape)}, strides: {listed(static_strides(kind))}"
        types = f"{type_text(buffer.type)} to {type_text(kind)}"
        text = f"memref.reinterpret_cast {buffer} to offset: {window} : {types}"
        return cursor.value(text, name, "memref")
    found, *others = group.sources
    for number, source in enumerate(others, 1):
        test = cursor.value(f"arith.cmpi eq, {name}, {cursor.index(number)} : index", name, "is")
        text = f"arith.select {test}, {source}, {found} : {type_text(kind)}"
        found = cursor.value(text, name, "memref")
    return found


def retype_written(rewriter: Rewriter, op: Op, values: Container[Value], text: str) -> None:
    """Give these values another type in the text of a loop, a branch or a terminator."""
    syntax = syntax_of(op)
    # A custom `scf.for` writes only its results' types, which come last.
    places = [*zip(reversed(syntax.types), reversed((*op.operands, *op.results)), strict=False)]
    for region, block in zip(syntax.statement.regions(), op.regions, strict=True):
        if kinds(region.items[:2]) == "^(":
            declared = (without_location(part)[2:] for part in split(region.items[1].items))
            places += zip(declared, block.arguments, strict=True)
    for tokens, value in places:
        if value in values:
            rewriter.edit(op, Edit(tokens[0].start, tokens[-1].end, text))

"""Carry an `index` through a loop or branch as an i64.

LLVM 22's conversion to XeVM retypes such a value itself, and leaves unrealized casts behind.

    %r = scf.for ... iter_args(%i = %a) -> (index)    =>    %a_i64 = arith.index_cast %a : ...
                                                            %r = scf.for ... -> (i64)
"""

from __future__ import annotations

from collections.abc import Iterator

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.types import Type
from xeplan.planner.analysis.control import carried
from xeplan.planner.mlir.edits import Edit
from xeplan.planner.mlir.syntax import Syntax, syntax_of
from xeplan.planner.mlir.tokens import Token, kinds, split
from xeplan.planner.transforms.rewriter import Rewriter

_I64 = Type("scalar", "i64")


def with_index_casts(kernel: Kernel) -> Kernel:
    rewriter = Rewriter(kernel)
    groups = [
        (op, feeds, names)
        for op in kernel.ops
        if op.name in ("scf.for", "scf.if")
        for feeds, names in carried(op)
        if str(names[0].type) == "index"
    ]
    indices: dict[Value, Value] = {}
    for op, _, names in groups:
        for value in names:
            rewriter.retype(value, _I64)
        for value in filter(kernel.uses, names):
            text = f"arith.index_cast {value} : i64 to index"
            indices[value] = rewriter.after_definition(value, op).value(text, value, "index")
            for user, at in kernel.uses(value):
                rewriter.set_operand(user, at, indices[value])
    for op, feeds, names in groups:
        for user, at in feeds:
            given, syntax = user.operands[at], syntax_of(user)
            text = f"arith.index_cast {indices.get(given, given)} : index to i64"
            wide = rewriter.before(user).value(text, given, "i64")
            rewriter.set_operand(user, at, wide)
            if user is not op or syntax.statement.generic:
                rewriter.edit(user, _widened(syntax.types[at]))
        rewriter.edit(op, *map(_widened, _declared_types(op, syntax_of(op), names[-1].index)))
        why = f"cannot carry `{names[0]}` through `{op.name}` as an index"
        rewriter.note(user, f"LLVM 22 {why}, so an exact copy, `{wide}`, is added")
    return rewriter.finish()


def _declared_types(op: Op, syntax: Syntax, result: int) -> Iterator[list[Token]]:
    """Where the type of a result is written, and in generic form that of its block argument."""
    yield syntax.types[result - len(op.results)]
    if op.name == "scf.for" and syntax.statement.generic:
        body = syntax.statement.regions()[0].items
        arguments = body[kinds(body).index("(")]
        yield split(arguments.items)[1 + result][2:3]


def _widened(written: list[Token]) -> Edit:
    return Edit(written[0].start, written[-1].end, "i64")

"""Carry an `index` through a loop or branch as an i64.

LLVM 22's conversion to XeVM retypes such a value itself, and leaves unrealized casts behind.
"""

from __future__ import annotations

from collections.abc import Iterator

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.planner.analysis.control import carried
from xeplan.planner.mlir.edits import Edit, Editor
from xeplan.planner.mlir.printing import fresh
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import Token, kinds, split


def draft_index_casts(editor: Editor, kernel: Kernel, taken: set[str]) -> dict[str, str]:
    """The names of the new values; for one of each carried index, with its reason."""
    groups = [
        (op, feeds, names)
        for op in kernel.ops
        if op.name in ("scf.for", "scf.if")
        for feeds, names in carried(op)
        if str(names[0].type) == "index"
    ]
    reasons: dict[str, str] = {}
    renamed: dict[Value, str] = {}
    for op, _, names in groups:
        for value in filter(kernel.uses, names):
            renamed[value] = fresh(taken, "%", value.name, "index")
            reasons[renamed[value]] = ""
            draft = editor.draft(op)
            lines = draft.entering.setdefault(0, []) if value.block else draft.after
            lines.append(f"{renamed[value]} = arith.index_cast {value.name} : i64 to index")
            for user, at in kernel.uses(value):
                editor.draft(user).operands[at] = renamed[value]
    for op, feeds, names in groups:
        for user, at in feeds:
            given = user.operands[at]
            name = fresh(taken, "%", given.name, "i64")
            reasons[name] = ""
            cast = f"{name} = arith.index_cast {renamed.get(given, given.name)} : index to i64"
            editor.draft(user).before.append(cast)
            editor.draft(user).operands[at] = name
            syntax = editor.source.syntax[user]
            if user is not op or syntax.statement.generic:
                editor.draft(user).edits.append(_widened(syntax.types[at]))
        reasons[name] = f"cannot carry `{names[0].name}` through `{op.name}` as an index"
        types = _declared_types(op, editor.source.syntax[op], names[-1].index)
        editor.draft(op).edits += map(_widened, types)
    return reasons


def _declared_types(op: Op, syntax: Syntax, result: int) -> Iterator[list[Token]]:
    """Where the type of a result is written, and in generic form that of its block argument."""
    yield syntax.types[result - len(op.results)]
    if op.name == "scf.for" and syntax.statement.generic:
        body = syntax.statement.regions()[0].items
        arguments = body[kinds(body).index("(")]
        yield split(arguments.items)[1 + result][2:3]


def _widened(written: list[Token]) -> Edit:
    return Edit(written[0].start, written[-1].end, "i64")

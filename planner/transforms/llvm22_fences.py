"""Identity ops without which LLVM 22 fails on nested control flow, whatever the layouts.

Its passes look for a value's layout on the op that defines it. Loop results and values that
enter a region have no such op, so a *fence* gives them one: it changes no bit, and does not fold.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from xeplan.models.kernel import ANCHORS, Kernel, Op, Value, is_elementwise
from xeplan.models.types import Type
from xeplan.planner.analysis.llvm22_propagation import Requests
from xeplan.planner.analysis.llvm22_roles import (
    CONVERT,
    REDUCTION,
    SPREADS,
    is_splat,
    roles_of,
    spreads,
    vectors,
)
from xeplan.planner.mlir.edits import Editor
from xeplan.planner.mlir.printing import fresh
from xeplan.planner.mlir.reader import Source, read_source
from xeplan.planner.transforms.llvm22_indices import draft_index_casts

_FOLD_ON_EQUAL_OPERANDS = ("arith.max", "arith.min", "arith.andi", "arith.ori")
_CANCELLING = ("arith.subi", "arith.xori", "arith.cmpi")
_RESHAPING = (*SPREADS, "vector.transpose")
_HANDING_ON = ("scf.for", "scf.while", "scf.yield", "scf.condition")


def origin_of(value: Value) -> Value:
    """The value that is left when conversions and trivial ops have been folded away."""
    while (op := value.op) and not op.regions:
        inner = op.operands[0].op if op.operands else None
        idle = (
            op.name.startswith(_FOLD_ON_EQUAL_OPERANDS) and len({*map(origin_of, op.operands)}) < 2
        )
        if op.name == CONVERT or idle:
            value = op.operands[0]
        elif op.name == "arith.negf" and inner and inner.name == op.name:
            value = inner.operands[0]
        else:
            break
    return value


def _entered(user: Op, value: Value) -> list[Op]:
    """The loops and branches that lie between a value and its user, innermost first."""
    home = value.op if value.block or value.op is None else value.op.parent
    return list(takewhile(lambda op: op is not home, user.ancestors()))


def _needs(kernel: Kernel, user: Op, value: Value) -> Iterator[tuple[Op, str]]:
    """The ops before which `value` needs a fence on its way to `user`, outermost first."""
    origin, roles = origin_of(value), roles_of(kernel)
    if is_splat(origin) or origin.op is None:
        return
    regions, name = _entered(user, origin), f"`{value.name}`"
    carried, statistic = origin in roles.carried, value in roles.statistics
    reachable = len(_entered(user, value))
    if statistic and carried and not origin.block and 0 < len(regions) == reachable:
        yield regions[-1], f"loses the lanes of {name} on its way into another region"
        return
    # A loop's argument counts as defined outside the loop.
    for op in reversed((regions if origin.block else regions[:-1])[:reachable]):
        yield op, f"loses the layout of {name} two regions below its definition"
    if user.name == "scf.yield" and user.parent is origin.op and origin.block and origin.op.parent:
        yield user, f"would move {name}, which this loop does not change, two regions out"
    if user.name == "scf.for" and carried:
        yield user, f"cannot start a loop from {name}, which a loop or branch carries"
    elif user.name == REDUCTION and (regions or origin.block):
        yield user, f"cannot reduce {name}, which comes from outside this region"
    elif user.name == "xegpu.dpas" and regions and value in user.operands[2:]:
        asker = Requests(kernel).asker.get(origin)
        if asker and asker.name == REDUCTION:
            yield user, f"cannot accumulate onto {name}, which is reduced outside this region"
    elif user.name == "vector.transpose" and carried:
        yield user, f"cannot transpose {name}, which a loop or branch carries"
    elif spreads(user) and (carried or origin.op.name in ANCHORS):
        yield user, f"needs a slice layout on {name}, which its definition cannot have"
    elif user.name in (*_HANDING_ON, "xegpu.store") and statistic and not carried:
        spread = any(spreads(op) for op, _ in kernel.uses(value))
        if spread or not is_elementwise(origin.op.name):
            yield user, f"cannot hand on {name} in the slice layout that it must have"


def _folds(op: Op) -> bool:
    """Whether distribution would make the op a constant, and one without a layout."""
    if not (is_elementwise(op.name) or op.name in _RESHAPING) or not vectors(op.results):
        return False
    constant = all(v.op and v.op.name == "arith.constant" for v in op.operands)
    return constant or (op.name in _CANCELLING and len({*op.operands}) == 1)


def _folded(op: Op) -> str:
    return f"would fold `{op.results[0].name}` into a constant without a layout"


def _opaque(value: Value, taken: set[str]) -> list[tuple[str, str]]:
    """A fence that holds for constants too: distribution leaves ops on scalars alone."""
    if not is_splat(value):
        return _identity(value.name, value.name, value.type, taken)
    assert value.op
    element, literal = value.type.element, value.op.attrs["literal"]
    scalar, spread = (fresh(taken, "%", value.name, suffix) for suffix in ("one", "spread"))
    typed = literal if literal in ("true", "false") else f"{literal} : {element}"
    held = _identity(scalar, value.name, element, taken)
    return [
        (scalar, f"arith.constant {typed}"),
        *held,
        (spread, f"vector.broadcast {held[-1][0]} : {element} to {value.type}"),
    ]


def _identity(operand: str, stem: str, kind: Type | str, taken: set[str]) -> list[tuple[str, str]]:
    """Names and ops, of which the last gives `operand` again."""
    name = fresh(taken, "%", stem, "held")
    if (kind if isinstance(kind, str) else kind.element).startswith(("f", "bf")):
        return [(name, f"math.copysign {operand}, {operand} : {kind}")]
    other, bound = (fresh(taken, "%", stem, suffix) for suffix in ("twice", "bound"))
    return [
        (other, f"arith.addi {operand}, {operand} : {kind}"),
        (bound, f"arith.maxsi {operand}, {other} : {kind}"),
        (name, f"arith.minsi {operand}, {bound} : {kind}"),
    ]


def _draft_fences(editor: Editor, kernel: Kernel) -> dict[str, str]:
    """The names of the new values; for the last of each fence, with its reason."""
    statement = editor.source.syntax[kernel.function].statement
    taken = {leaf.text for item in statement.items for leaf in item.leaves() if leaf.kind == "%"}
    ops = (kernel.function, *kernel.ops)
    block_of = {inner: block for op in ops for block in op.regions for inner in block.ops}
    fences: dict[tuple[Value, object], str] = {}
    reasons = draft_index_casts(editor, kernel, taken)
    if reasons:  # the next round sees the new operands
        return reasons

    def fence(op: Op, lines: list[tuple[str, str]], reason: str) -> str:
        editor.draft(op).before += [f"{name} = {text}" for name, text in lines]
        reasons.update(dict.fromkeys(dict(lines), "") | {lines[-1][0]: reason})
        return lines[-1][0]

    for mask in (op for op in kernel.ops if op.name == "vector.constant_mask"):
        [value] = mask.results
        if "literal" in mask.attrs and kernel.uses(value):
            text = f"arith.constant dense<{mask.attrs['literal']}> : {value.type}"
            held = fence(mask, [(fresh(taken, "%", value.name, "held"), text)], _folded(mask))
            for user, at in kernel.uses(value):
                editor.draft(user).operands[at] = held
    if reasons:  # the next round sees the new constants
        return reasons
    for user in kernel.ops:
        if _folds(user):
            value = user.operands[-1]
            if is_splat(value) or not value.op or "splat" not in value.op.attrs:
                held = fence(user, _opaque(value, taken), _folded(user))
                editor.draft(user).operands[len(user.operands) - 1] = held
                continue
        for at, value in enumerate(user.operands):
            for op, reason in _needs(kernel, user, value) if value.type.is_vector else ():
                if (value, block_of[op]) not in fences:
                    # Start from the nearest fence above, or CSE would merge the two.
                    above = (fences.get((value, block_of.get(outer))) for outer in op.ancestors())
                    nearest = next(filter(None, above), value.name)
                    lines = _identity(nearest, value.name, value.type, taken)
                    fences[value, block_of[op]] = fence(op, lines, reason)
                editor.draft(user).operands[at] = fences[value, block_of[op]]
    return reasons


def with_fences(source: Source) -> Source:
    """The same kernels, fenced. Ops keep the input's lines, and a fence takes the next op's."""
    editor = Editor(source, None)
    added = [_draft_fences(editor, kernel) for kernel in source.kernels]
    if not any(added):
        return source
    fenced = read_source(editor.render()[0], source.text.file, functions=source.functions)
    for old, new, reasons in zip(source.kernels, fenced.kernels, added, strict=True):
        originals = [old.function, *old.ops][::-1]
        for op in (new.function, *new.ops):
            op.line, op.column = originals[-1].line, originals[-1].column
            reason = reasons.get(op.results[0].name) if op.results else None
            reason = originals.pop().attrs.get("inserted") if reason is None else reason
            if reason is not None:
                op.attrs["inserted"] = reason
    # A fence that two users share may itself need one.
    return with_fences(fenced)

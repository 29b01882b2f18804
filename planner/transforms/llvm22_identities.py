"""Identity ops without which LLVM 22 fails on nested control flow, whatever the layouts.

Its passes look for a value's layout on the op that defines it. Loop results and values that
enter a region have no such op, so an identity op gives them one: it changes no bit, and does
not fold.

    %r = scf.for ...                      %r = scf.for ...
    %t = vector.transpose %r, ...    =>   %r_held = math.copysign %r, %r : ...
                                          %t = vector.transpose %r_held, ...
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from xeplan.models.kernel import ANCHORS, Block, Kernel, Op, Value, is_elementwise
from xeplan.planner.analysis.constants import is_splat
from xeplan.planner.analysis.llvm22_propagation import Requests
from xeplan.planner.analysis.llvm22_roles import (
    CONVERT,
    REDUCTION,
    SPREADS,
    roles_of,
    spreads,
    vectors,
)
from xeplan.planner.transforms.rewriter import Cursor, Rewriter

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
    """The ops before which `value` needs an identity on its way to `user`, outermost first."""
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
        asker = kernel.analysis(Requests).asker.get(origin)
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


def _opaque(cursor: Cursor, value: Value) -> Value:
    """An identity that holds for constants too: distribution leaves ops on scalars alone."""
    if not is_splat(value):
        return _identity(cursor, value, value)
    held, element = _identity(cursor, _scalar(cursor, value), value), value.type.element
    return cursor.value(f"vector.broadcast {held} : {element} to {value.type}", value, "spread")


def _scalar(cursor: Cursor, splat: Value) -> Value:
    assert splat.op
    literal = splat.op.attrs["literal"]
    typed = literal if literal in ("true", "false") else f"{literal} : {splat.type.element}"
    return cursor.value(f"arith.constant {typed}", splat, "one")


def _identity(cursor: Cursor, operand: Value, stem: Value) -> Value:
    """Ops of which the last gives `operand` again."""
    kind = operand.type
    if kind.element.startswith(("f", "bf")):
        return cursor.value(f"math.copysign {operand}, {operand} : {kind}", stem, "held")
    twice = cursor.value(f"arith.addi {operand}, {operand} : {kind}", stem, "twice")
    bound = cursor.value(f"arith.maxsi {operand}, {twice} : {kind}", stem, "bound")
    return cursor.value(f"arith.minsi {operand}, {bound} : {kind}", stem, "held")


def _tell(rewriter: Rewriter, op: Op, why: str, identity: Value) -> None:
    rewriter.note(op, f"LLVM 22 {why}, so an exact copy, `{identity}`, is added")


def _with_constant_masks(kernel: Kernel) -> Kernel:
    rewriter = Rewriter(kernel)
    for mask in (op for op in kernel.ops if op.name == "vector.constant_mask"):
        [value] = mask.results
        if "literal" in mask.attrs and kernel.uses(value):
            text = f"arith.constant dense<{mask.attrs['literal']}> : {value.type}"
            held = rewriter.before(mask).value(text, value, "held")
            _tell(rewriter, mask, _folded(mask), held)
            for user, at in kernel.uses(value):
                rewriter.set_operand(user, at, held)
    return rewriter.finish()


def _one_round(kernel: Kernel) -> Kernel:
    rewriter = Rewriter(kernel)
    identities: dict[tuple[Value, Block], Value] = {}
    for user in kernel.ops:
        if _folds(user):
            value = user.operands[-1]
            if is_splat(value) or not value.op or "splat" not in value.op.attrs:
                held = _opaque(rewriter.before(user), value)
                _tell(rewriter, user, _folded(user), held)
                rewriter.set_operand(user, len(user.operands) - 1, held)
                continue
        for at, value in enumerate(user.operands):
            for op, why in _needs(kernel, user, value) if value.type.is_vector else ():
                block_of = rewriter.names.block_of
                if (value, block_of[op]) not in identities:
                    # Start from the nearest identity above, or CSE would merge the two.
                    above = (identities.get((value, block_of[outer])) for outer in op.ancestors())
                    held = _identity(rewriter.before(op), next(filter(None, above), value), value)
                    identities[value, block_of[op]] = held
                    _tell(rewriter, op, why, held)
                rewriter.set_operand(user, at, identities[value, block_of[op]])
    return rewriter.finish()


def _with_computed_yields(kernel: Kernel) -> Kernel:
    """It crashes where a region only hands on what it was given."""
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        for result in vectors(op.results) if op.name in ("scf.for", "scf.if") else ():
            mend = _moved_argument if op.name == "scf.for" else _plain_choice
            mend(rewriter, op, result.index)
    return rewriter.finish()


def _moved_argument(rewriter: Rewriter, loop: Op, at: int) -> None:
    [body] = loop.regions
    end, value = body.ops[-1], body.yielded[at]
    if origin_of(value).block is body and origin_of(value) is not body.arguments[1 + at]:
        held = _identity(rewriter.before(end), value, value)
        rewriter.set_operand(end, at, held)
        _tell(rewriter, end, f"cannot hand `{value}` on to another argument of its loop", held)


def _plain_choice(rewriter: Rewriter, branch: Op, at: int) -> None:
    """If neither arm computes its value, they become a select by a scalar. Constants move out."""
    given = [origin_of(arm.yielded[at]) for arm in branch.regions]
    inner = (v.op and branch in v.op.ancestors() and not is_splat(v) for v in given)
    if any(inner) or given[0] is given[1]:
        return
    arm = branch.regions[is_splat(given[0])]
    cursor, value = rewriter.before(arm.ops[-1]), arm.yielded[at]
    if all(map(is_splat, given)):
        outside, element = rewriter.before(branch), value.type.element
        first, second = (_scalar(outside, splat) for splat in given)
        text = f"arith.select {branch.operands[0]}, {first}, {second} : {element}"
        chosen = outside.value(text, value, "chosen")
        held = cursor.value(f"vector.broadcast {chosen} : {element} to {value.type}", value, "held")
    else:
        held = _identity(cursor, value, value)
    rewriter.set_operand(arm.ops[-1], at, held)
    _tell(rewriter, branch, "would fold this branch into a select that it cannot lower", held)


def with_identities(kernel: Kernel) -> Kernel:
    kernel = _with_computed_yields(_with_constant_masks(kernel))
    # An identity that two users share may itself need one.
    while (changed := _one_round(kernel)) is not kernel:
        kernel = changed
    return kernel

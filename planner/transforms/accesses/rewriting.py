"""Write a kernel's accesses in the forms that were picked for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from xeplan.models.kernel import VECTOR_ACCESSES, Kernel, Op, Value
from xeplan.planner.transforms.accesses.blocks import write_block
from xeplan.planner.transforms.accesses.builder import Builder, Shared
from xeplan.planner.transforms.accesses.forms import Choice, Form
from xeplan.planner.transforms.accesses.gathers import write_scattered
from xeplan.planner.transforms.accesses.slices import casts_in
from xeplan.planner.transforms.accesses.slm import write_matrix
from xeplan.planner.transforms.rewriter import Rewriter


@dataclass(frozen=True)
class Pick:
    form: Form
    # Whether it was picked for its cost, and not for want of a plan.
    cheaper: bool = False


Picks = Mapping[Choice, Pick]


def first_picks(choices: list[Choice]) -> Picks:
    return {choice: Pick(choice.first) for choice in choices}


def with_accesses(kernel: Kernel, picks: Picks) -> Kernel:
    changed = {
        choice: pick
        for choice, pick in picks.items()
        if pick.form not in (Form.WRITTEN, Form.FALLBACK)
    }
    if not changed:
        return kernel
    rewriter = Rewriter(kernel)
    shared, unused = Shared(rewriter), _unused(kernel, changed)
    names = Counter(value.name.partition("#")[0] for value in kernel.values)
    for choice, pick in changed.items():
        op = choice.op
        if op in unused:
            continue
        if pick.form is Form.REMOVED:
            rewriter.erase(op)
        else:
            _rewrite(shared, choice, pick, keeps_name=all(names[v.name] == 1 for v in op.results))
        _tell(rewriter, choice, pick)
    for op in (op for op in kernel.ops if op in unused):
        rewriter.erase(op)
        rewriter.note(op, f"`{op.results[0]}` is removed, as its parts are now loaded", "unused")
    return rewriter.finish()


def _unused(kernel: Kernel, picks: Picks) -> set[Op]:
    """The loads, casts and slices that only slices read, which are now loaded themselves."""
    folded = {c.op: c for c in picks if c.access and c.access.op is not c.op}
    before = {op for c in folded.values() if c.access for op in (c.access.op, *c.path)}
    unused: set[Op] = set()
    for op in reversed(kernel.ops):
        users = (user for value in op.results for user, _ in kernel.uses(value))
        if op in before and all(user in folded or user in unused for user in users):
            unused.add(op)
    return unused


def _rewrite(shared: Shared, choice: Choice, pick: Pick, keeps_name: bool) -> None:
    assert choice.access
    op, window = choice.op, choice.windows.get(pick.form)
    ops = Builder(shared, choice.block_access if window else choice.access, op)
    indices = ops.access.op.name in VECTOR_ACCESSES and ops.access.memory.type.element == "index"
    if indices:
        given = (ops.access.stored, ops.access.padding)
        stored, padding = (x and ops.cast("arith.index_cast", x, "i64") for x in given)
        ops.access = replace(ops.access, stored=stored, padding=padding)
    if window:
        made = write_block(ops, window)
    else:
        made = write_matrix(ops) if pick.form is Form.MATRIX else write_scattered(ops)
    if isinstance(made, Value):
        made = ops.cast("arith.index_cast", made, "index") if indices else made
        for cast in casts_in(choice.path):
            made = ops.cast(cast.name, made, cast.results[0].type.element)
        ops.stand_for(op, made, keeps_name)
    else:
        shared.rewriter.replace(op, made)


def _tell(rewriter: Rewriter, choice: Choice, pick: Pick) -> None:
    op, access = choice.op, choice.access
    name = f"`{op.results[0]}`" if op.results else f"this `{op.name}`"
    why = choice.obstacle or "it has no plan as written"
    if pick.cheaper and not choice.obstacle:
        why = "that is cheaper"
    if pick.form is Form.REMOVED:
        rewriter.note(op, f"{name} is removed, which changes no result: {why}", "prefetch")
        return
    assert access
    verb = "load" if op.results else "prefetch" if access.is_prefetch else "store"
    kind, what = "block", f"a {'1-D ' if pick.form is Form.LINE else ''}block {verb}"
    if pick.form is Form.MATRIX:
        kind, what = "matrix", f"an `xegpu.{verb}_matrix`"
    elif pick.form is Form.SCATTERED:
        kind = "gather" if op.results else "scatter"
        what = f"a {kind}"
        if op.name in VECTOR_ACCESSES and (quantity := choice.unproved):
            why = (
                f"its {quantity.value} is known only at run time, and may not suit block messages; "
                f"if it does, write `xegpu.{verb}_nd`, or build with `aligned=True`"
            )
    elif op.name.endswith("_nd"):
        what += " on another surface"
    if access.op is not op:
        kind, what = "slice", f"{what} of its own"
    elif op.results:
        name = f"`{op.name}` of {name}"
    rewriter.note(op, f"{name} is now {what}: {why}", kind)

"""Loops and branches as the compiler sees them."""

from xeplan.models.kernel import Block, Kernel, Op

_DROPPABLE = (
    *("arith.", "index.", "math.", "affine.", "scf.", "vector."),
    *("xegpu.load", "xegpu.create_", "xegpu.dpas"),
)


def is_control(op: Op) -> bool:
    return op.name.startswith("scf.")


def owner_of(op: Op) -> Op:
    """A loop or a branch itself, or the one whose region this op ends."""
    return op if op.regions or op.parent is None else op.parent


def successors(op: Op) -> list[Block | None]:
    """Where a loop, a branch or the end of a region leads. None is for after the loop or branch."""
    owner = owner_of(op)
    if owner.name == "scf.while":
        return [None, owner.regions[1]] if op.name == "scf.condition" else [owner.regions[0]]
    if op.name == "scf.if":
        known = op.operands[0].constant
        if known is None:
            return [*op.regions]
        return [*op.regions[:1]] if known else [*op.regions[1:]]
    trips = owner.attrs.get("trip_count")
    if op is not owner:
        return [owner.regions[0], None] if owner.name == "scf.for" and trips != 1 else [None]
    if trips is None:
        return [*op.regions, None]
    return [op.regions[0] if trips else None]


def blocks_of(kernel: Kernel) -> dict[Op, Block]:
    """The body of the function, loop or branch in which each op runs."""
    found = dict.fromkeys((kernel.function, *kernel.body.ops), kernel.body)
    for op in kernel.ops:
        for block in op.regions:
            found.update(dict.fromkeys(block.ops, block if is_control(op) else found[op]))
    return found


def backwards(block: Block) -> list[Op]:
    """From the last op to the first, each after its regions. These keep their order."""
    found = []
    for op in reversed(block.ops):
        for region in op.regions:
            found += backwards(region)
        found.append(op)
    return found


def held_by(op: Op) -> list[Op]:
    return [inner for block in op.regions for inner in block.walk()]


def has_effect(op: Op) -> bool:
    """Leaving aside what its regions hold."""
    return not (op.name.startswith(_DROPPABLE) and (op.results or is_control(op)))


def dropped(kernel: Kernel) -> set[Op]:
    """The loops and branches that have no effect and no reader, with all that they hold."""
    found: set[Op] = set()
    for op in kernel.ops:
        unread = op.regions and is_control(op) and not any(map(kernel.uses, op.results))
        if unread and not any(map(has_effect, inner := held_by(op))):
            found.update((op, *inner))
    return found

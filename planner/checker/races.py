"""Races between subgroups, which no lockstep run shows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from math import prod
from operator import add, sub
from typing import NamedTuple

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import Shape
from xeplan.planner.checker.context import Context, descriptor_of, id_range, tile_value
from xeplan.planner.checker.owners import (
    Owners,
    first_true,
    mask_at,
    name_ids,
    owners_of,
    shared_element,
    table,
)
from xeplan.planner.checker.scalars import Buffer, Scalars, view_of
from xeplan.planner.checker.scattered import access_form

_LOADS = ("xegpu.load_nd", "xegpu.load", "xegpu.load_matrix")
_STORES = ("xegpu.store_nd", "xegpu.store", "xegpu.store_matrix", "xegpu.atomic_rmw")
_OTHER_READS = ("memref.load", "vector.load", "xegpu.atomic_rmw")
_LOOPS = ("scf.for", "scf.while")


class Kind(NamedTuple):
    """All of an access but the constant part of its offsets."""

    view: tuple[object, ...]
    terms: tuple[frozenset[tuple[Value, int]], ...]
    shape: Shape
    owners: Owners
    stores: bool


class Access(NamedTuple):
    op: Op
    buffers: frozenset[Buffer]
    kind: Kind
    start: Shape


# The accesses since the last barrier, filed by the tile-sized cell that each starts in.
Pending = dict[Buffer, dict[Kind, dict[Shape, dict[Shape, Access]]]]


def _address(op: Op) -> Value:
    return descriptor_of(op) or op.operands[op.name == "xegpu.store"]


def _named(buffer: Buffer) -> str:
    return f"`{buffer if isinstance(buffer, str) else buffer.name}`"


def check_races(cx: Context) -> None:
    if not cx.workgroup or cx.setting.subgroups == 1:
        return
    scalars = Scalars(cx.kernel)
    _check_barriers(cx, scalars)
    ops = cx.kernel.ops
    reads = [op for op in ops if op.name in (*_LOADS, *_OTHER_READS) and op.operands]
    read = {b: op for op in reversed(reads) for b in scalars.buffers(_address(op))}
    stored = {b for op in ops if op.name in _STORES for b in scalars.buffers(_address(op))}
    accesses: dict[Op, Access] = {}
    for op in ops:
        if op.name not in (*_LOADS, *_STORES) or not scalars.buffers(_address(op)) & stored:
            continue
        access = _access(cx, scalars, op)
        if access and not (access.kind.stores and _replicated(cx, access, read)):
            accesses[op] = access
    _Order(cx, accesses).walk(cx.kernel.body.ops, [])


def _access(cx: Context, scalars: Scalars, op: Op) -> Access | None:
    grid, shape, address = access_form(cx, op).sg, tile_value(op).type.shape, _address(op)
    if grid is None or not shape:
        return None
    places = op.attrs["offsets"] if op.name.endswith(("_nd", "_matrix")) else ()
    view, offsets = view_of(address), [scalars.offset(x) for x in places]
    if descriptor_of(op) is None or len(offsets) != len(shape):
        # Two gathers are known to meet only where they share their offsets.
        index = op.operands[-2] if descriptor_of(op) is None else address
        view, offsets = (*view, index), [(frozenset(), 0)] * len(shape)
    owners = owners_of(grid, shape, cx.ids(op))
    kind = Kind(view, tuple(terms for terms, _ in offsets), shape, owners, op.name in _STORES)
    return Access(op, scalars.buffers(address), kind, tuple(start for _, start in offsets))


def _replicated(cx: Context, store: Access, read: dict[Buffer, Op]) -> bool:
    buffer = min(store.buffers & read.keys(), key=_named, default=None)
    if buffer is None or not (element := shared_element(store.kind.owners)):
        return False
    writers = name_ids(mask_at(store.kind.owners, element), "subgroup")
    cx.error(
        store.op,
        f"race: {writers} all write element {list(element)} of `{tile_value(store.op).name}` "
        f"to {_named(buffer)}, which line {read[buffer].line} reads",
    )
    return True


@lru_cache(maxsize=1024)
def _clash(one: Kind, other: Kind, shift: Shape) -> tuple[Shape, int, int] | None:
    """An element of `other`, which starts `shift` after `one`, that they give different owners."""
    low = tuple(max(s, 0) for s in shift)
    size = tuple(map(sub, map(min, one.shape, map(add, shift, other.shape)), low))
    if min(size) <= 0:
        return None
    corner = tuple(map(sub, low, shift))
    first, second = table(one.owners, low, size), table(other.owners, corner, size)
    at = first_true(first != second)
    return (tuple(map(add, corner, at)), int(first[at]), int(second[at])) if at else None


def _near(cells: dict[Shape, dict[Shape, Access]], kind: Kind, access: Access) -> Iterator[Access]:
    spans = [
        range((start - tile + 1) // tile, (start + size - 1) // tile + 1)
        for start, size, tile in zip(access.start, access.kind.shape, kind.shape, strict=True)
    ]
    for cell in product(*spans) if prod(map(len, spans)) < len(cells) else cells:
        yield from cells.get(cell, {}).values()


def _apart(one: Access, other: Access) -> bool:
    """Whether some dimension keeps two accesses of one view from meeting."""
    return any(
        one.kind.terms[d] == other.kind.terms[d] and not -other.kind.shape[d] < shift < extent
        for d, (shift, extent) in enumerate(
            zip(map(sub, other.start, one.start), one.kind.shape, strict=True)
        )
    )


def _file(pending: Pending, access: Access) -> None:
    cell = tuple(o // n for o, n in zip(access.start, access.kind.shape, strict=True))
    for buffer in access.buffers:
        cells = pending.setdefault(buffer, {}).setdefault(access.kind, {})
        cells.setdefault(cell, {})[access.start] = access


def _filed(pending: Pending) -> Iterator[Access]:
    for kinds in pending.values():
        for cells in kinds.values():
            for cell in cells.values():
                yield from cell.values()


class _Order:
    """Pairs each access with those that may come before it with no barrier between."""

    def __init__(self, cx: Context, accesses: dict[Op, Access]) -> None:
        self.cx = cx
        self.accesses = accesses
        self.reported: set[Op] = set()

    def walk(self, ops: list[Op], outer: list[Pending]) -> tuple[Pending, bool]:
        """The accesses that `ops` leave pending, and whether they always pass a barrier."""
        own: Pending = {}
        fenced = False
        for op in ops:
            if op.name == "gpu.barrier":
                own, outer, fenced = {}, [], True
            elif op in self.accesses:
                self._compare([*outer, own], self.accesses[op])
                _file(own, self.accesses[op])
            elif op.regions:
                left, passed = self._regions(op, [*outer, own])
                if passed:
                    own, outer, fenced = {}, [], True
                for access in left:
                    _file(own, access)
        return own, fenced

    def _regions(self, op: Op, outer: list[Pending]) -> tuple[list[Access], bool]:
        if op.name == "scf.if":
            arms = [self.walk(arm.ops, outer) for arm in op.regions]
            left = [access for pending, _ in arms for access in _filed(pending)]
            return left, len(arms) == 2 and all(passed for _, passed in arms)
        pending, passed = self.walk([x for region in op.regions for x in region.ops], outer)
        trips = op.attrs.get("trip_count")
        if op.name in _LOOPS and trips not in (0, 1):
            self._next_iteration(op, pending)
        return list(_filed(pending)), passed and trips != 0

    def _next_iteration(self, loop: Op, pending: Pending) -> None:
        """Only accesses that stay in place are known to meet those of the next iteration."""

        def stays(access: Access) -> bool:
            values = [part for part in access.kind.view if isinstance(part, Value)]
            values += (v for terms in access.kind.terms for v, _ in terms)
            return not any(v.op and (v.op is loop or loop in v.op.ancestors()) for v in values)

        last: Pending = {}
        for access in _filed(pending):
            if stays(access):
                _file(last, access)
        for op in (op for region in loop.regions for op in region.walk()):
            if op.name == "gpu.barrier":
                return
            if op in self.accesses and stays(self.accesses[op]):
                self._compare([last], self.accesses[op], " of the iteration before")

    def _compare(self, layers: list[Pending], access: Access, when: str = "") -> None:
        if access.op in self.reported:
            return
        mine, doubt = access.kind, None
        for buffer, pending in product(sorted(access.buffers, key=_named), layers):
            for kind, cells in pending.get(buffer, {}).items():
                if not (kind.stores or mine.stores) or (doubt and kind.terms != mine.terms):
                    continue
                same_view = kind.view == mine.view and len(kind.shape) == len(mine.shape)
                if not same_view or kind.terms != mine.terms:
                    others = (a for cell in cells.values() for a in cell.values())
                    doubt = doubt or next(
                        ((buffer, a) for a in others if not (same_view and _apart(a, access))), None
                    )
                    continue
                for other in _near(cells, kind, access):
                    if found := _clash(kind, mine, tuple(map(sub, access.start, other.start))):
                        self._race(access, other, buffer, found, when)
                        return
        if doubt and not when:
            self.cx.warn(
                access.op,
                f"this access to {_named(doubt[0])} may meet that of line {doubt[1].op.line} in "
                "another subgroup, and no gpu.barrier is between them",
            )

    def _race(
        self,
        access: Access,
        other: Access,
        buffer: Buffer,
        found: tuple[Shape, int, int],
        when: str,
    ) -> None:
        element, earlier, later = found
        verbs = ["written" if a.kind.stores else "read" for a in (access, other)]
        self.reported.add(access.op)
        self.cx.error(
            access.op,
            f"race on {_named(buffer)}: element {list(element)} is {verbs[0]} here by "
            f"{name_ids(later, 'subgroup')}, and {verbs[1]} at line {other.op.line}{when} by "
            f"{name_ids(earlier, 'subgroup')}, with no gpu.barrier between",
        )


def _check_barriers(cx: Context, scalars: Scalars) -> None:
    """An exchange through SLM has a barrier inside, and needs one more before it runs again."""
    divergent = scalars.divergent() if cx.slm and cx.compiler.converts_through_slm else set()
    for op in cx.slm if cx.compiler.converts_through_slm else ():
        what = "conversion" if op.name == "xegpu.convert_layout" else "reduction"
        lead = f"the {what} of `{op.operands[0].name}` goes through SLM"
        loop = next((outer for outer in op.ancestors() if outer.name in _LOOPS), None)
        branch = next((x for x in op.ancestors() if divergent & set(_controls(x))), None)
        if id_range(op):
            cx.error(op, f"{lead}, and not all subgroups reach its barrier under sg_id_range")
        elif branch:
            cx.error(
                op,
                f"{lead}, and not all subgroups may reach its barrier: the {branch.name} at "
                f"line {branch.line} depends on a subgroup or thread id",
            )
        elif loop and not _has_barrier(op, loop):
            cx.error(op, f"race: {lead} in a loop, and needs a gpu.barrier before it runs again")


def _controls(op: Op) -> list[Value]:
    if op.name == "scf.while":
        return [v for last in op.regions[0].ops[-1:] for v in last.operands[:1]]
    return op.operands[: 3 if op.name == "scf.for" else 1] if op.name.startswith("scf.") else []


def _has_barrier(op: Op, loop: Op) -> bool:
    """Whether every iteration that runs `op` also passes a barrier."""
    while op.parent is not None and op is not loop:
        outer = op.parent
        blocks = [block for block in outer.regions if outer is loop or op in block.ops]
        if any(x.name == "gpu.barrier" for block in blocks for x in block.ops):
            return True
        op = outer
    return False

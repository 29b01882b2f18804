"""Each load and store as the addresses of its elements, and the subgroups that own them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import Shape
from xeplan.planner.checker.algebra import conjuncts
from xeplan.planner.checker.context import Context, descriptor_of, id_range, tile_value
from xeplan.planner.checker.forms import Grid, GridAxis
from xeplan.planner.checker.owners import Owners, owners_of
from xeplan.planner.checker.polynomials import ONE, ZERO, Atom, Kind, Monomial, Poly, total
from xeplan.planner.checker.races.barriers import running, trusted_guards
from xeplan.planner.checker.races.ids import is_private
from xeplan.planner.checker.scalars import Scalars
from xeplan.planner.checker.scattered import access_form
from xeplan.planner.checker.views import CheckedView, Views

_LOADS = ("xegpu.load_nd", "xegpu.load", "xegpu.load_matrix", "memref.load")
_STORES = ("xegpu.store_nd", "xegpu.store", "xegpu.store_matrix", "memref.store")


@dataclass(eq=False, slots=True)
class CheckedAccess:
    op: Op
    view: CheckedView
    stores: bool
    # The tile, and the width of its elements.
    shape: Shape
    bits: int
    owners: Owners
    # An element's address in bits is the tile's `origin` plus its own `spread`.
    origin: Poly
    spread: Poly
    # The values that sizes and strides are given where they are known only at run time.
    extents: dict[Atom, Any]
    # The memories that it is compared in: its buffer, and that of a call in place.
    spaces: tuple[Hashable, ...] = ()
    # Some op of the kernel reads what it writes.
    is_read: bool = False
    # Its conditions and masks count.
    guarded: bool = True
    # Where barriers hide all but one trip of a loop, the condition for that trip.
    trips: tuple[Poly, ...] = ()

    def guards(self, scalars: Scalars) -> list[Poly]:
        """What holds if it touches any element."""
        if not self.guarded:
            return []
        return [*scalars.guards(self.op), *self.trips, *self._inside(scalars, False)]

    def choices(self) -> list[Poly]:
        """What holds in the runs in which all subgroups use this one of a value's views."""
        tests = self.view.when if self.guarded else ()
        return [x for x in tests if all(v.kind is not Kind.THREAD for v in x.variables)]

    def masks(self, scalars: Scalars) -> list[Poly]:
        """What holds for each element that it touches."""
        if not self.guarded or self.op.name not in ("xegpu.load", "xegpu.store"):
            return self._inside(scalars, True)
        return conjuncts(scalars.of(self.op.operands[-1]))

    def _inside(self, scalars: Scalars, each: bool) -> list[Poly]:
        """A 2-D block message leaves out what is beyond its surface, or else beyond the pitch."""
        view, apply = self.view, scalars.algebra.apply
        if not self.op.name.endswith("_nd") or not 1 < len(self.shape) <= len(view.sizes):
            return []
        found = []
        for d, start in enumerate(scalars.all_of(self.op.attrs["offsets"])[-2:], start=-2):
            step = scalars.algebra.step(self.shape, len(self.shape) + d)
            first = start.plus(step) if each else start
            last = first if each else start.plus(ONE, self.shape[d] - 1)
            found += [apply("sge", last, ZERO), apply("slt", first, view.sizes[d])]
            if d == -1:
                found.append(apply("slt", first, view.strides[-2]))
        return found


def _address(op: Op) -> Value:
    return descriptor_of(op) or op.operands[op.name in ("xegpu.store", "memref.store")]


def accesses_of(cx: Context, views: Views) -> dict[Op, list[CheckedAccess]]:
    """Those that touch memory that the kernel may store to."""
    ops = [op for op in cx.kernel.ops if op.name in (*_LOADS, *_STORES) and op.operands]
    places = [(op, view) for op in ops for view in views.of(_address(op))]
    arguments = cx.kernel.body.arguments
    for first, second in cx.kernel.function.attrs.get("passed_twice", ()):
        moved = [(op, view) for op, view in places if view.buffer is arguments[second]]
        places += ((op, view._replace(buffer=arguments[first])) for op, view in moved)
    stored = {_family(op, view) for op, view in places if op.name in _STORES}
    places = [(op, view) for op, view in places if _family(op, view) in stored]
    extents: dict[Atom, Any] = {}
    made = (_access(cx, views.scalars, *place, extents) for place in places)
    accesses = [access for access in made if access and not is_private(access.view.buffer)]
    _fix_extents(accesses, extents)
    read = {space for access in accesses if not access.stores for space in _spaces(access)}
    written = {space for access in accesses if access.stores for space in _spaces(access)}
    found: dict[Op, list[CheckedAccess]] = {}
    for access in accesses:
        own, *shared = _spaces(access)
        access.spaces = (
            *([own] if own in written else ()),
            *(space for space in shared if space in read and space in written),
        )
        access.is_read = not read.isdisjoint(access.spaces)
        found.setdefault(access.op, []).append(access)
    return found


def _family(op: Op, view: CheckedView) -> Hashable:
    """Arguments of one type may be one buffer."""
    buffer = view.buffer
    if not isinstance(buffer, Value) or buffer.op or buffer.type.in_slm:
        return buffer
    return buffer.type if buffer.type.kind == "memref" else (buffer.type, _element(op))


def _element(op: Op) -> str:
    return tile_value(op).type.element


def _spaces(access: CheckedAccess) -> list[Hashable]:
    """Two arguments are taken for one where they are read and written at equal offsets."""
    buffer, family = access.view.buffer, _family(access.op, access.view)
    if family is buffer:
        return [buffer]
    spaces: list[Hashable] = [buffer, (family, access.origin, access.spread)]
    return [*spaces, (family, access.origin)] if access.op.name.endswith("_nd") else spaces


def _access(
    cx: Context, scalars: Scalars, op: Op, view: CheckedView, extents: dict[Atom, Any]
) -> CheckedAccess | None:
    kind = tile_value(op).type
    grid = access_form(cx, op).sg if kind.shape else Grid((GridAxis(1, 1, 1),))
    if grid is None or not kind.bits:
        return None
    shape, offset = kind.shape or (1,), ZERO
    if op.name in ("xegpu.load", "xegpu.store"):
        if op.operands[-2].type.shape != kind.shape:
            return None
        offset = scalars.of(op.operands[-2])
    else:
        scalar = op.name.startswith("memref.")
        corner = op.operands[1 + (op.name in _STORES) :] if scalar else op.attrs["offsets"]
        for start, stride in zip(corner[::-1], view.strides[::-1], strict=False):
            offset = offset.plus(scalars.of(start).times(stride))
        for d, stride in zip(reversed(range(len(shape))), view.strides[::-1], strict=False):
            offset = offset.plus(scalars.algebra.step(shape, d).times(stride))
    address = view.offset.plus(offset, kind.bits)
    spread = address.only(_has_vector)
    origin = address.only(lambda monomial: not _has_vector(monomial), address.constant)
    ids = running(cx, scalars, op)
    if id_range(op) and trusted_guards(scalars, op):
        ids = tuple(i for i in ids if i in cx.ids(op))
    owners = owners_of(grid, shape, ids)
    return CheckedAccess(
        op, view, op.name in _STORES, shape, kind.bits, owners, origin, spread, extents
    )


def _has_vector(monomial: Monomial) -> bool:
    return any(atom.is_vector for atom in monomial)


def _fix_extents(accesses: list[CheckedAccess], extents: dict[Atom, Any]) -> None:
    """Rows do not overlap because a pitch might be 0, so each gets a large value of its own."""
    found: set[Atom] = set()
    for access in accesses:
        strides = [atom for atom in access.spread.atoms if not atom.is_vector]
        strides += (atom for stride in access.view.strides for atom in stride.atoms)
        found.update(v for atom in strides for v in atom.variables if not v.is_known)
        sized = access.origin.variables.union(*(size.variables for size in access.view.sizes))
        found.update(v for v in sized if v.kind is Kind.EXTENT)
    extents.update((v, 64 * (16411 + 102 * i)) for i, v in enumerate(sorted(found)))
    for access in accesses if extents else ():
        access.origin, access.spread = (_fixed(x, extents) for x in (access.origin, access.spread))


def _fixed(value: Poly, extents: dict[Atom, Any]) -> Poly:
    terms = []
    for monomial, factor in value.terms:
        given = tuple(x for x in monomial if not x.is_vector and x.variables <= extents.keys())
        product = int(Poly(0, ((given, factor),)).value({**extents})) if given else factor
        terms.append((tuple(x for x in monomial if x not in given), product))
    return total(terms, value.constant)

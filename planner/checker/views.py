"""Where each memref, descriptor and pointer lies in its buffer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from math import inf
from typing import NamedTuple

from xeplan.models.kernel import Op, Value
from xeplan.models.types import DYNAMIC, Type
from xeplan.planner.checker.flow import receivers
from xeplan.planner.checker.loops import rotation
from xeplan.planner.checker.polynomials import ONE, ZERO, Atom, Kind, Poly
from xeplan.planner.checker.scalars import Scalars

# A kernel argument, an allocation, the name of a global, or a pointer from elsewhere.
Buffer = Value | str | Atom
_MEMORY = ("memref", "tensor_desc", "mem_desc")
_SAME = ("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
# The most places that one value is followed to.
_CHOICES = 16


class CheckedView(NamedTuple):
    buffer: Buffer
    # In bits from the buffer's aligned start.
    offset: Poly
    # In elements.
    sizes: tuple[Poly, ...]
    strides: tuple[Poly, ...]
    # Where a value has several views: what holds when it is this one.
    when: tuple[Poly, ...] = ()


def name_of(buffer: Buffer) -> str:
    return buffer if isinstance(buffer, str) else buffer.name


def _dense(sizes: Sequence[Poly], last: Poly = ONE) -> tuple[Poly, ...]:
    strides = [last]
    for size in reversed(sizes[1:]):
        strides.insert(0, strides[0].times(size))
    return tuple(strides[: len(sizes)])


class Views:
    """A value has several views if a branch or a loop chooses between them."""

    def __init__(self, scalars: Scalars) -> None:
        self.scalars, kernel = scalars, scalars.kernel
        self._views: dict[Value, list[CheckedView]] = {}
        self._bases: dict[Atom, Buffer] = {}
        self._sources: dict[Value, list[Value]] = {}
        self._arguments = {value.name: value for value in kernel.body.arguments}
        for op in kernel.ops:
            for index, value in receivers(op).items() if op.name.startswith("scf.") else ():
                self._sources.setdefault(value, []).append(op.operands[index])
        for op in kernel.ops:
            if (
                op.name.startswith("memref.")
                and op.operands
                and op.operands[0].type.kind == "memref"
            ):
                self._answer(op)
            for value in op.results if not op.regions else ():
                if value.type.kind in _MEMORY:
                    self._views[value] = self._made(op, value)
            branch = op.parent if op.parent and op.parent.name == "scf.if" else None
            if branch and branch.results and op is branch.regions[-1].ops[-1]:
                # Now, so that a long chain of branches takes no deep recursion.
                for value in (value for value in branch.results if value.type.kind in _MEMORY):
                    self.of(value)

    def of(self, value: Value) -> list[CheckedView]:
        if value not in self._views:
            if value.type.kind not in _MEMORY:
                return self._pointed(value)
            self._views[value] = self._chosen(value) if value.op else [self._typed(value, value)]
        return self._views[value]

    def _typed(self, value: Value, buffer: Buffer) -> CheckedView:
        """What the type says. Arguments of one type share what it leaves open."""
        kind = value.type

        def part(number: int | None, *key: object) -> Poly:
            if number is not None and number != DYNAMIC:
                return Poly(number)
            sort = Kind.ARGUMENT if key == ("offset",) else Kind.EXTENT
            owner = value if value.op else kind
            return self.scalars.algebra.variable((owner, *key), sort, value.name, (0, inf))

        sizes = tuple(part(n, "size", d) for d, n in enumerate(kind.shape))
        strides = tuple(part(n, "stride", d) for d, n in enumerate(kind.strides or ()))
        fits = len(strides) == len(sizes) and not kind.block
        offset = part(kind.offset, "offset").times(kind.bits)
        return CheckedView(buffer, offset, sizes, strides if fits else _dense(sizes))

    def _chosen(self, value: Value) -> list[CheckedView]:
        """The result of a branch, or what a loop carries."""
        if value.op and value.op.name == "scf.if":
            arms = [arm.yielded[value.index] for arm in value.op.regions]
            return self._branched(value.op.operands[0], arms)
        if starts := rotation(value):
            turn = self.scalars.turn(value, len(starts))
            tests = (self.scalars.algebra.apply("eq", turn, Poly(n)) for n in range(len(starts)))
            return self._either(zip(tests, starts, strict=True))
        found: dict[CheckedView, None] = {}
        pending, seen, moves = [value], {value}, False
        while pending:
            last = pending.pop()
            op = last.op
            if op and last.block and last not in self._sources:
                index = last.index - (op.name == "scf.for")
                sources = op.results[index : index + 1]
            else:
                sources = self._sources.get(last, [])
            if op is None or (last in self._views and not op.regions):
                # Its conditions may be those of another trip.
                found |= dict.fromkeys(view._replace(when=()) for view in self.of(last))
            # It is made later in the loop, so that all but its buffer may change.
            moves = moves or not (op is None or op.regions or last in self._views)
            pending += (source for source in reversed(sources) if source not in seen)
            seen.update(sources)
        views = [*found][:_CHOICES] or [self._typed(value, value)]
        shift = self.scalars.unknown(value).times(value.type.bits)
        return views + [view._replace(offset=shift) for view in views if moves]

    def _branched(self, condition: Value, arms: list[Value]) -> list[CheckedView]:
        test = self.scalars.of(condition)
        return self._either(zip((test, self.scalars.algebra.negated(test)), arms, strict=True))

    def _either(self, choices: Iterable[tuple[Poly, Value]]) -> list[CheckedView]:
        views = (x._replace(when=(*x.when, test)) for test, one in choices for x in self.of(one))
        return [*islice(views, _CHOICES)]

    def _pointed(self, pointer: Value) -> list[CheckedView]:
        """A pointer is a buffer's address plus bytes. A choice between buffers has no offset."""
        address = self.scalars.of(pointer)
        variables = sorted(address.variables)
        bases = [atom for atom in variables if atom in self._bases]
        alone = [m[0] for m, factor in address.terms if len(m) == factor == 1 and not m[0].is_known]
        typed = [x for x in alone if self._is_pointer(x)]
        # One that is rounded, say, is no term of the sum.
        inner = [x for x in variables if self._is_pointer(x)]
        hidden = len(inner) == 1 and all(inner[0] in x.variables for x in alone)
        bases = bases or (typed or (inner if hidden else alone))[:1]
        views = []
        for base in bases:
            offset = address.only(lambda monomial: monomial != (base,), address.constant)  # noqa: B023
            if len(bases) > 1 or base in offset.variables:
                choices = [term for term in offset.terms if not set(term[0]).isdisjoint(bases)]
                offset = Poly(offset.constant, tuple(x for x in offset.terms if x not in choices))
            argument = self._arguments.get(base.name) if base.kind is Kind.ARGUMENT else None
            views.append(
                CheckedView(self._bases.get(base) or argument or base, offset.times(8), (), ())
            )
        return views[:_CHOICES]

    def _is_pointer(self, atom: Atom) -> bool:
        """A memref's sizes and strides bear its name too."""
        argument = self._arguments.get(atom.name)
        if argument is None or argument.type.kind in _MEMORY:
            return False
        return argument.type.element in ("i64", "ui64", "!llvm.ptr")

    def _answer(self, op: Op) -> None:
        """The integers that an op takes from a memref."""
        views, known = self.of(op.operands[0]), self.scalars.known
        if len(views) != 1:
            return
        (view,), bits = views, op.operands[0].type.bits or 8
        if op.name == "memref.extract_aligned_pointer_as_index" and op.results:
            key, name = ("base", view.buffer), name_of(view.buffer)
            known[op.results[0]] = base = self.scalars.algebra.variable(key, Kind.BASE, name)
            self._bases[base.atoms[0]] = view.buffer
        elif op.name == "memref.extract_strided_metadata":
            offset = self.scalars.algebra.apply("floordiv", view.offset, Poly(bits))
            known.update(zip(op.results[1:], (offset, *view.sizes, *view.strides), strict=False))
        elif op.name == "memref.dim" and op.operands[-1].constant in range(len(view.sizes)):
            known.update(dict.fromkeys(op.results, view.sizes[op.operands[-1].constant or 0]))

    def _made(self, op: Op, value: Value) -> list[CheckedView]:
        if op.name == "memref.get_global":
            return [self._typed(value, str(op.attrs.get("name")))]
        if op.name == "arith.select":
            return self._branched(op.operands[0], op.operands[1:])
        if op.name.endswith(("alloc", "alloca")) or not op.operands:
            return [self._typed(value, value)]
        sources = self.of(op.operands[0]) or [CheckedView(value, ZERO, (), ())]
        return [self._viewed(op, value, source)._replace(when=source.when) for source in sources]

    def _viewed(self, op: Op, value: Value, source: CheckedView) -> CheckedView:
        kind, typed = value.type, self._typed(value, source.buffer)
        offsets, sizes, strides = (
            self.scalars.all_of(op.attrs.get(key) or ()) for key in ("offsets", "sizes", "strides")
        )
        rank, groups = len(source.sizes), op.attrs.get("reassociation", ())
        found = typed
        if op.name in _SAME and rank == len(kind.shape):
            found = source
        elif op.name == "xegpu.create_nd_tdesc":
            explicit = len(sizes) == len(strides) > 0
            return source._replace(sizes=sizes, strides=strides) if explicit else source
        elif op.name == "xegpu.create_mem_desc":
            return typed._replace(offset=source.offset)
        elif op.name == "memref.view" and len(op.operands) > 1:
            return typed._replace(offset=source.offset.plus(self.scalars.of(op.operands[1]), 8))
        elif op.name == "memref.reinterpret_cast" and len(sizes) == len(strides) == len(kind.shape):
            found = CheckedView(source.buffer, (*offsets, ZERO)[0].times(kind.bits), sizes, strides)
        elif op.name == "memref.subview" and len(offsets) == len(sizes) == len(strides) == rank:
            found = _subview(source, kind, offsets, sizes, strides)
        elif op.name == "memref.transpose" and sorted(op.attrs.get("permutation", ())) == [
            *range(rank)
        ]:
            order = op.attrs["permutation"]
            found = CheckedView(
                *source[:2], *(tuple(part[d] for d in order) for part in source[2:4])
            )
        elif op.name == "memref.collapse_shape" and sum(map(len, groups)) == rank and all(groups):
            found = _collapsed(source, groups)
        elif op.name == "memref.expand_shape" and len(groups) == rank:
            sizes = sizes if len(sizes) == len(kind.shape) else typed.sizes
            parts = [
                _dense(sizes[g[0] : g[-1] + 1], x)
                for g, x in zip(groups, source.strides, strict=True)
                if g
            ]
            found = CheckedView(*source[:2], sizes, tuple(x for part in parts for x in part))
        if not len(found.sizes) == len(found.strides) == len(kind.shape):
            return typed
        # A cast may say what its source leaves open.
        sizes, strides = (
            tuple(own if fixed.terms else fixed for own, fixed in zip(*pair, strict=True))
            for pair in ((found.sizes, typed.sizes), (found.strides, typed.strides))
        )
        return CheckedView(found.buffer, found.offset, sizes, strides)


def _subview(
    source: CheckedView,
    kind: Type,
    offsets: tuple[Poly, ...],
    sizes: tuple[Poly, ...],
    steps: tuple[Poly, ...],
) -> CheckedView:
    offset = source.offset
    for start, stride in zip(offsets, source.strides, strict=True):
        offset = offset.plus(start.times(stride), kind.bits)
    # Of the dimensions of extent 1, those go that the result's shape does not have.
    kept: list[int] = []
    for d in reversed(range(len(sizes))):
        left = len(kind.shape) - len(kept)
        if left and (sizes[d] != ONE or kind.shape[left - 1] == 1 or d < left):
            kept.insert(0, d)
    strides = tuple(steps[d].times(source.strides[d]) for d in kept)
    return CheckedView(source.buffer, offset, tuple(sizes[d] for d in kept), strides)


def _collapsed(source: CheckedView, groups: tuple[tuple[int, ...], ...]) -> CheckedView:
    sizes, strides, start = [], [], 0
    for group in groups:
        dims = range(start, start := start + len(group))
        sizes.append(_dense([ONE, *(source.sizes[d] for d in dims)])[0])
        strides.append(
            source.strides[max((d for d in dims if source.sizes[d] != ONE), default=dims[-1])]
        )
    return CheckedView(source.buffer, source.offset, tuple(sizes), tuple(strides))

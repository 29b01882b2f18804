"""One walk over a kernel, which gives each integer its index and each memref its view."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import islice
from math import inf

from xeplan.models import limits
from xeplan.models.kernel import Block, Kernel, Op, Value
from xeplan.models.layout import LANES
from xeplan.models.types import DYNAMIC
from xeplan.planner.analysis.arithmetic import is_integer, result_of
from xeplan.planner.analysis.buffers import Buffers, is_memory
from xeplan.planner.analysis.control import LOOPS, carried, steering, varying_values
from xeplan.planner.analysis.symbolic.evaluation import substitute
from xeplan.planner.analysis.symbolic.index import ONE, ZERO, Index, Kind, Symbol, coordinates
from xeplan.planner.analysis.symbolic.known import Known
from xeplan.planner.analysis.symbolic.operators import (
    ceildiv,
    maximum,
    minimum,
    negated,
    nonnegative,
    select,
)
from xeplan.planner.analysis.symbolic.recurrences import Carried, solved
from xeplan.planner.analysis.views import View, derived, view_of_type

# In bytes. GPU allocators give at least this.
_ALLOCATED = 64
_SCATTERED = ("xegpu.load", "xegpu.store", "xegpu.prefetch")
Meaning = Index | View


def _counter(kind: Kind, key: object, count: float) -> Index:
    return Index.of(Symbol(kind, key, Known(0, count - 1).tightened()))


class Values:
    def __init__(self, kernel: Kernel, subgroups: int | None) -> None:
        self.kernel, self.buffers = kernel, kernel.analysis(Buffers)
        # What holds wherever a block runs; each op's block; the trip of each loop that repeats.
        self.conditions: dict[Block, Index] = {}
        self.blocks: dict[Op, Block] = {}
        self.trips: dict[Op, Symbol] = {}
        self.subgroups, self.varying = subgroups, varying_values(kernel)
        self._subgroup = _counter("subgroup", ("subgroup_id", 0), subgroups or limits.SUBGROUPS)
        self._workgroup = [_counter("workgroup", d, n or inf) for d, n in enumerate(kernel.grid)]
        self._vectors = _addressing_vectors(kernel)
        self._meanings: dict[Value, Meaning] = {}
        self._made: list[Value] = []
        self._walk(kernel.body, ONE)

    def index(self, value: int | Value) -> Index:
        found = Index(value) if isinstance(value, int) else self._meaning(value)
        return found if isinstance(found, Index) else found.pointer

    def view(self, value: Value) -> View:
        """A pointer has a view of bytes, with no dimensions."""
        found = self._meaning(value)
        return found if isinstance(found, View) else View(found, ZERO, (), (), 8)

    def _meaning(self, value: Value) -> Meaning:
        if value not in self._meanings:
            self._meanings[value] = self._opaque(value)
        return self._meanings[value]

    def _bind(self, value: Value, meaning: Meaning | None) -> None:
        if meaning is not None:
            self._meanings[value] = meaning
            self._made.append(value)

    def _unknown(self, value: Value, part: int, known: Known) -> Index:
        """It may change with all that tells one execution of its op from another."""
        operands = coordinates(value.type.shape) if value.type.is_vector else []
        if value.op:
            operands += self._counters(value.op)
        if value.block and value.op in self.trips:
            operands.append(Index.of(self.trips[value.op]))
        if value in self.varying:
            operands.append(self._subgroup)
        return Index.of(Symbol("unknown", (value, part), known, tuple(operands)))

    def _counters(self, op: Op) -> list[Index]:
        trips = [Index.of(self.trips[loop]) for loop in op.ancestors() if loop in self.trips]
        return trips + self._workgroup

    def _opaque(self, value: Value) -> Meaning:
        """An argument, an allocation, or the result of an op that is not modelled."""
        kind = value.type
        if value in self.buffers.starts:
            [root] = self.buffers.roots(value)
            written = root.op.attrs.get("alignment", 1) if root.op else 1
            alignment = max(written, 1 if kind.in_slm else _ALLOCATED)
            if root.op and root.op.name == "memref.get_global" and not kind.in_slm:
                alignment = max(kind.bits // 8, 1)  # no allocator has placed it
            number = Index.of(Symbol("buffer", root, Known(modulus=alignment)))
        elif is_integer(kind) and 0 < kind.bits < 32:
            half = 2 ** (kind.bits - 1) if kind.bits > 1 else 0
            number = self._unknown(value, 0, Known(-half, 2**kind.bits - half - 1))
        else:
            number = self._unknown(value, 0, Known())
        if not is_memory(value):
            return number
        return view_of_type(kind, number, partial(self._unknown, value))

    def _follows(self, value: Value) -> bool:
        if value.type.is_vector:
            return value in self._vectors
        return is_memory(value) or is_integer(value.type)

    def _walk(self, block: Block, condition: Index) -> None:
        self.conditions[block] = condition
        for op in block.ops:
            self.blocks[op] = block
            if op.name in LOOPS:
                self._loop(op)
            elif op.name == "scf.if":
                self._branch(op)
            elif op.regions:
                for region in op.regions:
                    self._walk(region, ONE)
            elif op.name.startswith("memref.") or any(map(is_memory, op.results)):
                self._memory(op)
            elif len(op.results) == 1 and self._follows(op.results[0]):
                self._bind(op.results[0], self._id(op) if not op.operands else self._computed(op))

    def _computed(self, op: Op) -> Index | None:
        if not all(is_integer(value.type) for value in op.operands):
            return None
        return result_of(op, [self.index(value) for value in op.operands])

    def _id(self, op: Op) -> Index | None:
        name, d = op.name.removeprefix("gpu."), int(op.attrs.get("dimension", 0))
        threads = (self.subgroups or limits.SUBGROUPS) * LANES
        if name == "block_id":
            return self._workgroup[d]
        if name == "grid_dim" and (count := self.kernel.grid[d]):
            return Index(count)
        if name == "subgroup_size" or (name == "num_subgroups" and self.subgroups):
            return Index(LANES if name == "subgroup_size" else threads // LANES)
        if name in ("grid_dim", "block_dim", "num_subgroups"):
            return Index.of(Symbol("unknown", (name, d), Known(1)))
        if name in ("thread_id", "lane_id"):
            return _counter("subgroup", (name, d), LANES if name == "lane_id" else threads)
        return self._subgroup if name == "subgroup_id" else result_of(op, [])

    def _memory(self, op: Op) -> None:
        if not op.results or not op.operands:
            return
        result, source = op.results[0], self.view(op.operands[0])
        if op.name == "arith.select":
            self._bind(result, self._either(self.index(op.operands[0]), *op.operands[1:]))
        elif op.name.endswith((".alloc", ".alloca")):
            view, dynamic = self.view(result), iter(op.operands)
            pairs = zip(view.sizes, result.type.shape, strict=True)
            given = {x.symbol: next(dynamic, 0) for x, n in pairs if n == DYNAMIC and x.symbol}
            self._bind(result, _substituted(view, {s: self.index(v) for s, v in given.items()}))
        elif op.name == "memref.extract_aligned_pointer_as_index":
            self._bind(result, source.pointer)
        elif op.name == "memref.dim":
            d = self.index(op.operands[-1]).value
            self._bind(result, dict(enumerate(source.sizes)).get(-1 if d is None else d))
        elif is_memory(result):
            self._bind(result, derived(op, source, self.index))
        numbers = (source.offset, *source.sizes, *source.strides)
        if op.name == "memref.extract_strided_metadata" and len(numbers) == len(op.results) - 1:
            for value, number in zip(op.results[1:], numbers, strict=True):
                self._bind(value, number)

    def _either(self, condition: Index, then: Value, otherwise: Value) -> Meaning | None:
        a, b = self._meaning(then), self._meaning(otherwise)
        if len(_parts(a)) != len(_parts(b)):
            return None
        pairs = zip(_parts(a), _parts(b), strict=True)
        return _rebuilt(a, [select(condition, x, y) for x, y in pairs])

    def _branch(self, op: Op) -> None:
        condition = self.index(op.operands[0])
        for region, holds in zip(op.regions, (condition, negated(condition)), strict=False):
            self._walk(region, holds)
        for feeds, [result] in carried(op):
            if self._follows(result) and len(feeds) == 2:
                arms = [user.operands[at] for user, at in feeds]
                self._bind(result, self._either(condition, *arms))

    def _loop(self, op: Op) -> None:
        """Walk the body with unknowns for what it is handed, then put formulas in their place."""
        counted, count = op.name == "scf.for", self.count(op)
        trip = Symbol("trip", op, Known(0, count.known.high - 1))
        repeats = count.known.high > 1
        if repeats:
            self.trips[op] = trip
        made, blocks = len(self._made), len(self.conditions)
        pairs = zip(op.regions[0].arguments[counted:], op.operands[3 * counted :], strict=False)
        first = {name: self._meaning(start) for name, start in pairs if self._follows(name)}
        for name, start in first.items():
            unknowns = [self._unknown(name, n, Known()) for n in range(len(_parts(start)))]
            self._bind(name, _rebuilt(start, unknowns) if repeats else start)
        self._body(op, Index.of(trip) if repeats else ZERO)
        last = dict(zip(op.regions[0].arguments[counted:], op.regions[-1].yielded, strict=False))
        if not repeats:
            for name in filter(last.get, first):
                self._bind(op.results[name.index - 1], self._either(count, last[name], name))
            return
        formulas = solved(self._recurrences(first, last), trip)
        during = {symbol: formula(Index.of(trip)) for symbol, formula in formulas.items()}
        after = {symbol: formula(count) for symbol, formula in formulas.items()} | {trip: count}
        leaving = op.regions[0].arguments[1:] if counted else op.regions[0].yielded
        results = [
            (result, _substituted(self._meaning(value), after))
            for result, value in zip(op.results, leaving, strict=False)
            if self._follows(result)
        ]
        for value in self._made[made:] if during else ():
            self._meanings[value] = _substituted(self._meanings[value], during)
        for block in islice(reversed(self.conditions), len(self.conditions) - blocks):
            self.conditions[block] = substitute(self.conditions[block], during)
        for result, meaning in results:
            self._bind(result, meaning)

    def count(self, op: Op) -> Index:
        """How often a loop goes round."""
        if op.name == "scf.for":
            first, end, step = map(self.index, op.operands[:3])
            return maximum(ceildiv(end - first, step), ZERO)
        return Index.of(Symbol("unknown", op, Known(0), (*self._counters(op), self._subgroup)))

    def _body(self, op: Op, trip: Index) -> None:
        body = op.regions[0]
        if op.name == "scf.for":
            first, end, step = map(self.index, op.operands[:3])
            self._bind(body.arguments[0], counter := first + step * trip)
            self._walk(body, nonnegative(end - counter - 1))
            return
        self._walk(body, ONE)
        for name, value in zip(op.regions[1].arguments, body.yielded, strict=False):
            self._bind(name, self._meaning(value) if self._follows(name) else None)
        self._walk(op.regions[1], reduce(minimum, map(self.index, steering(op)), ONE))

    def _recurrences(
        self, first: dict[Value, Meaning], last: dict[Value, Value]
    ) -> dict[Symbol, Carried]:
        found: dict[Symbol, Carried] = {}
        for name, start in first.items():
            parts = [
                _parts(m) for m in (self._meaning(name), start, self._meaning(last.get(name, name)))
            ]
            if len(parts[1]) == len(parts[2]):
                found |= {
                    x.symbol: Carried(a, b) for x, a, b in zip(*parts, strict=True) if x.symbol
                }
        return found


def _parts(meaning: Meaning) -> tuple[Index, ...]:
    return meaning.parts if isinstance(meaning, View) else (meaning,)


def _rebuilt(like: Meaning, parts: Sequence[Index]) -> Meaning:
    return like.with_parts(parts) if isinstance(like, View) else parts[0]


def _substituted(meaning: Meaning, mapping: dict[Symbol, Index]) -> Meaning:
    return _rebuilt(meaning, [substitute(part, mapping) for part in _parts(meaning)])


def _addressing_vectors(kernel: Kernel) -> set[Value]:
    """The vectors of integers that go into offsets or masks. The others are data."""
    feeds = {
        name: [user.operands[at] for user, at in sources]
        for op in kernel.ops
        for sources, names in carried(op)
        for name in names
    }
    pending = [
        value
        for op in kernel.ops
        if op.name in _SCATTERED or any(value.type.kind == "memref" for value in op.operands)
        for value in op.operands[op.name == "xegpu.store" :]
    ]
    pending += [op.operands[0] for op in kernel.ops if op.name == "vector.extract"]
    found: set[Value] = set()
    while pending:
        value = pending.pop()
        if value.type.is_vector and is_integer(value.type) and value not in found:
            found.add(value)
            pending += feeds.get(value) or (value.op.operands if value.op else [])
            if value.op and value.op.name == "scf.for" and not value.block:
                pending.append(value.op.regions[0].arguments[value.index + 1])
    return found

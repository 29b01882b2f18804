"""What a kernel's integers are in terms of ids, trips and what is known only at run time."""

from __future__ import annotations

import re
from functools import reduce
from math import inf, prod

from xeplan.models.kernel import Affine, AffineExpr, Kernel, Mixed, Op, Operand, Value
from xeplan.models.lazy import cached_property
from xeplan.planner.checker.algebra import FUNCTIONS, Algebra, conjuncts, innermost
from xeplan.planner.checker.loops import LOOPS, Inductions, enclosing_loop
from xeplan.planner.checker.polynomials import ONE, ZERO, Atom, Kind, Poly, poly_of

_SIGNED_CASTS = ("arith.index_cast", "index.casts", "arith.extsi", "arith.trunci")
_UNSIGNED_CASTS = ("arith.index_castui", "index.castu", "arith.extui")
_UNCHANGED = (
    *("vector.broadcast", "xegpu.convert_layout", "builtin.unrealized_conversion_cast"),
    *("llvm.ptrtoint", "llvm.inttoptr"),
)
_BINARY = re.compile(
    r"(?:arith|index)\.(add|sub|mul|floordiv|ceildiv|div|rem|min|max|and|or|xor|shl|shr)([su]?)i?"
)
_OVERFLOWING = ("add", "sub", "mul", "shl")
_LONGEST_CYCLE = 8


def _may_cycle(value: Value) -> bool:
    return value.type.kind == "scalar" and value.type.element.startswith("i")


def _bits(value: Value) -> int:
    return value.type.bits or 64


class Scalars:
    """Vectors of integers are covered too. A value is worked out when it is first asked for."""

    def __init__(self, kernel: Kernel, subgroups: int, cycles: bool = True) -> None:
        self.kernel, self.algebra, self.inductions = kernel, Algebra(), Inductions()
        self.threads = 16 * subgroups if subgroups > 1 else kernel.threads
        # Views fill in the sizes, strides and addresses that the kernel asks its memrefs for.
        self.known: dict[Value, Poly] = {}
        self._guards: dict[tuple[Op, bool], list[Poly]] = {}
        self._subgroups, self._follows_cycles = subgroups, cycles

    def of(self, value: int | Value) -> Poly:
        if isinstance(value, int):
            return ZERO.plus(ONE, value)
        if value in self.known:
            return self.known[value]
        pending = [value]
        while pending:
            last = pending[-1]
            inputs = [] if last in self.known else self._inputs(last)
            if lacking := [x for x in inputs if x not in self.known]:
                pending += lacking
            elif pending.pop() not in self.known:
                self.known[last] = self._made(last, [self.known[x] for x in inputs])
        return self.known[value]

    def all_of(self, values: Mixed) -> tuple[Poly, ...]:
        return tuple(map(self.of, values))

    def unknown(self, value: Value) -> Poly:
        kind = Kind.UNKNOWN if value.op else Kind.ARGUMENT
        bounds = (0, 1) if value.type.element == "i1" else (-inf, inf)
        loop = enclosing_loop(value)
        return self.algebra.variable(value, kind, value.name, bounds, loop, value.type.is_vector)

    @cached_property
    def thread(self) -> Atom:
        last = (self.threads or 1024) - 1
        return self.algebra.variable("thread", Kind.THREAD, "work-item", (0, last)).atoms[0]

    def trip(self, loop: Op) -> Poly:
        """How many trips of a loop have gone before."""
        last: float = inf
        if loop.name == "scf.for":
            first, end, step = self.all_of(tuple(loop.operands[:3]))
            span, least = end.plus(first, -1).bounds[1], step.bounds[0]
            last = max((span - 1) // least, 0) if span < inf and least > 0 else inf
        return self.algebra.variable(loop, Kind.COUNTER, "trip", (0, last), loop)

    def turn(self, argument: Value, period: int) -> Poly:
        """Where in a cycle of trips the loop of this argument is."""
        assert argument.op
        return self.algebra.apply("mod", self.trip(argument.op), Poly(period))

    def guards(self, op: Op) -> list[Poly]:
        """What is not zero whenever an op runs."""
        outer = op.parent
        if outer is None or not outer.name.startswith("scf."):
            return []
        second = next((block.ops[0] for block in outer.regions[1:] if block.ops), None)
        later = second is not None and (op.line, op.column) >= (second.line, second.column)
        key = outer, later
        if key not in self._guards:
            self._guards[key] = [*self.guards(outer), *self._own_guards(outer, later)]
        return self._guards[key]

    def _own_guards(self, outer: Op, later: bool) -> list[Poly]:
        if outer.name == "scf.for":
            first, end, step = self.all_of(tuple(outer.operands[:3]))
            return [self.algebra.apply("slt", step.times(self.trip(outer)), end.plus(first, -1))]
        if outer.name == "scf.if":
            condition = self.of(outer.operands[0])
            return [self.algebra.negated(condition)] if later else conjuncts(condition)
        if outer.name == "scf.while" and later:
            return conjuncts(self.of(outer.regions[0].ops[-1].operands[0]))
        return []

    def _inputs(self, value: Value) -> list[Value]:
        op = value.op
        if op is None or value.constant is not None:
            return []
        if op.name in LOOPS:
            found = self.inductions.of(value)
            bounds = op.operands[:3] if op.name == "scf.for" else []
            return [*bounds, found.start, *(x for _, x in found.increments)] if found else []
        if op.name == "scf.if":
            arms = [arm.yielded[value.index : value.index + 1] for arm in op.regions]
            return [op.operands[0], *(x for arm in arms for x in arm)]
        if op.name == "memref.load":
            return op.operands[1:]
        integers = all(v.type.kind in ("scalar", "vector") for v in op.operands)
        understood = (
            op.name.startswith(("arith.", "index.", "affine.", "vector.")) or op.name in _UNCHANGED
        )
        floats = any(v.type.element.startswith(("f", "bf", "tf")) for v in op.operands)
        return op.operands if integers and understood and not floats else []

    def _made(self, value: Value, inputs: list[Poly]) -> Poly:
        op = value.op
        if value.constant is not None:
            return self.of(value.constant & 1 if value.type.element == "i1" else value.constant)
        if op is None:
            return self.unknown(value)
        if op.name in LOOPS:
            found = self._carried(value, op)
        elif op.name.startswith("gpu."):
            found = self._id(op)
        elif op.name == "memref.load":
            found = self._loaded(op, inputs)
        elif op.name.startswith("vector.") or op.name == "arith.constant":
            found = self._vector(op, inputs)
        else:
            found = self._computed(op, inputs) if inputs or op.name == "affine.apply" else None
        return self.unknown(value) if found is None else found

    def _computed(self, op: Op, inputs: list[Poly]) -> Poly | None:
        apply = self.algebra.apply
        if op.name in _UNCHANGED:
            return inputs[0] if len(inputs) == 1 else None
        if op.name in (*_SIGNED_CASTS, *_UNSIGNED_CASTS):
            return self._cast(op, inputs[0])
        if op.name in ("scf.if", "arith.select"):
            return self.algebra.select(*inputs) if len(inputs) == 3 else None
        if op.name.startswith("affine.") and op.attrs.get("map"):
            results = [self._affine(x, inputs) for x in op.attrs["map"]]
            return reduce(lambda a, b: apply("min" if "min" in op.name else "max", a, b), results)
        if len(inputs) == 2 and op.attrs.get("predicate") in FUNCTIONS:
            return apply(op.attrs["predicate"], *inputs)
        if len(inputs) == 2 and (found := _BINARY.fullmatch(op.name)):
            name, bits = found[1], _bits(op.results[0])
            if found[2] == "u":
                result = self.algebra.unsigned(name, inputs[0], inputs[1], bits)
                return self.algebra.truncated(result, bits)
            result = apply(name, *inputs)
            return self.algebra.truncated(result, bits) if name in _OVERFLOWING else result
        return None

    def _cast(self, op: Op, value: Poly) -> Poly:
        have, want = _bits(op.operands[0]), _bits(op.results[0])
        if want <= have:
            return self.algebra.truncated(value, want)
        if op.name in _UNSIGNED_CASTS:
            return self.algebra.zero_extended(value, have)
        return value.times(-1) if have == 1 else value

    def _affine(self, expression: AffineExpr, inputs: list[Poly]) -> Poly:
        if isinstance(expression, Affine):
            name = {"+": "add", "*": "mul"}.get(expression.operator, expression.operator)
            sides = (self._affine(x, inputs) for x in (expression.left, expression.right))
            return self.algebra.apply(name, *sides)
        return (
            inputs[expression.position] if isinstance(expression, Operand) else self.of(expression)
        )

    def _vector(self, op: Op, inputs: list[Poly]) -> Poly | None:
        algebra, shape = self.algebra, op.results[0].type.shape
        if "splat_value" in op.attrs:
            number = op.attrs["splat_value"]
            return self.of(number & 1 if op.results[0].type.element == "i1" else number)
        if "elements" in op.attrs:
            return algebra.table(op.attrs["elements"], shape)
        if op.name == "vector.step":
            return algebra.step(shape, 0)
        if op.name.endswith("_mask"):
            ends = inputs or self.all_of(op.attrs.get("mask_dim_sizes") or ())
            tests = [
                algebra.apply("slt", algebra.step(shape, d), x)
                for d, x in enumerate(ends[: len(shape)])
            ]
            return reduce(lambda a, b: algebra.apply("and", a, b), tests, ONE)
        if op.name in ("vector.shape_cast", "vector.transpose") and inputs:
            source, permutation = op.operands[0].type.shape, op.attrs.get("permutation", ())
            return algebra.rearranged(inputs[0], source, shape, permutation)
        return inputs[0] if op.name in _UNCHANGED and inputs else None

    def _carried(self, value: Value, loop: Op) -> Poly | None:
        found = self.inductions.of(value)
        if found is None:
            return self._cycling(value, loop) if self._follows_cycles else None
        step = ZERO
        for sign, part in found.increments:
            step = step.plus(self.known[part], sign)
        trips = ZERO
        if step != ZERO and value.block:
            trips = self.trip(loop)
        elif step != ZERO:
            first, end, stride = self.all_of(tuple(loop.operands[:3]))
            trips = self.algebra.apply("ceildiv", end.plus(first, -1), stride)
            trips = self.algebra.apply("max", trips, ZERO)
        return self.algebra.apply("add", self.known[found.start], step.times(trips))

    def _cycling(self, value: Value, loop: Op) -> Poly | None:
        """A number that comes round again, such as the slot of a double buffer."""
        if loop.name != "scf.for" or value.block is None or value.type.is_vector:
            return None
        handed = dict(zip(value.block.arguments[1:], value.block.yielded, strict=True))
        starts = {x: self.of(loop.operands[2 + x.index]) for x in handed if _may_cycle(x)}
        states = [{x: n for x, n in starts.items() if not (n.terms or self.inductions.of(x))}]
        while value in states[-1] and len(states) <= _LONGEST_CYCLE:
            trip = Scalars(self.kernel, self._subgroups, cycles=False)
            trip.known.update(states[-1])
            state = {x: n for x in states[-1] if not (n := trip.of(handed[x])).terms}
            if len(state) < len(states[-1]):  # begin again, without what is lost on the way
                states = [{x: states[0][x] for x in state}]
                continue
            if state == states[0]:
                turn, found = self.turn(value, len(states)), states[0][value]
                for at, each in enumerate(states[1:], 1):
                    is_now = self.algebra.apply("eq", turn, Poly(at))
                    found = self.algebra.select(is_now, each[value], found)
                return found
            states.append(state)
        return None

    def _loaded(self, op: Op, indices: list[Poly]) -> Poly | None:
        """Loads of one place in an argument that nothing writes give one value."""
        source = op.operands[0]
        if source.op or source not in self._tables:
            return None
        loop = innermost(v for index in indices for v in index.variables)
        key = source, *indices
        return self.algebra.variable(key, Kind.UNKNOWN, op.results[0].name, loop=loop)

    @cached_property
    def _tables(self) -> set[Value]:
        uses = self.kernel.uses
        arguments = self.kernel.body.arguments
        return {
            x
            for x in arguments
            if all(op.name in ("memref.load", "memref.dim") for op, _ in uses(x))
        }

    def _id(self, op: Op) -> Poly | None:
        name, d = op.name.removeprefix("gpu."), op.attrs.get("dimension", 0)
        apply, thread, count = self.algebra.apply, poly_of(self.thread), self.kernel.grid[d]
        if name in ("subgroup_id", "lane_id"):
            return apply("floordiv" if name == "subgroup_id" else "mod", thread, Poly(16))
        most = op.attrs.get("upper_bound", inf) if name == "block_id" else inf
        last = min(count or inf, most) - 1
        block = self.algebra.variable(d, Kind.COUNTER, "xyz"[d], (0, last)) if last > 0 else ZERO
        written = self.kernel.function.attrs.get("known_block_size")
        fits = isinstance(written, tuple) and len(written) == 3 and prod(written) == self.threads
        sizes = written if written and fits else (self.threads or 1024, 1, 1)
        if name in ("block_id", "thread_id", "global_id"):
            own = apply("mod", apply("floordiv", thread, Poly(prod(sizes[:d]))), Poly(sizes[d]))
            return {"block_id": block, "thread_id": own}.get(name, own.plus(block, sizes[d]))
        size = {
            "grid_dim": count,
            "block_dim": sizes[d] if fits else None,
            "subgroup_size": 16,
            "num_subgroups": (self.threads or 0) // 16,
        }.get(name)
        return Poly(size) if size else None

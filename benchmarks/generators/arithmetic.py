"""An author's ways to write arithmetic, broadcasts, reductions and index vectors."""

import random
from collections.abc import Sequence

from benchmarks.generators.author import Author, Span
from benchmarks.generators.builder import Index, Shape, Value, join

# A number is made a constant, and a scalar or an index is broadcast.
Operand = Value | float | str

_INFINITIES = {
    "f32": ("0xFF800000", "0x7F800000"),
    "f16": ("0xFC00", "0x7C00"),
    "bf16": ("0xFF80", "0x7F80"),
}


class Writer(Author):
    """What every family for LLVM 24 writes with."""

    def __init__(self, rng: random.Random, name: str) -> None:
        super().__init__(rng, name)
        # The chance that a row's statistic returns to its tile by a broadcast and a transpose.
        self._transposing = self.pick(0, 0, 0, 1, 1, 0.5)
        self._folds_accumulators, self._fast = self.chance(0.5), self.chance(0.2)
        self.maximum = self.pick("maximumf", "maximumf", "maxnumf")
        self._steps: dict[int, Value] = {}

    def operand(self, operand: Operand, like: Value) -> Value:
        if isinstance(operand, str):
            operand = Value(operand, (), "index")
        if not isinstance(operand, Value):
            return self.like(like, operand)
        return operand if operand.shape == like.shape else self.broadcast(operand, like.shape)

    def binary(self, op: str, a: Value, b: Operand) -> Value:
        return self.apply(f"arith.{op}", a, self.operand(b, a))

    def add(self, a: Value, b: Operand) -> Value:
        return self.binary("addf" if "f" in a.element else "addi", a, b)

    def sub(self, a: Value, b: Operand) -> Value:
        return self.binary("subf" if "f" in a.element else "subi", a, b)

    def mul(self, a: Value, b: Operand) -> Value:
        return self.binary("mulf" if "f" in a.element else "muli", a, b)

    def div(self, a: Value, b: Operand) -> Value:
        return self.binary("divf", a, b)

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        if self.chance(0.5):
            return self.apply("math.fma", a, b, c)
        return self.add(self.mul(a, b), c)

    def exp(self, x: Value) -> Value:
        if self._fast:
            return self.value(f"math.exp {x} fastmath<fast> :", x.shape, x.element)
        return self.apply("math.exp", x)

    def test(self, predicate: str, a: Value, b: Operand) -> Value:
        op = "arith.cmpf" if "f" in a.element else "arith.cmpi"
        return self.compare(f"{op} {predicate}", a, self.operand(b, a))

    def where(self, mask: Value, a: Value, b: Operand) -> Value:
        return self.select(mask, a, self.operand(b, a))

    def convert(self, op: str, value: Value, element: str) -> Value:
        return self.value(f"arith.{op} {value} : {value.type} to", value.shape, element)

    def to_float(self, indices: Value) -> Value:
        return self.cast(self.convert("index_cast", indices, "i32"), "f32")

    def activation(self, x: Value, kind: str = "") -> Value:
        """Each is continuous, so that rounding cannot decide its result."""
        match kind or self.pick("relu", "relu", "leaky", "silu", "gelu", "clamp"):
            case "relu":
                return self.binary(self.maximum, x, 0)
            case "leaky":
                return self.where(self.test("ogt", x, 0), x, self.mul(x, 0.125))
            case "silu":
                return self.div(x, self.add(self.exp(self.apply("arith.negf", x)), 1))
            case "gelu":
                gate = self.add(self.apply("math.tanh", self.mul(x, 0.85)), 1)
                return self.mul(self.mul(x, 0.5), gate)
        return self.binary("minimumf", self.binary("maximumf", x, -0.75), 0.75)

    def reshape(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        return self.value(f"vector.shape_cast {value} : {value.type} to", shape, value.element)

    def permute(self, value: Value, order: Sequence[int]) -> Value:
        text = f"vector.transpose {value}, {list(order)} : {value.type} to"
        return self.value(text, [value.shape[d] for d in order], value.element)

    def expand(self, value: Value, shape: Shape, *dims: int) -> Value:
        """Broadcast to `shape`, of which the value has the dimensions `dims`."""
        rank = len(shape)
        if rank == 2 and dims == (0,) and self.chance(self._transposing):
            return self.transpose(self.broadcast(value, shape[::-1]))
        trailing = dims == tuple(range(rank - len(dims), rank))
        if dims and (not trailing or self.chance(0.2)):
            value = self.reshape(value, tuple(n if d in dims else 1 for d, n in enumerate(shape)))
        return value if value.shape == shape else self.broadcast(value, shape)

    def by_row(self, value: Value, tile: Value) -> Value:
        """One element for each row of `tile`, repeated along it."""
        return self.expand(value, tile.shape, 0)

    def by_column(self, value: Value, tile: Value) -> Value:
        return self.expand(value, tile.shape, 1)

    def neutral(self, kind: str, shape: Shape, element: str = "f32") -> Value:
        """A start for a reduction of this kind."""
        if kind in ("add", "mul"):
            return self.splat(int(kind == "mul"), shape, element)
        lowest = kind.startswith("max")
        if "f" not in element:
            return self.splat(-128 if lowest else 127, shape, element)
        # Under `fastmath`, an infinity is poison.
        if self._fast or self.chance(0.4):
            return self.splat(-1e4 if lowest else 1e4, shape, element)
        return self.splat(_INFINITIES[element][not lowest], shape, element)

    def fold(self, kind: str, value: Value, *axes: int, into: Value | None = None) -> Value:
        """Reduce along `axes`, and combine the result with `into`."""
        shape = tuple(n for d, n in enumerate(value.shape) if d not in axes)
        start = into if self._folds_accumulators else None
        accumulator = start or self.neutral(kind, shape, value.element)
        text = f"vector.multi_reduction <{kind}>, {value}, {accumulator} {list(axes)}"
        result = self.value(f"{text} : {value.type} to", shape, value.element)
        if start or not into:
            return result
        combine = {"add": self.add, "mul": self.mul}.get(kind)
        return combine(into, result) if combine else self.binary(kind, into, result)

    def folded_back(self, kind: str, value: Value, *axes: int) -> Value:
        """A reduction, broadcast to the shape of its source."""
        kept = [d for d in range(len(value.shape)) if d not in axes]
        return self.expand(self.fold(kind, value, *axes), value.shape, *kept)

    def step(self, length: int) -> Value:
        if not self.shares_constants:
            return self.value("vector.step :", (length,), "index")
        if length not in self._steps:
            with self.at_top():
                self._steps[length] = self.value("vector.step :", (length,), "index")
        return self._steps[length]

    def positions(self, span: Span, ahead: Index = 0) -> Value:
        """The index of each element of the span in its buffer."""
        start, steps = self.plus(span.start, ahead), self.step(span.size)
        return self.add(steps, start) if start else steps

    def table(self, length: int, element: str) -> Value:
        """A constant whose elements differ."""
        numbers: list[object] = [self.rng.randint(-8, 8) for _ in range(length)]
        if "f" in element:
            numbers = [self.rng.randint(-8, 8) / 8 for _ in range(length)]
        return self.splat(f"[{join(numbers)}]", (length,), element)

    def everywhere(self, shape: Shape) -> Value:
        return self.splat("true", shape, "i1")

    def bounded(self, number: Value, count: int) -> Value:
        """An integer from outside as an index below `count`, whatever the caller passed."""
        if count & (count - 1) == 0 and self.chance(0.5):
            number = self.binary("andi", number, count - 1)
        else:
            number = self.binary("remui", number, count)
        return number if number.element == "index" else self.convert("index_cast", number, "index")

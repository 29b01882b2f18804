"""Write one op as several ops on whole tiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import Shape
from xeplan.models.types import Type, element_bits, vector
from xeplan.planner.analysis.casts import NARROW_FLOATS
from xeplan.planner.transforms.rewriter import Rewriter

# The bits of the fraction, in the float types that have infinities and arithmetic.
FRACTION_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}


def is_float(element: str) -> bool:
    return "f" in element


def has_arithmetic(element: str) -> bool:
    """A float such as f8 can only be converted."""
    return element in FRACTION_BITS or not is_float(element)


def whole_bytes(element: str) -> str:
    """The type that stands for an index or a narrow integer in SLM. Others stand for themselves."""
    if element == "index":
        return "i64"
    return "i32" if not is_float(element) and (element_bits(element) or 0) % 8 else element


def infinity(element: str, negative: bool = False) -> str:
    bits, fraction = element_bits(element) or 0, FRACTION_BITS[element]
    return hex(2 ** (bits if negative else bits - 1) - 2**fraction)


def identity(kind: str, element: str) -> str:
    """The literal that a reduction of this kind can start from."""
    bits = element_bits(element) or 0
    if kind in ("minimumf", "maximumf"):
        return infinity(element, negative=kind == "maximumf")
    if kind in ("minnumf", "maxnumf"):
        return hex(2 ** (bits - 1) - 1)  # NaN
    if is_float(element):
        return "1.0" if kind == "mul" else "0.0"
    half = 2 ** (bits - 1)
    number = {"mul": 1, "and": -1, "minui": -1, "minsi": half - 1, "maxsi": -half}.get(kind, 0)
    if bits == 1:
        return "true" if number else "false"
    return str(number)


def literal_of(value: Value) -> str | None:
    """What a constant has in every element, as `dense<...>` takes it."""
    op = value.op
    if op is None or op.name != "arith.constant" or op.layouts():
        return None
    return op.attrs.get("literal")


def combining_op(kind: str, element: str) -> str:
    if kind in ("add", "mul", "and", "or", "xor"):
        return f"arith.{kind}{'f' if is_float(element) else 'i'}"
    return f"arith.{kind}"


class Expansion:
    """The ops that stand for `op`. Each method returns its argument if there is nothing to do."""

    def __init__(self, rewriter: Rewriter, op: Op) -> None:
        self.rewriter, self.op, self.cursor = rewriter, op, rewriter.before(op)
        self._last: tuple[Value, str] | None = None

    def value(self, text: str, suffix: str) -> Value:
        self._last = (self.cursor.value(text, self.op.results[0], suffix), text)
        return self._last[0]

    def finish(self, result: Value, message: str, kind: str) -> None:
        """The op that made `result` takes the place and the name of `op`."""
        if self._last and self._last[0] is result:
            self.cursor.ops.pop()
            self.rewriter.replace(self.op, self._last[1])
        else:
            self.rewriter.erase(self.op, result)
        self.rewriter.note(self.op, message, kind)

    def named(self, value: Value, result: Value) -> Value:
        """Give the value that was made last the name of a result, if that has one of its own."""
        if self._last and self._last[0] is value and "#" not in result.name:
            self.cursor.ops.pop()
            [value] = self.cursor.op(f"{result} = {self._last[1]}").results
        return value

    def finish_each(self, texts: Sequence[str], message: str, kind: str) -> None:
        """One op for each result of `op`. It keeps the result's name, if that is its own."""
        pairs = zip(texts, self.op.results, strict=True)
        values = [self.named(self.value(text, "part"), result) for text, result in pairs]
        self.rewriter.erase(self.op, *values)
        self.rewriter.note(self.op, message, kind)

    def constant(self, literal: object, kind: Type) -> Value:
        if kind.is_vector:
            return self.value(f"arith.constant dense<{literal}> : {kind}", "constant")
        typed = "" if kind.element == "i1" else f" : {kind}"
        return self.value(f"arith.constant {literal}{typed}", "constant")

    def step(self, length: int) -> Value:
        return self.value(f"vector.step : vector<{length}xindex>", "step")

    def barrier(self) -> None:
        self.cursor.op("gpu.barrier")

    def apply(self, name: str, *operands: Value) -> Value:
        listed = ", ".join(value.name for value in operands)
        return self.value(f"{name} {listed} : {operands[0].type}", name.partition(".")[2])

    def compare(self, predicate: str, a: Value, b: Value) -> Value:
        name = "arith.cmpf" if is_float(a.type.element) else "arith.cmpi"
        return self.value(f"{name} {predicate}, {a}, {b} : {a.type}", predicate)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        types = f"{condition.type}, {a.type}" if condition.type.is_vector else str(a.type)
        return self.value(f"arith.select {condition}, {a}, {b} : {types}", "select")

    def cast(self, name: str, value: Value, element: str) -> Value:
        if value.type.element == element:
            return value
        kind = replace(value.type, element=element)
        return self.value(f"{name} {value} : {value.type} to {kind}", element)

    def widen(self, value: Value, element: str) -> Value:
        """Extend a float, or the sign of an integer."""
        if value.type.element in NARROW_FLOATS and element not in ("f16", "bf16"):
            value = self.cast("arith.extf", value, "f16")
        return self.cast("arith.extf" if is_float(element) else "arith.extsi", value, element)

    def in_whole_bytes(self, value: Value) -> Value:
        """In a type that SLM holds and lanes can shuffle. Both orders of integers are kept."""
        if value.type.element == "index":
            return self.cast("arith.index_cast", value, "i64")
        return self.cast("arith.extsi", value, whole_bytes(value.type.element))

    def narrowed(self, value: Value, element: str) -> Value:
        """The way back from `in_whole_bytes`."""
        name = "arith.index_cast" if element == "index" else "arith.trunci"
        return self.cast(name, value, element)

    def is_at(self, extent: int, place: int | Value) -> Value:
        """A mask of one dimension, which is true only at `place`."""
        step = self.step(extent)
        if isinstance(place, int):
            return self.compare("eq", step, self.constant(place, step.type))
        return self.compare("eq", step, self.broadcast(place, (extent,)))

    def box(self, sides: dict[int, Value], shape: Shape) -> Value:
        """The mask that is true where that of each listed dimension is."""
        spread = (self.spread(side, (d,), dict(enumerate(shape))) for d, side in sides.items())
        return reduce(partial(self.apply, "arith.andi"), spread)

    def reshape(self, value: Value, shape: Shape) -> Value:
        # A compiler folds two casts into one, and the layouts on their two sides then differ.
        op = value.op
        is_cast = op and op.name == "vector.shape_cast" and not self.rewriter.kernel.is_pinned(op)
        if op and is_cast and shape != value.type.shape:
            source = op.operands[0]
            if [n for n in source.type.shape if n > 1] == [n for n in shape if n > 1]:
                value = source
        return self._shaped("vector.shape_cast", value, shape)

    def broadcast(self, value: Value, shape: Shape) -> Value:
        return self._shaped("vector.broadcast", value, shape)

    def _shaped(self, name: str, value: Value, shape: Shape) -> Value:
        if value.type.shape == shape:
            return value
        kind = vector(shape, value.type.element)
        if literal := literal_of(value):
            return self.constant(literal, kind)
        return self.value(f"{name} {value} : {value.type} to {kind}", name.partition(".")[2])

    def transpose(self, value: Value, dims: Sequence[int], wanted: Sequence[int]) -> Value:
        """`dims` names the value's dimensions, and `wanted` lists them in another order."""
        order = [dims.index(d) for d in wanted]
        if order == sorted(order):
            return value
        kind = vector(tuple(value.type.shape[d] for d in order), value.type.element)
        return self.value(f"vector.transpose {value}, {order} : {value.type} to {kind}", "turned")

    def spread(self, value: Value, dims: Sequence[int], extents: dict[int, int]) -> Value:
        """Repeat a value along those of the dimensions in `extents` that it lacks."""
        value = self.transpose(value, dims, [d for d in extents if d in dims])
        if list(dims) and set(dims) != set(list(extents)[-len(dims) :]):
            value = self.reshape(value, tuple(n if d in dims else 1 for d, n in extents.items()))
        return self.broadcast(value, tuple(extents.values()))

    def reduce(self, kind: str, value: Value, start: Value, dims: Sequence[int]) -> Value:
        text = f"vector.multi_reduction <{kind}>, {value}, {start} {list(dims)}"
        return self.value(f"{text} : {value.type} to {start.type}", kind)

    def dpas(self, a: Value, b: Value, start: Value) -> Value:
        types = f"{a.type}, {b.type}, {start.type} -> {start.type}"
        return self.value(f"xegpu.dpas {a}, {b}, {start} : {types}", "product")

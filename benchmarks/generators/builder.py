"""Write a layout-free kernel op by op."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

BITS = {"i8": 8, "f16": 16, "bf16": 16, "i16": 16, "f32": 32, "i32": 32}
BITS |= {"f8E5M2": 8, "f8E4M3FN": 8}
DYNAMIC = -1

Shape = tuple[int, ...]
# A number, or the name of a value of type `index`.
Index = int | str


@dataclass(frozen=True)
class Generated:
    name: str
    text: str
    level: str
    subgroups: int


class Value(NamedTuple):
    name: str
    shape: Shape
    element: str
    kind: str = "vector"
    attribute: str = ""

    @property
    def type(self) -> str:
        """A vector of no dimensions stands for a scalar."""
        if self.kind == "vector" and not self.shape:
            return self.element
        sizes = "".join("?x" if n == DYNAMIC else f"{n}x" for n in self.shape)
        attribute = f", {self.attribute}" if self.attribute else ""
        return f"{self.kind}<{sizes}{self.element}{attribute}>"

    def __str__(self) -> str:
        return self.name


# Writes a region, and returns what it yields.
Body = Callable[..., Sequence[Value] | None]


def join(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def types(values: Iterable[Value]) -> str:
    return join(value.type for value in values)


class Builder:
    """Indices are plain names or ints; vectors, memrefs and descriptors are `Value`s."""

    def __init__(self, name: str, subgroups: int, level: str = "workgroup") -> None:
        self.name, self.subgroups, self.level = name, subgroups, level
        self.chip = "bmg"
        self._arguments: list[Value] = []
        self._globals: list[str] = []
        self._lines: list[str] = []
        self._indices: set[int] = set()
        self._count, self._depth = 0, 2

    def finish(self) -> Generated:
        arguments = join(f"{buffer}: {buffer.type}" for buffer in self._arguments)
        lines = [
            f'gpu.module @{self.name} [#xevm.target<chip = "{self.chip}">] {{',
            *self._globals,
            f"  gpu.func @{self.name}({arguments}) kernel",
            f"      attributes {{{join(self._attributes())}}} {{",
            *(f"    %c{n} = arith.constant {n} : index" for n in sorted(self._indices)),
            *self._lines,
            "    gpu.return\n  }\n}\n",
        ]
        return Generated(self.name, "\n".join(lines), self.level, self.subgroups)

    def _attributes(self) -> list[str]:
        block = f"known_block_size = array<i32: {16 * self.subgroups}, 1, 1>"
        return [block, "intel_reqd_sub_group_size = 16 : i32"]

    def line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def _fresh(self, stem: str) -> str:
        self._count += 1
        return f"%{stem}{self._count}"

    def scalar(self, text: str) -> str:
        name = self._fresh("i")
        self.line(f"{name} = {text}")
        return name

    def value(
        self,
        text: str,
        shape: Sequence[int],
        element: str,
        kind: str = "vector",
        attribute: str = "",
    ) -> Value:
        """Emit an op whose text ends just before its result type."""
        name = self._fresh("v" if kind == "vector" else "t")
        result = Value(name, tuple(shape), element, kind, attribute)
        self.line(f"{result} = {text} {result.type}")
        return result

    def index(self, number: Index) -> str:
        if isinstance(number, str):
            return number
        self._indices.add(number)
        return f"%c{number}"

    def offsets(self, offsets: Sequence[Index]) -> str:
        return f"[{join(map(self.index, offsets))}]"

    def arith(self, op: str, a: Index, b: Index) -> str:
        return self.scalar(f"arith.{op} {self.index(a)}, {self.index(b)} : index")

    def origin(self, axis: str, extent: int) -> str:
        """Where this workgroup's tile starts. The simulator runs the second one on each axis."""
        return self.arith("muli", self.scalar(f"gpu.block_id {axis}"), extent)

    def buffer(self, shape: Sequence[int], element: str) -> Value:
        """A new argument. Rows are padded to the 64 bytes that block messages want."""
        unit = 512 // BITS[element]
        shape = (*shape[:-1], -(-shape[-1] // unit) * unit)
        self._arguments.append(Value(f"%buffer{len(self._arguments)}", shape, element, "memref"))
        return self._arguments[-1]

    def descriptor(self, buffer: Value, shape: Sequence[int]) -> Value:
        text = f"xegpu.create_nd_tdesc {buffer} : {buffer.type} ->"
        return self.value(text, shape, buffer.element, "!xegpu.tensor_desc")

    def tiles(self, shape: Sequence[int], element: str, counts: Sequence[int] = (2, 2)) -> Value:
        """A descriptor of a new argument that is `counts` tiles large."""
        extents = [extent * count for extent, count in zip(shape, counts, strict=False)]
        return self.descriptor(self.buffer(extents, element), shape)

    def load(self, tiles: Value, *at: Index) -> Value:
        text = f"xegpu.load_nd {tiles}{self.offsets(at)} : {tiles.type} ->"
        return self.value(text, tiles.shape, tiles.element)

    def store(self, value: Value, tiles: Value, *at: Index) -> None:
        self.line(f"xegpu.store_nd {value}, {tiles}{self.offsets(at)} : {types([value, tiles])}")

    def prefetch(self, tiles: Value, *at: Index) -> None:
        self.line(f"xegpu.prefetch_nd {tiles}{self.offsets(at)} : {tiles.type}")

    def input(self, shape: Sequence[int], element: str, *at: Index) -> Value:
        return self.load(self.tiles(shape, element), *at)

    def output(self, value: Value, *at: Index) -> None:
        self.store(value, self.tiles(value.shape, value.element), *at)

    def gather(self, buffer: Value, offsets: Value, mask: Value) -> Value:
        text = f"xegpu.load {buffer}[{offsets}], {mask} : {types([buffer, offsets, mask])} ->"
        return self.value(text, offsets.shape, buffer.element)

    def scatter(self, value: Value, buffer: Value, offsets: Value, mask: Value) -> None:
        typed = types([value, buffer, offsets, mask])
        self.line(f"xegpu.store {value}, {buffer}[{offsets}], {mask} : {typed}")

    def global_memory(self, memref: str) -> str:
        symbol = f"@slm{len(self._globals)}"
        self._globals.append(f'  memref.global "private" {symbol} : {memref} = uninitialized')
        return self.scalar(f"memref.get_global {symbol} : {memref}")

    def through_slm(self, value: Value) -> Value:
        """Store to shared local memory and load again, in the one form that LLVM 22 lowers."""
        rows, columns = value.shape
        raw = f"memref<{rows * columns * BITS[value.element] // 8}xi8, 3>"
        memory = self.global_memory(raw)
        element = f"{value.element}, #xegpu.mem_layout<stride = [1, {rows}]>"
        text = f"xegpu.create_mem_desc {memory} : {raw} ->"
        matrix = self.value(text, value.shape, element, "!xegpu.mem_desc")
        place, typed = f"{matrix}{self.offsets((0, 0))}", f"{matrix.type}, index, index"
        self.line(f"xegpu.store_matrix {value}, {place} : {value.type}, {typed}")
        self.line("gpu.barrier")
        return self.value(f"xegpu.load_matrix {place} : {typed} ->", value.shape, value.element)

    def splat(self, literal: float | str, shape: Sequence[int], element: str) -> Value:
        if "f" in element and not isinstance(literal, str):
            literal = f"{literal:.6e}"
        return self.value(f"arith.constant dense<{literal}> :", shape, element)

    def like(self, value: Value, literal: float | str) -> Value:
        return self.splat(literal, value.shape, value.element)

    def apply(self, op: str, *operands: Value) -> Value:
        return self.value(f"{op} {join(operands)} :", operands[0].shape, operands[0].element)

    def compare(self, op: str, a: Value, b: Value) -> Value:
        """`op` includes the predicate, as in "arith.cmpf ogt"."""
        return Value(self.scalar(f"{op}, {a}, {b} : {a.type}"), a.shape, "i1")

    def select(self, mask: Value, a: Value, b: Value) -> Value:
        return self.value(f"arith.select {mask}, {a}, {b} : {mask.type},", a.shape, a.element)

    def cast(self, value: Value, element: str) -> Value:
        """Between floats of different width, between integers, or from integer to float."""
        if element == value.element:
            return value
        wider = BITS[element] > BITS[value.element]
        if "f" in value.element:
            op = "extf" if wider else "truncf"
        else:
            op = "sitofp" if "f" in element else "extsi" if wider else "trunci"
        return self.value(f"arith.{op} {value} : {value.type} to", value.shape, element)

    def transpose(self, value: Value) -> Value:
        text = f"vector.transpose {value}, [1, 0] : {value.type} to"
        return self.value(text, value.shape[::-1], value.element)

    def broadcast(self, value: Value, shape: Sequence[int]) -> Value:
        return self.value(f"vector.broadcast {value} : {value.type} to", shape, value.element)

    def slice(self, value: Value, offsets: Sequence[int], sizes: Sequence[int]) -> Value:
        where = f"{{offsets = {list(offsets)}, sizes = {list(sizes)}, strides = [1, 1]}}"
        text = f"vector.extract_strided_slice {value} {where} : {value.type} to"
        return self.value(text, sizes, value.element)

    def reduce(self, kind: str, value: Value, axis: int) -> Value:
        """Reduce an f32 tile with `add` or `maximumf`."""
        shape = (value.shape[1 - axis],)
        start = self.splat(0 if kind == "add" else "0xFF800000", shape, value.element)
        text = f"vector.multi_reduction <{kind}>, {value}, {start} [{axis}] : {value.type} to"
        return self.value(text, shape, value.element)

    def statistic(self, kind: str, value: Value, axis: int) -> Value:
        """A reduction, broadcast back to the whole tile."""
        reduced = self.reduce(kind, value, axis)
        if axis == 1:
            text = f"vector.shape_cast {reduced} : {reduced.type} to"
            reduced = self.value(text, (*reduced.shape, 1), value.element)
        return self.broadcast(reduced, value.shape)

    def dpas(self, a: Value, b: Value, accumulator: Value | None = None) -> Value:
        operands = [a, b, accumulator] if accumulator else [a, b]
        text = f"xegpu.dpas {join(operands)} : {types(operands)} ->"
        return self.value(text, (a.shape[0], b.shape[1]), accumulator_type(a.element))

    def _region(self, body: Body) -> Sequence[Value]:
        self._depth += 1
        results = body() or []
        if results:
            self.line(f"scf.yield {join(results)} : {types(results)}")
        self._depth -= 1
        return results

    def _with_results(self, header: int, results: Sequence[Value]) -> list[Value]:
        """Name and type the results on the line that opens a loop or branch."""
        if not results:
            self._lines[header] += " {"
            return []
        name, indent = self._fresh("r"), "  " * self._depth
        opening = f"{self._lines[header].lstrip()} -> ({types(results)}) {{"
        if len(results) == 1:
            self._lines[header] = f"{indent}{name} = {opening}"
            return [results[0]._replace(name=name)]
        self._lines[header] = f"{indent}{name}:{len(results)} = {opening}"
        return [v._replace(name=f"{name}#{i}") for i, v in enumerate(results)]

    def loop(self, stop: Index, step: Index, inits: Sequence[Value], body: Body) -> list[Value]:
        """`body(index, *carried)` returns the list of next values."""
        index, header = self._fresh("k"), len(self._lines)
        carried = [init._replace(name=self._fresh("carried")) for init in inits]
        pairs = join(f"{name} = {init}" for name, init in zip(carried, inits, strict=True))
        bounds = f"{self.index(0)} to {self.index(stop)} step {self.index(step)}"
        arguments = f" iter_args({pairs})" if inits else ""
        self.line(f"scf.for {index} = {bounds}{arguments}")
        results = self._region(lambda: body(index, *carried))
        self.line("}")
        return self._with_results(header, results)

    def branch(self, taken: bool, then: Body, otherwise: Body | None = None) -> list[Value]:
        """A branch on the workgroup's id, which the simulator takes if `taken`."""
        condition = self.arith(f"cmpi {'ne' if taken else 'eq'},", self.scalar("gpu.block_id x"), 0)
        return self.when(condition, then, otherwise)

    def when(self, condition: str, then: Body, otherwise: Body | None = None) -> list[Value]:
        header = len(self._lines)
        self.line(f"scf.if {condition}")
        results = self._region(then)
        if otherwise:
            self.line("} else {")
            self._region(otherwise)
        self.line("}")
        return self._with_results(header, results)


def accumulator_type(element: str) -> str:
    return "i32" if element == "i8" else "f32"

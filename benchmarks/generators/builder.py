"""Write a layout-free kernel op by op."""

from dataclasses import dataclass
from typing import NamedTuple

BITS = {"i8": 8, "f16": 16, "bf16": 16, "i16": 16, "f32": 32, "i32": 32}


@dataclass(frozen=True)
class Generated:
    name: str
    text: str
    level: str
    subgroups: int


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...]
    element: str
    kind: str = "vector"

    @property
    def type(self):
        return f"{self.kind}<{''.join(f'{n}x' for n in self.shape)}{self.element}>"

    def __str__(self):
        return self.name


def _join(items):
    return ", ".join(map(str, items))


def _types(values):
    return _join(value.type for value in values)


class Builder:
    """Scalars are plain names or ints; vectors, memrefs and descriptors are `Value`s."""

    def __init__(self, name, subgroups, level="workgroup"):
        self.name, self.subgroups, self.level = name, subgroups, level
        self._arguments, self._globals, self._lines = [], [], []
        self._indices = set()
        self._count, self._depth = 0, 2

    def finish(self) -> Generated:
        arguments = _join(f"{buffer}: {buffer.type}" for buffer in self._arguments)
        lines = [
            f'gpu.module @{self.name} [#xevm.target<chip = "bmg">] {{',
            *self._globals,
            f"  gpu.func @{self.name}({arguments}) kernel",
            f"      attributes {{known_block_size = array<i32: {16 * self.subgroups}, 1, 1>, "
            "intel_reqd_sub_group_size = 16 : i32} {",
            *(f"    %c{n} = arith.constant {n} : index" for n in sorted(self._indices)),
            *self._lines,
            "    gpu.return\n  }\n}\n",
        ]
        return Generated(self.name, "\n".join(lines), self.level, self.subgroups)

    def line(self, text):
        self._lines.append("  " * self._depth + text)

    def _fresh(self, stem):
        self._count += 1
        return f"%{stem}{self._count}"

    def scalar(self, text):
        name = self._fresh("i")
        self.line(f"{name} = {text}")
        return name

    def value(self, text, shape, element, kind="vector"):
        """Emit an op whose text ends just before its result type."""
        result = Value(self._fresh("v" if kind == "vector" else "t"), tuple(shape), element, kind)
        self.line(f"{result} = {text} {result.type}")
        return result

    def index(self, number):
        if isinstance(number, str):
            return number
        self._indices.add(number)
        return f"%c{number}"

    def _at(self, offsets):
        return f"[{_join(map(self.index, offsets))}]"

    def arith(self, op, a, b):
        return self.scalar(f"arith.{op} {self.index(a)}, {self.index(b)} : index")

    def origin(self, axis, extent):
        """Where this workgroup's tile starts. The simulator runs the second one on each axis."""
        return self.arith("muli", self.scalar(f"gpu.block_id {axis}"), extent)

    def buffer(self, shape, element):
        """A new argument. Rows are padded to the 64 bytes that block messages want."""
        unit = 512 // BITS[element]
        shape = (*shape[:-1], -(-shape[-1] // unit) * unit)
        self._arguments.append(Value(f"%buffer{len(self._arguments)}", shape, element, "memref"))
        return self._arguments[-1]

    def descriptor(self, buffer, shape):
        text = f"xegpu.create_nd_tdesc {buffer} : {buffer.type} ->"
        return self.value(text, shape, buffer.element, "!xegpu.tensor_desc")

    def tiles(self, shape, element, counts=(2, 2)):
        """A descriptor of a new argument that is `counts` tiles large."""
        extents = [extent * count for extent, count in zip(shape, counts, strict=False)]
        return self.descriptor(self.buffer(extents, element), shape)

    def load(self, tiles, *at):
        text = f"xegpu.load_nd {tiles}{self._at(at)} : {tiles.type} ->"
        return self.value(text, tiles.shape, tiles.element)

    def store(self, value, tiles, *at):
        self.line(f"xegpu.store_nd {value}, {tiles}{self._at(at)} : {_types([value, tiles])}")

    def prefetch(self, tiles, *at):
        self.line(f"xegpu.prefetch_nd {tiles}{self._at(at)} : {tiles.type}")

    def input(self, shape, element, *at):
        return self.load(self.tiles(shape, element), *at)

    def output(self, value, *at):
        self.store(value, self.tiles(value.shape, value.element), *at)

    def gather(self, buffer, offsets, mask):
        text = f"xegpu.load {buffer}[{offsets}], {mask} : {_types([buffer, offsets, mask])} ->"
        return self.value(text, offsets.shape, buffer.element)

    def scatter(self, value, buffer, offsets, mask):
        types = _types([value, buffer, offsets, mask])
        self.line(f"xegpu.store {value}, {buffer}[{offsets}], {mask} : {types}")

    def through_slm(self, value):
        """Store to shared local memory and load again, in the one form that LLVM 22 lowers."""
        rows, columns = value.shape
        symbol = f"@slm{len(self._globals)}"
        raw = f"memref<{rows * columns * BITS[value.element] // 8}xi8, 3>"
        self._globals.append(f'  memref.global "private" {symbol} : {raw} = uninitialized')
        memory = self.scalar(f"memref.get_global {symbol} : {raw}")
        element = f"{value.element}, #xegpu.mem_layout<stride = [1, {rows}]>"
        text = f"xegpu.create_mem_desc {memory} : {raw} ->"
        matrix = self.value(text, value.shape, element, "!xegpu.mem_desc")
        place, types = f"{matrix}{self._at((0, 0))}", f"{matrix.type}, index, index"
        self.line(f"xegpu.store_matrix {value}, {place} : {value.type}, {types}")
        self.line("gpu.barrier")
        return self.value(f"xegpu.load_matrix {place} : {types} ->", value.shape, value.element)

    def splat(self, literal, shape, element):
        if "f" in element and not isinstance(literal, str):
            literal = f"{literal:.6e}"
        return self.value(f"arith.constant dense<{literal}> :", shape, element)

    def like(self, value, literal):
        return self.splat(literal, value.shape, value.element)

    def apply(self, op, *operands):
        return self.value(f"{op} {_join(operands)} :", operands[0].shape, operands[0].element)

    def compare(self, op, a, b):
        """`op` includes the predicate, as in "arith.cmpf ogt"."""
        return Value(self.scalar(f"{op}, {a}, {b} : {a.type}"), a.shape, "i1")

    def select(self, mask, a, b):
        return self.value(f"arith.select {mask}, {a}, {b} : {mask.type},", a.shape, a.element)

    def cast(self, value, element):
        """Between floats of different width, between integers, or from integer to float."""
        if element == value.element:
            return value
        wider = BITS[element] > BITS[value.element]
        if "f" in value.element:
            op = "extf" if wider else "truncf"
        else:
            op = "sitofp" if "f" in element else "extsi" if wider else "trunci"
        return self.value(f"arith.{op} {value} : {value.type} to", value.shape, element)

    def transpose(self, value):
        text = f"vector.transpose {value}, [1, 0] : {value.type} to"
        return self.value(text, value.shape[::-1], value.element)

    def broadcast(self, value, shape):
        return self.value(f"vector.broadcast {value} : {value.type} to", shape, value.element)

    def slice(self, value, offsets, sizes):
        where = f"{{offsets = {list(offsets)}, sizes = {list(sizes)}, strides = [1, 1]}}"
        text = f"vector.extract_strided_slice {value} {where} : {value.type} to"
        return self.value(text, sizes, value.element)

    def reduce(self, kind, value, axis):
        """Reduce an f32 tile with `add` or `maximumf`."""
        shape = (value.shape[1 - axis],)
        start = self.splat(0 if kind == "add" else "0xFF800000", shape, value.element)
        text = f"vector.multi_reduction <{kind}>, {value}, {start} [{axis}] : {value.type} to"
        return self.value(text, shape, value.element)

    def statistic(self, kind, value, axis):
        """A reduction, broadcast back to the whole tile."""
        reduced = self.reduce(kind, value, axis)
        if axis == 1:
            text = f"vector.shape_cast {reduced} : {reduced.type} to"
            reduced = self.value(text, (*reduced.shape, 1), value.element)
        return self.broadcast(reduced, value.shape)

    def dpas(self, a, b, accumulator=None):
        operands = [a, b, accumulator] if accumulator else [a, b]
        text = f"xegpu.dpas {_join(operands)} : {_types(operands)} ->"
        return self.value(text, (a.shape[0], b.shape[1]), accumulator_type(a.element))

    def _region(self, body):
        self._depth += 1
        results = body() or []
        if results:
            self.line(f"scf.yield {_join(results)} : {_types(results)}")
        self._depth -= 1
        return results

    def _with_results(self, header, results):
        """Name and type the results on the line that opens a loop or branch."""
        if not results:
            self._lines[header] += " {"
            return []
        name, indent, many = self._fresh("r"), "  " * self._depth, len(results) > 1
        opening = f"{self._lines[header].lstrip()} -> ({_types(results)}) {{"
        self._lines[header] = f"{indent}{name}{f':{len(results)}' * many} = {opening}"
        return [v._replace(name=name + f"#{i}" * many) for i, v in enumerate(results)]

    def loop(self, stop, step, inits, body):
        """`body(index, *carried)` returns the list of next values."""
        index, header = self._fresh("k"), len(self._lines)
        carried = [init._replace(name=self._fresh("carried")) for init in inits]
        pairs = _join(f"{name} = {init}" for name, init in zip(carried, inits, strict=True))
        bounds = f"{self.index(0)} to {self.index(stop)} step {self.index(step)}"
        self.line(f"scf.for {index} = {bounds}" + f" iter_args({pairs})" * bool(inits))
        results = self._region(lambda: body(index, *carried))
        self.line("}")
        return self._with_results(header, results)

    def branch(self, taken, then, otherwise=None):
        """A branch on the workgroup's id, which the simulator takes if `taken`."""
        condition = self.arith(f"cmpi {'ne' if taken else 'eq'},", self.scalar("gpu.block_id x"), 0)
        header = len(self._lines)
        self.line(f"scf.if {condition}")
        results = self._region(then)
        if otherwise:
            self.line("} else {")
            self._region(otherwise)
        self.line("}")
        return self._with_results(header, results)


def accumulator_type(element):
    return "i32" if element == "i8" else "f32"

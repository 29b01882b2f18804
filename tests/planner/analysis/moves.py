"""Random kernels that only move data, with the addresses that each access really touches."""

from dataclasses import dataclass

import numpy as np

from tests.planner.analysis.programs import kernel_of

ROWS, COLUMNS = 48, 64


@dataclass
class Event:
    """One execution of an access. An element that is not touched has the address -1."""

    line: int
    buffer: str
    writes: bool
    addresses: np.ndarray


class Traffic:
    """`trace` lists the lines that run, and after each access's line its `Event`."""

    def __init__(self, rng):
        self.rng, self.lines, self.count = rng, [], 0
        self.dynamic = rng.random() < 0.3
        self.memref = "memref<?x?xf32>" if self.dynamic else f"memref<{ROWS}x{COLUMNS}xf32>"
        self.buffers = rng.choice([["%A"], ["%A"], ["%A", "%B"], ["%A", "%S"], ["%S"]])
        self.kinds = rng.sample(["block", "block", "view", "pointer", "scatter", "scalar"], 3)
        self.shapes = rng.choice([[(8, 16)], [(8, 16)], [(8, 16), (16, 16)]])
        self.fine = rng.random() < 0.3
        self.lines += ["%bx = gpu.block_id x", "%raw = memref.alloca() : memref<12288xi8, 3>"]
        self.matrix = f"!xegpu.mem_desc<{ROWS}x{COLUMNS}xf32>"
        self.lines.append(f"%S = xegpu.create_mem_desc %raw : memref<12288xi8, 3> -> {self.matrix}")
        self.steps = self.block(["%bx"], rng.randrange(3, 7), 0)

    @property
    def text(self):
        arguments = f"%A: {self.memref}, %B: {self.memref}, %n: index, %flag: i1"
        return kernel_of(arguments, self.lines, grid=(2, 1))

    def line(self, text):
        self.lines.append(text)
        return len(self.lines) + 2

    def value(self, text):
        self.count += 1
        self.line(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def constant(self, number):
        return self.value(f"arith.constant {number} : index")

    def index(self, counters, unit, slots):
        """A multiple of `unit` below `unit * slots`, or with `fine` a little more."""
        rng = self.rng
        shift = rng.randrange(slots) * unit + rng.choice([0, 0, 4] if self.fine else [0])
        if rng.random() < 0.45:
            return self.constant(shift), lambda env: shift
        counter, turn = rng.choice(counters[-2:]), rng.randrange(2)
        if rng.random() < 0.3:
            map_ = f"affine_map<(i) -> ((i + {turn}) mod 2 * {unit})>"
            name = self.value(f"affine.apply {map_}({counter})")
            return name, lambda env: (env[counter] + turn) % 2 * unit
        name = self.value(f"affine.apply affine_map<(i) -> ((i + {turn}) * {unit})>({counter})")
        return name, lambda env: (env[counter] + turn) * unit

    def block(self, counters, count, depth):
        steps = []
        for _ in range(count):
            choice = self.rng.random()
            if choice < 0.22 and depth < 2:
                steps.append(self.loop(counters, depth))
            elif choice < 0.32 and depth < 2:
                steps.append(self.branch(counters, depth))
            elif choice < 0.42:
                steps.append(self.barrier())
            else:
                steps.append(self.access(counters))
        return steps

    def barrier(self):
        spaces = self.rng.choice([("global", "workgroup")] * 3 + [("workgroup",), ("global",)])
        fence = f" memfence [#gpu.address_space<{spaces[0]}>]" if len(spaces) == 1 else ""
        line = self.line(f"gpu.barrier{fence}")
        return lambda env: [line, spaces]

    def loop(self, counters, depth):
        trips, name = self.rng.choice([1, 2, 3, None]), f"%i{len(self.lines)}"
        first, step, end = self.constant(0), self.constant(1), "%n"
        if trips:
            end = self.constant(trips)
        line = self.line(f"scf.for {name} = {first} to {end} step {step} {{")
        body = self.block([*counters, name], self.rng.randrange(1, 5), depth + 1)
        self.line("}")

        def run(env):
            inside = (env | {name: i} for i in range(trips or env["%n"]))
            return [line, *(x for trip in inside for step in body for x in step(trip))]

        return run

    def branch(self, counters, depth):
        line = self.line("scf.if %flag {")
        then = self.block(counters, self.rng.randrange(1, 4), depth + 1)
        self.line("} else {")
        otherwise = self.block(counters, self.rng.randrange(3), depth + 1)
        self.line("}")

        def run(env):
            return [line, *(x for step in (then if env["%flag"] else otherwise) for x in step(env))]

        return run

    def access(self, counters):
        rng = self.rng
        buffer, writes, shape = (
            rng.choice(self.buffers),
            rng.random() < 0.5,
            rng.choice(self.shapes),
        )
        kind = "matrix" if buffer == "%S" else rng.choice(self.kinds)
        (row, rows), (column, columns) = self.index(counters, 8, 3), self.index(counters, 16, 3)
        line, keep = getattr(self, f"_{kind}")(buffer, writes, shape, row, column)

        def run(env):
            i, j = np.indices((1, 1) if kind == "scalar" else shape)
            addresses = (rows(env) + i) * COLUMNS + columns(env) + j
            addresses = np.where(keep(i, j) & (columns(env) + j < COLUMNS), addresses, -1)
            addresses = addresses.T.reshape(shape) if keep is _turned else addresses
            return [line, Event(line, buffer, writes, addresses)]

        return run

    def _move(self, op, writes, shape, where, types):
        vector = f"vector<{shape[0]}x{shape[1]}xf32>"
        if writes:
            value = self.value(f"arith.constant dense<1.0> : {vector}")
            return self.line(f"xegpu.store{op} {value}, {where} : {vector}, {types}")
        self.value(f"xegpu.load{op} {where} : {types} -> {vector}")
        return len(self.lines) + 2

    def _through(self, source, writes, shape, row, column):
        kind = f"!xegpu.tensor_desc<{shape[0]}x{shape[1]}xf32>"
        tile = self.value(f"xegpu.create_nd_tdesc {source} -> {kind}")
        return self._move("_nd", writes, shape, f"{tile}[{row}, {column}]", kind), _all

    def _block(self, buffer, writes, shape, row, column):
        return self._through(f"{buffer} : {self.memref}", writes, shape, row, column)

    def _width(self, buffer):
        return self.value(f"memref.dim {buffer}, {self.constant(1)} : {self.memref}")

    def _view(self, buffer, writes, shape, row, column):
        width = self.value(f"arith.subi {self._width(buffer)}, {column} : index")
        kind = "memref<16x?xf32, strided<[?, 1], offset: ?>>"
        text = f"memref.subview {buffer}[{row}, {column}] [16, {width}] [1, 1] : {self.memref} to"
        return self._through(f"{self.value(f'{text} {kind}')} : {kind}", writes, shape, 0, 0)

    def _address(self, buffer):
        text = f"memref.extract_aligned_pointer_as_index {buffer} : {self.memref} -> index"
        return self.value(text)

    def _pointer(self, buffer, writes, shape, row, column):
        width = self._width(buffer)
        operands = f"({self._address(buffer)}, {row})[{width}]"
        start = self.value(f"affine.apply affine_map<(p, r)[w] -> (p + 4 * r * w)>{operands}")
        pointer = self.value(f"arith.index_cast {start} : index to i64")
        source = f"{pointer}, shape: [16, {width}], strides: [{width}, 1] : i64"
        return self._through(source, writes, shape, 0, column)

    def _matrix(self, buffer, writes, shape, row, column):
        types = f"{self.matrix}, index, index"
        return self._move("_matrix", writes, shape, f"%S[{row}, {column}]", types), _all

    def _scalar(self, buffer, writes, shape, row, column):
        where = f"{buffer}[{row}, {column}] : {self.memref}"
        if writes:
            self.line(f"memref.store {self.value('arith.constant 1.0 : f32')}, {where}")
        else:
            self.value(f"memref.load {where}")
        return len(self.lines) + 2, _all

    def _scatter(self, buffer, writes, shape, row, column):
        kind, flags = (f"vector<{shape[0]}x{shape[1]}x{element}>" for element in ("index", "i1"))
        keep = self.rng.choice([_all, _all, _turned, _even, _odd])
        i, j = np.indices(shape)
        kept = keep(i, j)
        if keep is _turned:
            i, j = i.T.reshape(shape), j.T.reshape(shape)

        def spread(scalar):
            return self.value(f"vector.broadcast {scalar} : index to {kind}")

        def plus(scalar, numbers):
            listed = self.value(f"arith.constant dense<{numbers.tolist()}> : {kind}")
            return self.value(f"arith.addi {spread(scalar)}, {listed} : {kind}")

        width, columns = spread(self._width(buffer)), plus(column, j)
        starts = self.value(f"arith.muli {plus(row, i)}, {width} : {kind}")
        offsets = self.value(f"arith.addi {starts}, {columns} : {kind}")
        inside = self.value(f"arith.cmpi slt, {columns}, {width} : {kind}")
        chosen = self.value(f"arith.constant dense<{str(kept.tolist()).lower()}> : {flags}")
        mask = self.value(f"arith.andi {inside}, {chosen} : {flags}")
        pointer = self.value(f"arith.index_cast {self._address(buffer)} : index to i64")
        where, types = f"{pointer}[{offsets}], {mask}", f"i64, {kind}, {flags}"
        return self._move("", writes, shape, where, types), keep

    def trace(self, **inputs):
        env = {f"%{name}": number for name, number in inputs.items()}
        return [x for step in self.steps for x in step(env)]


def _all(i, j):
    return i >= 0


def _turned(i, j):
    """All elements, but dealt out column by column."""
    return i >= 0


def _even(i, j):
    return j % 2 == 0


def _odd(i, j):
    return j % 2 == 1

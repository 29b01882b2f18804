"""Long chains, dense graphs and tiny graphs of ops on square tiles, as MLIR text."""

import random


class Graph:
    def __init__(self, size: int, subgroups: int) -> None:
        self.size, self.subgroups = size, subgroups
        self.lines: list[str] = []
        self.outputs = 0
        self.descriptors: dict[str, str] = {}

    def type(self, element: str = "f32") -> str:
        return f"vector<{self.size}x{self.size}x{element}>"

    def op(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def descriptor(self, buffer: str, element: str) -> tuple[str, str]:
        kind = f"!xegpu.tensor_desc<{self.size}x{self.size}x{element}>"
        if buffer not in self.descriptors:
            made = f"xegpu.create_nd_tdesc {buffer} : memref<1048576x256x{element}> -> {kind}"
            self.descriptors[buffer] = self.op(made)
        return self.descriptors[buffer], kind

    def load(self, element: str = "f32") -> str:
        descriptor, kind = self.descriptor(f"%in_{element}", element)
        row = len(self.lines) * 8
        return self.op(f"xegpu.load_nd {descriptor}[{row}, 0] : {kind} -> {self.type(element)}")

    def store(self, value: str) -> None:
        descriptor, kind = self.descriptor("%out", "f32")
        row, self.outputs = self.outputs * self.size, self.outputs + 1
        self.lines.append(f"xegpu.store_nd {value}, {descriptor}[{row}, 0] : {self.type()}, {kind}")

    def elementwise(self, *values: str) -> str:
        name = "math.exp" if len(values) == 1 else "arith.addf"
        return self.op(f"{name} {', '.join(values)} : {self.type()}")

    def transpose(self, value: str, element: str = "f32") -> str:
        kind = self.type(element)
        return self.op(f"vector.transpose {value}, [1, 0] : {kind} to {kind}")

    def product(self, value: str, transposed: bool = False, on_the_right: bool = False) -> str:
        half = self.op(f"arith.truncf {value} : {self.type()} to {self.type('f16')}")
        other = self.load("f16")
        other = self.transpose(other, "f16") if transposed else other
        a, b = (other, half) if on_the_right else (half, other)
        kinds = f"{self.type('f16')}, {self.type('f16')}, {self.type()} -> {self.type()}"
        return self.op(f"xegpu.dpas {a}, {b}, %zero : {kinds}")

    def centred(self, value: str, dim: int) -> str:
        """The value less the sum of its row or column."""
        line = f"vector<{self.size}xf32>"
        total = self.op(
            f"vector.multi_reduction <add>, {value}, %zeros [{dim}] : {self.type()} to {line}"
        )
        if dim == 1:
            column = f"vector<{self.size}x1xf32>"
            total, line = self.op(f"vector.shape_cast {total} : {line} to {column}"), column
        spread = self.op(f"vector.broadcast {total} : {line} to {self.type()}")
        return self.op(f"arith.subf {value}, {spread} : {self.type()}")

    def text(self) -> str:
        buffers = {"in_f32": "f32", "in_f16": "f16", "out": "f32"}
        arguments = ", ".join(f"%{n}: memref<1048576x256x{e}>" for n, e in buffers.items())
        body = [
            f"%zero = arith.constant dense<0.0> : {self.type()}",
            f"%zeros = arith.constant dense<0.0> : vector<{self.size}xf32>",
            *self.lines,
            "gpu.return",
        ]
        return (
            'gpu.module @graph [#xevm.target<chip = "bmg">] {\n'
            f"  gpu.func @graph({arguments}) kernel\n"
            f"      attributes {{known_block_size = array<i32: {16 * self.subgroups}, 1, 1>}} {{\n"
            + "".join(f"    {line}\n" for line in body)
            + "  }\n}\n"
        )


def chain(ops: int, seed: int, subgroups: int = 8, size: int = 64, turns: bool = False) -> str:
    """Products, row reductions, transposes and elementwise ops, one after another.

    With `turns`, columns are reduced too, products come from either side, and the value itself is
    transposed, so that conversions pay off and the SLM budget can run out.
    """
    rng, graph = random.Random(seed), Graph(size, subgroups)
    value = graph.load()
    while len(graph.lines) < ops - 5:
        kind = rng.randrange(6)
        if kind == 0:
            right = turns and rng.random() < 0.3
            value = graph.product(value, not right and rng.random() < 0.5, right)
        elif kind == 1:
            value = graph.centred(value, rng.randrange(2) if turns else 1)
        elif kind == 2:
            value = graph.transpose(graph.elementwise(graph.transpose(value)))
        elif kind == 3:
            other = graph.load()
            value = graph.elementwise(
                value, graph.transpose(other) if rng.random() < 0.5 else other
            )
        elif kind == 4 and rng.random() < 0.2:
            graph.store(value)
        else:
            value = graph.elementwise(value)
    graph.store(value)
    return graph.text()


def dense(ops: int, seed: int, subgroups: int = 8, size: int = 64, products: bool = True) -> str:
    """Each op takes any earlier values, so transposes lie inside cycles."""
    rng, graph = random.Random(seed), Graph(size, subgroups)
    values, unused = [graph.load()], set[str]()
    while len(graph.lines) < ops:
        kind, picks = rng.randrange(10), [rng.choice(values[-12:]) for _ in range(2)]
        if kind == 0:
            value, picks = graph.load(), []
        elif kind in (1, 2):
            value, picks = graph.transpose(picks[0]), picks[:1]
        elif kind == 3 and products:
            value, picks = graph.product(picks[0]), picks[:1]
        elif kind == 4 and products:
            value, picks = graph.centred(picks[0], rng.randrange(2)), picks[:1]
        else:
            value = graph.elementwise(*picks)
        values.append(value)
        unused = unused - set(picks) | {value}
    for value in values:
        if value in unused or len(values) == 1:
            graph.store(value)
    return graph.text()


def fan(users: int) -> str:
    """One value with many users."""
    graph = Graph(64, 8)
    value = graph.load()
    for _ in range(users):
        graph.store(graph.elementwise(value))
    return graph.text()


def in_place(tiles: int) -> str:
    """Each tile of one buffer is loaded, changed and stored back."""
    graph = Graph(64, 8)
    descriptor, kind = graph.descriptor("%out", "f32")
    for tile in range(tiles):
        place = f"{descriptor}[{tile * graph.size}, 0]"
        loaded = graph.op(f"xegpu.load_nd {place} : {kind} -> {graph.type()}")
        graph.store(graph.elementwise(loaded))
    return graph.text()

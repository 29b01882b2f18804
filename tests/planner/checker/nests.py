"""Seeded kernels with layouts, whose values cross nests of loops and branches."""

import random
import re

from tests.planner.checker.kernels import Kernel, layout

TILE = "8x32xf32"
VECTOR = f"vector<{TILE}>"
# Layouts of one level that differ in their owners, in their tiles, or only in their spelling.
IN_A_SUBGROUP = [layout(inst=[8, 16]), layout(inst=[4, 16]), layout(inst=[8, 16], order=[1, 0])]
IN_A_WORKGROUP = [
    layout([2, 2], [4, 16], [4, 16]),
    layout([2, 2], [4, 16], [2, 16]),
    layout([2, 2], [4, 16], [4, 16], order=[0, 1]),
    layout([2, 2], [2, 16], [2, 16]),
    layout([4, 1], [2, 32], [2, 16]),
]
KINDS = ("old", "old", "load", "splat", "sum", "sum", "cast", "split", "turned", "held", "region")


class Nest:
    """With `idle`, some arguments are unread, and some regions never run."""

    def __init__(self, seed, idle=False):
        self.idle = idle
        self.rng = rng = random.Random(seed)
        self.k = k = Kernel(rng.choice((1, 4)), llvm="24")
        k.arguments |= {"%flag": "i1", "%size": "index"}
        k.add("%c2 = arith.constant 2 : index")
        k.add("%count = arith.minui %size, %c2 : index")
        if idle:
            k.add("%no = arith.cmpi eq, %c0, %c1 : index")
        usual, other = rng.sample(IN_A_WORKGROUP if k.setting.subgroups > 1 else IN_A_SUBGROUP, 2)
        self.layouts = [usual, usual, usual, other]
        self.names = (f"%n{number}" for number in range(1000))
        values = [k.load(TILE, usual)]
        for _ in range(rng.randint(1, 2)):
            values += self.region(values, 0)
        for value in values:
            if value == values[-1] or self.is_unread(value):
                k.store(value, self.layout())

    def layout(self):
        return self.rng.choice(self.layouts)

    def or_idle(self, usual, *others):
        return self.rng.choice((usual, usual, *others)) if self.idle else usual

    def is_unread(self, value):
        return len(re.findall(rf"{value}\b", "\n".join(self.k.lines))) < 2

    def new(self, count):
        names = [next(self.names) for _ in range(count)]
        self.k.types |= dict.fromkeys(names, VECTOR)
        return names

    def value(self, values, depth):
        k, rng, old = self.k, self.rng, self.rng.choice(values[-3:])
        kind = rng.choice(KINDS)
        if kind == "old":
            return old
        if kind == "load":
            return k.load(TILE, self.layout())
        if kind == "splat":
            return k.splat(TILE)
        if kind == "cast":  # unlike a sum, these ask for their operands in their own names
            bits = k.unary("bitcast", old, "8x32xi32")
            bits = k.op(f"math.absi {bits} : {k.types[bits]}", k.tile(bits))
            return k.unary("bitcast", bits, TILE)
        if kind == "split":
            planes = k.unary("shape_cast", old, "8x2x16xf32")
            return k.unary("shape_cast", k.plus(planes, planes), TILE)
        if kind == "turned":
            columns = k.unary("transpose", old, "32x8xf32", ", [1, 0]")
            return k.unary("transpose", k.plus(columns, columns), TILE, ", [1, 0]")
        if kind == "held":
            return k.convert(old, self.layout(), self.layout())
        if kind == "sum" or depth > 1:
            return k.plus(old, self.value(values, depth))
        return self.region(values, depth)[0]

    def body(self, values, arguments, depth, count, last="scf.yield"):
        values = values + arguments
        if self.rng.random() < 0.3:
            self.k.store(self.value(values, depth + 1), self.layout())
        given = [self.value(values, depth + 1) for _ in range(count)]
        for index, argument in enumerate(arguments):
            if argument not in given and self.is_unread(argument) and self.or_idle(True, False):
                given[index] = self.k.plus(argument, given[index])
        self.k.add(f"{last} {', '.join(given)} : {', '.join([VECTOR] * count)} }}")

    def region(self, values, depth):
        k, rng, count = self.k, self.rng, self.rng.choice((1, 1, 1, 2))
        results, types = self.new(count), ", ".join([VECTOR] * count)
        kind, lead = rng.choice(("for", "for", "if", "if", "while")), f"{', '.join(results)} = scf"
        if kind == "if":
            k.add(f"{lead}.if {self.or_idle('%flag', '%yes', '%no')} -> ({types}) {{")
            self.body(values, [], depth, count)
            k.add("else {")
            self.body(values, [], depth, count)
            return results
        arguments = self.new(count)
        starts = ", ".join(f"{name} = {self.value(values, 2)}" for name in arguments)
        if kind == "for":
            trip, end = next(self.names), self.or_idle(rng.choice(("%c1", "%c2", "%count")), "%c0")
            bounds = f"{trip} = %c0 to {end} step %c1"
            k.add(f"{lead}.for {bounds} iter_args({starts}) -> ({types}) {{")
            self.body(values, arguments, depth, count)
            return results
        end, trip, more, again, following = (next(self.names) for _ in range(5))
        signature = f"(index, {types}) -> (index, {types})"
        k.add(f"{end}, {lead}.while ({trip} = %c0, {starts}) : {signature} {{")
        k.add(f"{more} = arith.cmpi ult, {trip}, %c1 : index")
        self.body(values, arguments, depth, count, f"scf.condition({more}) {trip},")
        k.lines[-1] = k.lines[-1].replace(" : ", " : index, ")
        arguments = self.new(count)
        k.add(f"do {{ ^bb0({again}: index, {', '.join(f'{x}: {VECTOR}' for x in arguments)}):")
        k.add(f"{following} = arith.addi {again}, %c1 : index")
        self.body(values, arguments, depth, count, f"scf.yield {following},")
        k.lines[-1] = k.lines[-1].replace(" : ", " : index, ")
        return results

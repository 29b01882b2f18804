"""Random index arithmetic, as MLIR text and as Python functions of the workgroup and the trips."""

import numpy as np

from xeplan.planner.mlir.reader import read_source


def kernel_of(arguments, lines, grid=None, subgroups=4):
    sizes = f"known_block_size = array<i32: {16 * subgroups}, 1, 1>"
    if grid:
        sizes += f", known_grid_size = array<i32: {grid[0]}, {grid[1]}, 1>"
    body = lines if isinstance(lines, str) else "\n".join(lines)
    return (
        'gpu.module @m [#xevm.target<chip = "bmg">] {\n'
        f"gpu.func @k({arguments}) kernel attributes {{{sizes}}} {{\n{body}\ngpu.return\n}}\n}}\n"
    )


def read(text):
    source = read_source(text, "k.mlir", functions=[True])
    assert not source.failures, (source.failures, text)
    return source.kernels[0]


def named(kernel, name):
    return next(value for value in kernel.values if value.name == name)


def _quotient(a, b):
    return np.sign(a) * (abs(a) // b)


BINARY = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
}
BY_CONSTANT = {
    **BINARY,
    "divsi": _quotient,
    "remsi": lambda a, b: a - b * _quotient(a, b),
    "floordivsi": np.floor_divide,
    "ceildivsi": lambda a, b: -(-a // b),
    "remui": lambda a, b: np.asarray(a).astype("u8") % np.uint64(b),
    "shli": np.left_shift,
    "shrsi": np.right_shift,
}
TESTS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "slt": np.less,
    "sge": np.greater_equal,
    "sgt": np.greater,
    "ule": lambda a, b: np.asarray(a).astype("u8") <= np.asarray(b).astype("u8"),
}


class Program:
    """`run` records each value that every name takes, with the counters at that time."""

    def __init__(self, rng):
        self.rng, self.count, self.lines, self.steps = rng, 0, [], []

    def define(self, text, compute):
        self.count += 1
        name = f"%v{self.count}"
        self.lines.append(f"{name} = {text}")
        self.steps.append(lambda env, seen: self.record(env, seen, name, compute(env)))
        return name

    @staticmethod
    def record(env, seen, name, value):
        env[name] = np.asarray(value).astype("i8")
        seen.append((name, env["trips"], env[name]))

    def constant(self, number, shape=()):
        written = f"dense<{number}>" if shape else number
        text = f"arith.constant {written} : {type_of(shape)}"
        return self.define(text, lambda env: np.full(shape, number))

    def combine(self, pool, shape=()):
        rng, kind = self.rng, type_of(shape)
        a, b, c, d = (rng.choice(pool[-6:]) for _ in range(4))
        choice = rng.random()
        if choice < 0.12:
            test = rng.choice([*TESTS])
            text = f"arith.cmpi {test}, {a}, {b} : {kind}"
            flag = self.define(text, lambda env: TESTS[test](env[a], env[b]))
            types = f"{type_of(shape, 'i1')}, {kind}" if shape else kind
            text = f"arith.select {flag}, {c}, {d} : {types}"
            return self.define(text, lambda env: np.where(env[flag], env[c], env[d]))
        if choice < 0.17:
            narrow = type_of(shape, "i8")
            low = self.define(
                f"arith.index_cast {a} : {kind} to {narrow}", lambda env: env[a].astype("i1")
            )
            cast, dtype = rng.choice([("index_cast", "i1"), ("index_castui", "u1")])
            text = f"arith.{cast} {low} : {narrow} to {kind}"
            return self.define(text, lambda env: env[low].astype(dtype))
        if choice < 0.22 and not shape:
            text = f"affine.min affine_map<(i, j) -> (i * 4 + j mod 3, j floordiv 2 - 1)>({a}, {b})"
            return self.define(text, lambda env: min(env[a] * 4 + env[b] % 3, env[b] // 2 - 1))
        name = rng.choice([*BINARY, "addi", "addi"] if choice < 0.5 else [*BY_CONSTANT, "muli"])
        name = "addi" if name == "muli" and choice < 0.5 and rng.random() < 0.7 else name
        if choice >= 0.5:
            sizes = (1, 2) if name.startswith("sh") else (1, 2, 3, 4, 6, 7, 8, 16)
            b = self.constant(rng.choice(sizes), shape)
        text = f"arith.{name} {a}, {b} : {kind}"
        return self.define(text, lambda env: BY_CONSTANT[name](env[a], env[b]))

    def scalars(self, pool, count, depth=0):
        for _ in range(count):
            if depth < 2 and self.rng.random() < 0.15:
                pool += self.loop(pool, depth)
            else:
                pool.append(self.combine(pool))

    def loop(self, pool, depth):
        rng = self.rng
        first, step = self.constant(rng.randrange(3)), self.constant(rng.choice((1, 2, 3)))
        end = rng.choice(["%bx", "%n", self.constant(rng.choice((0, 2, 7, 24 // (1 + depth))))])
        self.count += 1
        name, starts = f"%l{self.count}", [rng.choice([*pool[-4:], first]) for _ in range(2)]
        names = [f"{name}_a", f"{name}_b"]
        self.lines.append(
            f"{name}:2 = scf.for {name}_i = {first} to {end} step {step} "
            f"iter_args({names[0]} = {starts[0]}, {names[1]} = {starts[1]}) -> (index, index) {{"
        )
        outer, self.steps = self.steps, []
        inner = [*pool[-1:], f"{name}_i", *names]
        self.scalars(inner, rng.randrange(1, 4), depth + 1)
        yielded = [rng.choice(inner[-4:]) for _ in names]
        self.lines.append(f"scf.yield {', '.join(yielded)} : index, index\n}}")
        body, self.steps = self.steps, outer

        def run(env, seen):
            values, trips = [env[start] for start in starts], env["trips"]
            for trip, i in enumerate(range(env[first], env[end], env[step])):
                env["trips"] = (*trips, (name, trip))
                for inside, value in zip([f"{name}_i", *names], [i, *values], strict=True):
                    self.record(env, seen, inside, value)
                for one in body:
                    one(env, seen)
                values = [env[value] for value in yielded]
            env["trips"] = trips
            for at, value in enumerate(values):
                self.record(env, seen, f"{name}#{at}", value)

        self.steps.append(run)
        return [f"{name}#0", f"{name}#1"]

    def reshape(self, value, shape):
        """The same elements, or more of them, in another shape."""
        rng, size = self.rng, int(np.prod(shape))
        choice = rng.randrange(3)
        if choice == 0 and size <= 24:
            new, op, compute = (2, *shape), "broadcast {}", lambda x: np.broadcast_to(x, new)
        elif choice == 1:
            order = rng.sample(range(len(shape)), len(shape))
            new, op = tuple(shape[d] for d in order), f"transpose {{}}, {order}"
            compute = lambda x: x.transpose(order)  # noqa: E731
        else:
            new = rng.choice([(size,), (size // 2, 2), (3, size // 3), (2, 1, size // 2)])
            op, compute = "shape_cast {}", lambda x: x.reshape(new)
        text = f"vector.{op.format(value)} : {type_of(shape)} to {type_of(new)}"
        return self.define(text, lambda env: compute(env[value])), new

    def vectors(self, scalar, count):
        shape, listed = (12,), [self.rng.randrange(9) for _ in range(12)]
        listed = self.rng.choice([listed, [5 * n + 2 for n in range(12)]])
        spread = f"vector.broadcast {scalar} : index to vector<12xindex>"
        pool = [
            self.define(f"arith.constant dense<{listed}> : vector<12xindex>", lambda env: listed),
            self.define(spread, lambda env: np.full(12, env[scalar])),
            self.define("vector.step : vector<12xindex>", lambda env: np.arange(12)),
        ]
        for _ in range(count):
            if self.rng.random() < 0.4 and len(shape) < 4:
                value, shape = self.reshape(pool[-1], shape)
                pool = [value]
            else:
                pool.append(self.combine(pool, shape))
        return pool[-1], shape

    def run(self, **inputs):
        env, seen = {f"%{name}": np.int64(x) for name, x in inputs.items()} | {"trips": ()}, []
        for step in self.steps:
            step(env, seen)
        return seen


def type_of(shape, element="index"):
    return f"vector<{'x'.join(map(str, shape))}x{element}>" if shape else element

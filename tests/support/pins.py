"""Seeded tiny kernels with random pins, forbids and budgets. Many of them have no plan."""

import random

from benchmarks.generators.graphs import Graph
from xeplan.planner import Request, Weights, parse


def _divisors(number):
    return [d for d in range(1, number + 1) if number % d == 0]


def random_pin(rng, shape, subgroups):
    """A partial layout. With one subgroup it has no grid."""
    fields = {}
    if subgroups > 1 and rng.random() < 0.85:
        grid, left = [1] * len(shape), subgroups
        for d in rng.sample(range(len(shape)), len(shape)):
            grid[d] = rng.choice([n for n in _divisors(shape[d]) if n <= left][-2:])
            left //= grid[d]
        fields["sg_layout"] = grid
        if rng.random() < 0.8:
            shares = (extent // n for extent, n in zip(shape, grid, strict=True))
            fields["sg_data"] = [max(share // rng.choice((1,) * 9 + (2,)), 1) for share in shares]
        if len(shape) == 2 and rng.random() < 0.15:
            fields["order"] = [0, 1]
    if len(shape) == 2 and rng.random() < (0.25 if fields else 0.7):
        fields["lane_layout"], fields["lane_data"] = rng.choice(
            [
                ([1, 16], [1, 1]),
                ([16, 1], [1, 1]),
                ([1, 16], [1, 2]),
                ([1, 16], [2, 1]),
                ([1, 16], [1, 1]),
            ]
        )
    if not fields or rng.random() < 0.2:
        fields["inst_data"] = [rng.choice((1, 4, 8, 8, 16)), rng.choice((8, 16, 16, 16, 32))][
            -len(shape) :
        ]
    return ", ".join(f"{name} = {sizes}" for name, sizes in fields.items())


def loop(graph, value, other):
    """Three trips, each adding a value from outside to the transposed or plain carried one."""
    name = f"%loop{len(graph.lines)}"
    bounds = [graph.op(f"arith.constant {n} : index") for n in (0, 3, 1)]
    graph.lines.append(
        "{} = scf.for {}_i = {} to {} step {} ".format(name, name, *bounds)
        + f"iter_args({name}_x = {value}) -> ({graph.type()}) {{"
    )
    total = graph.elementwise(f"{name}_x", other())
    graph.lines.append(f"scf.yield {total} : {graph.type()} }}")
    return name


def _widened_bytes(graph):
    """Bytes are loaded two to a lane, which only a lane conversion undoes."""
    loaded = graph.load("i8")
    return graph.op(f"arith.sitofp {loaded} : {graph.type('i8')} to {graph.type()}")


def tiny_kernel(rng, size, subgroups, steps):
    graph = Graph(size, subgroups)
    values = [_widened_bytes(graph) if size > 16 and rng.random() < 0.3 else graph.load()]
    unused = set(values)
    for _ in range(steps):
        a, b, kind = values[-1], rng.choice(values), rng.randrange(10)
        if kind < 2:
            value, used = graph.transpose(b), {b}
        elif kind < 4:
            value, used = graph.elementwise(a, b), {a, b}
        elif kind < 6:
            value, used = graph.elementwise(b), {b}
        elif kind == 6:
            value, used = graph.product(a, rng.random() < 0.3, rng.random() < 0.3), {a}
        elif kind == 7:
            value, used = graph.centred(a, rng.randrange(2)), {a}
        else:
            value, used = loop(graph, a, graph.load if kind == 8 else lambda b=b: b), {a}
        values.append(value)
        unused = unused - used | {value}
    for value in values:
        if value in unused or rng.random() < 0.15:
            graph.store(value)
    return graph.text().replace("%out:", "%in_i8: memref<1048576x256xi8>, %out:")


def tiny_request(seed, pins=(0, 1, 2, 2, 3), steps=(1, 2, 2, 3)):
    """A kernel's text and a request for it."""
    rng = random.Random(seed)
    size, subgroups = rng.choice([(16, 2), (16, 2), (16, 1), (32, 1), (32, 2), (32, 2), (32, 4)])
    text = tiny_kernel(rng, size, subgroups, rng.choice(steps))
    values = [value for value in parse(text).kernels[0].values if value.type.is_vector]
    values = [value for value in values if not value.name.startswith("%zero")]
    chosen = rng.sample(values, min(rng.choice(pins), len(values)))
    llvm = rng.choice(("main", "main", "main", "22"))
    return text, Request(
        rewrite=False,
        llvm=llvm,
        level="workgroup" if subgroups > 1 else "subgroup",
        pins={value.name: random_pin(rng, value.type.shape, subgroups) for value in chosen},
        forbid=rng.choice([(), (), (), (), ("slm",), ("lane",)]),
        donor_scheme=llvm == "main" and rng.random() < 0.25,
        slm_bytes=rng.choice([None, None, size * size * 4, size * size * 2]),
        # With cheap SLM, conversions are a choice and not only a necessity.
        weights=rng.choice([Weights(), Weights(barrier=4, slm_line=0, slm_load=1, slm_store=1)]),
    )

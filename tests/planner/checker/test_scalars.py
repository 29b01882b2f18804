"""The checker's reading of integer ops, against Python's own integers."""

import random

import numpy as np
import pytest

from tests.planner.checker.kernels import Kernel, layout
from xeplan.planner.checker.scalars import Scalars

WORKGROUPS = 12
BITS = {"i1": 1, "i8": 8, "i32": 32, "i64": 64}
SIGNED = {
    "addi": lambda a, b: a + b,
    "subi": lambda a, b: b - a,
    "muli": lambda a, b: a * b,
    "shli": lambda a, b: a << b,
    "shrsi": lambda a, b: a >> b,
    "floordivsi": lambda a, b: a // b,
    "minsi": min,
}
UNSIGNED = {
    "divui": lambda a, b: a // b,
    "ceildivui": lambda a, b: -(-a // b),
    "remui": lambda a, b: a % b,
    "shrui": lambda a, b: a >> b,
    "minui": min,
    "maxui": max,
}


def signed(number, bits):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def chain(rng):
    """Lines that end in `%x6`, and its value in each workgroup."""
    lines = ["%g = gpu.block_id x", "%x0 = arith.index_cast %g : index to i64"]
    kind, numbers = "i64", list(range(WORKGROUPS))
    for n in range(6):
        bits, old, new = BITS[kind], f"%x{n}", f"%x{n + 1}"
        if kind == "i1" or (n < 5 and rng.random() < 0.3):
            other = rng.choice([name for name in BITS if name != kind and (n < 5 or name != "i1")])
            name = "trunci" if BITS[other] < bits else rng.choice(("extsi", "extui"))
            lines.append(f"{new} = arith.{name} {old} : {kind} to {other}")
            kind, numbers = other, [x % 2**bits if name == "extui" else x for x in numbers]
        else:
            name, constant = rng.choice([*SIGNED, "subi", "subi", *UNSIGNED]), rng.randint(1, 7)
            operands = f"%k{n}, {old}" if name == "subi" else f"{old}, %k{n}"
            lines.append(f"%k{n} = arith.constant {constant} : {kind}")
            lines.append(f"{new} = arith.{name} {operands} : {kind}")
            numbers = [x % 2**bits if name in UNSIGNED else x for x in numbers]
            numbers = [(SIGNED | UNSIGNED)[name](x, constant) for x in numbers]
        numbers = [signed(x, BITS[kind]) for x in numbers]
    return lines, numbers


@pytest.mark.parametrize("seed", range(4))
def test_signs_and_widths(seed):
    rng = random.Random(seed)
    for _ in range(100):
        lines, expected = chain(rng)
        k, text = Kernel(grid=WORKGROUPS), "\n".join(lines)
        k.load("8x16xf16", layout(inst=[8, 16]))
        k.add(text)
        kernel = k.read()
        found = Scalars(kernel, 1).of(kernel.ops[-2].results[0])
        values = found.value(dict.fromkeys(found.variables, np.arange(WORKGROUPS)))
        assert np.broadcast_to(values, WORKGROUPS).tolist() == expected, text
        assert found.bounds[0] <= min(expected) <= max(expected) <= found.bounds[1], text


@pytest.mark.parametrize(
    ("name", "outcome"), [("minui", None), ("minsi", "error...first column is at byte -2")]
)
def test_a_column_that_is_clamped_without_a_sign(name, outcome):
    k = Kernel(grid=4)
    k.add("%b = gpu.block_id x\n%less = arith.constant -1 : index\n%n = arith.constant 16 : index")
    k.add(f"%far = arith.subi %less, %b : index\n%x = arith.{name} %far, %n : index")
    k.load("8x16xf16", layout(inst=[8, 16]), "%A", "0, %x")
    k.expect(outcome)

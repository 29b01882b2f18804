"""Runs the text of straight-line lane code on 16 lanes in lockstep, bit for bit.

A value is a list with one entry per lane: an unsigned integer, or a flat tuple of them. Whatever
MLIR leaves undefined (an index out of range, a shift past the width) fails an assertion.
"""

import operator
import re
from math import prod

LANES = 16
BINARY = {
    "arith.addi": operator.add,
    "arith.muli": operator.mul,
    "arith.divui": operator.floordiv,
    "arith.remui": operator.mod,
    "arith.xori": operator.xor,
    "arith.ori": operator.or_,
    "arith.shli": operator.lshift,
    "arith.shrui": operator.rshift,
}


def parse_type(text):
    """The shape (None for a scalar) and the element's width."""
    match = re.fullmatch(r"vector<((?:\d+x)*)(\w+)>", text)
    element = match[2] if match else text
    bits = 64 if element == "index" else int(re.search(r"\d+", element)[0])
    return tuple(map(int, match[1].split("x")[:-1])) if match else None, bits


def run(text, fragments):
    """Call the module's function with each lane's flat fragment, and give each lane's result."""
    lines = [line.strip() for line in text.splitlines() if not line.strip().startswith("//")]
    header = re.fullmatch(r"func\.func @\w+\((%\w+): (\S+)\) -> (\S+) \{", lines[1])
    assert (lines[0], lines[-2:]) == ("module {", ["}", "}"])
    assert [len(fragment) for fragment in fragments] == [prod(parse_type(header[2])[0])] * LANES
    values = {header[1]: [tuple(fragment) for fragment in fragments]}
    for line in lines[2:-3]:
        name, op, rest = re.fullmatch(r"(%\w+)(?:, %\w+)? = (\S+) ?(.*)", line).groups()
        operands, _, types = rest.partition(" : ")
        assert name not in values, line
        values[name] = _execute(op, operands, types.split(), values)
    return values[re.fullmatch(r"return (%\w+) : \S+", lines[-3])[1]]


def _execute(op, operands, types, values):
    if op == "gpu.lane_id":
        return list(range(LANES))
    shape, bits = parse_type(types[-1])
    if op == "arith.constant":
        return [_constant(operands, shape)] * LANES
    args = [
        values[word] if word[0] == "%" else [int(word)] * LANES
        for word in re.findall(r"%\w+|\d+", operands)
    ]
    if op == "gpu.shuffle":
        value, donors, width = args
        assert operands.startswith("idx ")
        assert width == [LANES] * LANES
        return [value[donor] for donor in donors]
    if op in BINARY:
        assert op not in ("arith.shli", "arith.shrui") or max(args[1]) < bits
        return [BINARY[op](a, b) % 2**bits for a, b in zip(*args, strict=True)]
    if op == "arith.select":
        return [a if flag else b for flag, a, b in zip(*args, strict=True)]
    if op == "vector.extract":
        return [vector[at] for vector, at in zip(*args, strict=True)]
    if op == "vector.insert":
        assert max(args[2]) < shape[0]
        return [(*v[:at], new, *v[at + 1 :]) for new, v, at in zip(*args, strict=True)]
    return _cast(op, args[0], parse_type(types[0]), shape, bits)


def _cast(op, value, old, shape, bits):
    if shape is not None:
        assert op in ("vector.shape_cast", "vector.bitcast", "arith.index_cast"), op
        assert (prod(old[0]), old[1]) == (prod(shape), bits)
        return value
    assert op in ("arith.extui", "arith.trunci", "arith.index_cast"), op
    # index_cast extends the sign, so only its narrowing use is modelled.
    assert (old[1] < bits) == (op == "arith.extui")
    return [number % 2**bits for number in value]


def _constant(text, shape):
    if shape is None:
        return int(text)
    words = {"true": 1, "false": 0, "0.0": 0}
    entries = re.fullmatch(r"dense<\[?(.*?)\]?>", text)[1].split(", ")
    numbers = tuple(words[entry] if entry in words else int(entry) for entry in entries)
    return numbers if "[" in text else numbers * prod(shape)

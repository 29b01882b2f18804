"""The trips of a loop whose bounds are not constants, but lie a constant apart."""

from collections import Counter

from xeplan.models.kernel import Op, Value

# How many ops lie at most between a bound and what it shares with the other.
_DEPTH = 6


def trips_of_span(loop: Op) -> int | None:
    """For a loop such as `%k = %first to %first + 128 step 32`."""
    if loop.name != "scf.for" or (step := loop.operands[2].constant or 0) <= 0:
        return None
    terms = Counter[Value | None]()
    _add(terms, loop.operands[1], 1, _DEPTH)
    _add(terms, loop.operands[0], -1, _DEPTH)
    span = terms.pop(None, 0)
    return None if any(terms.values()) else max(-(-span // step), 0)


def _add(terms: Counter[Value | None], value: Value, factor: int, depth: int) -> None:
    """The constant term is kept under None."""
    op = value.op if depth else None
    if value.constant is not None:
        terms[None] += factor * value.constant
    elif op and op.name in ("arith.addi", "arith.subi"):
        _add(terms, op.operands[0], factor, depth - 1)
        _add(terms, op.operands[1], factor if op.name == "arith.addi" else -factor, depth - 1)
    elif op and op.name == "arith.muli" and any(x.constant for x in op.operands):
        other, scale = op.operands if op.operands[1].constant else reversed(op.operands)
        _add(terms, other, factor * (scale.constant or 0), depth - 1)
    else:
        terms[value] += factor

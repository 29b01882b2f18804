"""What is known of vectors that are constants. A table is one whose elements differ."""

from itertools import product
from math import prod

from xeplan.models.kernel import Op, Value, is_elementwise

_FOLDED = ("vector.shape_cast", "xegpu.convert_layout")


def is_splat(value: Value) -> bool:
    return value.op is not None and bool(value.op.attrs.get("splat"))


def is_table(value: Value) -> bool:
    """Whether a compiler can fold the ops that compute it into a table."""
    pending, seen, found = [value], {value}, False
    while pending:
        op = (value := pending.pop()).op
        if op is None or value.block:
            return False
        if op.name == "arith.constant":
            found |= value.type.is_vector and not is_splat(value)
        elif op.name in _FOLDED or is_elementwise(op.name):
            pending += set(op.operands) - seen
            seen.update(op.operands)
        else:
            return False
    return found


def constant_strides(op: Op) -> tuple[int, ...] | None:
    """The step along each dimension, if the constant is a table of evenly spaced indices."""
    kind, elements = op.results[0].type, op.attrs.get("elements", ())
    if kind.element != "index" or len(elements) != kind.size:
        return None
    strides = tuple(
        elements[prod(kind.shape[d + 1 :])] - elements[0] if extent > 1 else 0
        for d, extent in enumerate(kind.shape)
    )
    places = product(*map(range, kind.shape))
    for element, place in zip(elements, places, strict=True):
        if element != elements[0] + sum(map(prod, zip(place, strides, strict=True))):
            return None
    return strides
